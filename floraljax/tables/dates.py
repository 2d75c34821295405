"""Dates and years as people write them in cells and headers, with no guess at the order of day and month."""

import re
from collections.abc import Sequence
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from floraljax.errors import InputError
from floraljax.tables.cells import Codes
from floraljax.tables.factor import Factor
from floraljax.tables.groups import RowGroups
from floraljax.tables.table import Table, option_name, quoted

type Days = NDArray[np.datetime64]

ORDERS = ("dmy", "mdy", "ymd")
NO_YEAR = 4  # a leap year that no survey has, for "5 June"
YEAR = "(?:19|20)[0-9]{2}"
YEAR_WORDS = "year|yr|jahr|år|année|annee|año|ano|anno|jaar|rok|vuosi|aasta|év|год"
ROMAN_NUMERALS = ("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x")
_MONTH_NAMES = (
    "january januari januar janvier",
    "february februari februar février",
    "march mars märz maart mrz",
    "april avril",
    "may maj mai mei",
    "june juni juin",
    "july juli juillet",
    "august augusti augustus août",
    "september septembre sept",
    "october oktober octobre",
    "november novembre",
    "december dezember décembre",
)
MONTHS = {
    spelling: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for spelling in (name, name[:3])
    if spelling != "jui"
}
MONTH = re.compile(rf"(?<![^\W\d_])(?:{'|'.join(MONTHS)})(?![^\W\d_])")  # a whole word, in lower case
_TIME = re.compile(r"(?:[ ,]+|(?<=\d)t)\d{1,2}:\d\d.*$")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_SERIALS = range(20_000, 70_000)  # a spreadsheet's day numbers, from 1954 to 2091


def time_header(words: str) -> re.Pattern[str]:
    """The pattern of header keys made from one of `words`, as `survey_year` and `Year no.` are from year."""
    prefix = "survey|sampling|sample|study|field|breeding|obs|observation|calendar|season"
    return re.compile(f"(?:{prefix})?(?:{words})(?:id|no|nr|number)?")


def parse_date(text: str) -> dict[str, date]:
    """The date that `text` is under each of the `ORDERS` that it allows. An ISO date allows them all."""
    text = _WEEKDAY.sub("", _TIME.sub("", text.casefold())).strip()
    if re.fullmatch(r"[0-9]{5}(?:[.,][0-9]*)?", text) and int(text[:5]) in _SERIALS:
        return dict.fromkeys(ORDERS, date(1899, 12, 30) + timedelta(int(text[:5])))
    return _dates_by_order(_split(text))


def dates_in_labels(labels: Sequence[str]) -> list[Days]:
    """Each way to read all of `labels` as dates with a year, whatever other words they hold (X2019.05.01).

    01/02/2020 can be read in two ways, and text that is no date in none.
    """
    # Only recent day numbers count here, since a label 20191 is visit 1 of 2019.
    if all(re.fullmatch(r"[345][0-9]{4}(\.[0-9]+)?", label) for label in labels):
        parsed = [parse_date(label) for label in labels]
    else:
        pieces = (_split(_TIME.sub("", label.casefold())) for label in labels)
        parts = [[part for part in split if part.isdecimal() or part in MONTHS] for split in pieces]
        parsed = [_dates_by_order(three) if len(three) == 3 else {} for three in parts]
    possible = [order for order in ORDERS if all(order in dates for dates in parsed)]
    # A year of two digits is taken to come first only if no other order fits.
    orders = [order for order in possible if order != "ymd"] or possible
    return [np.array([dates[order] for dates in parsed], "datetime64[D]") for order in orders]


def _split(text: str) -> list[str]:
    """The numbers, words and other signs of a date. 20240630 is three numbers, and 1st is 1."""
    text = re.sub(rf"(?<!\d)({YEAR})(\d\d)(\d\d)(?!\d)", r"\1-\2-\3", text)
    return re.findall(r"\d+|[^\W\d_]+|[^\s/.,_-]", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text))


def _dates_by_order(parts: list[str]) -> dict[str, date]:
    if len(parts) not in (2, 3):
        return {}
    named = [position for position, part in enumerate(parts) if part in MONTHS]
    if len(parts) == 3 and len(parts[0]) == 4 and named[:1] != [0]:
        layouts = dict.fromkeys(ORDERS, "ymd")
    elif named:
        layouts = dict.fromkeys(ORDERS, "mdy" if named == [0] else "dmy")
    else:
        layouts = {order: order for order in ORDERS}
    if len(parts) == 2:
        layouts = {order: layout.replace("y", "") for order, layout in layouts.items()}
    dates = {order: _date(**dict(zip(layout, parts, strict=True))) for order, layout in layouts.items()}
    return {order: day for order, day in dates.items() if day}


def _date(d: str, m: str, y: str | None = None) -> date | None:
    try:
        year = NO_YEAR if y is None else int(y)
        if y is not None and len(y) == 2:
            year += 2000 if year < 69 else 1900
        elif y is not None and not 1800 <= year <= 2200:
            return None
        return date(year, MONTHS.get(m.casefold().rstrip(".")) or int(m), int(d))
    except (ValueError, OverflowError):
        return None


def read_dates(table: Table, columns: list[str], order: str | None) -> Days:
    """The date on each row, from one column or from year, month and day."""
    if len(columns) == 3:
        return _from_three_columns(table, columns)
    (column,) = columns
    texts = table.factor(column)
    parsed = [parse_date(text) for text in texts.levels]
    if order:
        orders: Sequence[str] = [order]
    else:  # only dashes leave open that a two-digit year comes first
        orders = ORDERS if all("-" in text for text in texts.levels) else ORDERS[:2]
    fails = {order: np.array([order not in dates for dates in parsed])[texts.codes] for order in orders}
    possible = [order for order in orders if not fails[order].any()]
    if not possible:
        likeliest = min(orders, key=lambda order: fails[order].sum())
        other_order = parsed[texts.codes[fails[likeliest].argmax()]]
        problem = f"is not a date in the order {likeliest}" if other_order else "is not a date"
        table.refuse(fails[likeliest], column, f"{problem}. Write it as year-month-day, like 2024-06-30.")
    ambiguous = np.array([len({dates[order] for order in possible}) > 1 for dates in parsed])[texts.codes]
    choices = " or ".join(option_name("date_order", order) for order in possible)
    table.refuse(ambiguous, column, f"does not show which is the day and which the month. Give {choices}.")
    days = [dates[possible[0]] for dates in parsed]
    _refuse_half_converted(table, column, texts, days)
    return np.array(days, "datetime64[D]")[texts.codes]


def _refuse_half_converted(table: Table, column: str, texts: Factor, days: list[date]) -> None:
    """A spreadsheet set to the other order swaps every date that it can, and leaves the rest as text."""
    iso = np.array([bool(re.match(r"\d{4}-", text)) for text in texts.levels])
    swappable = np.array([day.day <= 12 for day in days])
    if table.separator is None and 1 < iso.sum() < len(iso) and np.array_equal(iso, swappable):
        problem = "is text, while every date up to the 12th is stored as a date and may have day and month"
        table.refuse(~iso[texts.codes], column, f"{problem} swapped. Write them all as year-month-day.")


def _from_three_columns(table: Table, columns: list[str]) -> Days:
    parts = [table.factor(column) for column in columns]
    groups = RowGroups.by(*parts)
    days = []
    for row in groups.first:
        year, month, day = (re.sub(r"[.,]0*$", "", part.at(row)) for part in parts)
        days.append(_date(day, month, year))
        if days[-1] is None:
            raise InputError(
                f"{table.where(groups.codes == groups.codes[row])}: year {quoted(year)}, "
                f"month {quoted(month)} and day {quoted(day)} make no date. "
                "Correct them, or name the columns in that order."
            )
    return np.array(days, "datetime64[D]")[groups.codes]


def survey_years(days: Days, first_month: int = 1) -> Codes:
    """The year in which each date's survey year began."""
    return (days.astype("datetime64[M]").astype(np.intp) - (first_month - 1)) // 12 + 1970
