"""Checks that each site and visit of a long table is one occasion, and that each occasion has one label."""

import re

import numpy as np

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.seasons import SEASON_HEADER
from floraljax.models.occupancy.reading.sources import Sources
from floraljax.tables import Factor, RowGroups, Table, quoted

_FINER = re.compile(r"(plot|point|station)(id|no|number)?")
_COARSER = re.compile(r"(transect|route|grid|block|farm|region|landscape|(study)?area)(id|no|number|name)?")
_DATE = re.compile(r"([0-9]{1,4})([-/.])[0-9]{1,2}\2[0-9]{1,4}")


def refuse_merged(sources: Sources, site: Factor, visits: RowGroups, has_zeros: bool) -> None:
    """Stop where a column that would be ignored splits one of the `visits`."""
    table = sources.detections
    keys = {sources.find(table, role) for role in ("site", "visit")}
    constant_within = dict.fromkeys(table.matching(SEASON_HEADER), visits)
    if has_zeros:
        constant_within |= dict.fromkeys(table.matching(_FINER), visits)
    # Points are numbered within transects, but a named site may hold several transects.
    if sources.require(table, "site") in table.matching(_FINER):
        constant_within |= dict.fromkeys(table.matching(_COARSER), RowGroups.by(site))
    for column, groups in constant_within.items():
        if column not in keys and groups.differing(table.factor(column, blank_ok=True)).any():
            raise InputError(
                f"{table.name} uses one site and visit for several values of {column!r}, which would be "
                f"merged. Keep one, or make each site and {column} a site of its own."
            )


def refuse_split(table: Table, column: str, site: Factor, visit: Factor, sightings: bool) -> None:
    """Stop where one visit may have two labels: dates in two forms, or the time of each sighting."""
    dates = [_DATE.match(label) for label in visit.levels]
    # A date's form is whether its year comes first, and its separator.
    forms = Factor.of(np.array([f"{len(date[1]) == 4}{date[2]}" if date else "" for date in dates]))
    dated = [code for code, form in enumerate(forms.levels) if form]
    if len(dated) > 1:
        rarest = min(dated, key=lambda code: (forms.codes[visit.codes] == code).sum())
        problem = "is not written as the other dates are. Write them all as year-month-day."
        raise table.error(forms.codes[visit.codes] == rarest, column, problem)
    if sightings and all(dates):
        days = Factor.of(np.array([date[0] for date in dates if date]))
        if RowGroups.by(site, days.codes[visit.codes]).differing(visit).any():
            raise InputError(
                f"{table.name}, column {quoted(column)}: a site has several times on one day, and each would "
                "count as a visit. Take the times off, or number the visits in a column 'visit'."
            )
