"""A survey's numbers in the form that is cheapest to evaluate: like sites merged, and species padded."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from floraljax.models.occupancy.conditional import Tally
from floraljax.models.occupancy.design import PARTS, Loading, Predictor
from floraljax.models.occupancy.reading.survey import Survey

MAX_GRID_VISITS = 8


class Part(NamedTuple):
    """A predictor for `likelihood`. Blocks without row levels share the distinct columns `x`.

    The loading of such a block holds, in place of its own x, the 0-1 matrix that picks its columns among
    these.
    """

    x: Any
    offset: Any
    loadings: tuple[Loading, ...]


class Packed(NamedTuple):
    """`site` is None on a grid, where row j * sites + i is visit j to site i and `trials` is 1 or 0.

    The sum of y times logit p is linear, so it is kept as its coefficients: `x_detections` on the shared
    columns, and `row_detections` on the effects of groups with row levels, if there are any.
    """

    detection: Part
    occupancy: Part
    site: Any
    trials: Any
    sites: Any
    found: Any
    x_detections: Any
    row_detections: Any


def unmerged(survey: Survey) -> Tally:
    found = np.minimum(survey.site_detections, 1)
    return Tally(survey.site.codes, survey.trials, survey.detections, np.ones(len(found), int), found)


def merge(survey: Survey, predictors: Mapping[str, Predictor]) -> tuple[Tally, dict[str, Predictor]]:
    """The survey by kind of site and visit, and the predictors on its rows."""
    visit_kind, site_kind = (_kinds(predictors[part]) for part in PARTS)
    visits: list[Counter[int]] = [Counter() for _ in survey.sites]
    for site, kind, trials in zip(
        survey.site.codes.tolist(), visit_kind.tolist(), survey.trials.tolist(), strict=True
    ):
        visits[site][kind] += trials
    known: dict[object, int] = {}
    kinds = np.array(
        [
            known.setdefault((own, *sorted(made.items())), len(known))
            for own, made in zip(site_kind, visits, strict=True)
        ]
    )
    row_kind = kinds[survey.site.codes]
    _, first_rows, rows = np.unique(
        row_kind * len(visit_kind) + visit_kind, return_index=True, return_inverse=True
    )
    sites, site = np.bincount(kinds), row_kind[first_rows]
    trials = np.bincount(rows, survey.trials) / sites[site]
    tally = Tally(site, trials, sum_by(rows, survey.detections), sites, sum_by(kinds, unmerged(survey).found))
    first = {"detection": first_rows, "occupancy": np.unique(kinds, return_index=True)[1]}
    return tally, {part: predictors[part].take(first[part]) for part in PARTS}


def sum_by(owner: np.ndarray, values: np.ndarray, size: int | None = None) -> np.ndarray:
    """Sum the rows of `values` that have the same `owner`."""
    shape = (owner.max() + 1 if size is None else size, len(owner))
    return sparse.csr_array((np.ones(len(owner)), (owner, np.arange(len(owner)))), shape) @ values


def _kinds(predictor: Predictor) -> np.ndarray:
    levels = [one.row_level for one in predictor.loadings if one.row_level is not None]
    features = np.vstack([predictor.offset[:, 0], *(one.x for one in predictor.loadings), *levels])
    return np.unique(features, axis=1, return_inverse=True)[1].ravel()


def pack(
    survey: Survey,
    predictors: Mapping[str, Predictor],
    merged: tuple[Tally, dict[str, Predictor]],
    slots: int,
) -> Packed:
    """The survey for `slots` species, as a grid of visits by sites unless merged rows cost less."""
    tally, parts = merged
    most = int(np.bincount(survey.site.codes).max())
    # A merged row or site takes a logarithm of its own, and costs about two and a half cells of a grid.
    cheaper = (most + 1) * len(survey.sites) <= 2.5 * (len(tally.site) + len(tally.sites))
    on_grid = cheaper and most <= MAX_GRID_VISITS and survey.trials.max() == 1
    if on_grid:
        tally, parts = _grid(survey, predictors, most)
    detection, occupancy = (_part(parts[part], slots) for part in PARTS)
    detections, row_detections = _padded(tally.detections, slots), None
    shifting = [one for one in detection.loadings if one.row_level is not None]
    if shifting:
        row_detections = detections
    return Packed(
        detection,
        occupancy,
        None if on_grid else tally.site,
        tally.trials.astype(float),
        tally.sites.astype(float),
        _padded(tally.found, slots).astype(bool if on_grid else float),
        detection.x @ detections,
        row_detections,
    )


def _grid(
    survey: Survey, predictors: Mapping[str, Predictor], most: int
) -> tuple[Tally, dict[str, Predictor]]:
    tally, count = unmerged(survey), len(survey.sites)
    site = np.tile(np.arange(count), most)
    visit = np.repeat(np.arange(most), count)
    made = visit < np.bincount(tally.site)[site]
    rows = survey.first_rows[site] + visit * made
    tally = tally._replace(site=site, trials=made, detections=tally.detections[rows] * made[:, None])
    return tally, {**predictors, "detection": predictors["detection"].take(rows)}


def _part(predictor: Predictor, slots: int) -> Part:
    direct = [one.x for one in predictor.loadings if one.row_level is None]
    x, places = np.unique(np.concatenate(direct), axis=0, return_inverse=True)
    picks = iter(np.split(np.eye(len(x))[places.ravel()], np.cumsum([len(one) for one in direct])))
    loadings = tuple(
        Loading(
            next(picks) if one.row_level is None else one.x,
            _widened(one.traits, slots),
            one.row_level,
            None if one.species_level is None else _widened(one.species_level, slots),
        )
        for one in predictor.loadings
    )
    return Part(x, _widened(predictor.offset, slots), loadings)


def _padded(by_species: np.ndarray, slots: int) -> np.ndarray:
    """With zeros up to `slots` species."""
    return np.pad(by_species.astype(float), ((0, 0), (0, slots - by_species.shape[1])))


def _widened(by_species: np.ndarray, slots: int) -> np.ndarray:
    """With the last species repeated up to `slots`, unless all species share one column."""
    size = by_species.shape[-1]
    return by_species if size == 1 else by_species[..., np.minimum(np.arange(slots), size - 1)]
