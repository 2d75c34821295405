"""A fit's draws as the blocks of its design, and the probabilities that follow from them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np
import pandas as pd

from floraljax.models.occupancy.conditional import Tally
from floraljax.models.occupancy.density import effects_name
from floraljax.models.occupancy.design import PARTS, Predictor
from floraljax.models.occupancy.problem import Occupancy
from floraljax.results.summary import STATISTICS, describe

MAX_DRAWS = 1000
# Larger arrays fall out of the processor's cache, and smaller ones leave the time to Python.
VALUES_AT_ONCE = 2**18


@dataclass(frozen=True, eq=False)
class Posterior:
    """`blocks` holds each block as (draw, column, row level, species level). `present` is (draw, species).

    The known species come first. The unseen ones that follow differ from draw to draw.
    """

    problem: Occupancy
    named: Mapping[str, np.ndarray]
    blocks: list[np.ndarray]
    present: np.ndarray

    @classmethod
    def of(
        cls, problem: Occupancy, draws: Mapping[str, np.ndarray], most: int | None = MAX_DRAWS
    ) -> Posterior:
        """Up to `most` evenly spaced draws, without the slots that no pseudo-species fills in any."""
        chains, length = next(iter(draws.values())).shape[:2]
        kept = np.linspace(0, chains * length, min(most or chains * length, chains * length), False).astype(
            int
        )
        named = {name: values[kept // length, kept % length] for name, values in draws.items()}
        present = named.get("present", np.ones((len(kept), len(problem.survey.species)), bool))
        order = np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()]
        fixed, *groups = problem.design.blocks
        blocks = [np.reshape([named[name] for name in fixed.names], (-1, len(kept))).T[..., None, None]]
        for block in groups:
            effects = named[effects_name(block.label)].reshape(len(kept), *block.shape(present.shape[1]))
            blocks.append(
                np.take_along_axis(effects, order[:, None, None], -1) if block.by_species else effects
            )
        return cls(problem, named, blocks, np.take_along_axis(present, order, 1))

    def __len__(self) -> int:
        return len(self.present)

    def in_parts(self, rows: int) -> Iterator[Posterior]:
        """A few draws at a time, so that arrays of `rows` by species stay small."""
        for part in slices(len(self), rows * self.present.shape[1]):
            yield replace(
                self, named={}, blocks=[block[part] for block in self.blocks], present=self.present[part]
            )

    def logits(self, part: str, predictor: Predictor) -> np.ndarray:
        """(draw, row, species)."""
        shape = (len(self), len(predictor.offset), self.present.shape[1])
        return np.broadcast_to(predictor.logits(part, self.blocks), shape)


class SiteProbabilities:
    """Some draws of the logits and probabilities on the rows and sites of `tally`."""

    def __init__(self, posterior: Posterior, predictors: Mapping[str, Predictor], tally: Tally) -> None:
        self.detection, self.occupancy = (posterior.logits(part, predictors[part]) for part in PARTS)
        self.present, self.tally = posterior.present[:, None], tally

    @cached_property
    def psi(self) -> np.ndarray:
        """The probability of occupancy, which is zero for a pseudo-species outside the region."""
        return chance(self.occupancy) * self.present

    @cached_property
    def p(self) -> np.ndarray:
        return chance(self.detection)

    @cached_property
    def log_missed(self) -> np.ndarray:
        return self.tally.log_missed(self.detection)


def chance(logit: np.ndarray) -> np.ndarray:
    """SciPy's `expit`, which is not vectorised and takes three times as long."""
    odds = np.negative(logit)
    with np.errstate(over="ignore"):
        np.exp(odds, out=odds)
    odds += 1
    return np.reciprocal(odds, out=odds)


def slices(count: int, values_each: int) -> Iterator[slice]:
    """`count` items in runs of about `VALUES_AT_ONCE` values."""
    step = max(1, VALUES_AT_ONCE // values_each)
    return (slice(start, start + step) for start in range(0, count, step))


def labelled(axes: Mapping[str, object], **columns: np.ndarray) -> pd.DataFrame:
    """A row for each combination of the labels of `axes`, with `columns` shaped like them."""
    index = pd.MultiIndex.from_product(list(axes.values()), names=list(axes))
    return pd.DataFrame(
        {name: np.reshape(v, prod(index.levshape)) for name, v in columns.items()}, index
    ).reset_index()


def statistics(draws: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip(STATISTICS, describe(draws), strict=True))
