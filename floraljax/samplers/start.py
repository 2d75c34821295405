"""Where chains begin, and what counts as a point that they may visit."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from floraljax.contracts import Guess, LogDensity, PyTree

_ATTEMPTS = 12


def guarded(log_density: LogDensity) -> LogDensity:
    """`log_density` with every value that is not finite turned into -inf, which any kernel rejects."""

    def density(position: Array) -> Array:
        value = log_density(position)
        return jnp.where(jnp.isfinite(value), value, -jnp.inf)

    return density


def disperse(
    key: Array, evaluate: Callable[[Array], PyTree], guess: Guess, chains: int
) -> tuple[Array, PyTree]:
    """Positions drawn around `guess`, and `evaluate` of each.

    A chain whose results are not all finite is drawn again, ever nearer the guess.
    """
    evaluate_all = jax.vmap(evaluate)
    centre = jnp.broadcast_to(guess.position, (chains, guess.position.shape[-1]))

    def usable(results: PyTree) -> Array:
        finite = [jnp.isfinite(leaf).reshape(chains, -1).all(axis=1) for leaf in jax.tree.leaves(results)]
        return jnp.stack(finite).all(axis=0)

    def attempt(carry: tuple[Array, Array, PyTree]) -> tuple[Array, Array, PyTree]:
        count, position, results = carry
        noise = jax.random.normal(jax.random.fold_in(key, count), centre.shape, centre.dtype)
        position = jnp.where(usable(results)[:, None], position, centre + 0.5**count * guess.scale * noise)
        return count + 1, position, evaluate_all(position)

    # Starting from NaN makes the first evaluation part of the loop, so the density is compiled once.
    unknown = jax.tree.map(lambda like: jnp.full_like(like, jnp.nan), jax.eval_shape(evaluate_all, centre))
    _, position, results = lax.while_loop(
        lambda carry: (carry[0] < _ATTEMPTS) & ~usable(carry[2]).all(),
        attempt,
        (jnp.asarray(0), centre, unknown),
    )
    return position, results
