"""A floral-cover problem: a survey and settings, and from them a case for each land use and family."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import pandas as pd

from floraljax import copulas
from floraljax.contracts import Case, Problem, UniformPrior, Variable
from floraljax.copulas.archimedean.family import Independence
from floraljax.errors import InputError
from floraljax.models.floral import crowding, guess
from floraljax.models.floral.blocks import Packed, Visits, pack
from floraljax.models.floral.corners import corners_of
from floraljax.models.floral.density import Data, FloralModel
from floraljax.models.floral.land_use import LandUse, land_uses
from floraljax.models.floral.margins import MARGINS, MAX_CONCENTRATION
from floraljax.models.floral.pointwise import ByCorners
from floraljax.models.floral.prior_choice import Coordinate, PriorChoice, coordinates_by_case, within_periods
from floraljax.models.floral.reading import SheetOptions, Survey, read_experts, read_survey
from floraljax.models.floral.settings import DEFAULT_FAMILIES, Settings
from floraljax.priors import Prior, Uniform
from floraljax.tables import Source

# Funnels come from few sites, or from visits that crowd into few classes.
FEW_PATTERNS = 64


def floral_cover(
    table: Source | Survey,
    family: str | Sequence[str] = DEFAULT_FAMILIES,
    margin: str = "mean",
    *,
    experts: Source | None = None,
    experts_prior: str = "range",
    experts_min: bool = False,
    priors: Mapping[str, str | Prior] | None = None,
    limit: float | None = None,
    ceiling: float | None = None,
    tau_per_period: bool = False,
    triangle: bool = False,
    prior_only: bool = False,
    **sheet: Unpack[SheetOptions],
) -> "FloralCover":
    """Floral cover by land use and period, under each copula `family`. Pass the result to `fit`.

    table: a file or DataFrame with a row per visit, or a raw sheet that the `sheet` options describe.
    family: names from `copulas.FAMILIES`, or "all".
    margin: "mean", or the paper's "mode".
    experts: a table of `land_use, period, min_pct, max_pct` and, if known, `best_pct`.
    experts_prior: take the prior from their "range", from their "best" guess too, or from "none" of it.
    experts_min: under the `mode` margin, let their minimum bound the mode too.
    priors: replacements such as {"concentration": "log_normal(3, 1)", "cover_mean[early]": "beta(1, 20)"}.
    limit, ceiling: the proportions below which cover is recorded as 0, and above which as 100%.
    tau_per_period: give each period with repeat visits its own tau_within.
    triangle: make the taus' prior uniform on their triangle, rather than tau_within's uniform.
    prior_only: keep the design and ignore the values, to see the prior.
    """
    settings = Settings.checked(
        family,
        priors,
        margin=margin,
        experts_prior=experts_prior,
        experts_min=experts_min,
        limit=limit,
        ceiling=ceiling,
        tau_per_period=tau_per_period,
        triangle=triangle,
        prior_only=prior_only,
    )
    survey = table if isinstance(table, Survey) else read_survey(table, **sheet)
    judgments = None if experts is None else read_experts(experts, sheet.get("encoding"))
    return FloralCover(survey, settings, judgments)


class FloralCover(Problem):
    """`land_uses` holds each land use by name, also those with no period to fit, which have no cases.

    `stored_priors` is the `prior_table` of a saved fit. It takes the place of today's defaults.
    """

    kind: ClassVar[str] = "floral_cover"
    default_sampler: ClassVar[str] = "metropolis"
    rival_label: ClassVar[str] = "family"

    def __init__(
        self,
        survey: Survey,
        settings: Settings,
        experts: pd.DataFrame | None = None,
        stored_priors: pd.DataFrame | None = None,
    ) -> None:
        self.survey, self.settings, self.experts = survey, settings, experts
        self.land_uses = {use.name: use for use in land_uses(survey, settings)}
        fitted = [use for use in self.land_uses.values() if use.periods]
        if not fitted and any(use.constant for use in self.land_uses.values()):
            raise InputError(
                "Every value of each land use and period is the same, zeros aside, so the spread of cover "
                "cannot be estimated. If values were rounded, give each as the class that it stands for, "
                "such as 4.5-5.5%."
            )
        if not fitted:
            raise InputError("Every visit is zero or missing, so there is no cover to estimate.")
        self.prior_choice = PriorChoice(settings, experts, [*fitted, *self.land_uses.values()])
        self._stored_coordinates = {} if stored_priors is None else coordinates_by_case(stored_priors)
        self._packed: dict[tuple[str, bool, bool], Packed] = {}
        self._cases = [case for use in fitted for case in self._cases_of(use)]

    def __repr__(self) -> str:
        return f"<FloralCover: {len(self.land_uses)} land uses x {len(self.settings.families)} families>"

    @property
    def cases(self) -> list[Case]:
        return self._cases

    def model(self, land_use: LandUse, family: str) -> FloralModel:
        """Where no site has two visits every family is the same, and has no tau."""
        chosen = copulas.get(family) if land_use.most > 1 else Independence()
        repeated = sum(visits > 1 for visits in land_use.groups) if chosen.max_tau else 0
        per_period = self.settings.tau_per_period and repeated > 0
        return FloralModel(
            chosen,
            self.settings.margin,
            land_use.groups,
            land_use.most,
            within=repeated if per_period else min(repeated, 1),
            between=chosen.max_tau > 0 and len(land_use.periods) > 1,
            per_period=per_period,
            as_ratio=not self.prior_choice.has("tau_between", land_use.name),
            triangle=self.settings.triangle,
        )

    def coordinates(self, case: Case) -> list[Coordinate]:
        """The parameter and prior behind each coordinate of a case's position."""
        return self._coordinates(self.land_uses[case.label["land_use"]], case.label["family"])

    def stated_mean_prior(self, use: LandUse, period: str) -> Prior | None:
        """The prior on a period's mean cover, if it is the user's or the experts' and not the default."""
        if period not in use.periods:
            stated = self.prior_choice.stated("cover_mean", use.name, period)
            return stated and stated[0]
        for coordinate in self._coordinates(use, self.settings.families[0]):
            if coordinate[:2] == ("cover_mean", period) and coordinate.source != "default":
                return coordinate.prior
        return None

    def prior_table(self) -> pd.DataFrame:
        """The priors in force, as text: a row per land use, family and sampled parameter."""
        rows = [
            (*case.label.values(), parameter, period or "", str(prior), source)
            for case in self.cases
            for parameter, period, prior, source in self.coordinates(case)
        ]
        return pd.DataFrame(rows, columns=["land_use", "family", *Coordinate._fields])

    def packed(self, land_use: LandUse, model: FloralModel) -> Packed:
        """The land use's sites as the model's likelihood takes them. Most families share one packing."""
        key = land_use.name, model.family.survival, model.family.max_tau > 0
        if key not in self._packed:
            self._packed[key] = pack(land_use, survival=key[1], dependent=key[2])
        return self._packed[key]

    def store(self) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
        tables = {"visits": self.survey.visits, "priors": self.prior_table()}
        if self.experts is not None:
            tables["experts"] = self.experts
        about: dict[str, Any] = {"periods": list(self.survey.periods), "notes": list(self.survey.notes)}
        about |= {"simulated": True} if self.survey.simulated else {}
        return tables, about | {"settings": self.settings.as_json()}

    @classmethod
    def restore(cls, tables: Mapping[str, pd.DataFrame], settings: Mapping[str, Any]) -> Self:
        survey = Survey(
            tables["visits"], tuple(settings["periods"]), tuple(settings["notes"]), "simulated" in settings
        )
        return cls(
            survey, Settings.checked(**settings["settings"]), tables.get("experts"), tables.get("priors")
        )

    def with_priors(self, priors: Mapping[str, str]) -> Self:
        settings = self.settings.as_json()
        # A prior for a whole parameter must not lose to one that the problem has for a part of it.
        kept = {
            name: text for name, text in settings["priors"].items() if name.partition("[")[0] not in priors
        }
        settings["priors"] = kept | dict(priors)
        return type(self)(self.survey, Settings.checked(**settings), self.experts)

    def uniform_priors(self) -> dict[str, UniformPrior]:
        found = {}
        limits = {"concentration": (2 * MARGINS[self.settings.margin].floor, MAX_CONCENTRATION)}
        # A family of short reach cuts the priors on tau, so the others have the last word.
        for case in sorted(self.cases, key=lambda case: copulas.get(case.label["family"]).max_tau):
            for parameter, period, prior, source in self.coordinates(case):
                if isinstance(prior, Uniform) and not (parameter.startswith("tau") and source == "default"):
                    place = ",".join(filter(None, [case.label["land_use"], period]))
                    found[f"{parameter}[{place}]"] = UniformPrior(
                        parameter, *prior.support, *limits.get(parameter, (0, 1))
                    )
        return found

    def _coordinates(self, use: LandUse, family: str) -> list[Coordinate]:
        if self._stored_coordinates:
            return self._stored_coordinates[use.name, family]
        return self.prior_choice.coordinates(self.model(use, family), use)

    def _cases_of(self, use: LandUse) -> list[Case]:
        prior_only = self.settings.prior_only
        estimates = {} if prior_only else guess.estimates(use, MARGINS[self.settings.margin])
        cases, few = [], len(use.patterns[0]) <= FEW_PATTERNS
        corners = cache(lambda survival: corners_of(Visits.of(use, survival), use.most))
        for family in self.settings.families:
            model = self.model(use, family)
            coordinates = self._coordinates(use, family)
            blocks = self.packed(use, model).blocks
            data = Data(_runs([coordinate.prior for coordinate in coordinates]), () if prior_only else blocks)
            quick = corners(model.family.survival) if model.family.max_tau and not prior_only else None
            shortcut = None if quick is None else ByCorners(data._replace(blocks=(quick,)))
            start = guess.guess(coordinates, estimates, model.family.max_tau)
            if use.kinds["class"] and not prior_only:
                funnel = crowding.funnel(coordinates, crowding.crowds(use), len(use.periods), start.position)
                start = start._replace(funnel=funnel)
            label = {"land_use": use.name, "family": family}
            cases.append(Case(label, model, data, start, _variables(model, use), few, shortcut))
        return cases


def _runs(priors: Sequence[Prior]) -> tuple[Prior, ...]:
    """Neighbouring priors of one kind as a single prior of arrays, which is compiled once."""
    runs = ((kind, [list(vars(prior).values()) for prior in run]) for kind, run in groupby(priors, type))
    return tuple(kind(*np.array(numbers, float).T.copy()) for kind, numbers in runs)


def _variables(model: FloralModel, use: LandUse) -> list[Variable]:
    by_period = {"period": use.periods}
    variables = [
        Variable("cover_mean", by_period, in_percent=True),
        Variable("cover_mode", by_period, monitored=model.margin == "mode", in_percent=True),
        Variable("cover_sd", by_period, in_percent=True),
        Variable("concentration", by_period),
    ]
    if model.within:
        periods = [period for period in within_periods(model, use) if period is not None]
        variables.append(Variable("tau_within", {"period": periods} if periods else {}))
    return variables + [Variable("tau_between")] * model.between
