"""What is kept of each fit: a row per parameter and period, or a single row if the fit was refused."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from floraljax import engine
from floraljax.contracts import Case, Outcome
from floraljax.engine.sampling import random_words
from floraljax.results import Fit
from floraljax.results.summary import CHECKS, STATISTICS, describe
from floraljax.studies import power_scaling
from floraljax.studies.fitting import Fitted, fit_replicates
from floraljax.studies.keys import shown
from floraljax.studies.models import Trial
from floraljax.studies.study import Study

CRITERIA = ["dic", "waic1", "waic2", "loo"]
# A truth has one of RANKS ranks among so few draws that they are close to independent.
RANKS = 100
SCORED_DRAWS = 1023
SCALED_DRAWS = 2000
SCHEMA = pa.schema(
    [(name, pa.int32()) for name in ("cell", "replicate", "fit")]
    + [(name, pa.string()) for name in ("failure", "parameter", "period")]
    + [(name, pa.float64()) for name in ("truth", *STATISTICS, *CHECKS, "rank", *CRITERIA, "pareto_k")]
    + [(name, pa.float64()) for name in power_scaling.COLUMNS]
    + [("draws", pa.list_(pa.float64()))]
)

type Row = dict[str, Any]


def compute(study: Study, cell: int, replicates: range) -> pa.Table:
    fitted, refused = fit_replicates(study, cell, replicates)
    rows = [
        _place(cell, one.trial) | {"failure": one.reason, "parameter": "", "period": ""} for one in refused
    ]
    compared = bool(study.rivals(cell)) and study["kind"] != "calibration"
    singles = [
        Fitted(fit, [trial]) for fits, trials in fitted for fit, trial in zip(fits, trials, strict=True)
    ]
    for part in engine.spread(lambda one: list(_rows(study, cell, one, compared)), singles):
        rows += part
    return pa.Table.from_pylist(sorted(rows, key=lambda row: (row["replicate"], row["fit"])), SCHEMA)


def thinned(fit: Fit[Any], most: int) -> Fit[Any]:
    """A single case with no more than `most` draws, evenly spaced, as one chain."""
    outcome = fit.outcomes[0]
    chains, length = outcome.stats["diverging"].shape
    chain, draw = np.divmod(_spaced(chains * length, most), length)

    def taken(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: values[chain, draw][None] for name, values in arrays.items()}

    fewer = replace(outcome, draws=taken(outcome.draws), stats=taken(outcome.stats))
    return type(fit)(fit.problem, fit.cases, [fewer], fit.settings)


def _spaced(size: int, most: int) -> np.ndarray:
    count = min(size, most)
    return (2 * np.arange(count) + 1) * size // (2 * count)


def _place(cell: int, trial: Trial) -> Row:
    return {"cell": cell, "replicate": trial.replicate, "fit": trial.fit}


def _rows(study: Study, cell: int, fitted: Fitted, compared: bool) -> Iterator[Row]:
    fit, (trial,) = fitted
    entries, draws, checks = _series(fit.cases[0], fit.outcomes[0])
    truth = np.array([trial.truth.values.get(entry, np.nan) for entry in entries])
    columns = dict(zip(["truth", *STATISTICS, *CHECKS], [truth, *describe(draws.T), *checks], strict=True))
    shared = _place(cell, trial) | {"failure": "" if fit.converged else _failure(fit.outcomes[0], checks)}
    if fit.converged and compared:
        shared |= study.model.criteria(thinned(fit, SCORED_DRAWS))[0]
    if fit.converged and study.definition.get("power_scaling") and trial.replicate == 1:
        some = draws[:, _spaced(draws.shape[1], SCALED_DRAWS)]
        columns |= power_scaling.sensitivities(study.model, thinned(fit, SCALED_DRAWS), some)
    if study["keep_draws"]:
        columns["draws"] = draws[:, _spaced(draws.shape[1], study["keep_draws"])]
    if fit.converged and study["kind"] == "calibration":
        *columns["rank"], last = _ranks(study, cell, fitted, draws, truth)
        yield shared | {"parameter": "log_likelihood", "period": "", "rank": last}
    for index, (parameter, period) in enumerate(entries):
        yield shared | {"parameter": parameter, "period": period} | {k: v[index] for k, v in columns.items()}


def _series(case: Case, outcome: Outcome) -> tuple[list[tuple[str, str]], np.ndarray, np.ndarray]:
    """The summarised parameters and periods, their draws as (entry, draw), and their checks as (3, entry)."""
    variables, size = [one for one in case.variables if one.summarised], outcome.stats["diverging"].size
    entries = [(one.name, period) for one in variables for period in one.coords.get("period", [""])]
    draws = np.concatenate([outcome.draws[one.name].reshape(size, -1).T for one in variables], dtype=float)
    return entries, draws, np.concatenate([outcome.checks[one.name].reshape(3, -1) for one in variables], 1)


def _failure(outcome: Outcome, checks: np.ndarray) -> str:
    rhat, ess = np.fmax.reduce(checks[0]), np.fmin.reduce(checks[1:], axis=None)
    divergences = outcome.stats["diverging"].sum()
    return f"Not converged: R-hat up to {rhat:.3f}, ESS down to {ess:.0f}, {divergences} divergences."


def _ranks(study: Study, cell: int, fitted: Fitted, draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The number of draws below each truth, with ties broken at random, and last that of the log-likelihood.

    A posterior that ignores the data has uniform ranks in every parameter, but not in the log-likelihood
    (Modrak et al. 2025).
    """
    fit, (trial,) = fitted
    values = np.column_stack([draws[:, _spaced(draws.shape[1], RANKS - 1)], truth])
    values = np.vstack([values, study.model.log_likelihood(thinned(fit, RANKS - 1), trial.truth)])
    label = {"cell": shown(study.cells[cell]), "replicate": str(trial.replicate)}
    random = np.random.default_rng(random_words(study["seed"], label, "ties"))
    below, tied = ((compare(values[:, :-1], values[:, -1:])).sum(axis=1) for compare in (np.less, np.equal))
    return np.where(np.isnan(values[:, -1]), np.nan, below + random.integers(tied + 1))
