"""The site, land use, period and visit of each row of a sheet."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading import periods
from floraljax.models.floral.reading.columns import YEAR, Columns, year_column
from floraljax.models.floral.reading.dates import NO_YEAR, Days, read_dates, survey_years
from floraljax.models.floral.reading.labels import (
    Codes,
    Groups,
    Labels,
    Mask,
    column_groups,
    column_labels,
    joined,
    one_spelling,
)
from floraljax.models.floral.reading.options import SheetOptions
from floraljax.tables import Table, listing, option_name, quoted
from floraljax.tables.cells import NUMBER
from floraljax.tables.names import refuse_non_names, refuse_respellings


@dataclass(frozen=True, eq=False)
class Records:
    """A sheet's rows. Each property is worked out once, and may add to `notes`."""

    table: Table
    columns: Columns
    options: SheetOptions
    notes: list[str]

    @property
    def adds_up(self) -> bool:
        return bool(self.columns.sum_over or self.columns.average_over)

    @property
    def merges(self) -> bool:
        """Whether a visit may have several rows."""
        return self.adds_up or self.options.get("collapse", False)

    @cached_property
    def days(self) -> Days:
        if not self.columns.date:
            self.table.require("date", option="date")
        return read_dates(self.table, self.columns.date, self.options.get("date_order"))

    @cached_property
    def days_if_clear(self) -> Days | None:
        """Dates that only tell visits apart need not be legible."""
        try:
            return self.days if self.columns.date else None
        except InputError:
            return None

    @cached_property
    def site(self) -> Labels:
        return joined(self.table, self.parts(self.columns.site), "site")

    @cached_property
    def years(self) -> Codes | None:
        """Each row's survey year, from the date or a column of years; 0 where a row has none."""
        if self.days_if_clear is not None:
            years = survey_years(self.days_if_clear, self.options.get("year_starts", 1))
            if (years > NO_YEAR).any():
                return np.where(years > NO_YEAR, years, 0)
        column = year_column(self.table)
        if column is None:
            return None
        codes, names = self.table.coded(column, blank_ok=True)
        numbers = [re.search(f"{YEAR}|[0-9]{{1,2}}", name) for name in names]
        return np.array([int(number[0]) if number else 0 for number in numbers], np.intp)[codes]

    @cached_property
    def land_use(self) -> Labels:
        if not self.columns.land_use:
            labels = Labels.constant(self.options.get("land_use_name", "all").strip(), len(self.table))
        else:
            parts = [
                column_groups(self.table, column, "land use", self.notes) for column in self.columns.land_use
            ]
            labels = joined(self.table, parts, "land use")
        codes, names = labels.codes.copy(), list(labels.names)
        for key, land_use in self.options.get("site_land_use", {}).items():
            site, name = str(key).strip(), str(land_use).strip()
            if site not in self.site.names or not name:
                raise InputError(
                    f"{option_name('site_land_use')} needs a site and its land use, "
                    f"not {site!r} and {name!r}. The sites are {listing(map(quoted, self.site.names))}."
                )
            codes[self.site.codes == self.site.names.index(site)] = len(names)
            names.append(name)
            self.notes.append(f"Site {quoted(site)} was given the land use {quoted(name)}.")
        return one_spelling(Labels.of(codes, names), "land use", self.notes)

    @cached_property
    def period(self) -> Labels:
        if "cutoffs" in self.options:
            return periods.from_dates(self.table, self.days, self.options, self.notes)
        names = periods.period_names(self.options)
        if self.columns.period is not None:
            labels = column_groups(self.table, self.columns.period, "period", self.notes)
            if (unknown := self.table.missing(self.columns.period)).any():
                raise self.table.error(
                    unknown, self.columns.period, "names no period. Fill it in, or delete the row."
                )
            self._refuse_shifted(labels, self.columns.period)
            return periods.in_order(self.table, labels, names)
        if len(names) == 1:
            return Labels.constant(names[0], len(self.table))
        raise InputError(
            f"{self.table.name} has no column 'period'. Its columns are "
            f"{listing(map(quoted, self.table.columns), most=20)}. Name one with {option_name('period')}, "
            f"cut dates into periods with {option_name('cutoffs')}, or give one name in "
            f"{option_name('period_names')} if there is one period."
        )

    @cached_property
    def date(self) -> Labels:
        """Dates as labels, in ISO form where they are legible."""
        if self.days_if_clear is None:
            return self._identifier(self.columns.date)
        days, codes = np.unique(self.days_if_clear, return_inverse=True)
        return Labels.of(codes, [text.removeprefix(f"{NO_YEAR:04}-") for text in days.astype(str).tolist()])

    @cached_property
    def visit(self) -> Labels:
        """What tells a site's visits in one period apart; empty where nothing does."""
        return self._identifier(self.columns.visit) if self.columns.visit else self.date

    @cached_property
    def strata(self) -> Codes:
        """Each row's land use and period, as one code. Each stratum has its own mean cover."""
        return Groups.by(self.land_use.codes, self.period.codes).codes

    @cached_property
    def sites(self) -> Groups:
        """A site under two land uses counts in each."""
        return Groups.by(self.land_use.codes, self.site.codes)

    @cached_property
    def site_periods(self) -> Groups:
        return Groups.by(self.land_use.codes, self.site.codes, self.period.codes)

    def parts(self, columns: list[str | None]) -> list[Labels]:
        """The labels in the columns that together name a site or a place."""
        return [self._site_part(column) if column else self._year() for column in columns]

    def site_option(self, added: str) -> str:
        """The option that makes one more column a part of the site, for a message."""
        names = {column.casefold(): column for column in (added, *(c or "year" for c in self.columns.site))}
        last = names.pop(added.casefold())
        return option_name("site", ",".join([*names.values(), last]))

    def describe(self, rows: Mask) -> str:
        """The first of `rows` in words."""
        row = int(rows.argmax())
        visit = f", visit {quoted(self.visit.at(row))}" if self.visit.at(row) else ""
        return f"site {quoted(self.site.at(row))}, period {quoted(self.period.at(row))}{visit}"

    def _refuse_shifted(self, period: Labels, column: str) -> None:
        """A row that lacks a cell has its cover where its period should be, and would pass as not visited."""
        numeric = np.array([bool(re.fullmatch(NUMBER, name)) for name in period.names])
        if numeric.any() and not numeric.all():
            valued = np.bincount(period.codes, ~self.table.missing(self.columns.cover)) > 0
            if (shifted := (numeric & ~valued)[period.codes]).any():
                raise self.table.error(
                    shifted, column, "is no period, and cover is blank. Add the missing cell."
                )

    def _identifier(self, columns: list[str]) -> Labels:
        """A visit that was not made may have no number or date, unless rows are merged by it."""
        if not columns:
            return Labels.constant("", len(self.table))
        parts = [Labels.of(*self.table.coded(column, blank_ok=True)) for column in columns]
        labels = joined(self.table, parts, "visit")
        unknown = np.zeros(len(self.table), bool)
        for column, part in zip(columns, parts, strict=True):
            gaps = self.table.missing(column)
            known = np.flatnonzero(~gaps)
            refuse_non_names(self.table.take(known), column, Labels.of(*part.take(known)))
            unknown |= gaps
            if self.merges and unknown.any():
                raise self.table.error(unknown, column, "does not tell the row's visit. Fill it in.")
        if not unknown.any():
            return labels
        return Labels.of(np.where(unknown, len(labels.names), labels.codes), [*labels.names, ""])

    def _site_part(self, column: str) -> Labels:
        labels = column_labels(self.table, column)
        refuse_respellings(self.table, column, labels)
        return labels

    def _year(self) -> Labels:
        years = survey_years(self.days, periods.first_month(self.table, self.days, self.options))
        if (years <= NO_YEAR).any():
            raise self.table.error(years <= NO_YEAR, self.columns.date[0], "has no year. Add it.")
        distinct, codes = np.unique(years, return_inverse=True)
        return Labels(codes, [str(year) for year in distinct])
