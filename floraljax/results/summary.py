"""Posterior summaries as plain columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from floraljax.contracts import Case, Outcome
from floraljax.results.entries import entries, entry_checks, entry_draws, summarised

STATISTICS = ["mean", "sd", "median", "lower", "upper"]
CHECKS = ["rhat", "ess_bulk", "ess_tail"]


def describe(draws: np.ndarray) -> np.ndarray:
    """The `STATISTICS` of draws shaped (draw, ...), as (5, ...). Intervals hold 95%, with equal tails.

    The quantiles are those of `np.quantile`, which takes twice as long.
    """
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
        variables = summarised(case)
        draws = entry_draws(outcome, variables)
        labels += [{**case.label, **entry.columns} for entry in entries(variables)]
        converged += [outcome.converged] * len(draws)
        statistics = describe(draws.reshape(len(draws), -1).T)
        numbers.append(np.concatenate([statistics, entry_checks(outcome, variables)]).T)
    values = pd.DataFrame(np.concatenate(numbers), columns=STATISTICS + CHECKS)
    return pd.concat([pd.DataFrame(labels, dtype="str"), values], axis=1).assign(converged=converged)
