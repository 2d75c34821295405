"""A row of units below the header, as in sheets from loggers and data repositories."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from floraljax.tables import cells
from floraljax.tables.table import Table

_MEASURE = (
    r"(?:[kcdmµ]?m(?:\^?-?[123]|[²³])?|ha|ft|[km]?g|m?l|s|sec|seconds|min|minutes|h|hours?|d|days?|years?"
    r"|met(?:er|re)s?|°\s?[cfnesw]?|deg(?:rees?)?\s?[cf]?|c|celsius|bft|beaufort|oktas?|ppm"
    r"|m ?a\.?s\.?l\.?|n|no\.?|#|counts?|number|ind\.?|individuals|hits|flowers|‰)"
)
_SHARE = r"(?:[^0-9<>]*(?:%|per ?cent(?:age)?|pct|pro[cz]ent|proportion|fraction)[^0-9]*)"
_DATE_OR_TIME = r"(?:[ymdhj]{2,4}(?:[-/.: ][ymdhsj]{1,4})+)"
_UNIT = re.compile(rf"{_MEASURE}(?:\s?(?:/|per| )\s?{_MEASURE})*", re.IGNORECASE)
# No record holds one of these, whereas a bare "m" or "h" may be a code for "male" or "heard".
_PLAINLY_A_UNIT = re.compile(
    rf"{_SHARE}|{_DATE_OR_TIME}|[(\[][^,;]*[^\W\d_][^,;]*[)\]]|[(\[]0-1(?:00)?[)\]]", re.I
)
_NO_UNIT = re.compile(
    r"[(\[]?(?:|[-\u2013\u2014]+|na|n/a|none|units?:?|unitless|text|string|name|id|code|label|category|factor|date)[)\]]?",
    re.IGNORECASE,
)
_SAMPLE = 200  # rows that show what a column holds


def without_unit_row(table: Table) -> Table:
    """`table` with its first row moved to `units`, if that row holds units and not a record."""
    first = [cells.label(array[0].as_py()) for array in table.arrays]
    if len(table) < 2 or not _holds_units(first, [array[1 : _SAMPLE + 1] for array in table.arrays]):
        return table
    # Files that were joined repeat their units as they do their header.
    repeats = np.all(
        [cells.among(array, (cell.lower(),)) for cell, array in zip(first, table.arrays, strict=True)], axis=0
    )
    repeats[0] = True
    return replace(table.take(~repeats), units=tuple(first))


def _holds_units(row: list[str], below: list[pa.Array]) -> bool:
    if len(row) > 1 and all(cell in ("", *cells.DASHES) for cell in row):
        return True  # no column has a unit
    if any(re.match(r"[<>+-]?\s?[.,]?[0-9]", cell) for cell in row):
        return False
    worded = [(cell, column) for cell, column in zip(row, below, strict=True) if not _NO_UNIT.fullmatch(cell)]
    if any(cells.among(column, (cell.lower(),)).any() for cell, column in worded):
        return False  # a label that other records have too
    above_numbers = [cell for cell, column in worded if _is_numeric(column)]
    if any(_PLAINLY_A_UNIT.fullmatch(cell) and cell[0] not in "([" for cell in above_numbers):
        return True
    known = [bool(_PLAINLY_A_UNIT.fullmatch(cell) or _UNIT.fullmatch(cell)) for cell, _ in worded]
    if all(known):
        return bool(above_numbers) or any("%" in cell for cell in row)
    # Beside a known unit and with no name in the first column, other words above numbers are units too.
    unnamed = bool(_NO_UNIT.fullmatch(row[0]))
    return unnamed and any(known) and len(above_numbers) == len(worded)


def _is_numeric(column: pa.Array) -> bool:
    """Whether most of the column's values are numbers, dates or classes such as <1."""
    values = column.filter(~cells.among(column, cells.MISSING))
    return 2 * int(cells.matches(values, r"^\s*[<>+-]?\s?[.,]?[0-9]").sum()) > len(values)
