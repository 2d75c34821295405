"""The report of a floral-cover fit."""

from floraljax.analysis.floral.fit import FloralFit
from floraljax.report.floral.answer import answer, subtitle
from floraljax.report.floral.details import details
from floraljax.report.floral.doubts import doubts, warning
from floraljax.report.floral.methods import methods
from floraljax.report.floral.scope import Scope
from floraljax.report.page import Page


def page(fit: FloralFit) -> Page:
    scope = Scope.of(fit)
    parts = answer(scope), doubts(scope), details(scope), methods(scope)
    # The demo's sites say so in their names, which stay with the fit wherever it is saved.
    simulated = all(site.startswith("simulated") for use in fit.land_uses for site in use.sites)
    return Page("Floral cover" + " in a simulated survey" * simulated, subtitle(fit), *parts, warning(fit))
