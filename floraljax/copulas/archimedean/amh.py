"""Ali-Mikhail-Haq: psi(t) = (1 - theta) / (e^t - theta). Weak dependence only: tau < 1/3."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from jax import Array
from scipy import special

from floraljax.copulas.archimedean.family import LEAST_THETA, Family, Link, Psi
from floraljax.copulas.archimedean.tabulated import Interpolant, solve
from floraljax.special.arithmetic import decay, log1pexp, log_log1pexp, loglog, mended, xp
from floraljax.special.logspace import Tails


@dataclass(frozen=True)
class AliMikhailHaq(Family):
    discrete: ClassVar[bool] = True
    max_tau: ClassVar[float] = 1 / 3
    title: ClassVar[str] = "Ali-Mikhail-Haq"

    def theta(self, tau: Array) -> Array:
        eps = np.finfo(tau.dtype).eps
        theta = tau * _theta_over_tau()(xp.sqrt(xp.sqrt(xp.maximum(1 - 3 * tau, eps))))
        return xp.minimum(theta + LEAST_THETA, 1 - eps)

    def phi(self, u: Tails, theta: Array) -> tuple[Array, Array]:
        odds = xp.log1p(-theta) + u.upper - u.lower
        return log_log1pexp(odds), xp.log1p(-theta) - 2 * u.lower - log1pexp(odds)

    def psi(self, log_t: Array, theta: Array) -> Psi:
        z = decay(log_t)
        log_rest = xp.log(1 - theta + theta * xp.exp(z.upper))  # 1 - theta e^-t
        value = Tails(xp.log1p(-theta) + z.lower - log_rest, z.upper - log_rest)
        return Psi(value, value.lower - log_rest, xp.log(theta) + z.lower - log_rest)

    def gap(self, within: Array, between: Array) -> Array:
        return xp.full_like(within, 2)

    def link(self, log_t: Array, within: Array, between: Array) -> Link:
        """e^-h is the family's own generator, at (within - between) / (1 - between)."""
        inner = self.psi(log_t, xp.maximum((within - between) / (1 - between), LEAST_THETA))
        return Link(loglog(mended(inner.value)), inner.log_slope - inner.value.lower, inner.log_bend)


def kendall(theta: np.ndarray) -> np.ndarray:
    """Kendall's tau at theta, by its series where the formula cancels."""
    k = np.arange(1, 60)
    series = np.power.outer(theta, k) @ (4 / (3 * k * (k + 1) * (k + 2)))
    return np.where(
        theta < 0.5, series, 1 - 2 * (theta + special.xlog1py((1 - theta) ** 2, -theta)) / (3 * theta**2)
    )


@cache
def _theta_over_tau() -> Interpolant:
    """theta / tau, tabulated in (1 - 3 tau)^(1/4), which smooths the log singularity at tau = 1/3."""

    def ratio(root: np.ndarray) -> np.ndarray:
        tau = (1 - root**4) / 3
        return solve(kendall, tau, 3 * tau, np.minimum(4.5 * tau, 1)) / tau

    return Interpolant(ratio)
