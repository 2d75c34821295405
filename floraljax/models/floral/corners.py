"""Sites with two-corner intervals, as signed sums over the copula's corners.

Each distinct value and corner is worked out once, and sites in cover classes share most of both. That is far
cheaper to compile and to run than `copulas.intervals`, but a sum can cancel, so each has an error bound.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from floraljax.models.floral.blocks import Visits, in_chunks, inside, padded
from floraljax.models.floral.likelihood import Likelihood, by_chunk, weighted
from floraljax.special.logspace import LOG_ZERO, Tails, log_sum, materialize, rows

# Rounding in a corner's logarithm, relative to 1 plus its size: for a probability, and for a derivative.
PLAIN_NOISE, DERIVED_NOISE = 1e-15, 3e-14
# Past either, the corners would fill too much memory.
MOST_TERMS, MOST_CORNERS = 2**19, 2**15
# Shapes are rounded up to these, so that similar surveys share a program. Empty chunks are skipped.
CHUNK, FEWEST_CHUNKS, MOST_CHUNKS = 32, 16, 64
FEWEST_TERMS, FEW_VALUES, VALUES = 16, 16, 64


class Bounded(NamedTuple):
    value: Any
    error: Any


class Chunk(NamedTuple):
    """Corners, on the last axis. `order` counts each period's exact visits, or is None if there are none."""

    places: Any  # (visits, periods, corners)
    order: Any  # (periods, corners)
    weight: Any  # (corners,): 0 for padding


class Corners(NamedTuple):
    """The sites are the land use's `patterns`, and then padding. A site's first term is its largest.

    `x` holds each period's distinct values. A place is an index into it, flattened, or its size for none.
    """

    x: Any  # (periods, values)
    logs: Tails
    chunks: Chunk
    terms: Any  # (terms, sites): indices of corners
    signs: Any  # (terms, sites): 0 for padding
    exact: Any  # (visits, periods, sites): the places of exact visits, or None
    offset: Any
    weight: Any

    def sites(self, likelihood: Likelihood) -> Bounded:
        """Each site's log-likelihood, and a bound on its error.

        A sum lost in rounding takes the size of that rounding. So it draws a sampler in, and is found out.
        """
        log_phi, log_slope = likelihood.phi(self.x, self.logs)
        table = materialize(jnp.append(log_phi, LOG_ZERO))

        def corners(chunk: Chunk) -> Array:
            return likelihood.copula(log_sum(rows(table[chunk.places])), chunk.order)

        terms = materialize(by_chunk(corners, self.chunks, self.chunks.weight.shape[1:]).ravel()[self.terms])
        top = lax.stop_gradient(terms[0])
        rounding = PLAIN_NOISE if self.exact is None else DERIVED_NOISE
        noise = rounding * (1 + abs(top)) * abs(self.signs).sum(0)
        total = materialize(jnp.maximum((self.signs * materialize(jnp.exp(terms - top))).sum(0), noise))
        value = top + jnp.log(total)
        if self.exact is not None:
            each = materialize(jnp.append(likelihood.margins(self.logs, 1) + log_slope, 0))
            value += self.offset + sum(rows(sum(rows(each[self.exact]))))
        return Bounded(value, noise / total)

    def total(self, likelihood: Likelihood) -> Array:
        return weighted(self.sites(likelihood).value, self.weight)


def corners_of(visits: Visits, most: int) -> Corners | None:
    """None if there is no two-corner interval, or too many corners. No site has over `most` visits."""
    paired, count = inside(visits.far), len(visits.weight)
    sizes = 2 ** paired.sum((1, 2))
    shape = max(sizes.max(), min(2**most, FEWEST_TERMS)), padded(count, CHUNK)
    if not paired.any() or shape[0] * shape[1] > MOST_TERMS:
        return None
    x, (near, far) = _distinct_values(np.stack([visits.near, visits.far]))
    # The binary digits of a term's number say which of its site's intervals are at their far ends.
    term, site = np.nonzero(np.arange(shape[0])[:, None] < sizes)
    digit = (paired.reshape(count, -1).cumsum(1) - 1).clip(0).reshape(paired.shape)
    at_far = paired[site] & ((term[:, None, None] >> digit[site]) % 2 == 1)
    # A period's visits are exchangeable, so sorting them finds equal corners.
    places = np.sort(np.where(at_far, far[site], near[site]))
    order = visits.exact.sum(2, dtype=np.int32)[site]
    keys = np.column_stack([places.reshape(len(site), -1), order])
    keys = keys.view(f"V{keys[0].nbytes}").ravel()
    _, first, corner = np.unique(keys, return_index=True, return_inverse=True)
    if len(first) > MOST_CORNERS:
        return None
    terms, signs = np.zeros(shape, np.int32), np.zeros(shape)
    terms[:, :count], signs[0] = corner[:count], 1
    terms[term, site], signs[term, site] = corner, (-1) ** at_far.sum((1, 2))
    derived, filled = visits.exact.any(), np.minimum(np.arange(shape[1]), count - 1)
    distinct = Chunk(places[first], order[first].astype(float) if derived else None, np.ones(len(first)))
    room = max(2 ** (len(first) - 1).bit_length(), FEWEST_CHUNKS * CHUNK)
    chunks = min(room // CHUNK, MOST_CHUNKS)
    return Corners(
        x,
        Tails(np.log(x), np.log1p(-x)),
        in_chunks(distinct, chunks, room // chunks),
        terms,
        signs,
        np.ascontiguousarray(np.where(visits.exact, near, x.size)[filled].T) if derived else None,
        visits.offset[filled],
        np.pad(visits.weight.astype(float), (0, shape[1] - count)),
    )


def _distinct_values(ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`Corners.x`, and the places of `ends`, whose last axes are (periods, visits)."""
    by_period = [np.unique(own[inside(own)]) for own in np.moveaxis(ends, -2, 0)]
    most = max(map(len, by_period))
    x = np.full((len(by_period), FEW_VALUES if most <= FEW_VALUES else padded(most, VALUES)), 0.5)
    places = np.empty(ends.shape, np.int32)
    for period, values in enumerate(by_period):
        x[period, : len(values)] = values
        places[..., period, :] = period * x.shape[1] + np.searchsorted(values, ends[..., period, :])
    return x, np.where(inside(ends), places, x.size)
