"""The one reader of users' tables, and the writer of ours.

    table = read_table(source, expect=["site", "cover"])

`source` is a local CSV, TSV, xlsx or Parquet file, or a DataFrame. `expect` holds names that the header
probably has; they pick the header's row, the separator and the worksheet. Every cell is kept as text.
A text file's encoding is detected, unless `encoding` names it.

    table.columns                         headers as written
    table.rows                            row numbers as a spreadsheet shows them (a DataFrame's own index)
    table.find("land_use", "habitat")     the first such column or None, whatever its case, spaces or `_`
    table.require("site", option="site")  the same, or an error that lists the columns
    table.heading(column)                 the header and its unit, if a row of units lies below the header
    table.refuse_merged(column)           an error if a value lies in a workbook's merged cell; labels may
    table.text(column)                    cells untouched, as an object array
    table.labels(column)                  cells trimmed; "007" and "NA" stay; a blank is an error
    table.coded(column)                   the same as (codes, sorted distinct labels): fast on long tables
    table.numbers(column)                 floats, from "0,5", "12 %" or "1,234.5"; NaN for a blank or "NA"
    table.missing(column)                 which cells are blank or "NA"
    table.percent_signs(column)           which cells have a % sign, or a percent format in a workbook
    table.take(mask)                      some of the rows, with their numbers
    table.frame()                         the whole table as text, to add to and write out again
    raise table.error(positions, column, "is negative. Correct it.")     names file, rows, column and value

`write_csv(frame, path)` writes atomically. Text that a spreadsheet would run as a formula gets a leading
apostrophe, which `read_table` takes off again.
"""

from floraljax.tables.cells import header_key
from floraljax.tables.factor import Factor, natural_key, natural_order
from floraljax.tables.reading import Source, read_table
from floraljax.tables.table import Table, counted, listing, option_name, quoted
from floraljax.tables.writing import write_csv

__all__ = [
    "Factor",
    "Source",
    "Table",
    "counted",
    "header_key",
    "listing",
    "natural_key",
    "natural_order",
    "option_name",
    "quoted",
    "read_table",
    "write_csv",
]
