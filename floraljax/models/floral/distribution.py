"""The floral-cover likelihood as a NumPyro distribution, for models that go beyond ours."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpyro.distributions import Distribution, constraints

from floraljax import copulas
from floraljax.copulas.archimedean.family import Family
from floraljax.copulas.archimedean.nested import grid_columns, on_grid
from floraljax.copulas.functions import checked_groups, needed_taus
from floraljax.errors import InputError
from floraljax.models.floral.blocks import MAX_INTERVALS
from floraljax.models.floral.likelihood import Block, Likelihood, Parameters
from floraljax.models.floral.margins import MARGINS, MAX_CONCENTRATION
from floraljax.models.floral.settings import Settings
from floraljax.models.floral.simulate import Design, draw_cover
from floraljax.special.beta import precise_beta_tails
from floraljax.special.logspace import Tails, floats


class FloralDistribution(Distribution):
    """One site's visits, the periods in order: Beta margins joined by a nested copula of `family`.

    `groups` gives the visits in each period. `mean` and `concentration` are shaped (..., periods), and the
    taus (...), where the leading axes are sites; each may also be a single number. Cover is a proportion,
    and NaN marks a missing visit. A 0 means cover below `limit`, and a 1 cover above `ceiling`.

    The log-likelihood needs JAX's float64, which `numpyro.enable_x64()` switches on.
    """

    arg_constraints: ClassVar[dict[str, Any]] = {
        "mean_cover": constraints.independent(constraints.unit_interval, 1),
        "concentration": constraints.independent(constraints.positive, 1),
        "tau_within": constraints.unit_interval,
        "tau_between": constraints.unit_interval,
    }
    support = constraints.independent(constraints.unit_interval, 1)
    pytree_aux_fields = ("family", "groups", "limit", "ceiling")

    def __init__(
        self,
        family: str,
        groups: Sequence[int],
        mean: ArrayLike,
        concentration: ArrayLike,
        tau_within: ArrayLike | None = None,
        tau_between: ArrayLike | None = None,
        *,
        limit: float | None = None,
        ceiling: float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        Settings(limit=limit, ceiling=ceiling)
        self.family, self.groups = copulas.get(family), checked_groups(groups)
        self.limit, self.ceiling = limit, ceiling
        taus = needed_taus(family, self.groups, tau_within, tau_between)
        mean, concentration, self.tau_within, self.tau_between = floats(mean, concentration, *taus)
        self.mean_cover = _by_period("mean", mean, len(groups))
        self.concentration = _by_period("concentration", concentration, len(groups))
        shapes = self.mean_cover.shape[:-1], self.concentration.shape[:-1], *map(jnp.shape, taus)
        super().__init__(jnp.broadcast_shapes(*shapes), (sum(self.groups),), validate_args=validate_args)

    def log_prob(self, value: ArrayLike) -> Array:
        """The log-likelihood of each site's recorded cover, which is shaped (..., visits)."""
        xp: Any = jnp if isinstance(value, jax.core.Tracer) else np
        value = xp.asarray(value, float)
        for name, end in [("limit", 0), ("ceiling", 1)]:
            if xp is np and getattr(self, name) is None and (value == end).any():
                raise InputError(
                    f"Some cover is exactly {end}. Give the `{name}` that such a value stands for."
                )
        lower = xp.where(value == 1, self.ceiling or 1, value)
        upper = xp.where(value == 0, self.limit or 0, value)
        two_corners = self.limit if self.family.survival else self.ceiling
        return self._between(lower, upper, 0 if two_corners is None else sum(self.groups))

    def log_prob_between(self, lower: ArrayLike, upper: ArrayLike) -> Array:
        """The same for cover known to lie between bounds, such as classes. Equal bounds are exact."""
        return self._between(lower, upper, sum(self.groups))

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> Array:
        """Cover as it would be recorded, shaped (*sample_shape, ..., visits)."""
        words = jax.random.bits(key, (*sample_shape, *self.batch_shape, 2), jnp.uint32)
        cover = _draw(Design(self.family, self.groups, 1), words, *self._parameters())
        info = jnp.finfo(cover.dtype)
        cover = jnp.clip(cover, info.tiny, 1 - info.epsneg)
        return jnp.where(cover < (self.limit or 0), 0, jnp.where(cover > (self.ceiling or 1), 1, cover))

    def _parameters(self) -> Parameters:
        """In float64 wherever that is switched on, even if they were given in float32."""
        given = self.mean_cover, self.concentration, self.tau_within, self.tau_between
        mean, concentration, within, between = (jnp.asarray(values, float) for values in given)
        return Parameters(*MARGINS["mean"].shapes(mean, concentration), within, between)

    def _between(self, lower: Any, upper: Any, intervals: int) -> Array:
        """Each two-corner interval doubles the cost, so where the data can be seen, they are counted."""
        if jnp.result_type(float) != jnp.float64:
            raise InputError(
                "FloralDistribution needs float64, since in float32 its log-likelihood can be far off. "
                "Call numpyro.enable_x64() at the start of your program."
            )
        if np.shape(lower)[-1:] != self.event_shape or np.shape(upper) != np.shape(lower):
            raise InputError(
                f"groups {self.groups} makes {sum(self.groups)} visits, but cover is {np.shape(lower)}."
            )
        if not isinstance(lower, jax.core.Tracer) and not isinstance(upper, jax.core.Tracer):
            lower, upper = np.asarray(lower, float), np.asarray(upper, float)
            if ((lower < 0) | (upper > 1) | (lower > upper)).any():
                raise InputError(
                    "Cover must be a proportion from 0 to 1, with no lower bound above its upper."
                )
            far = upper if self.family.survival else lower
            intervals = int(((lower < upper) & (far > 0) & (far < 1)).sum(-1).max(initial=0))
        if self.family.max_tau and intervals > MAX_INTERVALS:
            raise InputError(
                f"A site may have {MAX_INTERVALS} visits recorded as intervals, not {intervals}."
            )
        return _log_prob(self.family, self.groups, intervals, *floats(lower, upper, *self._parameters()))


def _by_period(name: str, values: Array, periods: int) -> Array:
    if values.shape[-1:] not in ((), (1,), (periods,)):
        raise InputError(f"{name} has shape {values.shape}, but its last axis must be the {periods} periods.")
    return jnp.broadcast_to(values, (*values.shape[:-1], periods))


@partial(jax.jit, static_argnums=0)
@partial(jnp.vectorize, excluded={0}, signature="(k),(p),(p),(),()->(v)")
def _draw(design: Design, words: Array, *truth: Array) -> Array:
    return draw_cover(design, jax.random.wrap_key_data(words, impl="threefry2x32"), Parameters(*truth))[0]


@partial(jax.jit, static_argnums=(0, 1, 2))
@partial(jnp.vectorize, excluded={0, 1, 2}, signature="(v),(v),(p),(p),(),()->()")
def _log_prob(
    family: Family, groups: tuple[int, ...], intervals: int, lower: Array, upper: Array, *parameters: Array
) -> Array:
    a, b, within, between = parameters
    allowed = ((a > 0) & (b > 0) & (a + b < MAX_CONCENTRATION)).all()
    allowed &= (between >= 0) & (between <= within) & (within < (family.max_tau or 1))
    possible = ~((lower < 0) | (upper > 1) | (lower > upper) | (upper == 0) | (lower == 1)).any()
    a, b = (jnp.where(allowed, shape, 1) for shape in (a, b))
    likelihood = Likelihood(
        family, groups, sum(groups), Parameters(a, b, within, between), precise_beta_tails
    )
    return jnp.where(
        allowed & possible, likelihood.sites(_site(family, groups, intervals, lower, upper))[0], -jnp.inf
    )


def _site(family: Family, groups: tuple[int, ...], intervals: int, lower: Array, upper: Array) -> Block:
    """One site as a block. Its values may be traced, so unlike in `blocks.pack` no visit is moved."""
    columns = grid_columns(groups)
    lower, upper = (bound[columns][..., None] for bound in (lower, upper))
    seen = ~jnp.isnan(lower + upper) & on_grid(groups)
    near, far = (lower, upper) if family.survival else (upper, lower)
    present = seen & (near > 0) & (near < 1)
    exact = present & (lower == upper)
    paired = seen & ~exact & (far > 0) & (far < 1)
    x = jnp.concatenate([jnp.where(present, near, 0.5), jnp.where(paired, far, 0.5)])
    logs = Tails.of(x if intervals else x[: len(columns)])
    exact_logs = Tails(*(jnp.where(exact, values[: len(columns)], 0).sum(0) for values in logs))
    if family.max_tau:
        slots = paired & (
            paired.cumsum().reshape(paired.shape) == np.arange(1, intervals + 1)[:, None, None, None]
        )
    else:
        slots, present = paired[None], present & ~exact
    if not intervals:
        x, slots = x[: len(columns)], slots[:, :0]
    one = jnp.ones(1, x.dtype)
    return Block(x, logs, present, exact, slots, exact.sum(0).astype(x.dtype), exact_logs, 0 * one, one)
