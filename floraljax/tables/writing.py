"""CSV files that are safe to open in a spreadsheet."""

import os
import re

import pandas as pd

from floraljax.files import replacing
from floraljax.tables.cells import FORMULA

_FORMULA = re.compile(FORMULA)


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str], *, float_format: str | None = None) -> None:
    """Write `frame`, without its index, as UTF-8, all at once or not at all. Numbers keep every digit."""
    safe = frame.copy(deep=False)
    for place, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            changed = {cell: text for cell in column.unique() if (text := _as_text(cell)) is not cell}
            if changed:
                safe.isetitem(place, [changed.get(cell, cell) for cell in column])
    header = [_as_text(str(column)) for column in frame.columns]
    with replacing(path) as scratch:
        safe.to_csv(scratch, header=header, index=False, lineterminator="\n", float_format=float_format)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
