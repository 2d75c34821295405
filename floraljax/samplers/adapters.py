"""Any single-chain kernel of BlackJAX or NumPyro, as a sampler.

The kernel sees a density that warm-up has made close to a standard normal, so it needs no metric of its
own, and its step size is tuned until the chains' mean acceptance is `target`. It must leave its density
invariant: unadjusted kernels, and those that return weighted draws, give wrong posteriors here.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from floraljax.contracts import Clock, LogDensity, Plan, PyTree
from floraljax.errors import InputError
from floraljax.samplers.frame import DENSE_LIMIT
from floraljax.samplers.pooled import Move, Point, Pooled, jittered


class Chain(NamedTuple):
    """A position, and whatever else the kernel keeps."""

    position: Array
    state: PyTree


@dataclass(frozen=True)
class Adapter(Pooled):
    """A kernel of which we know only how to start it and how to step it."""

    build: Callable[..., Any] = field(hash=False)
    target: float = field(default=0.7, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not callable(self.build):
            raise InputError(
                f"{type(self).__name__} takes a function or class that builds a kernel for a given density, "
                f"not a {type(self.build).__name__} that is built already."
            )

    def start(self, key: Array, density: LogDensity, position: Array) -> PyTree:
        raise NotImplementedError

    def step(self, key: Array, density: LogDensity, chain: Chain, step_size: Array) -> Move:
        raise NotImplementedError

    def plan(self, dim: int) -> Plan:
        if dim <= DENSE_LIMIT:
            return Plan(chains=16, window=50, warmup=500, draws=500, max_draws=16000)
        return Plan(chains=4, window=50, warmup=1000, draws=1000, max_draws=16000)

    def enter(self, key: Array, density: LogDensity, points: Point, previous: Chain | None) -> Chain:
        keys = jax.random.split(key, len(points.position))
        states = jax.vmap(lambda key, position: self.start(key, density, position))(keys, points.position)
        return Chain(points.position, states)

    def points(self, chains: Chain) -> Point:
        return Point(chains.position)

    def move(self, key: Array, density: LogDensity, chains: Chain, step_size: Array, clock: Clock) -> Move:
        keys = jax.random.split(key, len(chains.position) + 1)
        size = jittered(keys[0], step_size)
        return jax.vmap(lambda key, chain: self.step(key, density, chain, size))(keys[1:], chains)


@dataclass(frozen=True)
class BlackJAXKernel(Adapter):
    """`build(log_density, step_size, inverse_mass_matrix)` returns a BlackJAX algorithm.

    `BlackJAXKernel(blackjax.barker)`, or `BlackJAXKernel(lambda f, step, _: blackjax.mala(f, step))`.
    """

    def start(self, key: Array, density: LogDensity, position: Array) -> PyTree:
        return self.build(density, 1.0, jnp.ones_like(position)).init(position, key)

    def step(self, key: Array, density: LogDensity, chain: Chain, step_size: Array) -> Move:
        state, info = self.build(density, step_size, jnp.ones_like(chain.position)).step(key, chain.state)
        return _outcome(chain, Chain(state.position, state), info, "acceptance_rate", "is_divergent")


@dataclass(frozen=True)
class NumPyroKernel(Adapter):
    """`build(potential_fn=...)` returns a NumPyro kernel, whose own warm-up gives way to ours.

    `NumPyroKernel(BarkerMH)`, or `NumPyroKernel(functools.partial(NUTS, max_tree_depth=6), target=0.9)`.
    """

    def start(self, key: Array, density: LogDensity, position: Array) -> PyTree:
        return self.build(potential_fn=lambda z: -density(z)).init(key, 0, position, (), {})

    def step(self, key: Array, density: LogDensity, chain: Chain, step_size: Array) -> Move:
        kernel, state = self.build(potential_fn=lambda z: -density(z)), chain.state
        # `init` prepares a NumPyro kernel to `sample`. Its result is unused, so it compiles to nothing.
        kernel.init(key, 0, chain.position, (), {})
        if hasattr(getattr(state, "adapt_state", None), "step_size"):
            state = state._replace(adapt_state=state.adapt_state._replace(step_size=step_size))
        state = kernel.sample(state, (), {})
        return _outcome(
            chain, Chain(getattr(state, kernel.sample_field), state), state, "accept_prob", "diverging"
        )


def _outcome(before: Chain, after: Chain, report: Any, acceptance: str, diverging: str) -> Move:
    """A step's result. For a kernel that reports no acceptance rate, moving counts as accepting."""
    moved = (after.position != before.position).any()
    return Move(after, getattr(report, acceptance, moved), jnp.asarray(getattr(report, diverging, False)))
