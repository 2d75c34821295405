"""From the rows of a sheet to a table: find the header, and drop rows that hold no record."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import batched, chain, islice, pairwise, zip_longest
from statistics import median_high

import numpy as np
import pyarrow as pa

from floraljax.errors import InputError
from floraljax.tables import cells
from floraljax.tables.table import Table
from floraljax.tables.unit_row import without_unit_row

type Row = Sequence[str]

HEAD = 60  # rows searched for the header
MAX_COLUMNS = 16_384  # as many as a spreadsheet has
MAX_CELLS = 100_000_000
_BATCH = 500  # few enough rows alive at once that the garbage collector has little to visit


def _expected_in(row: Row, expected: Collection[str]) -> int:
    """How many of the `expected` header keys are in `row`."""
    keys = {cells.header_key(cell) for cell in row if cell[:1] not in "0123456789"}
    return len(keys.intersection(expected))


def find_header(head: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """The header's position among the first rows, and how many expected names it has."""
    counts = {position: sum(map(bool, map(str.strip, row))) for position, row in enumerate(head)}
    filled = [position for position, count in counts.items() if count]
    if not filled:
        return 0, 0
    usual = median_high(counts[position] for position in filled)
    full = [position for position in filled if 2 * counts[position] > usual]
    # The header comes no later than the first few rows that are as full as those of the data.
    last = [position for position in filled if counts[position] >= usual][:8][-1]
    scores = {position: _expected_in(head[position], expected) for position in filled if position <= last}
    best = max(scores, key=lambda position: (scores[position], scores[position] and counts[position]))
    if scores[best] > 1 or (scores[best] and best in full):
        return best, scores[best]
    # Without expected names, take the first full row or, if that holds numbers, the one above it.
    first = next(position for position in full if counts[position] >= usual)
    if first != full[0] and any(re.fullmatch(cells.NUMBER, cell.strip()) for cell in head[first]):
        return full[full.index(first) - 1], 0
    return first, 0


def from_rows(name: str, rows: Iterator[Row], expected: Collection[str], separator: str | None) -> Table:
    """The table under the header. Row numbers count every row of `rows`, from 1."""
    head = list(islice(rows, HEAD))
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"{name} is empty. It needs a header and then a row for each record.")
    position, _ = find_header(head, expected)
    header, body = list(head[position]), head[position + 1 :]
    if separator and _has_row_names(header, body):
        header.insert(0, "")
    arrays, lengths = _columns(name, chain(body, rows), len(header))
    columns = (*header, *[""] * (len(arrays) - len(header)))
    table = Table(name, columns, tuple(arrays), np.arange(len(lengths)) + position + 2, separator)
    if separator:
        _refuse_overflow(table, len(header), lengths)
    width = len(columns)
    while not columns[width - 1].strip() and cells.blank(arrays[width - 1]).all():
        width -= 1
    return without_filler(replace(table, columns=columns[:width], arrays=table.arrays[:width]))


def _refuse_overflow(table: Table, width: int, lengths: np.ndarray) -> None:
    """A separator inside a cell, such as a decimal comma, pushes the rest of its row to the right."""
    pushed = np.zeros(len(table), bool)
    for array in table.arrays[width:]:
        pushed |= ~cells.blank(array)
    # Where the last cell is empty, all that shows is one separator more than other rows have.
    if table.separator == "," and (lengths > width).any() and (lengths == width).any():
        digits = [cells.matches(array, "^[0-9]+%?$") for array in table.arrays]
        pushed |= (lengths > width) & np.any([left & right for left, right in pairwise(digits)], axis=0)
    if pushed.any():
        raise InputError(
            f"{table.where(pushed)}: more cells than the header's {width}. Put quotes round any cell that "
            f"holds {table.separator!r}, remove stray ones, or add the missing header."
        )


def without_filler(table: Table) -> Table:
    """`table` without empty rows, a row of units, and repeats of its header as left by joining files."""
    empty = np.ones(len(table), bool)
    repeat = np.full(len(table), len(table.columns) > 1)
    for column, array in zip(table.columns, table.arrays, strict=True):
        if empty.any():
            empty &= cells.blank(array)
        if repeat.any():
            repeat &= cells.among(array, (column.strip(cells.SPACES).lower(),))
    filler = empty | repeat
    if filler.all():
        raise InputError(
            f"{table.name} has no rows of data. It needs a header and then a row for each record."
        )
    return without_unit_row(table.take(~filler) if filler.any() else table)


def _has_row_names(header: Row, body: Sequence[Row]) -> bool:
    """Whether the header is one field short because each row starts with its name, as R writes tables."""
    body = [row for row in body if row]
    if not body or any(len(row) != len(header) + 1 for row in body) or not any(row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    numbered = names == [str(number + 1) for number in range(len(body))]
    # Otherwise the extra field may be the second half of a decimal comma: then the rest is not all numbers.
    matrix = all(re.fullmatch(f"{cells.NUMBER}|NA|", cell) for row in body for cell in row[1:])
    return numbered or (matrix and len(set(names)) == len(names))


def _columns(name: str, rows: Iterator[Row], width: int) -> tuple[list[pa.Array], np.ndarray]:
    """Rows turned into columns, short ones padded with blanks; and the length that each row had."""
    pieces: list[list[pa.Array]] = []
    lengths: list[int] = []
    for batch in batched(rows, _BATCH):
        columns = list(zip_longest(*batch, fillvalue=""))
        width = max(width, len(columns))
        if width > MAX_COLUMNS or width * len(lengths) > MAX_CELLS:
            raise InputError(
                f"{name} has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. "
                "Delete the columns that are not used, with any stray cells far to the right."
            )
        pieces += [[pa.repeat("", len(lengths)).cast(pa.large_string())] for _ in range(width - len(pieces))]
        for piece, column in zip_longest(pieces, columns, fillvalue=("",) * len(batch)):
            piece.append(pa.array(column, pa.large_string()))  # type: ignore[union-attr]
        lengths += map(len, batch)
    arrays = [pa.concat_arrays(pieces.pop(0)) for _ in range(len(pieces))]
    return arrays or [pa.array([], pa.large_string())] * width, np.array(lengths)
