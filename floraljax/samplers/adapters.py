"""Any single-chain kernel of BlackJAX or NumPyro, as a sampler.

The kernel sees a density that warm-up has made close to a standard normal, so it needs no metric of its
own, and its step size is tuned until the chains' mean acceptance is `target`. It must leave its density
invariant: unadjusted kernels, and those that return weighted draws, give wrong posteriors here.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from floraljax.contracts import Clock, LogDensity, Plan, PyTree
from floraljax.errors import InputError
from floraljax.samplers.metric import DENSE_LIMIT
from floraljax.samplers.pooled import Point, PooledSampler, Transition, jittered


class KernelState(NamedTuple):
    """A position, and whatever else the kernel keeps."""

    position: Array
    state: PyTree


@dataclass(frozen=True)
class Adapter(PooledSampler):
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

    @abstractmethod
    def init_chain(self, key: Array, density: LogDensity, position: Array) -> PyTree:
        """The kernel's state for one chain at `position`."""

    @abstractmethod
    def step_chain(self, key: Array, density: LogDensity, chain: KernelState, step_size: Array) -> Transition:
        """One step of one chain."""

    def plan(self, dim: int) -> Plan:
        if dim <= DENSE_LIMIT:
            return Plan(chains=16, window=50, warmup=500, draws=500, max_draws=16000)
        return Plan(chains=4, window=50, warmup=1000, draws=1000, max_draws=16000)

    def init_kernel(
        self, key: Array, density: LogDensity, points: Point, previous: KernelState | None
    ) -> KernelState:
        keys = jax.random.split(key, len(points.position))
        states = jax.vmap(lambda key, position: self.init_chain(key, density, position))(
            keys, points.position
        )
        return KernelState(points.position, states)

    def points(self, chains: KernelState) -> Point:
        return Point(chains.position)

    def step(
        self, key: Array, density: LogDensity, chains: KernelState, step_size: Array, clock: Clock
    ) -> Transition:
        keys = jax.random.split(key, len(chains.position) + 1)
        size = jittered(keys[0], step_size)
        return jax.vmap(lambda key, chain: self.step_chain(key, density, chain, size))(keys[1:], chains)


@dataclass(frozen=True)
class BlackJAXKernel(Adapter):
    """`build(log_density, step_size, inverse_mass_matrix)` returns a BlackJAX algorithm.

    `BlackJAXKernel(blackjax.barker)`, or `BlackJAXKernel(lambda f, step, _: blackjax.mala(f, step))`.
    """

    def init_chain(self, key: Array, density: LogDensity, position: Array) -> PyTree:
        return self.build(density, 1.0, jnp.ones_like(position)).init(position, key)

    def step_chain(self, key: Array, density: LogDensity, chain: KernelState, step_size: Array) -> Transition:
        state, info = self.build(density, step_size, jnp.ones_like(chain.position)).step(key, chain.state)
        return _transition(chain, KernelState(state.position, state), info, "acceptance_rate", "is_divergent")


@dataclass(frozen=True)
class NumPyroKernel(Adapter):
    """`build(potential_fn=...)` returns a NumPyro kernel, whose own warm-up gives way to ours.

    `NumPyroKernel(BarkerMH)`, or `NumPyroKernel(functools.partial(NUTS, max_tree_depth=6), target=0.9)`.
    """

    def init_chain(self, key: Array, density: LogDensity, position: Array) -> PyTree:
        return self.build(potential_fn=lambda z: -density(z)).init(key, 0, position, (), {})

    def step_chain(self, key: Array, density: LogDensity, chain: KernelState, step_size: Array) -> Transition:
        kernel, state = self.build(potential_fn=lambda z: -density(z)), chain.state
        # `init` prepares a NumPyro kernel to `sample`. Its result is unused, so it compiles to nothing.
        kernel.init(key, 0, chain.position, (), {})
        if hasattr(getattr(state, "adapt_state", None), "step_size"):
            state = state._replace(adapt_state=state.adapt_state._replace(step_size=step_size))
        state = kernel.sample(state, (), {})
        after = KernelState(getattr(state, kernel.sample_field), state)
        return _transition(chain, after, state, "accept_prob", "diverging")


def _transition(
    before: KernelState, after: KernelState, info: Any, acceptance: str, diverging: str
) -> Transition:
    """A step's result, from the named fields of `info`. Without an acceptance rate, a move counts as 1."""
    moved = (after.position != before.position).any()
    return Transition(after, getattr(info, acceptance, moved), jnp.asarray(getattr(info, diverging, False)))
