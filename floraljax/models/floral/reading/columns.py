"""Which column plays which part."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches

from floraljax.errors import InputError
from floraljax.models.floral.reading.options import SheetOptions, several
from floraljax.models.floral.reading.units import columns_called
from floraljax.tables import Table, header_key, listing, option_name, quoted

USUAL = {
    "site": ("site", "site_id", "site_name", "site_code"),
    "land_use": ("land_use", "land_use_type", "land_use_class", "habitat", "habitat_type"),
    "period": ("period", "season"),
    "visit": ("visit", "visit_id", "visit_no", "visit_number"),
    "date": ("date", "visit_date", "survey_date", "sampling_date"),
}
_COVER = ("cover", "floralcover", "flowercover")
_LIKE_LAND_USE = re.compile(
    "(landcover|habitat|biotope|crop|lulc|lu)(type|class|name|code|id)?|vegetationtype"
)
_DATE_PARTS = ("year", "month", "day")
YEAR = "19[0-9]{2}|20[0-9]{2}"
YEAR_WORDS = "year|yr|jahr|år|année|annee|año|ano|anno|jaar|rok|vuosi|aasta|év|год"
_TIME_WORDS = f"{YEAR_WORDS}|season|date|month|week|day|round|visit|period|session|census|time"
_HEADER_OF = (
    "(?:survey|sampling|sample|study|field|obs|observation|calendar|season)?(?:{})(?:id|no|nr|number)?"
)


@dataclass(frozen=True)
class Columns:
    site: list[str | None]  # None stands for the year of the date
    place: list[str | None]  # likewise; empty unless the user names them
    land_use: list[str]
    period: str | None
    cover: str
    visit: list[str]
    date: list[str]  # none, one, or year, month and day
    sum_over: list[str]
    average_over: list[str]

    def used(self) -> set[str | None]:
        keys = {*self.site, *self.place, *self.land_use, self.period, *self.visit, *self.date}
        return {*keys, self.cover, *self.sum_over, *self.average_over}


def expected_names(options: SheetOptions) -> list[str]:
    """Names by which to know the header's row."""
    roles = ("site", "place", "land_use", "period", "cover", "visit", "date", "sum_over", "average_over")
    given = [name for role in roles for name in several(options.get(role))]
    return [*given, *(names[0] for names in USUAL.values()), "site_id", "cover", "cover_pct", "pct_cover"]


def find_columns(table: Table, options: SheetOptions) -> Columns:
    def named(role: str) -> list[str]:
        return [table.require(name, option=role) for name in several(options.get(role), table.columns)]

    def single(role: str) -> str | None:
        return table.require(str(options.get(role)), option=role) if role in options else None

    def or_year(role: str) -> list[str | None]:
        return [
            _year(table, name, date, options, role)
            if header_key(name) == "year"
            else table.require(name, option=role)
            for name in several(options.get(role), table.columns)
        ]

    cover = single("cover") or _cover_column(table)
    date = _date_columns(table, named("date"))
    site = or_year("site") or [table.require(*USUAL["site"], option="site")]
    period = single("period") or (None if "cutoffs" in options else table.find(*USUAL["period"]))
    sum_over, average_over = named("sum_over"), named("average_over")
    taken = (*sum_over, *average_over)
    land_use = named("land_use")
    if not land_use and "land_use_name" not in options and (found := land_use_column(table, taken)):
        land_use = [found]
    visit = named("visit")
    if not visit and "date" not in options:
        found = table.find(*USUAL["visit"]) or (None if date else table.find("round"))
        visit = [found] if found and found not in (period, *sum_over, *average_over) else []
    keys = [*site, *land_use, period, *visit]
    for column in (cover, *sum_over, *average_over):
        if [*keys, cover, *sum_over, *average_over].count(column) > 1:
            raise InputError(
                f"{table.name}: the options give column {quoted(column)} two parts. Give it one."
            )
    return Columns(site, or_year("place"), land_use, period, cover, visit, date, sum_over, average_over)


def is_time_column(column: str) -> bool:
    """Whether the header speaks of when a row was recorded, as `Year`, `survey_round` and `Jahr` do."""
    return bool(re.fullmatch(_HEADER_OF.format(_TIME_WORDS), header_key(column)))


def year_column(table: Table) -> str | None:
    pattern = _HEADER_OF.format(YEAR_WORDS)
    return next((column for column in table.columns if re.fullmatch(pattern, header_key(column))), None)


def _year(table: Table, name: str, date: list[str], options: SheetOptions, role: str) -> str | None:
    """The column that "year" stands for, or None for the survey year of the date."""
    column = table.find(name)
    if date and (column is None or (column in date and "year_starts" in options)):
        return None
    return column or year_column(table) or table.require(name, option=role)


def land_use_column(table: Table, taken: Collection[str | None] = ()) -> str | None:
    """The column is optional, so one by another name would pool all land uses without a word."""
    found = table.find(*USUAL["land_use"])
    if found is None:
        for column in table.columns:
            key = header_key(column)
            misspelt = "landuse" in key or get_close_matches(key, ["landuse"], cutoff=0.8)
            alike = _LIKE_LAND_USE.fullmatch(key) and len(table.coded(column, blank_ok=True)[1]) > 1
            if (misspelt or alike) and column not in taken:
                raise InputError(
                    f"{table.name} has no column 'land_use', but has {quoted(column)}. Rename it or, for a "
                    f"survey, name it with {option_name('land_use')} or give {option_name('land_use_name')}."
                )
    return found


def _cover_column(table: Table) -> str:
    # Beside flower cover, plain cover may be that of all vegetation.
    found = [column for name in _COVER for column in columns_called(table, (name,))]
    found = found or columns_called(table, ("coverclass",))
    if len(found) == 1:
        return found[0]
    shown = listing(map(quoted, found or table.columns), most=20)
    problem = f"several columns of cover: {shown}" if found else f"no column 'cover'. Its columns are {shown}"
    raise InputError(
        f"{table.name} has {problem}. Name the right one with {option_name('cover')} or, "
        f"if each visit has its own column, name those with {option_name('wide')}."
    )


def _date_columns(table: Table, given: list[str]) -> list[str]:
    if not given:
        single = table.find(*USUAL["date"])
        parts = [column for name in _DATE_PARTS if (column := table.find(name))]
        return [single] if single else parts if len(parts) == 3 else []
    if len(given) not in (1, 3):
        raise InputError(f"{option_name('date')} takes one column, or three: year, month and day.")
    by_key = {header_key(column): column for column in given}
    return [by_key[part] for part in _DATE_PARTS] if set(by_key) == set(_DATE_PARTS) else given
