"""Studies of the floral-cover model. A shard's replicates are the land uses of one survey."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from floraljax.errors import InputError
from floraljax.margins.beta import BetaByMean
from floraljax.margins.protocol import Margin
from floraljax.models.floral.likelihood import ModelParameters
from floraljax.models.floral.pointwise import model_of
from floraljax.models.floral.problem import FloralCover, floral_cover
from floraljax.models.floral.reading import SheetOptions
from floraljax.models.floral.settings import Settings
from floraljax.models.floral.study.fieldwork import CEILING, Fieldwork
from floraljax.studies import keys
from floraljax.studies.keys import NUMBER, Key
from floraljax.studies.simulator import (
    Refused,
    Replicate,
    Section,
    Simulator,
    Trial,
    Truth,
    located,
    priors_of,
)

# The visits of a land use whose fit has a cost of 1.
USUAL_VISITS = 128

_BY_PERIOD = Key((*NUMBER, list), "a number, or a list with one for each period")
_SWITCH = Key((bool,), "true or false")
_NAME = Key((str,), "a name in quotes")
SURVEY_KEYS = {
    "family": _NAME._replace(default="clayton"),
    "sites": Key((int,), "a whole number", 32),
    "visits": Key((list,), "a list of the visits in each period, as in visits = [[2, 2]]", [2, 2]),
    "missing": Key(NUMBER, "a probability"),
    "limit": Key(NUMBER, "a proportion"),
    "classes": Key((str, list), "a scale's name, or a list of bounds as in classes = [[0.01, 0.05, 0.25]]"),
}
PARAMETER_KEYS = {
    "cover_mean": _BY_PERIOD,
    "cover_mode": _BY_PERIOD,
    "concentration": _BY_PERIOD._replace(default=60),
    "tau_within": _BY_PERIOD._replace(default=0.3),
    "tau_between": Key(NUMBER, "a number"),
}
MODEL_KEYS = {"margin": _NAME, "tau_per_period": _SWITCH, "triangle": _SWITCH}
OWN_SURVEY_KEYS = MODEL_KEYS | {
    "experts_prior": _NAME,
    "experts_min": _SWITCH,
    "limit": SURVEY_KEYS["limit"],
    "ceiling": SURVEY_KEYS["limit"],
}


class FloralSimulator(Simulator):
    TRUTH = SURVEY_KEYS | PARAMETER_KEYS
    OPTIONS = {"family": _NAME} | MODEL_KEYS | {"known_limit": _SWITCH}
    RIVALS = ("family",)
    HEADLINES = ("cover_mean",)
    DERIVED = ("cover_sd", "cover_mode")

    @classmethod
    def sections(cls, kind: str, truth: Any, fit: Any) -> tuple[Section, Section]:
        if kind == "calibration" and (fixed := keys.table("truth", truth).keys() & PARAMETER_KEYS.keys()):
            raise InputError(f"A calibration study draws {min(fixed)} from its prior. Move it to [priors].")
        if kind == "recovery" and "cover_mode" not in keys.table("truth", truth):
            truth = {"cover_mean": 0.04, **(truth or {})}
        truths = keys.factors("truth", truth, cls.TRUTH if kind == "recovery" else SURVEY_KEYS)
        fits = keys.factors("fit", fit, cls.OPTIONS)
        for section in (truths, fits):
            if "family" in section:
                section["family"] = list(Settings.checked(section["family"], None).families)
        return truths, fits

    @cached_property
    def fieldwork(self) -> Fieldwork:
        return Fieldwork(self.truth)

    def simulate(self, replicate: int) -> Truth:
        """The truth's `data` are cover as (site, visit)."""
        return self.fieldwork.draw(*self._parameters(replicate), self.rng(replicate, "cover"))

    def check(self) -> FloralCover:
        self._parameters(1)
        survey = self.fieldwork.full_survey()
        groups = _by_settings(self.fits, self.fieldwork)
        problems = [FloralCover(survey, replace(settings, prior_only=True)) for settings, _ in groups]
        return problems[-1]

    def cost(self) -> float:
        size = max(1, self.truth["sites"] * sum(self.truth["visits"]) / USUAL_VISITS)
        return size if self.truth.get("classes", "none") == "none" else 8 * size

    def replicates(self, numbers: range) -> Iterator[Replicate | Refused]:
        """Replicates share a problem, as its land uses, since that is far quicker than a problem each."""
        truths = {number: self.simulate(number) for number in numbers}
        for settings, fits in _by_settings(self.fits, self.fieldwork):
            yield from self._as_one_problem(list(truths.items()), settings, fits)

    @classmethod
    def read(cls, data: Any, fit: Any, base: Path) -> FloralCover:
        data = keys.table("data", data, ["table", "experts", *SheetOptions.__annotations__])
        if "table" not in data:
            raise InputError(
                'A sensitivity study needs your survey: under [data], write table = "visits.csv".'
            )
        fit = keys.table("fit", fit, ["family", *OWN_SURVEY_KEYS])
        for key, value in fit.items():
            where = f"{key} under [fit]"
            if key == "family":
                fit[key] = keys.levels(where, _NAME, value)
            else:
                fit[key] = OWN_SURVEY_KEYS[key].checked(where, value)
        files = ["table", "experts"]
        if isinstance(data.get("classes"), str) and Path(data["classes"]).suffix:
            files.append("classes")
        return floral_cover(**located(data, files, base), **fit)

    @classmethod
    def cost_of(cls, problem: FloralCover) -> float:
        return max(1, len(problem.survey.visits) / len(problem.land_uses) / USUAL_VISITS)

    def _as_one_problem(
        self, truths: Sequence[tuple[int, Truth]], settings: Settings, fits: Sequence[int]
    ) -> Iterator[Replicate | Refused]:
        """All at once, or failing that in halves, so that a refusal hits only the fit at fault."""
        trials = [Trial(number, fit, truth) for number, truth in truths for fit in fits]
        cover = np.array([truth.data for _, truth in truths])
        names = [f"replicate {number}" for number, _ in truths]
        try:
            problem = _with_every_period(FloralCover(self.fieldwork.survey(cover, names), settings))
        except InputError as error:
            if len(truths) > 1:
                for half in truths[: len(truths) // 2], truths[len(truths) // 2 :]:
                    yield from self._as_one_problem(half, settings, fits)
            elif len(fits) > 1:
                for family, fit in zip(settings.families, fits, strict=True):
                    yield from self._as_one_problem(truths, replace(settings, families=(family,)), [fit])
            else:
                yield Refused(trials[0], str(error))
        else:
            yield Replicate(problem, trials, {"cell": keys.shown(self.truth)})

    def _parameters(self, replicate: int) -> tuple[Margin, ModelParameters]:
        """A recovery study states a Beta margin. A calibration study draws from the priors of its fits."""
        if self.kind == "recovery":
            return BetaByMean(), self.fieldwork.stated_truth
        (case,) = self._prior_problem.cases
        model, table = model_of(case), self._prior_problem.table(case)
        return model.margin, model.draw_from_prior(table, self.rng(replicate, "truth"))

    @cached_property
    def _prior_problem(self) -> FloralCover:
        settings = _by_settings(self.fits, self.fieldwork)[0][0]
        settings = replace(settings, families=(self.truth["family"],), prior_only=True)
        problem = FloralCover(self.fieldwork.full_survey(), settings)
        margin = {row.name for row in model_of(problem.cases[0]).margin.parameters}
        defaults = {row.name for row in problem.coordinates(problem.cases[0]) if row.source == "default"}
        if margin & defaults and not settings.by_mode:
            raise InputError(
                "The default priors are too wide to simulate surveys from. Under [priors], state your own, "
                'such as cover_mean = "logit_normal(-2.5, 0.7)" and concentration = "log_normal(3.5, 0.5)".'
            )
        return problem


def _by_settings(
    fits: Mapping[int, dict[str, Any]], fieldwork: Fieldwork
) -> list[tuple[Settings, list[int]]]:
    """The fits in groups that differ in family alone, and so share a problem."""
    groups: dict[str, list[int]] = {}
    for number, fit in fits.items():
        groups.setdefault(keys.shown(fit | {"family": None}), []).append(number)
    by_settings = []
    for numbers in groups.values():
        first = fits[numbers[0]]
        options = {key: first[key] for key in MODEL_KEYS if key in first}
        limits = {"limit": fieldwork.limit if first.get("known_limit", True) else None, "ceiling": CEILING}
        families = [fits[number]["family"] for number in numbers]
        by_settings.append((Settings.checked(families, priors_of(first), **options, **limits), numbers))
    return by_settings


def _with_every_period(problem: FloralCover) -> FloralCover:
    for use in problem.land_uses.values():
        if absent := [period for period in problem.survey.periods if period not in use.periods]:
            raise InputError(f"Every visit in period {absent[0]!r} is zero or missing.")
    return problem
