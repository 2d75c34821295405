"""Arrays of sites in padded chunks, small enough for the processor's cache and alike in similar surveys."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from floraljax.special.logspace import materialize


class Weighted(Protocol):
    """Arrays with sites, or other items, on their last axis. Padding has a `weight` of 0."""

    @property
    def weight(self) -> Any: ...


def padded(count: int, step: int) -> int:
    """`count` rounded up to a multiple of `step` that similar counts share. A large one gains 25% at most."""
    step = max(step, 2 ** (count - 1).bit_length() // 8)
    return -(-count // step) * step


def in_chunks[T: Weighted](items: T, chunks: int, size: int) -> T:
    """From (..., items) to (chunks, ..., size). The padding repeats the last item, with no weight."""
    count = len(items.weight)
    index = np.minimum(np.arange(chunks * size), count - 1).reshape(chunks, size)
    items = jax.tree.map(lambda leaf: np.ascontiguousarray(np.moveaxis(leaf[..., index], -2, 0)), items)
    items.weight.reshape(-1)[count:] = 0
    return items


def as_one_chunk[T: Weighted](chunks: T, step: int) -> T:
    """All the items side by side, `padded` to a multiple of `step`."""
    size = padded(int(np.flatnonzero(chunks.weight).max(initial=0)) + 1, step)
    return jax.tree.map(lambda leaf: np.concatenate(leaf, axis=-1)[None, ..., :size], chunks)


def map_chunks[T: Weighted](function: Callable[[T], Array], chunks: T, shape: tuple[int, ...] = ()) -> Array:
    """`function` of each chunk in turn. A chunk that is all padding is skipped, for zeros of this `shape`."""

    def evaluate(index: Any) -> Array:
        take = partial(lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False)
        return function(materialize(jax.tree.map(take, chunks)))

    # Reverse mode would otherwise store every chunk's intermediate values, and the padding's too.
    @jax.checkpoint
    def unless_padding(chunk: tuple[Array, Array]) -> Array:
        index, is_used = chunk
        return lax.cond(is_used, lambda: evaluate(index), lambda: jnp.zeros(shape))

    if len(chunks.weight) == 1:
        return function(jax.tree.map(lambda leaf: leaf[0], chunks))[None]
    return lax.map(unless_padding, (np.arange(len(chunks.weight)), chunks.weight.any(1)))
