"""Adaptive Metropolis with pooled adaptation: the default sampler, which needs no gradient.

All chains share one `Transport`, refitted after each early window from everything that they proposed. On the
scale where it makes the posterior nearly normal, they mix independence moves, which forget the past in one
step, with random-walk moves, which leave the places that the map fits badly.
"""

from dataclasses import dataclass
from math import lgamma, log
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from floraljax.contracts import Clock, Guess, LogDensity, Plan, Trace
from floraljax.errors import InputError
from floraljax.samplers.transport import Transport, points_needed, refit

MAX_DIM = 64
CHAINS = 16
# The spread of the points that the map is fitted to.
SURVEY_SCALE = 1.15


class State(NamedTuple):
    """Each chain's point on the normal scale and its log density there, then what the chains share."""

    point: Array
    log_density: Array
    transport: Transport
    misfit: Array
    walk_scale: Array


class Moves(NamedTuple):
    """A window's random numbers. A chain proposes `jump`, added to its point if it `walks`."""

    walks: Array
    jump: Array
    log_uniform: Array


@dataclass(frozen=True)
class Metropolis:
    def plan(self, dim: int) -> Plan:
        if dim > MAX_DIM:
            raise InputError(f"metropolis serves up to {MAX_DIM} parameters, and this has {dim}. Use nuts.")
        window = 32 * -(-points_needed(dim) // (32 * CHAINS))
        warmup = window * (4 + dim // 8)
        return Plan(CHAINS, window, warmup, draws=512, max_draws=16384)

    def init(self, key: Array, log_density: LogDensity, guess: Guess, chains: int) -> State:
        """Chains start nowhere, at a density of zero, and so take the first point proposed."""
        dim = len(guess.position)
        nowhere = jnp.full(chains, -jnp.inf)
        return State(jnp.zeros((chains, dim)), nowhere, Transport.around(*guess), jnp.ones(()), jnp.ones(()))

    def advance(
        self, key: Array, log_density: LogDensity, state: State, clock: Clock, window: int
    ) -> tuple[State, Trace]:
        # The last quarter of warm-up, and at least one window, runs on the final map.
        surveying = clock.step + window <= clock.warmup - jnp.maximum(window, clock.warmup // 4 - window + 1)
        tail_share = jnp.clip(state.misfit / 2, 0.08, 0.5)
        moves = _moves(key, state, window, surveying, tail_share)

        def step(chains: tuple[Array, Array], move: Moves) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
            point, density = chains
            proposal = move.walks[:, None] * point + move.jump
            position, log_jacobian = state.transport(proposal)
            proposed = jax.vmap(log_density)(position) + log_jacobian
            proposed = jnp.where(proposed < jnp.inf, proposed, -jnp.inf)
            hastings = _log_proposal(point, tail_share) - _log_proposal(proposal, tail_share)
            log_ratio = proposed - density + jnp.where(move.walks, 0, hastings)
            accept = move.log_uniform < log_ratio
            point = jnp.where(accept[:, None], proposal, point)
            return (point, jnp.where(accept, proposed, density)), (point, proposed, log_ratio)

        (point, density), (points, proposed, log_ratio) = lax.scan(step, state[:2], moves)
        positions = state.transport(points.reshape(-1, points.shape[-1]))[0].reshape(points.shape)
        acceptance = jnp.where(log_ratio > -jnp.inf, jnp.exp(jnp.minimum(log_ratio, 0)), 0)
        state = state._replace(point=point, log_density=density)
        state = lax.cond(
            surveying,
            lambda: _refitted(state, moves.jump, proposed, clock.step // window),
            lambda: _tuned(state, moves.walks, acceptance, clock.step < clock.warmup),
        )
        return state, Trace(positions, acceptance, jnp.zeros(acceptance.shape, bool))


def _moves(key: Array, state: State, window: int, surveying: Array, tail_share: Array) -> Moves:
    """Drawn in one call, since each call of the generator is compiled on its own."""
    chains, dim = state.point.shape
    uniform = jax.random.uniform(key, (window, chains, dim + 5), minval=2**-53)
    choice, tail, first, second, accept = jnp.unstack(uniform[..., dim:], axis=-1)
    walks = ~surveying & (choice < jnp.clip(state.misfit - 0.25, 0.04, 0.7))
    student = jnp.where(tail < tail_share, lax.rsqrt(-jnp.log(first * second) / 2), 1)
    scale = jnp.where(walks, state.walk_scale * 2.38 / dim**0.5, jnp.where(surveying, SURVEY_SCALE, student))
    normal = 2**0.5 * lax.erf_inv(2 * uniform[..., :dim] - 1)
    return Moves(walks, scale[..., None] * normal, jnp.log(accept))


def _log_proposal(point: Array, tail_share: Array) -> Array:
    """A standard normal mixed with a Student t on 4 degrees of freedom, up to a constant."""
    dim, square = point.shape[-1], (point * point).sum(-1)
    log_student = lgamma(2 + dim / 2) - dim / 2 * log(2) - (2 + dim / 2) * jnp.log(1 + square / 4)
    return log_student + jnp.log(tail_share + (1 - tail_share) * jnp.exp(-square / 2 - log_student))


def _refitted(state: State, points: Array, log_density: Array, refits: Array) -> State:
    """A new map, and chains that start afresh on it. Late refits are damped, which averages their noise."""
    points, log_density = points.reshape(-1, points.shape[-1]), log_density.ravel()
    log_weight = log_density + (points * points).sum(1) / (2 * SURVEY_SCALE**2)
    pace = jnp.where(refits < 3, 1.0, 0.6)
    transport = refit(state.transport, points, log_density, log_weight, pace)
    nowhere = jnp.full_like(state.log_density, -jnp.inf)
    return State(jnp.zeros_like(state.point), nowhere, transport, jnp.full((), 0.4), jnp.ones(()))


def _tuned(state: State, walks: Array, acceptance: Array, warming: Array) -> State:
    """In warm-up, set the misfit to the share of independence moves refused, and steer walks towards 0.25."""
    refused = 1 - acceptance.mean(where=~walks)
    walked = (acceptance.sum(where=walks) + 0.25 * 10) / (walks.sum() + 10)
    return state._replace(
        misfit=jnp.where(warming, refused, state.misfit),
        walk_scale=state.walk_scale * jnp.where(warming, jnp.sqrt(walked / 0.25), 1),
    )
