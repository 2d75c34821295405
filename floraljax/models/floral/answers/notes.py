"""What a reader must know besides the estimates: how the visits entered, and where a prior decided."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from floraljax.contracts import Outcome
from floraljax.models.floral.land_use import LandUse
from floraljax.models.floral.prior_choice import Coordinate
from floraljax.tables import counted, listing, option_name

if TYPE_CHECKING:
    from floraljax.models.floral.fit import FloralFit

KIND_NAMES = {
    "exact": "exact",
    "zero": "zero",
    "full": "at 100%",
    "below": "given as less than a value",
    "class": "in cover classes",
    "missing": "missing",
}
FEW_SITES = 4


class PriorBoundHit(NamedTuple):
    """A posterior that piles up against an end of its prior."""

    coordinate: Coordinate
    bound: float


def percent(share: float) -> str:
    """Two digits of cover, or of its gap to 100%."""
    gap = min(share, 1 - share)
    return f"{100 * share:.{max(0, -1 - int(np.floor(np.log10(gap)))) if gap > 0 else 0}f}%"


def observations(fit: FloralFit) -> pd.DataFrame:
    """A row per land use: its sites, its visits of each kind, and any `limit` and `ceiling` applied."""
    return pd.DataFrame(
        {"land_use": use.name, "sites": len(use.sites), **use.kinds}
        | {"limit": use.limit if use.kinds["zero"] and use.periods else np.nan}
        | {"ceiling": use.ceiling if use.kinds["full"] else np.nan}
        for use in fit.land_uses
    )


def tally(fit: FloralFit) -> str:
    """The visits of each kind, in a sentence."""
    totals = {name: sum(use.kinds[kind] for use in fit.land_uses) for kind, name in KIND_NAMES.items()}
    kinds = ", ".join(f"{count:,} {name}" for name, count in totals.items() if count)
    return f"{counted(sum(totals.values()), 'visit')}: {kinds}."


def doubts(fit: FloralFit) -> list[str]:
    """The answers that a prior's bound decides, and what to change."""
    families = defaultdict(list)
    first: dict[tuple[str, str | None, str], str] = {}
    for case, outcome in zip(fit.cases, fit.outcomes, strict=True):
        if outcome.converged and not fit.problem.settings.prior_only:
            use = fit.problem.land_uses[case.label["land_use"]]
            found = [p for c in fit.problem.coordinates(case) if (p := _pressed(c, use, outcome))]
            for (period, topic), text in _explained(found, use, outcome):
                first.setdefault((use.name, period, topic), text)
                families[use.name, period, topic].append(case.label["family"])
    return [
        f"A prior bound decides the answer for {key[0]}{f', {key[1]}' if key[1] else ''} "
        f"({listing(dict.fromkeys(families[key]))}): {text}"
        for key, text in first.items()
    ]


def remarks(fit: FloralFit) -> Iterator[str]:
    uses = fit.land_uses
    if fit.problem.survey.simulated:
        yield "This survey is simulated."
    if fit.problem.settings.prior_only:
        yield "These are draws from the prior: the survey's values were ignored."
    for use in uses:
        if use.flowerless:
            yield (
                f"{use.name} is without flowers in {listing(use.flowerless)}: every visit there was zero. "
                "The interval allows for flowers at places that were not visited."
            )
        if use.constant:
            yield (
                f"Every visit with flowers to {use.name} in {listing(use.constant)} has the same cover, so "
                "no Beta was fitted there, and mean cover is the survey's own. If values were rounded, give "
                "each as the class that it stands for, such as 4.5-5.5%."
            )
        if use.copied:
            yield (
                f"At every site of {use.name}, a period's repeat visits have the same cover, so they were "
                "fitted as one visit."
            )
        if not use.periods and not use.unfitted:
            yield f"{use.name} has no recorded visit, and so no estimate."
        if alike := [
            use.periods[p]
            for p in np.flatnonzero(use.lower.max((0, 2), initial=0) < use.upper.min((0, 2), initial=1))
        ]:
            yield (
                f"Every visit to {use.name} in {listing(alike)} fits one class of cover, so where cover lies "
                "within that class is the prior's doing."
            )
    if few := [use.name for use in uses if use.periods and len(use.sites) < FEW_SITES]:
        yield f"With fewer than {FEW_SITES} sites, the priors shape the estimates for {listing(few)}."
    if limits := [f"{100 * u.limit:.6g}% in {u.name}" for u in uses if u.kinds["zero"] and u.periods]:
        yield f"A zero stands for cover below {listing(limits)}. {option_name('limit')} changes that."
    if ceilings := [f"{100 * u.ceiling:.6g}% in {u.name}" for u in uses if u.kinds["full"]]:
        yield f"100% stands for cover above {listing(ceilings)}. {option_name('ceiling')} changes that."
    yield from fit.problem.survey.notes


def _pressed(coordinate: Coordinate, use: LandUse, outcome: Outcome) -> PriorBoundHit | None:
    """The median is within one sd of the end, as if the density still rose there, and the sd is small."""
    low, high = coordinate.prior.support
    if coordinate.parameter not in outcome.draws or not np.isfinite(high - low):
        return None
    draws = outcome.draws[coordinate.parameter][:, ::8]
    if coordinate.period is not None:
        held = [
            p
            for p, n in zip(use.periods, use.groups, strict=True)
            if n > 1 or coordinate.parameter != "tau_within"
        ]
        draws = draws[..., held.index(coordinate.period)]
    ordered = np.sort(draws, axis=None)
    median = ordered[len(ordered) // 2]
    # No sd exceeds half the range of the draws, which settles most cases.
    if min(median - low, high - median) >= (ordered[-1] - ordered[0]) / 2:
        return None
    sd = ordered.std()
    bound = low if median - low < high - median else high
    return PriorBoundHit(coordinate, bound) if abs(median - bound) < sd < 0.2 * (high - low) else None


def _explained(
    found: list[PriorBoundHit], use: LandUse, outcome: Outcome
) -> Iterator[tuple[tuple[str | None, str], str]]:
    """A bound at 0 or 1 is the parameter's own. It is at fault only if the fit misses the data's mean."""
    for pressed in found:
        parameter, period, _, source = pressed.coordinate
        natural = pressed.bound in (0, 1)
        text = f"{parameter} piles up at {pressed.bound:.3g}"
        if parameter.startswith("tau"):
            if not natural:
                reach = "the most that this family reaches. Choose another family."
                yield (
                    (period, parameter),
                    f"{text}, {reach if source == 'default' else 'so widen its prior.'}",
                )
            continue
        index = use.periods.index(str(period))
        low, median, high = np.quantile(outcome.draws["cover_mean"][:, ::8, index], [0.025, 0.5, 0.975])
        seen = use.observed[:, index]
        missed = use.upper[:, index][seen].mean() < low or use.lower[:, index][seen].mean() > high
        if natural and not (missed and parameter == "cover_mode"):
            continue
        text += f". Mean cover comes out at {percent(median)}, where the data's own mean is "
        remedy = {
            "user": f"Widen the prior that you gave {parameter}.",
            "experts": f"Widen the experts' range, or use {option_name('experts_prior', 'none')}.",
            "default": f"The mode margin does not suit these data: use {option_name('margin', 'mean')}.",
        }["default" if natural else source]
        topic = "margin" if natural or source == "default" else parameter
        yield (period, topic), f"{text}{percent(use.midpoints[:, index][seen].mean())}. {remedy}"
