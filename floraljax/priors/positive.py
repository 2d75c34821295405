"""Priors on positive numbers, with Stan's parameters. Each coordinate z is on the scale of the logarithm."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import stats
from jax.scipy.special import xlogy
from scipy import special

from floraljax.priors.base import SHORTHANDS, Prior, prior, shorthand


@prior("log_normal", "sd")
class LogNormal(Prior):
    """The value's logarithm is Normal(mean, sd)."""

    mean: float
    sd: float
    support = 0.0, np.inf

    def transform(self, z: Array) -> tuple[Array, Array]:
        return jnp.exp(self.mean + self.sd * z), -0.5 * z * z

    def position(self, value: Any) -> Any:
        return (np.log(value) - self.mean) / self.sd

    def log_density(self, value: Array) -> Array:
        density = stats.norm.logpdf(jnp.log(value), self.mean, self.sd) - jnp.log(value)
        return jnp.where(value <= 0, -jnp.inf, density)

    def quantile(self, p: Any) -> Any:
        return np.exp(self.mean + self.sd * special.ndtri(p))


class _Gamma(Prior):
    shape: float
    rate: float
    support = 0.0, np.inf

    def transform(self, z: Array) -> tuple[Array, Array]:
        return jnp.exp(z) * self.shape / self.rate, self.shape * (z - jnp.exp(z))

    def position(self, value: Any) -> Any:
        return np.log(value * self.rate / self.shape)

    def log_density(self, value: Array) -> Array:
        return stats.gamma.logpdf(value, self.shape, scale=1 / self.rate)

    def quantile(self, p: Any) -> Any:
        return special.gammaincinv(self.shape, p) / self.rate


@prior("gamma", "shape", "rate")
class Gamma(_Gamma):
    shape: float
    rate: float


@prior("exponential", "rate")
class Exponential(_Gamma):
    rate: float
    shape = 1.0


@shorthand
def chi_square(df: float) -> Gamma:
    return Gamma(df / 2, 0.5)


@prior("inv_gamma", "shape", "scale")
class InvGamma(Prior):
    """The value's reciprocal is Gamma(shape), with `scale` for its rate."""

    shape: float
    scale: float
    support = 0.0, np.inf

    def transform(self, z: Array) -> tuple[Array, Array]:
        return jnp.exp(z) * self.scale / self.shape, -self.shape * (z + jnp.exp(-z))

    def position(self, value: Any) -> Any:
        return np.log(value * self.shape / self.scale)

    def log_density(self, value: Array) -> Array:
        density = stats.gamma.logpdf(1 / value, self.shape, scale=1 / self.scale) - 2 * jnp.log(value)
        return jnp.where(value <= 0, -jnp.inf, density)

    def quantile(self, p: Any) -> Any:
        # With a shape such as 0.001, the upper quantiles are past the largest float.
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale / special.gammainccinv(self.shape, p)


SHORTHANDS["inverse_gamma"] = InvGamma


@shorthand
def inv_chi_square(df: float) -> InvGamma:
    return InvGamma(df / 2, 0.5)


@shorthand
def scaled_inv_chi_square(df: float, scale: float) -> InvGamma:
    return InvGamma(df / 2, df * scale * abs(scale) / 2)


@prior("weibull", "shape", "scale")
class Weibull(Prior):
    """(value / scale)^shape is a standard exponential variable."""

    shape: float
    scale: float
    support = 0.0, np.inf

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.scale * jnp.exp(z / self.shape), z - jnp.exp(z)

    def position(self, value: Any) -> Any:
        return self.shape * np.log(value / self.scale)

    def log_density(self, value: Array) -> Array:
        ratio = value / self.scale
        density = jnp.log(self.shape / self.scale) + xlogy(self.shape - 1, ratio) - ratio**self.shape
        return jnp.where(value < 0, -jnp.inf, density)

    def quantile(self, p: Any) -> Any:
        return self.scale * (-special.log1p(-p)) ** (1 / self.shape)


@shorthand
def rayleigh(scale: float) -> Weibull:
    return Weibull(2.0, 2**0.5 * scale)


@prior("pareto", "lower", "shape")
class Pareto(Prior):
    """The chance of a value above x is (lower / x)^shape."""

    lower: float
    shape: float

    @property
    def support(self) -> tuple[Any, Any]:
        return self.lower, np.inf

    def transform(self, z: Array) -> tuple[Array, Array]:
        excess = jnp.exp(z) / self.shape
        return self.lower * (1 + excess), z - (self.shape + 1) * jnp.log1p(excess)

    def position(self, value: Any) -> Any:
        return np.log(self.shape * (value / self.lower - 1))

    def log_density(self, value: Array) -> Array:
        return stats.pareto.logpdf(value, self.shape, scale=self.lower)

    def quantile(self, p: Any) -> Any:
        return self.lower * np.exp(-special.log1p(-p) / self.shape)
