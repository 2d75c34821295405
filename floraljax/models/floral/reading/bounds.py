"""Small tables of bounds on cover, which the experts and cover classes both are."""

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading.units import Floats, columns_called, header_unit, rounded
from floraljax.tables import Table, quoted

LOWER = ("min", "minimum", "lower", "mincover", "covermin", "low", "from")
UPPER = ("max", "maximum", "upper", "maxcover", "covermax", "high", "to")


def bound_column(table: Table, names: tuple[str, ...], usual: str) -> str:
    """The one column with any of `names`, in whatever unit."""
    found = columns_called(table, names)
    if len(found) > 1:
        raise InputError(f"{table.name} has both {quoted(found[0])} and {quoted(found[1])}. Keep one.")
    return found[0] if found else table.require(usual)


def proportions(table: Table, columns: list[str]) -> list[Floats]:
    """The columns as proportions. The first two are bounds, which need a value on every row."""
    values = [table.numbers(column, blank_ok=place > 1, small=True) for place, column in enumerate(columns)]
    signs = [table.percent_signs(column) for column in columns]
    unsigned = np.nan_to_num(np.where(signs, 0, values))
    units = {header_unit(table.heading(column)) for column in columns} - {None}
    shared = units.pop() if len(units) == 1 else "percent" if unsigned.max() > 10 else None
    result = []
    for column, numbers, signed, plain in zip(columns, values, signs, unsigned, strict=True):
        unit = header_unit(table.heading(column)) or shared
        if unit is None and plain.any():
            remedy = f"Call the column {quoted(column + '_pct')} or {quoted(column + '_proportion')}."
            raise table.error(plain != 0, column, f"may be a percentage or a proportion. {remedy}")
        shares = np.where(signed | (unit == "percent"), rounded(numbers / 100), numbers) + 0.0
        outside = (shares < 0) | (shares > 1)
        if outside.any():
            raise table.error(outside, column, "is not a cover from 0 to 100%. Correct it.")
        result.append(shares)
    if (result[0] > result[1]).any():
        raise table.error(result[0] > result[1], columns[0], f"is above {quoted(columns[1])}. Swap them.")
    return result
