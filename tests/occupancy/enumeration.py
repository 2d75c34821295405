"""The model of a tiny community written out with loops: a sum over every state of presence and occupancy."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit

SITES = pd.DataFrame({"site": ["a", "b", "c"], "elev": [0.3, -1.2, 2.0]})
VISITS = pd.DataFrame(
    {
        "site": list("aaabbc"),
        "visit": [1, 2, 3, 1, 3, 2],
        "wind": [0.5, -0.4, 1.1, 0.0, 2.2, -1.0],
        "hours": [1.0, 2, 1, 3, 1, 2],
        "observer": list("XYXYYX"),
    }
)
SIGHTINGS = pd.DataFrame(
    {"site": list("aabca"), "visit": [1, 3, 3, 2, 2], "species": ["jay"] * 3 + ["owl"] * 2}
)


@dataclass
class Enumerated:
    likelihood: float
    present: np.ndarray
    surveyed: np.ndarray
    occupied: np.ndarray


def histories(sightings, visits, species):
    """y as (visit, species)."""
    seen = set(sightings[["site", "visit", "species"]].itertuples(index=False, name=None))
    return np.array([[(v.site, v.visit, s) in seen for s in species] for v in visits.itertuples()])


def enumerate_community(y, site, occupancy, detection, omega, known):
    """From logits shaped (site, species) and (visit, species). The first `known` species are present."""
    psi, p = expit(occupancy), expit(detection)
    sites, species = psi.shape
    states = np.array(list(product([0, 1], repeat=species + sites * species)), np.int8)
    w, z = states[:, :species], states[:, species:].reshape(-1, sites, species)
    weight = np.where(w, omega, 1 - omega).prod(axis=1) * w[:, :known].all(axis=1)
    weight = weight * np.where(z, w[:, None] * psi, 1 - w[:, None] * psi).prod(axis=(1, 2))
    weight = weight * np.where(y, z[:, site] * p, 1 - z[:, site] * p).prod(axis=(1, 2))
    share = weight / weight.sum()
    return Enumerated(weight.sum(), share @ w, share @ z.any(axis=1), np.tensordot(share, z, 1))
