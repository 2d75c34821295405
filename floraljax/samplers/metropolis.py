"""Adaptive Metropolis-Hastings with a transport map: a sampler that needs no gradient.

All chains share one `Transport`, a map from a standard normal to roughly the posterior (compare Parno and
Marzouk 2018). It is refitted after each early window of warm-up, from every point proposed. On the map's
normal scale the chains mix two proposals: an independence sampler, whose accepted draws forget the past, and
a random walk, which leaves the places that the map fits badly. Arrays have the chains on their last axis,
where XLA vectorises.
"""

from dataclasses import dataclass
from functools import partial
from math import lgamma, log
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from floraljax.contracts import Clock, Funnel, Guess, LogDensity, Plan, PyTree, Sampler, Trace
from floraljax.errors import InputError
from floraljax.samplers.reparameterize import from_linear, from_noncentred, linearize_guess
from floraljax.samplers.transport import Transport, points_needed, refit
from floraljax.special.logspace import materialize

MAX_DIM = 64
CHAINS = 16
# The sd of the points that the map is fitted to.
FITTING_SD = 1.25


class ChainStates(NamedTuple):
    """Each chain's point on the map's normal scale, its log density there, and its position."""

    point: Array
    log_density: Array
    position: Array

    @classmethod
    def unstarted(cls, dim: int, count: int) -> "ChainStates":
        """Chains at a density of zero, which accept the first point proposed."""
        return cls(jnp.zeros((dim, count)), jnp.full(count, -jnp.inf), jnp.zeros((dim, count)))


class Proposals(NamedTuple):
    """A window's proposals, with their log densities and acceptance probabilities, for `adapt`."""

    is_walk: Array
    offset: Array
    log_density: Array
    acceptance: Array


class MetropolisState(NamedTuple):
    """The chains, then what they share. `rejection_rate` is that of the independence proposals."""

    chains: ChainStates
    transport: Transport
    softness: Array | None
    funnel: Funnel | None
    rejection_rate: Array
    walk_scale: Array


class RandomInputs(NamedTuple):
    """A window's random numbers. A chain proposes `offset`, which is added to its point if `is_walk`."""

    is_walk: Array
    offset: Array
    log_uniform: Array


@dataclass(frozen=True)
class Metropolis(Sampler):
    """The more independence proposals are rejected, the heavier their tails and the more the chains walk."""

    def plan(self, dim: int) -> Plan:
        if dim > MAX_DIM:
            raise InputError(f"metropolis serves up to {MAX_DIM} parameters, and this has {dim}. Use nuts.")
        window = 32 * -(-points_needed(dim) // (32 * CHAINS))
        warmup = window * (5 + dim // 8)
        return Plan(CHAINS, window, warmup, draws=512, max_draws=16384)

    def init(self, key: Array, log_density: LogDensity, guess: Guess, chains: int) -> MetropolisState:
        position, scale, softness = linearize_guess(guess)
        transport = Transport.from_guess(position, scale, guess.order)
        unstarted = ChainStates.unstarted(len(position), chains)
        return MetropolisState(unstarted, transport, softness, guess.funnel, jnp.full((), 0.35), jnp.ones(()))

    def advance(
        self, key: Array, log_density: LogDensity, state: MetropolisState, clock: Clock, window: int
    ) -> tuple[MetropolisState, Trace]:
        tail_share = jnp.clip(state.rejection_rate, 0.15, 0.6)
        inputs = _random_inputs(key, state, window, _fits_map(clock, window), tail_share)

        def step(chains: ChainStates, random: RandomInputs) -> tuple[ChainStates, PyTree]:
            point = random.is_walk * chains.point + random.offset
            image, log_jacobian = state.transport(point)
            position, log_linear = from_linear(image, state.softness)
            position, log_funnel = from_noncentred(position, state.funnel)
            proposed = jax.vmap(log_density, 1)(materialize(position))
            proposed += log_jacobian + log_linear + log_funnel
            proposed = jnp.where(proposed < jnp.inf, proposed, -jnp.inf)
            log_q_current, log_q_proposed = _log_proposal(jnp.stack([chains.point, point]), tail_share)
            log_ratio = proposed - chains.log_density
            log_ratio += jnp.where(random.is_walk, 0, log_q_current - log_q_proposed)
            select = partial(jnp.where, random.log_uniform < log_ratio)
            chains = jax.tree.map(select, ChainStates(point, proposed, position), chains)
            return chains, (chains.position, proposed, log_ratio)

        chains, (positions, proposed, log_ratio) = lax.scan(step, state.chains, inputs)
        acceptance = jnp.where(log_ratio > -jnp.inf, jnp.exp(jnp.minimum(log_ratio, 0)), 0)
        stats = Proposals(inputs.is_walk, inputs.offset, proposed, acceptance)
        trace = Trace(positions.swapaxes(1, 2), acceptance, jnp.zeros(acceptance.shape, bool), stats)
        return state._replace(chains=chains), trace

    def adapt(self, state: MetropolisState, adaptation_stats: Proposals, clock: Clock) -> MetropolisState:
        is_walk, offset, log_density, acceptance = adaptation_stats
        window = len(is_walk)
        return lax.cond(
            _fits_map(clock, window),
            lambda: _refit_map(state, offset, log_density, clock.step // window),
            lambda: _tune_proposals(state, is_walk, acceptance),
        )


def _fits_map(clock: Clock, window: int) -> Array:
    """Whether the map is refitted after this window. It is fixed in the last fifth, a window at least."""
    return clock.step + window <= clock.warmup - jnp.maximum(window, clock.warmup // 5 - window + 1)


def _random_inputs(
    key: Array, state: MetropolisState, window: int, fitting: Array, tail_share: Array
) -> RandomInputs:
    """A window's random numbers, from one call of the generator, since each call is compiled separately."""
    dim, chains = state.chains.point.shape
    uniform = jax.random.uniform(key, (window, dim + 5, chains), minval=2**-53)
    choice, tail, first, second, accept = jnp.unstack(uniform[:, dim:], axis=1)
    is_walk = ~fitting & (choice < jnp.clip(state.rejection_rate - 0.3, 0.02, 0.7))
    # -2 log(U1 U2) is chi-squared on 4 degrees of freedom, which turns a normal into a Student t.
    student = jnp.where(tail < tail_share, lax.rsqrt(-jnp.log(first * second) / 2), 1)
    walk_sd = state.walk_scale * 2.38 / dim**0.5
    scale = jnp.where(is_walk, walk_sd, jnp.where(fitting, FITTING_SD, student))
    normal = 2**0.5 * lax.erf_inv(2 * uniform[:, :dim] - 1)
    return RandomInputs(is_walk, scale[:, None] * normal, jnp.log(accept))


def _log_proposal(point: Array, tail_share: Array) -> Array:
    """The independence proposal, up to a constant: a mixture of a standard normal and a Student t(4)."""
    dim, square = point.shape[-2], (point * point).sum(-2)
    log_student = lgamma(2 + dim / 2) - dim / 2 * log(2) - (2 + dim / 2) * jnp.log(1 + square / 4)
    return log_student + jnp.log(tail_share + (1 - tail_share) * jnp.exp(-square / 2 - log_student))


def _refit_map(state: MetropolisState, points: Array, log_density: Array, refits: Array) -> MetropolisState:
    """A new map, and chains that start afresh on it. Late refits are damped, which averages their noise."""
    _, dim, chains = points.shape
    points, log_density = points.swapaxes(0, 1).reshape(dim, -1), log_density.ravel()
    log_weight = log_density + (points * points).sum(0) / (2 * FITTING_SD**2)
    transport = refit(state.transport, points, log_density, log_weight, jnp.where(refits < 3, 1.0, 0.8))
    unstarted = ChainStates.unstarted(dim, chains)
    return state._replace(chains=unstarted, transport=transport, walk_scale=jnp.ones(()))


def _tune_proposals(state: MetropolisState, is_walk: Array, acceptance: Array) -> MetropolisState:
    """Estimate the independence proposals' rejection rate, and steer the walk's acceptance towards 0.25."""
    rejected = 1 - (acceptance.sum(where=~is_walk) + 0.5) / ((~is_walk).sum() + 1)
    walk_acceptance = (acceptance.sum(where=is_walk) + 0.25 * 10) / (is_walk.sum() + 10)
    walk_scale = state.walk_scale * jnp.sqrt(walk_acceptance / 0.25)
    return state._replace(rejection_rate=rejected, walk_scale=walk_scale)
