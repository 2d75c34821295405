"""The result of sampling a problem."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from floraljax.contracts import Case, Outcome, Problem
from floraljax.errors import InputError, check_choice
from floraljax.results.summary import summarise
from floraljax.tables import listing

if TYPE_CHECKING:
    import xarray as xr


class Fit[P: Problem]:
    """Draws for each case of a problem. Each model's own subclass adds the answers that it can give."""

    def __init__(
        self, problem: P, cases: Sequence[Case], outcomes: Sequence[Outcome], settings: Mapping[str, Any]
    ):
        self.problem = problem
        self.cases = tuple(cases)
        self.outcomes = tuple(outcomes)
        self.settings = dict(settings)

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Self]:
        """Each case, as a fit of its own."""
        return (self._subset([index]) for index in range(len(self)))

    def __repr__(self) -> str:
        passed = sum(outcome.converged for outcome in self.outcomes)
        return f"<{type(self).__name__}: {passed} of {len(self)} cases converged>"

    @property
    def converged(self) -> bool:
        """Whether every case met the rule: R-hat <= 1.01, bulk and tail ESS >= 400, and no divergence."""
        return all(outcome.converged for outcome in self.outcomes)

    @property
    def unconverged(self) -> list[str]:
        """The names of the cases that did not converge."""
        return [_name(case) for case, o in zip(self.cases, self.outcomes, strict=True) if not o.converged]

    @property
    def spared(self) -> list[str]:
        """The names of the cases whose draws are the spare sampler's."""
        return [_name(case) for case, o in zip(self.cases, self.outcomes, strict=True) if o.spared]

    @property
    def doubts(self) -> list[str]:
        """The notes that say where a prior, and not the data, decides an answer."""
        return []

    @property
    def failed_checks(self) -> list[str]:
        """The notes that say where the data are unlike those that the fitted model gives."""
        return []

    @property
    def remarks(self) -> list[str]:
        """The notes that keep the books: what was read, summed or assumed."""
        return []

    @property
    def cautions(self) -> list[str]:
        """Every reason to doubt the results, the gravest first."""
        return [*self.sampling_notes, *self.doubts, *self.failed_checks]

    @property
    def notes(self) -> list[str]:
        """What a reader of the results must know, in sentences: the `cautions`, then the `remarks`."""
        return [*self.cautions, *self.remarks]

    @property
    def sampling_notes(self) -> list[str]:
        """The notes that say where the sampler failed."""
        notes = []
        if names := self.unconverged:
            notes.append(
                f"NOT CONVERGED: {listing(names)}. Do not use those results; the diagnosis says what to try."
            )
        if names := self.spared:
            first, second = self.settings["sampler"], self.settings["spare"]
            notes.append(
                f"The draws of {listing(names)} are from the {second} sampler, as {first} did not converge."
            )
        return notes

    def follow_up(self) -> Problem | None:
        """A problem to fit in place of this one, if the draws show that this one was set too small."""
        return None

    def sel(self, **label: str | Sequence[str]) -> Self:
        """The cases with these labels, as in `sel(land_use="grassland", family=["joe", "frank"])`."""
        chosen: Sequence[int] = range(len(self))
        for key, given in label.items():
            check_choice("label", key, self.cases[0].label)
            wanted = [str(value) for value in np.atleast_1d(np.array(given, object))]
            present = dict.fromkeys(self.cases[index].label[key] for index in chosen)
            for value in wanted or [""]:
                check_choice(key, value, present)
            chosen = [index for index in chosen if self.cases[index].label[key] in wanted]
        return self._subset(chosen)

    def summary(self) -> pd.DataFrame:
        """Mean, sd, median, 95% interval and convergence checks, a row per case and parameter."""
        return summarise(self.cases, self.outcomes)

    def diagnose(self, detail: bool = False) -> pd.DataFrame:
        """A verdict in words for each case, and what to try. With `detail`, the checks on each parameter."""
        from floraljax.results.diagnose import diagnose

        return diagnose(self, detail)

    def draws(self, name: str) -> np.ndarray:
        """One variable of a single case, as (chain, draw, ...)."""
        draws = self._single()[1].draws
        check_choice("variable", name, draws)
        return draws[name]

    def to_datatree(self) -> xr.DataTree:
        """A single case as ArviZ takes it."""
        import xarray as xr

        case, outcome = self._single()
        chains, length = outcome.stats["diverging"].shape
        index = {"chain": np.arange(chains), "draw": np.arange(length)}
        coords: dict[str, list[str]] = {}
        posterior = {}
        for v in case.variables:
            # A variable that has only some of an axis's labels gets an axis of its own.
            axes = [
                a if coords.setdefault(a, list(c)) == list(c) else f"{v.name}_{a}"
                for a, c in v.coords.items()
            ]
            coords |= dict(zip(axes, map(list, v.coords.values()), strict=True))
            posterior[v.name] = (*index, *axes), outcome.draws[v.name]
        stats = {"acceptance_rate": outcome.stats["acceptance"], "diverging": outcome.stats["diverging"]}
        attrs = {**case.label, "converged": int(outcome.converged), "inference_library": "floraljax"}
        groups = {
            "posterior": xr.Dataset(posterior, index | coords, attrs),
            "sample_stats": xr.Dataset({name: (tuple(index), v) for name, v in stats.items()}, index),
        }
        return xr.DataTree.from_dict(groups | self._more_groups())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the draws, data, settings and versions to a netCDF file, whole or not at all."""
        from floraljax.results.storage import write

        write(path, self.problem, self.cases, self.outcomes, self.settings)

    def _more_groups(self) -> dict[str, xr.Dataset]:
        """The groups that a model adds for ArviZ, such as `log_likelihood`."""
        return {}

    def _subset(self, indices: Sequence[int]) -> Self:
        cases, outcomes = [self.cases[i] for i in indices], [self.outcomes[i] for i in indices]
        return type(self)(self.problem, cases, outcomes, self.settings)

    def _single(self) -> tuple[Case, Outcome]:
        if len(self) > 1:
            example = ", ".join(f"{key}={value!r}" for key, value in self.cases[0].label.items())
            raise InputError(f"This fit holds {len(self)} cases. Choose one first, as in fit.sel({example}).")
        return self.cases[0], self.outcomes[0]


def _name(case: Case) -> str:
    return " / ".join(case.label.values()) or "the model"
