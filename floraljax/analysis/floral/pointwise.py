"""Each site's log-likelihood at many values of the parameters."""

from collections.abc import Iterator, Mapping

import jax
import numpy as np
from jax import Array

from floraljax import engine
from floraljax.contracts import Case, Outcome
from floraljax.models.floral.density import FloralModel
from floraljax.models.floral.likelihood import Block
from floraljax.models.floral.margins import MARGINS
from floraljax.models.floral.problem import FloralCover

# Draws in one call, and in one pass inside it. Fixed, so that any number of draws shares one program.
CALL, PASS = 512, 16


def parameter_draws(case: Case, outcome: Outcome, most: int | None = None) -> dict[str, np.ndarray]:
    """The draws that the likelihood takes, as (draw, ...), chain after chain, thinned evenly to `most`."""
    assert isinstance(case.model, FloralModel)
    names = (MARGINS[case.model.margin].centre, "concentration", "tau_within", "tau_between")
    step = -(-outcome.stats["diverging"].size // most) if most else 1
    kept = {name: outcome.draws[name][:, ::step] for name in names if name in outcome.draws}
    return {name: values.reshape(-1, *values.shape[2:]) for name, values in kept.items()}


def by_chunk(
    problem: FloralCover, case: Case, named: Mapping[str, np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few of the land use's `patterns` at a time: their indices, and their values as (draws, patterns)."""
    assert isinstance(case.model, FloralModel)
    count = len(named["concentration"])
    calls = np.minimum(np.arange(-(-count // CALL) * CALL), count - 1).reshape(-1, CALL)
    parts = [{name: values[rows] for name, values in named.items()} for rows in calls]
    for block, members in zip(
        *problem.packed(problem.land_uses[case.label["land_use"]], case.model), strict=True
    ):
        size = block.weight.shape[1]
        for index, start in enumerate(range(0, len(members), size)):
            chunk = jax.tree.map(lambda leaf, index=index: leaf[index], block)
            values = np.concatenate([engine.call(_evaluate, case.model, part, chunk) for part in parts])
            held = members[start : start + size]
            yield held, values[:count, : len(held)]


def by_site(problem: FloralCover, case: Case, named: Mapping[str, np.ndarray]) -> np.ndarray:
    """The values as (draws, sites), in the order of the land use's `sites`."""
    members, values = zip(*by_chunk(problem, case, named), strict=True)
    pattern = problem.land_uses[case.label["land_use"]].patterns[1]
    return np.concatenate(values, axis=1)[:, np.concatenate(members).argsort()[pattern]]


def _evaluate(model: FloralModel, named: dict[str, Array], block: Block) -> Array:
    return jax.lax.map(lambda one: model.likelihood(one).sites(block), named, batch_size=PASS)
