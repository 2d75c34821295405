"""Finding each column that a formula uses, in whichever table holds it. Other columns are never read."""

import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.effort import locate
from floraljax.models.occupancy.reading.sources import Sources, read_labels, single_values
from floraljax.models.occupancy.reading.survey import DetectionSurvey
from floraljax.regression.formula import Covariate, Formula, cells, coded
from floraljax.tables import Factor, RowGroups, Table, listing
from floraljax.tables.cells import matches

_DATE_OR_TIME = r"^\s*\d{1,4}(-\d\d?-\d|/\d\d?/\d|\.\d\d?\.\d|:\d:\d|:\d\d)"
_NO_DATA = (-99, -999, -999.9, -9999, -99999, -32768, 999, 9999, 99999)


class CovariateTable(NamedTuple):
    """A table whose rows each describe one `unit`: a site, visit or species. `units` says which, or is -1."""

    table: Table
    unit: str
    units: np.ndarray


def with_covariates(
    survey: DetectionSurvey, sources: Sources, formulas: Mapping[str, Formula]
) -> DetectionSurvey:
    """`survey` with the covariates and traits of the `occupancy` and `detection` formulas."""
    covariates, traits = dict(survey.covariates), dict[str, Covariate]()
    for name in dict.fromkeys(name for formula in formulas.values() for name in formula.columns):
        if name not in ("site", "species", *covariates):
            as_labels = all(formula.columns.get(name, True) for formula in formulas.values())
            unit, values = _find_covariate(survey, sources, name, as_labels)
            (traits if unit == "species" else covariates)[name] = values
    for name in covariates.keys() & formulas["occupancy"].columns:
        values = coded(covariates[name])
        varies = np.flatnonzero(values != values[survey.first_rows][survey.site.codes])
        if varies.size:
            raise InputError(
                f"The occupancy formula uses {name!r}, a visit covariate: it changes at "
                f"{survey.describe(int(varies[0]))}, but occupancy is the same on every visit. "
                "Move it to the detection formula, or give each site one value, such as its mean."
            )
    return replace(survey, covariates=covariates, traits=traits)


def read_covariate(table: Table, column: str, as_labels: bool | None) -> Covariate:
    """A column without gaps as labels or numbers. With `as_labels` None, its cells decide."""
    if as_labels is None:
        numeric = ~np.isnan(table.numbers(column, strict=False))
        as_labels = bool(numeric.mean() < 0.5)
        if not as_labels:
            problem = f"is not a number. Correct it, or write factor({column}) if the values are labels."
            table.refuse(~numeric, column, problem)
        elif matches(table.array(column), _DATE_OR_TIME).all():
            remedy = f"Give a number, such as the day of the year, or write factor({column})."
            raise table.error(0, column, f"is a date or time. {remedy}")
    return read_labels(table, column) if as_labels else _measurements(table, column)


def _measurements(table: Table, column: str) -> np.ndarray:
    """Numbers, of which none is a logger's or a map's code for no data, far from all the others."""
    values = table.numbers(column, blank_ok=False)
    codes = np.isin(values, _NO_DATA)
    rest = values[~codes]
    if len(np.unique(rest)) > 2:
        gap = np.maximum(rest.min() - values, values - rest.max())
        far = (gap > 5 * np.ptp(rest)) | ((values < 0) & (rest.min() >= 0))
        table.refuse(codes & far, column, "looks like a code for no data. Give the real value.")
    return values


def _find_covariate(
    survey: DetectionSurvey, sources: Sources, name: str, as_labels: bool
) -> tuple[str, Covariate]:
    """A covariate's unit and its value on each row of the survey, or for each species."""
    tables = {"site": sources.sites, "visit": sources.visits, "species": sources.traits}
    holders = [
        _match_rows(survey, sources, table, unit)
        for unit, table in tables.items()
        if table is not None and table.find(name)
    ]
    if not holders and sources.detections.find(name):
        holders = [_in_detections(survey, sources, name)]
    if not holders:
        raise _unknown_column(sources, name)
    first, *others = (_values(survey, sources, holder, name, as_labels) for holder in holders)
    for holder, other in zip(holders[1:], others, strict=True):
        if not np.array_equal(cells(first), cells(other)):
            raise InputError(
                f"{holders[0].table.name} and {holder.table.name} differ in {name!r}. Rename one."
            )
    return holders[0].unit, first


def _match_rows(survey: DetectionSurvey, sources: Sources, table: Table, unit: str) -> CovariateTable:
    if unit == "species":
        species = table.factor(sources.find(table, unit) or table.columns[0], blank_ok=True)
        return CovariateTable(table, unit, species.ordered(survey.species).codes)
    site = sources.key(table, "site")
    if unit == "site" or survey.visit is None or not sources.find(table, "visit"):
        return CovariateTable(table, "site", site.ordered(survey.sites).codes)
    return CovariateTable(table, unit, locate(survey, site, sources.key(table, "visit")))


def _in_detections(survey: DetectionSurvey, sources: Sources, name: str) -> CovariateTable:
    """A column beside the detections describes sites, visits or species: the first that it is constant in."""
    table = sources.detections
    column = table.require(name)
    codes, known = table.factor(column, blank_ok=True).codes, ~table.missing(column)
    units = [unit for unit in ("site", "visit", "species") if sources.find(table, unit)]
    holders = [_match_rows(survey, sources, table, unit) for unit in units]
    for holder in holders:
        rows = known & (holder.units >= 0)
        # Only the missing-value check of a visit can tell a gap from a site's value.
        complete = holder.unit != "site" or not (holder.units[~known] >= 0).any()
        if complete and not RowGroups.by(holder.units[rows]).differing(codes[rows]).any():
            return holder
    return next((holder for holder in holders if holder.unit == "visit"), holders[0])


def _values(
    survey: DetectionSurvey, sources: Sources, holder: CovariateTable, name: str, as_labels: bool
) -> Covariate:
    column = holder.table.require(name)
    frames = {"site": survey.site_frame, "visit": survey.visit_frame, "species": survey.species_frame}
    frame = frames[holder.unit]()
    known = (holder.units >= 0) & ~holder.table.missing(column)
    lacking = np.setdiff1d(np.arange(frame.size), holder.units[known])
    if lacking.size:
        rows = np.isin(holder.units, lacking)
        where = holder.table.where(rows, column) if rows.any() else f"{holder.table.name}, column {column!r}"
        missed = ", or mark the visit as not made" if holder.unit == "visit" else ""
        raise InputError(
            f"{where}: no value for {listing(map(frame.describe, lacking), len(lacking), most=3)}. "
            f"Fill it in{missed}, or take {name} out of the formula."
        )
    table = holder.table.take(known)
    values = read_covariate(table, column, True if as_labels or column in sources.orders else None)
    noun = holder.unit
    if noun == "site" and survey.visit is None:
        noun = "site (detections are counts by site)"
    numbers = single_values(table, column, coded(values) * 1.0, holder.units[known], frame.size, noun)
    numbers = numbers[survey.site.codes] if holder.unit == "site" else numbers
    if not isinstance(values, Factor):
        return numbers
    order = [level for level in sources.orders.get(column, ()) if level in values.levels]
    return Factor(numbers.astype(np.intp), values.levels).ordered([*order, *values.levels])


def _unknown_column(sources: Sources, name: str) -> InputError:
    tables = sources.sites, sources.visits, sources.traits, sources.detections
    columns = list(dict.fromkeys(column for table in tables if table for column in table.columns))
    numbered = [column for column in columns if re.fullmatch(rf"{re.escape(name)}[._ ]?[0-9]+", column)]
    if len(numbered) > 1:
        return InputError(
            f"A formula uses {name!r}, which has a column for each visit ({listing(numbered, most=3)}). "
            f"Put it in the visits table, with the columns site, visit and {name}."
        )
    nearest = get_close_matches(name, columns, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(
        f"A formula uses {name!r}, which is in none of the tables.{hint} Their columns are "
        f"{listing(map(repr, columns), most=20)}. Covariates go in the sites or visits table."
    )
