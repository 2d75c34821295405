"""Design columns against formulaic's own model matrices, SciPy's splines and R's printed values."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline, CubicSpline

from floraljax.errors import InputError
from floraljax.regression.formula import Encoder, ModelFrame, parse
from floraljax.tables import Factor, natural_order

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "x": RANDOM.uniform(1, 9, 60),
        "z": RANDOM.normal(size=60),
        "a": RANDOM.choice(["bog", "fen", "wood"], 60),
        "b": RANDOM.choice(["dry", "wet"], 60),
        "year": RANDOM.choice([9.0, 10.0, 11.0], 60),
    }
)


def frame(table):
    text = {name: Factor.of(table[name].to_numpy(object)) for name in table.select_dtypes(exclude="number")}
    return ModelFrame(len(table), {name: table[name].to_numpy() for name in table} | text)


def design(text, table=TABLE, encoder=None):
    columns = (encoder or Encoder()).columns(parse(text).fixed, [frame(table)])
    return pd.DataFrame(columns.by_frame[0].T, columns=columns.names)


@pytest.mark.parametrize(
    "text",
    ["a * b", "0 + a + b", "x * a", "a / x", "0 + a:b", "scale(x) * z", "poly(x, 3) * b", "log(x) + I(z**2)"],
)
def test_columns_equal_formulaic_model_matrices(text):
    np.testing.assert_allclose(design(text), formulaic.model_matrix(text, TABLE), atol=1e-12)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("a * x", ["afen", "awood", "x", "afen:x", "awood:x"]),
        ("poly(x,2)", ["poly(x, 2)1", "poly(x, 2)2"]),
        ("factor(year)", ["factor(year)10", "factor(year)11"]),
        ("relevel(b, ref='wet')", ['relevel(b, ref = "wet")dry']),
        ("I(x>4)", ["I(x > 4)TRUE"]),
    ],
)
def test_columns_have_the_names_that_r_gives(text, names):
    assert list(design(text)) == ["Intercept", *names]


def test_poly_equals_r():
    printed = [[-0.6324555, -0.3162278, 0, 0.3162278, 0.6324555], [0.5345225, -0.2672612, -0.5345225]]
    ours = design("0 + poly(x, 2)", pd.DataFrame({"x": [1.0, 2, 3, 4, 5]})).to_numpy().T
    np.testing.assert_allclose(ours[0], printed[0], atol=1e-7)
    np.testing.assert_allclose(ours[1, :3], printed[1], atol=1e-7)


def test_splines_equal_scipy():
    x = TABLE.x.to_numpy()
    knots = np.quantile(x, [0, 1 / 3, 2 / 3, 1])
    b_splines = BSpline.design_matrix(x, np.pad(knots, 3, "edge"), 3).toarray()
    np.testing.assert_allclose(design("0 + bs(x, df = 5)"), b_splines[:, 1:], atol=1e-12)
    natural = CubicSpline(knots, np.eye(4), bc_type="natural")(x)
    np.testing.assert_allclose(design("0 + ns(x, 3)"), natural[:, 1:], atol=1e-12)


def test_arithmetic_has_the_precedence_of_r():
    x, z = TABLE.x, TABLE.z
    expected = [-(x**2) / 2, np.sin(2 * np.pi * x / 365), ((x > 4) & (TABLE.a == "fen")) | (z < 0)]
    ours = design("I(-x^2 / 2) + sin(2 * pi * x / 365) + I(x > 4 & a == 'fen' | z < 0)")
    np.testing.assert_allclose(ours.iloc[:, 1:].T, np.array(expected, float))


@pytest.mark.parametrize(
    "term",
    ["scale(x)", "poly(x, 2)", "bs(x, 5)", "ns(x, df = 3)", "a * b", "I(x - mean(x))", "I(scale(x)^2)"],
)
def test_new_data_get_the_fitted_scale(term):
    encoder = Encoder()
    fitted = design(term, encoder=encoder)
    np.testing.assert_allclose(design(term, TABLE[7:8], encoder), fitted[7:8], atol=1e-12)


def test_a_term_across_frames_is_an_outer_product():
    traits = ModelFrame(3, {"mass": np.array([1.0, 2, 5])})
    columns = Encoder().columns(parse("0 + mass:b").fixed, [frame(TABLE), traits])
    crossed = np.einsum("ki,ks->kis", *columns.by_frame)
    np.testing.assert_allclose(crossed[1], np.outer(TABLE.b == "wet", [1, 2, 5]))
    with pytest.raises(InputError, match="mixes columns"):
        Encoder().columns(parse("I(mass + x)").fixed, [frame(TABLE), traits])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("log(z)", r"log\(z\) is not a finite number at row \d+"),
        ("log(a)", "needs numbers, but finds labels such as 'bog'"),
        ("poly(year, 3)", "more than 3 distinct values"),
        ("ns(year, 8)", "knots must differ"),
        ("scale(x * 0)", "same value on every row"),
        ("relevel(a, 'heath')", "no level 'heath'"),
        ("factor(a, levels = c('fen', 'bog'))", "leave out 'wood'"),
        ("factor(x):factor(z)", "more than 500 columns"),
        ("mean(x)", "a value for every row"),
    ],
)
def test_faults_name_the_term(text, message):
    with pytest.raises(InputError, match=message):
        design(text)


def test_a_new_level_is_named():
    encoder = Encoder()
    design("a", encoder=encoder)
    with pytest.raises(InputError, match="'heath' at row 1"):
        design("a", pd.DataFrame({"a": ["heath"]}), encoder)


def test_labels_sort_naturally():
    assert natural_order(["S10", "s2", "S1", "a", "007", "10"]) == ["007", "10", "a", "S1", "s2", "S10"]
