"""Periods whose visits all fit one cover class, or the two on either side of one edge.

No concentration is then too high. Between two classes the mean closes in on their edge as it grows, which is
a funnel of known shape.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from floraljax.contracts import Funnel
from floraljax.models.floral.land_use import LandUse
from floraljax.models.floral.prior_choice import Coordinate
from floraljax.priors import Uniform

# The funnel starts to narrow where this times the Beta's smaller shape passes 1.
ONSET = 2.0
# The standard error of the log concentration.
BLUR = 0.8


class Crowd(NamedTuple):
    """A guess at the period's `mean` and `sd` of cover, the `error` of that mean, and any `edge`."""

    mean: float
    sd: float
    error: float
    edge: float | None = None

    @property
    def concentration(self) -> float:
        return self.mean * (1 - self.mean) / self.sd**2


def crowds(land_use: LandUse) -> dict[int, Crowd]:
    """By the period's place. The midpoints of such classes say too little of where the posterior lies."""
    found = {}
    lows, highs = land_use.lower.max((0, 2)), land_use.upper.min((0, 2))
    for period in np.flatnonzero((lows > 0) & (lows <= highs) & (highs < 1)).tolist():
        seen, low, high = land_use.observed[:, period], lows[period], highs[period]
        width = (land_use.upper - land_use.lower)[:, period][seen].min()
        middle, overlap = (low + high) / 2, high - low
        if overlap >= width / 2 > 0:
            found[period] = Crowd(middle, overlap / 10, overlap / 5)
        elif width > 0:
            quantile = ndtri((land_use.midpoints[:, period][seen] > middle).mean())
            sd = min(width, middle, 1 - middle) / (3 + abs(quantile))
            found[period] = Crowd(middle + quantile * sd, sd, sd / np.sqrt(seen.any(1).sum()), middle)
    return found


def funnel(
    coordinates: Sequence[Coordinate], crowded: Mapping[int, Crowd], periods: int, around: np.ndarray
) -> Funnel:
    """The funnels, with each log concentration taken as linear in its coordinate. A bound ends a funnel."""
    found = Funnel(np.zeros(len(around)), np.zeros(len(around)), np.zeros((len(around),) * 2), around)
    for period, crowd in crowded.items():
        centre, concentration = coordinates[period].prior, coordinates[periods + period].prior
        if crowd.edge is None or isinstance(concentration, Uniform):
            continue
        with np.errstate(all="ignore"):
            edge = centre.position(np.array(crowd.edge))
            low, high = concentration.position(crowd.concentration * np.array([1, 10]))
        if np.isfinite([edge, low, high]).all() and high > low:
            found.edge[period], found.slopes[period, periods + period] = edge, np.log(10) / (high - low)
            found.start[period] = np.log(ONSET * crowd.concentration * crowd.edge * (1 - crowd.edge))
    return found
