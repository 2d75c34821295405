"""The Beta distribution function in both tails, its derivatives and its inverse.

F(x) = x^a (1 - x)^b / (a B(a, b) G), with G the continued fraction of DLMF 8.17.22. It converges fast below
the mean. Above it, the same formula gives 1 - F from the reflected distribution (DLMF 8.17.4).
"""

from functools import partial
from math import log, pi, prod

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_derivatives import SymbolicZero
from jax.typing import ArrayLike

from floraljax.special import tiny_shape
from floraljax.special.logspace import (
    LOG_HALF,
    Tails,
    floats,
    in_any_case,
    log1mexp,
    log1p,
    materialize,
    rows,
)
from floraljax.special.precision import in_float64

BLOCK = 8
MAX_DEPTH = 4096
# Below this shape, one minus the tail that the continued fraction gives has fewer than nine digits.
TINY_SHAPE = 1e-3
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)


@in_float64
@jax.jit
def beta_logcdf(x: ArrayLike, a: ArrayLike, b: ArrayLike) -> Array:
    """log P(X <= x) for X ~ Beta(a, b), within 1e-9 for shapes up to 100,000."""
    return _tails_on_the_line(*floats(x, a, b)).lower


@in_float64
@jax.jit
def beta_logsf(x: ArrayLike, a: ArrayLike, b: ArrayLike) -> Array:
    """log P(X > x) for X ~ Beta(a, b), within 1e-9 for shapes up to 100,000."""
    return _tails_on_the_line(*floats(x, a, b)).upper


@in_float64
@jax.jit
def beta_quantile(p: ArrayLike, a: ArrayLike, b: ArrayLike) -> Array:
    """The x at which P(X <= x) = p, for X ~ Beta(a, b)."""
    p, a, b = floats(p, a, b)
    inside = (p > 0) & (p < 1)
    x = jax.nn.sigmoid(logit_quantile(Tails.of(jnp.where(inside, p, 0.5)), a, b))
    return jnp.where(((p >= 0) & (p <= 1) & (a > 0) & (b > 0)), jnp.where(inside, x, p), jnp.nan)


@jax.custom_jvp
def log_beta(a: Array, b: Array) -> Array:
    """log B(a, b), by Stirling's series (DLMF 5.11.1) at the shapes plus 8, and the Gamma recurrence.

    Unlike a difference of `gammaln`s it vectorises, and keeps its digits when one shape is large.
    """
    small, large = jnp.where(a < b, a, b), jnp.where(a < b, b, a)
    low, high = small + 8, large + 8
    total = low + high
    raised = prod((a + b + k) / (large + k) * (a + b + k + 8) / ((small + k) * total) for k in range(8))
    series = _stirling(low) + _stirling(high) - _stirling(total)
    powers = small * jnp.log(low / total) - (high - 0.5) * jnp.log1p(low / high)
    return (
        powers
        + jnp.log(raised * jnp.square(jnp.square(low * low)) / jnp.sqrt(low))
        + series
        + log(2 * pi) / 2
    )


@log_beta.defjvp
def _log_beta_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """From the digamma function, which is far shorter than the derivative of the formula above."""
    (a, b), (da, db) = primals, tangents
    shapes = jnp.stack(jnp.broadcast_arrays(a, b, a + b))
    _, series = jax.jvp(_stirling, (shapes + 8,), (jnp.ones_like(shapes),))
    at_a, at_b, at_sum = rows(
        jnp.log(shapes + 8) - 0.5 / (shapes + 8) + series - sum(1 / (shapes + k) for k in range(8))
    )
    return log_beta(a, b), (at_a - at_sum) * da + (at_b - at_sum) * db


def beta_tails(x: Array, logs: Tails, a: Array, b: Array, log_norm: Array) -> Tails:
    """log F and log(1 - F) at 0 < x < 1, given `logs` = (log x, log(1 - x)) and `log_norm` = log B(a, b).

    Their error is about 1e-15 over the smaller shape, which no posterior takes low enough to matter.
    `precise_beta_tails` holds at any shape, and takes longer to compile.
    """
    above = _above_switch(x, a, b)
    kernel = a * logs.lower + b * logs.upper - log_norm
    near = kernel + jnp.log(_fraction(x, a, b) * jnp.where(above, 1 / b, 1 / a))
    # Rounding can take `near` to zero for shapes below 1e-12. Its error is absolute, so expm1 gains nothing.
    near = materialize(jnp.minimum(near, -jnp.finfo(near.dtype).eps))
    far = log1p(-materialize(jnp.exp(near)))
    return Tails(jnp.where(above, far, near), jnp.where(above, near, far))


def precise_beta_tails(x: Array, logs: Tails, a: Array, b: Array, log_norm: Array) -> Tails:
    """`beta_tails`, with a series in place of the continued fraction where a shape is tiny."""
    # The floor keeps products of shapes from underflowing, and shows only in values that are replaced.
    tails = beta_tails(x, logs, jnp.maximum(a, 1e-30), jnp.maximum(b, 1e-30), log_norm)

    def with_series() -> Tails:
        above = _above_switch(x, a, b)
        tiny = (jnp.where(above, b, a) < TINY_SHAPE) & ~jnp.isnan(log_norm)
        reflected, plain = (1 - x, logs.upper, b, a), (x, logs.lower, a, b)
        harmless = 0.25, log(0.25), TINY_SHAPE, 1.0
        near = tiny_shape.log_cdf(
            *(
                jnp.where(tiny, jnp.where(above, if_above, if_below), safe)
                for if_above, if_below, safe in zip(reflected, plain, harmless, strict=True)
            )
        )
        far = log1mexp(near)
        series = jnp.where(above, far, near), jnp.where(above, near, far)
        return Tails(*(jnp.where(tiny, new, old) for new, old in zip(series, tails, strict=True)))

    return lax.cond(in_any_case((jnp.minimum(a, b) < TINY_SHAPE).any()), with_series, lambda: tails)


@jax.custom_jvp
def logit_quantile(p: Tails, a: Array, b: Array) -> Array:
    """The logit of the quantile, by Newton's method on the log of the smaller tail.

    On this scale the Beta density is log-concave, so the steps overshoot once at most and need no bracket.
    """
    lower = p.lower < LOG_HALF

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        t, _, count = state
        tails, log_slope = _tails_at_logit(t, a, b)
        tail = jnp.where(lower, tails.lower, tails.upper)
        move = jnp.where(lower, p.lower - tail, tail - p.upper) * jnp.exp(tail - log_slope)
        return (
            t + move,
            jnp.any(jnp.abs(move) > 0.01 * jnp.finfo(t.dtype).eps ** 0.5 * (1 + jnp.abs(t))),
            count + 1,
        )

    start = jnp.log(a / b) + jnp.zeros_like(p.lower)
    return lax.while_loop(lambda s: s[1] & (s[2] < 60), step, (start, jnp.array(True), jnp.array(0)))[0]


@logit_quantile.defjvp
def _logit_quantile_jvp(primals: tuple[Tails, Array, Array], tangents: tuple) -> tuple[Array, Array]:
    """By the implicit function theorem, in the smaller tail."""
    (p, a, b), (dp, da, db) = primals, tangents
    t = logit_quantile(p, a, b)
    (tails, log_slope), (moved, _) = jax.jvp(partial(_tails_at_logit, t), (a, b), (da, db))
    lower = p.lower < LOG_HALF
    gap = jnp.where(lower, dp.lower - moved.lower, moved.upper - dp.upper)
    return t, gap * jnp.exp(jnp.where(lower, tails.lower, tails.upper) - log_slope)


def _tails_at_logit(t: Array, a: Array, b: Array) -> tuple[Tails, Array]:
    """Both tails at x = sigmoid(t), and log dF/dt."""
    logs, log_norm = Tails(jax.nn.log_sigmoid(t), jax.nn.log_sigmoid(-t)), log_beta(a, b)
    tails = precise_beta_tails(jax.nn.sigmoid(t), logs, a, b, log_norm)
    return tails, a * logs.lower + b * logs.upper - log_norm


def _tails_on_the_line(x: Array, a: Array, b: Array) -> Tails:
    """Both tails at any real x, with NaN inside (0, 1) if a shape is not positive."""
    low, high = x <= 0, x >= 1
    inner = jnp.where(low | high, 0.5, x)
    log_norm = jnp.where((a > 0) & (b > 0), log_beta(a, b), jnp.nan)
    tails = precise_beta_tails(inner, materialize(Tails(jnp.log(inner), log1p(-inner))), a, b, log_norm)
    return Tails(
        jnp.where(low, -jnp.inf, jnp.where(high, 0, tails.lower)),
        jnp.where(high, -jnp.inf, jnp.where(low, 0, tails.upper)),
    )


def _stirling(z: Array) -> Array:
    inverse = 1 / z
    series = jnp.zeros_like(z)
    for term in reversed(STIRLING):
        series = series * inverse * inverse + term
    return series * inverse


def _smallness(a: Array, b: Array) -> Array:
    """From 0 to 1 as the smaller shape falls below 0.01."""
    return 1 / (1 + 100 * jnp.minimum(a, b))


def _above_switch(x: Array, a: Array, b: Array) -> Array:
    """Whether to reflect. The switch of DLMF 8.17(v), at shift 1, needs three times the depth for J-shapes.

    A very small shape keeps the shift lower, because one minus the tail computed must keep nine digits.
    """
    shift = 4 - 2.5 * _smallness(a, b)
    return x > (a + shift) / (a + b + 2 * shift)


def _depth(a: Array, b: Array) -> Array:
    """How many pairs of terms give a relative error of 1e-11 at the worst x, fitted to long-double runs."""
    needed = jnp.maximum(14 + 26 * _smallness(a, b), 6.2 * jnp.exp(0.345 * jnp.log(a * b / (a + b))))
    return jnp.minimum(jnp.max(jnp.where(needed > 0, needed, 0), initial=0), MAX_DEPTH)


def _reciprocal_fraction(x: Array, a: Array, b: Array) -> Array:
    """1 / G, from the fraction's even part, summed backwards a block at a time with one division a block."""
    above = _above_switch(x, a, b)
    x = jnp.where(above, 1 - x, x)
    first, second = jnp.stack(jnp.broadcast_arrays(a, b)), jnp.stack(jnp.broadcast_arrays(b, a))
    offsets = jnp.arange(BLOCK, dtype=x.dtype).reshape(-1, *[1] * first.ndim)

    def block(state: tuple[Array, Array]) -> tuple[Array, Array]:
        end, tail = state
        # The terms depend on the shapes alone.
        terms = materialize(_terms(end - BLOCK + offsets, first, second))
        numer, denom = tail, jnp.ones_like(tail)
        for m in reversed(range(BLOCK)):
            linear, square = (jnp.where(above, term[m, 1], term[m, 0]) for term in terms)
            numer, denom = denom, (1 + linear * x) * denom - square * (x * x) * numer
        return end - BLOCK, numer / denom

    depth = BLOCK * jnp.ceil(lax.stop_gradient(_depth(a, b)) / BLOCK)
    return lax.while_loop(lambda state: state[0] > 0, block, (depth, jnp.zeros_like(x)))[1]


def _terms(m: Array, a: Array, b: Array) -> tuple[Array, Array]:
    """d(2m) + d(2m + 1), and d(2m + 1) d(2m + 2), of the fraction's numerators d(k) at x = 1."""
    base = a + 2 * m
    odd = -(a + m) * (a + b + m) / (base * (base + 1))
    even = m * (b - m) / jnp.where(m > 0, (base - 1) * base, 1)
    return even + odd, odd * (m + 1) * (b - m - 1) / ((base + 1) * (base + 2))


_fraction = jax.custom_jvp(_reciprocal_fraction)


@partial(_fraction.defjvp, symbolic_zeros=True)
def _fraction_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    """Each value has its own partial derivatives, so forward mode finds them all, and stores no loop."""
    moving = [index for index, tangent in enumerate(tangents) if not isinstance(tangent, SymbolicZero)]

    def along(direction: Array) -> tuple[Array, Array]:
        seeds = tuple(jnp.full_like(primal, direction[index]) for index, primal in enumerate(primals))
        return jax.jvp(_reciprocal_fraction, primals, seeds)

    value, slopes = jax.vmap(along, out_axes=(None, 0))(jnp.eye(3, dtype=primals[0].dtype)[moving, :])
    return value, sum(
        (slopes[row] * tangents[index] for row, index in enumerate(moving)), jnp.zeros_like(value)
    )
