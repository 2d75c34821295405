"""Tables of the effects of each species, and of the levels of other groups."""

from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from floraljax.errors import InputError, check_choice
from floraljax.models.occupancy.answers.posterior import labelled, statistics
from floraljax.models.occupancy.density import effects_name
from floraljax.models.occupancy.problem import Occupancy
from floraljax.regression.formula import natural_order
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
            own = draws[effects_name("species")][..., : len(species)].copy()
            for place, name in enumerate(block.names):
                own[:, :, place] += draws[name][..., None] if name in problem.parameters.fixed else 0
            tables.insert(0, _checked({"species": species, "parameter": block.names}, own.swapaxes(2, 3)))
    table = pd.concat(tables).set_index("species")
    return table.loc[natural_order(species)].reset_index()


def group_effects(problem: Occupancy, draws: Mapping[str, np.ndarray], group: str | None) -> pd.DataFrame:
    """Each level's deviations from the fixed effects."""
    blocks = {block.label: block for block in problem.design.blocks[1:]}
    if not blocks:
        raise InputError("This model has no group terms, so it has no group effects.")
    if group is not None:
        check_choice("group", group, blocks)
    tables = []
    for block in blocks.values() if group is None else [blocks[group]]:
        size, rows, across = block.shape(len(problem.survey.species))
        effects = draws[effects_name(block.label)]
        effects = np.moveaxis(effects.reshape(*effects.shape[:2], size, rows, -1)[..., :across], 2, -1)
        levels = map(":".join, product(*filter(None, (block.row_levels, block.species_levels))))
        tables.append(
            _checked({"group": [block.label], "level": list(levels), "parameter": block.names}, effects)
        )
    return pd.concat(tables, ignore_index=True)


def _checked(axes: Mapping[str, object], draws: np.ndarray) -> pd.DataFrame:
    checks = dict(zip(CHECKS, convergence.checks(draws), strict=True))
    return labelled(axes, **statistics(draws.reshape(-1, *draws.shape[2:])), **checks)
