"""From a sampler's position to a regression's coefficients and their log prior density.

A position starts with the coordinates of a `ParameterTable`, and goes on with each group's effects.
"""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from floraljax.priors.table import Transform
from floraljax.regression.covariance import GroupCovariance
from floraljax.regression.draws import effects_name
from floraljax.regression.effects import EffectLikelihood, group_effects
from floraljax.regression.priors import reported


class RegressionData(NamedTuple):
    """The table's coordinates are `centre` + `scale` @ position, so that the posterior is near standard."""

    transform: Transform
    centre: Any
    scale: Any
    bases: tuple[Any, ...]
    likelihoods: tuple[EffectLikelihood, ...]


class Coefficients(NamedTuple):
    """The table's `parameters` by name, and the `blocks` that a `LinearPredictor` takes, at one position."""

    parameters: dict[str, Array]
    blocks: list[Array]
    log_prior: Array


@dataclass(frozen=True)
class RegressionStructure:
    """The names of the `fixed` effects, and the covariance structure and shape of each group's effects."""

    fixed: tuple[str, ...]
    covariances: tuple[GroupCovariance, ...]
    shapes: tuple[tuple[int, int, int], ...]

    @property
    def dim(self) -> int:
        """The number of coordinates, without any that a model adds to the table."""
        variances = sum(len(covariance.names) + len(covariance.pairs) for covariance in self.covariances)
        return len(self.fixed) + variances + sum(map(prod, self.shapes))

    def coefficients(self, position: Array, data: RegressionData) -> Coefficients:
        start = len(data.centre)
        values, log_prior = data.transform.constrain(data.centre + data.scale @ position[:start])
        parameters = data.transform.named(values)
        fixed = parameters.get("b", np.zeros(0))
        blocks = [(data.bases[0] @ fixed)[:, None, None]]
        for index, (covariance, shape) in enumerate(zip(self.covariances, self.shapes, strict=True)):
            z = position[start : start + prod(shape)].reshape(shape[0], -1)
            cholesky = covariance.cholesky(parameters)
            effects, log_density = group_effects(z, cholesky, fixed, data.likelihoods[index])
            blocks.append((data.bases[index + 1] @ effects).reshape(shape))
            start, log_prior = start + prod(shape), log_prior + log_density
        return Coefficients(parameters, blocks, log_prior)

    def quantities(self, coefficients: Coefficients, data: RegressionData) -> dict[str, Array]:
        """Fixed effects, sds, correlations and each group's effects, by the names that users read."""
        quantities = reported(coefficients.parameters, self.fixed, self.covariances, data.bases)
        for covariance, effects in zip(self.covariances, coefficients.blocks[1:], strict=True):
            levels = [size for size in effects.shape[1:] if size > 1] or [1]
            quantities[effects_name(covariance.group)] = effects.reshape(-1, *levels)
        return quantities
