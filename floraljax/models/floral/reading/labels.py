"""Columns of labels as integer codes, in an order that does not depend on that of the rows."""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from floraljax.errors import InputError
from floraljax.tables import Table, quoted
from floraljax.tables.names import refuse_non_names, refuse_slips, spelling_key

type Codes = NDArray[np.intp]
type Mask = NDArray[np.bool_]

_DIGITS = re.compile(r"([0-9]+)")


def natural(name: str) -> tuple[str, str]:
    """A sorting key by which plot 2 comes before plot 10."""
    return _DIGITS.sub(lambda number: number[0].zfill(20), name.casefold()), name


class Labels(NamedTuple):
    """Row i has the label `names[codes[i]]`. Names are distinct and sorted."""

    codes: Codes
    names: list[str]

    @classmethod
    def of(cls, codes: Codes, names: Sequence[str], key: Callable[[str], Any] = natural) -> "Labels":
        """From names in any order, of which some may be equal or unused."""
        used = np.flatnonzero(np.bincount(codes, minlength=len(names))).tolist()
        ordered = sorted({names[code] for code in used}, key=key)
        place = {name: code for code, name in enumerate(ordered)}
        return cls(np.array([place.get(name, 0) for name in names], np.intp)[codes], ordered)

    @classmethod
    def constant(cls, name: str, rows: int) -> "Labels":
        return cls(np.zeros(rows, np.intp), [name])

    def at(self, row: int) -> str:
        return self.names[self.codes[row]]

    def take(self, rows: Codes) -> "Labels":
        return Labels(self.codes[rows], self.names)

    def array(self) -> Any:
        return pd.array(pa.array(self.names, pa.large_string()).take(self.codes), dtype="str")


class Groups(NamedTuple):
    """Rows that share their keys. Groups are numbered in the order of the keys."""

    codes: Codes
    first: Codes  # a row of each group

    @classmethod
    def by(cls, *keys: Codes) -> "Groups":
        combined, span = keys[0].astype(np.int64), int(keys[0].max()) + 1
        for key in keys[1:]:
            size = int(key.max()) + 1
            if span * size >= 2**62:
                combined, span = cls.by(combined).codes, len(combined)
            combined, span = combined * size + key, span * size
        _, first, codes = np.unique(combined, return_index=True, return_inverse=True)
        return cls(codes, first)

    def sizes(self) -> Codes:
        return np.bincount(self.codes)

    def rows_with(self, faulty: Mask) -> Mask:
        """The rows of the group that holds the first `faulty` row."""
        return self.codes == self.codes[faulty.argmax()]

    def differing(self, values: NDArray[Any]) -> Mask:
        """The rows whose value is not that of their group's first row. NaNs are equal."""
        firsts = values[self.first][self.codes]
        return (values != firsts) & ((values == values) | (firsts == firsts))


def column_labels(table: Table, column: str) -> Labels:
    coded = table.coded(column)
    refuse_non_names(table, column, coded)
    return Labels.of(*coded)


def column_groups(table: Table, column: str, what: str, notes: list[str]) -> Labels:
    """Land uses or periods, which are few and are typed many times."""
    labels = one_spelling(column_labels(table, column), what, notes)
    refuse_slips(table, column, labels)
    return labels


def one_spelling(labels: Labels, what: str, notes: list[str]) -> Labels:
    """Merge labels with one `spelling_key`, under the commonest of them."""
    counts = np.bincount(labels.codes)
    usual: dict[str, str] = {}
    for code in np.argsort(-counts, kind="stable"):
        name = labels.names[code]
        if (chosen := usual.setdefault(spelling_key(name), name)) != name:
            notes.append(f"The {what} {quoted(name)} was read as {quoted(chosen)}.")
    return Labels.of(labels.codes, [usual[spelling_key(name)] for name in labels.names])


def joined(table: Table, parts: Sequence[Labels], what: str) -> Labels:
    """One label from several, such as lsk02-2011."""
    if len(parts) == 1:
        return parts[0]
    groups = Groups.by(*(part.codes for part in parts))
    columns = [np.array(part.names, object)[part.codes[groups.first]] for part in parts]
    labels = Labels.of(groups.codes, ["-".join(names) for names in zip(*columns, strict=True)])
    same_name = Groups.by(labels.codes)
    clash = same_name.differing(groups.codes)
    if clash.any():
        raise InputError(
            f"{table.where(same_name.rows_with(clash))}: two {what}s would both be called "
            f"{quoted(labels.at(int(clash.argmax())))}. Rename one."
        )
    return labels
