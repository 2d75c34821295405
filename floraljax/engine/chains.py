"""The compiled programs of a batch of cases: start the chains, advance them by whole windows, and adapt."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from floraljax.contracts import CHAIN_GROUP_AXIS, Clock, Guess, Model, PyTree, Sampler


@dataclass(frozen=True)
class Layout:
    """All that is static in a batch. `chains` counts a team's, and `span` the most windows in a launch."""

    model: Model
    sampler: Sampler
    chains: int
    window: int
    span: int = 1

    @property
    def cpu_options(self) -> dict[str, Any]:
        return getattr(self.model, "cpu_options", {})


def start(layout: Layout, streams: Array, data: PyTree, guess: Guess) -> PyTree:
    """The data, and each case's first state. `streams` holds four random words per case."""

    def one(stream: Array, data: PyTree, guess: Guess) -> PyTree:
        density = partial(layout.model.log_density, data=data)
        return layout.sampler.init(_key(stream), density, guess, layout.chains)

    return data, jax.tree.map(_strong, _each(one, streams, data, guess))


def advance(
    layout: Layout, streams: Array, data: PyTree, state: PyTree, clock: Clock, windows: Array
) -> PyTree:
    """Each case's state after so many `windows`, the last one's lesson, and the quantities and statistics.

    These are (chain, draw, ...), with room for `span` windows.
    """
    # Behind `jit`, finding a window's shapes does not trace it a second time.
    window = jax.jit(partial(_window, layout))

    def several(stream: Array, data: PyTree, state: PyTree) -> PyTree:
        def one(index: Array, carried: PyTree) -> PyTree:
            done = index * layout.window
            state, lesson, found = window(stream, data, carried[0], clock._replace(step=clock.step + done))
            kept = partial(
                lax.dynamic_update_slice_in_dim, start_index=done, axis=1, allow_negative_indices=False
            )
            return state, lesson, jax.tree.map(kept, carried[2], found)

        if layout.span == 1:
            return window(stream, data, state, clock)
        lesson, found = jax.tree.map(jnp.zeros_like, window.eval_shape(stream, data, state, clock)[1:])
        room = jax.tree.map(lambda leaf: leaf.repeat(layout.span, axis=1), found)
        return lax.fori_loop(0, windows, one, (state, lesson, room))

    return _each(several, streams, data, state)


def _window(layout: Layout, stream: Array, data: PyTree, state: PyTree, clock: Clock) -> PyTree:
    # Threefry is a block cipher, so keys that differ in a few bits give unrelated streams.
    stream ^= np.array([0, 1, 0, 1], np.uint32) * jnp.uint32(clock.step)
    density = partial(layout.model.log_density, data=data)
    state, trace = layout.sampler.advance(_key(stream), density, state, clock, layout.window)
    positions = trace.position.swapaxes(0, 1).reshape(-1, layout.model.dim)
    keys = jax.random.split(_key(stream[2:]), len(positions))
    flat = jax.vmap(layout.model.quantities, (0, None, 0))(positions, data, keys)
    draws = {name: v.reshape(layout.chains, layout.window, *v.shape[1:]) for name, v in flat.items()}
    stats = {"acceptance": trace.acceptance.T.astype(jnp.float32), "diverging": trace.diverging.T}
    return jax.tree.map(_strong, state), trace.adaptation_stats, (draws, stats)


def adapt(sampler: Any, states: list[PyTree], lessons: list[PyTree], clock: Clock) -> list[PyTree]:
    """Each team's state, once it has learned from the last window of all."""
    together = jax.vmap(partial(sampler.adapt, clock=clock), axis_name=CHAIN_GROUP_AXIS)
    stacked = jax.tree.map(lambda *teams: jnp.stack(teams, axis=1), *zip(states, lessons, strict=True))
    learned = jax.tree.map(_strong, _each(together, *stacked))
    return [jax.tree.map(itemgetter((slice(None), team)), learned) for team in range(len(states))]


def _each(function: Callable[..., PyTree], *batch: PyTree) -> PyTree:
    """`function` of each case. A single case skips `vmap`, which would turn its branches into masks."""
    if len(jax.tree.leaves(batch)[0]) > 1:
        return jax.vmap(function)(*batch)
    return jax.tree.map(
        lambda leaf: jnp.asarray(leaf)[None], function(*jax.tree.map(lambda leaf: leaf[0], batch))
    )


def _key(words: Array) -> Array:
    return jax.random.wrap_key_data(words[:2], impl="threefry2x32")


def _strong(leaf: Array) -> Array:
    """Python scalars in a state are weakly typed, but each window must take the types that it returns."""
    return leaf.astype(leaf.dtype) if jax.typeof(leaf).weak_type else leaf
