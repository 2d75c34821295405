"""What a prior must offer, how it gets its name, and how users' text becomes one.

A prior is a pytree whose leaves are its numbers, so new numbers compile nothing.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import astuple, dataclass
from inspect import signature
from typing import Any, ClassVar, dataclass_transform

import jax
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from floraljax.errors import InputError, check_choice

PRIORS: dict[str, type[Prior]] = {}
# Other names that users type. Each gives one of `PRIORS`, which is then written under its own name.
SHORTHANDS: dict[str, Callable[..., Prior]] = {}


class Prior:
    """A distribution on an interval. `transform` and `log_density` are JAX; the rest is NumPy."""

    name: ClassVar[str]
    positive: ClassVar[tuple[str, ...]]

    @property
    def support(self) -> tuple[Any, Any]:
        return -np.inf, np.inf

    def transform(self, z: Array) -> tuple[Array, Array]:
        """The value at `z`, and the log density of `z` up to a constant."""
        raise NotImplementedError

    def position(self, value: Any) -> Any:
        """The z that `transform` takes to `value`."""
        raise NotImplementedError

    def log_density(self, value: Array) -> Array:
        raise NotImplementedError

    def logpdf(self, values: ArrayLike) -> np.ndarray:
        """`log_density` as a NumPy array in float64, whatever JAX's settings. Off the support it is -inf."""
        values, (lower, upper) = np.asarray(values, float), self.support
        with jax.enable_x64(True):
            density = np.asarray(_log_density(jax.tree.map(np.float64, self), values))
        outside = (values < lower) | (values > upper) | np.isinf(values)
        return np.select([np.isnan(values), outside], [np.nan, -np.inf], density)

    def quantile(self, p: Any) -> Any:
        raise NotImplementedError

    def check(self) -> None:
        """Refuse numbers that describe no distribution."""
        if not all(isinstance(n, int | float | np.number) and np.isfinite(n) for n in astuple(self)):  # type: ignore[call-overload]
            raise InputError(f"The prior {self!r} needs finite numbers.")
        for name in self.positive:
            if getattr(self, name) <= 0:
                raise InputError(f"In the prior {self}, {name} must be above 0.")
        if not self.support[0] < self.support[1]:
            raise InputError(f"In the prior {self}, the lower end must be below the upper end.")

    def __str__(self) -> str:
        """Text from which `parse` gives back this prior, to the last digit."""
        numbers = (repr(float(n)).removesuffix(".0") for n in astuple(self))  # type: ignore[call-overload]
        return f"{self.name}({', '.join(numbers)})"


@jax.jit
def _log_density(prior: Prior, values: Array) -> Array:
    return prior.log_density(values)


@dataclass_transform(frozen_default=True)
def prior[P: type[Prior]](name: str, *positive: str) -> Callable[[P], P]:
    """Register a prior under the name that users type. `positive` lists the fields that must be above 0."""

    def register(cls: P) -> P:
        cls.name, cls.positive = name, positive
        PRIORS[name] = jax.tree_util.register_dataclass(dataclass(frozen=True)(cls))
        return cls

    return register


def shorthand[F: Callable[..., Prior]](function: F) -> F:
    """Register a function's name as one that users may type for a special case of another prior."""
    SHORTHANDS[function.__name__] = function
    return function


def parse(given: str | Prior) -> Prior:
    """A checked prior, from itself or from text such as "normal(0, 4)"."""
    if not isinstance(given, Prior):
        call = re.fullmatch(r"\s*([\w-]+)\s*\(([^()]*)\)\s*", str(given))
        if not call:
            raise InputError(f"Cannot read the prior {given!r}. Write it like normal(0, 4) or uniform(0, 1).")
        makers: dict[str, Callable[..., Prior]] = {**PRIORS, **SHORTHANDS}
        spellings = {name.replace("_", ""): name for name in makers}
        name = spellings.get(re.sub("[_-]", "", call[1].lower()), call[1])
        check_choice("prior", name, makers)
        numbers = call[2].split(",") if call[2].strip() else []
        try:
            given = makers[name](*map(float, numbers))
        except InputError:
            raise
        except (TypeError, ValueError):
            needs = ", ".join(signature(makers[name]).parameters)
            advice = f"Give numbers for {name}({needs})." if needs else f"{name}() takes no numbers."
            raise InputError(f"Cannot read the prior {given!r}. {advice}") from None
    given.check()
    return given
