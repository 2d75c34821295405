"""Simultaneous bands for the ECDF of uniform ranks (Sailynoja, Buerkner and Vehtari 2022), computed exactly.

A band is the same binomial interval, of tail probability gamma / 2 on each side, at every rank. The chance
that a whole ECDF stays inside follows from independent Poisson counts, conditioned on their total.
"""

from functools import lru_cache

import numpy as np
from scipy import signal, stats


def p_value(counts: np.ndarray) -> float:
    """The chance that uniform ranks stray as far, at some rank, as those with these `counts` of each rank."""
    n, below = int(counts.sum()), counts.cumsum()[:-1]
    binomial = stats.binom(n, _shares(len(counts)))
    gamma = 2 * np.minimum(binomial.cdf(below), binomial.sf(below - 1)).min()
    # Just above the observed gamma, the band excludes the observed ECDF and all that are as extreme.
    return 1.0 if gamma >= 0.999 else max(1 - _inside(n, len(counts), max(gamma * (1 + 1e-9), 1e-15)), 0.0)


@lru_cache(64)
def band(n: int, ranks: int, level: float) -> tuple[np.ndarray, np.ndarray]:
    """The least and most of `n` ranks at or below each rank. An ECDF leaves it with chance <= `level`."""
    low, high = level / ranks, level
    for _ in range(24):
        middle = (low * high) ** 0.5
        low, high = (middle, high) if 1 - _inside(n, ranks, middle) <= level else (low, middle)
    return _limits(n, ranks, low)


def _shares(ranks: int) -> np.ndarray:
    return np.arange(1, ranks) / ranks


def _limits(n: int, ranks: int, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    lower = stats.binom.ppf(gamma / 2, n, _shares(ranks)).astype(int)
    return np.append(lower, n), np.append(n - lower[::-1], n)


def _inside(n: int, ranks: int, gamma: float) -> float:
    rate = n / ranks
    step = stats.poisson.pmf(np.arange(int(rate + 12 * rate**0.5 + 30)), rate)
    chances, start = np.ones(1), 0
    for least, most in zip(*_limits(n, ranks, gamma), strict=True):
        chances, start = signal.convolve(chances, step)[least - start : most - start + 1], least
        if not len(chances):
            return 0.0
    return float(chances[0] / stats.poisson.pmf(n, n))
