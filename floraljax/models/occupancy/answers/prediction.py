"""Occupancy and detection at new sites, from the stored formulas."""

from dataclasses import replace

import numpy as np
import pandas as pd

from floraljax.errors import check_choice
from floraljax.models.occupancy.answers.posterior import CommunityDraws, inverse_logit, long_table, slices
from floraljax.models.occupancy.parameters import PARTS
from floraljax.models.occupancy.problem import Occupancy
from floraljax.models.occupancy.reading.covariates import read_covariate
from floraljax.models.occupancy.reading.sources import HEADERS
from floraljax.models.occupancy.reading.survey import check_size
from floraljax.regression.design import LinearPredictor
from floraljax.regression.draws import with_new_levels
from floraljax.regression.formula import Covariate, ModelFrame, cells
from floraljax.results.summary import STATISTICS, describe
from floraljax.tables import Factor, Source, Table, read_table


def predict(
    posterior: CommunityDraws,
    new: Source,
    part: str,
    by: str,
    group_effects: bool,
    seed: int,
    encoding: str | None,
) -> pd.DataFrame:
    """The table of `OccupancyFit.predict`."""
    check_choice("part", part, PARTS)
    check_choice("value of by", by, ("species", "community"))
    problem, rng = posterior.problem, np.random.default_rng(abs(seed))
    species, covariances = problem.survey.species, problem.parameters.covariances
    table, on_all_rows = read_new(problem, new, part, encoding)
    summaries, rows = [], np.arange(len(table))
    for batch in slices(len(table), posterior.present.size):
        new_rows = on_all_rows.take(rows[batch])
        predictor, blocks = with_new_levels(new_rows, posterior.blocks, covariances, posterior.variables, rng)
        for index, design in enumerate(predictor.designs):
            if design.row_level is not None and not group_effects:
                blocks[index] = np.zeros_like(blocks[index])
        draws = replace(posterior, blocks=blocks)
        if by == "species":
            axis, values = {"species": species}, inverse_logit(draws.logits(predictor)[..., : len(species)])
        else:
            quantities = _community_quantities(draws, predictor, part)
            axis, values = {"quantity": tuple(quantities)}, np.stack(list(quantities.values()), axis=-1)
        summaries.append(describe(values))
    columns = dict(zip(STATISTICS, np.concatenate(summaries, axis=1), strict=True))
    predictions = long_table({"row": rows, **axis}, **columns)
    keys = _row_keys(problem, part, table).iloc[predictions.pop("row")]
    return keys.reset_index(drop=True).join(predictions)


def read_new(
    problem: Occupancy, new: Source, part: str, encoding: str | None
) -> tuple[Table, LinearPredictor]:
    """The table of new sites or visits, and one part's predictor on it."""
    expect = ["site", *problem.formulas[part].columns]
    table = read_table(new, expect=expect, encoding=encoding, name="The table to predict at")
    check_size(len(table), len(problem.survey.species))
    return table, problem.design.predictor(part, _frame(problem, part, table))


def _frame(problem: Occupancy, part: str, table: Table) -> ModelFrame:
    """The new covariates, each of the type that it had in the fit. A group's column may be left out."""
    fitted, formula = problem.survey.visit_frame().covariates, problem.formulas[part]
    covariates: dict[str, Covariate] = {}
    for name in (name for name in formula.columns if name in fitted):
        headers = HEADERS["site"] if name == "site" else (name,)
        column = table.require(*headers) if name in formula.covariates else table.find(*headers)
        if column is not None:
            if (gaps := table.missing(column)).any():
                raise table.error(gaps, column, "has no value. Fill it in, or delete the row.")
            covariates[name] = read_covariate(table, column, isinstance(fitted[name], Factor))
    return ModelFrame(len(table), covariates, table.where)


def _row_keys(problem: Occupancy, part: str, table: Table) -> pd.DataFrame:
    """What tells the new rows apart: their site and visit, or else their numbers and covariates."""
    columns = {role: table.find(*HEADERS[role][:-1]) for role in ("site", "visit")}
    if columns["site"] is not None:
        labels = {role: table.labels(name, blank_ok=True) for role, name in columns.items() if name}
        return pd.DataFrame(labels)
    covariates = _frame(problem, part, table).covariates.items()
    return pd.DataFrame({"row": table.rows} | {name: cells(x) for name, x in covariates if name != "site"})


def _community_quantities(
    draws: CommunityDraws, predictor: LinearPredictor, part: str
) -> dict[str, np.ndarray]:
    """The mean over the region's species, seen or not; their expected number; and a typical species."""
    total = np.vecdot(inverse_logit(draws.logits(predictor)), draws.present[:, None].astype(float))
    quantities = {f"mean_{part}": total / draws.present.sum(axis=1, keepdims=True)}
    if part == "occupancy":
        quantities["richness"] = total
    design = draws.problem.design
    shared = [index for index, block in enumerate(design.blocks) if block.response_levels is None]
    common = predictor._replace(designs=tuple(predictor.designs[index] for index in shared))
    # With traits, species differ even without their effects, so this is their median.
    logits = common.evaluate([draws.blocks[index] for index in shared])[..., : design.responses.size]
    quantities[f"typical_{part}"] = inverse_logit(np.broadcast_to(np.median(logits, axis=-1), total.shape))
    return quantities
