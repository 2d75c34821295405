"""Visits whose rows carry two dates, because the work ran into the next day or a date was mistyped.

Each part of such a visit holds only some of its flowers, so taking the parts as visits lowers mean cover.
"""

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading.records import Records
from floraljax.tables import Factor, Mask, RowGroups, listing, option_name

_RARE = 0.1  # the share of visits that may follow another by a day, before that counts as the design


def whole_visits(records: Records) -> Factor:
    """Each row's visit label, which is the first day's where a visit goes on the next day.

    A second visit would list some of the same species or quadrats again, whereas a continued one does not.
    """
    columns, label = records.columns, records.visit
    if columns.visit or "wide" in records.options or records.days_if_legible is None:
        return label
    visits = RowGroups.by(records.site_periods.codes, label)
    first = visits.first
    next_day = np.diff(records.days[first]).astype(np.int64) == 1
    follows = np.append(False, next_day & (np.diff(records.site_periods.codes[first]) == 0))
    if not follows.any():
        return label
    rare = follows.sum() <= _RARE * len(follows)
    repeats = _repeats_previous(records, visits, [*columns.average_over, *columns.sum_over])
    new_quadrats = ~_repeats_previous(records, visits, columns.average_over)
    continues = follows & ~repeats & (rare | new_quadrats)
    # Under a divisor, species repeat within a visit too, since its transects have no names.
    unnamed_transects = "divide_by" in records.options and not columns.average_over
    doubtful = follows & ~continues & (~repeats | (rare and unnamed_transects))
    if doubtful.any():
        rows = visits.codes == doubtful.argmax()
        raise InputError(
            f"{records.table.where(rows)}: {records.describe(rows)} comes one day after another visit, and "
            "may be a part of it. If so, give both the same date, or number the visits in a column 'visit'. "
            f"If each day is a visit, give {option_name('visit', ','.join(columns.date))}."
        )
    if continues.any():
        shown = listing(f"{records.site.at(row)} on {label.at(row)}" for row in first[continues])
        records.notes.append(
            f"Rows that repeat nothing of the day before were joined to that day's visit: {shown}."
        )
    start = np.maximum.accumulate(np.where(continues, 0, np.arange(len(first))))
    return Factor.from_codes(label.codes[first[start]][visits.codes], label.levels)


def _repeats_previous(records: Records, visits: RowGroups, columns: list[str]) -> Mask:
    """For each visit, whether the one before it lists any of the same values of `columns`."""
    keys = [records.table.factor(column, blank_ok=True) for column in columns]
    item = RowGroups.by(np.zeros_like(visits.codes), *keys).codes
    # Sorted by item and then visit, an item that two successive visits list shows as a step of 1.
    listed = np.unique(item * (len(visits) + 1) + visits.codes)
    again = listed[1:][np.diff(listed) == 1] % (len(visits) + 1)
    return np.bincount(again, minlength=len(visits)) > 0
