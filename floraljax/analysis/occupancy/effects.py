"""Tables of the effects of each species, and of the levels of other groups."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from floraljax.analysis.occupancy.posterior import labelled, statistics
from floraljax.errors import InputError, check_choice
from floraljax.formula import natural_order
from floraljax.models.occupancy.density import effects_name
from floraljax.models.occupancy.problem import Occupancy
from floraljax.results import convergence
from floraljax.results.summary import CHECKS

DERIVED = ("mean_occupancy", "mean_detection", "sites_occupied")


def species_effects(
    problem: Occupancy, draws: Mapping[str, np.ndarray], swept: Mapping[str, np.ndarray]
) -> pd.DataFrame:
    """Each species' own coefficients (the community's plus its deviation), then the `DERIVED` quantities."""
    species = problem.survey.species
    derived = np.stack([swept[name] for name in DERIVED], axis=-1)
    tables = [labelled({"species": species, "parameter": DERIVED}, **statistics(derived))]
    for block in problem.design.blocks:
        if block.label == "species":
            own = draws[effects_name("species")][..., : len(species)].astype(float)
            for place, name in enumerate(block.names):
                own[:, :, place] += draws[name][..., None] if name in problem.parameters.fixed else 0
            tables.insert(0, _checked({"species": species, "parameter": block.names}, own.swapaxes(2, 3)))
    table = pd.concat(tables).set_index("species")
    return table.loc[natural_order(species)].reset_index()


def group_effects(problem: Occupancy, draws: Mapping[str, np.ndarray], group: str) -> pd.DataFrame:
    """Each level's deviations from the fixed effects."""
    blocks = {block.label: block for block in problem.design.blocks[1:]}
    if not blocks:
        raise InputError("This model has no group terms, so it has no group effects.")
    check_choice("group", group, blocks)
    block, effects = blocks[group], draws[effects_name(group)]
    size, rows, across = block.shape(len(problem.survey.species))
    effects = effects.reshape(*effects.shape[:2], size, rows, -1)[..., :across]
    axes = {"level": block.row_levels, "species" if block.by_species else "class": block.species_levels}
    axes = {axis: levels for axis, levels in axes.items() if levels is not None}
    named = axes if len(axes) > 1 else {group: next(iter(axes.values()))}
    return _checked({**named, "parameter": block.names}, np.moveaxis(effects, 2, -1))


def _checked(axes: Mapping[str, object], draws: np.ndarray) -> pd.DataFrame:
    checks = dict(zip(CHECKS, convergence.checks(draws), strict=True))
    return labelled(axes, **statistics(draws.reshape(-1, *draws.shape[2:])), **checks)
