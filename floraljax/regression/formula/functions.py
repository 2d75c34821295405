"""The functions that a formula may call, with R's names and arguments.

Each takes first a `memory`, in which it keeps what it learns from the fitted data (a mean, knots, levels),
so that new data are put on the same scale.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from formulaic.transforms import basis_spline, natural_cubic_spline
from formulaic.transforms import poly as polynomials

from floraljax.errors import InputError
from floraljax.regression.formula.frames import Covariate, Factor

MAX_BASIS = 30

type Memory = dict[str, Any]


def numbers(value: Any) -> np.ndarray:
    """`value` as floats, if it is numbers."""
    if isinstance(value, Factor):
        raise InputError(f"it needs numbers, but finds labels such as {value.levels[0]!r}")
    if np.asarray(value).dtype.kind not in "fiub":
        raise InputError(f"it needs numbers, but finds {value!r}")
    return np.asarray(value, float)


def _column(value: Any) -> np.ndarray:
    column = numbers(value)
    if column.ndim != 1:
        raise InputError("its first argument must be one column")
    return column


def _count(name: str, value: Any, least: int = 1) -> int:
    if np.ndim(value) or float(numbers(value)) not in range(least, MAX_BASIS + 1):
        raise InputError(f"{name} must be a whole number from {least} to {MAX_BASIS}")
    return int(value)


def _plain(function: Callable[..., Any], count: int = 1) -> Callable[..., np.ndarray]:
    def call(memory: Memory, *values: Any) -> np.ndarray:
        if len(values) != count:
            raise TypeError
        return function(*map(numbers, values))

    return call


def _statistic(function: Callable[[np.ndarray], Any]) -> Callable[..., float]:
    return lambda memory, x: memory.setdefault("value", function(_column(x)))


def _log(memory: Memory, x: Any, base: Any = np.e) -> np.ndarray:
    return np.log(numbers(x)) / np.log(numbers(base))


def _scale(memory: Memory, x: Any, center: Any = True, scale: Any = True) -> np.ndarray:
    x = _column(x)
    shift = memory.setdefault("center", x.mean() * center if isinstance(center, bool) else numbers(center))
    if "scale" not in memory:
        spread = np.sqrt(np.square(x - shift).sum() / max(len(x) - 1, 1))
        memory["scale"] = (spread if scale else 1.0) if isinstance(scale, bool) else numbers(scale)
        if scale is True and np.ptp(x) == 0:
            raise InputError("the column has the same value on every row")
    return (x - shift) / memory["scale"]


def _poly(memory: Memory, x: Any, degree: Any = 1, raw: Any = False) -> np.ndarray:
    x, degree = _column(x), _count("degree", degree)
    if not memory and not raw and len(np.unique(x)) <= degree:
        raise InputError(f"a degree of {degree} needs more than {degree} distinct values")
    return np.asarray(polynomials(x, degree, raw=bool(raw), _state=memory)).T


def _knots(memory: Memory, x: np.ndarray, inner: int, knots: Any) -> list[float]:
    """The given inner knots, or `inner` of them at equally spaced quantiles."""
    if "inner" not in memory:
        placed = np.quantile(x, np.linspace(0, 1, inner + 2)[1:-1]) if knots is None else numbers(knots)
        placed = np.sort(np.ravel(placed))
        if len(placed) > MAX_BASIS or (np.diff([x.min(), *placed, x.max()]) <= 0).any():
            raise InputError("its knots must differ and lie inside the data's range. Lower df, or give knots")
        memory["inner"], memory["basis"] = placed.tolist(), {}
    return memory["inner"]


def _bs(memory: Memory, x: Any, df: Any = None, knots: Any = None, degree: Any = 3) -> np.ndarray:
    x, degree = _column(x), _count("degree", degree)
    knots = _knots(memory, x, 0 if df is None else _count("df", df, degree) - degree, knots)
    basis = basis_spline(x, knots=knots, degree=degree, extrapolation="extend", _state=memory["basis"])
    return np.array(list(basis.values()))


def _ns(memory: Memory, x: Any, df: Any = 1, knots: Any = None) -> np.ndarray:
    """Natural cubic splines. They span what R's do; a coefficient is the rise from the first knot."""
    x = _column(x)
    knots = _knots(memory, x, _count("df", df) - 1, knots)
    return np.array(list(natural_cubic_spline(x, knots=knots, _state=memory["basis"]).values()))[1:]


def _labels(values: Any) -> list[str]:
    return Factor.of(np.atleast_1d(values)).labels.tolist()


def _factor(memory: Memory, x: Covariate, levels: Any = None) -> Factor:
    if not isinstance(x, Factor) and np.ndim(x) != 1:
        raise InputError("its first argument must be one column")
    factor = Factor.of(x)
    if levels is None:
        return factor
    left_out = set(factor.levels) - set(_labels(levels))
    if left_out:
        raise InputError(f"its levels leave out {min(left_out)!r}")
    return factor.ordered(level for level in _labels(levels) if level in factor.levels)


def _relevel(memory: Memory, x: Covariate, ref: Any) -> Factor:
    factor, first = _factor(memory, x), _labels(ref)[0]
    if not memory.setdefault("found", first in factor.levels):
        raise InputError(f"the column has no level {first!r}")
    return factor.ordered([first, *factor.levels])


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "I": lambda memory, x: x,
    "c": lambda memory, *values: np.array(values),
    "log": _log,
    **{name: _plain(getattr(np, name)) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs")},
    **{name: _plain(getattr(np, name)) for name in ("sin", "cos")},
    "pmin": _plain(np.minimum, 2),
    "pmax": _plain(np.maximum, 2),
    "as.numeric": _plain(np.positive),
    **{name: _statistic(getattr(np, name)) for name in ("mean", "median", "min", "max")},
    "sd": _statistic(lambda x: np.sqrt(np.square(x - x.mean()).sum() / max(len(x) - 1, 1))),
    "scale": _scale,
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
    "factor": _factor,
    "as.factor": _factor,
    "C": _factor,
    "relevel": _relevel,
}
MAKE_FACTORS = frozenset(name for name, function in FUNCTIONS.items() if function in (_factor, _relevel))
