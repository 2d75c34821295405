"""Putting mean cover into the cells of a pollinator model's table."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.floral.answers.estimate import Estimate, estimates
from floraljax.models.floral.answers.misfit import misfits
from floraljax.models.floral.exports import codes as coding
from floraljax.models.floral.exports.bloom import Bloom, bloom_fractions
from floraljax.models.floral.exports.targets import INVEST, POLL4POP, Seasons, Target, periods_by_season
from floraljax.models.floral.problem import FloralCover
from floraljax.results import Fit
from floraljax.results.summary import STATISTICS, describe
from floraljax.tables import Source, Table, header_key, listing, option_name, read_table

READ_AS_NUMBERS = "(floralresources|nesting).+index|florcov.+"


class ExportSheet(NamedTuple):
    """The `frame` to fill, the land use that goes in each of some `rows`, and the user's `table` if any."""

    frame: pd.DataFrame
    rows: dict[int, str]
    table: Table | None


def to_invest(
    fit: Fit[FloralCover],
    table: Source | None = None,
    *,
    codes: coding.Codes | None = None,
    seasons: Seasons | None = None,
    bloom: Bloom = 1.0,
    family: str | None = None,
) -> pd.DataFrame:
    """The biophysical table of InVEST Crop Pollination, with `floral_resources_<season>_index` filled in.

    The index, from 0 to 1, is mean cover times `bloom`, the fraction of the season that this cover lasts.

    table: your own table, of which a copy is returned with other cells as they were. By default a new one.
    codes: each land use's code or codes, as {"grassland": 3} or a table of `land_use, code`. Only these are
        exported. By default all are, into the rows that have their names.
    seasons: each period's season or seasons, as {"early": "spring"}. By default they go by name.
    bloom: one number, or numbers by period, land use or (land use, period).
    family: export this family's own answer. By default, mean cover is that of `averaged`.

    The result's `attrs["notes"]` says what was filled in and what was not.
    """
    return _export(fit, INVEST, table, codes, seasons, bloom, family)


def to_poll4pop(
    fit: Fit[FloralCover],
    table: Source | None = None,
    *,
    codes: coding.Codes | None = None,
    seasons: Seasons | None = None,
    family: str | None = None,
) -> pd.DataFrame:
    """poll4pop's table of floral cover, with `Flor_Cov_P<k>_b`, `_l` and `_u` filled in.

    They are mean cover and the ends of its 95% interval, from 0 to 100. Arguments are as for `to_invest`, but
    seasons are numbers, as in {"early": 1}. By default they go by order, if there is one for each period.
    """
    return _export(fit, POLL4POP, table, codes, seasons, 1.0, family)


def _export(
    fit: Fit[FloralCover],
    target: Target,
    source: Source | None,
    codes: coding.Codes | None,
    seasons: Seasons | None,
    bloom: Bloom,
    family: str | None,
) -> pd.DataFrame:
    if fit.problem.settings.prior_only:
        raise InputError("A fit of the prior alone ignores the survey, so it cannot be exported.")
    # Selecting a family may drop the land uses that never had flowers, which are the same in every family.
    chosen = {} if family is None else estimates(fit.sel(family=family))
    found = {name: chosen.get(name, one) for name, one in estimates(fit).items() if one.periods}
    sheet = _new(target, codes, list(found)) if source is None else _own(target, source, codes, list(found))
    exported = {name: found[name] for name in sheet.rows.values()}
    if failed := [name for name, one in exported.items() if not one.converged]:
        raise InputError(
            f"The fit of {listing(failed)} did not converge, so it cannot be exported. Fit again as the "
            f"diagnosis advises, or export only other land uses with {option_name('codes')}."
        )
    periods = [p for p in fit.problem.survey.periods if any(p in one.periods for one in found.values())]
    filling = periods_by_season(target, periods, target.seasons_in(sheet.table), seasons)
    lasting = bloom_fractions(bloom, [(name, season) for name in found for season in filling], filling)
    for season, period in filling.items():
        _fill(sheet, target, season, {
            name: target.scale * lasting[name, season] * describe(one.cover(period))
            for name, one in exported.items()
            if period in one.periods
        })  # fmt: skip
    notes = [
        *_doubts(fit if family is None else fit.sel(family=family), exported),
        *_done(target, exported, filling, lasting),
        *_gaps(target, sheet, found, filling),
    ]
    sheet.frame.attrs["notes"] = notes
    return sheet.frame


def _new(target: Target, codes: coding.Codes | None, land_uses: list[str]) -> ExportSheet:
    """No code is made up: a wrong one would put the cover on another part of the map."""
    if codes is None:
        own = map(coding.plain_code, land_uses)
        pairs = [
            (code if coding.is_whole(code) else None, name) for code, name in zip(own, land_uses, strict=True)
        ]
    else:
        pairs = list(coding.given_codes(codes, land_uses).items())
    frame = pd.DataFrame(pairs, columns=[target.code, target.land_use]).astype({target.code: "Int64"})
    return ExportSheet(frame, dict(enumerate(frame[target.land_use])), None)


def _own(target: Target, source: Source, codes: coding.Codes | None, land_uses: list[str]) -> ExportSheet:
    table = read_table(source, expect=(target.code, *coding.NAME_COLUMNS))
    column = table.require(target.code)
    owners = (
        coding.found_codes(table, column, land_uses)
        if codes is None
        else coding.given_codes(codes, land_uses)
    )
    rows = coding.rows_by_code(table, column, owners)
    if not isinstance(source, pd.DataFrame):
        return ExportSheet(_with_decimal_points(table), rows, table)
    # The reader passes over empty rows, and numbers the others by the index only if that is unique.
    numbered = pd.api.types.is_integer_dtype(source.index) and source.index.name is None
    places = source.index.get_indexer(table.rows) if numbered and source.index.is_unique else table.rows
    return ExportSheet(source.copy(), {places[row]: name for row, name in rows.items()}, table)


def _with_decimal_points(table: Table) -> pd.DataFrame:
    """Neither model reads decimal commas. Only the columns that they read change, all of small numbers."""
    frame = table.frame()
    for place, name in enumerate(table.columns):
        if re.fullmatch(READ_AS_NUMBERS, header_key(name)):
            frame.isetitem(place, frame.iloc[:, place].str.replace(",", "."))
    return frame


def _fill(sheet: ExportSheet, target: Target, season: str, values: Mapping[str, np.ndarray]) -> None:
    """`values` holds the `STATISTICS` of each land use that was surveyed in this season."""
    frame = sheet.frame
    for statistic, template in target.columns.items():
        name = template.format(season)
        name = (sheet.table is not None and sheet.table.find(name)) or name
        kept = frame[name] if name in frame else pd.Series(np.nan, frame.index)
        column = kept.to_numpy(float if pd.api.types.is_numeric_dtype(kept) else object, copy=True)
        for row, land_use in sheet.rows.items():
            if land_use in values:
                column[row] = float(f"{values[land_use][STATISTICS.index(statistic)]:.6g}")
        frame[name] = column


def _doubts(whole: Fit[FloralCover], exported: Mapping[str, Estimate]) -> Iterator[str]:
    fits = [one.fit for one in exported.values() if one.fit]
    if failed := [name for fit in fits for name in fit.unconverged]:
        yield f"NOT CONVERGED, and so left out of the average: {listing(failed)}."
    for fit in fits:
        yield from fit.doubts
    failed_checks = misfits(whole)
    for name in exported:
        yield from failed_checks.get(name, ())


def _done(
    target: Target,
    exported: Mapping[str, Estimate],
    filling: Mapping[str, str],
    lasting: Mapping[tuple[str, str], float],
) -> Iterator[str]:
    columns = listing(
        (f"{p} fills {target.columns['median'].format(s)}" for s, p in filling.items()), most=12
    )
    yield f"Exported the mean cover of {listing(exported)}, as its posterior median: {columns}."
    whole = [name for name in exported if any(lasting[name, season] == 1 for season in filling)]
    if target is INVEST and whole:
        yield f"Cover in {listing(whole)} is taken to last all season. If not, set {option_name('bloom')}."


def _gaps(
    target: Target, sheet: ExportSheet, found: Mapping[str, Estimate], filling: Mapping[str, str]
) -> Iterator[str]:
    exported = dict.fromkeys(sheet.rows.values())
    if left := [name for name in found if name not in exported]:
        yield f"Not exported, having no code: {listing(left)}."
    if left := list({p: 0 for name in exported for p in found[name].periods if p not in filling.values()}):
        yield f"Not exported, having no season: {listing(left)}."
    periods = dict.fromkeys(filling.values())
    if left := [f"{name} in {p}" for name in exported for p in periods if p not in found[name].periods]:
        yield f"Not surveyed, so left as it was or blank: {listing(left)}."
    if sheet.table is None:
        if sheet.frame[target.code].isna().any():
            yield f"{target.code} is blank. Fill it in with the map's codes, or set {option_name('codes')}."
        if target is INVEST:
            yield f"InVEST also needs nesting columns and all the map's codes: see {option_name('table')}."
        else:
            yield (
                "poll4pop needs a row for every code on the map, and reads a code without one as that "
                f"percent cover. Add the other codes, or fill in your full table with {option_name('table')}."
            )
    elif not target.seasons_in(sheet.table) and len(sheet.rows) < len(sheet.table):
        yield f"The new columns are blank in the table's other rows, and {target.name} needs them filled in."
