"""Linear coordinates in which the posterior is close to a standard normal, and how they are learned.

Running a kernel on z, with position = A z, is the same as giving it the metric A A', and works for kernels
that take no metric. A is a full matrix for small posteriors, and a diagonal, held as a vector, for large.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array

DENSE_LIMIT = 64


class Frame(NamedTuple):
    """A and its inverse. The methods act on the last axis."""

    factor: Array
    inverse: Array

    @classmethod
    def scaled(cls, scale: Array) -> Self:
        """The frame of a posterior with these standard deviations and no correlation."""
        if scale.size > DENSE_LIMIT:
            return cls(scale, 1 / scale)
        return cls(jnp.diag(scale), jnp.diag(1 / scale))

    def position(self, z: Array) -> Array:
        return _times(self.factor, z)

    def whiten(self, position: Array) -> Array:
        return _times(self.inverse, position)

    def gradient(self, whitened: Array) -> Array:
        return _times(self.inverse.T, whitened)

    def whiten_gradient(self, gradient: Array) -> Array:
        return _times(self.factor.T, gradient)


class Moments(NamedTuple):
    """Running count, mean and covariance (or variances) of some vectors."""

    size: Array
    mean: Array
    spread: Array

    @classmethod
    def empty(cls, frame: Frame) -> Self:
        zeros = jnp.zeros_like(frame.factor)
        return cls(jnp.zeros((), zeros.dtype), jnp.zeros(len(zeros), zeros.dtype), zeros)

    def including(self, vectors: Array, remember: Array) -> "Moments":
        """These moments with `vectors` added (Chan, Golub and LeVeque 1979), or of `vectors` alone."""
        rows = vectors.reshape(-1, vectors.shape[-1])
        size = jnp.where(remember, self.size, 0) + len(rows)
        share = len(rows) / size
        mean = rows.mean(axis=0)
        shift = mean - self.mean
        within, between = self._square(rows - mean) / len(rows), self._square(shift[None])
        spread = share * within + jnp.where(remember, (1 - share) * (self.spread + share * between), 0)
        return Moments(size, jnp.where(remember, self.mean + share * shift, mean), spread)

    def _square(self, rows: Array) -> Array:
        return rows.T @ rows if self.spread.ndim == 2 else jnp.square(rows).sum(axis=0)


def refit(frame: Frame, positions: Moments, gradients: Moments) -> Frame:
    """The frame that these draws suggest, drawn a little towards `frame`, which stays if they are unusable.

    A A' is the geometric mean of Cov(position) and the inverse of Cov(gradient). That minimises the Fisher
    divergence to a standard normal, and for a normal posterior it is exact long before the chains have mixed.
    """
    weight = 1 / positions.size
    white = _root(_towards(positions.spread, frame.factor, weight))
    fitted = _balance(white, _towards(gradients.spread, frame.inverse.T, weight))
    usable = jnp.isfinite(fitted.factor).all() & jnp.isfinite(fitted.inverse).all()
    return Frame(*(jnp.where(usable, new, old) for new, old in zip(fitted, frame, strict=True)))


def _times(matrix: Array, vectors: Array) -> Array:
    # For matrices this small, a fused product and sum beats a call to the matrix library.
    return matrix * vectors if matrix.ndim == 1 else (matrix * vectors[..., None, :]).sum(axis=-1)


def _towards(spread: Array, root: Array, weight: Array) -> Array:
    return (1 - weight) * spread + weight * (root @ root.T if root.ndim == 2 else jnp.square(root))


def _root(spread: Array) -> Frame:
    if spread.ndim == 1:
        return Frame(jnp.sqrt(spread), 1 / jnp.sqrt(spread))
    factor = jnp.linalg.cholesky(spread)
    return Frame(factor, jnp.linalg.inv(factor))


def _balance(frame: Frame, gradient_spread: Array) -> Frame:
    """Rescale a frame in which positions are white, until they and their gradients spread equally."""
    if gradient_spread.ndim == 1:
        stretch = (jnp.square(frame.factor) * gradient_spread) ** -0.25
        return Frame(frame.factor * stretch, frame.inverse / stretch)
    values, axes = jnp.linalg.eigh(frame.factor.T @ gradient_spread @ frame.factor)
    stretch = values**-0.25
    return Frame(frame.factor @ axes * stretch, (axes / stretch).T @ frame.inverse)
