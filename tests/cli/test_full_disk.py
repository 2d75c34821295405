"""Commands on a real file system of 100 kB, which each test mounts for its own process alone."""

import json
import shutil
import subprocess
import sys

import pytest

import floraljax as fj
from tests.studies import small

MOUNT = "mount -t tmpfs -o size=100k,mode=700 tmpfs disk"
# Fill all but `room` bytes, run a command, and list what it left. The mount ends with this process.
RUN = """
import json, pathlib, shutil, subprocess, sys
room, *command = sys.argv[1:]
disk = pathlib.Path("disk")
(disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - int(room)))
done = subprocess.run([sys.executable, "-m", "floraljax", *command], capture_output=True, text=True)
(disk / "filler").unlink()
left = sorted(str(path.relative_to(disk)) for path in disk.rglob("*"))
print(json.dumps([done.returncode, done.stderr, left]))
"""
FIT = "fit visits.csv --family independence"


@pytest.fixture
def run(tmp_path):
    """A function that gives a command's exit status, its errors, and what it left on the small disk."""
    (tmp_path / "disk").mkdir()
    apart = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*apart, MOUNT], cwd=tmp_path, check=False).returncode:
        pytest.skip("no small file system can be mounted here")
    fj.simulate("independence").to_csv(tmp_path / "visits.csv", index=False)

    def on_small_disk(command, room):
        words = [
            *apart,
            f'{MOUNT} && exec "$@"',
            "sh",
            sys.executable,
            "-c",
            RUN,
            str(room),
            *command.split(),
        ]
        return json.loads(subprocess.run(words, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout)

    return on_small_disk


def assert_one_line(status, errors, disk):
    assert status == 1, errors
    assert errors.startswith(f"Error: Cannot write to {disk}")
    assert "No space left on device" in errors and errors.count("\n") == 1


@pytest.mark.parametrize(
    ("command", "room"),
    [
        (f"{FIT} --out disk/results", 100 * 1024),
        ("simulate --family independence --sites 500 --out disk/visits.csv", 4096),
        ("study run study.toml --out disk", 0),
        pytest.param(f"{FIT} --out disk/results", 0, marks=pytest.mark.slow),
        pytest.param("report saved.nc --out disk/report.html", 4096, marks=pytest.mark.slow),
        pytest.param(
            "export saved.nc --to poll4pop --codes simulated=1 --out disk", 0, marks=pytest.mark.slow
        ),
        pytest.param(
            "occupancy birds.csv --augment 0 --out disk/results", 100 * 1024, marks=pytest.mark.slow
        ),
    ],
)
def test_a_full_disk_gives_one_line_and_leaves_nothing(run, tmp_path, command, room):
    (tmp_path / "study.toml").write_text(small.FILE)
    shutil.copy(small.EXAMPLES / "simulated_detections.csv", tmp_path / "birds.csv")
    if "saved.nc" in command:
        fj.fit(fj.floral_cover(tmp_path / "visits.csv", "independence")).save(tmp_path / "saved.nc")
    status, errors, left = run(command, room)
    assert_one_line(status, errors, tmp_path / "disk")
    assert left == []


@pytest.mark.slow
def test_a_study_that_fills_the_disk_keeps_its_whole_shards(run, tmp_path):
    (tmp_path / "study.toml").write_text(small.FILE)
    status, errors, left = run("study run study.toml --out disk", 20 * 1024)
    assert_one_line(status, errors, tmp_path / "disk")
    assert "The same command goes on from there" in errors
    assert any(name.endswith(".parquet") for name in left)
    assert not any(name.endswith(".part") for name in left)


@pytest.mark.slow
def test_a_full_cache_stops_no_fit(run, tmp_path, monkeypatch):
    monkeypatch.setenv("FLORALJAX_CACHE", str(tmp_path / "disk"))
    assert run(f"{FIT} --no-report --out results", 4096) == [0, "", ["programs"]]
    assert fj.load(tmp_path / "results" / "fit.nc").converged
