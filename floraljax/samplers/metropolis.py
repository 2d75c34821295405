"""Adaptive Metropolis with pooled adaptation: the default sampler, which needs no gradient.

All chains share one `Transport`, refitted after each early window from everything that they proposed. On the
scale where it makes the posterior nearly normal, they mix independence moves, which forget the past in one
step, with random-walk moves, which leave the places that the map fits badly. Arrays have the chains on
their last axis, where XLA vectorises.
"""

from dataclasses import dataclass
from functools import partial
from math import lgamma, log
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from floraljax.contracts import Clock, Funnel, Guess, LogDensity, Plan, PyTree, Trace
from floraljax.errors import InputError
from floraljax.samplers.straighten import pinched, straightened, to_positions
from floraljax.samplers.transport import Transport, points_needed, refit
from floraljax.special.logspace import materialize

MAX_DIM = 64
CHAINS = 16
# The spread of the points that the map is fitted to.
SURVEY_SCALE = 1.25


class Chains(NamedTuple):
    """Each chain's point on the map's normal scale, its log density there, and its position."""

    point: Array
    log_density: Array
    position: Array

    @classmethod
    def nowhere(cls, dim: int, count: int) -> "Chains":
        """At a density of zero, from which a chain takes the first point proposed."""
        return cls(jnp.zeros((dim, count)), jnp.full(count, -jnp.inf), jnp.zeros((dim, count)))


class Window(NamedTuple):
    """What a window proposed and how that fared, for `adapt` to learn from."""

    walks: Array
    jump: Array
    log_density: Array
    acceptance: Array


class State(NamedTuple):
    """The chains, then what they share. `misfit` is the share of independence moves that were refused."""

    chains: Chains
    transport: Transport
    knee: Array | None
    funnel: Funnel | None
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
        warmup = window * (5 + dim // 8)
        return Plan(CHAINS, window, warmup, draws=512, max_draws=16384)

    def init(self, key: Array, log_density: LogDensity, guess: Guess, chains: int) -> State:
        position, scale, knee = straightened(guess)
        transport = Transport.around(position, scale, guess.order)
        nowhere = Chains.nowhere(len(position), chains)
        return State(nowhere, transport, knee, guess.funnel, jnp.full((), 0.35), jnp.ones(()))

    def advance(
        self, key: Array, log_density: LogDensity, state: State, clock: Clock, window: int
    ) -> tuple[State, Trace]:
        tail_share = jnp.clip(state.misfit, 0.15, 0.6)
        moves = _moves(key, state, window, _surveying(clock, window), tail_share)

        def step(chains: Chains, move: Moves) -> tuple[Chains, PyTree]:
            point = move.walks * chains.point + move.jump
            image, log_jacobian = state.transport(point)
            position, log_straightening = to_positions(image, state.knee)
            position, log_pinching = pinched(position, state.funnel)
            proposed = jax.vmap(log_density, 1)(materialize(position))
            proposed += log_jacobian + log_straightening + log_pinching
            proposed = jnp.where(proposed < jnp.inf, proposed, -jnp.inf)
            back, forth = _log_proposal(jnp.stack([chains.point, point]), tail_share)
            log_ratio = proposed - chains.log_density + jnp.where(move.walks, 0, back - forth)
            chosen = partial(jnp.where, move.log_uniform < log_ratio)
            chains = jax.tree.map(chosen, Chains(point, proposed, position), chains)
            return chains, (chains.position, proposed, log_ratio)

        chains, history = lax.scan(step, state.chains, moves)
        positions, proposed, log_ratio = history
        acceptance = jnp.where(log_ratio > -jnp.inf, jnp.exp(jnp.minimum(log_ratio, 0)), 0)
        lesson = Window(moves.walks, moves.jump, proposed, acceptance)
        trace = Trace(positions.swapaxes(1, 2), acceptance, jnp.zeros(acceptance.shape, bool), lesson)
        return state._replace(chains=chains), trace

    def adapt(self, state: State, last: Window, clock: Clock) -> State:
        window = len(last.walks)
        return lax.cond(
            _surveying(clock, window),
            lambda: _refitted(state, last.jump, last.log_density, clock.step // window),
            lambda: _tuned(state, last.walks, last.acceptance),
        )


def _surveying(clock: Clock, window: int) -> Array:
    """Whether a window serves a refit. The last fifth of warm-up, a window at least, does not."""
    return clock.step + window <= clock.warmup - jnp.maximum(window, clock.warmup // 5 - window + 1)


def _moves(key: Array, state: State, window: int, surveying: Array, tail_share: Array) -> Moves:
    """Drawn in one call, since each call of the generator is compiled on its own."""
    dim, chains = state.chains.point.shape
    uniform = jax.random.uniform(key, (window, dim + 5, chains), minval=2**-53)
    choice, tail, first, second, accept = jnp.unstack(uniform[:, dim:], axis=1)
    walks = ~surveying & (choice < jnp.clip(state.misfit - 0.3, 0.02, 0.7))
    student = jnp.where(tail < tail_share, lax.rsqrt(-jnp.log(first * second) / 2), 1)
    scale = jnp.where(walks, state.walk_scale * 2.38 / dim**0.5, jnp.where(surveying, SURVEY_SCALE, student))
    normal = 2**0.5 * lax.erf_inv(2 * uniform[:, :dim] - 1)
    return Moves(walks, scale[:, None] * normal, jnp.log(accept))


def _log_proposal(point: Array, tail_share: Array) -> Array:
    """A standard normal mixed with a Student t on 4 degrees of freedom, up to a constant."""
    dim, square = point.shape[-2], (point * point).sum(-2)
    log_student = lgamma(2 + dim / 2) - dim / 2 * log(2) - (2 + dim / 2) * jnp.log(1 + square / 4)
    return log_student + jnp.log(tail_share + (1 - tail_share) * jnp.exp(-square / 2 - log_student))


def _refitted(state: State, points: Array, log_density: Array, refits: Array) -> State:
    """A new map, and chains that start afresh on it. Late refits are damped, which averages their noise."""
    _, dim, chains = points.shape
    points, log_density = points.swapaxes(0, 1).reshape(dim, -1), log_density.ravel()
    log_weight = log_density + (points * points).sum(0) / (2 * SURVEY_SCALE**2)
    transport = refit(state.transport, points, log_density, log_weight, jnp.where(refits < 3, 1.0, 0.8))
    return state._replace(chains=Chains.nowhere(dim, chains), transport=transport, walk_scale=jnp.ones(()))


def _tuned(state: State, walks: Array, acceptance: Array) -> State:
    """Measure the misfit, and steer the walks towards an acceptance of 0.25."""
    refused = 1 - (acceptance.sum(where=~walks) + 0.5) / ((~walks).sum() + 1)
    walked = (acceptance.sum(where=walks) + 0.25 * 10) / (walks.sum() + 10)
    return state._replace(misfit=refused, walk_scale=state.walk_scale * jnp.sqrt(walked / 0.25))
