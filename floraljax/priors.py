"""Named priors, each with a map from an unconstrained coordinate z to its support.

Where a quantile function is cheap the map makes z a standard normal, the scale on which the samplers'
proposals fit best. A prior is a pytree whose leaves are its numbers, so new numbers compile nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import astuple, dataclass, fields
from typing import Any, ClassVar, dataclass_transform

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy import stats
from jax.scipy.special import logit
from scipy import special

from floraljax.errors import InputError, check_choice
from floraljax.special.logspace import normal_cdf

PRIORS: dict[str, type[Prior]] = {}


class Prior:
    """A distribution on an interval. `transform` and `log_density` are JAX; the rest is NumPy."""

    name: ClassVar[str]
    positive: ClassVar[tuple[str, ...]]

    @property
    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def transform(self, z: Array) -> tuple[Array, Array]:
        """The value at `z`, and the log density of `z` up to a constant."""
        raise NotImplementedError

    def position(self, value: Any) -> Any:
        """The z that `transform` takes to `value`."""
        raise NotImplementedError

    def log_density(self, value: Array) -> Array:
        raise NotImplementedError

    def quantile(self, p: Any) -> Any:
        raise NotImplementedError

    def check(self) -> None:
        """Refuse numbers that describe no distribution."""
        if not all(isinstance(n, int | float | np.number) and np.isfinite(n) for n in astuple(self)):  # type: ignore[call-overload]
            raise InputError(f"The prior {self!r} needs finite numbers.")
        for name in self.positive:
            if getattr(self, name) <= 0:
                raise InputError(f"In the prior {self}, {name} must be above 0.")
        if not self.support[0] < self.support[1]:
            raise InputError(f"In the prior {self}, the lower end must be below the upper end.")

    def __str__(self) -> str:
        numbers = (repr(float(n)).removesuffix(".0") for n in astuple(self))  # type: ignore[call-overload]
        return f"{self.name}({', '.join(numbers)})"


@dataclass_transform(frozen_default=True)
def prior[P: type[Prior]](name: str, *positive: str) -> Callable[[P], P]:
    """Register a prior under the name that users type. `positive` lists the fields that must be above 0."""

    def register(cls: P) -> P:
        cls.name, cls.positive = name, positive
        PRIORS[name] = jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))
        return cls

    return register


def parse(given: str | Prior) -> Prior:
    """A checked prior, from itself or from text such as "normal(0, 4)"."""
    if not isinstance(given, Prior):
        call = re.fullmatch(r"\s*([\w-]+)\s*\(([^()]*)\)\s*", str(given))
        if not call:
            raise InputError(f"Cannot read the prior {given!r}. Write it like normal(0, 4) or uniform(0, 1).")
        spellings = {name.replace("_", ""): name for name in PRIORS}
        name = spellings.get(re.sub("[_-]", "", call[1].lower()), call[1])
        check_choice("prior", name, PRIORS)
        try:
            given = PRIORS[name](*map(float, call[2].split(",")))
        except (TypeError, ValueError):
            needs = ", ".join(field.name for field in fields(PRIORS[name]))  # type: ignore[arg-type]
            raise InputError(f"Cannot read the prior {given!r}. Give numbers for {name}({needs}).") from None
    given.check()
    return given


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
        return stats.norm.logpdf(jnp.log(value), self.mean, self.sd) - jnp.log(value)

    def quantile(self, p: Any) -> Any:
        return np.exp(self.mean + self.sd * special.ndtri(p))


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
        return stats.norm.logpdf(logit(value), self.mean, self.sd) - jnp.log(value) - jnp.log1p(-value)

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
        below = value < self.peak
        height = jnp.where(below, value - self.lower, self.upper - value) / jnp.where(below, rise, fall)
        return jnp.log(2 * jnp.maximum(height, 0) / width)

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


@prior("gamma", "shape", "rate")
class Gamma(Prior):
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


class _Half(Prior):
    """The positive half of a prior that is symmetric about zero."""

    sd: float
    support = 0.0, np.inf

    @property
    def whole(self) -> Prior:
        raise NotImplementedError

    def transform(self, z: Array) -> tuple[Array, Array]:
        return self.sd * jnp.exp(z), self.whole.transform(jnp.exp(z))[1] + z

    def position(self, value: Any) -> Any:
        return np.log(value / self.sd)

    def log_density(self, value: Array) -> Array:
        return jnp.where(value >= 0, self.whole.log_density(value) + np.log(2), -jnp.inf)

    def quantile(self, p: Any) -> Any:
        return self.whole.quantile((1 + p) / 2)


@prior("half_normal", "sd")
class HalfNormal(_Half):
    sd: float

    @property
    def whole(self) -> Prior:
        return Normal(0.0, self.sd)


@prior("half_student_t", "df", "sd")
class HalfStudentT(_Half):
    df: float
    sd: float

    @property
    def whole(self) -> Prior:
        return StudentT(self.df, 0.0, self.sd)


@prior("half_cauchy", "sd")
class HalfCauchy(_Half):
    sd: float

    @property
    def whole(self) -> Prior:
        return Cauchy(0.0, self.sd)
