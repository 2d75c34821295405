"""The wide layout, with a column for each visit, stacked into a row for each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from floraljax.errors import InputError
from floraljax.models.floral.reading.columns import USUAL_HEADERS
from floraljax.models.floral.reading.options import SheetOptions, option_values
from floraljax.models.floral.reading.units import OTHER_UNIT, UNIT_WORDS, header_unit
from floraljax.tables import Table, header_key, listing, option_name, quoted

_VISIT, _PERIOD = "visit (from the header)", "period (from the header)"
_VISIT_NUMBER = re.compile(r"(?:(?:^|[\W_]+|(?<=\d))(?:visit|v))?[\W_]*\d{1,2}$", re.IGNORECASE)
_SUMMARY = re.compile(r"[\W_](total|sum|mean|average|avg|median|sd|se|min|max)\W*$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class StackedTable(Table):
    """A table whose last column holds the cells of several; messages name the sheet's own columns."""

    def where(self, which: ArrayLike, column: str | None = None) -> str:
        if column not in (self.columns[-1], _VISIT, _PERIOD):
            return super().where(which, column)
        positions = np.arange(len(self))[np.atleast_1d(which)]
        headers = self.text(_VISIT)[positions]
        return super().where(positions[headers == headers[0]], headers[0])


def stack_visits(table: Table, options: SheetOptions) -> tuple[Table, SheetOptions]:
    """The long table, and the options that read it."""
    periods = _visit_columns(table, options["wide"])
    if "site" not in options:  # while the message can still list the sheet's own columns
        table.require(*USUAL_HEADERS["site"], option="site")
    _refuse_footnote(table)
    for column in periods:
        table.refuse_merged(column)
    units = {header_unit(table.heading(column)) for column in periods}
    if len(units - {None}) > 1:
        raise InputError(f"{table.name} has visits in percent and visits as proportions. Use one unit.")
    others = {match[0] for column in periods if (match := OTHER_UNIT.search(table.heading(column)))}
    cover = "cover of each visit" + "".join(f" ({unit})" for unit in units - {None} or sorted(others))
    added = {_VISIT: list(periods)}
    changes: dict[str, Any] = {"cover": cover, "date" if "cutoffs" in options else "visit": _VISIT}
    has_period = "period" in options or "cutoffs" in options or table.find(*USUAL_HEADERS["period"])
    if any(periods.values()) or not (has_period or len(option_values(options.get("period_names"))) == 1):
        if "cutoffs" in options or "period" in options:
            raise InputError(
                f"{option_name('wide')} names the periods, so leave out the other option that does."
            )
        added[_PERIOD] = _periods(table, periods)
        changes["period"] = _PERIOD

    # A date beside several visits belongs to none of them.
    dates = table.matching("|".join(map(header_key, USUAL_HEADERS["date"])))
    kept = table.without([*periods, *dates])
    which = np.repeat(np.arange(len(periods)), len(table))
    arrays = [pa.concat_arrays([array] * len(periods)) for array in kept.arrays]
    arrays += [pa.array(names, pa.large_string()).take(which) for names in added.values()]
    arrays.append(pa.concat_arrays([table.array(column) for column in periods]))
    columns, rows = (*kept.columns, *added, cover), np.tile(table.rows, len(periods))
    stacked = StackedTable(table.name, columns, tuple(arrays), rows, table.separator)
    return stacked, cast(SheetOptions, {**options, **changes})


def _refuse_footnote(table: Table) -> None:
    """A remark under the table would pass for a site whose visits are all blank."""
    if any(array[-1].as_py().strip() for array in table.arrays[1:]):
        return
    *names, last = table.arrays[0].to_pylist()
    if len(last.split()) > max([2, *(len(name.split()) for name in names)]) or not re.search(r"\w", last):
        raise table.error(len(table) - 1, table.columns[0], "looks like a footnote. Delete the row.")


def _visit_columns(table: Table, wide: object) -> dict[str, str | None]:
    """Each visit's column, with its period if the user gave one."""
    entries: list[tuple[str | None, str]] = []
    if isinstance(wide, Mapping):
        entries = [
            (str(period), name)
            for period, names in wide.items()
            for name in option_values(names, table.columns)
        ]
    else:
        for entry in option_values(wide, table.columns):
            period, _, name = ("", "", entry) if entry in table.columns else entry.rpartition("=")
            entries.append((period.strip() or None, name.strip()))
    periods: dict[str, str | None] = {}
    for period_name, name in entries:
        for column in _matching(table, name):
            if periods.setdefault(column, period_name) != period_name:
                raise InputError(
                    f"{option_name('wide')} puts column {quoted(column)} in two periods. Give it one."
                )
    if not periods:
        raise InputError(f"{option_name('wide')} needs the columns that hold the visits.")
    return periods


def _matching(table: Table, name: str) -> list[str]:
    if "*" not in name or name in table.columns:
        return [table.require(name, option="wide")]
    pattern = re.compile(".*".join(map(re.escape, re.split(r"\*+", name))), re.IGNORECASE | re.DOTALL)
    matched = [column for column in table.columns if pattern.fullmatch(column.strip())]
    if not matched:
        columns = listing(map(quoted, table.columns), most=20)
        raise InputError(f"{table.name} has no column like {name!r}. Its columns are {columns}.")
    summaries = [column for column in matched if _SUMMARY.search(column)]
    if 0 < len(summaries) < len(matched):
        raise InputError(
            f"{table.name}: {name!r} takes in column {quoted(summaries[0])}, which sums up the visits. "
            f"Delete it, or list the visits' columns in {option_name('wide')}."
        )
    return matched


def _periods(table: Table, named: dict[str, str | None]) -> list[str]:
    """The period of a column called `early_2` or `cover_pct_early_visit2` is `early`."""
    names = []
    for column, period in named.items():
        stem = re.sub("(?:floral|flower)?[ _]?cover", "", UNIT_WORDS.sub("", column), flags=re.IGNORECASE)
        names.append(period or _VISIT_NUMBER.sub("", stem.strip(" \n_.-()[]")).strip(" \n_.-()[]"))
    # round1, round2 may be two periods or two visits, and a date says nothing of its period.
    guessed = [name for name, period in zip(names, named.values(), strict=True) if period is None]
    if guessed and (len(set(names)) == 1 or not all(re.search(r"[^\W\d_]", name) for name in guessed)):
        raise InputError(
            f"{table.name}: the headers {listing(map(quoted, named))} do not tell the periods. Give them in "
            f"{option_name('wide')}, as PERIOD=COLUMN; or give {option_name('cutoffs')} if they are dates, "
            f"or one name in {option_name('period_names')} if there is one period."
        )
    return names
