"""A fit of the floral-cover model."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from floraljax.analysis.floral import answers, checks, comparison, experts, exports, misfit, notes
from floraljax.analysis.floral.estimate import estimates
from floraljax.models.floral import pointwise
from floraljax.models.floral.land_use import LandUse
from floraljax.models.floral.problem import FloralCover
from floraljax.results import Fit
from floraljax.results.summary import CHECKS, STATISTICS, describe

if TYPE_CHECKING:
    import xarray as xr


class FloralFit(Fit[FloralCover]):
    """Cases are labelled by `land_use` and `family`. Cover is a proportion in every table."""

    @property
    def land_uses(self) -> list[LandUse]:
        """The land uses of these cases. Unless some were left out, also those that had nothing to fit."""
        held = {case.label["land_use"] for case in self.cases}
        every = self.problem.land_uses.values()
        whole = len(self) > 1 and all(use.name in held for use in every if use.periods)
        whole |= len(self) == len(self.problem.cases)
        return [use for use in every if use.name in held or (whole and not use.periods)]

    @cached_property
    def doubts(self) -> list[str]:
        return notes.doubts(self)

    @cached_property
    def failed_checks(self) -> list[str]:
        return [sentence for sentences in self.misfits.values() for sentence in sentences]

    @cached_property
    def misfits(self) -> dict[str, list[str]]:
        """The sentences of `failed_checks`, by the land use that they concern."""
        return misfit.misfits(self)

    @property
    def remarks(self) -> list[str]:
        return [notes.tally(self), *notes.remarks(self)]

    def observations(self) -> pd.DataFrame:
        """How many visits of each kind each land use has, and which detection limits applied."""
        return notes.observations(self)

    def expert_bias(self) -> pd.DataFrame:
        """The experts' triangle against the fitted distribution, and how likely their guess is too high."""
        return experts.expert_bias(self)

    def summary(self) -> pd.DataFrame:
        """Each model's own posterior: a row per land use, family, parameter and period.

        A period that no model could be fitted to has the `cover_mean` of `averaged`, under every family.
        """
        table = super().summary()
        families = table["family"].unique()
        held = {(case.label["land_use"], case.label["family"]) for case in self.cases}
        bare = [
            {"land_use": use.name, "family": family, "parameter": "cover_mean", "period": period}
            | dict(zip(STATISTICS, describe(estimates(self)[use.name].cover(period)), strict=True))
            | dict.fromkeys(CHECKS, np.nan)
            | {"converged": True}
            for use in self.land_uses
            for period in use.unfitted
            for family in families
            if not use.periods or (use.name, family) in held
        ]
        if not bare:
            return table
        table = pd.concat([table, pd.DataFrame(bare)])
        order = np.lexsort([pd.factorize(table[column])[0] for column in ("parameter", "family", "land_use")])
        return table.iloc[order].reset_index(drop=True)

    def compare(self) -> pd.DataFrame:
        """DIC, WAIC, leave-one-site-out scores and stacking weights, a row per land use and family."""
        return self._comparison.copy()

    @cached_property
    def _comparison(self) -> pd.DataFrame:
        return comparison.compare(self)

    def best(self) -> pd.DataFrame:
        """Each land use's best family, and whether the data can tell it from the others."""
        return comparison.best(self)

    def narrowing(self) -> pd.DataFrame:
        """How much narrower the intervals of cover get when dependence is ignored."""
        return comparison.narrowing(self)

    def site_scores(self) -> pd.DataFrame:
        """Each site's leave-one-out score and Pareto k, under each family."""
        return comparison.site_scores(self)

    averaged = answers.averaged
    predict = answers.predict
    new_sites = answers.new_sites
    contrasts = answers.contrasts
    shapes = answers.shapes
    checks = checks.checks
    to_invest = exports.to_invest
    to_poll4pop = exports.to_poll4pop

    def log_likelihood(self) -> np.ndarray:
        """Each site's log-likelihood at each draw of a single case, as (chain, draw, site)."""
        case, outcome = self._single()
        values = pointwise.by_site(self.problem, case, pointwise.parameter_draws(case, outcome))
        return values.reshape(*outcome.stats["diverging"].shape, -1)

    def _more_groups(self) -> dict[str, xr.Dataset]:
        """The data, and the sites' log-likelihoods unless they would take over a gigabyte."""
        import xarray as xr

        case, outcome = self._single()
        use = self.problem.land_uses[case.label["land_use"]]
        sites = {"site": use.sites.astype(str)}
        bounds = {name: (("site", "period", "visit"), getattr(use, name)) for name in ("lower", "upper")}
        groups = {"observed_data": xr.Dataset(bounds, sites | {"period": list(use.periods)})}
        chains, length = outcome.stats["diverging"].shape
        if chains * length * len(use.sites) <= 2**27:
            index = {"chain": np.arange(chains), "draw": np.arange(length)} | sites
            groups["log_likelihood"] = xr.Dataset({"cover": (tuple(index), self.log_likelihood())}, index)
        return groups
