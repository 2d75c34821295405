"""What is kept of each fit: a row per parameter and period, or a single row if the fit was refused."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from floraljax import engine
from floraljax.contracts import Outcome
from floraljax.results import Fit
from floraljax.results.entries import entries, entry_checks, entry_draws, summarised
from floraljax.results.summary import CHECKS, STATISTICS, describe
from floraljax.studies import power_scaling
from floraljax.studies.fitting import FittedTrials, fit_replicates
from floraljax.studies.simulator import Trial, row_key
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
        FittedTrials(fit, [trial]) for fits, trials in fitted for fit, trial in zip(fits, trials, strict=True)
    ]
    for part in engine.parallel_map(lambda one: list(_rows(study, cell, one, compared)), singles):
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


def _rows(study: Study, cell: int, fitted: FittedTrials, compared: bool) -> Iterator[Row]:
    fit, (trial,) = fitted
    variables = summarised(fit.cases[0])
    row_keys, checks = list(map(row_key, entries(variables))), entry_checks(fit.outcomes[0], variables)
    draws = entry_draws(fit.outcomes[0], variables).reshape(len(row_keys), -1).astype(float)
    truth = np.array([trial.truth.values.get(key, np.nan) for key in row_keys])
    columns = dict(zip(["truth", *STATISTICS, *CHECKS], [truth, *describe(draws.T), *checks], strict=True))
    shared = _place(cell, trial) | {"failure": "" if fit.converged else _failure(fit.outcomes[0], checks)}
    if fit.converged and compared:
        (scores,) = thinned(fit, SCORED_DRAWS).scores()
        shared |= scores.criteria() | {"pareto_k": scores.pareto_k.max()}
    if fit.converged and study.definition.get("power_scaling") and trial.replicate == 1:
        some = draws[:, _spaced(draws.shape[1], SCALED_DRAWS)]
        columns |= power_scaling.sensitivities(thinned(fit, SCALED_DRAWS), some)
    if study["keep_draws"]:
        columns["draws"] = draws[:, _spaced(draws.shape[1], study["keep_draws"])]
    if fit.converged and study["kind"] == "calibration":
        *columns["rank"], last = _ranks(study, cell, fitted, draws, truth)
        yield shared | {"parameter": "log_likelihood", "period": "", "rank": last}
    for index, (parameter, period) in enumerate(row_keys):
        yield shared | {"parameter": parameter, "period": period} | {k: v[index] for k, v in columns.items()}


def _failure(outcome: Outcome, checks: np.ndarray) -> str:
    rhat, ess = np.fmax.reduce(checks[0]), np.fmin.reduce(checks[1:], axis=None)
    divergences = outcome.stats["diverging"].sum()
    return f"Not converged: R-hat up to {rhat:.3f}, ESS down to {ess:.0f}, {divergences} divergences."


def _ranks(study: Study, cell: int, fitted: FittedTrials, draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The number of draws below each truth, with ties broken at random, and last that of the log-likelihood.

    A posterior that ignores the data has uniform ranks in every parameter, but not in the log-likelihood
    (Modrak et al. 2025).
    """
    fit, (trial,) = fitted
    values = np.column_stack([draws[:, _spaced(draws.shape[1], RANKS - 1)], truth])
    simulator, few = study.simulator(cell), thinned(fit, RANKS - 1)
    log_likelihood = [*power_scaling.total_log_likelihood(few), simulator.log_likelihood_at(few, trial.truth)]
    values = np.vstack([values, log_likelihood])
    random = simulator.rng(trial.replicate, "ties")
    below, tied = ((compare(values[:, :-1], values[:, -1:])).sum(axis=1) for compare in (np.less, np.equal))
    return np.where(np.isnan(values[:, -1]), np.nan, below + random.integers(tied + 1))
