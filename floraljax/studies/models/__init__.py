"""What a study needs of a model. A new model is one module that meets `StudyModel`, and one line here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from floraljax.contracts import Problem
from floraljax.priors import Prior
from floraljax.results import Fit

if TYPE_CHECKING:
    import pandas as pd

    from floraljax.studies.study import Study

MODELS = {
    "floral_cover": "floraljax.studies.models.floral",
    "occupancy": "floraljax.studies.models.occupancy",
}

type Section = dict[str, list[Any]]


class Truth(NamedTuple):
    """`values` are by parameter and period, which is "" if there is none. `state` is the model's own."""

    values: Mapping[tuple[str, str], float]
    state: Any = None


class Trial(NamedTuple):
    """One fit of one replicate."""

    replicate: int
    fit: int
    truth: Truth = Truth({})


class Posed(NamedTuple):
    """A problem, and the trial that each of its cases is. `stream` joins their labels to seed them."""

    problem: Problem
    trials: Sequence[Trial]
    stream: Mapping[str, str]


class Refused(NamedTuple):
    trial: Trial
    reason: str


class Bounded(NamedTuple):
    """A uniform prior, and the limits of its parameter."""

    parameter: str
    prior: Prior
    least: float
    most: float


class StudyModel(Protocol):
    """`RIVALS` are the keys, of both [truth] and [fit], that name a structure for the criteria to choose."""

    RIVALS: tuple[str, ...]

    def design(self, kind: str, truth: Any, fit: Any) -> tuple[Section, Section]:
        """The levels of [truth] and [fit], checked for their keys and types."""

    def check(self, study: Study, cell: int) -> Problem:
        """Refuse a cell that cannot work whatever the data. Returns a problem like one of its own."""

    def cost(self, study: Study, cell: int) -> float:
        """Roughly how many of the smallest floral fits one fit is worth, in time and memory."""

    def simulate(self, study: Study, cell: int, replicates: range) -> Iterator[Posed | Refused]:
        """Every trial of these replicates. A replicate's data must not depend on the others."""

    def criteria(self, fit: Fit[Any]) -> list[dict[str, float]]:
        """Each case's information criteria and highest Pareto k."""

    def log_likelihood(self, fit: Fit[Any], truth: Truth | None = None) -> np.ndarray:
        """At each draw of a single case, and then at `truth` if it is given."""

    def read(self, data: Any, fit: Any, base: Path) -> Problem:
        """The user's own problem, from [data] and [fit]. Paths start from `base`."""

    def restore(self, tables: Mapping[str, pd.DataFrame], settings: Mapping[str, Any]) -> Problem: ...

    def with_priors(self, problem: Any, priors: Mapping[str, str]) -> Problem: ...

    def uniform_priors(self, problem: Any) -> dict[str, Bounded]:
        """By the name under which `with_priors` replaces each."""

    def prior_draws(self, fit: Fit[Any]) -> list[tuple[Prior, np.ndarray]]:
        """Each prior of a single case, and the draws of what it applies to."""


def get(name: str) -> StudyModel:
    return import_module(MODELS[name])


def stated(priors: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in priors.items() if text != "default"}


def priors_of(fit: Mapping[str, Any]) -> dict[str, str]:
    """The priors among the settings of one of `Study.fits`."""
    return stated({key.removeprefix("prior_"): v for key, v in fit.items() if key.startswith("prior_")})


def located(data: Mapping[str, Any], files: Iterable[str], base: Path) -> dict[str, Any]:
    """`data`, with the paths under the keys `files` taken from `base`."""
    paths = {key: base / Path(data[key]).expanduser() for key in files if isinstance(data.get(key), str)}
    return {**data, **paths}
