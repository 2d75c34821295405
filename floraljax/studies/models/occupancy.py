"""Studies of the occupancy model. Each replicate is a problem of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from floraljax import engine
from floraljax.analysis.occupancy import checks
from floraljax.analysis.occupancy.posterior import Posterior
from floraljax.engine.sampling import random_words
from floraljax.errors import InputError
from floraljax.models.occupancy.problem import DEFAULT_FORMULA, Occupancy, occupancy, read_formulas
from floraljax.models.occupancy.simulate import Simulation, simulate_occupancy
from floraljax.priors import Prior, Uniform, parse
from floraljax.results import Fit
from floraljax.results.criteria import score
from floraljax.studies import keys
from floraljax.studies.keys import NUMBER, Key
from floraljax.studies.models import Bounded, Posed, Refused, Section, Trial, Truth, located, priors_of

if TYPE_CHECKING:
    from floraljax.studies.study import Study

RIVALS = ("occupancy", "detection")
restore = Occupancy.restore

_FORMULA = Key((str,), 'a formula in quotes, such as "~ (1 | species)"')
_COUNT = Key((int,), "a whole number")
TRUTH_KEYS = {
    "species": _COUNT._replace(default=30),
    "pool": _COUNT,
    "sites": _COUNT._replace(default=50),
    "visits": _COUNT._replace(default=4),
    "missing": Key(NUMBER, "a probability"),
    **dict.fromkeys(RIVALS, _FORMULA._replace(default=DEFAULT_FORMULA)),
    "parameters": Key((), "a section"),
}
FIT_KEYS = {**dict.fromkeys(RIVALS, _FORMULA), "augment": Key((int, str), 'a whole number or "auto"')}
TABLES = ("detections", "sites", "visits", "traits")
# A fit of 30 species at 50 sites, in floral fits.
TYPICAL_COST = 50


def design(kind: str, truth: Any, fit: Any) -> tuple[Section, Section]:
    truth = keys.table("truth", truth, TRUTH_KEYS)
    parameters = keys.table("truth.parameters", truth.pop("parameters", None))
    if kind == "calibration" and parameters:
        raise InputError("A calibration study draws the parameters from their priors. Move them to [priors].")
    truths = keys.factors("truth", truth, TRUTH_KEYS)
    if kind == "calibration" and "pool" in truths:
        if "species" in truth:
            raise InputError("With a pool, a calibration study draws the number of species. Remove species.")
        del truths["species"]
    for name, values in sorted(parameters.items()):
        truths[f"true_{name}"] = keys.levels(
            f"{name} under [truth.parameters]", Key(NUMBER, "a number"), values
        )
    return truths, keys.factors(
        "fit", fit, FIT_KEYS if kind == "recovery" else dict.fromkeys(RIVALS, _FORMULA)
    )


def check(study: Study, cell: int) -> Occupancy:
    if not 0 <= study.cells[cell].get("missing", 0) < 1:
        raise InputError("missing must be a probability below 1.")
    simulation = _simulation(study, cell, 1)
    species = simulation.survey.species or ("any",)
    seen = np.ones((len(simulation.survey.trials), len(species)), np.int32)
    simulation = replace(simulation, survey=replace(simulation.survey, species=species, detections=seen))
    return [_problem(study, simulation, fit) for fit in study.fits(cell).values()][-1]


def cost(study: Study, cell: int) -> float:
    if study["kind"] == "sensitivity":
        return 4 * TYPICAL_COST
    given = study.cells[cell]
    pairs = given.get("pool", given.get("species")) * given["sites"] * given["visits"]
    return TYPICAL_COST * max(1, pairs / 6000)


def simulate(study: Study, cell: int, replicates: range) -> Iterator[Posed | Refused]:
    fits = study.fits(cell)

    def pose(replicate: int) -> list[Posed | Refused]:
        try:
            simulation = _simulation(study, cell, replicate)
        except InputError as error:
            return [Refused(Trial(replicate, number), str(error)) for number in fits]
        return [_posed(study, cell, Trial(replicate, number), simulation) for number in fits]

    return (one for part in engine.spread(pose, replicates) for one in part)


def criteria(fit: Fit[Occupancy]) -> list[dict[str, float]]:
    posterior = Posterior.of(fit.problem, fit.outcomes[0].draws)
    scores = score(checks.log_likelihood(posterior, "site-species"))
    return [scores.criteria() | {"pareto_k": scores.pareto_k.max()}]


def log_likelihood(fit: Fit[Occupancy], truth: Truth | None = None) -> np.ndarray:
    """Of the detections of the known species. A truth with other formulas than the fit's has none."""
    problem = fit.problem
    found = _total(Posterior.of(problem, fit.outcomes[0].draws, None))
    if truth is None:
        return found
    simulation: Simulation = truth.state
    if any(problem.formulas[part].text != simulation.formulas[part].text for part in RIVALS):
        return np.append(found, np.nan)
    known = pd.Index(simulation.survey.species).get_indexer(problem.survey.species)
    fixed, *groups = problem.design.blocks
    blocks = [np.reshape([simulation.truth[name] for name in fixed.names], (1, -1, 1, 1))]
    for block in groups:
        effects = simulation.effects[block.label][None]
        blocks.append(effects[..., known] if block.by_species else effects)
    return np.append(found, _total(Posterior(problem, {}, blocks, np.ones((1, len(known)), bool))))


def read(data: Any, fit: Any, base: Path) -> Occupancy:
    data = keys.table(
        "data", data, [*TABLES, "present", "columns", "wide", "ignore", "one_season", "encoding"]
    )
    if "detections" not in data:
        raise InputError(
            'A sensitivity study needs your survey: under [data], write detections = "seen.csv".'
        )
    allowed = FIT_KEYS | {"identical_species": Key((bool,), "true or false")}
    given = keys.table("fit", fit, allowed)
    checked = {key: allowed[key].checked(f"{key} under [fit]", value) for key, value in given.items()}
    return occupancy(**located(data, TABLES, base), **checked)


def with_priors(problem: Occupancy, priors: Mapping[str, str]) -> Occupancy:
    kept = {name: text for name, text in problem.priors.items() if name.partition("(")[0] not in priors}
    return replace(problem, priors=kept | dict(priors))


def uniform_priors(problem: Occupancy) -> dict[str, Bounded]:
    found = {}
    for name, text in problem.priors.items():
        stem = name.partition("(")[0].strip()
        if stem != "cor" and isinstance(prior := parse(text), Uniform):
            limits = {"sd": (0, np.inf), "Omega": (0, 1)}.get(stem, (-np.inf, np.inf))
            found[name] = Bounded(name, prior, *limits)
    return found


def prior_draws(fit: Fit[Occupancy]) -> list[tuple[Prior, np.ndarray]]:
    """The priors apply in the bases of `Parameters`, to sds and partial correlations: undo `reported`."""
    parameters = fit.problem.parameters
    named = {name: values.reshape(-1, *values.shape[2:]) for name, values in fit.outcomes[0].draws.items()}
    fixed = np.linalg.solve(parameters.bases[0], np.array([named[name] for name in parameters.fixed]))
    sds, partials = [], []
    for one, basis in zip(parameters.covariances, parameters.bases[1:], strict=True):
        root = np.linalg.solve(basis, one.root(named))
        triangle = np.linalg.qr(root.mT, mode="r")
        factor = triangle.mT * np.sign(np.diagonal(triangle, axis1=1, axis2=2))[:, None]
        sds += list(np.linalg.norm(factor, axis=2).T)
        partials += [
            (1 + factor[:, i, j] / np.linalg.norm(factor[:, i, j:], axis=1)) / 2 for i, j in one.pairs
        ]
    omega = (
        [named["Omega_Intercept" if parameters.omega_is_logit else "Omega"]] if parameters.augmented else []
    )
    return list(zip(parameters.priors, [*fixed, *sds, *partials, *omega], strict=True))


def _simulation(study: Study, cell: int, replicate: int) -> Simulation:
    given = study.cells[cell]
    words = random_words(study["seed"], {"cell": keys.shown(given), "replicate": str(replicate)}, "community")
    stated = {key.removeprefix("true_"): value for key, value in given.items() if key.startswith("true_")}
    drawn = study["kind"] == "calibration"
    visits = given["visits"]
    if given.get("missing") and min(given["sites"], visits) > 0:
        made = np.random.default_rng(words).random((given["sites"], visits)) >= given["missing"]
        visits = pd.DataFrame(np.argwhere(made) + 1, columns=["site", "visit"])
    return simulate_occupancy(
        given.get("species", given.get("pool")),
        given["sites"],
        visits,
        occupancy=given["occupancy"],
        detection=given["detection"],
        truth="prior" if drawn else stated,
        priors=priors_of(study.fits(cell)[1]) if drawn else None,
        pool=given.get("pool"),
        seed=int.from_bytes(words[:2].tobytes()),
    )


def _problem(study: Study, simulation: Simulation, fit: Mapping[str, Any]) -> Occupancy:
    """Without a pool the number of species has no prior, so calibration takes them all as known."""
    fitted = replace(simulation, formulas=read_formulas({part: fit[part] for part in RIVALS}))
    held = {*simulation.survey.covariates, "site", "species"}
    for name in {name for formula in fitted.formulas.values() for name in formula.columns} - held:
        raise InputError(f"{name} is in a formula under [fit], but is not simulated. Add it under [truth].")
    known = study["kind"] == "calibration" and simulation.pool is None
    return fitted.problem(0 if known else fit.get("augment"), priors_of(fit))


def _posed(study: Study, cell: int, trial: Trial, simulation: Simulation) -> Posed | Refused:
    fit = study.fits(cell)[trial.fit]
    # Omega is a share of the pool, so it has no true value in a fit with another pool.
    values = {(n, ""): v for n, v in simulation.truth.items() if not ("augment" in fit and n[:5] == "Omega")}
    trial = trial._replace(truth=Truth(values, simulation))
    try:
        problem = _problem(study, simulation, fit)
        problem.cases  # noqa: B018 (a refusal must show here, where it is this fit's alone)
    except (InputError, np.linalg.LinAlgError) as error:
        return Refused(trial, str(error))
    return Posed(problem, [trial], {"cell": keys.shown(study.cells[cell]), "replicate": str(trial.replicate)})


def _total(posterior: Posterior) -> np.ndarray:
    return np.sum([block.sum(axis=1) for block in checks.log_likelihood(posterior, "site-species")], axis=0)
