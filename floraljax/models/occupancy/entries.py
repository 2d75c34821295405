"""The detections table in each layout that surveys come in, as entries of site, visit, species and value."""

import re
from dataclasses import dataclass

import numpy as np

from floraljax.errors import InputError
from floraljax.formula import Factor
from floraljax.models.occupancy.sources import Sources, counts, labels
from floraljax.tables import Table

ONLY_SPECIES = "species"

_NO_SPECIES = ("none", "nothing", "no species", "no detections")
_VISIT_HEADER = re.compile(r"(y|v|visit|survey|occasion|occ|rep|det|obs)[._ ]?[0-9]+", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Entries:
    """Cells of the detections table. `species` has the code -1 on a row that only records a visit.

    `value` is NaN where the visit was not made. `row` is the table's row, and `header` the cell's column.
    """

    table: Table
    row: np.ndarray
    header: Factor
    site: Factor
    visit: Factor | None
    species: Factor
    value: np.ndarray

    def error(self, which: np.ndarray, problem: str) -> InputError:
        first = np.flatnonzero(which)[0]
        alike = which & (self.header.codes == self.header.codes[first])
        return self.table.error(self.row[alike], self.header.levels[self.header.codes[first]], problem)


def read_entries(sources: Sources, covariates: set[str]) -> Entries:
    """The detections table, whatever its layout. `covariates` cannot be names of species or sites."""
    table = sources.detections
    site, species, value = (sources.find(table, role) for role in ("site", "species", "detected"))
    if site and (species or value):
        return _long(sources, species, value)
    if not site and (value or sources.find(table, "visit")):
        sources.require(table, "site")
    keys = {site, species, "", sources.find(table, "visit"), sources.find(table, "visits")}
    keys |= {table.find(name) for name in covariates}
    if not site and not species and table.columns[0] != "":
        sources.require(table, "site")
    return _wide(sources, [column for column in table.columns if column not in keys], by_site=bool(site))


def _visit_labels(sources: Sources) -> Factor | None:
    column = sources.find(sources.detections, "visit")
    return None if column is None else labels(sources.detections, column, "visit")


def _long(sources: Sources, species_column: str | None, value_column: str | None) -> Entries:
    table, size = sources.detections, len(sources.detections)
    value = np.ones(size) if value_column is None else counts(table, value_column)
    species = Factor(np.zeros(size, np.intp), (ONLY_SPECIES,))
    if species_column is not None:
        codes, names = table.coded(species_column, blank_ok=True)
        empty = (
            table.missing(species_column) | np.array([name.lower() in _NO_SPECIES for name in names])[codes]
        )
        if value_column is not None and (empty & (value > 0)).any():
            raise table.error(empty & (value > 0), species_column, "names no species. Name the one detected.")
        named = labels(table.take(~empty), species_column, "species")
        species, value = Factor(np.full(size, -1), named.levels), np.where(empty, 0, value)
        species.codes[~empty] = named.codes
    header = Factor(np.zeros(size, np.intp), (value_column or species_column or "",))
    site, visit = sources.key(table, "site"), _visit_labels(sources)
    entries = Entries(table, np.arange(size), header, site, visit, species, value)
    _refuse_hidden_meaning(sources, entries, value_column)
    if visit is not None and (value == 0).any():
        _refuse_stray_rows(sources, entries, visit, species_column)
    return entries


def _refuse_hidden_meaning(sources: Sources, entries: Entries, value_column: str | None) -> None:
    """Stop where a column that we would pass over changes what the rows mean."""
    table, visit = entries.table, entries.visit
    keys = entries.site.codes if visit is None else entries.site.codes * len(visit.levels) + visit.codes
    distinct, owner = np.unique(keys, return_inverse=True)
    finer = ("plot", "point", "station") if (entries.value == 0).any() else ()
    for column in filter(None, map(table.find, ("year", "season", *finer))):
        if visit is not None and len(
            np.unique(owner * len(table) + table.coded(column, blank_ok=True)[0])
        ) > len(distinct):
            raise InputError(
                f"{table.name} uses one site and visit for several values of {column!r}, which would be "
                f"merged. Keep one, or make each site and {column} a site of its own."
            )
    if value_column is None and len(table) == len(distinct) * len(entries.species.levels):
        roles = {sources.find(table, role) for role in ("site", "visit", "species")}
        for column in (column for column in table.columns if column not in roles):
            codes = table.coded(column, blank_ok=True)[0]
            if len(np.unique(owner * len(table) + codes)) > len(distinct):
                raise InputError(
                    f"{table.name} lists every species on every visit, but has no column 'detected'. "
                    f"If {column!r} says which were detected, rename it."
                )


def _refuse_stray_rows(sources: Sources, entries: Entries, visit: Factor, species_column: str | None) -> None:
    """A table with zeros says which visits were made, so a slip in it would add or merge visits."""
    table, column = entries.table, sources.require(entries.table, "visit")
    if species_column is None:
        visits = np.unique(entries.site.codes * len(visit.levels) + visit.codes, return_inverse=True)[1]
        if np.intersect1d(visits[entries.value == 0], visits[entries.value > 0]).size:
            sources.require(table, "species")
    worded = np.isnan(table.numbers(column, strict=False, small=True))
    stray = worded & (np.bincount(visit.codes)[visit.codes] == 1)
    if stray.any() and worded.mean() < 0.1 and len(entries.species.levels) > 1:
        raise table.error(stray, column, "is on one row only, and other visits are numbered. Correct it.")


def _wide(sources: Sources, headers: list[str], by_site: bool) -> Entries:
    """A column per site under rows of species, or a column per species or visit beside rows of sites."""
    table, visit = sources.detections, _visit_labels(sources)
    if not headers:
        sources.require(table, "species")
    row = np.tile(np.arange(len(table)), len(headers))
    header = Factor(np.repeat(np.arange(len(headers)), len(table)), tuple(headers))
    names = Factor.of(np.array([" ".join(name.split()) for name in headers], object))[header.codes]
    try:
        value = np.concatenate([counts(table, column) for column in headers])
    except InputError as error:
        raise InputError(
            f"{error} (As no column is called {'species' if by_site else 'site'}, each was read as one.)"
        ) from None
    if not (value == 0).any():
        value = _blanks_as_zeros(table, headers, value)
    if not by_site:
        return Entries(table, row, header, names, None, sources.key(table, "species")[row], value)
    site = sources.key(table, "site")[row]
    if visit is None and sources.visit_count is None and all(map(_VISIT_HEADER.fullmatch, headers)):
        numbers = Factor.of(np.array([re.sub(r"^\D+0*", "", name) for name in headers], object))
        only = Factor(np.zeros_like(row), (ONLY_SPECIES,))
        return Entries(table, row, header, site, numbers[header.codes], only, value)
    entries = Entries(table, row, header, site, None if visit is None else visit[row], names, value)
    if visit is not None and (value > 1).any():
        problem = (
            "is not 1 or 0. Each column must be a species: move covariates to the sites or visits table."
        )
        raise entries.error(value > 1, problem)
    return entries


def _blanks_as_zeros(table: Table, headers: list[str], value: np.ndarray) -> np.ndarray:
    """A pivot table has no zeros, and leaves their cells empty."""
    blank = np.array([table.labels(column, blank_ok=True) == "" for column in headers])
    return np.where(blank.ravel(), 0, value)
