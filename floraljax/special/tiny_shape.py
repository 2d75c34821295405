"""The Beta distribution function when its first shape is tiny, and nearly all the mass lies at 0.

log F is then of the order of a, and 1 - F has only as many digits as log F has. So every term of

    log F = a log x + log (b)_a - log (1)_a + log(1 + a sum_n (1 - b)_n x^n / (n! (a + n)))

is computed to full relative precision. (z)_a is Gamma(z + a) / Gamma(z), and the series is DLMF 8.17.7.
"""

import jax.numpy as jnp
from jax import Array, lax

# Enough for x up to 1/2 and b x up to 2, which holds wherever the distribution is not reflected.
TERMS = 48


def log_cdf(x: Array, log_x: Array, a: Array, b: Array) -> Array:
    """log F for a below 0.001, with all four arguments of one shape."""

    def add(n: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        term, total = state
        term = term * (n - b) * x / n
        return term, total + term / (a + n)

    _, series = lax.fori_loop(1, TERMS + 1, add, (jnp.ones_like(x), jnp.zeros_like(x)))
    return a * log_x + _log_rising(b, a) - _log_rising(jnp.ones_like(b), a) + jnp.log1p(a * series)


def _log_rising(z: Array, a: Array) -> Array:
    """log (z)_a for a small a: the first factors of Gamma one by one, then the digamma function's series."""
    first = jnp.log1p(a[..., None] / (z[..., None] + jnp.arange(16))).sum(-1)
    # The integral of digamma over [z + 16, z + 16 + a], by the midpoint rule with its first correction.
    middle = z + 16 + a / 2
    r = 1 / (middle * middle)
    digamma = jnp.log(middle) - 0.5 / middle - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240)))
    return a * (digamma - a * a * r / 24) - first
