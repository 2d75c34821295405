"""Posterior predictive checks, and the log likelihood of each unit for leave-one-out."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from floraljax.errors import check_choice
from floraljax.models.occupancy.answers.posterior import (
    Posterior,
    SiteProbabilities,
    labelled,
    slices,
    statistics,
)
from floraljax.models.occupancy.conditional import Tally, site_log_likelihood
from floraljax.models.occupancy.packing import unmerged
from floraljax.models.occupancy.reading.survey import Survey
from floraljax.results import criteria

UNITS = {
    "site-species": "one known species' detections at one site; the species stays in the community",
    "site": "all detections at one site; the species stay in the community",
}
STATISTICS = (
    "species detected",
    "species detected at one site only",
    "site-species pairs with a detection",
    "pairs detected on one visit only",
    "pairs detected on every visit",
    "detections",
    "sd of species detected per site",
    "sd of sites per detected species",
    "sd of detection frequency per pair",
    "sd of detection frequency per site",
)
# A check fails in either tail beyond this share. By Bonferroni's inequality, at most one sound survey in
# twenty then fails any of them; fewer do, as posterior predictive p-values gather near a half.
EXTREME = 0.05 / (2 * len(STATISTICS))


def measure(detections: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """The `STATISTICS` of detections shaped (..., site, species), out of each site's `visits`."""
    found = detections > 0
    sites = found.sum(axis=-2)
    species, pairs = (sites > 0).sum(axis=-1), sites.sum(axis=-1)
    mean, square = pairs / np.maximum(species, 1), np.square(sites).sum(axis=-1) / np.maximum(species, 1)
    columns = (
        species,
        (sites == 1).sum(axis=-1),
        pairs,
        (detections == 1).sum(axis=(-2, -1)),
        (detections == visits[:, None]).sum(axis=(-2, -1)),
        detections.sum(axis=(-2, -1)),
        found.sum(axis=-1).std(axis=-1),
        np.sqrt(np.maximum(square - mean**2, 0)),
        _frequency_sd(detections, found * visits[:, None], axis=(-2, -1)),
        _frequency_sd(detections.sum(axis=-1), found.sum(axis=-1) * visits, axis=(-1,)),
    )
    return np.stack(columns, axis=-1)


def _frequency_sd(detections: np.ndarray, chances: np.ndarray, axis: tuple[int, ...]) -> np.ndarray:
    """The sd of detections / chances, weighted by the chances: the visits to a site by species found there.

    Leaving out the species that were not found makes it a check of detection, whatever the occupancy.
    """
    total = np.maximum(chances.sum(axis=axis), 1)
    square = (np.square(detections, dtype=float) / np.maximum(chances, 1)).sum(axis=axis) / total
    return np.sqrt(np.maximum(square - np.square(detections.sum(axis=axis) / total), 0))


def replicate(scene: SiteProbabilities, random: np.random.Generator) -> np.ndarray:
    """The `STATISTICS` of a new survey per draw: the same species and visits, with occupancy drawn afresh."""
    tally = scene.tally
    occupied = random.random(scene.psi.shape) < scene.psi
    return measure(
        tally.by_site(tally.detect(scene.p, random)) * occupied, np.bincount(tally.site, tally.trials)
    )


def predictive_checks(survey: Survey, replicated: np.ndarray) -> pd.DataFrame:
    """`p_value` is the share of replicates above the observed value, with ties counted as half."""
    observed = measure(survey.site_detections, np.bincount(survey.site.codes, survey.trials))
    above = np.where(np.isclose(replicated, observed), 0.5, replicated > observed).mean(axis=0)
    table = labelled({"statistic": STATISTICS}, observed=observed, **statistics(replicated), p_value=above)
    return table.assign(fits=np.minimum(above, 1 - above) >= EXTREME)


def log_likelihood(posterior: Posterior, unit: str) -> Iterator[np.ndarray]:
    """Successive blocks of units, as (draw, unit). Occupancy is summed out, and group effects are given."""
    check_choice("unit", unit, UNITS)
    survey, predictors = posterior.problem.survey, posterior.problem.design.predictors
    whole, known, count = unmerged(survey), len(survey.species), len(survey.sites)
    unseen = ((0, 0), (0, posterior.present.shape[1] - known))
    places = np.arange(count)
    for part in slices(count, posterior.present.size * len(whole.site) // count):
        sites = places[part]
        rows = np.arange(*np.searchsorted(whole.site, [sites[0], sites[-1] + 1]))
        detections, found = np.pad(whole.detections[rows], unseen), np.pad(whole.found[sites], unseen)
        tally = Tally(whole.site[rows], whole.trials[rows], detections, whole.sites[sites], found)
        taken = {
            "detection": predictors["detection"].take(rows),
            "occupancy": predictors["occupancy"].take(sites),
        }
        scene = SiteProbabilities(posterior, taken, tally)
        terms = site_log_likelihood(tally, scene.occupancy, scene.detection) * scene.present
        yield terms.sum(axis=2) if unit == "site" else terms[..., :known].reshape(len(posterior), -1)


def loo(survey: Survey, scores: criteria.Scores, unit: str, pointwise: bool) -> pd.DataFrame:
    if pointwise:
        axes = {"site": survey.sites} | ({} if unit == "site" else {"species": survey.species})
        return labelled(axes, elpd_loo=scores.loo, pareto_k=scores.pareto_k)
    found = scores.criteria()
    row = {"unit": unit, "left_out": UNITS[unit], "units": len(scores.loo), "elpd_loo": -found["loo"] / 2}
    row |= {name: found[name] for name in ("loo", "loo_se", "p_loo", "waic2", "p_waic2")}
    return pd.DataFrame(
        [row | {"high_pareto_k": len(scores.doubtful), "max_pareto_k": np.nanmax(scores.pareto_k)}]
    )
