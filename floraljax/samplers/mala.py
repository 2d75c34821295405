"""The Metropolis-adjusted Langevin algorithm (Roberts and Tweedie 1996), on BlackJAX's kernel."""

from dataclasses import dataclass

import blackjax
import jax
import jax.numpy as jnp
from blackjax.mcmc.mala import MALAState
from jax import Array

from floraljax.contracts import Clock, LogDensity, Plan
from floraljax.samplers.metric import DENSE_LIMIT
from floraljax.samplers.pooled import Point, PooledSampler, Transition, jittered


@dataclass(frozen=True)
class MALA(PooledSampler):
    """Propose z + (e^2 / 2) grad log p(z) + e N(0, I), for a step size e. A draw costs one gradient.

    For a normal posterior the best acceptance is 0.574 (Roberts and Rosenthal 1998). At that rate chains
    stick in a steep tail, so `target` is higher.
    """

    target: float = 0.7

    def plan(self, dim: int) -> Plan:
        if dim <= DENSE_LIMIT:
            return Plan(chains=16, window=50, warmup=300, draws=2000, max_draws=32000)
        return Plan(chains=4, window=200, warmup=4000, draws=8000, max_draws=32000)

    def step(
        self, key: Array, density: LogDensity, chains: Point, step_size: Array, clock: Clock
    ) -> Transition:
        kernel = blackjax.mala.build_kernel()
        jitter_key, key = jax.random.split(key)
        size = jittered(jitter_key, step_size)
        state, info = jax.vmap(lambda key, point: kernel(key, MALAState(*point), density, size**2 / 2))(
            jax.random.split(key, len(chains.position)), chains
        )
        return Transition(Point(*state), info.acceptance_rate, jnp.zeros_like(info.is_accepted))
