"""A model that lives outside the package: polynomial regression, with a vector of coefficients."""

from floraljax.contracts import ModelSpec

SPEC = ModelSpec(
    problem=f"{__name__}.model:Regression",
    fit=f"{__name__}.model:RegressionFit",
    simulator=f"{__name__}.model:RegressionSimulator",
)
