"""Check the reference tables and posteriors on the GPU, then time it beside the plain-JAX baseline.

    python benchmarks/gpu.py [--surveys 4096] [--seed 1] [--allow-cpu]

Times are wall times once the programs are compiled. The baseline takes all its surveys in one launch.
"""

import argparse
import subprocess
import sys
import time
import warnings
from pathlib import Path

import baseline
import jax
import numpy as np
from surveys import varied
from throughput import as_array
from timing import least_ess, show, timed

import floraljax as fj
from floraljax import engine
from floraljax.results.convergence import checks

CHECKS = [
    "tests/special",
    "tests/copulas",
    "tests/floral/test_likelihood.py",
    "tests/floral/test_real_surveys.py",
]


def main(given: argparse.Namespace) -> None:
    # Before this process takes the card's memory.
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-m", "not slow", *CHECKS],
        cwd=Path(__file__).parents[1],
        check=True,
    )
    device = jax.devices()[0]
    if device.platform == "cpu" and not given.allow_cpu:
        sys.exit("JAX sees no GPU. Install the cuda extra, or add --allow-cpu to try the script.")
    table = varied(given.surveys, given.seed)
    problem = fj.floral_cover(table, "clayton", "mode")
    fj.fit(problem)
    fit, ours = timed(lambda: fj.fit(problem, seed=given.seed), time.perf_counter)
    with jax.enable_x64(True):
        arguments = jax.random.split(jax.random.key(given.seed), given.surveys), as_array(table)
        plain = jax.jit(jax.vmap(baseline.fit)).lower(*arguments).compile()
        found, theirs = timed(
            lambda: np.array(engine.spread(checks, np.asarray(plain(*arguments)))), time.perf_counter
        )
    show(
        [device.device_kind, "ESS a second", "Converged fits a second"],
        [
            [
                "floraljax",
                f"{least_ess(fit) / ours:,.0f}",
                f"{(len(fit) - len(fit.unconverged)) / ours:,.0f}",
            ],
            ["Plain JAX", f"{found[:, 1].min(1).sum() / theirs:,.0f}", ""],
        ],
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--surveys", type=int, default=4096)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--allow-cpu", action="store_true")
    warnings.simplefilter("ignore", UserWarning)
    main(parser.parse_args())
