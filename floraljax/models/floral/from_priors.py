"""True parameters drawn from the priors, for calibration."""

from typing import Any

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.likelihood import Parameters
from floraljax.models.floral.margins import MARGINS, MAX_CONCENTRATION
from floraljax.models.floral.problem import FloralCover

TRIES = 10_000


def from_priors(problem: FloralCover, random: np.random.Generator) -> Parameters:
    """A draw from the first case's prior, by quantiles and rejection, apart from the density under test."""
    case = problem.cases[0]
    model: Any = case.model
    coordinates, margin, count = problem.coordinates(case), MARGINS[model.margin], len(model.groups)
    repeated = np.array(model.groups) > 1
    for _ in range(TRIES):
        values = np.array([one.prior.quantile(random.random()) for one in coordinates])
        centre, total, within, last = np.split(values, [count, 2 * count, 2 * count + model.within])
        lowest = within.min() if model.within else last.sum()
        between = last[0] * (lowest if model.within and model.as_ratio else 1) if model.between else lowest
        taus: Any = np.full(count, between if model.per_period else lowest)
        taus[repeated] = within if model.within else between
        inside = (centre > 0) & (centre < 1) & (total > 2 * margin.floor) & (total < MAX_CONCENTRATION)
        inside &= (between >= 0) & (between <= taus) & (taus < (model.family.max_tau or 1))
        weighted = model.triangle and model.within and model.between and model.as_ratio
        if inside.all() and (not weighted or random.random() < lowest):
            return Parameters(*margin.shapes(centre, total), taus, between)
    raise InputError("The priors put almost no mass on values that the model allows. Widen or move them.")
