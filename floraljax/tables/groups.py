"""Groups of rows that share their keys, such as the rows of one site and visit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from floraljax.tables.cells import Codes, Mask
from floraljax.tables.factor import Factor


@dataclass(frozen=True, eq=False)
class RowGroups:
    """Row i is in group `codes[i]`. Groups are numbered in the order of their keys."""

    codes: Codes
    first: Codes  # the first row of each group

    @classmethod
    def by(cls, *keys: Factor | np.ndarray) -> Self:
        """The groups of rows that agree in all `keys`: factors, codes from -1 up, or floats."""
        combined, span = np.zeros(1, np.int64), 1
        for key in keys:
            codes = key.codes if isinstance(key, Factor) else key
            if codes.dtype.kind == "f":
                codes = np.unique(codes, return_inverse=True)[1]
            size = int(codes.max(initial=0)) + 2
            if span * size >= 2**62:  # number the groups so far, or the combined key would overflow
                combined, span = cls.by(combined).codes, len(combined)
            combined, span = combined * size + codes + 1, span * size
        _, first, codes = np.unique(combined, return_index=True, return_inverse=True)
        return cls(codes, first)

    def __len__(self) -> int:
        return len(self.first)

    def sizes(self) -> Codes:
        return np.bincount(self.codes)

    def any(self, rows: Mask) -> Mask:
        """For each group, whether it holds any of `rows`."""
        return np.bincount(self.codes, rows) > 0

    def repeated(self) -> Mask:
        """The rows that share their group with another."""
        return self.sizes()[self.codes] > 1

    def rows_with(self, rows: Mask) -> Mask:
        """The rows of the group that holds the first of `rows`."""
        return self.codes == self.codes[rows.argmax()]

    def differing(self, values: Factor | np.ndarray) -> Mask:
        """The rows whose value is not that of their group's first row. NaNs are equal."""
        values = values.codes if isinstance(values, Factor) else values
        firsts = values[self.first][self.codes]
        return (values != firsts) & ~(np.isnan(values) & np.isnan(firsts))
