"""Why the answer may be wrong: failed fits, priors that decide it, and checks that the model fails."""

from floraljax.models.floral.answers.notes import remarks
from floraljax.models.floral.fit import FloralFit
from floraljax.models.floral.report.scope import Scope

MOST_DOUBTS = 40


def warning(fit: FloralFit) -> str:
    parts = [
        "These are draws from the prior: the survey's values were ignored."
    ] * fit.problem.settings.prior_only
    if failed := fit.unconverged:
        parts.append(
            f"NOT CONVERGED: {len(failed):,} of {len(fit):,} fits. Do not use what is marked so. Where other "
            "families converged, the estimates rest on those alone."
        )
    if fit.doubts:
        parts.append("A prior bound decides some of these estimates. Read the doubts before using them.")
    return " ".join(parts)


def doubts(scope: Scope) -> list[str]:
    """The gravest come first."""
    fit = scope.whole
    found = [*fit.cautions, *remarks(fit)]
    if len(found) <= MOST_DOUBTS:
        return found
    more = f"{len(found) - MOST_DOUBTS:,} more doubts are not shown. notes.txt has all of the fit's notes."
    return [*found[:MOST_DOUBTS], more]
