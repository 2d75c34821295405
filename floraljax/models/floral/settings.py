"""The choices that define a floral-cover problem, checked."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from floraljax.copulas.registry import FAMILIES, copula_of
from floraljax.errors import InputError, check_choice
from floraljax.margins import MARGINS
from floraljax.priors import Prior, parse

DEFAULT_FAMILIES = ("independence", "clayton", "gumbel", "frank", "joe")
EXPERTS_PRIORS = ("range", "best", "none")
SWITCHES = {"experts_min", "tau_per_period", "triangle", "prior_only"}


@dataclass(frozen=True)
class Settings:
    """`floral_cover` describes each field."""

    families: tuple[str, ...] = DEFAULT_FAMILIES
    margin: str = "mean"
    priors: Mapping[str, Prior] = field(default_factory=dict)
    experts_prior: str = "range"
    experts_min: bool = False
    limit: float | None = None
    ceiling: float | None = None
    tau_per_period: bool = False
    triangle: bool = False
    prior_only: bool = False

    @classmethod
    def checked(
        cls, families: str | Sequence[str], priors: Mapping[str, str | Prior] | None, **options: Any
    ) -> "Settings":
        names = families.split(",") if isinstance(families, str) else families
        if not isinstance(names, Iterable):
            raise InputError(f"family must be a name, a list of names or 'all', not {families!r}.")
        names = [str(name).strip().lower().replace("-", "_") for name in names] or [""]
        if names == ["all"]:
            names = list(FAMILIES)
        for name in names:
            check_choice("family", name, FAMILIES)
        if not isinstance(priors, Mapping | None):
            raise InputError("Give priors by name, as in {'concentration': 'log_normal(3, 1)'}.")
        for name in SWITCHES & options.keys():
            if not isinstance(options[name], Integral | np.bool_) or options[name] not in (0, 1):
                raise InputError(f"{name} must be True or False, not {options[name]!r}.")
            options[name] = bool(options[name])
        parsed = {str(name): parse(prior) for name, prior in (priors or {}).items()}
        return cls(tuple(dict.fromkeys(names)), priors=parsed, **options)

    def __post_init__(self) -> None:
        check_choice("margin", self.margin, MARGINS)
        check_choice("experts_prior", self.experts_prior, EXPERTS_PRIORS)
        for name, example, (low, high) in [("limit", 0.001, (0, 0.5)), ("ceiling", 0.99, (0.5, 1))]:
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low < float(value) < high):
                raise InputError(
                    f"{name} is a proportion between {low} and {high}, such as {example} for "
                    f"{100 * example:g}%, and {value!r} is not."
                )

    @property
    def by_mode(self) -> bool:
        """Whether the margin is located by its mode. Experts then bound it, and mean cover is the model's."""
        return MARGINS[self.margin].parameters[0].name == "cover_mode"

    @property
    def allows_perfect_dependence(self) -> bool:
        """Whether any of the families reaches a tau of 1."""
        return any(copula_of(name).max_tau == 1 for name in self.families)

    def as_json(self) -> dict[str, Any]:
        limits = {name: getattr(self, name) and float(getattr(self, name)) for name in ("limit", "ceiling")}
        return asdict(self) | limits | {"priors": {name: str(prior) for name, prior in self.priors.items()}}
