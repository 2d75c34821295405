"""A regression of three predictors on plain tables, against sums and densities written out by hand."""

import re
from itertools import combinations, product
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from floraljax import regression
from floraljax.regression.approximation import Derivatives, LaplaceApproximation
from floraljax.regression.covariance import GroupCovariance
from floraljax.regression.density import RegressionStructure
from floraljax.regression.design import PredictorSpec, RegressionDesign
from floraljax.regression.draws import with_new_levels
from floraljax.regression.formula import ModelFrame, parse
from floraljax.regression.priors import RegressionPriors
from floraljax.tables import Factor

pytestmark = pytest.mark.usefixtures("x64")

RNG = np.random.default_rng(0)
PLOTS = pd.DataFrame(
    {
        "x": RNG.normal(300, 40, 24),
        "mown": list("ny") * 12,
        "block": np.repeat(list("abc"), 8),
        "year": list("pppq") * 6,
    }
)
# The predictor of zeros has rows of its own, and a block that the others lack.
FIELDS = pd.DataFrame({"w": [0.5, 2, 1, 4, 3], "hours": [1.0, 2, 1, 3, 2], "block": list("cbadd")})
X, MOWN, W = PLOTS.x.to_numpy(), (PLOTS.mown == "y").to_numpy(float), FIELDS.w.to_numpy()
BY_BLOCK = ["Intercept", "x", "zero_Intercept", "concentration_Intercept"]


def frame(table):
    labels = {name: Factor.of(table[name].to_numpy(object)) for name in table.select_dtypes(exclude="number")}
    return ModelFrame(len(table), {name: table[name].to_numpy() for name in table} | labels)


@pytest.fixture(scope="module")
def priors():
    specs = {
        "mean": PredictorSpec(parse("~ x + mown + (1 + x | id | block)"), frame(PLOTS)),
        "zero": PredictorSpec(parse("~ w + offset(log(hours)) + (1 | id | block)"), frame(FIELDS), "zero_"),
        "concentration": PredictorSpec(parse("~ (1 | block) + (1 | year)"), frame(PLOTS), "concentration_"),
    }
    return RegressionPriors(RegressionDesign(specs), {})


def unit_normal_derivatives(predictors, y):
    """Of independent normal observations `y` of each predictor."""

    def derivatives(blocks):
        score = {
            name: y[name][:, None] - predictor.evaluate(blocks) for name, predictor in predictors.items()
        }
        return Derivatives(score, {(a, b): np.full_like(score[a], a == b) for a, b in product(y, y)})

    return derivatives


@pytest.fixture(scope="module")
def evaluate(priors):
    """A position's quantities, predictors and log prior density."""
    design = priors.design
    shared_rows = design.predictors | {"zero": design.predictors["zero"].take(np.arange(24) % 5)}
    y = dict(zip(shared_rows, np.random.default_rng(1).normal(size=(3, 24)), strict=True))
    approximation = LaplaceApproximation(priors, shared_rows, unit_normal_derivatives(shared_rows, y))
    shapes = tuple(block.shape(1) for block in design.blocks[1:])
    structure = RegressionStructure(priors.fixed, priors.covariances, shapes)
    data = approximation.data(priors.table, shapes)
    assert structure.dim == 32

    @jax.jit
    def compiled(position, data, predictors):
        coefficients = structure.coefficients(position, data)
        values = {
            name: predictor.evaluate(coefficients.blocks)[:, 0] for name, predictor in predictors.items()
        }
        return structure.quantities(coefficients, data), values, coefficients.log_prior

    return lambda position: jax.tree.map(np.asarray, compiled(position, data, design.predictors))


def test_parameters_are_named_as_in_brms(priors):
    assert priors.names == [
        *("Intercept", "x", "mowny", "zero_Intercept", "zero_w", "concentration_Intercept"),
        *(f"sd({name} | block)" for name in BY_BLOCK),
        *(f"cor({a},{b} | block)" for a, b in combinations(BY_BLOCK[:3], 2)),
        "sd(concentration_Intercept | year)",
    ]
    assert priors.design.blocks[1].row_levels == tuple("abcd")


def test_predictors_are_the_sums_that_the_formulas_state(evaluate):
    b, predictors, _ = evaluate(np.random.default_rng(2).normal(size=32))
    by_plot, by_field = (b["r_block"][:, table.block.map("abcd".index)] for table in (PLOTS, FIELDS))
    expected = {
        "mean": b["Intercept"] + by_plot[0] + (b["x"] + by_plot[1]) * X + b["mowny"] * MOWN,
        "zero": b["zero_Intercept"] + by_field[2] + b["zero_w"] * W + np.log(FIELDS.hours),
        "concentration": b["concentration_Intercept"]
        + by_plot[3]
        + b["r_year"][0, PLOTS.year.map("pq".index)],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(predictors[name], values, rtol=1e-9)


def standardised(b):
    """The values that the default priors are on, by ordinary regressions of each column on earlier ones."""
    mown_slope, mown_intercept = np.polyfit(X, MOWN, 1)
    fixed = [
        np.mean(b["Intercept"] + b["x"] * X + b["mowny"] * MOWN),
        (b["x"] + b["mowny"] * mown_slope) * X.std(),
        b["mowny"] * np.std(MOWN - mown_intercept - mown_slope * X),
        np.mean(b["zero_Intercept"] + b["zero_w"] * W + np.log(FIELDS.hours)),
        b["zero_w"] * W.std(),
        b["concentration_Intercept"],
    ]
    sds, correlation = np.array([b[f"sd({name} | block)"] for name in BY_BLOCK]), np.eye(4)
    for i, j in combinations(range(3), 2):
        correlation[i, j] = correlation[j, i] = b[f"cor({BY_BLOCK[i]},{BY_BLOCK[j]} | block)"]
    to_standard = np.eye(4)
    to_standard[:2, :2] = [[1, X.mean()], [0, X.std()]]
    covariance = to_standard @ (correlation * np.outer(sds, sds)) @ to_standard.T
    sds = np.sqrt(np.diag(covariance))
    correlations = (covariance / np.outer(sds, sds))[np.triu_indices(3, 1)]
    year_sd, effects = b["sd(concentration_Intercept | year)"], to_standard @ b["r_block"]
    log_density = (
        stats.norm.logpdf(fixed, 0, 2.5).sum()
        + stats.halfnorm.logpdf([*sds, year_sd], 0, 2.5).sum()  # LKJ(1) is flat in the correlations.
        + stats.multivariate_normal(cov=covariance).logpdf(effects.T).sum()
        + stats.norm.logpdf(b["r_year"], 0, year_sd).sum()
    )
    return np.concatenate([fixed, sds, correlations, [year_sd], effects.ravel(), b["r_year"][0]]), log_density


def test_the_log_prior_is_the_default_priors_times_the_jacobian(evaluate):
    def values(position):
        return standardised(evaluate(position)[0])[0]

    gaps = []
    for position in 0.7 * np.random.default_rng(3).normal(size=(3, 32)):
        quantities, _, log_prior = evaluate(position)
        jacobian = np.array([values(position + h) - values(position - h) for h in 1e-5 * np.eye(32)]) / 2e-5
        gaps.append(log_prior - standardised(quantities)[1] - np.linalg.slogdet(jacobian)[1])
    np.testing.assert_allclose(gaps, gaps[0], atol=1e-6, rtol=0)


def test_a_new_level_gets_effects_from_its_groups_distribution(priors):
    draws = {name: np.full(4000, 2.0 if name.startswith("sd") else 0.0) for name in priors.names}
    blocks = [np.zeros((4000, *block.shape(1))) for block in priors.design.blocks]
    blocks[1][:, 2, 1] = 5
    new = priors.design.predictor("zero", frame(pd.DataFrame({"w": 0.0, "hours": 1.0, "block": ["b", "z"]})))
    predictor, blocks = with_new_levels(new, blocks, priors.covariances, draws, np.random.default_rng(4))
    fitted, unfitted = predictor.evaluate(blocks)[..., 0].T
    assert (fitted == 5).all() and stats.kstest(unfitted, stats.norm(0, 2).cdf).pvalue > 0.01


def test_partial_correlations_give_lkj_margins():
    """Under LKJ(shape) in d dimensions, every correlation is Beta(shape - 1 + d / 2) on (-1, 1)."""
    one, random = GroupCovariance("g", tuple("abcde"), (0, 0, 1, 0, 0)), np.random.default_rng(0)
    partials = np.transpose([prior.quantile(random.random(3000)) for prior in one.lkj_priors(1.5)])
    factors = np.array([one.cholesky({"sd(g)": np.ones(5), "cor(g)": row}) for row in partials])
    correlations = factors @ factors.swapaxes(1, 2)
    np.testing.assert_allclose(correlations[:, 2], np.tile(np.eye(5)[2], (3000, 1)), atol=1e-12)
    for i, j in one.pairs:
        assert stats.kstest((correlations[:, i, j] + 1) / 2, stats.beta(2.5, 2.5).cdf).pvalue > 0.005


def test_the_package_names_no_model():
    text = "".join(file.read_text("utf-8") for file in Path(regression.__file__).parent.rglob("*.py"))
    assert re.findall(r"floral(?!jax)|occupan|species|detect|\bcover\b", text, re.I) == []
