"""A checked survey: its visits, what each one detected, and the covariates that the formulas use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.regression.formula import Covariate, ModelFrame, coded
from floraljax.tables import Factor

MAX_CELLS = 20_000_000


def check_size(visits: int, species: int) -> None:
    if visits * species > MAX_CELLS:
        raise InputError(
            f"{visits:,} visits by {species:,} species is more than the limit of {MAX_CELLS:,} pairs. "
            "Fit part of the survey, or use fewer pseudo-species."
        )


@dataclass(frozen=True, eq=False)
class DetectionSurvey:
    """A row per visit, sorted by site. With counts, a row stands for `trials` visits and `visit` is None.

    `detections` is (row, species). `covariates` has a value per row, and `traits` one per species.
    """

    site: Factor
    visit: Factor | None
    trials: np.ndarray
    species: tuple[str, ...]
    detections: np.ndarray
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    traits: Mapping[str, Covariate] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def sites(self) -> tuple[str, ...]:
        return self.site.levels

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Each site's first row."""
        return np.flatnonzero(np.diff(self.site.codes, prepend=-1))

    @cached_property
    def site_detections(self) -> np.ndarray:
        """The number of visits on which each species was detected, as (site, species)."""
        return np.add.reduceat(self.detections, self.first_rows, dtype=np.int64)

    def describe(self, row: int) -> str:
        site = f"site {self.site.at(row)!r}"
        return site if self.visit is None else f"{site}, visit {self.visit.at(row)!r}"

    def visit_frame(self) -> ModelFrame:
        return ModelFrame(len(self.trials), {**self.covariates, "site": self.site}, self.describe)

    def site_frame(self) -> ModelFrame:
        columns = {name: values[self.first_rows] for name, values in self.visit_frame().covariates.items()}
        return ModelFrame(len(self.sites), columns, lambda row: f"site {self.sites[row]!r}")

    def species_frame(self) -> ModelFrame:
        columns = {**self.traits, "species": Factor(np.arange(len(self.species)), self.species)}
        return ModelFrame(len(self.species), columns, lambda row: f"species {self.species[row]!r}")

    def noting(self, note: str) -> Self:
        return replace(self, notes=(*self.notes, note))

    def with_species(self, names: Sequence[str]) -> Self:
        """The survey of these species. One that it did not hold was never detected."""
        columns = Factor(np.arange(len(names)), tuple(names)).ordered(self.species).codes
        detections = np.pad(self.detections, ((0, 0), (0, 1)))[:, columns]
        return replace(self, species=tuple(names), detections=detections)

    def store(self) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
        """The tables and settings from which `restore` rebuilds the survey."""
        row, species = np.nonzero(self.detections)
        keys = {"site": self.site} | ({} if self.visit is None else {"visit": self.visit})
        parts = {"keys": keys, "covariates": self.covariates, "traits": self.traits}
        tables = {
            part: pd.DataFrame({name: coded(values) for name, values in columns.items()})
            for part, columns in parts.items()
        }
        tables["keys"]["trials"] = self.trials
        tables["sightings"] = pd.DataFrame(
            {"row": row, "species": species, "n": self.detections[row, species]}
        )
        levels = {
            part: {name: values.levels for name, values in columns.items() if isinstance(values, Factor)}
            for part, columns in parts.items()
        }
        return tables, {"species": self.species, "levels": levels, "notes": self.notes}

    @classmethod
    def restore(cls, tables: Mapping[str, pd.DataFrame], settings: Mapping[str, Any]) -> Self:
        def columns(part: str) -> dict[str, Any]:
            levels = settings["levels"][part]
            plain = {name: values.to_numpy() for name, values in tables[part].items()}
            return plain | {name: Factor(plain[name], tuple(labels)) for name, labels in levels.items()}

        keys, sightings, species = columns("keys"), tables["sightings"], tuple(settings["species"])
        detections = np.zeros((len(keys["trials"]), len(species)), np.int32)
        detections[sightings["row"], sightings["species"]] = sightings["n"]
        return cls(
            keys["site"],
            keys.get("visit"),
            keys["trials"],
            species,
            detections,
            columns("covariates"),
            columns("traits"),
            tuple(settings["notes"]),
        )
