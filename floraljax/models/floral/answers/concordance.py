"""Kendall's tau-b between visits that have no order within their period, for many surveys at once.

Two sites are concordant on two of their visits if one site is the higher on both. Visits of a period are
exchangeable, so this counts every way of matching one site's visits with the other's. With one visit in
each of two periods, it is the usual tau-b.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

# Comparisons of two visits in one survey. Past this, each site meets only some of the others, which adds
# little noise, for the variance of a U-statistic comes mostly from the sites and not from their pairs.
COMPARISONS = 20_000


class Concordance(NamedTuple):
    """One period's signs of difference, as (visit of one site, visit of the other, survey, pair of sites).

    `within` and `between` return, for each survey, concordant less discordant pairs, and what to divide by.
    """

    signs: np.ndarray
    made: np.ndarray  # whether both visits were made, which is alike in all surveys

    @classmethod
    def of_periods(cls, cover: np.ndarray, periods: Sequence[slice]) -> list[Self]:
        """From (surveys, sites, visits), with the sites in random order and NaN for a visit not made."""
        sites, cost = cover.shape[1], sum((period.stop - period.start) ** 2 for period in periods)
        partners = max(1, COMPARISONS // (cost * sites))
        if 2 * partners >= sites - 1:
            site, other = np.triu_indices(sites, 1)
        else:
            site = np.arange(sites).repeat(partners)
            other = (site + np.tile(np.arange(1, partners + 1), sites)) % sites
        concordances = []
        for period in periods:
            visits = np.moveaxis(cover[..., period], -1, 0)
            first, second = visits.take(site, axis=-1)[:, None], visits.take(other, axis=-1)[None]
            made = ~np.isnan(first[:, :, :1] + second[:, :, :1])
            concordances.append(cls((first > second).astype(np.int8) - (first < second), made))
        return concordances

    def within(self) -> np.ndarray:
        untied = _over_distinct_visits(np.abs(self.signs), self.made)
        return np.stack([_over_distinct_visits(self.signs, self.signs), untied])

    def between(self, other: Self) -> np.ndarray:
        def products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
            return (_total(first, (0, 1)) * _total(second, (0, 1))).sum(-1, dtype=float)

        untied = products(np.abs(self.signs), other.made) * products(self.made, np.abs(other.signs))
        return np.stack([products(self.signs, other.signs), np.sqrt(untied)])


def _total(values: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    return values.sum(axis, dtype=np.int32)


def _over_distinct_visits(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The sum of x[i, j] y[k, l] over pairs of sites, i != k and j != l, by inclusion and exclusion."""
    sharing = sum(_total(_total(x, axis) * _total(y, axis), 0) for axis in (0, 1))
    return (_total(x, (0, 1)) * _total(y, (0, 1)) - sharing + _total(x * y, (0, 1))).sum(-1, dtype=float)
