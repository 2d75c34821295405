"""The copula functions that users call."""

from collections.abc import Sequence
from functools import partial
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from floraljax.copulas.archimedean.family import Family
from floraljax.copulas.archimedean.nested import Nest, grid_columns, on_grid, period_sums
from floraljax.copulas.archimedean.sampling import NOISE, draw
from floraljax.copulas.registry import get
from floraljax.errors import InputError
from floraljax.special.logspace import LOG_HALF, Tails, floats


def logpdf(
    family: str,
    u: ArrayLike,
    groups: Sequence[int],
    tau_within: ArrayLike | None = None,
    tau_between: ArrayLike | None = None,
) -> Array:
    """Log density at `u`, shaped (..., visits) with the periods in order. NaN marks a missing visit.

    `tau_within` is one number or one per period, and none is below `tau_between`. With one period
    `tau_between` plays no part, and with no repeat visits `tau_within` plays none.
    """
    groups, taus = _checked(family, groups, tau_within, tau_between)
    given, (u, *taus) = u, floats(u, *taus)
    if u.shape[-1:] != (sum(groups),):
        raise InputError(f"groups {groups} makes {sum(groups)} visits, but the shape of u is {u.shape}.")
    logs = None
    if u.dtype != np.float64 and not any(isinstance(leaf, Array) for leaf in jax.tree.leaves(given)):
        # Float32 would round a u far in either tail to 0 or 1, but it can hold the logarithms.
        inner = np.clip(np.asarray(given, float), np.finfo(float).tiny, 1 - np.finfo(float).epsneg)
        logs = Tails(np.log(inner).astype(u.dtype), np.log1p(-inner).astype(u.dtype))
    return _logpdf(get(family), groups, u, logs, *taus)


def sample(
    family: str,
    key: Array,
    sites: int,
    groups: Sequence[int],
    tau_within: ArrayLike | None = None,
    tau_between: ArrayLike | None = None,
) -> Array:
    """Exact draws of u, as (sites, visits). They carry no gradient in the taus."""
    groups, taus = _checked(family, groups, tau_within, tau_between)
    if not isinstance(sites, Integral) or sites < 1:
        raise InputError(f"sites must be a whole number above 0, not {sites!r}.")
    return jnp.exp(draw_from_key(get(family), groups, sites, key, *floats(*taus)).lower).T


def tau_to_theta(family: str, tau: ArrayLike) -> Array:
    """The generator's parameter at Kendall's `tau`."""
    (tau,), chosen = floats(tau), get(family)
    return jnp.where(_in_range(chosen, tau), chosen.theta(tau), jnp.nan)


def theta_to_tau(family: str, theta: ArrayLike) -> Array:
    """Kendall's tau at the generator's parameter `theta`."""
    chosen = get(family)
    return _theta_to_tau(chosen, *floats(theta)) if chosen.max_tau else jnp.zeros_like(floats(theta)[0])


def tail_dependence(family: str, tau: ArrayLike) -> tuple[Array, Array]:
    """The lower and upper tail-dependence coefficients of a pair of visits with Kendall's `tau`."""
    chosen = get(family)
    lower, upper = chosen.tail_dependence(tau_to_theta(family, tau))
    return (upper, lower) if chosen.survival else (lower, upper)


@partial(jax.jit, static_argnums=(0, 1, 2))
def draw_from_key(
    family: Family, groups: tuple[int, ...], sites: int, key: Array, tau_within: Array, tau_between: Array
) -> Tails:
    """u as (visits, sites), with both tails for a margin's quantile function."""
    dtype = tau_within.dtype
    noise = -jnp.log(jax.random.uniform(key, (NOISE, sum(groups), sites), dtype, jnp.finfo(dtype).tiny))
    # The draws jump as the taus move, so their derivatives would be no derivatives of any mean.
    within, between = lax.stop_gradient((jnp.broadcast_to(tau_within, len(groups)), tau_between))
    u = draw(family, groups, noise, within[:, None], between[None])
    return Tails(*(jnp.where(_ordered(family, within, between), tail, jnp.nan) for tail in u))


def checked_groups(groups: Sequence[int]) -> tuple[int, ...]:
    if np.ndim(groups) != 1 or not len(groups) or not all(isinstance(n, Integral) and n > 0 for n in groups):
        raise InputError(f"groups must give each period's number of visits, such as (2, 2), not {groups!r}.")
    return tuple(map(int, groups))


def needed_taus(family: str, groups: tuple[int, ...], within: Any, between: Any) -> tuple[Any, Any]:
    """Both taus, one standing for the other where the design gives it no part."""
    if not get(family).max_tau or groups == (1,):
        return 0.0, 0.0
    taus = between if max(groups) == 1 else within, within if len(groups) == 1 else between
    if taus[0] is None or taus[1] is None:
        needed = "tau_within" if within is None and max(groups) > 1 else "tau_between"
        raise InputError(f"The {family} family with groups {groups} needs {needed}.")
    return taus


def _checked(
    family: str, groups: Sequence[int], within: ArrayLike | None, between: ArrayLike | None
) -> tuple[tuple[int, ...], Sequence[ArrayLike]]:
    """`groups` as a tuple, and the taus of one copula."""
    groups = checked_groups(groups)
    if len(groups) == 1 and within is not None:
        within = jnp.squeeze(jnp.asarray(within))
    taus = needed_taus(family, groups, within, between)
    if jnp.asarray(taus[0]).shape not in ((), (len(groups),)) or jnp.asarray(taus[1]).shape:
        raise InputError(
            "Give one tau_between, and one tau_within or one per period. For many, use jax.vmap."
        )
    return groups, taus


def _in_range(family: Family, tau: Array) -> Array:
    return (tau == 0) | ((tau > 0) & (tau < family.max_tau))


def _ordered(family: Family, within: Array, between: Array) -> Array:
    return (_in_range(family, within) & (between >= 0) & (between <= within)).all()


@partial(jax.jit, static_argnums=(0, 1))
def _logpdf(
    family: Family,
    groups: tuple[int, ...],
    u: Array,
    logs: Tails | None,
    tau_within: Array,
    tau_between: Array,
) -> Array:
    outside = ((u < 0) | (u > 1)).any(-1)
    if not family.max_tau:
        return jnp.where(outside, -jnp.inf, jnp.zeros_like(u[..., 0]))

    def to_grid(values: Array) -> Array:
        return values.reshape(-1, sum(groups)).T[grid_columns(groups)]

    grid = to_grid(u)
    present = ~jnp.isnan(grid) & on_grid(groups)
    nest = Nest.of(family, groups, tau_within, tau_between)
    if logs is None:
        info = jnp.finfo(u.dtype)
        tails = Tails.of(jnp.clip(jnp.where(present, grid, 0.5), info.tiny, 1 - info.epsneg))
    else:
        tails = Tails(*(jnp.where(present, to_grid(tail), LOG_HALF) for tail in logs))
    log_phi, log_slope = nest.phi(tails)
    link, order = nest.link(period_sums(log_phi, present)), present.sum(0).astype(u.dtype)
    density = nest.log_derivative(link, nest.outer(link), order) + jnp.where(present, log_slope, 0).sum(
        (0, 1)
    )
    density = jnp.where(present.any((0, 1)), density, 0).reshape(u.shape[:-1])
    return jnp.where(
        _ordered(family, tau_within, tau_between), jnp.where(outside, -jnp.inf, density), jnp.nan
    )


@partial(jax.jit, static_argnums=0)
def _theta_to_tau(family: Family, theta: Array) -> Array:
    """By bisection, then a Newton step, which polishes the root and gives it its derivative."""

    def halve(step: Array, tau: Array) -> Array:
        return tau + jnp.where(family.theta(tau) < theta, 0.25, -0.25) * family.max_tau * 0.5**step

    tau = lax.stop_gradient(
        lax.fori_loop(0, jnp.finfo(theta.dtype).nmant - 2, halve, jnp.full_like(theta, family.max_tau / 2))
    )
    reached, slope = jax.jvp(family.theta, (tau,), (jnp.ones_like(tau),))
    tau += (theta - reached) / slope
    rounding = 4 * jnp.finfo(theta.dtype).eps
    return jnp.where((tau > -rounding) & (tau < family.max_tau), jnp.maximum(tau, 0), jnp.nan)
