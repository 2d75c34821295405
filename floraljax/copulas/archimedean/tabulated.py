"""theta from Kendall's tau where there is no closed form, by piecewise polynomials built on first use.

Root-finding inside the density would cost more to compile than the rest of it. The tables agree with mpmath
to 1e-11, and are smooth enough to differentiate.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from jax import Array

from floraljax.special.arithmetic import stop_gradient, xp

type Curve = Callable[[np.ndarray], np.ndarray]

PIECES = 64
DEGREE = 7


class Interpolant:
    """A smooth function on [0, 1], interpolated at Chebyshev points in each of its pieces."""

    def __init__(self, function: Curve) -> None:
        nodes = np.polynomial.chebyshev.chebpts1(DEGREE + 1) / 2
        values = function((np.arange(PIECES) + 0.5 + nodes[:, None]) / PIECES)
        self.coefficients = np.linalg.solve(np.vander(nodes), values).T

    def __call__(self, x: Array) -> Array:
        piece = xp.clip(xp.floor(stop_gradient(x) * PIECES), 0, PIECES - 1)
        row = xp.take(self.coefficients.astype(x.dtype), piece.astype(np.int32), axis=0, mode="clip")
        value = row[..., 0]
        for k in range(1, DEGREE + 1):
            value = value * (x * PIECES - piece - 0.5) + row[..., k]
        return value


def solve(increasing: Curve, target: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Where an increasing function meets `target`, by bisection."""
    for _ in range(54):
        middle = (low + high) / 2
        below = increasing(middle) < target
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2


@cache
def inverse_of(kendall: Curve) -> Callable[[Array], Array]:
    """The inverse of a map from [0, inf) onto tau in [0, 1), as a smooth multiple of tau / (1 - tau).

    The multiple must lie between 1/64 and 64.
    """

    def multiple(tau: np.ndarray) -> np.ndarray:
        odds = tau / (1 - tau)
        return solve(kendall, tau, odds / 64, 64 * odds) / odds

    table = Interpolant(multiple)
    return lambda tau: table(tau) * tau / (1 - tau)
