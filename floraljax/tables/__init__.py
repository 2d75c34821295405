"""The one reader of users' tables, and the writer of ours.

    table = read_table(source, expect=["site", "cover"])
    site = table.factor(table.require("site"))
    cover = table.numbers(table.require("cover"))
    table.refuse(cover < 0, "cover", "is negative. Correct it.")  # names the file, rows, column and value

A `Table` keeps every cell as text. `names` reads columns of names, and `dates` reads dates.
"""

from floraljax.tables.cells import Codes, Floats, Mask, header_key
from floraljax.tables.factor import Factor, natural_key, natural_order
from floraljax.tables.groups import RowGroups
from floraljax.tables.reading import Source, read_table
from floraljax.tables.table import Table, counted, listing, option_name, quoted
from floraljax.tables.writing import write_csv

__all__ = [
    "Codes",
    "Factor",
    "Floats",
    "Mask",
    "RowGroups",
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
