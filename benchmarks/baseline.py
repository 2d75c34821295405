"""The baseline: a competent user's plain JAX for nested Clayton on two periods of two visits.

Block adaptive Metropolis (Haario et al. 2001, with the scale tuned to an acceptance of 0.234), vmapped over
chains under `lax.scan`, on a closed-form density with JAX's `betainc`. It shares no numerics with floraljax.
The paper's model: mode ~ U(0, 1), concentration ~ U(2, 200), tau_within and the taus' ratio ~ U(0, 1).
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import betainc, betaln, logit

CHAINS, WARMUP, DRAWS, DIM = 4, 1500, 6000, 6


def natural(z: Array) -> tuple[Array, Array, Array, Array]:
    p = jax.nn.sigmoid(z)
    return p[..., :2], 2 + 198 * p[..., 2:4], p[..., 4], p[..., 4] * p[..., 5]


def log_posterior(z: Array, y: Array) -> Array:
    """`y` is (periods, visits, sites)."""
    mode, total, tau_within, tau_between = natural(z)
    a = (1 + mode * (total - 2))[:, None, None]
    b = total[:, None, None] - a
    margins = ((a - 1) * jnp.log(y) + (b - 1) * jnp.log1p(-y) - betaln(a, b)).sum()
    inner, outer = 2 * tau_within / (1 - tau_within), 2 * tau_between / (1 - tau_between)
    alpha, k = outer / inner, 1 / outer
    log_u = jnp.log(betainc(a, b, y))
    log_w = jnp.log1p(jnp.expm1(-inner * log_u).sum(1))
    h = jnp.exp(alpha * log_w)
    s = h.sum(0) - 1
    x = alpha * h / s
    terms = (1 - alpha) ** 2 + (k + 2) * ((1 - alpha) * x.sum(0) + (k + 3) * x.prod(0))
    copula = jnp.log(k * (k + 1) * x.prod(0) * terms) - k * jnp.log(s) - 2 * log_w.sum(0)
    slopes = (jnp.log(inner) - (inner + 1) * log_u).sum()
    return margins + copula.sum() + slopes + (jax.nn.log_sigmoid(z) + jax.nn.log_sigmoid(-z)).sum()


def start(y: Array) -> Array:
    """Moment estimates of the margins, and middling taus."""
    mean, variance = y.mean((1, 2)), y.var((1, 2))
    total = jnp.clip(mean * (1 - mean) / variance - 1, 4, 190)
    mode = jnp.clip((mean * total - 1) / (total - 2), mean / 5, 0.99)
    return logit(jnp.concatenate([mode, (total - 2) / 198, jnp.array([0.4, 0.5])]))


def chain(key: Array, y: Array) -> Array:
    start_key, normal_key, accept_key = jax.random.split(key, 3)
    normals = jax.random.normal(normal_key, (WARMUP + DRAWS, DIM))
    thresholds = jnp.log(jax.random.uniform(accept_key, (WARMUP + DRAWS,)))

    def move(z: Array, density: Array, jump: Array, threshold: Array) -> tuple[Array, Array, Array]:
        proposed = jnp.nan_to_num(log_posterior(z + jump, y), nan=-jnp.inf)
        accept = threshold < proposed - density
        return (
            z + accept * jump,
            jnp.where(accept, proposed, density),
            jnp.exp(jnp.minimum(proposed - density, 0)),
        )

    def adapt(state: tuple[Array, ...], given: tuple[Array, ...]) -> tuple[tuple[Array, ...], None]:
        (z, density, mean, covariance, log_scale), (step, normal, threshold) = state, given
        z, density, acceptance = move(
            z, density, jnp.exp(log_scale) * jnp.linalg.cholesky(covariance) @ normal, threshold
        )
        gain, gap = 2 / (step + 50), z - mean
        covariance += gain * (jnp.outer(gap, gap) - covariance)
        return (
            z,
            density,
            mean + gain * gap,
            covariance,
            log_scale + (acceptance - 0.234) / (step + 10) ** 0.6,
        ), None

    def keep(state: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        z, density, _ = move(*state, *given)
        return (z, density), z

    z = start(y) + 0.1 * jax.random.normal(start_key, (DIM,))
    first = z, log_posterior(z, y), z, 0.04 * jnp.eye(DIM), jnp.log(2.38 / DIM**0.5)
    warmed, _ = lax.scan(adapt, first, (jnp.arange(WARMUP), normals[:WARMUP], thresholds[:WARMUP]))
    z, density, _, covariance, log_scale = warmed
    jumps = jnp.exp(log_scale) * normals[WARMUP:] @ jnp.linalg.cholesky(covariance).T
    return lax.scan(keep, (z, density), (jumps, thresholds[WARMUP:]))[1]


def fit(key: Array, y: Array) -> Array:
    """The modes, concentrations, tau_within and tau_between, as (chain, draw, 6)."""
    z = jax.vmap(partial(chain, y=y))(jax.random.split(key, CHAINS))
    mode, total, within, between = natural(z)
    return jnp.concatenate([mode, total, within[..., None], between[..., None]], axis=-1)
