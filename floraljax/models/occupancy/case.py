"""The numbers that the engine samples from: a survey, its design and priors, and a pool, as one case."""

from collections.abc import Sequence
from itertools import groupby
from math import prod

import jax
import numpy as np
from scipy import linalg
from scipy.special import logit

from floraljax import priors
from floraljax.contracts import Case, Guess, Variable
from floraljax.errors import InputError
from floraljax.models.occupancy import packing
from floraljax.models.occupancy.density import Data, OccupancyModel, Pool, effects_name
from floraljax.models.occupancy.design import Block, Design
from floraljax.models.occupancy.effects import Evidence
from floraljax.models.occupancy.guess import Rough
from floraljax.models.occupancy.parameters import Parameters
from floraljax.models.occupancy.reading.survey import Survey
from floraljax.priors import Prior

MAX_EFFECTS = 50_000


def build_case(survey: Survey, design: Design, parameters: Parameters, pool: int, slots: int) -> Case:
    """The case with `pool` pseudo-species, in arrays that are `slots` species wide."""
    known, groups = len(survey.species), design.blocks[1:]
    pseudo = min(pool, slots - known)
    shapes = tuple(block.shape(slots) for block in groups)
    if sum(map(prod, shapes)) > MAX_EFFECTS:
        raise InputError(f"The groups have more than {MAX_EFFECTS:,} effects in all. Drop the finest group.")
    model = OccupancyModel(parameters.fixed, parameters.covariances, shapes, slots, parameters.augmented)
    merged = packing.merge(survey, design.predictors)
    rough = Rough(*merged, design.blocks, parameters)
    chosen, values, root = _community_guess(rough, parameters, known, pool, pseudo)
    centre = np.array([prior.position(value) for prior, value in zip(chosen, values, strict=True)], float)
    slot = np.arange(slots)
    data = Data(
        packing.pack(survey, design.predictors, merged, slots),
        Pool(
            slot < known,
            (slot >= known) & (slot < known + pseudo),
            np.float64(pool - pseudo),
            np.bool_(parameters.omega_is_logit),
        ),
        tuple(_stacked(list(run)) for _, run in groupby(chosen, type)),
        centre,
        _slopes(chosen, values, centre, np.linalg.norm(root, axis=1))[:, None] * root,
        tuple(parameters.bases),
        tuple(_for_slots(rough.evidence[n], rough.shapes[n], shape) for n, shape in enumerate(shapes, 1)),
    )
    species = species_labels(survey.species, pseudo)
    variables = [Variable(name) for name in parameters.names]
    if parameters.augmented:
        variables += [
            Variable(name) for name in ("Omega_Intercept", "Omega", "richness", "richness_surveyed")
        ]
        variables.append(Variable("present", {"species": species}, summarised=False))
    variables += [
        _effects_variable(block, shape, species) for block, shape in zip(groups, shapes, strict=True)
    ]
    return Case({}, model, data, Guess(np.zeros(model.dim), np.ones(model.dim)), variables)


def species_labels(known: Sequence[str], pseudo: int) -> list[str]:
    return [*known, *(f"(unseen {number + 1})" for number in range(pseudo))]


def _effects_variable(block: Block, shape: tuple[int, int, int], species: list[str]) -> Variable:
    coords: dict[str, Sequence[str]] = {f"{block.label}_effect": block.names}
    if shape[1] > 1:
        coords[f"{block.label}_level"] = block.row_levels or ()
    if shape[2] > 1 or shape[1] == 1:
        coords |= (
            {"species": species} if block.by_species else {f"{block.label}_class": block.species_levels or ()}
        )
    return Variable(effects_name(block.label), coords, summarised=False)


def _community_guess(
    rough: Rough, parameters: Parameters, known: int, pool: int, pseudo: int
) -> tuple[list[Prior], np.ndarray, np.ndarray]:
    """The priors of the vector of parameters, a guess at it, and a square root of its covariance."""
    chosen, values, widths = list(parameters.priors), [rough.values[0][0]], [np.empty(0)]
    for sds, reliability in zip(rough.sds[1:], rough.reliability[1:], strict=True):
        values.append(sds)
        widths.append(sds / np.sqrt(2 * np.square(reliability).sum(axis=0) + 2))
    for one, reliability in zip(parameters.covariances, rough.reliability[1:], strict=True):
        values.append(np.full(len(one.pairs), 0.5))
        widths.append(
            np.array([0.5 / np.sqrt(reliability[:, i] @ reliability[:, j] + 2) for i, j in one.pairs])
        )
    if parameters.augmented:
        share = (known + pseudo / 8 + 0.5) / (known + pool + 1)
        width = np.sqrt(1 / known + 1 / (pool + 1))
        omega = (logit(share), width) if parameters.omega_is_logit else (share, width * share * (1 - share))
        thinning = (
            priors.Beta(pseudo + 1.0, float(pool - pseudo)) if pool > pseudo else priors.Beta(20.0, 20.0)
        )
        below, middle, above = thinning.quantile(np.array([0.16, 0.5, 0.84]))
        low, high = chosen[-1].quantile(np.array([0.001, 0.999]))
        chosen.append(thinning)
        values.append(np.array([np.clip(omega[0], low, high), middle]))
        widths.append(np.array([omega[1], (above - below) / 2]))
    fixed = linalg.solve_triangular(np.linalg.cholesky(rough.precision).T, np.eye(len(rough.precision)))
    return chosen, np.concatenate(values), linalg.block_diag(fixed, np.diag(np.concatenate(widths)))


def _slopes(
    chosen: Sequence[Prior], values: np.ndarray, centre: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """The rate at which each prior's coordinate changes with its value, up to one unit per width."""
    steps = 1e-5 * widths
    with np.errstate(all="ignore"):
        moved = [prior.position(value) for prior, value in zip(chosen, values + steps, strict=True)]
        return np.fmin((np.array(moved) - centre) / steps, 1 / widths)


def _stacked(run: list[Prior]) -> Prior:
    return jax.tree.map(lambda *numbers: np.array(numbers, float), *run)


def _for_slots(evidence: Evidence, fitted: tuple[int, int, int], shape: tuple[int, int, int]) -> Evidence:
    """`evidence` with none for the slots past the known species."""
    levels = (np.arange(fitted[1])[:, None] * shape[2] + np.arange(fitted[2])).ravel()

    def widened(values: np.ndarray, axis: int) -> np.ndarray:
        wide = np.zeros((*values.shape[:axis], shape[1] * shape[2], *values.shape[axis + 1 :]))
        wide[(slice(None),) * axis + (levels,)] = values
        return wide

    return Evidence(*map(widened, evidence, (2, 1, 1)))
