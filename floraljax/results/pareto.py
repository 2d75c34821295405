"""Leave-one-out scores by Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry 2024).

The values are ArviZ's, which takes 3 to 8 times as long, since it loops over units, and whose import would
add nearly half to a fit's import time. Arrays are (units, draws).
"""

import numpy as np

_SHORTEST_TAIL = 5


def reliable_k(draws: int) -> float:
    """The highest Pareto k at which this many draws give a reliable score."""
    return min(0.7, 1 - 1 / np.log10(draws))


def log_mean_exp(values: np.ndarray) -> np.ndarray:
    """Over the last axis. SciPy's `logsumexp` takes twice as long."""
    top = np.nan_to_num(values.max(axis=-1, keepdims=True), neginf=0)
    return top[..., 0] + np.log(np.exp(values - top).mean(axis=-1))


def leave_one_out(log_likelihood: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's log E(L | the other units), and its Pareto k, which is infinite where it cannot be fitted.

    A draw's weight is 1 / L, so weight times L is the same for every draw outside the smoothed tail.
    """
    draws = log_likelihood.shape[1]
    size = int(3 * draws**0.5) if draws > 225 else draws // 5
    lowest = log_likelihood.min(axis=1)
    log_weight = lowest[:, None] - log_likelihood
    if size < _SHORTEST_TAIL:
        return lowest - log_mean_exp(log_weight), np.full(len(lowest), np.inf)
    log_weight.partition(draws - size - 1, axis=1)
    body, raw = np.exp(log_weight[:, :-size]), np.sort(log_weight[:, -size:], axis=1)
    smoothed, k = _smooth(np.exp(raw), body[:, -1:])
    log_change = np.where(np.isfinite(k)[:, None], np.log(smoothed) - raw, 0)
    numerator = np.logaddexp(np.log(draws - size), log_mean_exp(log_change) + np.log(size))
    loo = lowest + numerator - np.log(body.sum(axis=1) + np.exp(raw + log_change).sum(axis=1))
    # Equal weights, as of a unit that the parameters do not touch, have no tail to fit and need none.
    return loo, np.where(log_weight[:, -size - 1] > -1e-9, 0, k)


def _smooth(tail: np.ndarray, cutoff: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted largest weights, replaced by quantiles of the generalised Pareto fitted to them, and k."""
    size = tail.shape[1]
    k, scale = _fit(tail - cutoff)
    exponential = -np.log1p(-(np.arange(size) + 0.5) / size)
    smoothed = np.minimum(cutoff + scale * np.expm1(k * exponential) / k, 1)
    return smoothed, np.where(np.isfinite(smoothed).all(axis=1), k[:, 0], np.inf)


def _fit(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Shape and scale by the posterior mean of Zhang and Stephens (2009), with k shrunk towards 0.5."""
    size = excess.shape[1]
    nodes = 30 + int(size**0.5)
    quartile = excess[:, int(size / 4 - 0.5), None]
    theta = 1 / excess[:, -1:] + (1 - np.sqrt(nodes / (np.arange(nodes) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-theta[:, :, None] * excess[:, None, :]).mean(axis=2)
    profile = size * (np.log(-theta / shapes) - shapes - 1)
    weight = np.exp(profile - profile.max(axis=1, keepdims=True))
    estimate = (theta * weight).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
    k = np.log1p(-estimate * excess).mean(axis=1, keepdims=True)
    return (size * k + 5) / (size + 10), -k / estimate
