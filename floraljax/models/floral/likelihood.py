"""The log-likelihood of each site: Beta margins joined by a nested copula, every observation an interval."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from floraljax.copulas.archimedean import near_independence
from floraljax.copulas.archimedean.family import Family
from floraljax.copulas.archimedean.nested import Nest, period_sums
from floraljax.special.beta import beta_tails, log_beta
from floraljax.special.logspace import LOG_HALF, LOG_ZERO, Tails, log_difference, materialize, rows


class Parameters(NamedTuple):
    """The Beta shapes of each period, tau_within as one number or one per period, and tau_between."""

    a: Any
    b: Any
    tau_within: Any
    tau_between: Any


class Weighted(Protocol):
    """Arrays of sites or corners, in which padding has a `weight` of 0."""

    @property
    def weight(self) -> Any: ...


class Block(NamedTuple):
    """Sites of one shape, on the last axis. With a leading axis of chunks, it is what `blocks.pack` makes.

    The grid (rows, periods, sites) holds each visit's exact value, or else the corner of its interval that is
    nearer to u = 1 in the copula. A period's two-corner intervals come first, and their far corners fill
    further rows. `slots`, as (intervals, far rows, periods, sites), lists a site's two-corner intervals.
    """

    x: Any
    logs: Tails
    present: Any
    exact: Any
    slots: Any
    exact_count: Any  # (periods, sites)
    exact_logs: Tails  # summed over each period's exact visits
    offset: Any  # (sites,): the log widths of intervals so narrow that they enter as exact
    weight: Any  # (sites,): how many identical sites this one stands for, or 0 for padding

    def total(self, likelihood: "Likelihood") -> Array:
        """The log-likelihood of all the chunks' sites."""
        return by_chunk(lambda chunk: weighted(likelihood.sites(chunk), chunk.weight), self).sum()


def weighted(sites: Array, weight: Array) -> Array:
    return jnp.where(weight > 0, weight * materialize(sites), 0).sum()


def by_chunk[T: Weighted](function: Callable[[T], Array], chunks: T, shape: tuple[int, ...] = ()) -> Array:
    """`function` of a chunk at a time, so that the work stays in the cache. Padding gives zeros."""

    def at(index: Any) -> Array:
        take = partial(lax.dynamic_index_in_dim, index=index, keepdims=False, allow_negative_indices=False)
        return function(materialize(jax.tree.map(take, chunks)))

    # Reverse mode would otherwise store every chunk's intermediate values, and the padding's too.
    @jax.checkpoint
    def unless_padding(place: tuple[Array, Array]) -> Array:
        return lax.cond(place[1], lambda: at(place[0]), lambda: jnp.zeros(shape))

    if len(chunks.weight) == 1:
        return function(jax.tree.map(lambda leaf: leaf[0], chunks))[None]
    return lax.map(unless_padding, (np.arange(len(chunks.weight)), chunks.weight.any(1)))


class Likelihood:
    """One set of parameters, with all that does not depend on the sites worked out once.

    `tails` is the Beta distribution function. The default is the quicker to compile, and serves every fit.
    """

    def __init__(
        self,
        family: Family,
        groups: tuple[int, ...],
        most: int,
        parameters: Parameters,
        tails: Callable[..., Tails] = beta_tails,
    ) -> None:
        self.tails = tails
        a, b = materialize(parameters[:2])
        self.beta = a[:, None], b[:, None], materialize(log_beta(a, b))[:, None]
        self.nest = Nest.of(family, groups, *parameters[2:], most) if family.max_tau else None

    def sites(self, block: Block) -> Array:
        margins = self.margins(block.exact_logs, block.exact_count)
        if self.nest is not None:
            return block.offset + self._joined(self.nest, block, margins)
        if block.x.size:
            margins += self._apart(block)
        return block.offset + sum(rows(margins))

    def margins(self, logs: Tails, count: Any) -> Array:
        """Each period's Beta log density of `count` values, from the sums of their `logs`."""
        a, b, log_norm = self.beta
        return (a - 1) * logs.lower + (b - 1) * logs.upper - count * log_norm

    def phi(self, x: Array, logs: Tails) -> tuple[Array, ...]:
        """log phi and log |phi'| at the margins' distribution functions."""
        assert self.nest is not None
        return tuple(map(materialize, self.nest.phi(self.tails(x, logs, *self.beta))))

    def copula(self, log_t: Array, order: Array | None) -> Array:
        """The log of the copula or, where an `order` is above 0, of that derivative in each period's t."""
        assert self.nest is not None
        link = self.nest.link(log_t)
        outer = self.nest.outer(link)
        if order is None:
            return outer.value.lower
        return jnp.where(sum(order) > 0, self.nest.log_derivative(link, outer, order), outer.value.lower)

    def _joined(self, nest: Nest, block: Block, margins: Array) -> Array:
        visits = len(block.present)
        log_phi, log_slope = self.phi(block.x, block.logs)
        log_t = period_sums(log_phi[:visits], block.present)
        exact = sum(rows(margins + sum(rows(jnp.where(block.exact, log_slope[:visits], 0)))))
        if len(block.slots):
            far = log_phi[visits:]
            log_width = log_difference(far, jnp.where(block.present, log_phi[:visits], LOG_ZERO)[: len(far)])
            log_width = jnp.where(block.slots, log_width, 0).sum((1, 2))
            return exact + near_independence.log_probability(
                nest, log_t, block.exact_count, block.slots.any(1), log_width
            )
        return exact + self.copula(log_t, block.exact_count)

    def _apart(self, block: Block) -> Array:
        """Each period's log probability of independent intervals, differenced in the smaller tail."""
        visits, u = len(block.present), materialize(self.tails(block.x, block.logs, *self.beta))
        near = Tails(
            jnp.where(block.present, u.lower[:visits], 0),
            jnp.where(block.present, u.upper[:visits], LOG_ZERO),
        )
        far, pairs = Tails(u.lower[visits:], u.upper[visits:]), len(block.x) - visits
        low = far.lower < LOG_HALF
        between = log_difference(
            jnp.where(low, near.lower[:pairs], far.upper), jnp.where(low, far.lower, near.upper[:pairs])
        )
        return near.lower.sum(0) + jnp.where(block.slots.any(0), between - near.lower[:pairs], 0).sum(0)
