"""The shipped recovery study through the command line: speed, memory, a kill and a resume, and coverage.

    python benchmarks/studies.py [--fits 10000]

Prints Markdown. Times are wall times of the whole command, from its start to its tables and report, once the
programs are compiled. The exit status is 1 unless the resumed study equals the whole one, in under 2 GB.
"""

import argparse
import os
import re
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from timing import show

import floraljax as fj

EXAMPLE = Path(__file__).parents[1] / "examples" / "studies" / "recovery.toml"
CELLS, FAMILIES = 4, 5
MAX_BYTES = 2e9


class Run(NamedTuple):
    seconds: float
    peak: int


def run(folder: Path, replicates: int, kill_at: float | None = None) -> Run:
    """Run the example with so many replicates. With `kill_at`, kill -9 it once that share is stored."""
    file = folder.with_suffix(".toml")
    file.write_text(re.sub(r"(?m)^replicates = \d+", f"replicates = {replicates}", EXAMPLE.read_text()))
    start, command = time.perf_counter(), [sys.executable, "-m", "floraljax", "study", "run", file]
    with subprocess.Popen([*command, "--out", folder], stdout=subprocess.DEVNULL) as process:
        if kill_at is not None:
            while process.poll() is None and stored(folder) < kill_at * CELLS * replicates:
                time.sleep(0.05)
            process.kill()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in ((0, 3) if kill_at is None else (-9,)):
        sys.exit(f"The study ended with status {os.waitstatus_to_exitcode(status)}.")
    return Run(time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def stored(folder: Path) -> int:
    spans = (path.stem.split("-")[-2:] for path in folder.glob("shards/*.parquet"))
    return sum(int(last) - int(first) + 1 for first, last in spans)


def fits_per_second_alone(replicates: int) -> float:
    """Of `fj.fit` on the study's own surveys, with no simulation, summary, criteria, storage or start-up."""
    study = fj.Study.read(EXAMPLE)
    posed = (
        one for cell in study.cells for one in study.simulator(cell).replicates(range(1, replicates + 1))
    )
    problems = [one.problem for one in posed if hasattr(one, "problem")]
    with warnings.catch_warnings(action="ignore"):
        fj.fit(problems[0])
        start = time.perf_counter()
        return sum(len(fj.fit(problem)) for problem in problems) / (time.perf_counter() - start)


def show_coverage(folder: Path) -> None:
    tables = fj.open_study(folder).tables
    cover = tables["performance"].query("parameter == 'cover_mean'")
    chosen = tables["selection"].query("is_true and criterion == 'loo'").set_index("cell")["chosen"]
    rows = []
    for (cell, family, tau, period), own in cover.groupby(["cell", "true_family", "tau_within", "period"]):
        pair = own.set_index("family").loc[[family, "independence"]]
        rates = [f"{row.coverage:.1%} ± {100 * row.coverage_mcse:.1f}" for row in pair.itertuples()]
        narrower = 1 - pair["width"].iloc[1] / pair["width"].iloc[0]
        rows.append([family, tau, period, *rates, f"{narrower:.0%}", f"{chosen[cell]:.0%}"])
    header = ["True family", "tau_within", "Period", "With the copula", "Without", "Narrower without by"]
    show([*header, "LOO finds the family"], rows)
    print(f"Coverage of `cover_mean`, ± one Monte Carlo error, in {cover['fits'].max()} replicates.")


def main(fits: int, scratch: Path) -> bool:
    many = max(fits // (CELLS * FAMILIES), 2)
    few, total = max(many // 10, 1), many * CELLS * FAMILIES
    run(scratch / "compile", 1)
    # A child's peak memory starts from its parent's, so this process imports nothing heavy until they end.
    small, whole = run(scratch / "small", few), run(scratch / "whole", many)
    killed = run(scratch / "resumed", many, kill_at=0.4)
    kept = stored(scratch / "resumed") * FAMILIES
    resumed = run(scratch / "resumed", many)
    both = Run(killed.seconds + resumed.seconds, max(killed.peak, resumed.peak))
    runs = [
        ("Uninterrupted", few * CELLS * FAMILIES, small),
        ("Uninterrupted", total, whole),
        (f"Killed with {kept:,} fits stored, and resumed", total, both),
    ]
    show(
        ["Run", "Fits", "Seconds", "Fits per second", "Peak memory, MB"],
        (
            [name, f"{n:,}", f"{r.seconds:.0f}", f"{n / r.seconds:.1f}", f"{r.peak / 1e6:,.0f}"]
            for name, n, r in runs
        ),
    )
    first, second = (fj.open_study(scratch / name) for name in ("whole", "resumed"))
    same = first.estimates().equals(second.estimates())
    same &= all(
        file.read_bytes() == (second.path / file.name).read_bytes() for file in first.path.glob("*.csv")
    )
    speed = total / whole.seconds
    alone, size = fits_per_second_alone(few), sum(file.stat().st_size for file in first.path.glob("shards/*"))
    print(f"`fj.fit` alone does {alone:.1f} fits a second, and the study {speed / alone:.2f} times that.")
    print(f"The resumed study {'equals' if same else 'DIFFERS FROM'} the uninterrupted one, bit for bit.")
    print(f"{first.status.failed} of {total:,} fits failed. The shards take {size / 1e6:.1f} MB.\n")
    show_coverage(first.path)
    return same and max(whole.peak, both.peak) < MAX_BYTES


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=10_000, help="the size of the large study")
    with TemporaryDirectory() as directory:
        sys.exit(0 if main(parser.parse_args().fits, Path(directory)) else 1)
