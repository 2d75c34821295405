"""The positive halves of priors that are symmetric about zero, for standard deviations."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from floraljax.priors.base import Prior, prior
from floraljax.priors.positive import Exponential
from floraljax.priors.real import Cauchy, DoubleExponential, Logistic, Normal, StudentT


class _Half(Prior):
    """The positive half of a prior that is symmetric about zero."""

    support = 0.0, np.inf

    @property
    def whole(self) -> Prior:
        raise NotImplementedError

    def transform(self, z: Array) -> tuple[Array, Array]:
        value, log_density = self.whole.transform(jnp.exp(z))
        return value, log_density + z

    def position(self, value: Any) -> Any:
        return np.log(self.whole.position(value))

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


@prior("half_logistic", "scale")
class HalfLogistic(_Half):
    scale: float

    @property
    def whole(self) -> Prior:
        return Logistic(0.0, self.scale)


def positive_half(whole: Prior) -> Prior:
    """The half above zero of a prior that is symmetric about zero, as brms reads one on an sd.

    Any other prior is returned as it is.
    """
    match whole:
        case Normal(0, sd):
            return HalfNormal(sd)
        case StudentT(df, 0, sd):
            return HalfStudentT(df, sd)
        case Cauchy(0, sd):
            return HalfCauchy(sd)
        case Logistic(0, scale):
            return HalfLogistic(scale)
        case DoubleExponential(0, scale):
            return Exponential(1 / scale)
    return whole
