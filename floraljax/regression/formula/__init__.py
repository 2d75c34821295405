"""Model formulas as brms users write them, and the design columns that they stand for.

    formula = parse("~ scale(elev) * habitat + (1 + scale(elev) | block)")
    columns = Encoder().columns(formula.fixed, [frame])

formulaic expands the operators and builds the polynomial and spline bases, but never sees the user's
text, which it would run as Python. Each variable is evaluated by `expressions`, from a list of functions.
"""

from floraljax.regression.formula.design import INTERCEPT, DesignColumns, Encoder
from floraljax.regression.formula.frames import Covariate, ModelFrame, cells, coded
from floraljax.regression.formula.syntax import Formula, Terms, parse

__all__ = [
    "INTERCEPT",
    "Covariate",
    "DesignColumns",
    "Encoder",
    "Formula",
    "ModelFrame",
    "Terms",
    "cells",
    "coded",
    "parse",
]
