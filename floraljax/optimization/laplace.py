"""The compiled parts of optimisation: the maximiser, the Hessian, and the quantities at given positions.

Each takes a batch of cases. The first two work in units of the guess's scale, in which the maximum is about
equally wide in every coordinate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from floraljax.contracts import Guess, Model, PyTree

MAX_ITERATIONS = 300
_GRADIENT_TOLERANCE = 1e-6
_DIFFERENCE_STEP = 1e-3


@dataclass(frozen=True)
class Objective:
    """What to maximise: the model's log posterior density, or without the prior its log-likelihood."""

    model: Model
    with_prior: bool

    def loss(self, data: PyTree, guess: Guess) -> Callable[[Array], Array]:
        maximand = self.model.log_density if self.with_prior else self.model.log_likelihood

        @jax.jit
        def loss(offset: Array) -> Array:
            value = maximand(guess.position + guess.scale * offset, data)
            return jnp.where(jnp.isfinite(value), -value, jnp.inf)

        return loss


class LocalQuadratic(NamedTuple):
    """The loss and its first two derivatives at a guess."""

    value: Array
    gradient: Array
    hessian: Array


def derivatives(objective: Objective, data: PyTree, guess: Guess) -> LocalQuadratic:
    """The loss around each guess. The Hessian is a central difference of gradients.

    That needs no second derivative of the model's special functions, and compiles its gradient only once.
    """

    def of_case(data: PyTree, guess: Guess) -> LocalQuadratic:
        dim = objective.model.dim
        steps = _DIFFERENCE_STEP * jnp.eye(dim)
        offsets = jnp.concatenate([steps, -steps, jnp.zeros((1, dim))])
        values, gradients = lax.map(jax.value_and_grad(objective.loss(data, guess)), offsets)
        hessian = (gradients[:dim] - gradients[dim:-1]) / (2 * _DIFFERENCE_STEP)
        return LocalQuadratic(values[-1], gradients[-1], (hessian + hessian.T) / 2)

    return jax.vmap(of_case)(data, guess)


def maximize(objective: Objective, data: PyTree, guess: Guess, start: LocalQuadratic) -> tuple[Array, Array]:
    """Where L-BFGS (Liu and Nocedal 1989) ends from each guess, and after how many iterations."""
    solver = optax.lbfgs()

    def of_case(data: PyTree, guess: Guess, start: LocalQuadratic) -> tuple[Array, Array]:
        loss = objective.loss(data, guess)

        def iterate(carry: PyTree) -> PyTree:
            count, offset, value, gradient, state, _ = carry
            move, state = solver.update(gradient, state, offset, value=value, grad=gradient, value_fn=loss)
            new_value, new_gradient = optax.tree.get(state, "value"), optax.tree.get(state, "grad")
            better = new_value < value
            return count + 1, jnp.where(better, offset + move, offset), new_value, new_gradient, state, better

        def unfinished(carry: PyTree) -> Array:
            count, _, _, gradient, _, better = carry
            return better & (count < MAX_ITERATIONS) & (jnp.abs(gradient).max() > _GRADIENT_TOLERANCE)

        zeros = jnp.zeros_like(guess.position)
        is_finite = jnp.isfinite(start.value)
        first = jnp.asarray(0), zeros, start.value, start.gradient, solver.init(zeros), is_finite
        count, offset, *_ = lax.while_loop(unfinished, iterate, first)
        return guess.position + guess.scale * offset, count

    return jax.vmap(of_case)(data, guess, start)


def quantities(objective: Objective, data: PyTree, positions: Array) -> dict[str, Array]:
    """Each case's quantities at its positions, which are shaped (case, draw, dim)."""
    keys = jax.random.split(jax.random.key(0), positions.shape[1])
    each_draw = jax.vmap(objective.model.quantities, (0, None, 0))
    return jax.vmap(each_draw, (0, 0, None))(positions, data, keys)
