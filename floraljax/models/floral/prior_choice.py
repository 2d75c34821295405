"""Which prior each coordinate of a case gets: the user's, else the experts', else the default."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from floraljax.errors import InputError, check_choice
from floraljax.models.floral.density import FloralModel
from floraljax.models.floral.land_use import LandUse
from floraljax.models.floral.margins import MARGINS, MAX_CONCENTRATION
from floraljax.models.floral.settings import Settings
from floraljax.models.floral.soft_range import SoftRange
from floraljax.priors import Prior, Triangular, Uniform, parse
from floraljax.tables import option_name
from floraljax.tables.names import spelling_key


class Coordinate(NamedTuple):
    """A sampled parameter, and its `prior`. `source` is "default", "experts" or "user"."""

    parameter: str
    period: str | None
    prior: Prior
    source: str


class Judgment(NamedTuple):
    """The experts' view of one land use and period, as proportions."""

    low: float
    high: float
    best: float | None


class PriorChoice:
    def __init__(
        self, settings: Settings, experts: pd.DataFrame | None, land_uses: Sequence[LandUse]
    ) -> None:
        self.settings, self.margin = settings, MARGINS[settings.margin]
        self.given = {_compact(name): given for name, given in settings.priors.items()}
        self.judgments = {} if experts is None else _matched(experts, land_uses)
        self._check_given(land_uses)
        if settings.experts_prior == "best" and not any(j.best is not None for j in self.judgments.values()):
            raise InputError(
                "A prior on the experts' best guess needs an experts' table with a best_pct column."
            )

    def has(self, parameter: str, land_use: str) -> bool:
        return self._given(parameter, land_use, None) is not None

    def coordinates(self, model: FloralModel, land_use: LandUse) -> list[Coordinate]:
        """In the order of the model's position."""
        name, periods, tau = land_use.name, land_use.periods, Uniform(0.0, 1.0)
        wanted: list[tuple[str, str | None, Prior]] = []
        wanted += [(self.margin.centre, period, self.margin.centre_prior) for period in periods]
        wanted += [("concentration", period, self.margin.concentration_prior) for period in periods]
        wanted += [("tau_within", period, tau) for period in within_periods(model, land_use)]
        if model.between:
            wanted.append(("tau_ratio" if model.within and model.as_ratio else "tau_between", None, tau))
        chosen = []
        for parameter, period, default in wanted:
            prior, source = self.stated(parameter, name, period) or (default, "default")
            if parameter in ("tau_within", "tau_between"):
                prior = _within_reach(prior, model.family.max_tau)
            chosen.append(Coordinate(parameter, period, prior, source))
        return chosen

    def stated(self, parameter: str, land_use: str, period: str | None) -> tuple[Prior, str] | None:
        """The prior that the user gave, or else the experts, and which of them it was."""
        if prior := self._given(parameter, land_use, period):
            return prior, "user"
        if parameter == self.margin.centre and (prior := self._from_experts(land_use, str(period))):
            return prior, "experts"
        return None

    def _given(self, parameter: str, land_use: str, period: str | None) -> Prior | None:
        if not self.given:
            return None
        return next(
            (self.given[name] for name in _names(parameter, land_use, period) if name in self.given), None
        )

    def _from_experts(self, land_use: str, period: str) -> Prior | None:
        if self.settings.experts_prior == "none" or (land_use, period) not in self.judgments:
            return None
        low, high, best = self.judgments[land_use, period]
        best = best if self.settings.experts_prior == "best" else None
        low = low if self.settings.experts_min or self.settings.margin == "mean" else 0.0
        if high <= 0 or low >= 1 or (low >= high and self.settings.margin == "mode"):
            raise InputError(
                f"The experts allow {land_use!r} in period {period!r} no cover but {100 * high:g}%, which "
                f"cannot be a prior. Widen their range, or use {option_name('experts_prior', 'none')}."
            )
        if self.settings.margin == "mean":
            return SoftRange.between(low, high, best)
        return Uniform(low, high) if best is None else Triangular(low, best, high)

    def _check_given(self, land_uses: Sequence[LandUse]) -> None:
        """Refuse a prior that would apply to nothing, or that lies outside its parameter's range."""
        ranges = {self.margin.centre: (0.0, 1.0), "concentration": (2 * self.margin.floor, MAX_CONCENTRATION)}
        ranges |= dict.fromkeys(("tau_within", "tau_between", "tau_ratio"), (0.0, 1.0))
        for name, prior in self.settings.priors.items():
            parameter = name.partition("[")[0].strip()
            check_choice(f"parameter, under the {self.settings.margin} margin,", parameter, ranges)
            by_period = parameter[:4] != "tau_" or (
                parameter == "tau_within" and self.settings.tau_per_period
            )
            places = (
                (use.name, period if by_period else None)
                for use in land_uses
                for period in use.periods + use.constant
            )
            if not any(_compact(name) in _names(parameter, *place) for place in places):
                first = land_uses[0]
                example = _names(parameter, first.name, first.periods[0] if by_period else None)[0]
                what = "land use or period" if by_period else "land use"
                raise InputError(f"The prior for {name} matches no {what} here. Name it like {example}.")
            (low, high), ends = ranges[parameter], np.array(prior.support)
            ends = np.append(ends, prior.quantile(0.5)) if np.isfinite(ends).all() else prior.quantile(0.5)
            if np.any(ends < low) or np.any(ends > high):
                unit = " Cover is a proportion here." * parameter.startswith("cover")
                raise InputError(
                    f"The prior {prior} does not suit {name}, which lies in [{low:g}, {high:g}].{unit}"
                )


def coordinates_by_case(table: pd.DataFrame) -> dict[tuple[str, str], list[Coordinate]]:
    """The coordinates of each land use and family, from a table of the priors in force."""
    found: dict[tuple[str, str], list[Coordinate]] = {}
    parsed = cache(parse)
    for land_use, family, parameter, period, prior, source in table.to_numpy():
        coordinate = Coordinate(parameter, period or None, parsed(prior), source)
        found.setdefault((land_use, family), []).append(coordinate)
    return found


def within_periods(model: FloralModel, land_use: LandUse) -> list[str | None]:
    """The period of each tau_within, or None for one that all share."""
    if not model.per_period:
        return [None] * model.within
    return [period for period, visits in zip(land_use.periods, model.groups, strict=True) if visits > 1]


def _compact(name: str) -> str:
    return re.sub(r"\s*([][,])\s*", r"\1", name.strip())


def _names(parameter: str, land_use: str, period: str | None) -> list[str]:
    """The names under which a prior reaches a coordinate, the most specific first."""
    places = [land_use] if period is None else [f"{land_use},{period}", land_use, period]
    return [*(_compact(f"{parameter}[{place}]") for place in places), parameter]


def _within_reach(prior: Prior, max_tau: float) -> Prior:
    """A uniform prior on tau, cut to what the family reaches. The density cuts any other."""
    if prior.quantile(0.01) >= max_tau:
        raise InputError(
            f"The prior {prior} lies above {max_tau:.3g}, the highest tau that a chosen family has."
        )
    return Uniform(prior.lower, min(prior.upper, max_tau)) if isinstance(prior, Uniform) else prior


def _matched(experts: pd.DataFrame, land_uses: Iterable[LandUse]) -> Mapping[tuple[str, str], Judgment]:
    """The experts' rows by land use and period. A table without land uses speaks of them all."""
    rows = {
        (spelling_key(use), spelling_key(period)): Judgment(low, high, None if np.isnan(best) else best)
        for use, period, low, high, best in experts[["land_use", "period", "min", "max", "best"]].to_numpy()
    }
    general = all(use == "all" for use, _ in rows)
    keys = {
        (use.name, period): ("all" if general else spelling_key(use.name), spelling_key(period))
        for use in land_uses
        for period in use.periods + use.unfitted
    }
    if {use for use, _ in keys} == {"all"} and len(named := {use for use, _ in rows}) == 1:
        keys = {place: (min(named), period) for place, (_, period) in keys.items()}
    used = set(keys.values())
    spare = [index for index, key in enumerate(rows) if key not in used]
    lacking = [place for place, key in keys.items() if key not in rows]
    if spare and lacking:
        use, period = experts[["land_use", "period"]].iloc[spare[0]]
        raise InputError(
            f"The experts' row for {use!r} in period {period!r} matches nothing in the survey, while "
            f"{lacking[0][0]!r} in period {lacking[0][1]!r} has no row. Correct the labels, or drop that row."
        )
    return {place: rows[key] for place, key in keys.items() if key in rows}
