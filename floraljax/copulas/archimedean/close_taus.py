"""The probability of intervals when `tau_within` is barely above `tau_between`.

A period's link is then h(t) = t plus a term of the size of its gap g. Where the period lies deep in a tail,
the first is too flat to difference and the second too steep for quadrature, so no one set of nodes suits
their sum. The fundamental theorem of calculus separates them:

    P(g) = P(0) + the integral of dP/dg from 0 to g.

P(0) is flat, and dP/dg is steep. The integral is so short that the two-point Gauss rule gives it. So each
such period makes three parts, each with nodes of its own, and k periods make 3^k. Other taus need one part.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from floraljax.copulas.archimedean import intervals
from floraljax.copulas.archimedean.intervals import TWO_POINT, Nodes, Sites
from floraljax.copulas.archimedean.nested import Nest, Polynomial
from floraljax.special.logspace import LOG_ZERO, in_any_case, log_sum

# A period's differences magnify rounding by up to 1 / gap. They are left whole while the product over the
# periods is below MAX_LOSS, or the gap is too wide for the two-point rule.
MAX_LOSS, MAX_GAP = 1e7, 3e-3
# The most periods of a site that are parted. With up to nine visits, no more can need it.
MAX_PERIODS = 4


class SignedSum(NamedTuple):
    """A sum of terms of either sign, and the sum of their absolute values, both in units of e^log_scale."""

    log_scale: Array
    total: Array
    magnitude: Array

    @classmethod
    def of(cls, log_size: Array, factor: Array, magnitude: Array) -> "SignedSum":
        """The sum of e^log_size times `factor`, over the first axis."""
        log_scale = lax.stop_gradient(log_size.max(0))
        size = jnp.exp(log_size - log_scale)
        return cls(log_scale, (factor * size).sum(0), lax.stop_gradient(magnitude * size).sum(0))


class Slopes(NamedTuple):
    """Which periods enter a part as dP/dg, as (periods, sites).

    `stretch` is d log t / dg. Stretching t as g changes holds h still at the period's far corner, and so
    keeps a large flat term out of the slope.
    """

    taken: Array
    stretch: Array


def parted_periods(nest: Nest, sites: Sites) -> int:
    """The most periods that a site of this design can need parted. A single visit feels no link."""
    if len(nest.groups) == 1:
        return 0
    return min(sum(visits > 1 for visits in nest.groups), len(sites.member), MAX_PERIODS)


def sum_of_parts(evaluate: Callable[[Nest, Sites, Slopes], SignedSum], nest: Nest, sites: Sites) -> SignedSum:
    """Add up `evaluate` over the parts. Those that no site needs are skipped."""
    periods = parted_periods(nest, sites)
    close = (nest.gap > 0) & (nest.gap < min(MAX_LOSS ** (-1 / periods), MAX_GAP))
    parted = close & sites.member.any(0) & (sites.order + sites.member.sum(0) > 1)
    rank = parted.cumsum(0)
    parted &= rank <= periods
    needed = 3 ** parted.sum(0)
    stretch = jnp.where(parted, _stretch(nest, sites), 0)
    dtype = stretch.dtype

    def part(index: Array) -> SignedSum:
        # A period's digit of the index, in base 3, chooses P(0) or one of the two Gauss nodes.
        digit = jnp.where(parted, index // 3 ** jnp.maximum(rank - 1, 0) % 3, 0)
        gap = jnp.where(parted, jnp.array([0, *TWO_POINT.nodes], dtype)[digit] * nest.gap, nest.gap)
        within = jnp.where(parted, nest.between / (1 - jnp.where(parted, gap, 0)), nest.within)
        shift = stretch * (gap - nest.gap)
        log_width = sites.log_width + intervals.in_own_period(shift, sites.member)
        stretched = sites._replace(log_t=sites.log_t + shift, log_width=log_width)
        result = evaluate(replace(nest, within=within, gap=gap), stretched, Slopes(digit > 0, stretch))
        log_weight = (jnp.log(jnp.where(digit > 0, nest.gap / 2, 1)) + sites.order * shift).sum(0)
        return result._replace(log_scale=jnp.where(index < needed, result.log_scale + log_weight, LOG_ZERO))

    @jax.checkpoint
    def unless_skipped(index: Array) -> SignedSum:
        zeros = jnp.zeros(needed.shape, dtype)
        nothing = SignedSum(zeros - jnp.inf, zeros, zeros)
        return lax.cond(in_any_case(index < needed.max()), part, lambda _: nothing, index)

    return SignedSum.of(*lax.map(unless_skipped, np.arange(3**periods)))


def polynomials(nest: Nest, nodes: Nodes, log_ratio: Array, slopes: Slopes) -> tuple[Array, Polynomial]:
    """`Nest.polynomials` at the nodes, or their slopes in the gap, which have one degree more.

    A period's factor is q(V) e^(-V h), and so its slope is (dq/dg - V q dh/dg) e^(-V h).
    """

    def moved(step: Array) -> tuple[Nest, Array]:
        within = nest.within * (1 + step / (1 - jnp.where(slopes.taken, nest.gap, 0)))
        return replace(nest, within=within, gap=nest.gap + step), step * slopes.stretch

    def log_reach(step: Array) -> Array:
        there, shift = moved(step)
        near, far = there.link(nodes.log_t + shift), there.link(log_far + shift)
        return intervals.log_length_in_h(near, far, nodes.log_width_in_h + shift)

    def factors(step: Array) -> tuple[Array, Array, Polynomial]:
        (there, shift), growth = moved(step), step * d_log_reach
        shifted = nodes._replace(log_t=nodes.log_t + shift, log_extra_h=nodes.log_extra_h + growth)
        link = intervals.link_at(there, shifted)
        log_size, coefficients = there.polynomials(link, log_ratio, nodes.order)
        return link.log_value, log_size + growth + (nodes.order - nodes.in_h) * shift, coefficients

    at_zero = (jnp.zeros_like(slopes.stretch),), (slopes.taken.astype(slopes.stretch.dtype),)
    log_far = log_sum([nodes.log_t, nodes.log_width_in_h])
    d_log_reach = jnp.where(nodes.in_h, jax.jvp(log_reach, *at_zero)[1], 0)
    (log_h, log_size, values), (d_log_h, d_log_size, d_values) = jax.jvp(factors, *at_zero)
    d_h = d_log_h * jnp.exp(log_h + log_ratio)
    result = [
        jnp.where(slopes.taken, d_value + d_log_size * value, value)
        for value, d_value in zip(values, d_values, strict=True)
    ]
    result.append(jnp.zeros_like(d_h))
    for k, value in enumerate(values):
        result[k + 1] -= d_h * value
        if nest.family.discrete:  # V (V)_k = (V)_(k + 1) + k (V)_k
            result[k] -= k * jnp.exp(-log_ratio) * d_h * value
    return log_size, result


def _stretch(nest: Nest, sites: Sites) -> Array:
    """-d log h / dg at each period's far corner."""
    log_widths = jnp.where(sites.member, sites.log_width[:, None], LOG_ZERO)
    log_far, within, between = lax.stop_gradient(
        (log_sum([sites.log_t, *log_widths]), nest.within, nest.between)
    )
    return -jax.jvp(lambda theta: nest.family.link(log_far, theta, between).log_value, (within,), (within,))[
        1
    ]
