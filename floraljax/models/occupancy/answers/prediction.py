"""Occupancy and detection at new sites, from the stored formulas."""

from dataclasses import replace

import numpy as np
import pandas as pd

from floraljax.errors import check_choice
from floraljax.models.occupancy.answers.posterior import Posterior, chance, labelled, slices
from floraljax.models.occupancy.design import PARTS, Predictor
from floraljax.models.occupancy.problem import Occupancy
from floraljax.models.occupancy.reading.covariates import read_covariate
from floraljax.models.occupancy.reading.sources import HEADERS
from floraljax.models.occupancy.reading.survey import check_size
from floraljax.regression.formula import Covariate, Factor, Frame, cells
from floraljax.results.summary import STATISTICS, describe
from floraljax.tables import Source, Table, read_table


def predict(
    posterior: Posterior,
    new: Source,
    part: str,
    by: str,
    group_effects: bool,
    seed: int,
    encoding: str | None,
) -> pd.DataFrame:
    check_choice("part", part, PARTS)
    check_choice("value of by", by, ("species", "community"))
    problem, random = posterior.problem, np.random.default_rng(abs(seed))
    table, predictor = read_new(problem, new, part, encoding)
    parts, places = [], np.arange(len(table))
    for rows in slices(len(table), posterior.present.size):
        there = _at_levels(posterior, predictor.take(places[rows]), group_effects, random)
        axis, draws = _by_species(*there, part) if by == "species" else _for_community(*there, part)
        parts.append(describe(draws))
    columns = dict(zip(STATISTICS, np.concatenate(parts, axis=1), strict=True))
    found = labelled({"row": places, **axis}, **columns)
    return _keys(problem, part, table).iloc[found.pop("row")].reset_index(drop=True).join(found)


def read_new(problem: Occupancy, new: Source, part: str, encoding: str | None) -> tuple[Table, Predictor]:
    """The table of new sites or visits, and one part's predictor on it."""
    expect = ["site", *problem.formulas[part].columns]
    table = read_table(new, expect=expect, encoding=encoding, name="The table to predict at")
    check_size(len(table), len(problem.survey.species))
    return table, problem.design.predictor(part, _frame(problem, part, table))


def _frame(problem: Occupancy, part: str, table: Table) -> Frame:
    """The new covariates, each of the type that it had in the fit. A group's column may be left out."""
    fitted, formula = problem.survey.visit_frame().covariates, problem.formulas[part]
    needed = {name for variable in formula.expressions for name, _ in variable.columns}
    covariates: dict[str, Covariate] = {}
    for name in (name for name in formula.columns if name in fitted):
        headers = HEADERS["site"] if name == "site" else (name,)
        column = table.require(*headers) if name in needed else table.find(*headers)
        if column is not None:
            if (gaps := table.missing(column)).any():
                raise table.error(gaps, column, "has no value. Fill it in, or delete the row.")
            covariates[name] = read_covariate(table, column, isinstance(fitted[name], Factor))
    return Frame(len(table), covariates, table.where)


def _keys(problem: Occupancy, part: str, table: Table) -> pd.DataFrame:
    """What tells the new rows apart: their site and visit, or else their numbers and covariates."""
    columns = {role: table.find(*HEADERS[role][:-1]) for role in ("site", "visit")}
    if columns["site"] is not None:
        return pd.DataFrame(
            {role: table.labels(column, blank_ok=True) for role, column in columns.items() if column}
        )
    used = {
        name: table.find(name) for name in problem.formulas[part].columns if name in problem.survey.covariates
    }
    keys = {
        name: read_covariate(table, column, isinstance(problem.survey.covariates[name], Factor))
        for name, column in used.items()
        if column
    }
    return pd.DataFrame({"row": table.rows} | {name: cells(v) for name, v in keys.items()})


def _at_levels(
    posterior: Posterior, predictor: Predictor, group_effects: bool, random: np.random.Generator
) -> tuple[Posterior, Predictor]:
    """The posterior with effects for just these rows' levels. Those of new levels are drawn."""
    blocks, loadings = list(posterior.blocks), list(predictor.loadings)
    covariances = posterior.problem.parameters.covariances
    for index, loading in enumerate(predictor.loadings):
        if loading.row_level is not None:
            levels, codes = np.unique(loading.row_level, return_inverse=True)
            draws, size, fitted, across = blocks[index].shape
            noise = random.standard_normal((draws, size, (levels >= fitted).sum(), across))
            new = np.einsum("dkl,dlrs->dkrs", covariances[index - 1].root(posterior.named), noise)
            blocks[index] = (
                np.concatenate([blocks[index][:, :, levels[levels < fitted]], new], axis=2) * group_effects
            )
            loadings[index] = loading._replace(row_level=codes)
    return replace(posterior, blocks=blocks), predictor._replace(loadings=tuple(loadings))


def _by_species(
    posterior: Posterior, predictor: Predictor, part: str
) -> tuple[dict[str, object], np.ndarray]:
    species = posterior.problem.survey.species
    return {"species": species}, chance(posterior.logits(part, predictor)[..., : len(species)])


def _for_community(
    posterior: Posterior, predictor: Predictor, part: str
) -> tuple[dict[str, object], np.ndarray]:
    """The mean over the region's species, seen or not; their expected number; and a typical species."""
    total = np.vecdot(chance(posterior.logits(part, predictor)), posterior.present[:, None].astype(float))
    found = {f"mean_{part}": total / posterior.present.sum(axis=1, keepdims=True)}
    if part == "occupancy":
        found["richness"] = total
    design = posterior.problem.design
    shared = [index for index, block in enumerate(design.blocks) if block.species_levels is None]
    common = predictor._replace(loadings=tuple(predictor.loadings[index] for index in shared))
    # With traits, species differ even without their effects, so this is their median.
    logits = common.logits(part, [posterior.blocks[index] for index in shared])[..., : design.species.size]
    found[f"typical_{part}"] = chance(np.broadcast_to(np.median(logits, axis=-1), total.shape))
    return {"quantity": list(found)}, np.stack(list(found.values()), axis=-1)
