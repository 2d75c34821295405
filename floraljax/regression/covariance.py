"""The covariance matrix of a group's effects, from standard deviations and partial correlations.

The partial correlations are those of a C-vine, mapped to (0, 1). Under an LKJ prior they are independent and
Beta distributed (Lewandowski, Kurowicka and Joe 2009).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from floraljax.errors import InputError
from floraljax.priors import Beta, Prior


@dataclass(frozen=True)
class GroupCovariance:
    """Of the columns `names`, those with the same number in `sets` are correlated.

    Results name the group by `suffix`, as in sd(x | block).
    """

    group: str
    names: tuple[str, ...]
    sets: tuple[int, ...]
    suffix: str = ""

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The correlated columns, as (later, earlier)."""
        return [(i, j) for i, number in enumerate(self.sets) for j in range(i) if self.sets[j] == number]

    @property
    def sd_names(self) -> list[str]:
        return [f"sd({name}{self.suffix})" for name in self.names]

    @property
    def cor_names(self) -> list[str]:
        return [f"cor({self.names[j]},{self.names[i]}{self.suffix})" for i, j in self.pairs]

    @property
    def sd_vector(self) -> str:
        """The name of all the group's sds in a `ParameterTable`."""
        return f"sd({self.group})"

    @property
    def cor_vector(self) -> str:
        """The name of all the group's partial correlations in a `ParameterTable`."""
        return f"cor({self.group})"

    def cholesky(self, parameters: Mapping[str, Any]) -> Any:
        """The Cholesky factor of the covariance, from the two vectors of `parameters`, in NumPy or JAX."""
        sds, size = parameters[self.sd_vector], len(self.names)
        xp = sds.__array_namespace__()
        if not self.pairs:
            return xp.diag(sds)
        partials = parameters[self.cor_vector]
        to_matrix = np.zeros((size, size, len(self.pairs)))
        to_matrix[*np.transpose(self.pairs), range(len(self.pairs))] = 1
        # The share of a row's variance that the earlier columns leave is the product of their 1 - r^2.
        log_left = to_matrix @ xp.log(4 * partials * (1 - partials)) @ np.triu(np.ones((size, size)), 1)
        return sds[:, None] * (to_matrix @ (2 * partials - 1) + np.eye(size)) * xp.exp(0.5 * log_left)

    def parameters(self, root: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `cholesky`, from any square root of the covariance, as (draw, column, column)."""
        triangle = np.linalg.qr(root.mT, mode="r")
        factor = triangle.mT * np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None]
        partials = [factor[:, i, j] / np.linalg.norm(factor[:, i, j:], axis=1) for i, j in self.pairs]
        return {
            self.sd_vector: np.linalg.norm(factor, axis=2),
            self.cor_vector: (1 + np.transpose(partials)) / 2,
        }

    def root(self, reported: Mapping[str, Any]) -> np.ndarray:
        """A square root of the covariance, as (..., column, column), from sds and correlations by name."""
        sds = np.stack([reported[name] for name in self.sd_names], axis=-1)
        correlation = np.ones_like(sds)[..., None] * np.eye(len(self.names))
        for name, (i, j) in zip(self.cor_names, self.pairs, strict=True):
            correlation[..., i, j] = reported[name]
        eigenvalues, eigenvectors = np.linalg.eigh(correlation, UPLO="L")
        if eigenvalues.min() < -1e-8:
            raise InputError(f"No effects can have these correlations by {self.group} at once. Weaken one.")
        return sds[..., None] * eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[..., None, :]

    def lkj_priors(self, shape: float) -> list[Prior]:
        """The priors of the partial correlations under LKJ(shape)."""
        later_columns = [self.sets[j + 1 :].count(self.sets[j]) for _, j in self.pairs]
        return [Beta(shape + (count - 1) / 2, shape + (count - 1) / 2) for count in later_columns]
