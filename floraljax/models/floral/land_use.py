"""One land use's visits as arrays of intervals, with its detection limits applied."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.floral.survey import KINDS, Survey

MAX_SITES = 250_000
MAX_PERIODS = 12
MAX_VISITS = 24
HIGHEST_LIMIT, LOWEST_CEILING = 0.01, 0.99


@dataclass(frozen=True, eq=False)
class LandUse:
    """`lower` and `upper` are (sites, periods, visits): equal for an exact value, and 0 and 1 for none.

    `periods` are those that are fitted, which leaves out the `flowerless`. `kinds` counts the visits of each
    kind. A zero lies below `limit`, and 100% above `ceiling`.
    """

    name: str
    sites: np.ndarray
    periods: tuple[str, ...]
    flowerless: tuple[str, ...]
    lower: np.ndarray
    upper: np.ndarray
    kinds: dict[str, int]
    limit: float
    ceiling: float

    @cached_property
    def observed(self) -> np.ndarray:
        return (self.lower > 0) | (self.upper < 1)

    @cached_property
    def groups(self) -> tuple[int, ...]:
        """The most visits that a site has in each period."""
        return tuple(self.observed.sum(2).max(0).tolist())

    @cached_property
    def most(self) -> int:
        """The most visits that a site has in all."""
        return int(self.observed.sum((1, 2)).max())

    @cached_property
    def midpoints(self) -> np.ndarray:
        """Each interval's middle, or NaN: for starting values and description, never for the likelihood."""
        return np.where(self.observed, (self.lower + self.upper) / 2, np.nan)

    @cached_property
    def patterns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Identical sites count as one: a site of each pattern, each site's pattern, and counts."""
        both = np.concatenate([self.lower, self.upper], axis=2).reshape(len(self.sites), -1)
        rows = both.view(f"V{both[0].nbytes}").ravel()
        return np.unique(rows, return_index=True, return_inverse=True, return_counts=True)[1:]


def land_uses(survey: Survey, limit: float | None, ceiling: float | None) -> Iterator[LandUse]:
    """Each land use of the survey, which has no period to fit if it never had flowers or was never seen."""
    visits = survey.visits
    use, names = pd.factorize(visits["land_use"])
    site, sites = pd.factorize(visits["site"], sort=True)
    period = pd.Index(survey.periods).get_indexer(visits["period"])
    kind = pd.Index(KINDS).get_indexer(visits["kind"])
    lower, upper = visits["lower"].to_numpy(float), visits["upper"].to_numpy(float)
    order = np.lexsort((upper, lower, period, site, use))
    labels = np.asarray(sites, object), np.asarray(survey.periods, object)
    for name, rows in zip(names, np.split(order, np.cumsum(np.bincount(use))[:-1]), strict=True):
        columns = site[rows], period[rows], kind[rows], lower[rows], upper[rows]
        yield _land_use(name, *labels, *columns, limit, ceiling)


def _land_use(
    name: str,
    site_names: np.ndarray,
    period_names: np.ndarray,
    site: np.ndarray,
    period: np.ndarray,
    kind: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    limit: float | None,
    ceiling: float | None,
) -> LandUse:
    exact, zero, full = (kind == KINDS.index(label) for label in ("exact", "zero", "full"))
    limit = float(lower[exact].min(initial=HIGHEST_LIMIT)) if limit is None else limit
    ceiling = float(upper[exact].max(initial=LOWEST_CEILING)) if ceiling is None else ceiling
    lower, upper = np.where(full, ceiling, lower), np.where(zero, limit, upper)
    seen = (lower > 0) | (upper < 1)
    periods = np.unique(period[seen & ~zero])
    flowerless = np.setdiff1d(period[seen], periods)
    kept = seen & np.isin(period, periods)
    sites, row = np.unique(site[kept], return_inverse=True)
    column = np.searchsorted(periods, period[kept])
    _check_size(name, site_names[sites], len(periods), np.bincount(row))
    cell = row * len(periods) + column
    depth = np.arange(len(cell)) - np.searchsorted(cell, cell)
    shape = len(sites), len(periods), depth.max(initial=0) + 1
    lowers, uppers = np.zeros(shape), np.ones(shape)
    lowers[row, column, depth], uppers[row, column, depth] = lower[kept], upper[kept]
    kinds = dict(zip(KINDS, np.bincount(kind, minlength=len(KINDS)).tolist(), strict=True))
    labels = tuple(period_names[periods]), tuple(period_names[flowerless])
    return LandUse(name, site_names[sites], *labels, lowers, uppers, kinds, limit, ceiling)


def _check_size(name: str, sites: np.ndarray, periods: int, visits: np.ndarray) -> None:
    if len(sites) > MAX_SITES:
        raise InputError(f"Land use {name!r} has {len(sites):,} sites; the limit is {MAX_SITES:,}. Split it.")
    if periods > MAX_PERIODS:
        raise InputError(
            f"Land use {name!r} has {periods} periods; the limit is {MAX_PERIODS}. Merge periods, and check "
            "that the period column does not hold dates."
        )
    if visits.max(initial=0) > MAX_VISITS:
        raise InputError(
            f"Site {sites[visits.argmax()]!r} of land use {name!r} has {visits.max()} visits; the limit is "
            f"{MAX_VISITS}. If its rows are species or quadrats, sum or average them; if they span years, "
            "make the year part of the site."
        )


def check_spread(land_use: LandUse, dependent: bool) -> None:
    """Refuse values so alike that the posterior of a concentration, or of a tau, runs off to infinity."""
    remedy = "If they were rounded, give each as the class that it stands for, such as 4.5-5.5%."
    lower, upper, observed = land_use.lower, land_use.upper, land_use.observed
    common = lower.max((0, 2)) <= upper.min((0, 2))
    for period in np.flatnonzero(common & ((lower == upper).sum((0, 2)) > 2)):
        raise InputError(
            f"Every value of land use {land_use.name!r} in period {land_use.periods[period]!r} is "
            f"{100 * lower[:, period].max():g}%, so the spread of cover cannot be estimated. {remedy}"
        )
    tied = ((lower == upper) & observed).sum(2) > 1
    if dependent and tied.any() and (lower.max(2) <= upper.min(2)).all():
        raise InputError(
            f"At every site of land use {land_use.name!r}, a period's repeat visits have the same cover, "
            f"so their dependence cannot be estimated. If they are copies of one visit, keep one. {remedy}"
        )
