"""Group effects from coordinates that are close to standard normal, however much the data say about each.

Centred effects mix badly when the data say little, and non-centred ones when they say much. Here each
effect is placed, in turn, by its normal prior given the earlier ones and a fixed quadratic approximation to
its likelihood (Papaspiliopoulos, Roberts and Skoeld 2007). With no information that is the non-centred
form. It is a change of variables only: a poor approximation costs speed, never accuracy.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


class Evidence(NamedTuple):
    """The log likelihood of a level's effect u_k has the slope pull_k - anchor_k . fixed - sum_j P_jk u_j.

    `precision` (P) is (j, k, level), and zero for j > k. `pull` is (k, level), and `anchor` (k, level,
    fixed).
    """

    precision: Any
    pull: Any
    anchor: Any


def place(z: Array, factor: Array, fixed: Array, evidence: Evidence) -> tuple[Array, Array]:
    """Effects as (column, level), whose covariance has the Cholesky `factor`, and the log density of `z`.

    With u = factor e, each e_k is width z_k away from its mean given the earlier ones: a triangular system.
    """
    size = len(z)
    sd, own = (factor * np.eye(size)).sum(axis=1, keepdims=True), jnp.diagonal(evidence.precision).T
    width = lax.rsqrt(1 + own * sd * sd)
    gain = width * width * sd
    standard = width * z + gain * (evidence.pull - evidence.anchor @ fixed)
    if size > 1:
        coupling = jnp.tensordot(factor.T, evidence.precision, 1) * gain * np.tri(size, k=-1).T[..., None]
        standard = _substitute(coupling, standard)
    return factor @ standard, (jnp.log(width) - 0.5 * standard * standard).sum()


def _substitute(coupling: Array, target: Array) -> Array:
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
