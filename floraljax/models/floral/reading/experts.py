"""The experts' range, and best guess, for cover in each land use and period."""

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.floral.reading.bounds import LOWER, UPPER, bound_column, proportions
from floraljax.models.floral.reading.columns import USUAL, land_use_column
from floraljax.models.floral.reading.labels import Groups, Labels, column_labels, one_spelling
from floraljax.models.floral.reading.periods import seasonal
from floraljax.models.floral.reading.units import columns_called
from floraljax.tables import Source, read_table

_BEST = ("best", "bestguess", "bestestimate", "mostlikely", "mode", "bestcover", "coverbest")
_EXPECTED = ("land_use", "period", "min_pct", "max_pct", "best_pct", "min", "max")


def read_experts(source: Source, encoding: str | None = None) -> pd.DataFrame:
    """Read `land_use, period, min_pct, max_pct, best_pct`; return `min, max, best` as proportions.

    Without a `land_use` column it is "all"; without a best guess, `best` is NaN.
    """
    table = read_table(source, expect=_EXPECTED, encoding=encoding, name="The experts' table")
    column = land_use_column(table)
    land_use = column_labels(table, column) if column else Labels.constant("all", len(table))
    land_use = one_spelling(land_use, "land use", [])
    period = one_spelling(column_labels(table, table.require(*USUAL["period"])), "period", [])
    period = Labels.of(*period, key=seasonal)
    columns = [bound_column(table, LOWER, "min_pct"), bound_column(table, UPPER, "max_pct")]
    if columns_called(table, _BEST):
        columns.append(bound_column(table, _BEST, "best_pct"))
    least, most, best = [*proportions(table, columns), np.full(len(table), np.nan)][:3]
    if (least == most).any():
        raise table.error(least == most, columns[1], "equals the minimum. Give a range, or delete the row.")
    outside = (best < least) | (best > most)
    if outside.any():
        raise table.error(
            outside, columns[2], "lies outside the row's range. Correct it, or widen the range."
        )
    groups = Groups.by(land_use.codes, period.codes)
    repeated = groups.sizes()[groups.codes] > 1
    if repeated.any():
        row = int(repeated.argmax())
        raise InputError(
            f"{table.where(groups.rows_with(repeated))}: land use {land_use.at(row)!r} and period "
            f"{period.at(row)!r} have more than one range. Keep one row, such as the experts' consensus."
        )
    order = groups.first
    labels = {"land_use": land_use.take(order).array(), "period": period.take(order).array()}
    return pd.DataFrame({**labels, "min": least[order], "max": most[order], "best": best[order]})
