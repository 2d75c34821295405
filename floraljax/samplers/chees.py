"""ChEES-HMC (Hoffman, Radul and Sountsov 2021), on BlackJAX's Hamiltonian kernel.

All chains take the same number of leapfrog steps, so none waits for another, which suits a GPU.
BlackJAX's `chees_adaptation` has only a diagonal metric: on a correlated normal in 10 dimensions it took
1.7 times the gradients for each effective draw, warm-up included.
"""

from dataclasses import dataclass
from typing import NamedTuple

import blackjax
import jax
import jax.numpy as jnp
from blackjax.mcmc.dynamic_hmc import halton_sequence
from blackjax.mcmc.hmc import HMCInfo, HMCState
from jax import Array

from floraljax.contracts import Clock, LogDensity, Plan
from floraljax.samplers.metric import DENSE_LIMIT
from floraljax.samplers.pooled import BURN_IN_SHARE, Point, PooledSampler, Transition

_MAX_LEAPFROG_STEPS = 1000
# The whitened posterior is near a standard normal, on which a quarter period gives an independent draw.
_QUARTER_PERIOD = jnp.pi / 2


class Ensemble(NamedTuple):
    """The chains, the log of the longest trajectory, and the running mean square of its gradient."""

    points: Point
    log_length: Array
    mean_square: Array


@dataclass(frozen=True)
class ChEES(PooledSampler):
    """HMC whose trajectory length maximises E (|z' - mean|^2 - |z - mean|^2)^2 over the chains."""

    target: float = 0.9

    def plan(self, dim: int) -> Plan:
        if dim <= DENSE_LIMIT:
            return Plan(chains=16, window=25, warmup=150, draws=600, max_draws=9600)
        return Plan(chains=8, window=25, warmup=400, draws=500, max_draws=8000)

    def init_kernel(
        self, key: Array, density: LogDensity, points: Point, previous: Ensemble | None
    ) -> Ensemble:
        if previous is not None:
            return previous._replace(points=points)
        zero = jnp.zeros((), points.position.dtype)
        return Ensemble(points, zero + jnp.log(1.5 * _QUARTER_PERIOD), zero)

    def points(self, chains: Ensemble) -> Point:
        return chains.points

    def step(
        self, key: Array, density: LogDensity, chains: Ensemble, step_size: Array, clock: Clock
    ) -> Transition:
        count, dim = chains.points.position.shape
        length = halton_sequence(clock.step, 20) * jnp.exp(chains.log_length)
        steps = jnp.clip(jnp.ceil(length / step_size), 1, _MAX_LEAPFROG_STEPS).astype(int)
        kernel, identity = blackjax.hmc.build_kernel(), jnp.ones(dim, step_size.dtype)
        state, info = jax.vmap(lambda key, point: kernel(key, point, density, step_size, identity, steps))(
            jax.random.split(key, count), HMCState(*chains.points)
        )
        gradient = length * _criterion_gradient(chains.points.position, info)
        chains = _tune_length(chains._replace(points=Point(*state)), gradient, clock)
        return Transition(chains, info.acceptance_rate, info.is_divergent)


def _criterion_gradient(start: Array, info: HMCInfo) -> Array:
    """The criterion's derivative in trajectory time, averaged over proposals by their acceptance."""
    weight = info.acceptance_rate / info.acceptance_rate.sum()
    acceptable = (weight > 0)[:, None]
    end = jnp.where(acceptable, info.proposal.position, 0)
    # BlackJAX reverses the momentum at the end of a trajectory.
    velocity = jnp.where(acceptable, -info.proposal.momentum, 0)
    end, start = end - weight @ end, start - start.mean(axis=0)
    change = jnp.square(end).sum(axis=1) - jnp.square(start).sum(axis=1)
    return jnp.nan_to_num(weight @ (change * (end * velocity).sum(axis=1)), posinf=0, neginf=0)


def _tune_length(chains: Ensemble, gradient: Array, clock: Clock) -> Ensemble:
    """One RMSProp step on the log length, during warm-up, once the metric is roughly right."""
    mean_square = 0.9 * chains.mean_square + 0.1 * jnp.square(gradient)
    adapting = (clock.step >= BURN_IN_SHARE * clock.warmup) & (clock.step < clock.warmup)
    change = jnp.where(adapting, 0.04 * jnp.nan_to_num(gradient / jnp.sqrt(mean_square)), 0)
    log_length = jnp.maximum(chains.log_length + change, jnp.log(_QUARTER_PERIOD))
    return Ensemble(chains.points, log_length, mean_square)
