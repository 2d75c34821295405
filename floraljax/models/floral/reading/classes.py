"""Cover classes: named scales, a user's own table, and labels that spell out their bounds."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from floraljax.errors import InputError, check_choice
from floraljax.models.floral.reading.bounds import LOWER, UPPER, bound_column, proportions
from floraljax.tables import Source, header_key, read_table
from floraljax.tables.cells import UNSIGNED

type Scale = Mapping[str, tuple[float, float]]  # from `class_key` to proportions

# Classes that a scale tells apart by counting plants (r and +; Domin 1 to 3) share their bounds on cover.
# Braun-Blanquet's limits are those of `coverscale` in the R package vegan, with class 2 cut at an eighth.
# Domin's are those of Britain's National Vegetation Classification, with its gaps of 1% split.
SCALES: dict[str, Scale] = {
    "braun-blanquet": {
        "r": (0, 0.01),
        "+": (0, 0.01),
        "1": (0.01, 0.05),
        "2": (0.05, 0.25),
        "2m": (0.01, 0.05),
        "2a": (0.05, 0.125),
        "2b": (0.125, 0.25),
        "3": (0.25, 0.5),
        "4": (0.5, 0.75),
        "5": (0.75, 1),
    },
    "domin": {
        **dict.fromkeys("+123", (0, 0.04)),
        "4": (0.04, 0.105),
        "5": (0.105, 0.255),
        "6": (0.255, 0.335),
        "7": (0.335, 0.505),
        "8": (0.505, 0.755),
        "9": (0.755, 0.905),
        "10": (0.905, 1),
    },
    "daubenmire": {
        "1": (0, 0.05),
        "2": (0.05, 0.25),
        "3": (0.25, 0.5),
        "4": (0.5, 0.75),
        "5": (0.75, 0.95),
        "6": (0.95, 1),
    },
}

_BOUND = rf"({UNSIGNED})%?"
_FORMS = {
    "below": re.compile(rf"(?:<=?|\u2264|lessthan|under|below){_BOUND}"),
    "range": re.compile(rf">?{_BOUND}(?:--?|to)<?{_BOUND}"),
    "above": re.compile(rf"(?:>=?|\u2265|morethan|over|above){_BOUND}|{_BOUND}_?(?:\+|plus|ormore)%?"),
    "bounds": re.compile(r"[\[(]([0-9.]+(?:e[+-]?[0-9]+)?)%?[,;]([0-9.]+(?:e[+-]?[0-9]+)?)%?[\])]%?"),
}


class Span(NamedTuple):
    """What a label such as <1, 1-5%, 61+ or [1, 5.5] says, in the unit in which it is written."""

    form: str
    lower: float
    upper: float  # infinite for "above"


def class_key(label: str) -> str:
    """What two spellings of one class share: 1-5% and 1 - 5 %, 2A and 2a, 3 and 3.0."""
    key = re.sub("[\u2010-\u2015\u2212]", "-", "".join(label.casefold().split()))
    return re.sub(r"^([0-9]+)[.,]0*$", r"\1", key)


def read_scale(classes: Source, encoding: str | None = None) -> Scale:
    """A named scale, or a table of `class, lower_pct, upper_pct`, whose bounds are used as written."""
    if isinstance(classes, str):
        for name, scale in SCALES.items():
            if header_key(name) == header_key(classes):
                return scale
        if re.fullmatch(r"[\w -]{1,40}", classes) and not Path(classes).exists():
            check_choice("class file or scale", classes, SCALES)
    expect = ("class", "lower_pct", "upper_pct")
    table = read_table(classes, expect=expect, encoding=encoding, name="The table of classes")
    column = table.require("class", "cover_class", "label", "code")
    columns = [bound_column(table, LOWER, "lower_pct"), bound_column(table, UPPER, "upper_pct")]
    lower, upper = proportions(table, columns)
    classes_read: dict[str, tuple[float, float]] = {}
    for row, label in enumerate(table.labels(column)):
        bounds = float(lower[row]), float(upper[row])
        if classes_read.setdefault(class_key(label), bounds) != bounds:
            raise InputError(f"{table.where(row, column)}: class {label!r} is there twice. Keep one row.")
    return classes_read


def parse_span(label: str) -> Span | None:
    """The bounds that a label spells out, or None if it is no such label."""
    # A space between digits is no mere spacing: "1 5-20" must not become 15-20.
    if len(label) > 80 or re.search(r"[0-9] +[0-9]", label):
        return None
    key = class_key(label)
    for form, pattern in _FORMS.items():
        if match := pattern.fullmatch(key):
            try:
                bounds = [float(text.replace(",", ".")) for text in match.groups() if text]
            except ValueError:
                return None
            lower, upper = {"below": (0.0, *bounds), "above": (*bounds, float("inf"))}.get(form, bounds)
            return Span(form, lower, upper) if lower < upper and max(bounds) < 1e6 else None
    return None


def close_gaps(spans: Iterable[Span]) -> dict[Span, tuple[float, float]]:
    """Bounds, in percent, that meet: 1-5 and 6-10 both end at 5.5.

    Only a gap of one in the last digit is split. A wider one holds a class that nobody recorded; but if
    the scale counts in whole numbers, 11-20 still stands for 10.5 to 20.5.
    """
    spans = set(spans)
    written = [span for span in spans if span.form != "bounds"]
    lowers = {Decimal(repr(span.lower)).normalize() for span in written} - {Decimal(0)}
    uppers = {Decimal(repr(span.upper)).normalize() for span in written if span.upper < 100}
    new_lower: dict[float, float] = {}
    new_upper: dict[float, float] = {}
    for upper in uppers - lowers:
        for step in (Decimal("0.01"), Decimal("0.1"), Decimal(1)):
            lower = upper + step
            if lower in lowers and lower not in uppers and upper % step == 0:
                new_upper[float(upper)] = new_lower[float(lower)] = float(upper + step / 2)
                break
    if any(lower > 1 and lower % 5 == 1 for lower in lowers - uppers):
        for span in written:
            if span.form == "range" and span.upper < 100 and span.upper % 1 == 0 and span.upper not in lowers:
                new_upper.setdefault(span.upper, span.upper + 0.5)
            if span.lower > 1 and span.lower % 5 == 1 and span.lower not in uppers:
                new_lower.setdefault(span.lower, span.lower - 0.5)
    closed = {s: (new_lower.get(s.lower, s.lower), new_upper.get(s.upper, s.upper)) for s in written}
    return {span: closed.get(span, (span.lower, span.upper)) for span in spans}
