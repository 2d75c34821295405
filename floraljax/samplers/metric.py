"""The metric of the gradient samplers, as a linear change of coordinates, and how it is estimated.

Running a kernel on z, with position = A z, is the same as giving it the inverse mass matrix A A', and works
for kernels that take none. A is a full matrix up to `DENSE_LIMIT` dimensions, and a diagonal beyond.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from blackjax.adaptation.metric_buffers import MomentBlock, cgl_update_batch
from jax import Array

from floraljax.contracts import LogDensity

DENSE_LIMIT = 64


class Preconditioner(NamedTuple):
    """A and its inverse, as vectors if they are diagonal. The methods act on the last axis."""

    factor: Array
    inverse: Array

    @classmethod
    def from_sd(cls, scale: Array) -> Self:
        """The preconditioner for a posterior with these standard deviations and no correlation."""
        if scale.size > DENSE_LIMIT:
            return cls(scale, 1 / scale)
        return cls(jnp.diag(scale), jnp.diag(1 / scale))

    def unwhiten(self, z: Array) -> Array:
        return _times(self.factor, z)

    def whiten(self, position: Array) -> Array:
        return _times(self.inverse, position)

    def unwhiten_gradient(self, whitened: Array) -> Array:
        return _times(self.inverse.T, whitened)

    def whiten_gradient(self, gradient: Array) -> Array:
        return _times(self.factor.T, gradient)

    def whiten_density(self, log_density: LogDensity) -> LogDensity:
        return lambda z: log_density(self.unwhiten(z))


def no_moments(like: Preconditioner) -> MomentBlock:
    """The count, mean and sums of squares of no vectors. They are dense or diagonal as `like` is."""
    zeros = jnp.zeros_like(like.factor)
    return MomentBlock(jnp.zeros((), zeros.dtype), jnp.zeros(len(zeros), zeros.dtype), zeros)


def update_moments(moments: MomentBlock, vectors: Array, remember: Array) -> MomentBlock:
    """The moments with `vectors` added, or, unless `remember`, those of `vectors` alone."""
    earlier = MomentBlock(*(jnp.where(remember, part, 0) for part in moments))
    return cgl_update_batch(earlier, vectors.reshape(-1, vectors.shape[-1]))


def refit(current: Preconditioner, positions: MomentBlock, gradients: MomentBlock) -> Preconditioner:
    """The preconditioner that these draws suggest, shrunk towards the current one, which stays if they fail.

    A A' is the geometric mean of Cov(position) and the inverse of Cov(gradient). That minimises the Fisher
    divergence to a standard normal, and for a normal posterior it is exact long before the chains have mixed.
    """
    weight = 1 / positions.count
    whitening = _square_root(_shrink(weight * positions.m2, current.factor, weight))
    fitted = _balance(whitening, _shrink(weight * gradients.m2, current.inverse.T, weight))
    usable = jnp.isfinite(fitted.factor).all() & jnp.isfinite(fitted.inverse).all()
    return Preconditioner(*(jnp.where(usable, new, old) for new, old in zip(fitted, current, strict=True)))


def _times(matrix: Array, vectors: Array) -> Array:
    # For matrices this small, a fused product and sum beats a call to the matrix library.
    return matrix * vectors if matrix.ndim == 1 else (matrix * vectors[..., None, :]).sum(axis=-1)


def _shrink(covariance: Array, root: Array, weight: Array) -> Array:
    """The covariance, shrunk towards root root'."""
    return (1 - weight) * covariance + weight * (root @ root.T if root.ndim == 2 else jnp.square(root))


def _square_root(covariance: Array) -> Preconditioner:
    if covariance.ndim == 1:
        return Preconditioner(jnp.sqrt(covariance), 1 / jnp.sqrt(covariance))
    factor = jnp.linalg.cholesky(covariance)
    return Preconditioner(factor, jnp.linalg.inv(factor))


def _balance(current: Preconditioner, gradient_covariance: Array) -> Preconditioner:
    """Rescale coordinates in which positions have unit covariance, until it equals the gradients'."""
    if gradient_covariance.ndim == 1:
        stretch = (jnp.square(current.factor) * gradient_covariance) ** -0.25
        return Preconditioner(current.factor * stretch, current.inverse / stretch)
    values, vectors = jnp.linalg.eigh(current.factor.T @ gradient_covariance @ current.factor)
    stretch = values**-0.25
    return Preconditioner(current.factor @ vectors * stretch, (vectors / stretch).T @ current.inverse)
