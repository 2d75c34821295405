"""Gumbel: psi(t) = exp(-t^(1 / theta)). Visits agree most where cover is high."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax

from floraljax.copulas.family import Family, Link, Psi, bell_triangle, bend_if_any
from floraljax.special.logspace import Tails


@dataclass(frozen=True)
class Gumbel(Family):
    def theta(self, tau: Array) -> Array:
        return 1 / (1 - tau)

    def tail_dependence(self, theta: Array) -> tuple[Array, Array]:
        return jnp.zeros_like(theta), 2 - 2 ** (1 / theta)

    def phi(self, u: Tails, theta: Array) -> tuple[Array, Array]:
        loglog = u.loglog()
        return theta * loglog, jnp.log(theta) + (theta - 1) * loglog - u.lower

    def psi(self, log_t: Array, theta: Array) -> Psi:
        value = Tails.of_loglog(log_t / theta)
        log_rate = (1 - theta) / theta * log_t - jnp.log(theta)
        return Psi(value, value.lower + log_rate, bend_if_any(-log_t, theta - 1))

    def moments(self, psi: Psi, theta: Array, order: int) -> tuple[Array, list[Array]]:
        """psi is e^-h for a link h with alpha = 1 / theta, so its derivatives are Bell polynomials too."""
        log_rate = psi.log_slope - psi.value.lower
        log_ratio = lax.stop_gradient(jnp.maximum(log_rate, psi.log_bend))
        rate, bend = jnp.exp(log_rate - log_ratio), jnp.exp(psi.log_bend - log_ratio)
        bell = bell_triangle((theta - 1) / theta, order)
        return log_ratio, [
            jnp.asarray(sum(bell[k][j] * rate ** (j - 1) * bend ** (k - j) for j in range(1, k + 1)))
            for k in range(1, order + 1)
        ]

    def link(self, log_t: Array, within: Array, between: Array) -> Link:
        alpha = between / within
        return Link(alpha * log_t, jnp.log(alpha) - self.gap(within, between) * log_t, -log_t)
