"""The covariates that a formula reads."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np


def natural_order(labels: Iterable[str]) -> list[str]:
    """`labels` sorted as people would: whatever their case, and with site 2 before site 10."""

    def key(label: str) -> tuple[list[tuple[int, str] | str], str]:
        pieces = enumerate(re.split(r"0*([0-9]+)", label.casefold()))
        return [(len(piece), piece) if place % 2 else piece for place, piece in pieces], label

    return sorted(labels, key=key)


@dataclass(frozen=True, eq=False)
class Factor:
    """A covariate of labels: each row's place among `levels`, of which the first is the reference."""

    codes: np.ndarray
    levels: tuple[str, ...]

    @classmethod
    def of(cls, values: "Covariate") -> "Factor":
        """Numbers or text as a factor. Numbers are in their own order, and text in natural order."""
        if isinstance(values, Factor):
            return values
        distinct, codes = np.unique(values, return_inverse=True)
        if distinct.dtype.kind in "fiu":
            return cls(codes, tuple(repr(float(number)).removesuffix(".0") for number in distinct))
        return cls(codes, tuple(map(str, distinct))).ordered(natural_order(map(str, distinct)))

    @property
    def labels(self) -> np.ndarray:
        return np.array(self.levels, object)[self.codes]

    def ordered(self, levels: Iterable[str]) -> Self:
        """The same rows, coded against `levels`. A label that is not among them gets the code -1."""
        place = {level: code for code, level in enumerate(dict.fromkeys(levels))}
        codes = np.array([place.get(level, -1) for level in self.levels], np.intp)
        return type(self)(codes[self.codes], tuple(place))

    def __getitem__(self, rows: np.ndarray) -> Self:
        """Some of the rows, with the levels that they use."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return type(self)(codes, tuple(self.levels[code] for code in used))


type Covariate = np.ndarray | Factor


def cells(values: Covariate) -> np.ndarray:
    """Numbers, or a factor's labels."""
    return values.labels if isinstance(values, Factor) else values


def coded(values: Covariate) -> np.ndarray:
    """Numbers, or a factor's codes."""
    return values.codes if isinstance(values, Factor) else values


@dataclass(frozen=True, eq=False)
class Frame:
    """Complete covariates of `size` rows. `describe` names a row for a message, as "site 'A', visit '2'"."""

    size: int
    covariates: Mapping[str, Covariate]
    describe: Callable[[int], str] = lambda row: f"row {row + 1}"
