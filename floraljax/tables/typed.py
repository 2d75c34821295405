"""DataFrames and Parquet files, whose cells have types, as text that loses nothing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from floraljax.errors import InputError
from floraljax.tables.grid import without_filler
from floraljax.tables.table import Table


def read_parquet(name: str, content: bytes) -> Table:
    import pyarrow.parquet as pq  # slow to import, and most files are CSV

    try:
        stored = pq.ParquetFile(pa.BufferReader(content)).read()
        stored.validate(full=True)
        frame = stored.to_pandas(types_mapper=pd.ArrowDtype)
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as Parquet ({error}). Save it again.") from None
    return read_frame(name, frame, np.arange(1, len(frame) + 1))


def read_frame(name: str, frame: pd.DataFrame, rows: np.ndarray | None = None) -> Table:
    """Named levels of the index are columns too. Rows go by the index if it numbers them, else from 0."""
    if rows is None:
        numbered = pd.api.types.is_integer_dtype(frame.index) and frame.index.name is None
        rows = np.asarray(frame.index) if numbered and frame.index.is_unique else np.arange(len(frame))
    levels = [level for level in frame.index.names if level is not None and level not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    columns = tuple(" ".join(map(str, c)) if isinstance(c, tuple) else str(c) for c in frame.columns)
    arrays = tuple(_text(column) for _, column in frame.items())
    return without_filler(Table(name, columns, arrays, rows))


def _text(column: pd.Series) -> pa.Array:
    try:
        array = pa.array(column, from_pandas=True)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        if pa.types.is_timestamp(array.type):
            array = pc.cast(pc.local_timestamp(array), pa.timestamp("s"), safe=False).cast(pa.string())
            array = pc.replace_substring(array, " 00:00:00", "")
        if isinstance(array.type, pa.BaseExtensionType):  # periods and intervals, which are stored as numbers
            return _text(column.astype(object).map(str, na_action="ignore"))
        return pc.cast(array, pa.large_string()).fill_null("")
    except (pa.ArrowException, OverflowError):  # a column of mixed or nested values
        texts = ["" if absent else str(value) for value, absent in zip(column, column.isna(), strict=True)]
        return pa.array(texts, pa.large_string())
