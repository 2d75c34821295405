"""Model formulas as brms users write them, and the design columns that they stand for.

    formula = parse("~ scale(elev) * habitat + (1 + scale(elev) | species)")
    columns = Encoder().columns(formula.fixed, [visits, species])

formulaic expands the operators and builds the polynomial and spline bases, but never sees the user's
text, which it would run as Python. Each variable is worked out by `expressions`, from a list of functions.
"""

from floraljax.regression.formula.design import INTERCEPT, Columns, Encoder
from floraljax.regression.formula.frames import Covariate, Factor, Frame, cells, coded, natural_order
from floraljax.regression.formula.syntax import Formula, GroupTerm, Terms, parse

__all__ = [
    "INTERCEPT",
    "Columns",
    "Covariate",
    "Encoder",
    "Factor",
    "Formula",
    "Frame",
    "GroupTerm",
    "Terms",
    "cells",
    "coded",
    "natural_order",
    "parse",
]
