"""A family that floraljax lacks: psi(t) = exp(1 - (1 + t)^(1 / theta)), which is 4.2.13 in Nelsen (2006)."""

from dataclasses import dataclass

import numpy as np

from floraljax.copulas.archimedean.family import Family, Psi
from floraljax.copulas.archimedean.tabulated import inverse_of
from floraljax.special.arithmetic import decay, log1pexp, loglog, power, xp
from floraljax.special.logspace import Tails


@dataclass(frozen=True)
class Nelsen(Family):
    def theta(self, tau):
        return 1 + inverse_of(kendall)(tau)

    def phi(self, u, theta):
        log_value, log_slope, _ = raised(loglog(u), theta)
        return log_value, log_slope - u.lower

    def psi(self, log_t, theta):
        log_value, log_slope, log_bend = raised(log_t, 1 / theta)
        value = decay(log_value)
        return Psi(value, value.lower + log_slope, log_bend)


def raised(log_x, exponent):
    """The logs of (1 + x)^exponent - 1, of its slope, and of 1 / (1 + x)."""
    log_sum = log1pexp(log_x)
    inverse = power(Tails(-log_sum, log_x - log_sum), exponent)
    return inverse.upper - inverse.lower, xp.log(exponent) + (exponent - 1) * log_sum, -log_sum


def kendall(excess):
    """1 + 4 times the integral of phi / phi', by Gauss-Laguerre quadrature in -log u."""
    nodes, weights = np.polynomial.laguerre.laggauss(40)
    x = nodes / (excess[..., None] + 2)
    integral = np.exp(excess[..., None] * (x - np.log1p(x))) @ weights / (excess + 2)
    return 1 - (3 - 4 * integral) / (1 + excess)
