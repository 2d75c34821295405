"""From the rows of a sheet to a table: find the header, and drop what only serves the eye."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import batched, chain, islice, zip_longest
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floraljax.errors import InputError
from floraljax.tables import cells
from floraljax.tables.table import Table, quoted

type Row = Sequence[str]

HEAD = 60  # rows searched for the header
MAX_COLUMNS = 16_384  # as many as a spreadsheet has
_BATCH = 500  # few enough rows alive at once that the garbage collector has little to visit


def hits(row: Row, expected: Collection[str]) -> int:
    """How many of the `expected` header keys are in `row`."""
    return len(
        {cells.header_key(cell) for cell in row if cell[:1] not in "0123456789"}.intersection(expected)
    )


def find_header(head: Sequence[Row], expected: Collection[str]) -> tuple[int, int]:
    """The header's place among the first rows, and how many expected names it has."""
    counts = {place: sum(map(bool, map(str.strip, row))) for place, row in enumerate(head)}
    filled = [place for place, count in counts.items() if count]
    if not filled:
        return 0, 0
    usual = median_high(counts[place] for place in filled)
    full = [place for place in filled if 2 * counts[place] > usual]
    # The header comes no later than the first few rows that are as full as those of the data.
    last = [place for place in filled if counts[place] >= usual][:8][-1]
    scores = {place: hits(head[place], expected) for place in filled if place <= last}
    best = max(scores, key=lambda place: (scores[place], scores[place] and counts[place]))
    if scores[best] > 1 or (scores[best] and best in full):
        return best, scores[best]
    first = next(place for place in full if counts[place] >= usual)
    if first != full[0] and any(re.fullmatch(cells.NUMBER, cell.strip()) for cell in head[first]):
        return full[full.index(first) - 1], 0
    return first, 0


def from_rows(name: str, rows: Iterator[Row], expected: Collection[str], separator: str | None) -> Table:
    """The table under the header. Row numbers count every row of `rows`, from 1."""
    head = list(islice(rows, HEAD))
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"{name} is empty. It needs a header and then a row for each record.")
    place, _ = find_header(head, expected)
    header, body = list(head[place]), head[place + 1 :]
    if separator and _has_row_names(header, body):
        header.insert(0, "")
    arrays = _columns(name, chain(body, rows), len(header))
    numbers = np.arange(len(arrays[0])) + place + 2
    named = max(position for position, cell in enumerate(header) if cell.strip()) + 1
    # Only in a comma-separated file can a decimal comma or a comma in a label push cells past the header.
    allowed = len(header) if separator else len(arrays)
    for position in reversed(range(named, len(arrays))):
        used = np.flatnonzero(~blank(arrays[position]))
        if len(used) and position >= allowed:
            raise InputError(
                f"{name}, row {numbers[used[0]]}: {quoted(arrays[position][used[0]].as_py())} lies beyond "
                f"the header's {len(header)} columns. Put quotes round any cell that holds {separator!r}, "
                "or add the missing header."
            )
        if not len(used) and position == len(arrays) - 1:
            arrays.pop()
    header = (header + [""] * len(arrays))[: len(arrays)]
    return without_filler(Table(name, tuple(header), tuple(arrays), numbers, separator))


def blank(array: pa.Array) -> np.ndarray:
    return pc.binary_length(cells.trimmed(array)).to_numpy() == 0


def without_filler(table: Table) -> Table:
    """`table` without empty rows and repeats of its header, as left by joining files."""
    empty = np.ones(len(table), bool)
    repeat = np.full(len(table), len(table.columns) > 1)
    for column, array in zip(table.columns, table.arrays, strict=True):
        if empty.any():
            empty &= blank(array)
        if repeat.any():
            repeat &= cells.among(array, (column.strip(cells.SPACES).lower(),))
    filler = empty | repeat
    if filler.all():
        raise InputError(
            f"{table.name} has no rows of data. It needs a header and then a row for each record."
        )
    return table.take(~filler) if filler.any() else table


def _has_row_names(header: Row, body: Sequence[Row]) -> bool:
    """Whether the header is one field short because each row starts with its name, as R writes tables."""
    body = [row for row in body if row]
    if not body or any(len(row) != len(header) + 1 for row in body) or not any(row[-1] for row in body):
        return False
    names = [row[0] for row in body]
    counted = names == [str(number + 1) for number in range(len(body))]
    # Otherwise the extra field may be the second half of a decimal comma: then the rest is not all numbers.
    matrix = all(re.fullmatch(f"{cells.NUMBER}|NA|", cell) for row in body for cell in row[1:])
    return counted or (matrix and len(set(names)) == len(names))


def _columns(name: str, rows: Iterator[Row], width: int) -> list[pa.Array]:
    """Rows turned into columns, short ones padded with blanks."""
    pieces: list[list[pa.Array]] = []
    done = 0
    for batch in batched(rows, _BATCH):
        columns = list(zip_longest(*batch, fillvalue=""))
        width = max(width, len(columns))
        if width > MAX_COLUMNS:
            raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns. Give it a row for each record.")
        pieces += [[pa.repeat("", done).cast(pa.large_string())] for _ in range(width - len(pieces))]
        for piece, column in zip_longest(pieces, columns, fillvalue=("",) * len(batch)):
            piece.append(pa.array(column, pa.large_string()))  # type: ignore[union-attr]
        done += len(batch)
    return [pa.concat_arrays(piece) for piece in pieces] or [pa.array([], pa.large_string())] * width
