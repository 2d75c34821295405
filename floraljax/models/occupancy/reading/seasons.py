"""Whether the visits to each site fall in one season, as the model assumes.

Seasons show in dates, in a column of years or seasons, and in labels such as y2019_1, y1.2 or det991.
"""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.sources import Sources
from floraljax.regression.formula import Factor
from floraljax.tables import Table, header_key, listing, quoted

SEASON_HEADER = re.compile(
    r"(survey|sampling|sample|study|field|breeding)?"
    r"(year|yr|season|winter|primary(period|occasion)?|jahr|ann[eé]e|año|jaar)(id|no|number)?"
)
MONTH = re.compile(
    r"(?<![a-z])(?=(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec))"
    r"(?:(?:jan|febr)uary|march|april|june|july|august|sept|(?:septem|octo|novem|decem)ber|[a-z]{3})(?![a-z])"
)
# Visits on both sides of New Year are one season if they span at most eight months, with no gap over four.
LONGEST_SEASON, LONGEST_GAP = 245, 122

_DATE_HEADER = re.compile(r"(survey|visit|sampling|sample|event|start|obs)?(date|datum|day)(time)?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# The orders in one tuple are tried together. A later tuple is tried only if no earlier one reads every date.
_ORDERS = (("%Y %m %d", "%d %m %Y", "%m %d %Y"), ("%d %m %y", "%m %d %y"), ("%y %m %d",))
_TIME = re.compile(r"[ t][0-9]{1,2}:[0-9]{2}.*")
_YEAR = re.compile(r"(?<![0-9])(?:19|20)[0-9]{2}")
_NUMBERED_SEASON = re.compile(r"(year|yr|season)[ ._-]?[0-9]+", re.IGNORECASE)
_SERIAL = re.compile(r"[345][0-9]{4}(\.[0-9]+)?")


def date_readings(labels: Sequence[str]) -> list[list[date]]:
    """Each way to read all of `labels` as dates. 01/02/2020 has two, and text that is no date has none."""
    if all(map(_SERIAL.fullmatch, labels)):  # a spreadsheet's day numbers
        return [[date(1899, 12, 30) + timedelta(int(float(label))) for label in labels]]
    days = [_day_month_year(label) for label in labels]
    for orders in _ORDERS:
        readings = []
        for order in orders:
            try:
                parsed = {day: datetime.strptime(day, order).date() for day in dict.fromkeys(days)}
            except ValueError:
                continue
            if all(1900 <= day.year < 2100 for day in parsed.values()):
                readings.append([parsed[day] for day in days])
        if readings:
            return readings
    return []


def _day_month_year(label: str) -> str:
    """The numbers of a date in the order written, with any month's name as its number."""
    text = _TIME.sub("", label.casefold())
    text = MONTH.sub(lambda month: f" {_MONTHS.index(month[1]) + 1} ", text)
    text = re.sub(r"(?<![0-9])([0-9]{4})([0-9]{2})([0-9]{2})(?![0-9])", r"\1 \2 \3", text)
    return " ".join(re.findall("[0-9]+", text))


def refuse_in_headers(sources: Sources, site: Factor, header: Factor) -> None:
    """Ask if the `header` of each visit that was made, in a column per visit, shows several seasons."""
    if sources.one_season or not len(site.codes):
        return
    if (mixed := _mixed_sites(site, header)).size:
        raise _question(f"The headers of {sources.detections.name} show", site, header, mixed, "columns")


def refuse_in_columns(sources: Sources, table: Table) -> None:
    """Ask if a table with a row per site or visit has a site in several seasons."""
    if sources.one_season or not sources.find(table, "site"):
        return
    named = [column for column in table.columns if SEASON_HEADER.fullmatch(header_key(column))]
    dated = [column for column in table.columns if _DATE_HEADER.fullmatch(header_key(column))]
    if (visit := sources.find(table, "visit")) and visit not in (*named, *dated):
        dated.append(visit)
    has_dates = False
    for column in [*dated, *named]:
        known = table.take(~table.missing(column))
        if not len(known):
            continue
        codes, names = known.coded(column)
        places, sites = known.coded(sources.require(table, "site"))
        site, label = Factor(places, tuple(sites)), Factor(codes, tuple(names))
        if column in dated:
            has_dates = has_dates or bool(date_readings(names))
            mixed = _mixed_sites(site, label, grids=column == visit)
        elif has_dates and all(map(_YEAR.fullmatch, names)):
            continue  # The dates have shown that these years meet at New Year.
        else:
            mixed = _with_several(site, codes)
        if mixed.size:
            raise _question(f"{table.name}, column {quoted(column)}, shows", site, label, mixed, "rows")


def _mixed_sites(site: Factor, label: Factor, grids: bool = True) -> np.ndarray:
    """The sites whose visits' labels suggest several seasons."""
    if readings := date_readings(label.levels):
        return np.concatenate([_long_spans(site, np.array(days, "M8[D]")[label.codes]) for days in readings])
    for pattern in _YEAR, _NUMBERED_SEASON:
        seasons = [pattern.search(name) for name in label.levels]
        if all(seasons):
            return _with_several(site, np.array([found[0] for found in seasons if found])[label.codes])
    if grids and (codes := _grid(label.levels)) is not None:
        return _with_several(site, codes[label.codes])
    return np.empty(0, int)


def _long_spans(site: Factor, days: np.ndarray) -> np.ndarray:
    """The sites whose dates lie in several years, and too far apart for a season that crosses New Year."""
    visits = pd.DataFrame(
        {"site": site.codes, "day": days.astype(int), "year": days.astype("M8[Y]").astype(int)}
    )
    visits = visits.drop_duplicates().sort_values("day")
    by_site = visits.assign(gap=visits.groupby("site")["day"].diff()).groupby("site")
    span = by_site["day"].max() - by_site["day"].min()
    apart = (span > LONGEST_SEASON) | (by_site["gap"].max() > LONGEST_GAP)
    return span.index[apart & (by_site["year"].nunique() > 1)].to_numpy()


def _grid(labels: Sequence[str]) -> np.ndarray | None:
    """Each label's season, if the labels count visits from 1 again within each of several others."""
    texts = [label.casefold().strip() for label in labels]
    numbers = [re.findall("[0-9]+", text) for text in texts]
    if not all(numbers):
        return None
    digits = [found[-1] for found in numbers]
    if _months_by_years(texts, digits):
        return Factor.of(np.array(digits)).codes
    # The visit's number may be the last or the first, or be run together with the season's, as in det991.
    splits = [
        [(re.sub("[0-9]+(?=[^0-9]*$)", "", text), last) for text, last in zip(texts, digits, strict=True)]
    ]
    splits.append(
        [(re.sub("[0-9]+", "", text, count=1), found[0]) for text, found in zip(texts, numbers, strict=True)]
    )
    splits += [[(last[:-width], last[-width:]) for last in digits] for width in (1, 2)]
    for split in splits:
        within: dict[str, set[int]] = {}
        for season, visit in split:
            within.setdefault(season, set()).add(int(visit[:18]))
        counted = all(visits == set(range(1, len(visits) + 1)) for visits in within.values())
        repeated = sum(len(visits) > 1 for visits in within.values())
        # A season of one visit is believed only among labels of one length, as it may be a slip.
        if counted and len(within) > 1 and repeated >= (1 if len(set(map(len, texts))) == 1 else 2):
            return Factor.of(np.array([season for season, _ in split])).codes
    return None


def _months_by_years(labels: Sequence[str], digits: Sequence[str]) -> bool:
    """Whether the same months recur in successive years, as in May19, Jun19, May20 and Jun20."""
    months = [MONTH.search(label) for label in labels]
    if not all(months) or any(len(number) != 2 for number in digits):
        return False
    years, count = sorted(set(map(int, digits))), len({month[1] for month in months if month})
    return min(count, len(years)) > 1 and len(labels) == count * (years[-1] - years[0] + 1)


def _with_several(site: Factor, seasons: np.ndarray) -> np.ndarray:
    distinct = pd.Series(seasons).groupby(site.codes).nunique()
    return distinct.index[distinct > 1].to_numpy()


def _question(subject: str, site: Factor, label: Factor, mixed: np.ndarray, parts: str) -> InputError:
    labels = label[site.codes == mixed[0]].levels
    return InputError(
        f"{subject} visits to site {site.levels[mixed[0]]!r} in what look like several years or seasons "
        f"({listing(labels, most=6)}). The model is for one season, and merging seasons would overstate "
        f"occupancy. Keep one season's {parts}, or make each site and season a site of its own. If these "
        "visits are one season, give --one-season (Python: one_season=True)."
    )
