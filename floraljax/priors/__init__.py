"""Priors, as classes or as text such as "normal(0, 4)"."""

from floraljax.priors.base import PRIORS, Prior, parse, prior
from floraljax.priors.bounded import Beta, BetaProportion, LogitNormal, Triangular, Uniform
from floraljax.priors.halves import HalfCauchy, HalfLogistic, HalfNormal, HalfStudentT, positive_half
from floraljax.priors.positive import (
    ChiSquare,
    Exponential,
    Gamma,
    InvChiSquare,
    InvGamma,
    LogNormal,
    Pareto,
    Rayleigh,
    ScaledInvChiSquare,
    Weibull,
)
from floraljax.priors.real import Cauchy, DoubleExponential, Logistic, Normal, StudentT
from floraljax.priors.table import Parameter, ParameterTable

__all__ = [
    "PRIORS",
    "Beta",
    "BetaProportion",
    "Cauchy",
    "ChiSquare",
    "DoubleExponential",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfLogistic",
    "HalfNormal",
    "HalfStudentT",
    "InvChiSquare",
    "InvGamma",
    "LogNormal",
    "Logistic",
    "LogitNormal",
    "Normal",
    "Parameter",
    "ParameterTable",
    "Pareto",
    "Prior",
    "Rayleigh",
    "ScaledInvChiSquare",
    "StudentT",
    "Triangular",
    "Uniform",
    "Weibull",
    "parse",
    "positive_half",
    "prior",
]
