"""A map that makes a posterior look like a standard normal, fitted from values of its log density.

The map is affine, after a triangular bend that gives skew, funnels and curved ridges. To fit it, the log
density at normal draws is regressed on Hermite polynomials. The linear and quadratic terms give a Newton step
for the affine part, and the cubic ones correct the bend. A regression on densities has far less noise than
moments of draws have, so a few hundred evaluations do what takes an empirical covariance many thousands.
"""

from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.linalg import cho_solve

from floraljax.special.logspace import materialize

# The bend levels off this many standard deviations out, so that it never extrapolates far.
REACH = 3.0
KNEE = 2.0
# Means under a standard normal, which keep the bend centred.
MEAN_KNEE, MEAN_SQUARE_LEVEL = 2.22, 0.78
# At most: the step of the centre in sds, and the factors by which a variance grows or shrinks.
LONGEST_STEP = 300.0
MOST_GROWTH, MOST_SHRINKAGE = 4.0, 400.0
POINTS_PER_TERM = 3
# A proposal a little too wide costs little; one too narrow traps chains in the tails.
MARGIN = 1.04
# Above this many coordinates, the terms that join two of them cost more to fit than they gain.
MOST_RIDGED = 16


class Transport(NamedTuple):
    """position = centre + factor @ bend(e).

    Coordinate i of the bend is skewed by `skew[i]`, scaled by exp(`funnel[i]` . e) and shifted by the
    quadratic form `ridge[i]`. The last two involve earlier coordinates only, so the Jacobian is triangular.
    """

    centre: Array
    factor: Array
    skew: Array
    funnel: Array
    ridge: Array

    @classmethod
    def around(cls, position: Array, scale: Array, order: Array | None) -> "Transport":
        dim = len(position)
        factor = jnp.diag(scale) if order is None else jnp.diag(scale)[:, order]
        return cls(position, factor, *(jnp.zeros((dim,) * rank, position.dtype) for rank in (1, 2, 3)))

    def __call__(self, e: Array) -> tuple[Array, Array]:
        """The images of `e`, shaped (dim, points), and their log Jacobians up to a constant."""
        dim, skew = len(e), self.skew[:, None]
        level = materialize(e / jnp.sqrt(1 + (e / REACH) ** 2))
        knee = jnp.sqrt(KNEE**2 + e**2)
        log_scale = _times(self.funnel, level)
        bent = (e + skew * (knee - MEAN_KNEE)) * jnp.exp(log_scale)
        if dim <= MOST_RIDGED:
            squares = level[:, None] * level - MEAN_SQUARE_LEVEL * np.eye(dim)[..., None]
            bent += self.ridge.reshape(dim, -1) @ squares.reshape(dim * dim, -1)
        image = self.centre[:, None] + _times(self.factor, materialize(bent))
        return image, (log_scale + jnp.log(1 + skew * e / knee)).sum(0)


def _times(matrix: Array, columns: Array) -> Array:
    """A product written out if it is small, since XLA then fuses it and saves a library call."""
    if len(columns) > MOST_RIDGED:
        return matrix @ columns
    return jnp.asarray(sum(matrix[:, k, None] * row for k, row in enumerate(columns)))


def points_needed(dim: int) -> int:
    """Evaluations per refit that afford every cubic term worth having in `dim` coordinates."""
    return POINTS_PER_TERM * len(_terms(dim, 3 if dim <= 9 else 2 if dim <= MOST_RIDGED else 1))


def refit(transport: Transport, e: Array, log_density: Array, log_weight: Array, pace: Array) -> Transport:
    """A better map, from the mapped posterior's `log_density` at `e`. A `pace` below 1 damps the change."""
    dim = len(e)
    excess = log_density + 0.5 * (e * e).sum(0)
    slope, curvature, cubic, noise = _regress(e, excess, _tempered(log_weight))
    values, vectors = jnp.linalg.eigh(jnp.eye(dim) - pace * curvature)
    values = jnp.clip(values, 1 / MOST_GROWTH, MOST_SHRINKAGE)
    covariance = (vectors / values) @ vectors.T
    # A quadratic is trusted as far out as its error, growing as a cube, stays below its gain.
    unexplained = jnp.sqrt((cubic**2).sum() / 6 + noise)
    radius = jnp.clip(jnp.sqrt(jnp.linalg.norm(slope) / unexplained), 1, LONGEST_STEP)
    step = vectors @ jnp.clip(pace * slope @ vectors / values, -radius, radius)
    # Cubic terms mean something only once the affine part nearly fits.
    distance = step @ step + (jnp.log(values) ** 2).sum()
    trust = 1 / (1 + (distance / dim) ** 2)
    cubic = pace * trust * cubic
    # Each term of the bend moves one kind of third derivative, by the inverse of the factor beside it.
    i, j, k = np.ogrid[:dim, :dim, :dim]
    moved = Transport(
        transport.centre + transport.factor @ step,
        MARGIN * transport.factor @ jnp.linalg.cholesky(covariance),
        jnp.clip(transport.skew + 0.43 * KNEE * (cubic * ((i == j) & (j == k))).sum((1, 2)), -0.85, 0.85),
        jnp.clip(transport.funnel + 0.58 * (cubic * ((i == j) & (k < i))).sum(1), -0.7, 0.7),
        jnp.clip(transport.ridge + 0.66 * cubic * ((j < i) & (k < i)), -0.7, 0.7),
    )
    # With no usable point, look closer to the centre.
    usable = jnp.isfinite(distance)
    shrunk = transport._replace(factor=transport.factor / 3)
    return Transport(*(jnp.where(usable, new, old) for new, old in zip(moved, shrunk, strict=True)))


def _tempered(log_weight: Array) -> Array:
    """Importance weights to the highest power, of at most 1, that leaves two fifths of the points effective.

    They aim the regression between the proposal and the posterior, and away from cliffs in the tails.
    """
    weights = jnp.exp(0.5 ** np.arange(24)[:, None] * (log_weight - log_weight.max()))
    enough = weights.sum(1) ** 2 / (weights**2).sum(1) >= 0.4 * (weights > 0).sum(1).max()
    return weights[jnp.argmax(enough.at[-1].set(True))]


@cache
def _terms(dim: int, distinct: int) -> np.ndarray:
    """Monomials up to the third degree, as triples of coordinates in which `dim` stands for the constant 1.

    A cubic one has at most `distinct` different coordinates.
    """
    triples = combinations_with_replacement(range(dim + 1), 3)
    return np.array([triple for triple in triples if dim in triple or len(set(triple)) <= distinct])


def _regress(e: Array, values: Array, weights: Array) -> tuple[Array, Array, Array, Array]:
    """The mean first three derivatives of `values` under a standard normal, and the residual variance."""
    dim, points = e.shape
    affordable = (
        n for n in (3, 2, 1) if POINTS_PER_TERM * len(_terms(dim, n)) <= min(points, points_needed(dim))
    )
    terms = _terms(dim, next(affordable, 0))
    rows = jnp.concatenate([e, jnp.ones((1, points))])
    design = rows[terms[:, 0]] * rows[terms[:, 1]] * rows[terms[:, 2]] * jnp.sqrt(weights)
    values = jnp.where(weights > 0, values, 0)
    values = (values - weights @ values / weights.sum()) * jnp.sqrt(weights)
    factor = jnp.linalg.cholesky(design @ design.T + 0.01 * jnp.eye(len(terms)), symmetrize_input=False)
    coefficients = cho_solve((factor, True), design @ values)
    noise = ((values - coefficients @ design) ** 2).sum() / weights.sum()
    index, multiplicity = _tensor_places(dim, terms)
    tensor = coefficients[index] * multiplicity
    cubic = tensor[:dim, :dim, :dim]
    slope = tensor[:dim, dim, dim] / 2 + (cubic * np.eye(dim)).sum((1, 2)) / 2
    return slope, tensor[:dim, :dim, dim], cubic, noise


def _tensor_places(dim: int, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each third derivative of the homogeneous polynomial: its monomial, and that monomial's factor."""
    places = np.full((dim + 1,) * 3, -1)
    places[*terms.T] = np.arange(len(terms))
    low, middle, high = np.sort(np.indices(places.shape), axis=0)
    repeats = (low == middle).astype(int) + (middle == high)
    index = places[low, middle, high]
    return np.maximum(index, 0), np.array([1.0, 2.0, 6.0])[repeats] * (index >= 0)
