"""What a fit says of each land use once its families are weighed: where answers, checks and figures start."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from floraljax.analysis.floral import comparison
from floraljax.engine.sampling import random_words
from floraljax.errors import InputError
from floraljax.models.floral.land_use import LandUse

if TYPE_CHECKING:
    from floraljax.analysis.floral.fit import FloralFit


@dataclass(frozen=True, eq=False)
class Estimate:
    """`fit` holds this land use's cases: none if it never had flowers. `periods` include the flowerless."""

    use: LandUse
    fit: FloralFit
    periods: tuple[str, ...]

    @property
    def converged(self) -> bool:
        """Whether the `cover` can be used. It leaves out the fits that failed, unless all did."""
        return not self.fit.cases or any(outcome.converged for outcome in self.fit.outcomes)

    @property
    def weighed(self) -> bool:
        """Whether there are families to choose between, and data to choose by."""
        return len(self.fit) > 1 and not self.fit.problem.settings.prior_only

    @cached_property
    def best(self) -> FloralFit:
        """The case that predicts best."""
        if self.weighed:
            return list(self.fit)[int(self.fit.compare()["best"].argmax())]
        return max(self.fit, key=lambda case: case.converged)

    def cover(self, period: str, parameter: str = "cover_mean") -> np.ndarray:
        """Draws, mixed over families by their stacking weights. Those of all periods go together."""
        if period in self.use.flowerless:
            return np.zeros(len(self._draws["cover_mean"]) if self.fit.cases else 2)
        return self._draws[parameter][:, self.use.periods.index(period)]

    def shapes(self, period: str) -> tuple[np.ndarray, np.ndarray]:
        """Draws of the Beta's a and b, in a period with flowers."""
        mean, sd = self.cover(period), self.cover(period, "cover_sd")
        total = np.maximum(mean * (1 - mean) / sd**2 - 1, 1e-12)
        return mean * total, (1 - mean) * total

    def rng(self, purpose: str, seed: int = 0) -> np.random.Generator:
        """A stream that follows from `seed` and the land use, whatever else the fit holds."""
        if not isinstance(seed, Integral):
            raise InputError(f"seed must be a whole number, not {seed!r}.")
        return np.random.default_rng(random_words(seed, {"land_use": self.use.name}, purpose))

    @cached_property
    def _draws(self) -> dict[str, np.ndarray]:
        if self.weighed:
            return comparison.averaged_draws(self.fit)[self.use.name]
        return {name: self.best.draws(name).reshape(-1, len(self.use.periods)) for name in comparison.COVER}


_known: WeakKeyDictionary[FloralFit, dict[str, Estimate]] = WeakKeyDictionary()


def estimates(fit: FloralFit) -> dict[str, Estimate]:
    """By land use. Each weighs its families when first asked, and keeps the result as long as `fit` lives."""
    if fit not in _known:
        members: dict[str, list[int]] = {use.name: [] for use in fit.land_uses}
        for index, case in enumerate(fit.cases):
            members[case.label["land_use"]].append(index)
        _known[fit] = {name: _estimate(fit, name, indices) for name, indices in members.items()}
    return _known[fit]


def _estimate(fit: FloralFit, name: str, indices: list[int]) -> Estimate:
    use, problem = fit.problem.land_uses[name], fit.problem
    own = type(fit)(
        problem, [fit.cases[i] for i in indices], [fit.outcomes[i] for i in indices], fit.settings
    )
    return Estimate(use, own, tuple(p for p in problem.survey.periods if p in use.periods + use.flowerless))
