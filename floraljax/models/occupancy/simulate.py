"""Surveys of a community whose parameters are known."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from floraljax.errors import InputError, check_choice
from floraljax.models.occupancy.design import PARTS, Design
from floraljax.models.occupancy.packing import unmerged
from floraljax.models.occupancy.parameters import INTERCEPTS, Parameters, reported, take_apart
from floraljax.models.occupancy.problem import Occupancy, checked_priors, for_one_species, read_formulas
from floraljax.models.occupancy.reading.covariates import with_covariates
from floraljax.models.occupancy.reading.effort import planned_visits
from floraljax.models.occupancy.reading.sources import Sources
from floraljax.models.occupancy.reading.survey import Survey, check_size
from floraljax.priors import Prior
from floraljax.regression.formula import Covariate, Formula, cells
from floraljax.tables import Source


@dataclass(frozen=True, eq=False)
class Simulation:
    """A survey, and the `truth` behind it under the names of the summary's parameters.

    `survey` holds every species in the region, seen or not. `occupied` is (site, species), and `effects`
    holds each group's deviations as (column, row level, species level). `pool` is the most species there
    could be.
    """

    survey: Survey
    formulas: Mapping[str, Formula]
    priors: Mapping[str, str]
    pool: int | None
    truth: dict[str, float]
    occupied: np.ndarray
    effects: dict[str, np.ndarray]

    @property
    def detections(self) -> pd.DataFrame:
        """The long table of the species that were detected at least once."""
        seen = self._seen()
        rows = self.visits[["site", "visit"]].merge(
            pd.DataFrame({"species": seen.species}, dtype="str"), how="cross"
        )
        return rows.assign(detected=seen.detections.ravel())

    @property
    def sites(self) -> pd.DataFrame:
        """The sites and the covariates that are constant within them."""
        table = self._by_row()
        return table.loc[self.survey.first_rows, self._of_sites(table)].reset_index(drop=True)

    @property
    def visits(self) -> pd.DataFrame:
        """The visits and the other covariates."""
        table = self._by_row()
        return table.drop(columns=self._of_sites(table)[1:])

    def problem(
        self, augment: int | str | None = None, priors: Mapping[str, str | Prior] | None = None
    ) -> Occupancy:
        """The model that made the survey, to fit to it.

        With a `pool`, the species seen and the pseudo-species add up to it, so all replicates of a design
        have one shape. With `augment=0` or traits, all the region's species are known.
        """
        chosen = self.priors if priors is None else checked_priors(priors)
        if augment == 0 or (
            augment is None and self.pool is None and (self.survey.traits or len(self.survey.species) == 1)
        ):
            return Occupancy.of(self.survey, self.formulas, 0, chosen)
        seen = self._seen()
        if not seen.species:
            raise InputError("This simulated survey detected no species, so there is nothing to fit.")
        if augment is None and self.pool is not None:
            return Occupancy(
                seen, self.formulas, chosen, self.pool - len(seen.species), self.pool, augmented=True
            )
        return Occupancy.of(seen, self.formulas, "auto" if augment is None else augment, chosen)

    def _seen(self) -> Survey:
        return self.survey.with_species(
            np.array(self.survey.species, object)[self.survey.detections.any(axis=0)]
        )

    def _by_row(self) -> pd.DataFrame:
        columns = {"site": self.survey.site, **self.survey.covariates, "visit": self.survey.visit}
        table = pd.DataFrame({name: cells(values) for name, values in columns.items() if values is not None})
        return table[["site", "visit", *(name for name in table if name not in ("site", "visit"))]]

    def _of_sites(self, table: pd.DataFrame) -> list[str]:
        constant = table.drop(columns="visit").groupby("site").nunique().max() == 1
        return ["site", *constant.index[constant]]


def simulate_occupancy(
    species: int | Source = 30,
    sites: int | Source = 50,
    visits: int | Source = 4,
    *,
    occupancy: str | None = None,
    detection: str | None = None,
    truth: Mapping[str, float] | str | None = None,
    priors: Mapping[str, str | Prior] | None = None,
    pool: int | None = None,
    seed: int = 0,
) -> Simulation:
    """Simulate a survey of a region with that many `species`, or those of a trait table.

    `sites` and `visits` are numbers or tables. Covariates that no table holds are drawn as standard normal:
    by site if the occupancy formula uses them, and otherwise by visit. `truth` sets parameters by name, or
    is "prior" to draw them all from `priors`. With a `pool`, the number of species is drawn as
    Binomial(pool, Omega), and Omega is `species / pool` unless `truth` says otherwise.
    """
    if not isinstance(seed, Integral):
        raise InputError(f"seed must be a whole number, not {seed!r}.")
    texts, random = (
        {"detection": detection, "occupancy": occupancy},
        np.random.default_rng([abs(seed), seed < 0]),
    )
    formulas, chosen = read_formulas(texts), checked_priors(priors)
    if pool is None and isinstance(species, Integral) and species == 1:
        formulas = for_one_species(formulas, texts)
    survey = _planned(species, sites, visits, formulas, pool, random)
    design = Design(survey, formulas)
    parameters = Parameters(design, chosen, pool is not None)
    values = (
        _from_priors(parameters, pool, random)
        if isinstance(truth, str) and truth == "prior"
        else _given(parameters, truth, species, pool)
    )
    richness = len(survey.species) if pool is None else int(random.binomial(pool, values["Omega"]))
    blocks = [np.reshape([values[name] for name in parameters.fixed], (-1, 1, 1))]
    for block, one in zip(design.blocks[1:], parameters.covariances, strict=True):
        blocks.append(
            np.tensordot(one.root(values), random.standard_normal(block.shape(len(survey.species))), 1)
        )
    p, psi = (
        expit(design.predictors[part].logits(part, blocks)) * np.ones(len(survey.species)) for part in PARTS
    )
    occupied = (random.random(psi.shape) < psi)[:, :richness]
    detections = unmerged(survey).detect(p[:, :richness], random) * occupied[survey.site.codes]
    values |= {"richness": richness, "richness_surveyed": int(occupied.any(axis=0).sum())}
    effects = {
        b.label: v[..., :richness] if b.by_species else v
        for b, v in zip(design.blocks[1:], blocks[1:], strict=True)
    }
    survey = replace(survey, species=survey.species[:richness], detections=detections.astype(np.int32))
    return Simulation(survey, formulas, chosen, pool, values, occupied, effects)


def _count(name: str, value: object) -> int:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def _planned(
    species: int | Source,
    sites: int | Source,
    visits: int | Source,
    formulas: Mapping[str, Formula],
    pool: int | None,
    random: np.random.Generator,
) -> Survey:
    """The survey's visits, covariates and candidate species, with nothing detected."""
    given = {"traits": species, "sites": sites, "visits": visits}
    tables = {role: source for role, source in given.items() if not isinstance(source, Real)}
    sources = Sources.read({"detections": pd.DataFrame({"site": ["1"]}), **tables})
    if sources.traits is None:
        count = _count("species", species) if pool is None else _count("pool", pool)
        check_size(1, count)
        names = tuple(f"sp{number:0{len(str(count))}}" for number in range(1, count + 1))
    elif pool is None:
        names = sources.key(sources.traits, "species").levels
    else:
        raise InputError(
            "A trait table lists the species, so it cannot go with a pool. Leave out one of the two."
        )
    if sources.visits is None:
        check_size(
            _count("visits", visits) * (len(sources.sites) if sources.sites else _count("sites", sites)),
            len(names),
        )
        listed = (
            sources.key(sources.sites, "site").levels
            if sources.sites
            else range(1, _count("sites", sites) + 1)
        )
        grid = pd.MultiIndex.from_product(
            [listed, range(1, _count("visits", visits) + 1)], names=["site", "visit"]
        )
        sources = replace(sources, visits=Sources.read({"detections": grid.to_frame(index=False)}).detections)
    assert sources.visits is not None
    survey = planned_visits(sources.key(sources.visits, "site"), sources.key(sources.visits, "visit"), names)
    drawn: dict[str, Covariate] = {}
    held = [table for table in (sources.sites, sources.visits, sources.traits) if table]
    for part in PARTS[::-1]:
        for name, as_labels in formulas[part].columns.items():
            if not (
                as_labels or name in ("site", "species", *drawn) or any(table.find(name) for table in held)
            ):
                unit = survey.site.codes if part == "occupancy" else np.arange(len(survey.trials))
                drawn[name] = random.standard_normal(unit[-1] + 1)[unit]
    return with_covariates(replace(survey, covariates=drawn), sources, formulas)


def _from_priors(parameters: Parameters, pool: int | None, random: np.random.Generator) -> dict[str, float]:
    vector = np.array([prior.quantile(random.random()) for prior in parameters.priors])
    community = take_apart(vector, len(parameters.fixed), parameters.covariances)
    values = reported(community, parameters.fixed, parameters.covariances, parameters.bases)
    if pool is not None:
        values |= _omega(expit(vector[-1]) if parameters.omega_is_logit else vector[-1])
    return {name: float(value) for name, value in values.items()}


def _given(parameters: Parameters, truth: object, species: object, pool: int | None) -> dict[str, float]:
    """`truth`, or else intercepts of -0.5, no slopes or correlations, and sds of 1 (0.5 for slopes)."""
    if not isinstance(truth, Mapping | None):
        raise InputError(f'truth must be "prior", or map parameters to numbers, not {truth!r}.')
    values = dict.fromkeys(parameters.names, 0.0) | {
        name: -0.5 for name in parameters.fixed if name in INTERCEPTS
    }
    for one, sizes in zip(parameters.covariances, parameters.sizes[1:], strict=True):
        for name, column, size in zip(one.sd_names, one.names, sizes.tolist(), strict=True):
            values[name] = round((1.0 if column in INTERCEPTS else 0.5) / size, 12)
    if pool is not None:
        values["Omega"] = min(_count("species", species) / pool, 1.0)
    for name, value in (truth or {}).items():
        check_choice("parameter", name, values)
        least, most = {"sd(": (0, np.inf), "cor(": (-1, 1), "Omega": (0, 1)}.get(
            "".join(name.partition("(")[:2]), (-np.inf, np.inf)
        )
        if not (isinstance(value, Real) and np.isfinite(float(value)) and least <= float(value) <= most):
            raise InputError(
                f"The true {name} must be a finite number from {least} to {most}, not {value!r}."
            )
        values[name] = float(value)
    omega = {} if pool is None else _omega(values.pop("Omega"))
    return values | omega


def _omega(share: float) -> dict[str, float]:
    return {"Omega_Intercept": float(logit(share)), "Omega": float(share)}
