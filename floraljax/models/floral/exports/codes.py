"""Which rows of the user's table each land use fills."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from floraljax.errors import InputError, check_choice
from floraljax.models.floral.exports.targets import several
from floraljax.tables import Source, Table, listing, quoted, read_table
from floraljax.tables.cells import NUMBER
from floraljax.tables.names import spelling_key

type Codes = Mapping[str, str | int | Sequence[str | int]] | Source

CODE_COLUMNS = ("lucode", "code")
NAME_COLUMNS = (
    "land_use",
    "lu",
    "lulc_name",
    "lulc_desc",
    "lulc",
    "name",
    "description",
    "habitat",
    "land_cover",
)


def plain_code(code: str) -> str:
    """7, 07, 7.0 and 7E+00 are one code, as they are to the pollinator models."""
    if not re.fullmatch(NUMBER, code):
        return code
    value = float(code.replace(",", "."))
    return str(int(value)) if value.is_integer() else code


def is_whole(code: str) -> bool:
    return re.fullmatch("-?[0-9]{1,15}", plain_code(code)) is not None


def given_codes(codes: Codes, land_uses: Sequence[str]) -> dict[str, str]:
    """The land use of each code, from a mapping or a table of `land_use, code`."""
    if isinstance(codes, Mapping):
        pairs = [(str(name), code) for name, some in codes.items() for code in several(some)]
    else:
        table = read_table(codes, expect=("land_use", *CODE_COLUMNS), name="The table of codes")
        names, column = table.require(*NAME_COLUMNS), table.require("code", "lucode")
        pairs = list(zip(table.labels(names), table.labels(column), strict=True))
    known = {spelling_key(name): name for name in land_uses}
    owners: dict[str, str] = {}
    for name, code in pairs:
        if spelling_key(name) not in known:
            check_choice("land use", name, land_uses)
        if not is_whole(code):
            raise InputError(f"The code of {name!r} must be a whole number, as on the map, not {code!r}.")
        if owners.setdefault(plain_code(code), known[spelling_key(name)]) != known[spelling_key(name)]:
            raise InputError(
                f"{owners[plain_code(code)]!r} and {name!r} both have code {code}. Give it to one."
            )
    if not owners:
        raise InputError("No code was given. Give one for each land use to export, as in grassland=3.")
    return owners


def rows_by_code(table: Table, column: str, owners: Mapping[str, str]) -> dict[int, str]:
    """The land use of each row that has one of these codes."""
    rows, chosen = _rows(table, column), {}
    for code, name in owners.items():
        if code not in rows:
            raise InputError(
                f"{table.name} has no {column} {code}, which was given for {name!r}. Its codes are "
                f"{listing(rows, most=20)}. Correct the code, or add its row."
            )
        if len(rows[code]) > 1:
            raise table.error(rows[code], column, "is on more than one row. Keep one row for each code.")
        chosen[rows[code][0]] = name
    return chosen


def found_codes(table: Table, column: str, land_uses: Sequence[str]) -> dict[str, str]:
    """The land use of each code, where the land uses are codes or the table names them. All must be found."""
    codes = [plain_code(code) for code in table.labels(column, blank_ok=True)]
    named: dict[str, list[int]] = defaultdict(list)
    for names in dict.fromkeys(filter(None, map(table.find, NAME_COLUMNS))):
        for row, label in enumerate(table.labels(names, blank_ok=True)):
            named[spelling_key(label)].append(row)
    coded = _rows(table, column)
    rows = {name: coded.get(plain_code(name)) or named[spelling_key(name)] for name in land_uses}
    if odd := [row for some in rows.values() for row in some if not is_whole(codes[row])]:
        raise table.error(odd, column, "is not a whole number. Give the land use's code on the map.")
    found = {name: [codes[row] for row in some] for name, some in rows.items()}
    if lacking := [name for name, some in found.items() if not some]:
        raise InputError(
            f"{table.name} has no row named {listing(map(quoted, lacking))}. Give the code of each land use "
            f"to export, as in --codes {f'{lacking[0]}=CODE'!r} (Python: codes=)."
        )
    return given_codes(found, land_uses)


def _rows(table: Table, column: str) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, code in enumerate(table.labels(column, blank_ok=True)):
        rows[plain_code(code)].append(row)
    return rows
