"""Places: the independent replicates, each of which holds one site or several.

The years of one site, and the subplots of one plot, are not independent evidence about mean cover. Counting
them as such is pseudoreplication, and makes intervals too narrow.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading.columns import is_time_column
from floraljax.models.floral.reading.records import Records
from floraljax.tables import Factor, RowGroups, counted, listing, option_name, quoted
from floraljax.tables.dates import YEAR
from floraljax.tables.names import join_names

_TIDY_COLUMNS = ("site", "place", "land_use", "period", "visit")
_FEWEST_PLACES = 3  # in a column that the user did not name
_MISTAKES = 0.2  # if a larger share of the sites lie in two places, the column is of another kind
_YEAR_IN_LABEL = re.compile(rf"(?<![0-9])({YEAR})(?:[/-](?:{YEAR}|[0-9]{{2}}))?(?![0-9])")
_SHORT_YEAR_IN_LABEL = re.compile(r"(?<![0-9])[0-9]{2}$|^[0-9]{2}(?![0-9])")
_JOINERS = " _-./:,()[]"


def read_places(records: Records) -> Factor:
    """Each row's place: what the user or a column `place` says, or else the site without its year."""
    if records.columns.place:
        place = join_names(records.table, records.parts(records.columns.place), "place")
        _refuse_split_sites(records, place)
    else:
        place = _from_column(records) or _without_time(records)
    _note_grouping(records, place)
    return place


def without_recurring_years(names: Sequence[str]) -> list[str]:
    """Labels such as A_2020, A_2021, B_2020 and B_2021 without their years.

    With no dates to check them against, numbers count as years only if they recur from label to label.
    Serial numbers, as in plot_2001 to plot_2030, do not.
    """
    years = [_YEAR_IN_LABEL.search(name) for name in names]
    counts = Counter(year[1] for year in years if year)
    stems = [_without(name, year) for name, year in zip(names, years, strict=True)]
    if max(counts.values(), default=0) > 1 and len(set(stems)) < len(stems):
        return stems
    return list(names)


def _from_column(records: Records) -> Factor | None:
    """A column called `place`, unless it is of another kind, such as a region or a position in the site."""
    table, columns = records.table, records.columns
    column = table.find("place")
    other_roles = (*columns.site, *columns.land_use, columns.period, *columns.sum_over, *columns.average_over)
    if column is None or column in other_roles:
        return None
    place = table.factor(column, blank_ok=True)
    if len(set(place.levels) - {""}) < _FEWEST_PLACES and table.columns[:5] != _TIDY_COLUMNS:
        return None
    split = records.sites.any(records.sites.differing(place))
    if split.sum() > max(1, _MISTAKES * len(split)):
        return None
    (place,) = records.parts([column])
    _refuse_split_sites(records, place)
    return place


def _refuse_split_sites(records: Records, place: Factor) -> None:
    split = records.sites.differing(place)
    if split.any():
        rows = records.sites.rows_with(split)
        names = map(quoted, place[rows].levels)
        raise InputError(
            f"{records.table.where(rows)}: site {quoted(records.site.at(rows.argmax()))} lies in the "
            f"places {listing(names)}, but a site lies in one place. Correct the rows or, if sites are "
            f"numbered anew in each place, add the place's column to {option_name('site')}."
        )


def _without_time(records: Records) -> Factor:
    """The site's label without the columns, and the parts of labels, that tell the time."""
    parts = dict(zip(records.columns.site, records.parts(records.columns.site), strict=True))
    named = [part for column, part in parts.items() if column and not is_time_column(column)]
    # Sites may be numbered 2001, 2002 and so on, so one column is kept whatever its values.
    timeless = [part for part in named if not all(map(_YEAR_IN_LABEL.fullmatch, part.levels))] or named[:1]
    if not timeless:
        return records.site
    return join_names(records.table, [_without_years(records, part) for part in timeless], "place")


def _without_years(records: Records, labels: Factor) -> Factor:
    """Labels without the year that they embed, if that is the year of their rows."""
    if records.years is None:
        return labels.renamed(without_recurring_years(labels.levels))
    years_by_label: list[set[int]] = [set() for _ in labels.levels]
    for row in RowGroups.by(labels, records.years).first:
        if records.years[row]:
            years_by_label[labels.codes[row]].add(int(records.years[row]))
    matches = [_find_year(name, years) for name, years in zip(labels.levels, years_by_label, strict=True)]
    # One label whose number happens to be its year proves nothing, if the others' numbers are not theirs.
    numbered = sum(bool(_YEAR_IN_LABEL.search(name)) for name in labels.levels)
    if 2 * sum(map(bool, matches)) <= (numbered or len(matches)):
        return labels
    stems = [_without(name, match) for name, match in zip(labels.levels, matches, strict=True)]
    return labels.renamed(stems) if len(set(stems)) < len(stems) else labels


def _find_year(name: str, years: set[int]) -> re.Match[str] | None:
    """Where `name` holds one of `years`, in four digits or in two."""
    for match in _YEAR_IN_LABEL.finditer(name):
        if int(match[1]) in years or (match[0] != match[1] and int(match[1]) + 1 in years):
            return match
    for match in _SHORT_YEAR_IN_LABEL.finditer(name):
        if {int(match[0])} == {year % 100 for year in years}:
            return match
    return None


def _without(name: str, year: re.Match[str] | None) -> str:
    if year is None:
        return name
    before, after = name[: year.start()].rstrip(_JOINERS), name[year.end() :].lstrip(_JOINERS)
    return "-".join(part for part in (before, after) if part) or name


def _note_grouping(records: Records, place: Factor) -> None:
    pairs = RowGroups.by(place, records.site).first
    sizes = np.bincount(place.codes[pairs])
    if sizes.max() == 1:
        return
    largest = int(sizes.argmax())
    sites = [quoted(records.site.at(row)) for row in pairs[place.codes[pairs] == largest]]
    records.notes.append(
        f"The {len(pairs):,} sites lie in {counted(len(place.levels), 'place')}, which are the replicates "
        f"for mean cover: {quoted(place.levels[largest])} holds {listing(sites, most=4)}."
    )
