"""Whether the visits to each site fall in one season, as the model assumes.

Seasons show in dates, in a column of years or seasons, and in labels such as y2019_1, y1.2 or det991.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.sources import Sources
from floraljax.tables import Factor, Table, listing, quoted
from floraljax.tables.dates import MONTH, MONTHS, YEAR, Days, dates_in_labels, survey_years, time_header

SEASON_HEADER = time_header("year|yr|season|winter|primary(period|occasion)?|jahr|ann[eé]e|año|jaar")
# Visits on both sides of New Year are one season if they span at most eight months, with no gap over four.
LONGEST_SEASON, LONGEST_GAP = 245, 122

_DATE_HEADER = re.compile(r"(survey|visit|sampling|sample|event|start|obs)?(date|datum|day)(time)?")
_YEAR = re.compile(f"(?<![0-9]){YEAR}")
_NUMBERED_SEASON = re.compile(r"(year|yr|season)[ ._-]?[0-9]+", re.IGNORECASE)


def refuse_in_headers(sources: Sources, site: Factor, header: Factor) -> None:
    """Ask if the `header` of each visit that was made, in a column per visit, shows several seasons."""
    if sources.one_season or not len(site.codes):
        return
    if (mixed := _multi_season_sites(site, header)).size:
        raise _question(f"The headers of {sources.detections.name} show", site, header, mixed, "columns")


def refuse_in_columns(sources: Sources, table: Table) -> None:
    """Ask if a table with a row per site or visit has a site in several seasons."""
    if sources.one_season or not sources.find(table, "site"):
        return
    named, dated = table.matching(SEASON_HEADER), table.matching(_DATE_HEADER)
    if (visit := sources.find(table, "visit")) and visit not in (*named, *dated):
        dated.append(visit)
    has_dates = False
    for column in [*dated, *named]:
        known = table.take(~table.missing(column))
        if not len(known):
            continue
        label, site = known.factor(column), known.factor(sources.require(table, "site"))
        if column in dated:
            has_dates = has_dates or bool(dates_in_labels(label.levels))
            mixed = _multi_season_sites(site, label, nested=column == visit)
        elif has_dates and all(map(_YEAR.fullmatch, label.levels)):
            continue  # The dates have shown that these years meet at New Year.
        else:
            mixed = _with_several(site, label.codes)
        if mixed.size:
            raise _question(f"{table.name}, column {quoted(column)}, shows", site, label, mixed, "rows")


def _multi_season_sites(site: Factor, label: Factor, nested: bool = True) -> np.ndarray:
    """The sites whose visits' labels suggest several seasons."""
    if readings := dates_in_labels(label.levels):
        return np.concatenate([_long_spans(site, days[label.codes]) for days in readings])
    for pattern in _YEAR, _NUMBERED_SEASON:
        seasons = [pattern.search(name) for name in label.levels]
        if all(seasons):
            return _with_several(site, np.array([match[0] for match in seasons if match])[label.codes])
    if nested and (codes := _nested_numbering(label.levels)) is not None:
        return _with_several(site, codes[label.codes])
    return np.empty(0, int)


def _long_spans(site: Factor, days: Days) -> np.ndarray:
    """The sites whose dates lie in several years, and too far apart for a season that crosses New Year."""
    visits = pd.DataFrame({"site": site.codes, "day": days.astype(int), "year": survey_years(days)})
    visits = visits.drop_duplicates().sort_values("day")
    by_site = visits.assign(gap=visits.groupby("site")["day"].diff()).groupby("site")
    span = by_site["day"].max() - by_site["day"].min()
    apart = (span > LONGEST_SEASON) | (by_site["gap"].max() > LONGEST_GAP)
    return span.index[apart & (by_site["year"].nunique() > 1)].to_numpy()


def _nested_numbering(labels: Sequence[str]) -> np.ndarray | None:
    """Each label's season, if the labels count visits from 1 again within each of several others."""
    texts = [label.casefold().strip() for label in labels]
    numbers = [re.findall("[0-9]+", text) for text in texts]
    if not all(numbers):
        return None
    first, last = [number[0] for number in numbers], [number[-1] for number in numbers]
    if _months_by_years(texts, last):
        return Factor.of(np.array(last)).codes
    # The visit's number may be the last or the first, or be run together with the season's, as in det991.
    splits = [
        ([re.sub("[0-9]+(?=[^0-9]*$)", "", text) for text in texts], last),
        ([re.sub("[0-9]+", "", text, count=1) for text in texts], first),
        *(([number[:-width] for number in last], [number[-width:] for number in last]) for width in (1, 2)),
    ]
    for seasons, visit_numbers in splits:
        within: dict[str, set[int]] = {}
        for season, visit in zip(seasons, visit_numbers, strict=True):
            within.setdefault(season, set()).add(int(visit[:18]))
        consecutive = all(visits == set(range(1, len(visits) + 1)) for visits in within.values())
        repeated = sum(len(visits) > 1 for visits in within.values())
        # A season of one visit is believed only among labels of one length, as it may be a typing error.
        if consecutive and len(within) > 1 and repeated >= (1 if len(set(map(len, texts))) == 1 else 2):
            return Factor.of(np.array(seasons)).codes
    return None


def _months_by_years(labels: Sequence[str], digits: Sequence[str]) -> bool:
    """Whether the same months recur in successive years, as in May19, Jun19, May20 and Jun20."""
    months = [MONTH.search(label) for label in labels]
    if not all(months) or any(len(number) != 2 for number in digits):
        return False
    years, count = sorted(set(map(int, digits))), len({MONTHS[month[0]] for month in months if month})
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
