"""The tables that InVEST and poll4pop read, and which of their seasons each period fills."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from floraljax.errors import InputError, check_choice
from floraljax.tables import Table, header_key, listing, option_name

type Seasons = Mapping[str, str | int | Sequence[str | int]]


@dataclass(frozen=True)
class Target:
    """`columns` holds a template for a season's column, by the statistic of mean cover that goes in it.

    `pattern` finds a season in a `header_key`. Seasons are `numbered` in order, or else named.
    """

    name: str
    code: str
    land_use: str
    columns: Mapping[str, str]
    pattern: str
    scale: float
    numbered: bool

    def seasons_in(self, table: Table | None) -> list[str]:
        matches = (
            re.fullmatch(self.pattern, header_key(name))
            for name in (table.columns if table is not None else ())
        )
        found = list(dict.fromkeys(match[1] for match in matches if match))
        return sorted(found, key=int) if self.numbered else found

    def season(self, name: object) -> str:
        """As it stands in a column's name. InVEST takes no underscore there, and ignores case."""
        key = header_key(str(name))
        return key.removeprefix("p") if self.numbered else key


INVEST = Target(
    name="InVEST",
    code="lucode",
    land_use="land_use",
    columns={"median": "floral_resources_{}_index"},
    pattern=r"floralresources(.+)index",
    scale=1,
    numbered=False,
)
POLL4POP = Target(
    name="poll4pop",
    code="code",
    land_use="lu",
    columns={"median": "Flor_Cov_P{}_b", "lower": "Flor_Cov_P{}_l", "upper": "Flor_Cov_P{}_u"},
    pattern=r"florcovp([0-9]+)[blu]",
    scale=100,
    numbered=True,
)


def several(given: object) -> list[str]:
    """One value or many, as text."""
    return [
        str(one).strip()
        for one in (given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
    ]


def periods_by_season(
    target: Target, periods: Sequence[str], present: Sequence[str], given: Seasons | None
) -> dict[str, str]:
    """The period that fills each season, given the seasons `present` in the user's table."""
    if not isinstance(given, Mapping | None):
        raise InputError("Give seasons by period, as in seasons={'early': 'spring'}.")
    pairs = [(str(p), season) for p, seasons in (given or {}).items() for season in several(seasons)]
    filled: dict[str, str] = {}
    for period, name in pairs or _by_default(target, periods, present):
        season = target.season(name)
        check_choice("period", period, periods)
        if present:
            check_choice("season of the table", season, present)
        elif not re.fullmatch("[1-9][0-9]*" if target.numbered else ".+", season):
            kind = "number, such as 1" if target.numbered else "name, such as spring"
            raise InputError(
                f"{name!r} cannot be a season of {target.name}. Give {period!r} a {kind}, with "
                f"{option_name('seasons')}."
            )
        if filled.setdefault(season, period) != period:
            raise InputError(
                f"Periods {filled[season]!r} and {period!r} would both fill season {season!r}. Choose one, "
                "or make them one period in the survey and fit again."
            )
    return filled


def _by_default(target: Target, periods: Sequence[str], present: Sequence[str]) -> list[tuple[str, str]]:
    """By name; or by order, if the seasons are numbered and there is one for each period."""
    names = [target.season(period) for period in periods]
    if set(names) <= set(present) or not (present or target.numbered):
        return list(zip(periods, periods, strict=True))
    if target.numbered and len(present) in (0, len(periods)):
        numbered = all(re.fullmatch("[1-9]", name) for name in names) and not present
        order = names if numbered else present or [str(n + 1) for n in range(len(periods))]
        return list(zip(periods, order, strict=True))
    example = ",".join(f"{period}={season}" for period, season in zip(periods, present, strict=False))
    raise InputError(
        f"The survey's periods are {listing(periods)}, and the table's seasons are {listing(present)}. Say "
        f"which fills which, as in --seasons {example!r} (Python: seasons=)."
    )
