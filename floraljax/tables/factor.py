"""A column of labels as integer codes, in an order that does not depend on the order of the rows."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

_NUMBER = re.compile(r"0*([0-9]+)")


def natural_key(label: str) -> tuple[str, str]:
    """A key that sorts labels as people would: whatever their case, and with site 2 before site 10."""
    # Each number is marked to sort before any text, and then by how many digits it has.
    return _NUMBER.sub(lambda number: f"\0{len(number[1]):06}{number[1]}", label.casefold()), label


def natural_order(labels: Iterable[str]) -> list[str]:
    """`labels` sorted by `natural_key`."""
    return sorted(labels, key=natural_key)


@dataclass(frozen=True, eq=False)
class Factor:
    """Row i has the label `levels[codes[i]]`. In a regression, the first level is the reference."""

    codes: np.ndarray
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: "np.ndarray | Factor") -> "Factor":
        """Numbers or text as a factor. Numbers are in their own order, and text in natural order."""
        if isinstance(values, Factor):
            return values
        distinct, codes = np.unique(values, return_inverse=True)
        if distinct.dtype.kind in "fiu":
            return cls(codes, tuple(repr(float(number)).removesuffix(".0") for number in distinct))
        return cls.from_codes(codes, [str(label) for label in distinct])

    @classmethod
    def from_codes(
        cls, codes: np.ndarray, labels: Sequence[str], key: Callable[[str], Any] = natural_key
    ) -> Self:
        """The rows `labels[codes]`, with levels sorted by `key`. Equal labels merge, and unused ones go."""
        used = np.flatnonzero(np.bincount(codes, minlength=len(labels))).tolist()
        return cls(codes, tuple(labels)).ordered(sorted({labels[code] for code in used}, key=key))

    @classmethod
    def constant(cls, label: str, rows: int) -> Self:
        """The same label on every row."""
        return cls(np.zeros(rows, np.intp), (label,))

    @property
    def labels(self) -> np.ndarray:
        """Each row's label, as an object array."""
        return np.array(self.levels, object)[self.codes]

    def array(self) -> Any:
        """Each row's label, as a pandas column of text."""
        return pd.array(pa.array(self.levels, pa.large_string()).take(self.codes), dtype="str")

    def at(self, row: int | np.integer) -> str:
        """One row's label."""
        return self.levels[self.codes[row]]

    def ordered(self, levels: Iterable[str]) -> Self:
        """The same rows, coded against `levels`. A label that is not among them gets the code -1."""
        place = {level: code for code, level in enumerate(dict.fromkeys(levels))}
        codes = np.array([place.get(level, -1) for level in self.levels], np.intp)
        return type(self)(codes[self.codes], tuple(place))

    def renamed(self, labels: Sequence[str]) -> Self:
        """The same rows with a new label for each level, in natural order. Levels with one label merge."""
        return self.from_codes(self.codes, labels)

    def take(self, rows: np.ndarray) -> Self:
        """Some of the rows, with all the levels."""
        return type(self)(self.codes[rows], self.levels)

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Some of the rows, with only the levels that they use."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return type(self)(codes, tuple(self.levels[code] for code in used))
