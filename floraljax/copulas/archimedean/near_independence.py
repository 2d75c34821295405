"""The probability of intervals under Gumbel's and Joe's families when `tau_between` is near 0.

In the dependent tail the generator is then e^-t, which is too flat to difference, plus a small remainder,
which is too steep for quadrature. So e^-t serves as a control variate. Under it the periods are independent,
and their probabilities multiply. Only the remainder is summed over the nodes of `intervals`.

Each period's own probability is the same problem with one period, where the part of e^-t has a closed form.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from floraljax.copulas.archimedean import intervals
from floraljax.copulas.archimedean.intervals import Nodes
from floraljax.copulas.archimedean.nested import Nest
from floraljax.copulas.archimedean.power import PowerFamily
from floraljax.special.arithmetic import decay
from floraljax.special.logspace import LOG_ZERO, in_any_case, log_sum

# Above this gap to independence the remainder is no longer small, and the whole generator is summed.
NEAR = 0.01
# No probability has a larger log t near independence. The cap keeps results finite where they are not used.
LOG_LARGEST = 50.0


def log_probability(nest: Nest, log_t: Array, order: Array, member: Array, log_width: Array) -> Array:
    """`intervals.log_probability`, for any family and however small the taus."""
    if not isinstance(nest.family, PowerFamily):
        return intervals.log_probability(nest, log_t, order, member, log_width)
    if len(nest.groups) == 1:
        # With one period, the two levels of the copula make a single generator at `within`.
        gap = nest.outer_gap + nest.gap[0, 0] * (1 - nest.outer_gap)
        return _one_period(nest, nest.within[0, 0], gap, log_t[0], order[0], member[:, 0], log_width)

    def periods_apart() -> Array:
        """e^-h is the family's own generator, at the ratio of the two thetas."""
        each = jax.vmap(partial(_one_period, nest), (0, 0, 0, 0, 1, None))
        ratio = nest.within[:, 0] / nest.between
        return each(ratio, nest.gap[:, 0], log_t, order, member, log_width).sum(0)

    dtype = jnp.result_type(log_t, nest.between)
    log_independent = lax.cond(
        in_any_case(nest.outer_gap < NEAR), periods_apart, lambda: jnp.zeros(log_t.shape[1:], dtype)
    )
    return _plus_remainder(log_independent, nest, log_t, order, member, log_width)


def _one_period(
    nest: Nest, theta: Array, gap: Array, log_t: Array, order: Array, member: Array, log_width: Array
) -> Array:
    """The log probability of one period's visits, under the generator at `theta`."""
    visits = max(nest.groups)
    within = theta.reshape(1, 1)
    alone = Nest(nest.family, (visits,), visits, within, theta, jnp.zeros_like(within), gap)
    if len(member) > visits:
        chosen = member & (member.cumsum(0) == jnp.arange(1, visits + 1)[:, None, None])
        member, log_width = chosen.any(1), jnp.where(chosen, log_width, 0).sum(1)
    # Under independence the probability is e^-t times the product of 1 - e^-width.
    shares = jnp.where(member, decay(jnp.minimum(log_width, LOG_LARGEST)).upper, 0)
    log_independent = shares.sum(0) - jnp.exp(jnp.minimum(log_t, LOG_LARGEST))
    return _plus_remainder(log_independent, alone, log_t[None], order[None], member[:, None], log_width)


def _plus_remainder(
    log_independent: Array, nest: Nest, log_t: Array, order: Array, member: Array, log_width: Array
) -> Array:
    """The log probability, given that under an independent outer copula, which is used only if `near`."""
    near = nest.outer_gap < NEAR
    # The remainder steepens as a generator does that is far from independence.
    steep = replace(nest, outer_gap=jnp.where(near, 1, nest.outer_gap))
    nodes, parents = intervals.integration_nodes(steep, log_t, order, member, log_width)
    log_term, factor = _terms(nest, near, nodes, parents, member.any((0, 1)))
    top = lax.stop_gradient(log_term.max(0))
    terms = factor * jnp.exp(log_term - top)
    total, eps = terms.sum(0), jnp.finfo(terms.dtype).eps
    # A remainder that is lost in rounding counts as none.
    counts = jnp.abs(total) > eps * (8 + jnp.abs(top)) * jnp.abs(terms).sum(0)
    log_total = top + jnp.log(jnp.where(near, jnp.where(counts, jnp.abs(total), 1), jnp.maximum(total, eps)))
    # A negative remainder takes away a share of the order of the gap, and so cancels nothing.
    less = log_independent + jnp.log1p(-jnp.exp(jnp.minimum(log_total - log_independent, -1)))
    both = jnp.where(total > 0, log_sum([log_independent, log_total]), less)
    return jnp.where(near, jnp.where(counts, both, log_independent), log_total)


def _terms(nest: Nest, near: Array, nodes: Nodes, parents: int, split: Array) -> tuple[Array, Array]:
    """Each node's term as a logarithm and a signed factor: the remainder's if `near`, or else the whole's."""
    family = nest.family
    assert isinstance(family, PowerFamily)
    link = intervals.link_at(nest, nodes)
    log_s = nest.outer_argument(link)
    outer = nest.psi(log_s)
    remainder = family.remainder(jnp.minimum(log_s, LOG_LARGEST), nest.outer_gap, nest.most)
    leading = [jnp.where(near, share, 1) for share in remainder.leading]
    moments = family.remaining_moments(outer, nest.outer_gap, leading)
    log_derivative, derivative = nest.derivative(link, outer, nodes.order, *moments)
    plain, log_corner, sign = intervals.corners(outer, nodes, parents, split)
    log_corner = jnp.where(near, outer.value.lower + outer.value.upper, log_corner)
    # Far from independence the derivative is positive, and its size belongs in the logarithm.
    size = lax.stop_gradient(jnp.where(near | plain, 1, jnp.maximum(derivative, jnp.finfo(log_s.dtype).tiny)))
    log_term = nodes.log_weight + jnp.where(plain, log_corner, log_derivative + jnp.log(size))
    factor = jnp.where(plain, jnp.where(near, remainder.value, sign), derivative / size)
    return jnp.where(nodes.sign == 0, LOG_ZERO, log_term), nodes.sign * factor
