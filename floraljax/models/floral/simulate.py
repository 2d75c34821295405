"""Simulated surveys with a known truth."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike
from scipy import special

from floraljax import copulas
from floraljax.copulas.archimedean.family import Family
from floraljax.copulas.archimedean.sampling import NOISE, draw
from floraljax.copulas.functions import draw_from_key
from floraljax.engine.sampling import seed_bits
from floraljax.errors import InputError
from floraljax.models.floral.land_use import MAX_PERIODS, MAX_SITES, MAX_VISITS
from floraljax.models.floral.likelihood import Parameters
from floraljax.models.floral.margins import MARGINS, MAX_CONCENTRATION
from floraljax.special.beta import logit_quantile

SEASONS = {1: ["early"], 2: ["early", "late"], 3: ["early", "mid", "late"]}
# Sites are drawn in runs of about so many visits, which fit the processor's cache.
VISITS_AT_ONCE = 2**14


class Design(NamedTuple):
    family: Family
    groups: tuple[int, ...]
    sites: int


def draw_cover(design: Design, key: Array, truth: Parameters) -> Array:
    """Cover as (sites, visits), the periods in order, for use inside a JAX program."""
    u = draw_from_key(*design, key, truth.tau_within, truth.tau_between)
    a, b = (shape.repeat(np.array(design.groups))[:, None] for shape in truth[:2])
    return jax.nn.sigmoid(logit_quantile(u, a, b)).T


def random_cover(design: Design, rng: np.random.Generator, truth: Parameters) -> np.ndarray:
    """The same in NumPy, with nothing to compile. Each part of `truth` may have a first axis of sites."""
    family, groups, sites = design
    a, b, within = (np.broadcast_to(part, (sites, len(groups))) for part in truth[:3])
    between = np.broadcast_to(truth.tau_between, sites)
    cover, step = np.empty((sites, sum(groups))), VISITS_AT_ONCE // sum(groups)
    # A family that calls on JAX itself must not lose digits there.
    with np.errstate(all="ignore"), jax.enable_x64(True):
        for run in (slice(start, start + step) for start in range(0, sites, step)):
            noise = rng.standard_exponential((NOISE, *cover[run].T.shape))
            u = np.exp(draw(family, groups, noise, within[run].T, between[run]).lower).T
            cover[run] = special.betaincinv(*(s[run].repeat(groups, axis=1) for s in (a, b)), u.clip(0, 1))
    return cover


def simulate(
    family: str = "clayton",
    *,
    sites: int = 32,
    visits: Sequence[int] = (2, 2),
    cover_mean: ArrayLike | None = None,
    cover_mode: ArrayLike | None = None,
    concentration: ArrayLike = 60.0,
    tau_within: ArrayLike = 0.3,
    tau_between: float | None = None,
    missing: float = 0.0,
    limit: float = 0.0,
    land_use: str = "simulated",
    periods: Sequence[str] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """One land use's survey, as the table that `floral_cover` reads: a row per visit, with `cover_pct`.

    `visits` gives the visits in each period. `cover_mean` (by default 0.04) or `cover_mode`, which are
    proportions, `concentration` and `tau_within` are each one number or one per period. `tau_between`
    defaults to half of `tau_within`. Each visit is `missing` with that probability, and cover below `limit`
    is recorded as zero. The draws follow from `seed` and `land_use`.
    """
    design = checked_design(family, sites, visits)
    count = len(design.groups)
    periods = period_names(count) if periods is None else list(map(str, np.atleast_1d(periods)))
    if len(set(periods)) != count or len(periods) != count:
        raise InputError(f"visits makes {count} periods, so periods needs {count} different names.")
    if not isinstance(land_use, str | Integral) or not str(land_use).strip():
        raise InputError(f"land_use must be a name, not {land_use!r}.")
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}.")
    missing, limit = (
        checked_numbers(name, value, 1, 0, 1)[0] for name, value in [("missing", missing), ("limit", limit)]
    )
    truth = Parameters(
        *checked_shapes(count, cover_mean, cover_mode, concentration),
        *checked_taus(design, tau_within, tau_between),
    )
    rng = np.random.default_rng(seed_bits(seed, {"simulated": str(land_use)}, "cover"))
    cover = random_cover(design, rng, truth).ravel()
    cover = np.where(rng.random(cover.shape) < missing, np.nan, cover)
    names = np.array([f"s{n + 1:0{len(str(sites))}}" for n in range(sites)], object)
    return pd.DataFrame({
        "site": names.repeat(sum(design.groups)),
        "land_use": str(land_use),
        "period": np.tile(np.array(periods, object).repeat(design.groups), sites),
        "visit": np.tile(np.concatenate([np.arange(1, n + 1) for n in design.groups]), sites),
        "cover_pct": 100 * np.where(cover < limit, 0, cover),
    })  # fmt: skip


def period_names(count: int) -> list[str]:
    return SEASONS.get(count, [f"p{n + 1}" for n in range(count)])


def checked_design(family: str, sites: int, visits: Sequence[int]) -> Design:
    groups = np.atleast_1d(visits)
    if not isinstance(sites, Integral) or not 1 <= sites <= MAX_SITES:
        raise InputError(f"sites must be a whole number from 1 to {MAX_SITES:,}, not {sites!r}.")
    if (
        groups.dtype.kind != "i"
        or groups.ndim > 1
        or len(groups) > MAX_PERIODS
        or groups.min() < 1
        or groups.sum() > MAX_VISITS
    ):
        raise InputError(
            f"visits gives the visits in each period, such as (2, 2): at most {MAX_PERIODS} periods and "
            f"{MAX_VISITS} visits in all. {visits!r} does not."
        )
    return Design(copulas.get(family), tuple(groups.tolist()), int(sites))


def checked_numbers(name: str, given: ArrayLike, count: int, low: float, high: float) -> np.ndarray:
    """`count` numbers, from `low` up to but not at `high`."""
    try:
        values = np.broadcast_to(np.asarray(given, float), count)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be one number{f' or {count}' * (count > 1)}, not {given!r}.") from None
    if not ((values >= low) & (values < high)).all():
        raise InputError(f"{name} must be from {low:.3g} to below {high:.3g}, not {given!r}.")
    return values


def checked_shapes(
    count: int, mean: ArrayLike | None, mode: ArrayLike | None, total: ArrayLike
) -> tuple[Array, Array]:
    if mean is not None and mode is not None:
        raise InputError("Give cover_mean or cover_mode, not both.")
    margin, given = (
        (MARGINS["mean"], 0.04 if mean is None else mean) if mode is None else (MARGINS["mode"], mode)
    )
    centre = checked_numbers(margin.centre, given, count, 0 if margin.floor else 1e-12, 1)
    return margin.shapes(
        centre, checked_numbers("concentration", total, count, 2 * margin.floor or 1e-6, MAX_CONCENTRATION)
    )


def checked_taus(design: Design, within: ArrayLike, between: float | None) -> tuple[np.ndarray, np.ndarray]:
    count, top = len(design.groups), design.family.max_tau
    if not top:
        return np.zeros(count), np.zeros(())
    if max(design.groups) == 1 and between is not None:
        within = checked_numbers("tau_between", between, 1, 0, top)
    taus = checked_numbers("tau_within", within, count, 0, top)
    lowest = taus.min()
    outer = lowest / 2 if between is None else checked_numbers("tau_between", between, 1, 0, top)[0]
    if outer > lowest and count > 1:
        raise InputError(f"tau_between ({outer:g}) cannot be above tau_within ({lowest:g}).")
    return taus, np.asarray(outer if count > 1 else lowest)
