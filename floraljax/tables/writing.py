"""CSV files that are safe to open in a spreadsheet."""

import os
import re

import pandas as pd

from floraljax.files import replacing
from floraljax.tables.cells import FORMULA

_FORMULA = re.compile(FORMULA)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], *, float_format: str | None = None) -> None:
    """Write `frame`, without its index, as UTF-8, all at once or not at all. Numbers keep every digit.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read_table` takes off.
    """
    safe = frame.copy(deep=False)
    header = [_as_text(str(column)) for column in frame.columns]
    texts = list(header)
    for position, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            distinct = [cell for cell in column.unique() if isinstance(cell, str)]
            changed = {cell: _as_text(cell) for cell in distinct if _FORMULA.match(cell)}
            if changed:
                safe.isetitem(position, [changed.get(cell, cell) for cell in column])
            texts += distinct
    # A carriage return in a cell is put in quotes only if lines end with one.
    ending = "\r\n" if any("\r" in text for text in texts) else "\n"
    with replacing(path) as scratch:
        safe.to_csv(scratch, header=header, index=False, lineterminator=ending, float_format=float_format)


def _as_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell
