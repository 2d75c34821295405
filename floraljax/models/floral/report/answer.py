"""The top of the report: mean cover, the families that it rests on, and what dependence does to it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from floraljax.models.floral import plots
from floraljax.models.floral.answers.estimate import Estimate, estimates
from floraljax.models.floral.answers.notes import tally
from floraljax.models.floral.answers.wording import cover_texts, mean_cover_texts
from floraljax.models.floral.fit import FloralFit
from floraljax.models.floral.report.scope import Scope
from floraljax.report.page import Block, Picture, Table
from floraljax.results.summary import describe
from floraljax.tables import counted, listing

MOST_IN_WORDS = 3


def between(lower: float, upper: float) -> str:
    return " to ".join(cover_texts(lower, upper))


def subtitle(fit: FloralFit) -> str:
    uses = fit.land_uses
    sites = counted(sum(len(use.sites) for use in uses), "site")
    return f"{sites} in {counted(len(uses), 'land use')}. {tally(fit)}"


def answer(scope: Scope) -> list[Block]:
    fit = scope.shown
    found = [one for one in estimates(fit).values() if one.periods]
    source = "The estimate follows the survey's own mean, with places as the replicates."
    if any(one.follows_model(period) for one in found for period in one.periods):
        source = "The estimate is the fitted model's, beside the survey's own mean."
    blocks: list[Block] = [
        _headline(found, len(scope.whole.land_uses)),
        Table.of(_cover(fit)),
        f"{source} The interval says how well mean cover is known. The last column is the range of 95% of "
        "single visits to new sites.",
        Picture.of(
            plots.cover(fit), "Floral cover by land use and period. An arrowhead marks a range that runs on."
        ),
    ]
    return blocks + list(_dependence(scope))


def _headline(found: list[Estimate], total: int) -> str:
    usable = [(one, period) for one in found if one.converged for period in one.periods]
    if not usable:
        return (
            "No fit converged, so there is no answer yet. The numbers below are only for finding the fault."
        )
    if len(found) == 1 and len(usable) <= MOST_IN_WORDS:
        parts = [f"{_in_words(*place)} in the period “{place[1]}”" for place in usable]
        return f"Mean floral cover in {found[0].use.name} is {', and '.join(parts)}."
    ranked = sorted(usable, key=lambda place: np.median(place[0].cover(place[1])))
    ranked = [place for place in ranked if place[1] not in place[0].use.flowerless] or ranked
    low, high = (f"{_in_words(one, p)} in {one.use.name} ({p})" for one, p in (ranked[0], ranked[-1]))
    some = f"These are the first {len(found)} of {total:,} land uses; averaged.csv has them all. "
    return some * (len(found) < total) + (
        f"Mean floral cover runs from {low} to {high}." if len(ranked) > 1 else f"Mean floral cover is {low}."
    )


def _in_words(one: Estimate, period: str) -> str:
    return "{} ({} to {})".format(*cover_texts(*describe(one.cover(period))[2:]))


def _cover(fit: FloralFit) -> pd.DataFrame:
    means = fit.averaged().query("parameter == 'cover_mean'")
    rows = []
    for mean, new in zip(means.itertuples(), fit.predict().itertuples(), strict=True):
        median, lower, upper, observed = mean_cover_texts(mean)
        numbers = median, f"{lower} to {upper}", observed, mean.sites, between(new.lower, new.upper)
        rows.append((mean.land_use, mean.period, *numbers, mean.converged))
    columns = ["Land use", "Period", "Mean", "95% interval", "Observed", "Sites", "A new site", "converged"]
    return pd.DataFrame(rows, columns=columns)


def _dependence(scope: Scope) -> Iterator[str]:
    if not scope.compared:
        return
    best, uses = scope.shown.best(), scope.shown.problem.land_uses
    best = best[best["converged"] & best["land_use"].map(lambda name: uses[name].most > 1)]
    if scope.fitted == 1:
        yield from (f"Of the copula families, {text[0].lower()}{text[1:]}" for text in best["verdict"])
    elif len(best):
        clear = [f"{row.land_use} ({row.family})" for row in best.itertuples() if row.distinct]
        tied = list(best["land_use"][~best["distinct"]])
        sentences = [f"One copula family predicts clearly best in {listing(clear)}."] * bool(clear)
        sentences += [f"The data cannot tell the best families apart in {listing(tied)}."] * bool(tied)
        yield " ".join(sentences)
    if (table := narrowing(scope)) is not None and len(table := table[table["converged"]]):
        yield _narrowing_in_words(table["narrowing"].min(), table["narrowing"].max())


def narrowing(scope: Scope) -> pd.DataFrame | None:
    """The narrowing of mean cover's intervals against the best dependent family, where there is one."""
    if not scope.compared or all(case.label["family"] != "independence" for case in scope.shown.cases):
        return None
    table = scope.shown.narrowing()
    return table[table["best"] & (table["parameter"] == "cover_mean")] if len(table) else None


def _narrowing_in_words(least: float, most: float) -> str:
    start = "Treating visits to a site as independent would make the model's intervals of mean cover"
    if least >= 0.005:
        return f"{start} {' to '.join(dict.fromkeys([f'{least:.0%}', f'{most:.0%}']))} narrower."
    if most >= 0.005:
        return f"{start} up to {most:.0%} narrower."
    return f"{start} no narrower."
