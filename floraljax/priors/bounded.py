"""Priors on an interval with two ends, each with a map from an unconstrained coordinate z.

Where a quantile function is cheap the map makes z a standard normal, the scale on which the samplers'
proposals fit best.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy import stats
from jax.scipy.special import logit
from scipy import special

from floraljax.errors import InputError
from floraljax.priors.base import Prior, prior, shorthand
from floraljax.special.logspace import normal_cdf


@prior("logit_normal", "sd")
class LogitNormal(Prior):
    """The value's logit is Normal(mean, sd)."""

    mean: float
    sd: float
    support = 0.0, 1.0

    def transform(self, z: Array) -> tuple[Array, Array]:
        return jax.nn.sigmoid(self.mean + self.sd * z), -0.5 * z * z

    def position(self, value: Any) -> Any:
        return (special.logit(value) - self.mean) / self.sd

    def log_density(self, value: Array) -> Array:
        density = stats.norm.logpdf(logit(value), self.mean, self.sd) - jnp.log(value) - jnp.log1p(-value)
        return jnp.where((value <= 0) | (value >= 1), -jnp.inf, density)

    def quantile(self, p: Any) -> Any:
        return special.expit(self.mean + self.sd * special.ndtri(p))


@prior("uniform")
class Uniform(Prior):
    lower: float
    upper: float

    @property
    def support(self) -> tuple[Any, Any]:
        return self.lower, self.upper

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.quantile(normal_cdf(z)), -0.5 * z * z

    def position(self, value: Any) -> Any:
        return special.ndtri((value - self.lower) / (self.upper - self.lower))

    def log_density(self, value: Array) -> Array:
        return stats.uniform.logpdf(value, self.lower, self.upper - self.lower)

    def quantile(self, p: Any) -> Any:
        return self.lower + (self.upper - self.lower) * p


@prior("triangular")
class Triangular(Prior):
    lower: float
    peak: float
    upper: float

    @property
    def support(self) -> tuple[Any, Any]:
        return self.lower, self.upper

    def check(self) -> None:
        super().check()
        if not self.lower <= self.peak <= self.upper:
            raise InputError(f"In the prior {self}, the peak must lie between the two ends.")

    def transform(self, z: Array) -> tuple[Array, Array]:
        width, rise, fall = self._lengths
        below = normal_cdf(z) * width < rise
        reach = jnp.sqrt(normal_cdf(jnp.where(below, z, -z)) * width * jnp.where(below, rise, fall))
        return jnp.where(below, self.lower + reach, self.upper - reach), -0.5 * z * z

    def position(self, value: Any) -> Any:
        return special.ndtri(self._scipy.cdf(value))

    def log_density(self, value: Array) -> Array:
        width, rise, fall = self._lengths
        below = (value < self.peak) | (fall == 0)
        height = jnp.where(below, value - self.lower, self.upper - value) / jnp.where(below, rise, fall)
        return jnp.where(value > self.upper, -jnp.inf, jnp.log(2 * jnp.maximum(height, 0) / width))

    def quantile(self, p: Any) -> Any:
        return self._scipy.ppf(p)

    @property
    def _lengths(self) -> tuple[float, float, float]:
        return self.upper - self.lower, self.peak - self.lower, self.upper - self.peak

    @property
    def _scipy(self) -> Any:
        from scipy.stats import triang

        width, rise, _ = self._lengths
        return triang(rise / width, self.lower, width)


@prior("beta", "a", "b")
class Beta(Prior):
    a: float
    b: float
    support = 0.0, 1.0

    def transform(self, z: Array) -> tuple[Array, Array]:
        return jax.nn.sigmoid(z), self.a * jax.nn.log_sigmoid(z) + self.b * jax.nn.log_sigmoid(-z)

    def position(self, value: Any) -> Any:
        return special.logit(value)

    def log_density(self, value: Array) -> Array:
        return stats.beta.logpdf(value, self.a, self.b)

    def quantile(self, p: Any) -> Any:
        return special.betaincinv(self.a, self.b, p)


@shorthand
def beta_proportion(mean: float, concentration: float) -> Beta:
    if mean >= 1:
        raise InputError("In the prior beta_proportion, mean must be below 1.")
    return Beta(mean * concentration, (1 - mean) * concentration)
