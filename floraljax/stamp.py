"""A stamp that changes whenever results could: a digest of our source, and the numerical libraries' versions.

A release number alone does not do this, as many commits share one. Saved fits and studies record the stamp,
and compiled programs are stored under it.
"""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "blackjax", "numpyro", "optax", "arviz-stats")
# Packages and modules with these names, at any depth, only show results. Everything else is in the digest,
# so a module that is added, moved or renamed is covered without a change here.
PRESENTATION = frozenset({"cli", "command", "terminal", "plots", "report"})


def stamp() -> dict[str, str]:
    """The versions of floraljax and of the numerical libraries, and under "source" the digest of our code."""
    libraries = {name: _version(name) for name in LIBRARIES}
    return {"floraljax": _version("floraljax"), "source": _SOURCE, **libraries}


def differences(theirs: Mapping[str, str], ours: Mapping[str, str]) -> tuple[str, str]:
    """Each of two stamps in words, such as "floraljax 0.2.0 (jax 0.12.2)", naming only what differs."""
    names = [name for name in {**ours, **theirs} if theirs.get(name) != ours.get(name)]
    return _in_words(theirs, names), _in_words(ours, names)


def covers(module: str) -> bool:
    """Whether the source of the module with this dotted name is in the digest."""
    package, *parts = module.split(".")
    return package == "floraljax" and PRESENTATION.isdisjoint(parts)


def source_digest(package: Path) -> str:
    """A digest of the names and text of the modules in `package`. It is the same on every platform."""
    modules = {
        ".".join(("floraljax", *path.relative_to(package).with_suffix("").parts)): path
        for path in package.rglob("*.py")
        # Editors and notebooks leave hidden copies, which cannot be imported.
        if not any(part.startswith(".") for part in path.relative_to(package).parts)
    }
    digest = hashlib.sha256()
    for name in sorted(filter(covers, modules)):
        text = modules[name].read_bytes().replace(b"\r\n", b"\n")
        digest.update(f"{name} {len(text)}\n".encode() + text)
    return digest.hexdigest()[:16]


def _in_words(entries: Mapping[str, str], names: Iterable[str]) -> str:
    details = [f"{name} {entries[name]}" for name in names if name in entries and name != "floraljax"]
    if "source" not in entries:
        details = ["with no stamp"]
    release = f"floraljax {entries['floraljax']}"
    return f"{release} ({', '.join(details)})" if details else release


_version = cache(version)
# Read on import, so that it describes the running code even if floraljax is upgraded under a live process.
_SOURCE = source_digest(Path(__file__).parent)
