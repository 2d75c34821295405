"""Finding each column that a formula uses, in whichever table holds it. Other columns are never read."""

import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.effort import locate
from floraljax.models.occupancy.reading.sources import Sources, labels, one_each
from floraljax.models.occupancy.reading.survey import Survey
from floraljax.regression.formula import Covariate, Factor, Formula, cells, coded
from floraljax.tables import Table, listing

_NO_DATA = (-99, -999, -999.9, -9999, -99999, -32768, 999, 9999, 99999)


class Home(NamedTuple):
    """A table's rows by the `unit` (site, visit or species) that each describes, or -1 for none."""

    table: Table
    unit: str
    owner: np.ndarray


def with_covariates(survey: Survey, sources: Sources, formulas: Mapping[str, Formula]) -> Survey:
    """`survey` with the covariates and traits of the `occupancy` and `detection` formulas."""
    covariates, traits = dict(survey.covariates), dict[str, Covariate]()
    for name in dict.fromkeys(name for formula in formulas.values() for name in formula.columns):
        if name not in ("site", "species", *covariates):
            as_labels = all(formula.columns.get(name, True) for formula in formulas.values())
            unit, values = _find(survey, sources, name, as_labels)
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
        if not as_labels and not numeric.all():
            problem = f"is not a number. Correct it, or write factor({column}) if the values are labels."
            raise table.error(~numeric, column, problem)
        if as_labels and table.frame()[column].str.match(r"\s*\d{1,4}([-/.:])\d{1,2}(\1\d|(?<=:\d\d))").all():
            problem = (
                f"is a date or time. Give a number, such as the day of the year, or write factor({column})."
            )
            raise table.error(0, column, problem)
    return labels(table, column) if as_labels else _measurements(table, column)


def _measurements(table: Table, column: str) -> np.ndarray:
    """Numbers, of which none is a logger's or a map's code for no data, far from all the others."""
    values = table.numbers(column, blank_ok=False)
    codes = np.isin(values, _NO_DATA)
    if len(np.unique(rest := values[~codes])) > 2:
        gap = np.maximum(rest.min() - values, values - rest.max())
        if (far := codes & ((gap > 5 * np.ptp(rest)) | ((values < 0) & (rest.min() >= 0)))).any():
            raise table.error(far, column, "looks like a code for no data. Give the real value.")
    return values


def _find(survey: Survey, sources: Sources, name: str, as_labels: bool) -> tuple[str, Covariate]:
    """A covariate's unit and its value on each row of the survey, or for each species."""
    tables = {"site": sources.sites, "visit": sources.visits, "species": sources.traits}
    holders = {unit: table for unit, table in tables.items() if table is not None and table.find(name)}
    homes = [_home(survey, sources, table, unit) for unit, table in holders.items()]
    if not homes and sources.detections.find(name):
        homes = [_home_in_detections(survey, sources, name)]
    if not homes:
        raise _unknown(sources, name)
    first, *others = (_values(survey, sources, home, name, as_labels) for home in homes)
    for home, other in zip(homes[1:], others, strict=True):
        if not np.array_equal(cells(first), cells(other)):
            raise InputError(f"{homes[0].table.name} and {home.table.name} differ in {name!r}. Rename one.")
    return homes[0].unit, first


def _home(survey: Survey, sources: Sources, table: Table, unit: str) -> Home:
    if unit == "species":
        codes, names = table.coded(sources.find(table, unit) or table.columns[0], blank_ok=True)
        return Home(table, unit, Factor(codes, tuple(names)).ordered(survey.species).codes)
    site = sources.key(table, "site")
    if unit == "site" or survey.visit is None or not sources.find(table, "visit"):
        return Home(table, "site", site.ordered(survey.sites).codes)
    return Home(table, unit, locate(survey, site, sources.key(table, "visit")))


def _home_in_detections(survey: Survey, sources: Sources, name: str) -> Home:
    """A column beside the detections describes sites, visits or species: the first that it is constant in."""
    table = sources.detections
    column = table.require(name)
    codes, known = table.coded(column, blank_ok=True)[0], ~table.missing(column)
    homes = [
        _home(survey, sources, table, unit)
        for unit in ("site", "visit", "species")
        if sources.find(table, unit)
    ]
    for home in homes:
        rows = known & (home.owner >= 0)
        # Only the missing-value check of a visit can tell a gap from a site's value.
        whole = home.unit != "site" or not (home.owner[~known] >= 0).any()
        if whole and len(np.unique(home.owner[rows] * len(table) + codes[rows])) == len(
            np.unique(home.owner[rows])
        ):
            return home
    return next((home for home in homes if home.unit == "visit"), homes[0])


def _values(survey: Survey, sources: Sources, home: Home, name: str, as_labels: bool) -> Covariate:
    column = home.table.require(name)
    frame = {"site": survey.site_frame, "visit": survey.visit_frame, "species": survey.species_frame}[
        home.unit
    ]()
    used = home.owner >= 0
    known = used & ~home.table.missing(column)
    lacking = np.setdiff1d(np.arange(frame.size), home.owner[known])
    if lacking.size:
        rows = np.isin(home.owner, lacking)
        where = home.table.where(rows, column) if rows.any() else f"{home.table.name}, column {column!r}"
        missed = ", or mark the visit as not made" * (home.unit == "visit")
        raise InputError(
            f"{where}: no value for {listing(map(frame.describe, lacking), len(lacking), most=3)}. "
            f"Fill it in{missed}, or take {name} out of the formula."
        )
    table = home.table.take(known)
    values = read_covariate(table, column, True if as_labels or column in sources.orders else None)
    unit = (
        home.unit
        if survey.visit is not None or home.unit != "site"
        else "site (detections are counts by site)"
    )
    numbers = one_each(table, column, coded(values) * 1.0, home.owner[known], frame.size, unit)
    numbers = numbers[survey.site.codes] if home.unit == "site" else numbers
    if not isinstance(values, Factor):
        return numbers
    order = [level for level in sources.orders.get(column, ()) if level in values.levels]
    return Factor(numbers.astype(np.intp), values.levels).ordered([*order, *values.levels])


def _unknown(sources: Sources, name: str) -> InputError:
    tables = sources.sites, sources.visits, sources.traits, sources.detections
    columns = list(dict.fromkeys(column for table in tables if table for column in table.columns))
    if len(spread := [c for c in columns if re.fullmatch(rf"{re.escape(name)}[._ ]?[0-9]+", c)]) > 1:
        return InputError(
            f"A formula uses {name!r}, which has a column for each visit ({listing(spread, most=3)}). "
            f"Put it in the visits table, with the columns site, visit and {name}."
        )
    nearest = get_close_matches(name, columns, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(
        f"A formula uses {name!r}, which is in none of the tables.{hint} Their columns are "
        f"{listing(map(repr, columns), most=20)}. Covariates go in the sites or visits table."
    )
