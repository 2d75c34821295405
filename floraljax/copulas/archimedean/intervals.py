"""Nodes and weights for the probability of visits that are known only to lie in intervals.

That probability is a signed sum of the copula over the corners of a box, which cancels for narrow intervals
and in far tails. So each interval is split into weighted nodes in the most accurate of three ways:

- the difference of its two corners;
- Gauss-Legendre quadrature of the derivative in t, which is positive;
- the same in h(t), where t is too near the link's singularity but the outer copula is still smooth.

Intervals are split widest first, and each multiplies the nodes by 2 or 3 whichever way is chosen.
"""

from dataclasses import replace
from functools import partial
from math import log
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from floraljax.copulas.archimedean.family import Link, Psi
from floraljax.copulas.archimedean.nested import Nest
from floraljax.special.logspace import LOG_HALF, LOG_ZERO, log_difference, log_sum, materialize, rows

LOG_ROUNDING = log(1e-15)
# After this many differences rounding has grown so much that only a finer rule can take over from them.
TWO_POINT_SPLITS = 5
# How far the spans understate the loss over so many differences, as found against mpmath.
LOG_UNDERSTATED = 12.0


class Gauss(NamedTuple):
    """A Gauss-Legendre rule on [0, 1]. With n nodes its relative error is span^(2n) / `divisor`."""

    nodes: tuple[float, ...]
    weights: tuple[float, ...]
    divisor: float
    max_span: float

    def is_better(self, log_span: Array, log_loss: Array, log_loss_before: Array) -> Array:
        """Whether it errs less than a difference that magnifies rounding by `log_loss`.

        Earlier differences magnify either error, unless all the nodes use the rule, whose error is smooth.
        So they count in its favour only for all nodes at once, as judged at the first, whose span is longest.
        """
        excess = 2 * len(self.nodes) * log_span - log(self.divisor) - LOG_ROUNDING - log_loss
        short = log_span < log(self.max_span)
        better_for_all = (short & (excess < log_loss_before))[:1]
        return short & ((excess < 0) | better_for_all)


TWO_POINT = Gauss((0.5 - 12**-0.5, 0.5 + 12**-0.5), (1 / 2, 1 / 2), 4320, 0.2)
THREE_POINT = Gauss((0.5 - 0.15**0.5, 0.5 + 0.15**0.5, 0.5), (5 / 18, 5 / 18, 8 / 18), 2016000, 1.2)


class Sites(NamedTuple):
    """The visits of several sites, on the scale t of the inner generators.

    `log_t` is each period's near corner, and `order` counts its exact visits, both as (periods, sites).
    `log_width` is each interval's length in t, as (intervals, sites). `member` marks its period, as
    (intervals, periods, sites), or no period if the site has fewer intervals.
    """

    log_t: Array
    order: Array
    member: Array
    log_width: Array


class Nodes(NamedTuple):
    """Weighted points of evaluation. The first five are (nodes, periods, sites), the rest (nodes, sites).

    Where a period's last interval, of `log_width_in_h` in t, is integrated in h, the node is `log_extra_h`
    beyond h(t). `log_loss` is how much the differences so far magnify rounding.
    """

    log_t: Array
    order: Array
    in_h: Array
    log_extra_h: Array
    log_width_in_h: Array
    log_weight: Array
    sign: Array
    log_loss: Array


def integration_nodes(nest: Nest, sites: Sites) -> tuple[Nodes, int]:
    """The nodes whose signed sum is a site's probability, and how many there were before the last split."""
    log_t, order, member, log_width = sites
    zeros = jnp.zeros((1, log_t.shape[-1]), log_t.dtype)
    no_h = jnp.zeros((1, *log_t.shape), bool)
    none = jnp.full(no_h.shape, LOG_ZERO)
    nodes = Nodes(log_t[None], order[None], no_h, none, jnp.zeros_like(none), zeros, zeros + 1, zeros)
    if len(member) > 1:
        member, log_width = _widest_first(nest, log_t, member, log_width)
        nodes = nodes._replace(log_loss=_links_loss(nest, log_t, order, member, log_width)[None])
    final_order = order + member.sum(0)
    for i in range(len(member)):
        rule = TWO_POINT if i < TWO_POINT_SPLITS else THREE_POINT
        parents = len(nodes.sign)
        if i == TWO_POINT_SPLITS:
            nodes = nodes._replace(log_loss=_worst_loss(nest, log_t, member, log_width, nodes.log_loss))
        nodes = _split(nest, rule, nodes, member[i], log_width[i], member[i + 1 :].sum(0), final_order)
    return nodes, parents


def corners(outer: Psi, nodes: Nodes, parents: int, split: Array) -> tuple[Array, Array, Array]:
    """Which nodes take no derivative, and the log and sign of their terms.

    At sites with an interval, which `split` marks, they come in pairs of opposite sign. So near 1 they can
    all be taken as psi - 1, which cancels less.
    """
    plain = materialize((nodes.order == 0).all(1))
    high = jnp.tile(outer.value.lower[:parents] > LOG_HALF, (len(plain) // parents, 1))
    flipped = plain & split & high
    return plain, jnp.where(flipped, outer.value.upper, outer.value.lower), jnp.where(flipped, -1, 1)


def in_own_period(values: Array, member: Array) -> Array:
    """The value in the interval's own period."""
    return sum(rows(jnp.where(member, values, 0), -2))  # type: ignore[return-value]


def _widest_first(nest: Nest, log_t: Array, member: Array, log_width: Array) -> tuple[Array, Array]:
    """The intervals in falling order of their length in h, after those that a site lacks."""
    base = nest.link(log_t)
    wide = nest.link(log_sum([log_t, log_width[:, None]]))
    reach = log_length_in_h(base, wide, log_width[:, None])
    key = lax.stop_gradient(jnp.where(member.any(1), in_own_period(reach, member), jnp.inf))
    index = np.arange(len(member))
    before = (key[:, None] > key) | ((key[:, None] == key) & (index[:, None] < index)[..., None])
    chosen = before.sum(0) == index[:, None, None]
    return (chosen[:, :, None] & member).any(1), jnp.where(chosen, log_width, 0).sum(1)


def log_length_in_h(near: Link, far: Link, log_width: Array) -> Array:
    """log(h(t + width) - h(t)). Where the difference cancels, the slope gives it."""
    cancels = far.log_value - near.log_value < 1e-8
    return jnp.where(cancels, far.log_slope + log_width, log_difference(far.log_value, near.log_value))


def _links_loss(nest: Nest, log_t: Array, order: Array, member: Array, log_width: Array) -> Array:
    """The log of how much more rounding grows in differences than the links' bends suggest.

    A bend's terms are weighted by the gap between the taus. So a small gap adds to the loss, up to that
    of a link with no bend.
    """
    link = nest.link(log_t)
    outer, final_order = nest.outer(link), order + member.sum(0)
    outer_rate = jnp.maximum(outer.log_slope - outer.value.lower, outer.log_bend)
    steeper = jnp.maximum(link.log_bend - link.log_slope - outer_rate, 0)
    shortfall = steeper * jnp.maximum(final_order - 1, 0)
    loss = jnp.where(member.any(0), jnp.minimum(shortfall, -jnp.log(jnp.minimum(nest.gap, 1))), 0)
    return lax.stop_gradient(loss.sum(0))


def _worst_loss(nest: Nest, log_t: Array, member: Array, log_width: Array, log_loss: Array) -> Array:
    """The log of how much differences across all the intervals could magnify rounding.

    `log_loss` counts on the derivatives to steepen, but the terms that do are weighted by the outer copula's
    gap to independence. The loss is at most that under a copula that does not steepen at all.
    """
    nest = replace(nest, within=lax.stop_gradient(nest.within), between=lax.stop_gradient(nest.between))
    log_t, log_width = lax.stop_gradient((log_t, log_width))
    link = nest.link(log_t)
    outer = nest.outer(link)
    spans = log_width + in_own_period(link.log_slope, member) + outer.log_slope - outer.value.lower
    flat = jnp.where(member.any(1), jnp.maximum(-LOG_HALF - spans, 0), 0).sum(0)
    gap = lax.stop_gradient(nest.outer_gap)
    return jnp.maximum(log_loss, jnp.minimum(flat, log_loss + LOG_UNDERSTATED - jnp.log(gap)))


def link_at(nest: Nest, nodes: Nodes) -> Link:
    """The links at the nodes. A period that is integrated in h has had its change of variable."""
    link = nest.link(nodes.log_t)
    log_value = log_sum([link.log_value, nodes.log_extra_h])
    return Link(log_value, jnp.where(nodes.in_h, 0, link.log_slope), link.log_bend)


def _split(
    nest: Nest, rule: Gauss, nodes: Nodes, member: Array, log_width: Array, to_come: Array, final_order: Array
) -> Nodes:
    """Split every node across one more interval. `to_come` counts each period's intervals after it."""
    link, far_t = link_at(nest, nodes), log_sum([nodes.log_t, log_width])
    log_reach = in_own_period(log_length_in_h(link, nest.link(far_t), log_width), member)
    spans = partial(_log_spans, link, nest.outer(link), member, log_width, log_reach)
    # Quadrature feels derivatives past the final order; a difference, those not yet differenced.
    smooth, steep = lax.stop_gradient((spans(final_order[None], 2), spans(nodes.order + to_come, 0)))
    loss_t, loss_h = (jnp.maximum(-LOG_HALF - span, 0) for span in steep)
    active = member.any(0)
    in_t = active & rule.is_better(smooth[0], loss_t, nodes.log_loss)
    free = (member & (to_come == 0) & (nodes.order == 0)).any(1)
    in_h = free & ~in_t & rule.is_better(smooth[1], loss_h, nodes.log_loss)
    differenced = active & ~in_t & ~in_h
    step_t, step_h, step_corner = (mode[:, None] & member for mode in (in_t, in_h, differenced))
    log_length = jnp.where(in_t, log_width, log_reach)

    def node(offset: float, weight: float, corner: Array, sign: Array) -> Nodes:
        return Nodes(
            jnp.where(step_t, log_sum([nodes.log_t, log_width + log(offset)]), corner),
            nodes.order + (step_t | step_h),
            nodes.in_h | step_h,
            jnp.where(step_h, log_reach[:, None] + log(offset), nodes.log_extra_h),
            jnp.where(step_h, log_width, nodes.log_width_in_h),
            nodes.log_weight + jnp.where(in_t | in_h, log_length + log(weight), 0),
            jnp.where(in_t | in_h, nodes.sign, sign),
            nodes.log_loss + jnp.where(differenced, loss_t, 0),
        )

    near = nodes.log_t, nodes.sign
    far = jnp.where(step_corner, far_t, nodes.log_t), jnp.where(active, -nodes.sign, 0)
    unused = nodes.log_t, jnp.zeros_like(nodes.sign)
    parts = map(node, rule.nodes, rule.weights, *zip(near, far, unused, strict=True))
    return jax.tree.map(lambda *leaves: materialize(jnp.concatenate(materialize(leaves))), *parts)


def _log_spans(
    link: Link, outer: Psi, member: Array, log_width: Array, log_reach: Array, order: Array, extra: int
) -> tuple[Array, Array]:
    """The interval's spans: its length in t and in h, in units in which a derivative changes e-fold."""
    steepening = outer.log_bend + jnp.log(order.sum(1) + extra)
    outer_rate = jnp.maximum(outer.log_slope - outer.value.lower, steepening)
    rate = jnp.maximum(link.log_slope + outer_rate[:, None], link.log_bend + jnp.log(order + extra))
    return log_width + in_own_period(rate, member), log_reach + outer_rate
