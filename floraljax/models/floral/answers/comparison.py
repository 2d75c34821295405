"""Which copula family predicts a land use best, whether that is clear, and what the choice does to cover.

The site is the unit. Families are ranked by leave-one-site-out prediction, on the deviance scale.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from floraljax.contracts import Outcome
from floraljax.errors import InputError
from floraljax.models.floral.answers.wording import joined
from floraljax.models.floral.land_use import LandUse
from floraljax.models.floral.problem import CoverFit
from floraljax.results.summary import describe


def site_scores(fit: CoverFit) -> pd.DataFrame:
    """A row per land use, family and site: its part of `loo`, and its Pareto k."""
    tables = []
    for case, scores in zip(fit.cases, fit.scores(), strict=True):
        use = fit.problem.land_use(case)
        pattern = use.patterns.of_site
        columns = {"site": use.sites, "loo": -2 * scores.loo[pattern], "pareto_k": scores.pareto_k[pattern]}
        tables.append(pd.DataFrame({**case.label, **columns, "refitted": np.isin(pattern, scores.refits)}))
    return pd.concat(tables, ignore_index=True)


def best(fit: CoverFit) -> pd.DataFrame:
    """A row per land use: the best `family`, and a `verdict` in words.

    It is `distinct` unless it has `rivals`, families that the data cannot tell from it. If it has, quote the
    `averaged` cover.
    """
    table, rows = fit.compare(), []
    for use, indices in _by_land_use(fit):
        ranking = table.iloc[indices].sort_values("loo_diff", kind="stable")
        winner, rivals = (
            ranking[ranking["best"]].iloc[0],
            list(ranking["family"][ranking["tied"] & ~ranking["best"]]),
        )
        family, weight, converged = winner[["family", "weight", "converged"]]
        verdict = " ".join(_verdict(use, ranking, family, rivals))
        rows.append((use.name, family, weight, not rivals, ", ".join(rivals), verdict, converged))
    columns = ["land_use", "family", "weight", "distinct", "rivals", "verdict", "converged"]
    return pd.DataFrame(rows, columns=columns)


def narrowing(fit: CoverFit) -> pd.DataFrame:
    """How much narrower each 95% interval of cover gets when dependence is ignored, against each family.

    `narrowing` is 1 - independent_width / width. `best` marks the dependent family that predicts best.
    """
    if not any(case.label["family"] == "independence" for case in fit.cases):
        raise InputError("To see what ignoring dependence does, include 'independence' among the families.")
    table = fit.compare()
    rows: list[tuple[Any, ...]] = []
    names = ["cover_mean", "cover_mode"] if fit.problem.settings.by_mode else ["cover_mean"]
    for use, indices in _by_land_use(fit):
        ranking = table.iloc[indices]
        is_independent = ranking["family"] == "independence"
        if use.max_visits == 1 or is_independent.all() or not is_independent.any():
            continue
        independent, dependent = fit.outcomes[is_independent.idxmax()], ranking[~is_independent]
        leader = dependent.sort_values(["converged", "loo"], ascending=[False, True]).index[0]
        for (index, family), name in product(dependent["family"].items(), names):
            outcome = fit.outcomes[index]
            flags = index == leader, outcome.converged and independent.converged
            widths = zip(use.periods, _widths(outcome, name), _widths(independent, name), strict=True)
            for period, width, narrow in widths:
                rows.append((use.name, family, name, period, width, narrow, 1 - narrow / width, *flags))
    columns = ["land_use", "family", "parameter", "period", "width", "independent_width", "narrowing"]
    return pd.DataFrame(rows, columns=[*columns, "best", "converged"])


def _widths(outcome: Outcome, name: str) -> np.ndarray:
    """The width of each period's 95% interval."""
    draws = outcome.draws[name]
    lower, upper = describe(draws.reshape(-1, draws.shape[-1]))[-2:]
    return upper - lower


def _by_land_use(fit: CoverFit) -> list[tuple[LandUse, list[int]]]:
    return [(fit.problem.land_use(fit.cases[rivals[0]]), rivals) for rivals in fit.rival_groups()]


def _verdict(use: LandUse, ranking: pd.DataFrame, winner: str, rivals: list[str]) -> Iterator[str]:
    failed, converged = ranking["family"][~ranking["converged"]], ranking[ranking["converged"]]
    if converged.empty:
        yield "No fit converged, so the families cannot be compared."
        return
    if use.max_visits == 1:
        yield "No site has more than one visit, so there is no dependence and all families are alike."
        return
    if rivals:
        yield f"{winner} predicts best, but these data cannot tell it from {joined(rivals, 'or')}."
        yield "Use the cover averaged over families."
    elif len(converged) > 1:
        yield f"{winner} predicts clearly better than the other families."
    else:
        yield f"Only {winner} {'converged' if len(failed) else 'was fitted'}."
    if (~converged["tied"] & (converged["family"] == "independence")).any():
        yield "Visits to a site are clearly dependent."
    if len(failed):
        yield f"{joined(failed)} did not converge and took no part."
    if unreliable := list(converged["family"][converged["unreliable"] > 0]):
        yield f"Some sites sway the fit of {joined(unreliable)} so much that the ranking is in doubt."
