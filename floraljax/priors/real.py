"""Priors on the whole line. Each coordinate z is the value less its centre, in units of its scale."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import stats
from scipy import special

from floraljax.priors.base import SHORTHANDS, Prior, prior, shorthand


@prior("normal", "sd")
class Normal(Prior):
    mean: float
    sd: float

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.mean + self.sd * z, -0.5 * z * z

    def position(self, value: Any) -> Any:
        return (value - self.mean) / self.sd

    def log_density(self, value: Array) -> Array:
        return stats.norm.logpdf(value, self.mean, self.sd)

    def quantile(self, p: Any) -> Any:
        return self.mean + self.sd * special.ndtri(p)


@shorthand
def std_normal() -> Normal:
    return Normal(0.0, 1.0)


class _Student(Prior):
    df: float
    mean: float
    sd: float

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.mean + self.sd * z, -0.5 * (self.df + 1) * jnp.log1p(z * z / self.df)

    def position(self, value: Any) -> Any:
        return (value - self.mean) / self.sd

    def log_density(self, value: Array) -> Array:
        return stats.t.logpdf(value, self.df, self.mean, self.sd)

    def quantile(self, p: Any) -> Any:
        return self.mean + self.sd * special.stdtrit(self.df, p)


@prior("student_t", "df", "sd")
class StudentT(_Student):
    df: float
    mean: float
    sd: float


@prior("cauchy", "sd")
class Cauchy(_Student):
    mean: float
    sd: float
    df = 1.0


@prior("logistic", "scale")
class Logistic(Prior):
    """On a logit, logistic(0, 1) makes the probability uniform."""

    mean: float
    scale: float

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.mean + self.scale * z, jax.nn.log_sigmoid(z) + jax.nn.log_sigmoid(-z)

    def position(self, value: Any) -> Any:
        return (value - self.mean) / self.scale

    def log_density(self, value: Array) -> Array:
        return stats.logistic.logpdf(value, self.mean, self.scale)

    def quantile(self, p: Any) -> Any:
        return self.mean + self.scale * special.logit(p)


@prior("double_exponential", "scale")
class DoubleExponential(Prior):
    """Laplace's distribution, with density exp(-|value - mean| / scale) / (2 scale)."""

    mean: float
    scale: float

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.mean + self.scale * z, -jnp.abs(z)

    def position(self, value: Any) -> Any:
        return (value - self.mean) / self.scale

    def log_density(self, value: Array) -> Array:
        return stats.laplace.logpdf(value, self.mean, self.scale)

    def quantile(self, p: Any) -> Any:
        return self.mean - self.scale * special.xlogy(np.sign(p - 0.5), 2 * np.minimum(p, 1 - p))


SHORTHANDS["laplace"] = DoubleExponential
