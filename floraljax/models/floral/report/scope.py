"""How much of a fit its report shows, so that the page and its making stay small for any survey."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from floraljax.models.floral.answers.estimate import Estimate, estimates
from floraljax.models.floral.fit import FloralFit

# Each bounds the sum of the land uses' periods: in the tables, in the checks, and in figures of their own.
TABULATED, CHECKED, PICTURED = 100, 40, 14


@dataclass(frozen=True)
class Scope:
    """`shown` is the `whole` fit or its first land uses. Some show their `checks`, and fewer figures."""

    whole: FloralFit
    shown: FloralFit
    checked: list[Estimate]
    checks: pd.DataFrame
    pictured: list[Estimate]

    @classmethod
    def of(cls, fit: FloralFit) -> Self:
        every = [one for one in estimates(fit).values() if one.fit]
        first = _first(every, TABULATED)
        shown = fit if len(first) == len(every) else fit.sel(land_use=[one.use.name for one in first])
        fitted = [one for one in estimates(shown).values() if one.fit]
        if fit.problem.settings.prior_only:
            return cls(fit, shown, [], pd.DataFrame(), _first(fitted, PICTURED))
        doubted_first = sorted(fitted, key=lambda one: not fit.misfits[one.use.name])
        checked, pictured = (set(_first(doubted_first, periods)) for periods in (CHECKED, PICTURED))
        checks = fit.checks()
        checks = checks[checks["land_use"].isin({one.use.name for one in checked})]
        return cls(
            fit,
            shown,
            [one for one in fitted if one in checked],
            checks,
            [one for one in fitted if one in pictured],
        )

    @property
    def compared(self) -> bool:
        """Whether there were families to compare."""
        return any(one.weighed for one in estimates(self.shown).values())

    @property
    def fitted(self) -> int:
        """How many land uses the whole fit has estimates for."""
        return sum(bool(one.fit) for one in estimates(self.whole).values())


def _first(found: list[Estimate], periods: int) -> list[Estimate]:
    return found[: np.searchsorted(np.cumsum([len(one.use.periods) for one in found]), periods, side="right")]
