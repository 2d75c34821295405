"""The No-U-Turn sampler (Hoffman and Gelman 2014), on BlackJAX's kernel."""

from collections.abc import Callable
from dataclasses import dataclass

import blackjax
import jax
import jax.numpy as jnp
from blackjax.mcmc.hmc import HMCState
from jax import Array, lax

from floraljax.contracts import Clock, LogDensity, Plan
from floraljax.errors import InputError
from floraljax.samplers.metric import DENSE_LIMIT
from floraljax.samplers.pooled import Point, PooledSampler, Transition


@dataclass(frozen=True)
class NUTS(PooledSampler):
    """NUTS with a step size and metric that all chains learn together.

    A trajectory doubles until it turns back, at most `max_doublings` times. One divergence makes a fit
    unconverged, so the `target` acceptance rate is above the customary 0.8.
    """

    target: float = 0.9
    max_doublings: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.max_doublings, int) or not 1 <= self.max_doublings <= 20:
            raise InputError(
                f"`max_doublings` must be a whole number from 1 to 20, not {self.max_doublings}."
            )

    def plan(self, dim: int) -> Plan:
        if dim <= DENSE_LIMIT:
            # More draws than convergence needs: the sd of a long-tailed posterior settles slowly.
            return Plan(chains=8, window=25, warmup=150, draws=1000, max_draws=16000)
        return Plan(chains=4, window=25, warmup=300, draws=500, max_draws=8000, apart=True)

    def step(
        self, key: Array, density: LogDensity, chains: Point, step_size: Array, clock: Clock
    ) -> Transition:
        step_size = _avoid_resonance(step_size)
        return map_chains(lambda key, point: self.trajectory(key, density, point, step_size), key, chains)

    def trajectory(self, key: Array, density: LogDensity, point: Point, step_size: Array) -> Transition:
        """One transition of one chain."""
        state, info = blackjax.nuts.build_kernel()(
            key, HMCState(*point), density, step_size, jnp.ones_like(point.position), self.max_doublings
        )
        return Transition(Point(*state), info.acceptance_rate, info.is_divergent)


def map_chains(step: Callable[[Array, Point], Transition], key: Array, points: Point) -> Transition:
    """`step` of each chain. Under `vmap` all wait for the longest trajectory, so a lone chain avoids it."""
    keys = jax.random.split(key, len(points.position))
    if len(keys) == 1:
        return lax.map(lambda chain: step(*chain), (keys, points))
    return jax.vmap(step)(keys, points)


def _avoid_resonance(step_size: Array) -> Array:
    """The nearest step size at which no trajectory spans one whole period, 2 pi, of a standard normal.

    Such a trajectory ends where it began, and so misses its U-turn, unless its first half has already turned.
    In the many dimensions that make trajectories this long, it then doubles on and on.
    """
    steps = jnp.maximum(jnp.exp2(jnp.round(jnp.log2(2 * jnp.pi / step_size + 1))) - 1, 15)
    short, long = 0.97 * 2 * jnp.pi / steps, 1.01 * 2 * jnp.pi / (steps - 1)
    return jnp.where(
        2 * step_size < short + long, jnp.minimum(step_size, short), jnp.maximum(step_size, long)
    )
