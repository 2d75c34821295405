"""From rows to visits: repeats refused or collapsed, species summed, quadrats averaged."""

import re

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading.columns import YEAR_WORDS, is_time_column
from floraljax.models.floral.reading.cover import Cover
from floraljax.models.floral.reading.labels import Codes, Groups, Labels, Mask
from floraljax.models.floral.reading.records import Records
from floraljax.models.floral.reading.split_visits import whole_visits
from floraljax.models.floral.reading.units import Floats, rounded
from floraljax.models.floral.reading.unlisted import NEGLIGIBLE, empty_quadrats
from floraljax.tables import counted, header_key, listing, option_name, quoted
from floraljax.tables.cells import TOTALS, among, matches

# The first three match header keys.
_SPECIES = "(plant|flower|floral)?(species|spp?|taxon)(name|code|id)?|plant"
_SPECIES += "|(plant|scientific|latin|common)name"
_PLOTS = "(quad(rat|rant)?|transect|subplot|subsample)(id|no|nr|num|number)?"
_OCCASIONS = f"(survey|sampling)?({YEAR_WORDS}|round|visit)"
_TOTALS = r"(?i)^\s*(total\b|all (species|flowers)\s*$)"
_NOT_PLANTS = ("bare", "bare ground", "bare soil", "bare rock", "soil", "rock", "stones", "litter", "water")
_LONGEST_VISIT = 7  # days
_NO_COINCIDENCE = 6  # sites and periods whose rows all agree
_ADD_UP = (
    f"If they are species, name their column with {option_name('sum_over')}; if quadrats or subplots, with "
    f"{option_name('average_over')}; if land uses or treatments, with {option_name('land_use')}. If they are "
    f"copies, give {option_name('collapse')}"
)


def merge(records: Records, cover: Cover) -> tuple[Groups, Labels, Cover]:
    """The rows of each visit, each row's visit label, and each visit's cover."""
    if records.adds_up:
        label = whole_visits(records)
    else:
        label = records.visit if records.merges else _numbered(records, cover)
    visits = Groups.by(records.site_periods.codes, label.codes)
    if records.merges:
        _refuse_long_visits(records, visits)
        label = Labels.of(label.codes, [name or "1" for name in label.names])
    else:
        _refuse_repeats(records, visits)
        if not records.columns.visit and not records.columns.date:
            _refuse_unnamed_repeats(records, cover)
    if records.adds_up:
        return visits, label, _add_up(records, visits, cover)
    if records.merges:
        _refuse_disagreement(records, visits, cover)
        copies = len(visits.codes) - len(visits.first)
        records.notes.append(f"{counted(copies, 'repeated row')} of the same visit and cover collapsed.")
    graded = np.bincount(visits.codes, cover.graded) > 0
    return visits, label, cover.take(visits.first)._replace(graded=graded)


def _numbered(records: Records, cover: Cover) -> Labels:
    """Visits without a label are numbered by their cover, since the order of rows must not matter."""
    label = records.visit
    if label.names[0]:
        return label
    rows = np.flatnonzero(label.codes == 0)
    groups = records.site_periods.codes[rows]
    order = np.lexsort((cover.graded[rows], cover.upper[rows], cover.lower[rows], groups))
    numbers = np.arange(len(rows)) - np.searchsorted(groups[order], groups[order])
    codes = label.codes.copy()
    codes[rows[order]] = len(label.names) + numbers
    prefix = "unnamed " if len(label.names) > 1 else ""
    return Labels.of(codes, [*label.names, *(f"{prefix}{n + 1}" for n in range(numbers.max() + 1))])


def _refuse_repeats(records: Records, visits: Groups) -> None:
    columns = records.columns
    _refuse_repeat(records, visits, columns.visit or columns.date, "")
    if columns.visit and columns.date and "visit" not in records.options:
        undated = (records.date.codes == 0) & (records.date.names[0] == "")
        apart = np.where(undated, visits.codes + 1, 0)  # rows without a date repeat none
        same_day = Groups.by(records.site_periods.codes, records.date.codes, apart)
        _refuse_repeat(records, same_day, columns.date, f"; if two visits on one day, {option_name('visit')}")


def _refuse_unnamed_repeats(records: Records, cover: Cover) -> None:
    """With no visit or date, rows are visits, unless they are plainly species, quadrats or copies."""
    table, groups = records.table, records.site_periods
    remedy = (
        f"{_ADD_UP}. {_separate_plots(records)} "
        f"If they are visits, number them in a column 'visit', or name one with {option_name('visit')}."
    )
    for column, rows in _varying(records, groups, f"{_SPECIES}|{_PLOTS}|plot(id|no|nr|number)?"):
        raise InputError(
            f"{table.where(rows, column)}: {records.describe(rows)} has a row for each {quoted(column)}. "
            f"{remedy}"
        )
    repeated = (groups.sizes() > 1) & (cover.upper[groups.first] > 0)
    agree = not (groups.differing(cover.lower) | groups.differing(cover.upper)).any()
    if agree and repeated.sum() >= _NO_COINCIDENCE and np.ptp(cover.upper[groups.first][repeated]) > 0:
        rows = groups.rows_with(repeated[groups.codes])
        raise InputError(
            f"{table.where(rows, records.columns.cover)}: the rows of {records.describe(rows)} have the same "
            f"cover, as have those of every other site and period. {remedy}"
        )
    _refuse_pasted_twice(records, cover)


def _refuse_pasted_twice(records: Records, cover: Cover) -> None:
    values = (np.unique(bound, return_inverse=True)[1] for bound in (cover.lower, cover.upper))
    alike = Groups.by(records.site_periods.codes, *values)
    sites = records.site_periods.codes[cover.upper > 0]
    varied = len(np.unique(cover.upper[alike.first])) > 2
    if varied and not (alike.sizes() % 2).any() and len(np.unique(sites)) >= _NO_COINCIDENCE:
        raise InputError(
            f"{records.table.where(alike.codes == alike.codes[0])}: these rows are the same, and every other "
            f"row has a twin too, as if the table were there twice. Delete the copy or, if they are "
            "visits, number them in a column 'visit'."
        )


def _refuse_repeat(records: Records, groups: Groups, columns: list[str], more: str) -> None:
    if len(groups.first) < len(groups.codes):
        rows = groups.rows_with(groups.sizes()[groups.codes] > 1)
        raise InputError(
            f"{records.table.where(rows, columns[-1] if columns else None)}: one visit "
            f"({records.describe(rows)}) is repeated. {_ADD_UP}; if different years, "
            f"{records.site_option('year')}{more}. {_separate_plots(records)}"
        )


def _separate_plots(records: Records) -> str:
    """Plots of one site become sites of their own, but remain one replicate."""
    place = ",".join(column for column in records.columns.site if column and not is_time_column(column))
    return (
        f"If they are separate plots, give their column in {records.site_option('COLUMN')}, "
        f"with {option_name('place', place or None)}."
    )


def _varying(records: Records, groups: Groups, keys: str) -> list[tuple[str, Mask]]:
    """The columns whose header keys match and that vary within a group, each with such a group's rows."""
    columns = [column for column in records.table.columns if re.fullmatch(keys, header_key(column))]
    differing = {
        column: groups.differing(records.table.coded(column, blank_ok=True)[0]) for column in columns
    }
    return [(column, groups.rows_with(rows)) for column, rows in differing.items() if rows.any()]


def _refuse_long_visits(records: Records, visits: Groups) -> None:
    """Rows of different rounds, weeks or years that share a visit's label must not be merged."""
    found = _varying(records, visits, _OCCASIONS)
    if records.columns.visit and records.columns.date:
        days = records.days.astype(np.int64)
        start = np.full(len(visits.first), days.max())
        np.minimum.at(start, visits.codes, days)
        late = days - start[visits.codes] > _LONGEST_VISIT
        found += [(records.columns.date[0], visits.rows_with(late))] if late.any() else []
    for column, rows in found:
        raise InputError(
            f"{records.table.where(rows, column)}: one visit ({records.describe(rows)}) "
            f"would merge rows of different occasions. Correct this column; or, for different years, give "
            f"{records.site_option('year')}; or name what tells the visits apart with {option_name('visit')}."
        )


def _refuse_disagreement(records: Records, groups: Groups, cover: Cover) -> None:
    differing = groups.differing(cover.lower) | groups.differing(cover.upper)
    if differing.any():
        rows = groups.rows_with(differing)
        values = listing(map(quoted, sorted(set(records.table.text(records.columns.cover)[rows]))))
        raise InputError(
            f"{records.table.where(rows, records.columns.cover)}: the rows of one visit "
            f"({records.describe(rows)}) disagree: {values}. Correct them, or name what tells them apart "
            f"with {option_name('visit')} or {option_name('sum_over')}."
        )


def _add_up(records: Records, visits: Groups, cover: Cover) -> Cover:
    """Sum within each quadrat, then average over the quadrats whose sum is known. Bounds add as values do."""
    columns, table = records.columns, records.table
    _refuse_swapped_options(records)
    for column in (*columns.sum_over, *columns.average_over):
        totals = among(table.array(column), TOTALS) | matches(table.array(column), _TOTALS)
        if totals.any() and not totals.all():
            raise table.error(
                totals, column, "looks like a row of totals, which would count twice. Delete it."
            )
        if (ground := among(table.array(column), _NOT_PLANTS) & (cover.upper > 0)).any():
            raise table.error(ground, column, "is no flower, but would be added to them. Delete its rows.")
    plots = Groups.by(visits.codes, *(table.coded(column)[0] for column in columns.average_over))
    parts = Groups.by(plots.codes, *(table.coded(column, blank_ok=True)[0] for column in columns.sum_over))
    rows = _terms(records, plots, parts, cover)
    visit_of_plot = visits.codes[plots.first]
    sums = [_sum(plots.codes[rows], bound[rows]) for bound in (cover.lower, cover.upper)]
    known = ~np.isnan(sums[0])
    counts = np.bincount(visit_of_plot, known)
    if columns.average_over:
        counts += empty_quadrats(records, visits, visit_of_plot, sums[1])
    with np.errstate(invalid="ignore"):
        # Fewer digits than a float has, so that parts which add up to 100% give exactly that.
        lower, upper = (rounded(_sum(visit_of_plot, np.where(known, s, 0)) / counts, 13) for s in sums)
    _explain(records, visits, lower < upper)
    graded = (np.bincount(visits.codes, cover.graded) > 0) | (lower > 0)
    return Cover(lower, np.maximum(lower, np.minimum(upper, 1)), graded)


def _refuse_swapped_options(records: Records) -> None:
    """A sum over quadrats is too high by their number, and an average over species too low by theirs."""
    for column in records.columns.sum_over:
        if re.fullmatch(_PLOTS, header_key(column)) and "divide_by" not in records.options:
            raise InputError(
                f"{records.table.name}: a sum over {quoted(column)} grows with their number. Name the column "
                f"with {option_name('average_over')} instead, or give their number with "
                f"{option_name('divide_by')}, which is 1 for a plain sum."
            )
    for column in records.columns.average_over:
        if re.fullmatch(_SPECIES, header_key(column)):
            raise InputError(
                f"{records.table.name}: an average over {quoted(column)} is the cover of one species, not of "
                f"all flowers. Name the column with {option_name('sum_over')} instead."
            )


def _sum(codes: Codes, values: Floats) -> Floats:
    """Sums by code, from the smallest term up, so that the order of rows cannot change the last digit."""
    order = np.argsort(values)
    return np.bincount(codes[order], values[order])


def _terms(records: Records, plots: Groups, parts: Groups, cover: Cover) -> Codes:
    """The rows to add up. A sum that may run over several quadrats by mistake is refused."""
    table, columns, options = records.table, records.columns, records.options
    if options.get("collapse"):
        _refuse_disagreement(records, parts, cover)
        records.notes.append(
            f"{counted(len(table) - len(parts.first), 'repeated row')} collapsed before adding."
        )
        return parts.first
    repeated = parts.sizes()[parts.codes] > 1
    if not columns.sum_over:
        _refuse_repeat(records, parts, columns.average_over, "")
    elif "divide_by" not in options:
        suspects = [found for found in _varying(records, plots, _PLOTS) if found[0] not in columns.sum_over]
        if len(np.unique(plots.codes[repeated])) > len(plots.first) / 10:
            suspects.append((columns.sum_over[0], parts.rows_with(repeated)))
        for column, rows in suspects:
            raise InputError(
                f"{table.where(rows, column)}: the sum for {records.describe(rows)} seems to run over "
                f"several quadrats or transects. Name their column with {option_name('average_over')}, "
                f"or their number with {option_name('divide_by')}, which is 1 for a plain sum. "
                f"If the rows are copies, give {option_name('collapse')}."
            )
    if repeated.any():
        _refuse_copies(records, parts, cover)
        records.notes.append(
            f"{counted(len(table) - len(parts.first), 'row')} with the same {listing(columns.sum_over)} "
            "as another row of the sum counted too."
        )
    return np.arange(len(table))


def _refuse_copies(records: Records, parts: Groups, cover: Cover) -> None:
    """Terms of a sum with the same species and cover may be two patches, or one row entered twice."""
    alike = Groups.by(parts.codes, np.unique(cover.upper, return_inverse=True)[1])
    values = np.nan_to_num(cover.upper)
    if "divide_by" in records.options:  # unnamed transects may agree by chance, but not throughout
        copied = not (alike.sizes() % 2).any() and int((values[alike.first] > 0).sum()) >= _NO_COINCIDENCE
        remedy = "Delete the copy of the table."
    else:
        strata = records.strata
        once = np.bincount(strata[alike.first], values[alike.first])
        copied = bool((once < (1 - NEGLIGIBLE) * np.bincount(strata, values)).any())
        remedy = (
            f"If they are copies, delete them or give {option_name('collapse')}. If each counts, give "
            f"{option_name('divide_by', '1')}."
        )
    if copied:
        rows = alike.rows_with((alike.sizes()[alike.codes] > 1) & (values > 0))
        raise InputError(
            f"{records.table.where(rows)}: these rows of the sum for {records.describe(rows)} are the same, "
            f"and would count twice. {remedy}"
        )


def _explain(records: Records, visits: Groups, inexact: Mask) -> None:
    columns, notes = records.columns, records.notes
    verbs = {"summed": columns.sum_over, "averaged": columns.average_over}
    steps = [f"{verb} over {listing(names)}" for verb, names in verbs.items() if names]
    made = f"{counted(len(visits.codes), 'row')} made {counted(len(visits.first), 'visit')}"
    notes.append(f"{made}: cover was {', then '.join(steps)}.")
    if inexact.any():
        notes.append(
            f"In {counted(int(inexact.sum()), 'visit')}, lower and upper bounds were added up apart."
        )
