"""What the nested likelihood needs to know of an Archimedean family.

A family is a generator psi, the Laplace transform of a positive frailty V, and its inverse phi. All of its
quantities are logarithms, since phi runs from 1e-3000 to 1e3000 at the dependence that surveys show.

A subclass needs `theta`, `phi` and `psi`, written with `arithmetic`, and is independence at tau = 0.
"""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar, NamedTuple

import numpy as np
from jax import Array

from floraljax.special.arithmetic import stop_gradient, xp
from floraljax.special.logspace import LOG_ZERO, Tails

# theta for tau = 0, where a generator is only a limit.
LEAST_THETA = 1e-18


class Psi(NamedTuple):
    """The generator at t: its value, log |psi'|, and log b, the bend that `Link` has for h = -log psi."""

    value: Tails
    log_slope: Array
    log_bend: Array


class Link(NamedTuple):
    """h(t) = phi_between(psi_within(t)), which carries a period into the outer copula: log h, log h', log b.

    The derivatives of every family's link grow as h' b^(m - 1) (1 - alpha) (2 - alpha) ... (m - 1 - alpha):
    those of h in t if the frailty is continuous, and those of e^-h in e^-t if it is discrete.
    """

    log_value: Array
    log_slope: Array
    log_bend: Array


@dataclass(frozen=True)
class Family:
    """One family, or with `survival` its reflection, which swaps the two tails."""

    survival: bool = False

    discrete: ClassVar[bool] = False
    max_tau: ClassVar[float] = 1.0
    # Its name in prose, if that is not its registered name with a capital.
    title: ClassVar[str] = ""

    def theta(self, tau: Array) -> Array:
        """The generator's parameter at Kendall's `tau`."""
        raise NotImplementedError

    def tail_dependence(self, theta: Array) -> tuple[Array, Array]:
        """Lower and upper coefficients, before any reflection."""
        return xp.zeros_like(theta), xp.zeros_like(theta)

    def phi(self, u: Tails, theta: Array) -> tuple[Array, Array]:
        """log phi(u) and log |phi'(u)|."""
        raise NotImplementedError

    def psi(self, log_t: Array, theta: Array) -> Psi:
        raise NotImplementedError

    def moments(self, psi: Psi, theta: Array, gap: Array, order: int) -> tuple[Array, list[Array]]:
        """log r, and m_1 ... m_order of moderate size, such that the k-th moment is |psi'| r^(k - 1) m_k.

        The moments are E[V^k e^-tV], with the falling factorial of V for its power if V is discrete.
        psi is e^-h for the link h from independence, which has this `gap`, so the form of `Link` gives them.
        """
        return (factorial_moments if self.discrete else bell_moments)(psi, gap, order)

    def gap(self, within: Array, between: Array) -> Array:
        """1 - alpha, for the alpha of `Link`."""
        return xp.maximum(within - between, 0) / within

    def link(self, log_t: Array, within: Array, between: Array) -> Link:
        """The link by composition. A family overrides this where a closed form is cheaper."""
        inner = self.psi(log_t, within)
        log_value, log_slope = self.phi(inner.value, between)
        return Link(log_value, log_slope + inner.log_slope, inner.log_bend)


@dataclass(frozen=True)
class Independence(Family):
    """No dependence. The likelihood has a path of its own for it, which needs no generator."""

    max_tau: ClassVar[float] = 0.0

    def theta(self, tau: Array) -> Array:
        return xp.zeros_like(tau)


@cache
def independent_theta(family: Family) -> float:
    return float(family.theta(np.zeros(())))  # type: ignore[arg-type]


def rising_moments(first: Array | float, step: Array | float, order: int) -> list[Array]:
    """1, first, first (first + step), first (first + step) (first + 2 step), ..."""
    moments = [xp.ones_like(first)]
    for k in range(order - 1):
        moments.append(moments[-1] * (first + k * step))
    return moments


def factorial_moments(psi: Psi, gap: Array | float, order: int) -> tuple[Array, list[Array]]:
    """`Family.moments` of a discrete frailty, each (k - 1 + gap) bend times the one before.

    r is at least 1, because multiplying falling factorials brings in powers of 1 / r.
    """
    log_ratio = xp.maximum(psi.log_bend, 0)
    step = xp.exp(psi.log_bend - log_ratio)
    return log_ratio, rising_moments(gap * step, step, order)


def bell_moments(
    psi: Psi, gap: Array, order: int, leading: list[Array] | None = None
) -> tuple[Array, list[Array]]:
    """`Family.moments` of a continuous frailty, by Faa di Bruno's formula.

    `leading` scales each moment's term without a bend.
    """
    log_rate = psi.log_slope - psi.value.lower
    log_ratio = stop_gradient(xp.maximum(log_rate, psi.log_bend))
    rate, bend = xp.exp(log_rate - log_ratio), xp.exp(psi.log_bend - log_ratio)
    bell = bell_triangle(gap, order)
    for k, share in enumerate(leading or [], 1):
        bell[k][k] = share
    return log_ratio, [
        xp.asarray(sum(bell[k][j] * rate ** (j - 1) * bend ** (k - j) for j in range(1, k + 1)))
        for k in range(1, order + 1)
    ]


def bend_if_any(log_bend: Array, gap: Array | float) -> Array:
    """With no gap the bend's terms all vanish, and so it must not set the scale of the others."""
    return xp.where(gap > 0, log_bend, LOG_ZERO)


def bell_triangle(gap: Array, order: int) -> list[list[Array | float]]:
    """S[m][j], the partial Bell polynomial B(m, j) at 1, 1 - alpha, (1 - alpha)(2 - alpha), ...

    S(m + 1, j) = S(m, j - 1) + (m - j alpha) S(m, j), in which no term is negative.
    """
    rows: list[list[Array | float]] = [[1.0], [0.0, 1.0]]
    for m in range(1, order):
        inner = [(m - j + j * gap) * rows[m][j] + (rows[m][j - 1] if j > 1 else 0) for j in range(1, m + 1)]
        rows.append([0.0, *inner, 1.0])
    return rows
