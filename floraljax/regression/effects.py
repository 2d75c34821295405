"""Partially non-centred group effects, whose coordinates are near standard normal however much the data say.

Centred effects mix badly when the data say little, and non-centred ones when they say much. Here each effect
is standardised, in turn, by its normal prior given the earlier ones and a fixed quadratic approximation to
its likelihood (Papaspiliopoulos, Roberts and Skoeld 2007). With no information that is the non-centred
form. It is a change of variables only: a poor approximation costs speed, never accuracy.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


class EffectLikelihood(NamedTuple):
    """A quadratic log-likelihood, with the slope score_k - C_k . fixed - sum_j I_jk u_j in the effect u_k.

    `information` (I) is (j, k, level), and zero for j > k. `score` is (k, level), and `cross_information`
    (C) is (k, level, fixed effect).
    """

    information: Any
    score: Any
    cross_information: Any


def group_effects(
    z: Array, cholesky: Array, fixed: Array, likelihood: EffectLikelihood
) -> tuple[Array, Array]:
    """The effects at the coordinates `z`, both as (column, level), and the log prior density of `z`.

    The effects are `cholesky` times e. Each e_k lies z_k conditional sds from its mean given the earlier
    ones, which is a triangular system of equations.
    """
    size = len(z)
    prior_sd = (cholesky * np.eye(size)).sum(axis=1, keepdims=True)
    conditional_sd = lax.rsqrt(1 + jnp.diagonal(likelihood.information).T * prior_sd * prior_sd)
    gain = conditional_sd * conditional_sd * prior_sd
    e = conditional_sd * z + gain * (likelihood.score - likelihood.cross_information @ fixed)
    if size > 1:
        coupling = jnp.tensordot(cholesky.T, likelihood.information, 1) * gain
        e = _solve_triangular(coupling * np.tri(size, k=-1).T[..., None], e)
    return cholesky @ e, (jnp.log(conditional_sd) - 0.5 * e * e).sum()


def _solve_triangular(coupling: Array, target: Array) -> Array:
    """Solve x_k + sum_{j < k} coupling_jk x_j = target_k for all levels at once.

    Declaring it a linear solve makes its gradient one more such solve, which halves the time to compile.
    """

    def forwards(_: Any, x: Array) -> Array:
        for j in range(len(x) - 1):
            x = x - coupling[j] * x[j]
        return x

    def backwards(_: Any, x: Array) -> Array:
        for k in range(len(x) - 1, 0, -1):
            x = x - coupling[:, k] * x[k]
        return x

    return lax.custom_linear_solve(
        lambda x: x + (coupling * x[:, None]).sum(axis=0), target, forwards, backwards
    )
