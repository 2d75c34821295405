"""Checks that each site and visit of a long table is one occasion, and that each occasion has one label."""

import re

import numpy as np

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.seasons import SEASON_HEADER
from floraljax.models.occupancy.reading.sources import Sources
from floraljax.regression.formula import Factor
from floraljax.tables import Table, header_key, quoted

_FINER = re.compile(r"(plot|point|station)(id|no|number)?")
_COARSER = re.compile(r"(transect|route|grid|block|farm|region|landscape|(study)?area)(id|no|number|name)?")
_DATE = re.compile(r"([0-9]{1,4})([-/.])[0-9]{1,2}\2[0-9]{1,4}")


def varies(table: Table, column: str, owner: np.ndarray) -> bool:
    """Whether rows with one `owner`, a code below the table's length, differ in `column`."""
    codes = table.coded(column, blank_ok=True)[0]
    return len(np.unique(owner * len(table) + codes)) > len(np.unique(owner))


def refuse_merged(sources: Sources, site: Factor, owner: np.ndarray, has_zeros: bool) -> None:
    """Stop where a column that we would pass over splits a visit, which `owner` numbers."""
    table = sources.detections
    keys = {sources.find(table, role) for role in ("site", "visit")}
    # Points are numbered within transects, but a named site may hold several transects.
    within = _FINER.fullmatch(header_key(sources.require(table, "site")))
    patterns = [SEASON_HEADER, *[_FINER] * has_zeros, *[_COARSER] * bool(within)]
    for column in (column for column in table.columns if column not in keys):
        for pattern in (pattern for pattern in patterns if pattern.fullmatch(header_key(column))):
            if varies(table, column, site.codes if pattern is _COARSER else owner):
                raise InputError(
                    f"{table.name} uses one site and visit for several values of {column!r}, which would be "
                    f"merged. Keep one, or make each site and {column} a site of its own."
                )


def refuse_split(table: Table, column: str, site: Factor, visit: Factor, sightings: bool) -> None:
    """Stop where one visit may have two labels: dates in two forms, or the time of each sighting."""
    dates = [_DATE.match(label) for label in visit.levels]
    forms = Factor.of(np.array([f"{len(date[1]) == 4}{date[2]}" if date else "" for date in dates]))
    if len(dated := [code for code, form in enumerate(forms.levels) if form]) > 1:
        rarest = min(dated, key=lambda code: (forms.codes[visit.codes] == code).sum())
        problem = "is not written as the other dates are. Write them all as year-month-day."
        raise table.error(forms.codes[visit.codes] == rarest, column, problem)
    if sightings and all(dates):
        days = Factor.of(np.array([date[0] for date in dates if date]))
        owner = np.unique(site.codes * len(days.levels) + days.codes[visit.codes], return_inverse=True)[1]
        if varies(table, column, owner):
            raise InputError(
                f"{table.name}, column {quoted(column)}: a site has several times on one day, and each would "
                "count as a visit. Take the times off, or number the visits in a column 'visit'."
            )
