"""Wall time of each path that users call, with an empty cache and again, from Python and the command line.

python benchmarks/paths.py [--seed 1] [--only shapes|steps|commands|cores]
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from surveys import varied
from timing import cli, empty_cache, least_ess, show, timed, wall

import floraljax as fj
from floraljax.report import write_report

CLASS_EDGES = np.array([0, 1, 5, 10, 25, 50, 75, 100])
ON_SOME_CORES = """
import sys, time, psutil
psutil.Process().cpu_affinity(psutil.Process().cpu_affinity()[: int(sys.argv[1])])
import floraljax as fj
problem = fj.floral_cover(sys.argv[2], "clayton")
fj.fit(problem)
start = time.perf_counter()
fj.fit(problem, seed=1)
open(sys.argv[3], "w").write(str(time.perf_counter() - start))
"""


def seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    return timed(work, time.perf_counter)


def in_classes(table: pd.DataFrame) -> pd.DataFrame:
    index = np.searchsorted(CLASS_EDGES, table["cover_pct"])
    return table.assign(cover_pct=[f"[{CLASS_EDGES[i - 1]}, {CLASS_EDGES[i]}]" for i in index])


def shapes(seed: int) -> Iterator[list[str]]:
    """Clayton under the default margin, from the table to the converged fit."""
    surveys = {f"{sites:,} sites": partial(varied, 4, seed, sites=sites) for sites in (8, 32, 320, 3200)}
    surveys |= {f"{count:,} land uses": partial(varied, count, seed) for count in (1, 100, 1000)}
    surveys["6 periods of 4 visits"] = partial(varied, 4, seed, visits=(4,) * 6)
    surveys["tau of 0.02"] = partial(varied, 4, seed, tau=0.02)
    surveys["cover classes"] = lambda: in_classes(varied(4, seed))
    for name, make in surveys.items():
        table = make()
        (_, first), (fit, again) = (
            seconds(lambda t=table: fj.fit(fj.floral_cover(t, "clayton"))) for _ in "12"
        )
        converged = f"{len(fit) - len(fit.unconverged)} of {len(fit)}"
        yield [name, converged, f"{first:.2f}", f"{again:.2f}", f"{least_ess(fit) / again:,.0f}"]


def steps(seed: int, folder: Path) -> Iterator[list[str]]:
    """Four land uses of 32 sites under the five default families, and then another such survey."""
    times: dict[str, list[str]] = {}

    def step(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        result, taken = seconds(partial(work, *arguments))
        times.setdefault(name, []).append(f"{taken:.3f}")
        return result

    for number in (seed, seed + 1):
        step("`simulate`", varied, 4, number, "gumbel").to_csv(folder / "steps.csv", index=False)
        fit = step("`fit`", fj.fit, step("`floral_cover`", fj.floral_cover, folder / "steps.csv"))
        for name in ("summary", "compare", "diagnose"):
            step(f"`{name}`", getattr(fit, name))
        step("`write_report`", write_report, fit, folder / "report.html")
        step("`save`", fit.save, folder / "fit.nc")
        step("`load`", fj.load, folder / "fit.nc")
    return ([name, *pair] for name, pair in times.items())


def commands(seed: int) -> Iterator[list[str]]:
    yield ['`python -c "import jax"`', *(f"{wall(sys.executable, '-c', 'import jax'):.2f}" for _ in "12")]
    for command in ("--help", "demo --no-report", "demo", "demo occupancy"):
        with empty_cache() as folder:
            yield [f"`floraljax {command}`", *(f"{cli(*command.split(), folder=folder):.2f}" for _ in "12")]
    with empty_cache() as folder:
        for number in (0, 1):
            varied(4, seed + number).to_csv(folder / f"{number}.csv", index=False)
        times = [f"{cli('fit', f'{number}.csv', '--no-report', folder=folder):.2f}" for number in (0, 1)]
        yield ["`floraljax fit --no-report`, then on another survey", *times]


def cores(seed: int, folder: Path) -> Iterator[list[str]]:
    varied(128, seed).to_csv(folder / "cores.csv", index=False)
    for count in sorted({1, len(psutil.Process().cpu_affinity())}):
        wall(sys.executable, "-c", ON_SOME_CORES, count, folder / "cores.csv", folder / "seconds")
        yield [str(count), f"{float((folder / 'seconds').read_text()):.2f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=["shapes", "steps", "commands", "cores"])
    given = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    with empty_cache() as scratch:
        tables = {
            "steps": (["Step", "First, s", "Another survey, s"], partial(steps, given.seed, scratch)),
            "shapes": (
                ["Survey", "Converged", "First, s", "Again, s", "ESS a second"],
                partial(shapes, given.seed),
            ),
            "commands": (["Command", "Empty cache, s", "Again, s"], partial(commands, given.seed)),
            "cores": (["Cores", "128 fits, s"], partial(cores, given.seed, scratch)),
        }
        for name, (header, rows) in tables.items():
            if given.only in (None, name):
                show(header, rows())
