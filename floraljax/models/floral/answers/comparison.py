"""Which copula family predicts a land use best, whether that is clear, and what the choice does to cover.

The site is the unit. Families are ranked by leave-one-site-out prediction, on the deviance scale.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.floral.land_use import LandUse
from floraljax.results.summary import describe

if TYPE_CHECKING:
    from floraljax.models.floral.fit import FloralFit

COVER = ("cover_mean", "cover_mode", "cover_sd")
MARGIN = (*COVER, "concentration")


def site_scores(fit: FloralFit) -> pd.DataFrame:
    """A row per land use, family and site: its part of `loo`, and its Pareto k."""
    tables = []
    for case, scores in zip(fit.cases, fit.scores(), strict=True):
        use = fit.problem.land_uses[case.label["land_use"]]
        pattern = use.patterns[1]
        columns = {"site": use.sites, "loo": -2 * scores.loo[pattern], "pareto_k": scores.pareto_k[pattern]}
        tables.append(pd.DataFrame({**case.label, **columns, "refitted": np.isin(pattern, scores.refits)}))
    return pd.concat(tables, ignore_index=True)


def best(fit: FloralFit) -> pd.DataFrame:
    """A row per land use: the best `family`, and a `verdict` in words.

    It is `distinct` unless it has `rivals`, families that the data cannot tell from it. If it has, quote the
    `averaged` cover.
    """
    table, rows = fit.compare(), []
    for use, indices in _by_land_use(fit):
        own = table.iloc[indices].sort_values("loo_diff", kind="stable")
        winner, rivals = own[own["best"]].iloc[0], list(own["family"][own["tied"] & ~own["best"]])
        rows.append(
            {
                "land_use": use.name,
                "family": winner["family"],
                "weight": winner["weight"],
                "distinct": not rivals,
                "rivals": ", ".join(rivals),
                "verdict": " ".join(_verdict(use, own, winner["family"], rivals)),
                "converged": winner["converged"],
            }
        )
    return pd.DataFrame(rows)


def mixed_draws(fit: FloralFit) -> dict[str, np.ndarray]:
    """One land use's `MARGIN` variables as (draw, period), with each family in its stacking weight."""
    weighted = [pair for pair in zip(fit.compare()["weight"], fit.outcomes, strict=True) if pair[0]]
    total = max(outcome.stats["diverging"].size for _, outcome in weighted)
    parts: dict[str, list[np.ndarray]] = {name: [] for name in MARGIN}
    for weight, outcome in weighted:
        size = outcome.stats["diverging"].size
        chosen = np.linspace(0, size - 1, round(weight * total), dtype=int)
        for name in MARGIN:
            parts[name].append(outcome.draws[name].reshape(size, -1)[chosen])
    return {name: np.concatenate(draws) for name, draws in parts.items()}


def narrowing(fit: FloralFit) -> pd.DataFrame:
    """How much narrower each 95% interval of cover gets when dependence is ignored, against each family.

    `narrowing` is 1 - independent_width / width. `best` marks the dependent family that predicts best.
    """
    if not any(case.label["family"] == "independence" for case in fit.cases):
        raise InputError("To see what ignoring dependence does, include 'independence' among the families.")
    table = fit.compare()
    rows: list[tuple[Any, ...]] = []
    names = ["cover_mean", "cover_mode"] if fit.problem.settings.margin == "mode" else ["cover_mean"]
    for use, indices in _by_land_use(fit):
        own = table.iloc[indices]
        plain, others = own[own["family"] == "independence"], own[own["family"] != "independence"]
        if use.most > 1 and len(plain) and len(others):
            leader = others.sort_values(["converged", "loo"], ascending=[False, True]).index[0]
            for index in others.index:
                rows += _narrowing_rows(fit, use, names, index, plain.index[0], index == leader)
    labels = ["land_use", "family", "parameter", "period"]
    return pd.DataFrame(
        rows, columns=[*labels, "width", "independent_width", "narrowing", "best", "converged"]
    )


def _narrowing_rows(
    fit: FloralFit, use: LandUse, names: list[str], index: int, plain: int, leads: bool
) -> Iterator[tuple[Any, ...]]:
    pair = fit.outcomes[index], fit.outcomes[plain]
    flags = leads, all(outcome.converged for outcome in pair)
    for name in names:
        widths = (
            np.diff(describe(o.draws[name].reshape(-1, len(use.periods)))[-2:], axis=0)[0] for o in pair
        )
        for period, width, narrow in zip(use.periods, *widths, strict=True):
            yield (
                use.name,
                fit.cases[index].label["family"],
                name,
                period,
                width,
                narrow,
                1 - narrow / width,
                *flags,
            )


def _by_land_use(fit: FloralFit) -> list[tuple[LandUse, list[int]]]:
    uses = fit.problem.land_uses
    return [(uses[fit.cases[rivals[0]].label["land_use"]], rivals) for rivals in fit.rival_groups()]


def _verdict(use: LandUse, own: pd.DataFrame, winner: str, rivals: list[str]) -> Iterator[str]:
    failed, running = own["family"][~own["converged"]], own[own["converged"]]
    if running.empty:
        yield "No fit converged, so the families cannot be compared."
        return
    if use.most == 1:
        yield "No site has more than one visit, so there is no dependence and all families are alike."
        return
    if rivals:
        yield f"{winner} predicts best, but these data cannot tell it from {_listed(rivals, 'or')}."
        yield "Use the cover averaged over families."
    elif len(running) > 1:
        yield f"{winner} predicts clearly better than the other families."
    else:
        yield f"Only {winner} {'converged' if len(failed) else 'was fitted'}."
    if (~running["tied"] & (running["family"] == "independence")).any():
        yield "Visits to a site are clearly dependent."
    if len(failed):
        yield f"{_listed(list(failed), 'and')} did not converge and took no part."
    if unreliable := list(running["family"][running["unreliable"] > 0]):
        yield f"Some sites sway the fit of {_listed(unreliable, 'and')} so much that the ranking is in doubt."


def _listed(names: list[str], conjunction: str) -> str:
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if names[1:] else names[0]
