"""The stamp changes with the source that decides results, and with nothing else."""

import re
from pathlib import Path

import pytest

from floraljax import stamp

PACKAGE = Path(stamp.__file__).parent


@pytest.fixture
def package(tmp_path):
    for name in ("models/beta.py", "models/plots/cover.py", "cli/fit.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(b"a = 1\n")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "text", "changes"),
    [
        ("models/beta.py", b"a = 2\n", True),
        ("a_new_module.py", b"", True),
        ("models/beta.py", b"a = 1\r\n", False),
        ("models/.#beta.py", b"a = 2\n", False),
        ("models/plots/cover.py", b"a = 2\n", False),
        ("cli/fit.py", b"a = 2\n", False),
    ],
)
def test_which_edits_change_the_digest(package, name, text, changes):
    before = stamp.source_digest(package)
    (package / name).write_bytes(text)
    assert (stamp.source_digest(package) != before) == changes


def test_the_source_that_is_left_out_exists_and_cannot_be_compiled_or_sample():
    left_out = {
        path: stamp.PRESENTATION.intersection(path.relative_to(PACKAGE).with_suffix("").parts)
        for path in PACKAGE.rglob("*.py")
    }
    assert set().union(*left_out.values()) == stamp.PRESENTATION
    numerical = re.compile(r"^\s*(import|from) (jax|numpyro|blackjax)\b", re.MULTILINE)
    assert [
        path for path, names in left_out.items() if names and numerical.search(path.read_text("utf-8"))
    ] == []
