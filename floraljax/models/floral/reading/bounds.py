"""Columns of lower and upper bounds on cover, in the experts' table and in a table of cover classes."""

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading.units import columns_called, header_unit, rounded
from floraljax.tables import Floats, Table, quoted

LOWER = ("min", "minimum", "lower", "mincover", "covermin", "low", "from")
UPPER = ("max", "maximum", "upper", "maxcover", "covermax", "high", "to")


def bound_column(table: Table, names: tuple[str, ...], usual: str) -> str:
    """The one column with any of `names`, in whatever unit."""
    columns = columns_called(table, names)
    if len(columns) > 1:
        raise InputError(f"{table.name} has both {quoted(columns[0])} and {quoted(columns[1])}. Keep one.")
    return columns[0] if columns else table.require(usual)


def proportions(table: Table, columns: list[str]) -> list[Floats]:
    """The columns as proportions. The first two are bounds, which need a value on every row."""
    values = [table.numbers(column, blank_ok=column in columns[2:], small=True) for column in columns]
    signs = [table.percent_signs(column) for column in columns]
    unsigned = np.nan_to_num(np.where(signs, 0, values))
    units = {header_unit(table.heading(column)) for column in columns} - {None}
    common_unit = "percent" if unsigned.max() > 10 else None
    if len(units) == 1:
        common_unit = units.pop()
    result = []
    for column, numbers, signed, plain in zip(columns, values, signs, unsigned, strict=True):
        unit = header_unit(table.heading(column)) or common_unit
        if unit is None:
            remedy = f"Call the column {quoted(column + '_pct')} or {quoted(column + '_proportion')}."
            table.refuse(plain != 0, column, f"may be a percentage or a proportion. {remedy}")
        shares = np.where(signed | (unit == "percent"), rounded(numbers / 100), numbers) + 0.0
        table.refuse((shares < 0) | (shares > 1), column, "is not a cover from 0 to 100%. Correct it.")
        result.append(shares)
    table.refuse(result[0] > result[1], columns[0], f"is above {quoted(columns[1])}. Swap them.")
    return result
