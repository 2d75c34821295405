"""The report of a fit whose model has no page of its own."""

from typing import Any

from floraljax import samplers
from floraljax.errors import InputError
from floraljax.plots.chains import traces
from floraljax.report.page import Block, Page, PageTable, Picture, Section
from floraljax.results import Fit
from floraljax.results.convergence import RULE
from floraljax.tables import counted


def page(fit: Fit[Any]) -> Page:
    """The estimates, the ranking of any rival models, and the chains of the first case that failed."""
    failed = [case for case in fit if not case.converged]
    shown = failed[0] if failed else next(iter(fit))
    chains = Picture.of(traces(shown), "Four chains of each parameter. They should overlap.")
    convergence = Section("Convergence", [PageTable.of(fit.diagnose()), chains])
    return Page(
        title=fit.problem.kind.replace("_", " ").capitalize(),
        subtitle=f"{counted(len(fit), 'fit')}, of which {len(failed):,} did not converge.",
        answer=[PageTable.of(fit.summary(), "Posterior summaries, with 95% intervals.")],
        doubts=fit.notes,
        details=[*_comparison(fit), convergence],
        methods=[f"We sampled with {samplers.title(fit.settings['sampler'])}. Convergence means {RULE}."],
        warning="NOT CONVERGED: do not use what is marked so." if failed else "",
    )


def _comparison(fit: Fit[Any]) -> list[Block]:
    if len(fit.rival_groups()) == len(fit):
        return []
    try:
        table = fit.compare()[[*fit.cases[0].label, "loo", "loo_diff", "loo_diff_se", "weight", "converged"]]
    except InputError as error:
        return [str(error)]
    return [Section("Comparison", [PageTable.of(table, "Leave-one-out prediction. Smaller is better.")])]
