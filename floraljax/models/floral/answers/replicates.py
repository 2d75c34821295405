"""Surveys simulated from a posterior, and recorded as the real one was."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.random import Generator

from floraljax.errors import InputError
from floraljax.models.floral.density import FloralModel
from floraljax.models.floral.land_use import LandUse
from floraljax.models.floral.likelihood import Parameters
from floraljax.models.floral.simulate import Design, random_cover

if TYPE_CHECKING:
    from floraljax.models.floral.fit import FloralFit

MAX_VALUES = 20_000_000


def check_count(name: str, count: object, least: int, visits: int) -> None:
    """Refuse a `count` of sites or surveys, each of so many `visits`, that cannot be simulated."""
    most = MAX_VALUES // max(visits, 1)
    if isinstance(count, bool) or not isinstance(count, Integral) or not least <= int(count) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {count!r}.")


def replicate(case: FloralFit, rng: Generator, surveys: int, sites: int) -> np.ndarray:
    """Cover as (surveys, sites, visits), the periods in order. Each survey has its own draw of one `case`."""
    model, outcome = case.cases[0].model, case.outcomes[0]
    assert isinstance(model, FloralModel)
    size, groups = outcome.stats["diverging"].size, model.groups
    picks = np.resize(rng.permutation(size), surveys)
    drawn = {name: values.reshape(size, -1)[picks].astype(float) for name, values in outcome.draws.items()}
    # A tau that the design lacks takes the other's value, which then changes nothing.
    between = drawn.get("tau_between", drawn.get("tau_within", np.zeros((surveys, 1))))
    within = between.repeat(len(groups), axis=1)
    within[:, np.array(groups) > 1] = drawn.get("tau_within", between)
    mean, total = drawn["cover_mean"], drawn["concentration"]
    truth = (part.repeat(sites, axis=0) for part in (mean * total, (1 - mean) * total, within, between[:, 0]))
    cover = random_cover(Design(model.family, groups, surveys * sites), rng, Parameters(*truth))
    return cover.reshape(surveys, sites, -1)


def period_columns(use: LandUse) -> list[slice]:
    """Where each period's visits lie in a row of `replicate` or `observed`."""
    return [slice(end - size, end) for size, end in zip(use.groups, np.cumsum(use.groups), strict=True)]


def observed(use: LandUse, rng: Generator, most: int) -> np.ndarray:
    """The midpoints of a random `most` sites, as (sites, visits), with NaN for a visit that was not made."""
    middles = use.midpoints[rng.permutation(len(use.sites))[:most]]
    return np.concatenate([np.sort(middles[:, p])[:, :size] for p, size in enumerate(use.groups)], axis=1)


class Recording(NamedTuple):
    """The stretches of cover, from `lower` to `upper`, that a survey records as one `value` each.

    Real and simulated cover both pass through it, so that zeros, classes and their ties are alike in both.
    The first stretch starts at no cover.
    """

    lower: np.ndarray
    upper: np.ndarray
    value: np.ndarray

    @classmethod
    def of(cls, use: LandUse) -> Recording:
        """Overlapping intervals are merged, since cover cannot be assigned to one of them."""
        coarse = use.observed & (use.lower < use.upper)
        bounds = np.unique(np.append(use.lower[coarse] + 1j * use.upper[coarse], 1j * use.limit))
        reach = np.maximum.accumulate(bounds.imag)
        starts = np.append(True, bounds.real[1:] >= reach[:-1])
        lower, upper = bounds.real[starts], reach[np.roll(starts, -1)]
        none = (upper <= use.limit) & (use.kinds["zero"] > 0)
        whole = (lower >= use.ceiling) & (use.kinds["full"] > 0)
        return cls(lower, upper, np.select([none, whole], [0, 1], (lower + upper) / 2))

    def __call__(self, cover: np.ndarray) -> np.ndarray:
        stretch = np.searchsorted(self.lower, cover, side="right") - 1
        return np.where(
            cover < np.where(self.upper < 1, self.upper, np.inf)[stretch], self.value[stretch], cover
        )
