"""Dates as people write them, without a guess at the order of day and month."""

import re
from datetime import date, timedelta

import numpy as np
from numpy.typing import NDArray

from floraljax.errors import InputError
from floraljax.models.floral.reading.labels import Groups
from floraljax.tables import Table, option_name, quoted

type Days = NDArray[np.datetime64]

ORDERS = ("dmy", "mdy", "ymd")
NO_YEAR = 4  # a leap year that no survey has, for "5 June"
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
_TIME = re.compile(r"(?:[ ,]+|(?<=\d)t)\d{1,2}:\d\d.*$")
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b")
_SERIALS = range(20_000, 70_000)  # a spreadsheet's day numbers, from 1954 to 2091


def readings(text: str) -> dict[str, date]:
    """The date that `text` is under each order that it allows. An ISO date allows them all."""
    text = _WEEKDAY.sub("", _TIME.sub("", text.casefold())).strip()
    if re.fullmatch(r"[0-9]{5}(?:[.,][0-9]*)?", text) and int(text[:5]) in _SERIALS:
        return dict.fromkeys(ORDERS, date(1899, 12, 30) + timedelta(int(text[:5])))
    text = re.sub(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3", text)
    parts = re.findall(r"[0-9]+|[^\s0-9/.,_-]+", re.sub(r"(?<=\d)(?:st|nd|rd|th)\b", "", text))
    if len(parts) not in (2, 3):
        return {}
    named = [place for place, part in enumerate(parts) if part in MONTHS]
    if len(parts) == 3 and len(parts[0]) == 4 and named[:1] != [0]:
        layouts = dict.fromkeys(ORDERS, "ymd")
    elif named:
        layouts = dict.fromkeys(ORDERS, "mdy" if named == [0] else "dmy")
    else:
        layouts = {order: order for order in ORDERS}
    if len(parts) == 2:
        layouts = {order: layout.replace("y", "") for order, layout in layouts.items()}
    found = {order: _date(**dict(zip(layout, parts, strict=True))) for order, layout in layouts.items()}
    return {order: day for order, day in found.items() if day}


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
        return _from_parts(table, columns)
    (column,) = columns
    codes, texts = table.coded(column)
    options = [readings(text) for text in texts]
    # Only dashes leave open that a two-digit year comes first.
    orders = [order] if order else ORDERS if all("-" in text for text in texts) else ORDERS[:2]
    fails = {o: np.array([o not in found for found in options])[codes] for o in orders}
    possible = [o for o in orders if not fails[o].any()]
    if not possible:
        likeliest = min(orders, key=lambda o: fails[o].sum())
        other_order = options[codes[fails[likeliest].argmax()]]
        problem = f"is not a date in the order {likeliest}" if other_order else "is not a date"
        raise table.error(
            fails[likeliest], column, f"{problem}. Write it as year-month-day, like 2024-06-30."
        )
    unsettled = np.array([len({found[o] for o in possible}) > 1 for found in options])[codes]
    if unsettled.any():
        choices = " or ".join(option_name("date_order", o) for o in possible)
        raise table.error(
            unsettled, column, f"does not show which is the day and which the month. Give {choices}."
        )
    days = [found[possible[0]] for found in options]
    _refuse_half_converted(table, column, codes, texts, days)
    return np.array(days, "datetime64[D]")[codes]


def _refuse_half_converted(
    table: Table, column: str, codes: NDArray[np.intp], texts: list[str], days: list[date]
) -> None:
    """A spreadsheet set to the other order swaps every date that it can, and leaves the rest as text."""
    iso = np.array([bool(re.match(r"\d{4}-", text)) for text in texts])
    swappable = np.array([day.day <= 12 for day in days])
    if table.separator is None and 1 < iso.sum() < len(iso) and np.array_equal(iso, swappable):
        problem = (
            "is text, while every date up to the 12th is stored as a date and may have day and month swapped."
        )
        raise table.error(~iso[codes], column, f"{problem} Write them all as year-month-day.")


def _from_parts(table: Table, columns: list[str]) -> Days:
    coded = [table.coded(column) for column in columns]
    groups = Groups.by(*(codes for codes, _ in coded))
    days = []
    for row in groups.first:
        year, month, day = (re.sub(r"[.,]0*$", "", names[codes[row]]) for codes, names in coded)
        days.append(_date(day, month, year))
        if days[-1] is None:
            raise InputError(
                f"{table.where(groups.codes == groups.codes[row])}: year {quoted(year)}, "
                f"month {quoted(month)} and day {quoted(day)} make no date. "
                "Correct them, or name the columns in that order."
            )
    return np.array(days, "datetime64[D]")[groups.codes]


def survey_years(days: Days, first_month: int) -> NDArray[np.intp]:
    """The year in which each date's survey year began."""
    return (days.astype("datetime64[M]").astype(np.intp) - (first_month - 1)) // 12 + 1970
