"""Changes of scale that a model's guess asks for: around its known funnels, and for its uniform priors.

The scale for a uniform prior is linear in the parameter, and rounds off at its bounds.
On the normal scale z, a likelihood that stays flat up to a bound becomes a long shelf, on which independence
proposals strand chains. Here the share of the prior's range, Phi(z), is instead
knee (softplus(y + half) - softplus(y - half)), with half = 1 / (2 knee) and a knee of a third of an sd.
"""

import jax.numpy as jnp
from jax import Array, lax

from floraljax.contracts import Funnel, Guess
from floraljax.special.logspace import log1mexp, log1pexp, materialize, normal_cdf

KNEE_IN_SDS = 0.35
# A guess as wide as this is mostly prior, which is already normal in z.
WIDEST = 0.8


def straightened(guess: Guess) -> tuple[Array, Array, Array | None]:
    """The guess's position and scale in y, and each coordinate's knee, which is 0 where y is z itself."""
    if guess.uniform is None:
        return guess.position, guess.scale, None
    shares = normal_cdf(guess.position + guess.scale * jnp.array([[-1.0], [0.0], [1.0]]))
    knee = KNEE_IN_SDS * (shares[2] - shares[0]) / 2
    low, middle, high = (shares - 0.5) / knee + log1mexp(-shares / knee) - log1mexp((shares - 1) / knee)
    chosen = guess.uniform & (guess.scale < WIDEST)
    return (
        jnp.where(chosen, middle, guess.position),
        jnp.where(chosen, (high - low) / 2, guess.scale),
        jnp.where(chosen, knee, 0),
    )


def pinched(z: Array, funnel: Funnel | None) -> tuple[Array, Array | float]:
    """Points shaped (dim, points) drawn into the funnels, and the log Jacobians."""
    if funnel is None:
        return z, 0.0
    start = funnel.start[:, None]
    log_width = (log1pexp(start) - log1pexp(start + funnel.slopes @ (z - funnel.around[:, None]))) / 2
    return z + jnp.expm1(log_width) * (z - funnel.edge[:, None]), log_width.sum(0)


def to_positions(y: Array, knee: Array | None) -> tuple[Array, Array | float]:
    """z for y shaped (dim, points), and the log Jacobians up to a constant."""
    if knee is None:
        return y, 0.0
    knee = knee[:, None]
    inner, outer = 0.5 / knee - jnp.abs(y), -0.5 / knee - jnp.abs(y)
    near, far = log1pexp(inner), log1pexp(outer)
    z = materialize(jnp.sign(y) * 2**0.5 * lax.erf_inv(1 - 2 * knee * (near - far)))
    return jnp.where(knee > 0, z, y), jnp.where(knee > 0, inner - near - far + z * z / 2, 0).sum(0)
