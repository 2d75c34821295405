"""The linear predictors of detection and occupancy, from the formulas.

Coefficients come in blocks: first the fixed effects, then one block per grouping factor. A block's values are
an array (column, row level, species level), with its detection columns before its occupancy columns. `site`
has row levels only, `species` has species levels only, `site:species` has both, and the fixed block neither.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.survey import Survey
from floraljax.regression.formula import Columns, Encoder, Factor, Formula, Frame, Terms

PARTS = ("detection", "occupancy")
MAX_GROUP_COLUMNS = 30

_PREFIX = {"detection": "", "occupancy": "occ_"}


class Loading(NamedTuple):
    """How a block enters one predictor: sum_k x[k, row] traits[k, s] u[k, row_level[row], species_level[s]].

    `traits` has one column if it is the same for all species. A level is None where no look-up is needed.
    """

    x: Any
    traits: Any
    row_level: Any = None
    species_level: Any = None

    def coefficients(self, values: Any) -> Any:
        """The block's own columns of `values`, times the traits, as (..., column, row level, species)."""
        values = values if self.species_level is None else values[..., self.species_level]
        return values * self.traits[:, None]

    def apply(self, values: Any) -> Any:
        """The contribution to the predictor, as (..., row, species), in NumPy or JAX."""
        coefficients = self.coefficients(values)
        if self.row_level is None:
            return self.x.T @ coefficients[..., 0, :]
        return (self.x[:, :, None] * coefficients[..., self.row_level, :]).sum(axis=-3)


def own_columns(part: str, loading: Loading, values: Any) -> Any:
    """The columns of a block's `values` that belong to one part."""
    count, total = len(loading.x), values.shape[-3]
    return values[..., slice(count) if part == "detection" else slice(total - count, total), :, :]


class Predictor(NamedTuple):
    """One part's offset, as (row, species or 1), and the loading of each block."""

    offset: Any
    loadings: tuple[Loading, ...]

    def logits(self, part: str, values: Sequence[np.ndarray]) -> np.ndarray:
        """The predictor, as (..., row, species or 1), given each block's values."""
        total = self.offset
        for loading, block in zip(self.loadings, values, strict=True):
            if len(loading.x):
                total = total + loading.apply(own_columns(part, loading, block))
        return total

    def take(self, rows: np.ndarray) -> "Predictor":
        def taken(one: Loading) -> Loading:
            return one._replace(
                x=one.x[:, rows], row_level=None if one.row_level is None else one.row_level[rows]
            )

        return Predictor(self.offset[rows], tuple(map(taken, self.loadings)))


@dataclass(eq=False)
class Block:
    """The fixed effects (`group` is empty) or the effects of one grouping factor.

    Columns with the same number in `sets` are correlated. Levels are None on a side that the group does not
    use.
    """

    group: tuple[str, ...]
    terms: dict[str, list[tuple[Terms, object]]] = field(default_factory=lambda: {part: [] for part in PARTS})
    names: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    sets: list[int] = field(default_factory=list)
    row_levels: tuple[str, ...] | None = None
    species_levels: tuple[str, ...] | None = None
    by_species: bool = False

    @property
    def label(self) -> str:
        return ":".join(self.group)

    def shape(self, species: int) -> tuple[int, int, int]:
        """The shape of the block's values in a community of that many species."""
        across = species if self.by_species else len(self.species_levels or [""])
        return len(self.names), len(self.row_levels or [""]), across


class Design:
    """The blocks of two formulas, and their predictors on the survey or on new data."""

    def __init__(self, survey: Survey, formulas: Mapping[str, Formula]) -> None:
        self.formulas, self.species = formulas, survey.species_frame()
        self.encoders = {part: Encoder() for part in PARTS}
        self.blocks = _blocks(formulas)
        frames = {"detection": survey.visit_frame(), "occupancy": survey.site_frame()}
        for block in self.blocks:
            self._name_levels(block, frames["detection"])
            self._name_columns(block, frames)
        self.predictors = {part: self.predictor(part, frames[part]) for part in PARTS}

    def predictor(self, part: str, frame: Frame) -> Predictor:
        """One part's predictor on `frame`. New levels of a group are numbered on from the fitted ones."""
        rows, species = self.encoders[part].offset(self.formulas[part].offsets, [frame, self.species])
        offset = rows[:, None] + _narrowed(species[None])
        return Predictor(offset, tuple(self._loading(block, part, frame) for block in self.blocks))

    def _columns(self, block: Block, part: str, frame: Frame) -> list[Columns]:
        return [self.encoders[part].columns(terms, [frame, self.species]) for terms, _ in block.terms[part]]

    def _loading(self, block: Block, part: str, frame: Frame) -> Loading:
        x, traits = Columns.joined(self._columns(block, part, frame), [frame.size, self.species.size]).sides
        row_level = species_level = None
        if len(x) and block.row_levels is not None:
            names = [name for name in block.group if name not in self.species.covariates]
            if set(names) <= frame.covariates.keys():
                levels = _crossed(frame, names)
                row_level = levels.ordered([*block.row_levels, *levels.levels]).codes
            else:
                row_level = len(block.row_levels) + np.arange(frame.size)
        if len(x) and block.species_levels is not None and not block.by_species:
            species_level = _crossed(self.species, block.group).codes
        return Loading(x, _narrowed(traits), row_level, species_level)

    def _name_levels(self, block: Block, visits: Frame) -> None:
        if any(name not in self.species.covariates for name in block.group):
            block.row_levels = _crossed(visits, block.group).levels
        block.by_species = "species" in block.group
        if any(name in self.species.covariates for name in block.group):
            block.species_levels = _crossed(
                self.species, ["species"] if block.by_species else block.group
            ).levels
        if block.group and not block.by_species and np.prod(block.shape(1)[1:]) == 1:
            raise InputError(
                f"The group {block.label} has one level, so nothing varies by it. Remove its term."
            )

    def _name_columns(self, block: Block, frames: Mapping[str, Frame]) -> None:
        sets: dict[object, int] = {}
        for part in PARTS:
            for columns, (_, link) in zip(
                self._columns(block, part, frames[part]), block.terms[part], strict=True
            ):
                for name in columns.names:
                    if _PREFIX[part] + name in block.names:
                        where = f"by {block.label}" if block.group else "as a fixed effect"
                        raise InputError(
                            f"{_PREFIX[part] + name} occurs twice {where}. Rename a column, or drop one: "
                            "(x | g) holds an intercept, which (0 + x | g) leaves out."
                        )
                    block.names.append(_PREFIX[part] + name)
                    block.parts.append(part)
                    block.sets.append(sets.setdefault(object() if link is None else link, len(sets)))
        if block.group and len(block.names) > MAX_GROUP_COLUMNS:
            raise InputError(
                f"More than {MAX_GROUP_COLUMNS} effects vary by {block.label}. Name fewer in each formula's "
                f"own term, as in (1 | {block.label})."
            )


def _blocks(formulas: Mapping[str, Formula]) -> list[Block]:
    """A block for each group, whose terms carry what they are correlated by: None, the term, or its id."""
    blocks, linked = {frozenset[str](): Block(())}, dict[str, frozenset[str]]()
    for part in PARTS:
        blocks[frozenset()].terms[part].append((formulas[part].fixed, "fixed"))
        for term in formulas[part].groups:
            key = frozenset(term.group)
            if term.link is not None and linked.setdefault(term.link, key) != key:
                raise InputError(
                    f"The id {term.link} in {term.text} also serves another group. Use a new id."
                )
            link = term.link or ((part, term.text) if term.correlated else None)
            blocks.setdefault(key, Block(term.group)).terms[part].append((term.terms, link))
    return list(blocks.values())


def _crossed(frame: Frame, names: Sequence[str]) -> Factor:
    """The combinations that occur of those of `names` that `frame` holds."""
    factors = [Factor.of(frame.covariates[name]) for name in names if name in frame.covariates]
    if len(factors) == 1:
        return factors[0]
    combinations, codes = np.unique([factor.codes for factor in factors], axis=1, return_inverse=True)
    # Escaping keeps the pairs ("a:b", "c") and ("a", "b:c") apart.
    labels = (
        ":".join(factor.levels[code].replace(":", r"\:") for factor, code in zip(factors, row, strict=True))
        for row in combinations.T
    )
    return Factor(codes.ravel(), tuple(labels))


def _narrowed(by_species: np.ndarray) -> np.ndarray:
    return by_species[:, :1] if (by_species == by_species[:, :1]).all() else by_species
