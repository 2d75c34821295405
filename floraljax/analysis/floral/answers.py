"""Cover at a new site, contrasts, and the fitted Beta shapes.

Each averages over the fit's families by their stacking weights. For one family, select it first with `sel`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from floraljax.analysis.floral.comparison import COVER
from floraljax.analysis.floral.estimate import Estimate, estimates
from floraljax.analysis.floral.replicates import check_count, replicate
from floraljax.errors import InputError, check_choice
from floraljax.results.summary import STATISTICS, describe

if TYPE_CHECKING:
    from floraljax.analysis.floral.fit import FloralFit

VISITS_SIMULATED = 50_000
MAX_PAIRED_LAND_USES = 100
SHAPES = ("U-shaped", "falls from 0%", "rises to 100%", "peaked")
CONTRAST = [*STATISTICS, "ratio", "ratio_lower", "ratio_upper", "p_higher", "converged"]


def predict(fit: FloralFit, above: float | None = None) -> pd.DataFrame:
    """Cover on one visit to a new site, a row per land use and period.

    The interval holds 95% of such visits, and so is far wider than that of the mean. With `above`, a
    proportion, `p_above` is the probability that cover exceeds it.
    """
    if above is not None and not (isinstance(above, int | float | np.floating) and 0 <= above < 1):
        raise InputError(f"above is a proportion, such as 0.05 for 5%, and {above!r} is not.")
    rows = [
        (name, period, *new_visit(estimate, period, above), estimate.converged)
        for name, estimate in estimates(fit).items()
        for period in estimate.periods
    ]
    table = pd.DataFrame(rows, columns=["land_use", "period", *STATISTICS, "p_above", "converged"])
    return table.drop(columns="p_above") if above is None else table


def new_visit(estimate: Estimate, period: str, above: float | None = None) -> list[float]:
    """The `STATISTICS` and p_above of the mixture of Betas over draws. Only its quantiles are simulated."""
    if period in estimate.use.flowerless:
        return [0.0] * (len(STATISTICS) + 1)
    (a, b), mean = estimate.shapes(period), estimate.cover(period)
    sd = np.sqrt(mean.var() + np.mean(estimate.cover(period, "cover_sd") ** 2))
    visits = estimate.rng(f"predict {period}").beta(a, b, (-(-VISITS_SIMULATED // len(a)), len(a)))
    chance = np.nan if above is None else special.betainc(b, a, 1 - above).mean()
    return [mean.mean(), sd, *describe(visits.ravel())[2:], chance]


def new_sites(fit: FloralFit, sites: int = 1000, seed: int = 0) -> pd.DataFrame:
    """Simulated visits to new sites of each land use, with their dependence, under its best family.

    Each site has its own posterior draw, so any statistic of a site follows its predictive distribution.
    """
    found, tables = estimates(fit), []
    check_count("sites", sites, 1, sum(sum(e.use.groups) for e in found.values() if e.use.periods))
    for name, estimate in found.items():
        use = estimate.use
        groups = use.groups if use.periods else ()
        visits = [(p, n + 1) for p, size in zip(use.periods, groups, strict=True) for n in range(size)]
        visits += [(period, 1) for period in use.flowerless]
        cover = np.zeros((sites, len(visits)))
        if use.periods:
            drawn = replicate(estimate.best, estimate.rng("new sites", seed), sites, 1)
            cover[:, : sum(groups)] = drawn[:, 0]
        table = pd.DataFrame(visits, columns=["period", "visit"]).iloc[np.tile(range(len(visits)), sites)]
        table.insert(0, "site", np.arange(1, sites + 1).repeat(len(visits)))
        table.insert(0, "land_use", name)
        tables.append(table.assign(cover=cover.ravel(), converged=estimate.converged))
    return pd.concat(tables, ignore_index=True)


def shapes(fit: FloralFit) -> pd.DataFrame:
    """The Beta(a, b) of each land use and period with flowers: posterior medians and 95% intervals.

    `shape` describes the Beta at the medians. `p_peaked` is the probability that its mode lies inside (0, 1).
    """
    rows = []
    for name, estimate in estimates(fit).items():
        for period in estimate.use.periods:
            a, b = estimate.shapes(period)
            of_a, of_b = describe(a)[2:], describe(b)[2:]
            shape, peaked = SHAPES[2 * (of_a[0] > 1) + (of_b[0] > 1)], np.mean((a > 1) & (b > 1))
            rows.append((name, period, *of_a, *of_b, shape, peaked, estimate.converged))
    numbers = [name + end for name in "ab" for end in ("", "_lower", "_upper")]
    return pd.DataFrame(rows, columns=["land_use", "period", *numbers, "shape", "p_peaked", "converged"])


def contrasts(
    fit: FloralFit, between: str = "period", versus: str | None = None, parameter: str = "cover_mean"
) -> pd.DataFrame:
    """Differences in cover `between` the periods of each land use, or the land uses in each period.

    A row compares its `land_use` and `period` with the one named in `versus`: every pair, unless you name
    one. `mean` to `upper` describe the difference, `ratio` is the median ratio, with its 95% interval, and
    `p_higher` is the probability that the row's own cover is the higher.
    """
    check_choice("contrast", between, ("period", "land_use"))
    check_choice("parameter", parameter, COVER)
    found = estimates(fit)
    if versus is not None:
        check_choice(between, versus, found if between == "land_use" else fit.problem.survey.periods)
    elif between == "land_use" and len(found) > MAX_PAIRED_LAND_USES:
        raise InputError(
            f"{len(found):,} land uses make too many pairs; the limit is {MAX_PAIRED_LAND_USES}. Name one to "
            "compare the others with, as versus=, or select some with fit.sel(land_use=[...])."
        )
    if between == "period":
        rows = [row for estimate in found.values() for row in _between_periods(estimate, versus, parameter)]
    else:
        periods = fit.problem.survey.periods
        rows = [row for period in periods for row in _between_land_uses(found, period, versus, parameter)]
    return pd.DataFrame(rows, columns=["land_use", "period", "versus", *CONTRAST])


def _pairs(names: list[str], versus: str | None) -> Iterator[tuple[str, str]]:
    if versus is None:
        return combinations(names, 2)
    return ((name, versus) for name in names if name != versus and versus in names)


def _between_periods(estimate: Estimate, versus: str | None, parameter: str) -> Iterator[tuple[Any, ...]]:
    """Draws are paired as they were sampled, since the periods' estimates are correlated."""
    for pair in _pairs(list(estimate.periods), versus):
        compared = _contrast(*(estimate.cover(period, parameter) for period in pair))
        yield estimate.use.name, *pair, *compared, estimate.converged


def _between_land_uses(
    found: dict[str, Estimate], period: str, versus: str | None, parameter: str
) -> Iterator[tuple[Any, ...]]:
    """Land uses are independent. Their draws come sorted by family, so they are shuffled before pairing."""
    draws = {
        name: estimate.rng("contrast").permutation(estimate.cover(period, parameter))
        for name, estimate in found.items()
        if period in estimate.periods
    }
    for own, other in _pairs(list(draws), versus):
        size = max(len(draws[own]), len(draws[other]))
        compared = _contrast(np.resize(draws[own], size), np.resize(draws[other], size))
        yield own, period, other, *compared, found[own].converged and found[other].converged


def _contrast(own: np.ndarray, other: np.ndarray) -> list[float]:
    """There is no ratio to a cover of zero, and equal draws count half each way."""
    ratio = describe(own / other)[2:] if other.all() else [np.nan] * 3
    return [*describe(own - other), *ratio, (1 + np.sign(own - other).mean()) / 2]
