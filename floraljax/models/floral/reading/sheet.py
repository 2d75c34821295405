"""Reading a survey, from the file to its visits."""

from typing import Unpack

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.floral.reading.columns import expected_names, find_columns
from floraljax.models.floral.reading.cover import CONVERSION, Cover, read_cover
from floraljax.models.floral.reading.land_uses import check_land_uses
from floraljax.models.floral.reading.merging import merge_rows
from floraljax.models.floral.reading.options import SheetOptions, check_options
from floraljax.models.floral.reading.places import read_places
from floraljax.models.floral.reading.pooling import refuse_treatments, refuse_unlike_groups
from floraljax.models.floral.reading.records import Records
from floraljax.models.floral.reading.survey import KINDS, Survey
from floraljax.models.floral.reading.unlisted import with_unlisted_visits
from floraljax.models.floral.reading.wide import stack_visits
from floraljax.tables import Factor, RowGroups, Source, counted, header_key, option_name, quoted, read_table


def read_survey(source: Source, **options: Unpack[SheetOptions]) -> Survey:
    """Read a file or DataFrame with `site, land_use, period, cover`, or a raw sheet that `options` describe.

    See `SheetOptions`. Whatever cannot be read in one way only raises an `InputError` that says what to give.
    """
    options = check_options(options)
    table = read_table(
        source,
        expect=expected_names(options),
        sheet=options.get("sheet"),
        encoding=options.get("encoding"),
        name="The survey",
    )
    if "wide" in options:
        table, options = stack_visits(table, options)
    records = Records(table, find_columns(table, options), options, [])
    _note_columns(records)
    labels = {"site": records.site, "land_use": records.land_use, "period": records.period}
    place = read_places(records)
    refuse_treatments(records)
    cover = read_cover(table, records.columns.cover, options, records.notes)
    visits, visit, cover = merge_rows(records, cover)
    check_land_uses(records, visit)
    labels |= {"visit": visit, "place": place}
    _note_years(records)
    cover = _at_most_full(records, visits, cover)
    if np.isnan(cover.lower).all():
        raise InputError(
            f"{table.name}: no visit has a value in column {quoted(records.columns.cover)}. Fill it in."
        )
    refuse_unlike_groups(records, visits, cover, place)
    columns = {name: column.take(visits.first).array() for name, column in labels.items()}
    bounds = {"lower": np.nan_to_num(cover.lower, nan=0.0), "upper": np.nan_to_num(cover.upper, nan=1.0)}
    frame = pd.DataFrame({**columns, "kind": _kinds(**bounds, graded=cover.graded).array(), **bounds})
    return Survey(with_unlisted_visits(records, frame), records.period.levels, tuple(records.notes))


def _note_columns(records: Records) -> None:
    if records.table.encoding and not records.table.encoding.lower().startswith(("ascii", "utf")):
        records.notes.append(f"The text was read as {records.table.encoding}.")
    land_use = next(iter(records.columns.land_use), None)
    for role, column in ("land_use", land_use), ("period", records.columns.period):
        if column and role not in records.options and header_key(column) != header_key(role):
            records.notes.append(f"The {role.replace('_', ' ')} was read from column {quoted(column)}.")


def _note_years(records: Records) -> None:
    if records.years is not None and records.site_periods.differing(records.years).any():
        records.notes.append(
            "Visits to a site in different years count as repeat visits. To take each site and year "
            f"as a site, as the paper does, give {records.site_option('year')}. Either way, the years of a "
            "site are one replicate."
        )


def _at_most_full(records: Records, visits: RowGroups, cover: Cover) -> Cover:
    over = cover.upper > 1
    if not over.any():
        return cover
    if not records.options.get("cap"):
        rows = over[visits.codes]
        largest = cover.upper[visits.codes[rows.argmax()]]
        count = int(over.sum()) - 1
        others = f", and above 100% in {counted(count, 'other visit')}" if count else ""
        raise InputError(
            f"{records.table.where(rows, records.columns.cover)}: cover is {100 * largest:.13g}% at "
            f"{records.describe(rows)}{others}. Correct the rows or {option_name('unit')}. {CONVERSION} "
            f"If flowers overlap, take such a visit as 100% with {option_name('cap')}."
        )
    records.notes.append(f"{counted(int(over.sum()), 'visit')} above 100% counted as 100%.")
    return Cover(np.minimum(cover.lower, 1), np.minimum(cover.upper, 1), cover.graded)


def _kinds(lower: np.ndarray, upper: np.ndarray, graded: np.ndarray) -> Factor:
    conditions = {
        "zero": upper == 0,
        "full": lower == 1,
        "exact": lower == upper,
        "missing": (lower == 0) & (upper == 1),
        "class": graded,
    }
    codes = np.select(list(conditions.values()), [KINDS.index(k) for k in conditions], KINDS.index("below"))
    return Factor(codes, KINDS)
