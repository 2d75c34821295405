"""Occupancy given the detections, richness by site, and how species accumulate over sites.

All come from one pass over the draws, which also makes the replicate surveys of the predictive checks.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import gammaln

from floraljax.models.occupancy.answers import checks
from floraljax.models.occupancy.answers.posterior import Posterior, SiteProbabilities, labelled, statistics
from floraljax.models.occupancy.conditional import occupied_if_missed
from floraljax.models.occupancy.packing import unmerged
from floraljax.models.occupancy.reading.survey import Survey

CURVE_POINTS = 40


def sweep(posterior: Posterior, seed: int) -> dict[str, np.ndarray]:
    """The draws of each derived quantity. Those by site and species are too many, so are averaged."""
    survey, random = posterior.problem.survey, np.random.default_rng(abs(seed))
    tally, kept, totals = unmerged(survey), [], {"psi": 0.0, "occupied": 0.0}
    for part in posterior.in_parts(len(tally.site)):
        found = _derive(SiteProbabilities(part, posterior.problem.design.predictors, tally), random)
        for name in totals:
            totals[name] += found.pop(name).sum(axis=0)
        kept.append(found)
    draws = {name: np.concatenate([found[name] for found in kept]) for name in kept[0]}
    return draws | {name: np.asarray(total) / len(posterior) for name, total in totals.items()}


def _derive(scene: SiteProbabilities, random: np.random.Generator) -> dict[str, np.ndarray]:
    tally = scene.tally
    known = tally.found.shape[1]
    given = occupied_if_missed(scene.occupancy, scene.log_missed) * scene.present
    np.maximum(given[..., :known], tally.found, out=given[..., :known])
    occupied = random.random(given.shape) < given
    efforts = curve_sites(len(tally.found))[:, None]

    def accumulated(per_site: np.ndarray) -> np.ndarray:
        return (1 - (1 - per_site.mean(axis=1, keepdims=True)) ** efforts).sum(axis=-1)

    return {
        "psi": scene.psi[..., :known],
        "occupied": given[..., :known],
        "site_richness": occupied.sum(axis=2),
        "mean_occupancy": scene.psi[..., :known].mean(axis=1),
        "mean_detection": tally.trials @ scene.p[..., :known] / tally.trials.sum(),
        "sites_occupied": occupied[..., :known].sum(axis=1),
        "occupying": accumulated(scene.psi),
        "detected": accumulated(-scene.psi * np.expm1(scene.log_missed)),
        "replicated": checks.replicate(scene, random),
    }


def curve_sites(surveyed: int) -> np.ndarray:
    """Numbers of sites up to twice those surveyed, closest together where the curve bends."""
    return np.unique(
        [*np.ceil(2 * surveyed * np.linspace(0, 1, CURVE_POINTS)[1:] ** 2).astype(int), 1, surveyed]
    )


def site_occupancy(survey: Survey, swept: Mapping[str, np.ndarray]) -> pd.DataFrame:
    visits = np.add.reduceat(survey.trials, survey.first_rows)
    return labelled(
        {"site": survey.sites, "species": survey.species},
        detections=survey.site_detections,
        visits=np.repeat(visits, len(survey.species)),
        psi=swept["psi"],
        # A sum of many equal shares of one is not quite one.
        occupied=np.where(survey.site_detections > 0, 1, swept["occupied"]),
    )


def site_richness(survey: Survey, swept: Mapping[str, np.ndarray]) -> pd.DataFrame:
    observed = (survey.site_detections > 0).sum(axis=1)
    return labelled({"site": survey.sites}, observed=observed, **statistics(swept["site_richness"]))


def accumulation(survey: Survey, swept: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """sum_s 1 - (1 - mean_i psi_is)^n (Dorazio et al. 2006), beside rarefaction."""
    sites, curves = curve_sites(len(survey.sites)), ("occupying", "detected")
    observed = np.stack([np.full(len(sites), np.nan), _rarefied(survey, sites)])
    draws = np.stack([swept[curve] for curve in curves], axis=1)
    return labelled({"curve": curves, "sites": sites}, **statistics(draws), observed=observed)


def _rarefied(survey: Survey, sites: np.ndarray) -> np.ndarray:
    """The mean number of species detected in that many of the surveyed sites (Hurlbert 1971)."""
    total, chosen = len(survey.sites), np.minimum(sites, len(survey.sites))[:, None]
    without = (survey.site_detections == 0).sum(axis=0)
    spare = np.maximum(without - chosen, 0)
    log_missed = gammaln(without + 1) - gammaln(spare + 1) - gammaln(total + 1) + gammaln(total - chosen + 1)
    return np.where(sites <= total, np.where(without < chosen, 1, -np.expm1(log_missed)).sum(axis=1), np.nan)
