"""The tables that a survey comes in, and the meaning of their columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from floraljax.errors import InputError, check_choice
from floraljax.regression.formula import Factor, natural_order
from floraljax.tables import Table, listing, read_table
from floraljax.tables.names import refuse_non_names, refuse_respellings, refuse_slips, spelling_key

HEADERS = {
    "site": ("site", "site_id", "site_name", "site_code", "plot", "point", "station", "location", "square"),
    "visit": ("visit", "visit_id", "visit_no", "occasion", "replicate", "rep", "survey", "round", "date"),
    "species": ("species", "ff_species", "species_name", "species_code", "species_id", "taxon", "sp", "spp"),
    "detected": ("detected", "detections", "detection", "presence", "present", "observed", "seen", "count"),
    "visits": ("visits", "n_visits", "trials", "occasions", "surveys"),
}
HEADERS["detected"] += ("abundance", "individuals", "det", "obs")
MAX_TRIALS = 1_000_000

_WORDS = dict.fromkeys(("true", "t", "yes", "y", "x", "present", "detected", "seen"), 1.0)
_WORDS |= dict.fromkeys(("false", "f", "no", "n", "absent", "not detected", "not seen"), 0.0)


@dataclass(frozen=True, eq=False)
class Sources:
    """The user's tables as text. `visit_count` stands in for a visits table when all sites had that many.

    `columns` gives the user's header for a role in `HEADERS`; `orders` keeps the order of pandas categories.
    `wide`, `one_season` and `present` are the user's answers, as `problem.occupancy` describes them.
    """

    detections: Table
    sites: Table | None = None
    visits: Table | None = None
    traits: Table | None = None
    visit_count: int | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    orders: Mapping[str, list[str]] = field(default_factory=dict)
    wide: str | None = None
    one_season: bool = False
    present: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.wide is not None:
            check_choice("value of wide", self.wide, ("visits", "species"))

    @classmethod
    def read(
        cls,
        given: Mapping[str, Any],
        columns: Mapping[str, str] | None = None,
        encoding: str | None = None,
        ignore: Sequence[str] = (),
    ) -> Sources:
        """Read `given`, which holds `detections` and any of `sites`, `visits` and `traits`."""
        if not isinstance(columns, Mapping | None) or not all(
            isinstance(v, str) for v in (columns or {}).values()
        ):
            raise InputError('columns must map roles to headers, as in columns={"site": "Transect"}.')
        columns, sources, count = dict(columns or {}), dict(given), None
        for role in columns:
            check_choice("column role", role, HEADERS)
        if isinstance(sources.get("visits"), Integral):
            count = int(sources.pop("visits"))
            if not 1 <= count <= MAX_TRIALS:
                raise InputError(f"The number of visits must be from 1 to {MAX_TRIALS:,}, not {count}.")
        expect = [*columns.values(), *(name for names in HEADERS.values() for name in names)]
        tables: dict[str, Any] = {
            role: read_table(
                _with_row_names(source), expect=expect, encoding=encoding, name=f"The {role} table"
            )
            for role, source in sources.items()
            if source is not None or role == "detections"
        }
        tables["detections"] = _without(tables["detections"], ignore)
        orders = {
            str(name): [str(level) for level in values.cat.categories]
            for source in sources.values()
            if isinstance(source, pd.DataFrame)
            for name, values in source.select_dtypes("category").items()
        }
        for role, name in columns.items():
            if not any(table.find(name) for table in tables.values()):
                raise InputError(f"No table has the column {name!r}, which was given for {role}.")
        # Tables that describe the same sites or visits are joined on a header that they share.
        for role, other in ("site", "sites"), ("visit", "visits"):
            pair = [table for name, table in tables.items() if name in ("detections", other)]
            if shared := [name for name in HEADERS[role] if all(table.find(name) for table in pair)]:
                columns.setdefault(role, shared[0])
        return cls(**tables, visit_count=count, columns=columns, orders=orders)

    def find(self, table: Table | None, role: str) -> str | None:
        return None if table is None else table.find(*self._headers(role))

    def require(self, table: Table, role: str) -> str:
        if role == "visit" and not self.find(table, role):
            spread = [column for column in table.columns if re.search("[0-9]$", column.strip())]
            if len(spread) > 1:
                raise InputError(
                    f"{table.name} has no column 'visit', and seems to have a column for each visit "
                    f"({listing(spread, most=3)}). Give it a row for each visit that was made, with the "
                    "columns site and visit."
                )
        return table.require(*self._headers(role), option="columns")

    def key(self, table: Table, role: str) -> Factor:
        """The sites, visits or species of each row. A table written with R's row names has them first."""
        unnamed = self.find(table, role) is None and table.columns[0] == "" and role != "visit"
        return labels(table, "" if unnamed else self.require(table, role), role)

    def most_visits(self) -> int | None:
        """The most visits that any site had, if a number or a table of visits says."""
        if self.visit_count is not None:
            return self.visit_count
        for table in self.detections, self.visits, self.sites:
            if table is not None and (column := self.find(table, "visits")):
                return int(np.nanmax(counts(table, column), initial=0))
        if self.visits is None:
            return None
        pairs = np.unique([self.key(self.visits, role).codes for role in ("site", "visit")], axis=1)
        return int(np.bincount(pairs[0]).max())

    def _headers(self, role: str) -> list[str]:
        return [*([self.columns[role]] if role in self.columns else []), *HEADERS[role]]


def _without(table: Table, ignore: Sequence[str]) -> Table:
    dropped = {table.require(name, option="ignore") for name in ignore}
    kept = [place for place, column in enumerate(table.columns) if column not in dropped]
    if not kept:
        raise InputError(f"Every column of {table.name} is ignored. Keep those that hold the survey.")
    columns, arrays = (tuple(whole[place] for place in kept) for whole in (table.columns, table.arrays))
    return replace(table, columns=columns, arrays=arrays)


def _with_row_names(source: Any) -> Any:
    """A DataFrame whose index holds names, with these as its first column."""
    named = isinstance(source, pd.DataFrame) and source.index.inferred_type in ("string", "categorical")
    return source.rename_axis("") if named and source.index.name is None else source


def labels(table: Table, column: str, role: str = "") -> Factor:
    """A column of names. One name in two spellings is refused, since it would be counted twice."""
    codes, names = table.coded(column)
    if role == "visit" and (gaps := table.missing(column)).any():
        raise table.error(gaps, column, "names no visit. Fill it in, or delete the row.")
    if role:
        refuse_non_names(table, column, (codes, names))
    if role == "visit":  # 1, 01 and 1.0 are one visit
        plain = [f"{float(n):.15g}" if re.fullmatch(r"[0-9]{1,9}(\.0)?([eE]\+?0+)?", n) else n for n in names]
        distinct, place = np.unique(np.array(plain, object), return_inverse=True)
        codes, names = place[codes], list(distinct)
    refuse_respellings(table, column, (codes, names), _species_key if role == "species" else spelling_key)
    # Codes such as achmil differ by one letter by design.
    if role == "species" and 2 * sum(" " in name or "_" in name for name in names) > len(names):
        refuse_slips(table, column, (codes, names))
    return Factor(codes, tuple(names)).ordered(natural_order(names))


def _species_key(name: str) -> str:
    return re.sub(r"[ ._*?-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def counts(table: Table, column: str) -> np.ndarray:
    """Whole numbers from 0 up, or words for yes and no. NaN where the cell is blank or NA."""
    values = numbers_or_words(table, column)
    wrong = (values < 0) | (values % 1 > 0)
    if wrong.any():
        raise table.error(wrong, column, "is not a count. Write 1 or 0, a whole number, or NA for no visit.")
    return values


def numbers_or_words(table: Table, column: str, small: bool = False) -> np.ndarray:
    """The column's numbers, with 1 and 0 for words for yes and no, -1 for other text, and NaN for gaps."""
    values = table.numbers(column, strict=False, small=small)
    worded = np.isnan(values) & ~table.missing(column)
    if worded.any():
        codes, words = table.take(worded).coded(column)
        values[worded] = np.array([_WORDS.get(word.lower(), -1.0) for word in words])[codes]
    return values


def one_each(table: Table, column: str, values: np.ndarray, owner: np.ndarray, size: int, unit: str) -> Any:
    """The value of each of `size` owners (sites, say), on which its rows must agree. NaN if it has none."""
    found = np.full(size, np.nan)
    known = np.flatnonzero(~np.isnan(values))[::-1]
    found[owner[known]] = values[known]
    clash = known[found[owner[known]] != values[known]]
    if clash.size:
        rows = np.flatnonzero(owner == owner[clash[-1]])
        raise InputError(
            f"{table.where(rows, column)}: one {unit} has several values "
            f"({listing(dict.fromkeys(map(repr, table.take(rows).text(column))))}). Give each {unit} one."
        )
    return found
