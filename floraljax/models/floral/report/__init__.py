"""The report of a floral-cover fit."""

from floraljax.models.floral.fit import FloralFit
from floraljax.models.floral.report.answer import answer, subtitle
from floraljax.models.floral.report.details import details
from floraljax.models.floral.report.doubts import doubts, warning
from floraljax.models.floral.report.methods import methods
from floraljax.models.floral.report.scope import Scope
from floraljax.report.page import Page


def page(fit: FloralFit) -> Page:
    scope = Scope.of(fit)
    parts = answer(scope), doubts(scope), details(scope), methods(scope)
    title = "Floral cover in a simulated survey" if fit.problem.survey.simulated else "Floral cover"
    return Page(title, subtitle(fit), *parts, warning(fit))
