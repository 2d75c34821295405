"""What a fit says of each land use once its families are weighed: where answers, checks and figures start."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from floraljax.engine.sampling import seed_bits
from floraljax.errors import InputError
from floraljax.models.floral.answers import comparison, mean_cover
from floraljax.models.floral.answers.mean_cover import BetaDraws
from floraljax.models.floral.answers.pairing import paired_ranks
from floraljax.models.floral.answers.sample import Sample, samples
from floraljax.models.floral.land_use import LandUse

if TYPE_CHECKING:
    from floraljax.models.floral.fit import FloralFit


@dataclass(frozen=True, eq=False)
class Estimate:
    """`fit` holds this land use's cases, if it has any. `periods` are all those in which it was surveyed."""

    use: LandUse
    fit: FloralFit
    periods: tuple[str, ...]
    _mean_cover: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        """Whether the `cover` can be used. It leaves out the fits that failed, unless all did."""
        return not self.fit.cases or any(outcome.converged for outcome in self.fit.outcomes)

    @property
    def weighed(self) -> bool:
        """Whether there are families to choose between, and data to choose by."""
        return len(self.fit) > 1 and not self.fit.problem.settings.prior_only

    def follows_model(self, period: str) -> bool:
        """Whether mean cover is the fitted margin's own, as it is under one family or the mode margin."""
        chosen = not self.weighed or self.fit.problem.settings.margin == "mode"
        return chosen and period in self.use.periods

    @cached_property
    def best(self) -> FloralFit:
        """The case that predicts best."""
        return self.fit.best_case()

    @cached_property
    def samples(self) -> dict[str, Sample]:
        """The survey's own visits in each period."""
        return samples(self.fit.problem.survey, self.use)

    def cover(self, period: str, parameter: str = "cover_mean") -> np.ndarray:
        """The draws that users are given. Only mean cover has any in a period that was not fitted."""
        if parameter != "cover_mean" or self.follows_model(period):
            return self.modelled(period, parameter)
        if period not in self._mean_cover:
            self._mean_cover[period] = self._survey_based(period)
        return self._mean_cover[period]

    def paired_cover(self, period: str) -> np.ndarray:
        """Draws of mean cover that go with those of any other period or land use, draw by draw."""
        if not self.follows_model(period):
            return self.cover(period)
        draws = np.quantile(self.cover(period), mean_cover.PROBABILITIES, method="inverted_cdf")
        if self.fit.problem.settings.prior_only:
            return self.rng(f"pairing {period}").permutation(draws)
        return draws[paired_ranks(self.samples[period], self.rng(f"pairing {period}"))]

    def modelled(self, period: str, parameter: str) -> np.ndarray:
        """The families' own draws, mixed by their stacking weights. Those of all periods go together."""
        return self._mixed_draws[parameter][:, self.use.periods.index(period)]

    def margin(self, period: str) -> BetaDraws:
        """Draws of the Beta distribution of single visits, in a period with flowers."""
        if period in self.use.constant:
            return mean_cover.vague_margin(self.samples[period])
        return BetaDraws(self.modelled(period, "cover_mean"), self.modelled(period, "concentration"))

    def flowering_cover(self) -> np.ndarray:
        """The cover of visits with flowers in this land use or, if it has none, in the whole survey."""
        recorded = np.concatenate([sample.recorded for sample in self.samples.values()])
        if not recorded.any():
            visits = self.fit.problem.survey.visits
            recorded = visits.loc[visits["kind"] != "missing", ["lower", "upper"]].to_numpy().mean(1)
        return recorded[recorded > 0]

    def rng(self, purpose: str, seed: int = 0) -> np.random.Generator:
        """A stream that follows from `seed` and the land use, whatever else the fit holds."""
        if not isinstance(seed, Integral):
            raise InputError(f"seed must be a whole number, not {seed!r}.")
        return np.random.default_rng(seed_bits(seed, {"land_use": self.use.name}, purpose))

    def _survey_based(self, period: str) -> np.ndarray:
        problem, sample, rng = self.fit.problem, self.samples[period], self.rng(f"mean cover {period}")
        limit_is_known = problem.settings.limit is not None
        if period in self.use.flowerless:
            draws = mean_cover.mean_cover_of_zeros(sample, self.flowering_cover(), limit_is_known, rng)
            return rng.permutation(draws)
        draws = mean_cover.mean_cover(sample, self.margin(period), limit_is_known, rng)
        from_places = 1.0
        if prior := problem.stated_mean_prior(self.use, period):
            without_prior, draws = draws, mean_cover.with_prior(draws, prior, len(sample.places))
            from_places = min(np.log(draws).var() / np.log(without_prior).var(), 1)
        return draws[paired_ranks(sample, rng, from_places)]

    @cached_property
    def _mixed_draws(self) -> dict[str, np.ndarray]:
        if self.weighed:
            return comparison.mixed_draws(self.fit)
        return {name: self.best.draws(name).reshape(-1, len(self.use.periods)) for name in comparison.MARGIN}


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
    return Estimate(use, own, tuple(p for p in problem.survey.periods if p in use.periods + use.unfitted))
