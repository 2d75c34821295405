"""Priors, as classes or as text such as "normal(0, 4)"."""

from floraljax.priors.base import PRIORS, Prior, parse, prior
from floraljax.priors.bounded import Beta, LogitNormal, Triangular, Uniform
from floraljax.priors.halves import HalfCauchy, HalfLogistic, HalfNormal, HalfStudentT, positive_half
from floraljax.priors.positive import Exponential, Gamma, InvGamma, LogNormal, Pareto, Weibull
from floraljax.priors.real import Cauchy, DoubleExponential, Logistic, Normal, StudentT
from floraljax.priors.table import Parameter, ParameterTable

__all__ = [
    "PRIORS",
    "Beta",
    "Cauchy",
    "DoubleExponential",
    "Exponential",
    "Gamma",
    "HalfCauchy",
    "HalfLogistic",
    "HalfNormal",
    "HalfStudentT",
    "InvGamma",
    "LogNormal",
    "Logistic",
    "LogitNormal",
    "Normal",
    "Parameter",
    "ParameterTable",
    "Pareto",
    "Prior",
    "StudentT",
    "Triangular",
    "Uniform",
    "Weibull",
    "parse",
    "positive_half",
    "prior",
]
