"""What a study needs of a model: its keys in the study file, and how to simulate and fit a replicate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from floraljax import engine
from floraljax.contracts import Problem
from floraljax.engine.sampling import seed_bits
from floraljax.errors import InputError
from floraljax.results import Fit
from floraljax.results.entries import Entry, entries
from floraljax.studies import keys

type Section = dict[str, list[Any]]


class Truth(NamedTuple):
    """A replicate's true `values`, by the `row_key` of each, and whatever else was simulated with them."""

    values: Mapping[tuple[str, str], float]
    data: Any = None


class Trial(NamedTuple):
    """One fit of one replicate."""

    replicate: int
    fit: int
    truth: Truth = Truth({})


class Replicate(NamedTuple):
    """A problem to fit, and the trial that each of its cases is. `stream` joins their labels to seed them."""

    problem: Problem
    trials: Sequence[Trial]
    stream: Mapping[str, str]


class Refused(NamedTuple):
    """A trial whose data could not be simulated or fitted. It counts as a failed fit."""

    trial: Trial
    reason: str


@dataclass(frozen=True)
class Simulator:
    """One cell of a study: its `truth`, and the options of each of its `fits`, by number.

    A model's subclass lists the keys that it takes, and writes `simulate` and `problem`. The other methods
    have defaults. In a study whose `kind` is "calibration", `simulate` draws the parameters from `priors`.

    TRUTH, OPTIONS: the keys of [truth] and of [fit].
    RIVALS: keys of both, which name the structures that the criteria choose among.
    HEADLINES: what users chiefly estimate. The first that a study has leads its report.
    DERIVED: parameters that follow from others, and that figures leave out.
    """

    TRUTH: ClassVar[Mapping[str, keys.Key]]
    OPTIONS: ClassVar[Mapping[str, keys.Key]] = {}
    RIVALS: ClassVar[tuple[str, ...]] = ()
    HEADLINES: ClassVar[tuple[str, ...]] = ()
    DERIVED: ClassVar[tuple[str, ...]] = ()

    kind: str
    seed: int
    truth: Mapping[str, Any]
    fits: Mapping[int, dict[str, Any]]

    def simulate(self, replicate: int) -> Truth:
        """One replicate. Take its random numbers from `rng`, so that it does not depend on the others."""
        raise NotImplementedError

    def problem(self, truth: Truth, options: Mapping[str, Any]) -> Problem:
        """A problem of one case, which fits a replicate's data under the `options` of one of the `fits`."""
        raise NotImplementedError

    @classmethod
    def sections(cls, kind: str, truth: Any, fit: Any) -> tuple[Section, Section]:
        """The levels of [truth] and [fit], checked for their keys and types."""
        return keys.factors("truth", truth, cls.TRUTH), keys.factors("fit", fit, cls.OPTIONS)

    def check(self) -> Problem:
        """Refuse a cell that cannot work whatever the data. Returns a problem like one of its own."""
        truth = self.simulate(1)
        problems = [self.problem(truth, options) for options in self.fits.values()]
        return problems[-1]

    def cost(self) -> float:
        """Roughly what one fit takes, in time and memory, where a fit of 30 ms is 1. It sizes the shards."""
        return 1.0

    def replicates(self, numbers: range) -> Iterator[Replicate | Refused]:
        """Every trial of these replicates."""
        for trials in engine.parallel_map(lambda number: list(self._trials(number)), numbers):
            yield from trials

    def truth_for(self, truth: Truth, options: Mapping[str, Any]) -> Truth:
        """The part of the `truth` that a fit under these options estimates."""
        return truth

    def log_likelihood_at(self, fit: Fit[Any], truth: Truth) -> float:
        """The log-likelihood of a single case's data at the true parameters, for calibration."""
        outcome, draws = fit.outcomes[0], {}
        for variable in fit.cases[0].variables:
            values = [truth.values.get(row_key(entry), np.nan) for entry in entries([variable])]
            draws[variable.name] = np.reshape(values, (1, 1, *outcome.draws[variable.name].shape[2:]))
        stats = {name: values[:1, :1] for name, values in outcome.stats.items()}
        at_truth = type(fit)(
            fit.problem, fit.cases, [replace(outcome, draws=draws, stats=stats)], fit.settings
        )
        return float(at_truth.log_likelihood().sum())

    @classmethod
    def read(cls, data: Any, fit: Any, base: Path) -> Problem:
        """The user's own problem in a sensitivity study, from [data] and [fit]. Paths start from `base`."""
        raise InputError("This model reads no [data] from a study file. In Python, pass a problem as data.")

    @classmethod
    def cost_of(cls, problem: Any) -> float:
        """The `cost` of one case of the user's own problem."""
        return 1.0

    @property
    def priors(self) -> dict[str, str]:
        """The priors that were stated for the first fit. In a calibration study all fits share them."""
        return priors_of(self.fits[1])

    def stream(self, replicate: int) -> dict[str, str]:
        """The labels that set a replicate's random numbers apart."""
        return {"cell": keys.shown(self.truth), "replicate": str(replicate)}

    def rng(self, replicate: int, purpose: str) -> np.random.Generator:
        """Random numbers that follow from the seed, the cell, the replicate and the `purpose` alone."""
        return np.random.default_rng(seed_bits(self.seed, self.stream(replicate), purpose))

    def _trials(self, number: int) -> Iterator[Replicate | Refused]:
        try:
            truth = self.simulate(number)
        except InputError as error:
            yield from (Refused(Trial(number, fit), str(error)) for fit in self.fits)
            return
        for fit, options in self.fits.items():
            trial = Trial(number, fit, self.truth_for(truth, options))
            try:
                problem = self.problem(truth, options)
                # The cases are built here, where a refusal hits this fit alone.
                yield Replicate(problem, [trial] * len(problem.cases), self.stream(number))
            except (InputError, np.linalg.LinAlgError) as error:
                yield Refused(trial, str(error))


def row_key(entry: Entry) -> tuple[str, str]:
    """An entry's `parameter` and `period` in a study's tables. Its other labels join the name: `beta[x1]`."""
    others = {axis: label for axis, label in entry.labels.items() if axis != "period"}
    return entry._replace(labels=others).name, entry.labels.get("period", "")


def stated(priors: Mapping[str, str]) -> dict[str, str]:
    """The priors that are not left to the default."""
    return {name: text for name, text in priors.items() if text != "default"}


def priors_of(fit: Mapping[str, Any]) -> dict[str, str]:
    """The priors among the settings of one of `Study.fits`."""
    return stated({key.removeprefix("prior_"): v for key, v in fit.items() if key.startswith("prior_")})


def located(data: Mapping[str, Any], files: Iterable[str], base: Path) -> dict[str, Any]:
    """`data`, with the paths under the keys `files` taken from `base`."""
    paths = {key: base / Path(data[key]).expanduser() for key in files if isinstance(data.get(key), str)}
    return {**data, **paths}
