"""Float64 arithmetic inside functions whose callers work in float32, which is JAX's default."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import signature
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_derivatives import SymbolicZero


def in_float64[**P](function: Callable[P, Array]) -> Callable[P, Array]:
    """Compute an elementwise function, and its derivatives, in float64, and round only the result."""
    parameters = signature(function)

    @wraps(function)
    def call(*args: P.args, **options: P.kwargs) -> Array:
        values = parameters.bind(*args, **options).args if options else args
        dtype = jnp.result_type(*jax.tree.leaves(values), float)
        if dtype == jnp.float64:
            return function(*args, **options)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values)):
            return _differentiable(function, *(jnp.asarray(value, dtype) for value in values))
        return _rounded(function, dtype, *values)

    return call


def _rounded(function: Callable[..., Array], dtype: Any, *values: Any) -> Array:
    with jax.enable_x64(True):
        return function(*(jnp.asarray(value, jnp.float64) for value in values)).astype(dtype)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _differentiable(function: Callable[..., Array], *values: Array) -> Array:
    return _rounded(function, values[0].dtype, *values)


@partial(_differentiable.defjvp, symbolic_zeros=True)
def _differentiable_jvp(
    function: Callable[..., Array], primals: tuple, tangents: tuple
) -> tuple[Array, Array]:
    """JAX may differentiate long after float64 is off again, so each partial derivative switches it on."""
    value = _differentiable(function, *primals)
    total = jnp.zeros_like(value)
    for index, tangent in enumerate(tangents):
        if not isinstance(tangent, SymbolicZero):
            total += tangent * _differentiable(partial(_slope, function, index), *primals)
    return value, total


def _slope(function: Callable[..., Array], index: int, *values: Array) -> Array:
    def along(moved: Array) -> Array:
        return function(*values[:index], moved, *values[index + 1 :])

    return jax.jvp(along, (values[index],), (jnp.ones_like(values[index]),))[1]
