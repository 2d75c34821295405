"""The posterior mode or the maximum of the likelihood, with a Laplace approximation around it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from floraljax import engine
from floraljax.contracts import Case, Guess, Problem, PyTree
from floraljax.engine.grouping import data_size, in_batches, stacked
from floraljax.errors import InputError, check_choice
from floraljax.optimization import laplace
from floraljax.results.entries import entries, summarised
from floraljax.results.summary import describe

METHODS = {"mode": "log_density", "mle": "log_likelihood"}
MAX_DIM = 200
DRAWS = 4000
# In positions, where a prior is of order one, a curvature this small means an sd of 30: the end of a range.
FLAT = 1e-3
# The most that a Newton step may still promise to gain, in log density.
REMAINING_GAIN = 1e-6


@dataclass(frozen=True, eq=False)
class Peak:
    """One case's maximum. `covariance` is of positions; `draws` are quantities, drawn from that normal."""

    value: float
    iterations: int
    converged: bool
    on_boundary: bool
    position: np.ndarray
    covariance: np.ndarray
    estimates: Mapping[str, np.ndarray]
    draws: Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Optimum:
    """The maximum of each case of a problem."""

    method: str
    cases: Sequence[Case]
    peaks: Sequence[Peak]

    def __repr__(self) -> str:
        passed = sum(peak.converged for peak in self.peaks)
        return f"<Optimum ({self.method}): {passed} of {len(self.peaks)} cases converged>"

    @property
    def converged(self) -> bool:
        return all(peak.converged for peak in self.peaks)

    def summary(self) -> pd.DataFrame:
        """A row per case and parameter: its `estimate`, and the approximation's sd and 95% interval.

        A case is `on_boundary` if a parameter is at the end of its range. It is held there, and what depends
        on it has no interval. A case that failed has none at all.
        """
        return pd.DataFrame(
            [row for pair in zip(self.cases, self.peaks, strict=True) for row in _rows(*pair)]
        )

    def maxima(self) -> pd.DataFrame:
        """A row per case: the `log_density` or `log_likelihood` reached, and for the latter the AIC."""
        rows = []
        for case, peak in zip(self.cases, self.peaks, strict=True):
            aic = {"aic": 2 * (case.model.dim - peak.value)} if self.method == "mle" else {}
            reached = {METHODS[self.method]: peak.value, **aic, "iterations": peak.iterations}
            rows.append({**case.label, **reached, **_flags(peak)})
        return pd.DataFrame(rows)


def optimize(problem: Problem, method: str = "mode") -> Optimum:
    """Each case's posterior mode (`"mode"`) or maximum likelihood (`"mle"`), by L-BFGS.

    The mode is that of the position, the scale on which the samplers work and the posterior is nearest to
    a normal. Maximum likelihood ignores the priors, but stays within their ranges.
    """
    check_choice("method", method, METHODS)
    if not hasattr(problem, "cases"):
        raise InputError(
            "optimize takes a problem. Make one first, as in fj.optimize(fj.floral_cover(table))."
        )
    cases = problem.cases
    for model in {case.model for case in cases}:
        if model.dim > MAX_DIM:
            raise InputError(f"optimize takes up to {MAX_DIM} parameters, not {model.dim:,}. Use fj.fit.")
    return Optimum(method, cases, in_batches(partial(_peaks, method=METHODS[method]), cases, _bytes))


def _bytes(case: Case) -> int:
    return 8 * (64 * data_size(case) + 32 * DRAWS * case.model.dim)


def _peaks(cases: list[Case], width: int, method: str) -> list[Peak]:
    model = cases[0].model
    objective = laplace.Objective(model, method)
    data, guess = stacked(cases, width)
    start = engine.call(laplace.measure, objective, data, guess)
    position, iterations = engine.call(laplace.climb, objective, data, guess, start)
    local = engine.call(laplace.measure, objective, data, Guess(position, guess.scale))
    roots, converged, flat = zip(*map(_normal, local.gradient, local.hessian, guess.scale), strict=True)
    noise = np.random.default_rng(0).normal(size=(DRAWS // 2, model.dim))
    centre = np.repeat(position[:, None], DRAWS, axis=1)
    spread = np.concatenate([noise, -noise]) @ np.swapaxes(roots, 1, 2)
    # NaN in a coordinate that is held still marks every quantity that depends on it.
    spread = np.where(np.any(roots, axis=2)[:, None], spread, np.nan)
    at_peak, around = (engine.call(laplace.quantities, objective, data, z) for z in (centre, centre + spread))
    return [
        Peak(
            value=float(-local.value[i]),
            iterations=int(iterations[i]),
            converged=converged[i] and bool(np.isfinite(local.value[i])),
            on_boundary=flat[i],
            position=position[i],
            covariance=roots[i] @ roots[i].T,
            # Averaging matters only for quantities that are drawn given the position.
            estimates={name: values.mean(axis=0) for name, values in _own(case, i, at_peak).items()},
            draws=_own(case, i, around),
        )
        for i, case in enumerate(cases)
    ]


def _normal(gradient: np.ndarray, hessian: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, bool, bool]:
    """A root of the inverse Hessian in positions, whether this is a maximum, and whether it is flat."""
    root = np.zeros_like(hessian)
    if not (np.isfinite(hessian).all() and np.isfinite(gradient).all()):
        return root, False, False
    free = np.abs(np.diag(hessian)) > FLAT * np.square(scale)
    values, axes = np.linalg.eigh(hessian[np.ix_(free, free)])
    if not free.any() or values.min() <= 0:
        return root, False, not free.all()
    root[np.ix_(free, free)] = axes / np.sqrt(values)
    gain = np.square(gradient @ root).sum() / 2
    level = np.abs(gradient / scale)[~free].max(initial=0) < FLAT
    return np.reshape(scale, (-1, 1)) * root, bool(gain < REMAINING_GAIN and level), not free.all()


def _own(case: Case, index: int, batch: PyTree) -> dict[str, np.ndarray]:
    """One case's summarised variables, without their padding."""
    return {
        v.name: batch[v.name][(index, ..., *(slice(len(labels)) for labels in v.coords.values()))]
        for v in case.variables
        if v.summarised
    }


def _flags(peak: Peak) -> dict[str, bool]:
    return {"on_boundary": peak.on_boundary, "converged": peak.converged}


def _rows(case: Case, peak: Peak) -> Iterator[dict[str, object]]:
    for variable in summarised(case):
        _, sd, _, lower, upper = describe(peak.draws[variable.name].reshape(DRAWS, -1))
        spreads = np.where(peak.converged & (upper > lower), [sd, lower, upper], np.nan)
        numbers = np.vstack([peak.estimates[variable.name].ravel(), spreads]).T
        for entry, values in zip(entries([variable]), numbers, strict=True):
            named = dict(zip(["estimate", "sd", "lower", "upper"], values, strict=True))
            yield {**case.label, **entry.columns, **named, **_flags(peak)}
