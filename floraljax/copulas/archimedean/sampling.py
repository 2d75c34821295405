"""Exact draws from a nested copula, with no search, no rejection and no sampler for any frailty.

Given a period's frailty W, each phi(u) is exponential with rate W (McNeil 2008), and so is the wait between
two arrivals of a Poisson process. Hofert (2011) draws W itself; here it is integrated out. By the form of
`Link`, W is a sum of sources, which are first seen at the rate V of the level above, on the clock h(t). A
source first seen at t has size Gamma(gap) bend(t), or 1 + Poisson of that if the frailty is discrete. With
the sizes integrated out, as in the Chinese restaurant process, each wait is the least of three closed forms.
V is itself the frailty of the link from independence, so one step serves both levels.

Times are logarithms, and an arrival that never comes is at infinity. The code runs in NumPy and in JAX.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from jax import Array, lax

from floraljax.copulas.archimedean.family import Family, independent_theta
from floraljax.copulas.grid import grid_columns
from floraljax.special.arithmetic import decay, log1mexp, log1pexp, loglog, xp
from floraljax.special.logspace import Tails

# Standard exponential numbers that a visit takes: one for the root, and two for each level.
NOISE = 5


def draw(family: Family, groups: tuple[int, ...], noise: Any, tau_within: Any, tau_between: Any) -> Tails:
    """Draw u as (visits, sites), the periods in order, from exponential `noise` as (NOISE, visits, sites).

    `tau_within` is (periods, sites) and `tau_between` is (sites,), where one value may stand for all sites.
    """
    if not family.max_tau:
        return decay(xp.log(noise[0]))
    # Stored draws can round up to the end of the range, where theta is infinite.
    max_tau = family.max_tau * (1 - 1e-7)
    within, between = (family.theta(xp.minimum(tau, max_tau)) for tau in (tau_within, tau_between))
    period, rank = np.arange(len(groups)).repeat(groups), np.concatenate([np.arange(n) for n in groups])
    columns = grid_columns(groups)

    # A discrete frailty under independence is 1, so the root has a single source.
    clock = xp.log(noise[0, :1] if family.discrete else xp.cumsum(noise[0], axis=0))
    onsets = xp.concatenate([family.phi(decay(clock), between)[0], xp.full_like(clock[:1], np.inf)])
    root = xp.full_like(between, independent_theta(family))
    # Each of a discrete V's units opens one source in a period, and is then spent until the next period.
    shared = _waits(family, between, root, onsets, noise[1:3], spent=rank)

    clock = xp.stack(list(accumulate(shared[columns], _log_add)))
    onsets = xp.where(clock < np.inf, family.phi(family.psi(clock, between).value, within)[0], np.inf)
    log_t = _waits(family, within, between, onsets, noise[3:, columns], spent=np.zeros(len(columns), int))
    u = family.psi(log_t[rank, period], within[period]).value
    return u.reflected() if family.survival else u


class _Posterior(NamedTuple):
    """The posterior of a frailty, given the arrivals up to `log_t`.

    The `sources` seen so far sum to Gamma(shape) times the bend. A discrete frailty has instead the `units`
    that have arrived, and a Poisson number of others with that mean.
    """

    log_t: Array
    log_bend: Array
    shape: Array
    sources: Array
    units: Array


def _waits(family: Family, theta: Array, parent: Array, onsets: Array, noise: Array, spent: Any) -> Array:
    """The waits between arrivals, given the `onsets` at which sources are first seen, both on axis 0.

    `spent` counts, for each wait, the units of a discrete frailty that take no part in it.
    """
    gap, ones = family.gap(theta, parent), xp.ones_like(onsets[0])

    def arrive(state: _Posterior, row: tuple[Array, Array, Array]) -> tuple[_Posterior, Array]:
        rest_noise, unit_noise, idle = row
        due = xp.take_along_axis(onsets, state.sources.astype("int32")[None], axis=0)[0]
        source = xp.where(due < np.inf, due + log1mexp(-xp.abs(state.log_t - due) - 1e-30), np.inf)
        # No known source sends an arrival with probability (1 + bend x)^-shape. Here x is the wait,
        # or 1 - e^-wait if the frailty is discrete.
        level = rest_noise / state.shape
        rest, unit = level + log1mexp(-level) - state.log_bend, np.inf
        if family.discrete:
            rest = xp.where(rest < 0, loglog(Tails(log1mexp(rest), rest)), np.inf)
            unit = xp.log(unit_noise / xp.maximum(state.units - idle, 0))
        wait = xp.minimum(source, xp.minimum(rest, unit))
        new, repeat = source < xp.minimum(rest, unit), rest < xp.minimum(source, unit)
        left, exposure = decay(wait) if family.discrete else (0, wait)
        return _Posterior(
            _log_add(state.log_t, wait),
            state.log_bend + left - log1pexp(state.log_bend + exposure),
            state.shape + new * gap + repeat,
            state.sources + new,
            state.units + (new | repeat),
        ), wait

    if len(spent) == 1:
        return onsets[:1]
    first = _Posterior(onsets[0], family.link(onsets[0], theta, parent).log_bend, gap * ones, ones, ones)
    scan = _loop if isinstance(onsets, np.ndarray) else lax.scan
    later = scan(arrive, first, (noise[0, 1:], noise[1, 1:], spent[1:].astype(onsets.dtype)))[1]
    return xp.concatenate([onsets[:1], later])


def _log_add(x: Array, y: Array) -> Array:
    return xp.maximum(x, y) + log1pexp(-xp.abs(x - y))


def _loop(step: Callable[..., Any], state: Any, inputs: tuple[np.ndarray, ...]) -> tuple[Any, np.ndarray]:
    outputs = []
    for row in zip(*inputs, strict=True):
        state, output = step(state, row)
        outputs.append(output)
    return state, np.stack(outputs)
