"""Posterior summaries as plain columns."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from floraljax.contracts import Case, Outcome

STATISTICS = ["mean", "sd", "median", "lower", "upper"]
CHECKS = ["rhat", "ess_bulk", "ess_tail"]


def describe(draws: np.ndarray) -> np.ndarray:
    """The `STATISTICS` of draws shaped (draw, ...), as (5, ...). Intervals hold 95%, with equal tails."""
    ordered = np.moveaxis(draws, 0, -1).astype(float, order="C")
    ordered.sort()
    at = np.array([0.5, 0.025, 0.975]) * (len(draws) - 1)
    below, above = ordered[..., np.floor(at).astype(int)], ordered[..., np.ceil(at).astype(int)]
    quantiles = np.moveaxis(below + (above - below) * (at % 1), -1, 0)
    return np.stack([ordered.mean(-1), ordered.std(-1, ddof=1), *quantiles])


def summarise(cases: Sequence[Case], outcomes: Sequence[Outcome]) -> pd.DataFrame:
    """A row per case and entry of each summarised variable. Each axis of a variable becomes a column."""
    labels, numbers, converged = [], [], []
    for case, outcome in zip(cases, outcomes, strict=True):
        variables = [variable for variable in case.variables if variable.summarised]
        for variable in variables:
            for entry in product(*variable.coords.values()):
                axes = dict(zip(variable.coords, entry, strict=True))
                labels.append({**case.label, "parameter": variable.name, **axes})
                converged.append(outcome.converged)
        size = outcome.stats["diverging"].size
        draws = np.concatenate([outcome.draws[v.name].reshape(size, -1).T for v in variables])
        checks = np.concatenate([outcome.checks[v.name].reshape(3, -1) for v in variables], axis=1)
        numbers.append(np.concatenate([describe(draws.T), checks]).T)
    values = pd.DataFrame(np.concatenate(numbers), columns=STATISTICS + CHECKS)
    return pd.concat([pd.DataFrame(labels, dtype="str"), values], axis=1).assign(converged=converged)
