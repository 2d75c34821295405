"""Draws from a nested copula in NumPy, by frailties (McNeil 2008; Hofert 2011).

Checks and figures need a survey for each of hundreds of posterior draws. `copulas.sample` would compile for
every design and solve for every value; this does neither.

A site has a frailty V, whose Laplace transform is the outer generator. Given V, a period has a frailty W with
transform exp(-V phi_between(psi_within(t))), and a visit is psi_within(E / W) for an exponential E. Frailties
overflow at strong dependence, so each is held as its logarithm. Two shortcuts bound the time, and move the
copula by about 0.001: a very long sum is replaced by its limit, and a very weak dependence by a mixture
of a weak one and none.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import special

from floraljax.copulas import amh, frank, joe
from floraljax.copulas.family import Family
from floraljax.copulas.registry import DEPENDENT

# Shares of a family's range of tau. Rejection slows down below the first, and theta overflows at the end.
WEAK, STRONG = 0.04, 0.998
MOST_TERMS = 256
# Below this x, log(1 - exp(-e^x)) and log(log(1 + e^x)) are x to double precision.
TINY = -36.0


class Frailty(NamedTuple):
    """One family's formulas.

    kendall: a theta and its tau, both rising with any positive x.
    site: log V from theta.
    period: log W from log V and the thetas between and within.
    psi: the generator, from log t and theta.
    """

    kendall: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    site: Callable[[Generator, np.ndarray], np.ndarray]
    period: Callable[[Generator, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    psi: Callable[[np.ndarray, np.ndarray], np.ndarray]


def draw_uniforms(
    rng: Generator, family: Family, groups: tuple[int, ...], within: np.ndarray, between: np.ndarray
) -> np.ndarray:
    """u as (sites, visits), the periods in order, from each site's taus: (sites, periods) and (sites,)."""
    if not family.max_tau:
        return rng.random((len(between), sum(groups)))
    frailty, weak = FRAILTIES[type(family)], WEAK * family.max_tau
    # A tau below `weak` becomes `weak` or zero, with the right mean. One coin serves all of a site's taus.
    coin = weak * rng.random(len(between))
    joined, outer, inner = between > coin, _theta(family, between), _theta(family, within)
    shared, log_w = frailty.site(rng, outer[joined]), frailty.site(rng, inner)
    for period, theta in enumerate(inner[joined].T):
        log_w[joined, period] = frailty.period(rng, shared, outer[joined], np.maximum(theta, outer[joined]))
    log_t = _log_exponential(rng, (len(coin), sum(groups))) - log_w.repeat(groups, axis=1)
    u = frailty.psi(log_t, inner.repeat(groups, axis=1)).clip(0, 1)
    u = np.where((within > coin[:, None]).repeat(groups, axis=1), u, rng.random(u.shape))
    return 1 - u if family.survival else u


def _theta(family: Family, tau: np.ndarray) -> np.ndarray:
    """By interpolation, since `Family.theta` would have to be compiled."""
    thetas, taus = _tabulated(family)
    return np.interp(tau.clip(WEAK * family.max_tau, STRONG * family.max_tau), taus, thetas)


@cache
def _tabulated(family: Family) -> tuple[np.ndarray, np.ndarray]:
    return FRAILTIES[type(family)].kendall(np.geomspace(1e-3, 1e4, 2000))


def _log_exponential(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return -rng.gumbel(size=shape)


def _log_gamma(rng: Generator, shape: np.ndarray) -> np.ndarray:
    """A gamma of small shape underflows, so this takes Gamma(shape + 1) U^(1 / shape)."""
    return np.log(rng.gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape


def _log_geometric(rng: Generator, log_rate: np.ndarray) -> np.ndarray:
    """On 1, 2, ..., with P(K > k) = exp(-rate k)."""
    length = _log_exponential(rng, log_rate.shape) - log_rate
    return np.where(length > -TINY, length, np.log1p(np.floor(np.exp(np.minimum(length, -TINY)))))


def _log_stable(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    """With Laplace transform exp(-t^alpha), by Kanter's (1975) formula."""
    angle = np.pi * (1 - rng.random(alpha.shape))
    power = special.xlogy(1 - alpha, np.sin((1 - alpha) * angle) / rng.exponential(size=alpha.shape))
    return np.log(np.sin(alpha * angle)) + (power - np.log(np.sin(angle))) / alpha


def _log_sibuya(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    """With generating function 1 - (1 - z)^alpha: geometric, with a Beta(alpha, 1 - alpha) success."""
    logit = _log_gamma(rng, alpha) - _log_gamma(rng, np.maximum(1 - alpha, 1e-12))
    rate = np.logaddexp(0, np.maximum(logit, TINY))
    return _log_geometric(rng, np.where(logit < TINY, logit, np.log(rate)))


def _log_rate(x: np.ndarray) -> np.ndarray:
    """log(-log(1 - e^-x)), the log rate of a geometric whose chance of success is e^-x."""
    return np.where(x > -TINY, -x, np.log(-np.log1p(-np.exp(-np.clip(x, 1e-12, -TINY)))))


def _log_below(log_t: np.ndarray) -> np.ndarray:
    """log(1 - e^-t)."""
    return np.where(log_t < TINY, log_t, np.log(-np.expm1(-_bounded_exp(np.maximum(log_t, TINY)))))


def _bounded_exp(x: np.ndarray) -> np.ndarray:
    """For exponents t of e^-t, which is nothing long before t reaches e^6."""
    return np.exp(np.minimum(x, 6))


def _tilted_sum(
    rng: Generator,
    terms: np.ndarray,
    draw: Callable[[np.ndarray], np.ndarray],
    log_tilt: np.ndarray,
    least: float = 0.0,
) -> np.ndarray:
    """Each row's sum of `terms` values from `draw(rows)`, each accepted with chance e^(-tilt (x - least))."""
    rows = np.arange(len(terms)).repeat(terms)
    values, waiting = np.empty(len(rows)), np.arange(len(rows))
    while len(waiting):
        values[waiting], tilt = draw(rows[waiting]), log_tilt[rows[waiting]]
        penalty = _bounded_exp(values[waiting] + tilt) - least * np.exp(tilt)
        waiting = waiting[penalty > rng.exponential(size=len(waiting))]
    return np.logaddexp.reduceat(values, terms.cumsum() - terms)


def _tilted_stable(rng: Generator, log_v: np.ndarray, alpha: np.ndarray, log_tilt: np.ndarray) -> np.ndarray:
    """With transform exp(-V ((tilt + t)^alpha - tilt^alpha)), in pieces so small that few are rejected."""
    pieces = np.ceil(np.exp(log_v + alpha * log_tilt)).clip(1).astype(int)
    scale = (log_v - np.log(pieces)) / alpha
    return _tilted_sum(rng, pieces, lambda rows: scale[rows] + _log_stable(rng, alpha[rows]), log_tilt)


def _tilted_sibuyas(rng: Generator, log_v: np.ndarray, alpha: np.ndarray, log_tilt: np.ndarray) -> np.ndarray:
    """A sum of V tilted Sibuya variables, which tends to the tilted stable."""
    few, values = log_v <= np.log(MOST_TERMS), np.empty_like(log_v)
    terms, alphas = np.exp(log_v[few]).round().astype(int), alpha[few]
    values[few] = _tilted_sum(rng, terms, lambda rows: _log_sibuya(rng, alphas[rows]), log_tilt[few], least=1)
    values[~few] = _tilted_stable(rng, log_v[~few], alpha[~few], log_tilt[~few])
    return values


def _amh_period(rng: Generator, log_v: np.ndarray, between: np.ndarray, within: np.ndarray) -> np.ndarray:
    count = np.exp(log_v).round()
    return np.log(count + rng.negative_binomial(count, (1 - within) / (1 - between)))


FRAILTIES = {
    DEPENDENT["clayton"]: Frailty(
        lambda x: (x, x / (x + 2)),
        lambda rng, theta: _log_gamma(rng, 1 / theta),
        lambda rng, log_v, between, within: _tilted_stable(rng, log_v, between / within, 0 * log_v),
        lambda log_t, theta: np.exp(-np.logaddexp(0, log_t) / theta),
    ),
    DEPENDENT["gumbel"]: Frailty(
        lambda x: (1 + x, x / (x + 1)),
        lambda rng, theta: _log_stable(rng, 1 / theta),
        lambda rng, log_v, between, within: log_v * within / between + _log_stable(rng, between / within),
        lambda log_t, theta: np.exp(-_bounded_exp(log_t / theta)),
    ),
    DEPENDENT["frank"]: Frailty(
        lambda x: (x, frank.kendall(x)),
        lambda rng, theta: _log_geometric(rng, _log_rate(theta * rng.random(theta.shape))),
        lambda rng, log_v, between, within: _tilted_sibuyas(rng, log_v, between / within, _log_rate(within)),
        lambda log_t, theta: -np.logaddexp(_log_below(log_t), -theta - _bounded_exp(log_t)) / theta,
    ),
    DEPENDENT["joe"]: Frailty(
        lambda x: (1 + x, joe.kendall(x)),
        lambda rng, theta: _log_sibuya(rng, 1 / theta),
        lambda rng, log_v, between, within: _tilted_sibuyas(rng, log_v, between / within, within - np.inf),
        lambda log_t, theta: -np.expm1(_log_below(log_t) / theta),
    ),
    DEPENDENT["amh"]: Frailty(
        lambda x: (x / (x + 1), amh.kendall(x / (x + 1))),
        lambda rng, theta: _log_geometric(rng, np.log(-np.log(theta))),
        _amh_period,
        lambda log_t, theta: (1 - theta) / (np.exp(_bounded_exp(log_t)) - theta),
    ),
}
