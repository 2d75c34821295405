"""How the experts' judgment compares with the fitted distribution of cover."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import betainc

from floraljax.contracts import Case
from floraljax.errors import InputError
from floraljax.models.floral.answers.estimate import estimates
from floraljax.models.floral.answers.mean_cover import BetaDraws
from floraljax.models.floral.prior_choice import Judgment
from floraljax.results.summary import describe

if TYPE_CHECKING:
    from floraljax.models.floral.fit import FloralFit

DRAWS_FOR_SHARES = 1024


def expert_bias(fit: FloralFit) -> pd.DataFrame:
    """A row per land use, family and period that the experts judged.

    expert_min, expert_best, expert_max, expert_mean: their triangle and its mean, which is the middle of the
        range if they gave no best guess.
    bias, bias_lower, bias_upper: expert_mean less mean cover, as the posterior mean and 95% interval.
    p_best_too_high: the probability that their best guess is above mean cover.
    p_best_above_mode: the same for the most likely cover.
    below_min, above_max: the shares of the fitted distribution that lie outside their range.
    in_prior: whether their judgment was also the prior, which draws the fit towards it.
    """
    judgments = fit.problem.prior_choice.judgments
    if not judgments:
        raise InputError("This fit has no experts' table. Give one with --experts (Python: experts=).")
    rows = []
    for case, outcome in zip(fit.cases, fit.outcomes, strict=True):
        use = fit.problem.land_uses[case.label["land_use"]]
        informed = _informed_periods(fit, case)
        draws = [
            outcome.draws[name].reshape(-1, len(use.periods))
            for name in ("cover_mean", "cover_mode", "concentration")
        ]
        for index, period in enumerate(use.periods):
            if judgment := judgments.get((use.name, period)):
                mean, mode, concentration = (values[:, index] for values in draws)
                compared = _compared(judgment, mean, mode, BetaDraws(mean, concentration))
                flags = {"in_prior": period in informed, "converged": outcome.converged}
                rows.append({**case.label, "period": period} | compared | flags)
    return pd.DataFrame(rows)


def bias_of_averaged(fit: FloralFit) -> pd.DataFrame:
    """The same against the mean cover of `averaged`: a row per land use and period."""
    rows = []
    for name, estimate in estimates(fit).items():
        for period in estimate.use.periods:
            if judgment := fit.problem.prior_choice.judgments.get((name, period)):
                mode = estimate.cover(period, "cover_mode")
                compared = _compared(judgment, estimate.cover(period), mode, estimate.margin(period))
                informed = period in _informed_periods(fit, estimate.fit.cases[0])
                flags = {"in_prior": informed, "converged": estimate.converged}
                rows.append({"land_use": name, "period": period} | compared | flags)
    return pd.DataFrame(rows)


def _informed_periods(fit: FloralFit, case: Case) -> set[str | None]:
    return {c.period for c in fit.problem.coordinates(case) if c.source == "experts"}


def _compared(judgment: Judgment, mean: np.ndarray, mode: np.ndarray, margin: BetaDraws) -> dict[str, float]:
    low, high, best = judgment
    expected = (low + high) / 2 if best is None else (low + best + high) / 3
    bias, _, _, lower, upper = describe(expected - mean)
    a, b = margin.shapes
    step = -(-len(a) // DRAWS_FOR_SHARES)
    below, within = betainc(a[::step], b[::step], [[low], [high]]).mean(1)
    return {
        "expert_min": low,
        "expert_best": np.nan if best is None else best,
        "expert_max": high,
        "expert_mean": expected,
        "bias": bias,
        "bias_lower": lower,
        "bias_upper": upper,
        "p_best_too_high": np.nan if best is None else (best > mean).mean(),
        "p_best_above_mode": np.nan if best is None else (best > mode).mean(),
        "below_min": below,
        "above_max": 1 - within,
    }
