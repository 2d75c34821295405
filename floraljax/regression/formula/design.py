"""Design columns from terms, coded and named as R's `model.matrix` does.

The data are crossed frames, such as visits by species. Each variable reads one frame, so each column is an
outer product of one vector per frame, and the crossing is never built.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from floraljax.errors import InputError
from floraljax.regression.formula.expressions import Expression
from floraljax.regression.formula.frames import Factor, Frame, coded
from floraljax.regression.formula.functions import Memory
from floraljax.regression.formula.syntax import Term, Terms

INTERCEPT = "Intercept"
MAX_COLUMNS = 500


@dataclass(frozen=True, eq=False)
class Columns:
    """Named columns. `sides` holds a (column, row) array per frame; a column is the product of its rows."""

    names: tuple[str, ...]
    sides: tuple[np.ndarray, ...]

    @classmethod
    def joined(cls, blocks: Sequence["Columns"], sizes: Sequence[int]) -> "Columns":
        sides = (
            np.concatenate([np.empty((0, size)), *(block.sides[side] for block in blocks)])
            for side, size in enumerate(sizes)
        )
        return cls(tuple(name for block in blocks for name in block.names), tuple(sides))


@dataclass(eq=False)
class Encoder:
    """Makes columns, and remembers the first data's means, knots and levels for use on later data."""

    memories: dict[Any, Memory] = field(default_factory=dict)
    levels: dict[Expression, tuple[str, ...]] = field(default_factory=dict)

    def columns(self, terms: Terms, frames: Sequence[Frame]) -> Columns:
        blocks: list[Columns] = []
        for term, contrasts in zip(terms, self._contrasts(terms, frames), strict=True):
            room = MAX_COLUMNS - sum(len(block.names) for block in blocks)
            blocks.append(self._term(term, contrasts, frames, room))
        return Columns.joined(blocks, [frame.size for frame in frames])

    def offset(self, offsets: Sequence[Expression], frames: Sequence[Frame]) -> list[np.ndarray]:
        """The sum of the offsets, as a vector for each frame."""
        totals = [np.zeros(frame.size) for frame in frames]
        for variable in offsets:
            side, value = self.value(variable, frames)
            if isinstance(value, Factor) or value.ndim != 1:
                raise InputError(f"offset({variable.text}) must be one column of numbers.")
            totals[side] += value
        return totals

    def value(self, variable: Expression, frames: Sequence[Frame]) -> tuple[int, np.ndarray | Factor]:
        """The frame that `variable` reads, and its checked values there."""
        names = {name for name, _ in variable.columns}
        side = next((side for side, frame in enumerate(frames) if names <= frame.covariates.keys()), None)
        if side is None:
            raise InputError(
                f"The term {variable.text} mixes columns of different tables ({', '.join(sorted(names))}). "
                "Write their interaction, as in a:b."
            )
        frame = frames[side]
        value = variable.evaluate(frame.covariates, self.memories)
        shape = np.shape(coded(value))
        if len(shape) not in (1, 2) or shape[-1] != frame.size:
            raise InputError(f"The term {variable.text} must give a value for every row.")
        if isinstance(value, Factor):
            return side, self._known_levels(variable, value, frame)
        if value.dtype == bool and value.ndim == 1:
            return side, Factor(value.astype(np.intp), ("FALSE", "TRUE"))
        if value.dtype.kind != "f":
            raise InputError(f"The term {variable.text} must give numbers or labels.")
        bad = np.flatnonzero(~np.isfinite(np.atleast_2d(value)).all(axis=0))
        if bad.size:
            raise InputError(
                f"{variable.text} is not a finite number at {frame.describe(int(bad[0]))}. "
                "Correct the value there, or change the term (log1p(x) accepts zeros)."
            )
        return side, value

    def _known_levels(self, variable: Expression, value: Factor, frame: Frame) -> Factor:
        known = value.ordered(self.levels.setdefault(variable, value.levels))
        new = np.flatnonzero(known.codes < 0)
        if new.size:
            raise InputError(
                f"{variable.text} is {value.labels[new[0]]!r} at {frame.describe(int(new[0]))}, which the "
                f"fitted data never had. Use one of {', '.join(map(repr, known.levels[:20]))}."
            )
        return known

    def _contrasts(self, terms: Terms, frames: Sequence[Frame]) -> list[set[Expression]]:
        """For each term, the factors that drop their first level (Chambers and Hastie 1992, section 2.4).

        A factor does if the term without it is in the model. With no intercept, the first factor stands in.
        """
        present, chosen = {frozenset(term) for term in terms}, []
        for term in terms:
            chosen.append({variable for variable in term if frozenset(term) - {variable} in present})
            if len(term) == 1 and isinstance(self.value(term[0], frames)[1], Factor):
                present.add(frozenset())
        return chosen

    def _term(self, term: Term, contrasts: set[Expression], frames: Sequence[Frame], room: int) -> Columns:
        values = [self.value(variable, frames) for variable in term]
        suffixes = [
            _suffixes(variable, value, variable in contrasts)
            for variable, (_, value) in zip(term, values, strict=True)
        ]
        if prod(map(len, suffixes)) > room:
            text = ":".join(variable.text for variable in term)
            raise InputError(
                f"With the term {text}, the formula has more than {MAX_COLUMNS} columns. "
                "A factor with many levels is better as a group, as in (1 | site)."
            )
        names, sides = [""], [np.ones((1, frame.size)) for frame in frames]
        for variable, (side, value), endings in zip(term, values, suffixes, strict=True):
            if isinstance(value, Factor):
                value = value.codes == np.arange(len(value.levels))[-len(endings) :, None]
            sides = [np.tile(block, (len(endings), 1)) for block in sides]
            sides[side] *= np.repeat(np.atleast_2d(value), len(names), axis=0)
            names = [f"{name}:{variable.text}{ending}" for ending in endings for name in names]
        return Columns(tuple(name[1:] or INTERCEPT for name in names), tuple(sides))


def _suffixes(variable: Expression, value: np.ndarray | Factor, contrast: bool) -> Sequence[str]:
    if not isinstance(value, Factor):
        return [""] if value.ndim == 1 else [str(number + 1) for number in range(len(value))]
    if contrast and len(value.levels) == 1:
        raise InputError(f"{variable.text} is {value.levels[0]!r} on every row. Take it out of the formula.")
    return value.levels[contrast:]
