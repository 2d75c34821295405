"""Percent or proportion: what tells them apart, and exact conversion."""

import re

import numpy as np

from floraljax.tables import Floats, Table, header_key

_PERCENT = r"%|pct|per[\W_]*cent(?:age)?|pro[cz]ent|(?<![a-z])(?:perc|pc)(?![a-z])|[(\[]0-100[)\]]"
_PROPORTION = r"proportion|fraction|(?<![a-z])(?:prop|frac)(?![a-z])|[(\[]0-1[)\]]"
UNIT_WORDS = re.compile(f"{_PERCENT}|{_PROPORTION}", re.IGNORECASE)
OTHER_UNIT = re.compile(r"\u2030|per[\W_]*mil+e?|(?<![a-z])[cdm]?m\^?[2\u00b2]|counts?|hits", re.IGNORECASE)


def header_unit(header: str) -> str | None:
    """The unit that a header states, if it states one: "percent" or "proportion"."""
    percent, proportion = (re.search(words, header, re.IGNORECASE) for words in (_PERCENT, _PROPORTION))
    if "%" in header or (percent and not proportion):
        return "percent"
    return "proportion" if proportion and not percent else None


def columns_called(table: Table, names: tuple[str, ...]) -> list[str]:
    """The columns whose header, less its unit, has the first of the keys `names` that any has."""
    keys = [header_key(UNIT_WORDS.sub("", column)) for column in table.columns]
    name = next((name for name in names if name in keys), None)
    return [column for column, key in zip(table.columns, keys, strict=True) if key == name]


def rounded(values: Floats, digits: int = 15) -> Floats:
    """To `digits` significant digits, so that 7.83 / 100 is the same float as 0.0783.

    Powers of ten are exact up to 1e22, which makes the last division correctly rounded. Values too small for
    that are left alone.
    """
    with np.errstate(all="ignore"):
        shift = digits - 1 - np.floor(np.log10(values))
        scale = 10.0 ** np.clip(shift, 0, 22)
        return np.where(shift <= 22, np.rint(values * scale) / scale, values)
