"""Rank-normalised R-hat and bulk and tail ESS (Vehtari et al. 2021), and the rule that they must meet.

The values are ArviZ's. They are computed here for many series at once, because ArviZ's loop over series
takes longer than a whole fit.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, special

MAX_RHAT = 1.01
MIN_ESS = 400
VALUES_AT_ONCE = 2**16
FIRST_LAGS = 24


def checks(draws: np.ndarray) -> np.ndarray:
    """R-hat, bulk ESS and tail ESS as (3, ...), of draws shaped (chain, draw, ...).

    A constant series has no R-hat and an ESS of all its draws. One with a NaN has none of the three.
    """
    chains, length, *shape = draws.shape
    series = np.moveaxis(draws.reshape(chains, length, -1), -1, 0)
    found = np.empty((3, len(series)))
    step = max(1, VALUES_AT_ONCE // (chains * length))
    with np.errstate(all="ignore"):
        for start in range(0, len(series), step):
            found[:, start : start + step] = _checks(series[start : start + step].astype(float, copy=False))
    return found.reshape(3, *shape)


def named_checks(draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The `checks` of several variables, in one pass."""
    series = [np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0) for values in draws.values()]
    found = checks(np.moveaxis(np.concatenate(series), 0, -1))
    parts = np.split(found, np.cumsum([len(part) for part in series])[:-1], axis=1)
    return {name: part.reshape(3, *draws[name].shape[2:]) for name, part in zip(draws, parts, strict=True)}


def meets_rule(monitored: Iterable[np.ndarray]) -> bool:
    """Whether these `checks` all pass. Constant series are excused, as long as something moved."""
    rhat, bulk, tail = np.concatenate([part.reshape(3, -1) for part in monitored], axis=1)
    moved = not np.isnan(rhat).all()
    return bool(moved and not (rhat > MAX_RHAT).any() and (np.minimum(bulk, tail) >= MIN_ESS).all())


def _checks(series: np.ndarray) -> np.ndarray:
    count, chains, length = series.shape
    half = length // 2
    split = np.concatenate([series[..., :half], series[..., length - half :]], axis=1)
    scores, ordered = _normal_scores(split)
    middle = chains * half
    median = (ordered[:, middle - 1] + ordered[:, middle]) / 2
    folded, _ = _normal_scores(np.abs(split - median[:, None, None]))
    if length % 2:
        ordered = np.sort(series.reshape(count, -1))
    tails = [split <= _quantile(ordered, p)[:, None, None] for p in (0.05, 0.95)]
    bulk, low, high = split_ess(np.concatenate([scores, *tails])).reshape(3, count)
    found = np.stack([np.fmax(_rhat(scores), _rhat(folded)), bulk, np.minimum(low, high)])
    found[0, ordered[:, 0] == ordered[:, -1]] = np.nan
    return np.where(np.isnan(ordered[:, -1]), np.nan, found)


def _quantile(ordered: np.ndarray, p: float) -> np.ndarray:
    """The largest draw at or below the quantile, which splits the draws just as the quantile does."""
    return ordered[:, int(p * (ordered.shape[1] - 1))]


@lru_cache(8)
def _scores_by_half_rank(size: int) -> np.ndarray:
    return special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))


def _normal_scores(split: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each series' normal scores, ties sharing their mean rank, and its values in order."""
    count, size = len(split), split[0].size
    order = split.reshape(count, size).argsort()
    order += np.arange(0, count * size, size)[:, None]
    ordered = split.take(order)
    opens_run = np.ones((count, size), bool)
    np.not_equal(ordered[:, 1:], ordered[:, :-1], out=opens_run[:, 1:])
    starts = np.flatnonzero(opens_run)
    lengths = np.diff(starts, append=count * size)
    scores = np.empty(split.size)
    scores[order.ravel()] = _scores_by_half_rank(size)[2 * (starts % size) + lengths - 1].repeat(lengths)
    return scores.reshape(split.shape), ordered


def _rhat(split: np.ndarray) -> np.ndarray:
    length = split.shape[-1]
    means = split.mean(-1)
    within = (np.einsum("sct,sct->sc", split, split) - length * means**2).mean(-1) / (length - 1)
    return np.sqrt(means.var(-1, ddof=1) / np.maximum(within, 0) + (length - 1) / length)


def split_ess(split: np.ndarray, lags: int = FIRST_LAGS) -> np.ndarray:
    """Geyer's initial monotone sequence estimator, on autocorrelations pooled over chains."""
    count, chains, length = split.shape
    most = max((length - 3) // 2, 0)
    reach = min(most, lags // 2 - 1)
    means = split.mean(-1)
    covariance = _lagged_products(split, means, 2 * reach + 2) / (chains * length)
    total = covariance[:, 0] + means.var(-1, ddof=1)
    rho = 1 - (covariance[:, :1] * length / (length - 1) - covariance) / total[:, None]
    rho[:, 0] = 1
    pairs = rho.reshape(count, -1, 2).sum(-1)
    kept = np.logical_and.accumulate(pairs[:, :reach] > 0, axis=1)
    rows, stop = np.arange(count), kept.sum(1)
    last = np.where(pairs[rows, stop] >= 0, rho[rows, 2 * stop], np.maximum(rho[rows, 2 * stop], 0))
    time = 2 * np.sum(np.minimum.accumulate(pairs[:, :reach], axis=1), axis=1, where=kept) + last - 1
    size = chains * length
    ess = np.where(total < 1e-25, size, size / np.maximum(time, 1 / np.log10(size)))
    if reach < most and (unfinished := stop == reach).any():
        ess[unfinished] = split_ess(split[unfinished], length)
    return ess


def _lagged_products(split: np.ndarray, means: np.ndarray, lags: int) -> np.ndarray:
    """Sums over chains and draws. Well-mixed chains need so few lags that dot products beat a transform."""
    count, chains, length = split.shape
    if lags > FIRST_LAGS:
        padded = fft.next_fast_len(2 * length, real=True)
        parts = fft.rfft(split - means[..., None], padded).view(float)
        power = np.einsum("scf,scf->sf", parts, parts)
        return fft.irfft(power[:, ::2] + power[:, 1::2], padded)[:, :lags]
    spaced = np.zeros((count, chains, length + lags))
    np.subtract(split, means[..., None], out=spaced[..., :length])
    shifted = sliding_window_view(spaced, length, axis=-1)[:, :, :lags]
    return np.vecdot(shifted, spaced[:, :, None, :length]).sum(1)
