"""Frank: psi(t) = -log(1 - (1 - e^-theta) e^-t) / theta. Symmetric, with no dependence in the tails."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import special

from floraljax.copulas.family import LEAST_THETA, Family, Psi, factorial_moments
from floraljax.copulas.tabulated import inverse_of
from floraljax.special.logspace import Tails, log1mexp, log1pexp, log_log1pexp


@dataclass(frozen=True)
class Frank(Family):
    discrete: ClassVar[bool] = True

    def theta(self, tau: Array) -> Array:
        return inverse_of(kendall)(tau) + LEAST_THETA

    def phi(self, u: Tails, theta: Array) -> tuple[Array, Array]:
        log_theta, log_whole = jnp.log(theta), log1mexp(-theta)
        below, above = Tails.of_loglog(log_theta + u.lower), Tails.of_loglog(log_theta + u.upper)
        ratio = Tails(below.upper - log_whole, below.lower + above.upper - log_whole)
        return ratio.mended().loglog(), log_theta + below.lower - below.upper

    def psi(self, log_t: Array, theta: Array) -> Psi:
        log_theta, log_whole = jnp.log(theta), log1mexp(-theta)
        z = Tails.of_loglog(log_t)
        excess = theta + log_whole + z.upper
        decay = Tails(log1pexp(excess) - theta, log_whole + z.lower).mended()  # e^(-theta psi)
        value = Tails(decay.loglog() - log_theta, log_log1pexp(excess) - log_theta)
        return Psi(value, decay.upper - decay.lower - log_theta, decay.upper - decay.lower)

    def moments(self, psi: Psi, theta: Array, order: int) -> tuple[Array, list[Array]]:
        return factorial_moments(psi, 1.0, order)


def kendall(theta: np.ndarray) -> np.ndarray:
    """1 - 4 (1 - Debye(theta)) / theta, and its power series where that cancels."""
    k = np.arange(1, 20)
    powers = np.power.outer(np.minimum(theta, 2) / (2 * np.pi), 2 * k - 1)
    series = powers @ (4 / np.pi * (-1) ** (k + 1) * special.zeta(2 * k) / (2 * k + 1))
    return np.where(theta < 2, series, 1 - 4 / theta + 4 * special.spence(np.exp(-theta)) / theta**2)
