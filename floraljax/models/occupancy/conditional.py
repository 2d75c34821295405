"""What a site's detections say, in NumPy: the likelihood, and occupancy given the detections.

Arrays are (..., row, species) or (..., site, species). `likelihood` has the same sums in a form for samplers.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit


class Tally(NamedTuple):
    """Detections by kind of site and kind of visit. Sites of one kind have the same covariates and visits.

    A row is `trials` visits to each site of the kind `site`, in order, and `detections` is their sum. A
    species was detected at `found` of a kind's `sites`.
    """

    site: np.ndarray
    trials: np.ndarray
    detections: np.ndarray
    sites: np.ndarray
    found: np.ndarray

    def by_site(self, values: np.ndarray) -> np.ndarray:
        """Sum over each site's rows."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.site, prepend=-1)), axis=-2)

    def log_missed(self, detection: np.ndarray) -> np.ndarray:
        """log prod_j (1 - p_j): the chance that an occupant is missed on every visit, from logit p."""
        return -self.by_site(self.trials[:, None] * softplus(detection))

    def detect(self, p: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Draw each row's detections of an occupant."""
        if self.trials.max() == 1:
            return (random.random(p.shape) < p).astype(np.int32)
        return random.binomial(self.trials[:, None], p)


def softplus(x: np.ndarray) -> np.ndarray:
    """log(1 + e^x), which NumPy's `logaddexp` takes several times as long over."""
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def occupied_if_missed(occupancy: np.ndarray, log_missed: np.ndarray) -> np.ndarray:
    """psi Q / (1 - psi + psi Q), from logit psi and log Q."""
    return expit(occupancy + log_missed)


def site_log_likelihood(tally: Tally, occupancy: np.ndarray, detection: np.ndarray) -> np.ndarray:
    """log L_is of each site's detection history, for a species in the region. Each site is its own kind."""
    log_odds = occupancy + tally.log_missed(detection)
    detected = log_odds + tally.by_site(tally.detections * detection)
    return np.where(tally.found > 0, detected, softplus(log_odds)) - softplus(occupancy)
