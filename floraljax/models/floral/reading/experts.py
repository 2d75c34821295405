"""The experts' range, and best guess, for cover in each land use and period."""

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.floral.reading.bounds import LOWER, UPPER, bound_column, proportions
from floraljax.models.floral.reading.columns import USUAL_HEADERS, land_use_column
from floraljax.models.floral.reading.periods import seasonal_key
from floraljax.models.floral.reading.units import columns_called
from floraljax.tables import Factor, RowGroups, Source, read_table
from floraljax.tables.names import merge_respellings, read_names

_BEST = ("best", "bestguess", "bestestimate", "mostlikely", "mode", "bestcover", "coverbest")
_EXPECTED = ("land_use", "period", "min_pct", "max_pct", "best_pct", "min", "max")


def read_experts(source: Source, encoding: str | None = None) -> pd.DataFrame:
    """Read `land_use, period, min_pct, max_pct, best_pct`; return `min, max, best` as proportions.

    Without a `land_use` column it is "all"; without a best guess, `best` is NaN.
    """
    table = read_table(source, expect=_EXPECTED, encoding=encoding, name="The experts' table")
    column = land_use_column(table)
    land_use = read_names(table, column) if column else Factor.constant("all", len(table))
    land_use = merge_respellings(land_use, "land use", [])
    period = merge_respellings(read_names(table, table.require(*USUAL_HEADERS["period"])), "period", [])
    period = period.ordered(sorted(period.levels, key=seasonal_key))
    columns = [bound_column(table, LOWER, "min_pct"), bound_column(table, UPPER, "max_pct")]
    if columns_called(table, _BEST):
        columns.append(bound_column(table, _BEST, "best_pct"))
    lower, upper, best = [*proportions(table, columns), np.full(len(table), np.nan)][:3]
    table.refuse(lower == upper, columns[1], "equals the minimum. Give a range, or delete the row.")
    outside = (best < lower) | (best > upper)
    table.refuse(outside, columns[-1], "lies outside the row's range. Correct it, or widen the range.")
    groups = RowGroups.by(land_use, period)
    repeated = groups.repeated()
    if repeated.any():
        row = repeated.argmax()
        raise InputError(
            f"{table.where(groups.rows_with(repeated))}: land use {land_use.at(row)!r} and period "
            f"{period.at(row)!r} have more than one range. Keep one row, such as the experts' consensus."
        )
    order = groups.first
    labels = {"land_use": land_use.take(order).array(), "period": period.take(order).array()}
    return pd.DataFrame({**labels, "min": lower[order], "max": upper[order], "best": best[order]})
