"""Clayton: psi(t) = (1 + t)^(-1 / theta). Visits agree most where cover is low."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from floraljax.copulas.family import LEAST_THETA, Family, Link, Psi, rising_moments
from floraljax.special.logspace import Tails, log1pexp


@dataclass(frozen=True)
class Clayton(Family):
    def theta(self, tau: Array) -> Array:
        return 2 * tau / (1 - tau) + LEAST_THETA

    def tail_dependence(self, theta: Array) -> tuple[Array, Array]:
        return 2 ** (-1 / theta), jnp.zeros_like(theta)

    def phi(self, u: Tails, theta: Array) -> tuple[Array, Array]:
        power = u.power(theta)
        return power.upper - power.lower, jnp.log(theta) - power.lower - u.lower

    def psi(self, log_t: Array, theta: Array) -> Psi:
        base = _reciprocal(log_t)
        value = base.power(1 / theta)
        return Psi(value, value.lower + base.lower - jnp.log(theta), base.lower)

    def moments(self, psi: Psi, theta: Array, order: int) -> tuple[Array, list[Array]]:
        return psi.log_bend + jnp.log1p(1 / theta), rising_moments(
            jnp.ones_like(theta), theta / (1 + theta), order
        )

    def link(self, log_t: Array, within: Array, between: Array) -> Link:
        base, alpha = _reciprocal(log_t), between / within
        power = base.power(alpha)
        return Link(power.upper - power.lower, jnp.log(alpha) + base.lower - power.lower, base.lower)


def _reciprocal(log_t: Array) -> Tails:
    """1 / (1 + t)."""
    log_sum = log1pexp(log_t)
    return Tails(-log_sum, log_t - log_sum)
