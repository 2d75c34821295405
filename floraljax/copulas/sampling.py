"""Exact draws from a nested copula, one visit at a time given those before it (Rosenblatt 1952).

The conditional distribution is a ratio of the likelihood's own derivatives, so a family needs no sampler of
its own, and none of the frailty samplers' trouble at strong dependence arises.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from floraljax.copulas.nested import Nest
from floraljax.special.logspace import LOG_ZERO, Tails, log_sum

LOGIT_RANGE = 48.0
BISECTIONS = 52


def sample_logits(key: Array, nest: Nest, sites: int) -> Array:
    """logit u for each visit, as (visits, sites), the periods in order."""
    dtype, periods = nest.between.dtype, len(nest.groups)
    members = np.eye(periods, dtype=bool).repeat(nest.groups, axis=0)[..., None]
    uniform = jax.random.uniform(key, (len(members), sites), dtype, jnp.finfo(dtype).eps)

    def visit(state: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        (log_t, order), (member, level) = state, given

        def reach(logit: Array) -> Array:
            log_phi, _ = nest.phi(Tails.of_logit(logit[..., None, :]))
            return jnp.where(member, log_sum([log_t, log_phi]), log_t)

        def log_derivative(log_t: Array) -> Array:
            link = nest.link(log_t)
            return nest.log_derivative(link, nest.outer(link), order)

        target = jnp.log(level) + log_derivative(log_t)

        def halve(step: Array, logit: Array) -> Array:
            rises = (log_derivative(reach(logit)) < target) != nest.family.survival
            return logit + jnp.where(rises, 0.5, -0.5) * LOGIT_RANGE * 0.5**step

        solved = lax.fori_loop(0, BISECTIONS, halve, jnp.zeros_like(level))
        logit = jnp.where(order.any(), solved, jax.scipy.special.logit(level))
        return (reach(logit), order + member), logit

    start = jnp.full((periods, sites), LOG_ZERO, dtype), jnp.zeros((periods, 1), dtype)
    return lax.scan(visit, start, (jnp.asarray(members), uniform))[1]
