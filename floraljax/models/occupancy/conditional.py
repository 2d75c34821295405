"""The likelihood of detection histories, its derivatives, and occupancy given the detections, in NumPy.

Arrays are (..., row, species) or (..., site, species). `likelihood` has the same sums in a form for samplers.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from floraljax.regression.approximation import Derivatives
from floraljax.regression.design import LinearPredictor


class DetectionCounts(NamedTuple):
    """Detections by class of site and of visit. Sites of one class have the same covariates and visits.

    A row is `trials` visits to each site of the class `site`, in order, and `detections` is their sum. A
    class has that many `sites`, and each species was `detected` at that many of them.
    """

    site: np.ndarray
    trials: np.ndarray
    detections: np.ndarray
    sites: np.ndarray
    detected: np.ndarray

    def by_site(self, values: np.ndarray) -> np.ndarray:
        """Sum over each site's rows."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.site, prepend=-1)), axis=-2)

    def log_missed(self, detection: np.ndarray) -> np.ndarray:
        """The log probability that an occupant is missed on every visit, from the logits of `detection`."""
        return -self.by_site(self.trials[:, None] * softplus(detection))

    def simulate(self, p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw each row's detections of an occupant."""
        if self.trials.max() == 1:
            return (rng.random(p.shape) < p).astype(np.int32)
        return rng.binomial(self.trials[:, None], p)


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + e^x). NumPy's `logaddexp` takes several times as long."""
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def site_log_likelihood(counts: DetectionCounts, occupancy: np.ndarray, detection: np.ndarray) -> np.ndarray:
    """The log-likelihood of each site's history, for a species in the region. Each site is its own class."""
    log_odds = occupancy + counts.log_missed(detection)
    if_detected = log_odds + counts.by_site(counts.detections * detection)
    return np.where(counts.detected > 0, if_detected, softplus(log_odds)) - softplus(occupancy)


def fisher_derivatives(
    counts: DetectionCounts, predictors: Mapping[str, LinearPredictor], blocks: list[np.ndarray]
) -> Derivatives:
    """The score and approximate expected information in both logits. A site's are split among its rows."""
    eta, a = predictors["detection"].evaluate(blocks), predictors["occupancy"].evaluate(blocks)
    site, sites = counts.site, counts.sites[:, None]
    psi, p, log_missed = expit(a), expit(eta), counts.log_missed(eta)
    occupied_if_missed = expit(a + log_missed)
    z = counts.detected + (sites - counts.detected) * occupied_if_missed
    # Not knowing z loses the information E Var(z | y) v v', where v is 1 for a and -p_j for eta_j.
    lost = sites * psi * np.exp(log_missed) * (1 - occupied_if_missed)
    expected = counts.trials[:, None] * p + 1e-300
    total = counts.by_site(expected)[site]
    share, between = expected / total, lost[site] * expected
    occupancy = np.maximum(sites * psi * (1 - psi) - lost, 1e-12)[site] * share + 1e-300
    detection = np.maximum(expected * (sites * psi)[site] * (1 - p) - between * total, between**2 / occupancy)
    score = {
        "detection": counts.detections - z[site] * expected,
        "occupancy": (z - sites * psi)[site] * share,
    }
    information = {
        ("detection", "detection"): detection,
        ("detection", "occupancy"): between,
        ("occupancy", "detection"): between,
        ("occupancy", "occupancy"): occupancy,
    }
    shape = counts.detections.shape
    return Derivatives(score, {pair: np.broadcast_to(values, shape) for pair, values in information.items()})
