"""Posterior draws of a regression as blocks of coefficients, at fitted and at new levels of its groups."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from floraljax.regression.covariance import GroupCovariance
from floraljax.regression.design import LinearPredictor, RegressionDesign


def effects_name(group: str) -> str:
    """The variable that holds a group's effects, named as in brms."""
    return f"r_{group}"


def coefficient_blocks(
    design: RegressionDesign, draws: Mapping[str, np.ndarray], responses: int = 1
) -> list[np.ndarray]:
    """Each block as (draw, column, row level, response level), from variables shaped (draw, ...)."""
    count = len(next(iter(draws.values())))
    fixed, *groups = design.blocks
    blocks = [np.reshape([draws[name] for name in fixed.names], (-1, count)).T[..., None, None]]
    return blocks + [draws[effects_name(g.label)].reshape(count, *g.shape(responses)) for g in groups]


def with_new_levels(
    predictor: LinearPredictor,
    blocks: Sequence[np.ndarray],
    covariances: Sequence[GroupCovariance],
    draws: Mapping[str, np.ndarray],
    rng: np.random.Generator,
) -> tuple[LinearPredictor, list[np.ndarray]]:
    """A predictor on new rows, and blocks with just those rows' levels.

    A level that was not fitted gets an effect from its group's normal distribution, in each draw.
    """
    blocks, designs = list(blocks), list(predictor.designs)
    for index, design in enumerate(predictor.designs):
        if design.row_level is not None:
            levels, codes = np.unique(design.row_level, return_inverse=True)
            count, columns, fitted, responses = blocks[index].shape
            noise = rng.standard_normal((count, columns, (levels >= fitted).sum(), responses))
            new = np.einsum("dkl,dlrs->dkrs", covariances[index - 1].root(draws), noise)
            blocks[index] = np.concatenate([blocks[index][:, :, levels[levels < fitted]], new], axis=2)
            designs[index] = replace(design, row_level=codes)
    return LinearPredictor(predictor.offset, tuple(designs)), blocks
