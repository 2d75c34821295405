"""What the text of a cell means: a header, a label, a number, no value, or a spreadsheet formula."""

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

type Codes = NDArray[np.intp]
type Floats = NDArray[np.float64]
type Mask = NDArray[np.bool_]

INVISIBLE = "\u200b\u200e\u200f\u2060\ufeff"
SPACES = " \t\r\n\v\f\u00a0\u2007\u2009\u202f\u3000" + INVISIBLE
DASHES = ("-", "--", "---", "\u2013", "\u2014", "\u2212", ".")
UNKNOWN = ("?", "missing", "no data", "not recorded", "not surveyed", "not visited")
TOTALS = ("total", "totals", "total cover", "subtotal", "grand total", "sum", "mean", "average")
MISSING = (
    *("", "na", "n/a", "n.a.", "n.a", "n/a.", "#n/a", "#na", "<na>", "nan", "nat", "null", "(null)", "\\n"),
    *UNKNOWN,
    *DASHES,
)
UNSIGNED = r"(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
NUMBER = rf"[+-]?{UNSIGNED}"
# Plain numbers and a lone dash are harmless in a spreadsheet. Text that already starts with apostrophes
# gets one more, so that taking one off always gives the text back.
FORMULA = rf"(?!(?:{NUMBER}%?|-)\Z)'*\s*[=+\-@]"
PROTECTED = r"^'('*\s*[=+\-@])"

# Numbers whose digits are grouped in a way that has one reading, by the mark that groups them.
_GAP = "[ '\u00a0\u2007\u2009\u202f\u2019]"
_GROUPED = {
    _GAP: rf"^[+-]?[1-9][0-9]{{0,2}}(?:{_GAP}[0-9]{{3}})+(?:[.,][0-9]+)?$",
    "[,]": r"^[+-]?[1-9][0-9]{0,2}(?:(?:,[0-9]{3})+\.[0-9]+|(?:,[0-9]{3}){2,})$",
    "[.]": r"^[+-]?[1-9][0-9]{0,2}(?:(?:\.[0-9]{3})+,[0-9]+|(?:\.[0-9]{3}){2,})$",
}
THOUSANDS_OR_DECIMALS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"

_DROP_INVISIBLE = str.maketrans("", "", INVISIBLE)


def label(text: str) -> str:
    """`text` without stray spaces, in one Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_DROP_INVISIBLE))
    return " ".join(text.split())


def header_key(name: str) -> str:
    """What two spellings of one header share: `Land use` and `land_use`, `Cover (%)` and `cover_pct`."""
    return re.sub(r"[\W_]+", "", label(name).casefold().replace("%", "pct"))


def trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim(cells, SPACES)


def blank(cells: pa.Array) -> Mask:
    return pc.binary_length(trimmed(cells)).to_numpy() == 0


def matches(cells: pa.Array, pattern: str) -> Mask:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def contains(cells: pa.Array, text: str) -> Mask:
    return pc.match_substring(cells, text).to_numpy(zero_copy_only=False)


def among(cells: pa.Array, words: tuple[str, ...]) -> Mask:
    """Which cells are one of the lower-case `words`, but for case and spaces."""
    return pc.is_in(pc.utf8_lower(trimmed(cells)), pa.array(words, cells.type)).to_numpy(zero_copy_only=False)


def bare(cells: pa.Array) -> pa.Array:
    """Cells without the spaces and % signs round a number, and with an ASCII minus."""
    return pc.replace_substring(pc.utf8_trim(cells, SPACES + "%"), "\u2212", "-")


def ungrouped(cells: pa.Array) -> pa.Array:
    """`bare` cells without thousands separators: 1,234.5, 1.234,5 and 1 234,5 have one reading each.

    A plain 1,234 loses its comma too, if the column uses commas for thousands and never for decimals.
    """
    if not matches(cells, rf"[0-9](?:{_GAP}[0-9]{{3}}|[.,][0-9]{{3}}[.,])").any():
        return cells
    for mark, pattern in _GROUPED.items():
        grouped = matches(cells, pattern)
        if not grouped.any():
            continue
        if mark != _GAP and not has_decimals(cells, mark[1]):
            grouped |= matches(cells, THOUSANDS_OR_DECIMALS) & contains(cells, mark[1])
        cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
    return cells


def has_decimals(cells: pa.Array, mark: str) -> bool:
    """Whether some cell is a number in which `mark` can only be the decimal mark."""
    text = bare(cells)
    decimal = matches(text, rf"^[+-]?[0-9]*[{mark}][0-9]+$")
    return bool((decimal & ~matches(text, THOUSANDS_OR_DECIMALS)).any())


def to_numbers(cells: pa.Array) -> Floats:
    """The finite number in each `bare` cell, with a decimal point or comma; NaN where there is none."""
    numeric = matches(cells, f"^{NUMBER}$")
    values = np.full(len(cells), np.nan)
    values[numeric] = pc.cast(pc.replace_substring(cells.filter(numeric), ",", "."), pa.float64())
    values[np.isinf(values)] = np.nan
    return values
