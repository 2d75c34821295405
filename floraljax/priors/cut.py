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
from floraljax.special.logspace import normal_cdf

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
class Below:
    """A `prior` between `lower` and the lesser of `upper` and a bound that other parameters set."""

    prior: Prior
    lower: float
    upper: float

    def transform(self, z: Array, bound: Array) -> tuple[Array, Array]:
        width = jnp.minimum(self.upper, bound) - self.lower
        value = self.lower + width * normal_cdf(z)
        return value, self.prior.log_density(value) + jnp.log(width) - 0.5 * z * z
