"""Priors that are cut to a parameter's range in their transform, so that a sampler never meets a wall.

A cut prior is not renormalised: the posterior is the one that rejecting values outside the range would give.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid, softplus

from floraljax.priors.base import Prior

# A coordinate this far out stands for an end that is not cut.
FAR = 1e4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cut(Prior):
    """A `prior` between `lower` and `upper`, at which its own coordinate is `start` and `stop`.

    That coordinate is start + softplus(z - start) - softplus(z - stop). It is z itself far from both ends,
    so the prior keeps its scale.
    """

    prior: Prior
    lower: float
    upper: float
    start: float
    stop: float

    @property
    def support(self) -> tuple[Any, Any]:
        return self.lower, self.upper

    def transform(self, z: Array) -> tuple[Array, Array]:
        # Each form of the same function keeps its digits near one end.
        from_start = self.start + softplus(z - self.start) - softplus(z - self.stop)
        from_stop = self.stop - softplus(self.stop - z) + softplus(self.start - z)
        value, log_density = self.prior.transform(
            jnp.where(z - self.start < self.stop - z, from_start, from_stop)
        )
        log_slope = log_sigmoid(z - self.start) + log_sigmoid(self.stop - z)
        return jnp.clip(value, self.lower, self.upper), log_density + log_slope

    def position(self, value: Any) -> Any:
        inner = self.prior.position(value)
        return inner + np.log(-np.expm1(self.start - inner)) - np.log(-np.expm1(inner - self.stop))


def cut(prior: Prior, lower: float, upper: float) -> Prior:
    """The prior within this range: itself, unless it reaches further."""
    least, most = prior.support
    if lower <= least and most <= upper:
        return prior
    ends = np.array([max(lower, least), min(upper, most)])
    with np.errstate(divide="ignore"):
        start, stop = np.nan_to_num(prior.position(ends), neginf=-FAR, posinf=FAR)
    # Rounding must not give a value at an end, where the likelihood may not exist.
    lower, upper = ends + np.where(np.isfinite(ends), [1, -1], 0) * np.fmax(np.spacing(abs(ends)), 1e-300)
    return Cut(prior, lower, upper, start, stop)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CutAtBound:
    """A `prior` between `lower` and the lesser of `upper` and a bound that other parameters set.

    The value is `centre` + `scale` z, clipped to that range by softplus functions. Far from the bound it is
    free of it, so a narrow prior makes no curved ridge with the parameters that set the bound.
    """

    prior: Prior
    lower: float
    upper: float
    centre: float
    scale: float

    @classmethod
    def of(cls, prior: Prior, lower: float, upper: float) -> CutAtBound:
        low, median, high = np.clip(prior.quantile(np.array([0.05, 0.5, 0.95])), lower, upper)
        # A normal distribution's central 90% is 3.3 standard deviations wide.
        return cls(prior, lower, upper, median, (high - low or upper - lower) / 3.3)

    def transform(self, z: Array, bound: Array) -> tuple[Array, Array]:
        upper = jnp.minimum(self.upper, bound)
        past_lower, width = z + (self.centre - self.lower) / self.scale, (upper - self.lower) / self.scale
        value = self.lower + self.scale * (softplus(past_lower) - softplus(past_lower - width))
        value = jnp.minimum(value, upper)
        log_slope = log_sigmoid(past_lower) + log_sigmoid(width - past_lower) + jnp.log(-jnp.expm1(-width))
        return value, self.prior.log_density(value) + log_slope

    def position(self, value: Any, upper: Any) -> Any:
        """The inverse of `transform`, where the range ends at `upper`."""
        gaps = np.array([value - self.lower, upper - value]) / self.scale
        from_lower, from_upper = np.log(-np.expm1(-gaps))
        return (value - self.centre) / self.scale + from_lower - from_upper
