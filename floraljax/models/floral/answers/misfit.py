"""Where a survey is unlike its fitted model, in sentences: what failed, what follows, and what to try."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pandas as pd

from floraljax.models.floral.answers.estimate import Estimate, estimates
from floraljax.models.floral.answers.wording import STATISTIC_NAMES, periods_text, statistic_texts
from floraljax.results import predictive
from floraljax.tables import option_name

if TYPE_CHECKING:
    from floraljax.models.floral.fit import FloralFit

MOST_FINDINGS = 3


def misfits(fit: FloralFit) -> dict[str, list[str]]:
    """The sentences for each land use. The checks of all land uses are judged together."""
    if fit.problem.settings.prior_only:
        return {}
    checks = fit.checks()
    checks = checks[checks["converged"].astype(bool)]
    failed = checks[predictive.failed(checks["p_value"].to_numpy(float))]
    rows_by_land_use = dict(iter(failed.groupby("land_use")))
    found = {}
    for name, estimate in estimates(fit).items():
        found[name] = list(_ignored_places(estimate))
        if name in rows_by_land_use:
            found[name] += _failed_checks(estimate, rows_by_land_use[name])
        if estimate.weighed and _swayed(estimate):
            found[name].append(f"A few sites sway the fits of {name} so much that the weights are in doubt.")
    return found


def _failed_checks(estimate: Estimate, rows: pd.DataFrame) -> Iterator[str]:
    name, of_tau = estimate.use.name, rows["statistic"].str.startswith("tau")
    if len(margins := rows[~of_tau]):
        yield f"The fitted Beta misses the cover in {name}: {_findings(margins)}. {_after_margin(estimate)}"
    opposed = (rows["statistic"] != "tau_gap") & (rows["observed"] < rows["expected"].clip(upper=0))
    if len(taus := rows[of_tau & opposed]):
        yield (
            f"Visits to a site are opposed in {name}, so that where one is high another is low: "
            f"{_findings(taus)}. No family here allows such negative dependence, so their ranking means "
            "little. Check the site and period labels."
        )
    elif len(taus := rows[of_tau]):
        advice = _after_copula(estimate, taus)
        yield f"The copula misses the dependence in {name}: {_findings(taus)}. {advice}"


def _findings(rows: pd.DataFrame) -> str:
    found = []
    for row in rows.sort_values("p_value", kind="stable").head(MOST_FINDINGS).itertuples():
        seen, low, high = statistic_texts(row)
        name = STATISTIC_NAMES[row.statistic]
        if periods := periods_text(row):
            name += f" ({periods})"
        found.append(f"the {name} is {seen}, where the fit gives {low} to {high}")
    return "; ".join(found)


def _after_margin(estimate: Estimate) -> str:
    if estimate.fit.problem.settings.margin == "mode":
        return f"Do not trust its mean. Try {option_name('margin', 'mean')}."
    if not estimate.weighed:
        return "Do not trust its mean. With the default families, mean cover does not rest on the Beta."
    return (
        "Averaged mean cover follows the survey's own mean, but do not trust the fitted shapes or any one "
        "family's mean. Look for wrong values or unlike sites."
    )


def _after_copula(estimate: Estimate, rows: pd.DataFrame) -> str:
    if not estimate.weighed and (rows["family"] == "independence").all():
        return "Fit a family with dependence."
    if (rows["statistic"] == "tau_gap").any():
        return "It allows no more dependence between periods than within them. Check the period labels."
    if (rows["statistic"] == "tau_within").any() and not estimate.fit.problem.settings.tau_per_period:
        return f"If the periods differ in their dependence, try {option_name('tau_per_period')}."
    return "It gives every pair of periods the same dependence. Try other families, or fewer periods."


def _ignored_places(estimate: Estimate) -> Iterator[str]:
    use = estimate.use
    if any(map(estimate.follows_model, use.periods)):
        places = estimate.fit.problem.survey.places.iloc[use.rows].nunique()
        if places < len(use.sites):
            yield (
                f"The model takes the {len(use.sites):,} sites of {use.name} as independent, but they lie in "
                f"{places:,} places, so its intervals may be too short. The default families and margin "
                "allow for that."
            )


def _swayed(estimate: Estimate) -> bool:
    table = estimate.fit.compare()
    return bool((table["converged"] & (table["unreliable"] > 0)).any())
