"""Group effects from coordinates that are close to standard normal, however much the data say about each.

Centred effects mix badly when the data say little, and non-centred ones when they say much. Here each
effect is placed, in turn, by its normal prior given the earlier ones and a fixed quadratic approximation to
its likelihood (Papaspiliopoulos, Roberts and Skoeld 2007). With no information that is the non-centred
form. It is a change of variables only: a poor approximation costs speed, never accuracy.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Evidence(NamedTuple):
    """An effect's log likelihood is near -h u^2 / 2 + (pull - coupling . earlier - anchor . fixed) u.

    `precision` (h) and `pull` are (column, level), `coupling` is (earlier column, column, level), and
    `anchor` is (column, level, fixed effect).
    """

    precision: Any
    pull: Any
    coupling: Any
    anchor: Any


def place(z: Array, factor: Array, fixed: Array, evidence: Evidence) -> tuple[Array, Array]:
    """Effects as (column, level), whose covariance has the Cholesky `factor`, and the log density of `z`."""
    pull = evidence.pull - evidence.anchor @ fixed

    means: list[Any] = [0.0] * len(z)
    pulls, effects, log_density = list(pull), [], 0.0
    for k in range(len(z)):
        sd, precision = factor[k, k], evidence.precision[k]
        width = lax.rsqrt(1 + precision * sd * sd)
        standard = width * (z[k] + width * sd * (pulls[k] - precision * means[k]))
        effects.append(means[k] + sd * standard)
        log_density += jnp.log(width) - 0.5 * standard * standard
        for later in range(k + 1, len(z)):
            means[later] += factor[later, k] * standard
            pulls[later] -= evidence.coupling[k, later] * effects[k]
    return jnp.stack(effects), jnp.sum(log_density)
