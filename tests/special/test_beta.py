import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import special, stats

from floraljax.special import beta_logcdf, beta_logsf, beta_quantile, log_beta
from tests.references import error, reference

pytestmark = pytest.mark.usefixtures("x64")
FUNCTIONS = {"cdf": beta_logcdf, "sf": beta_logsf}


def wide_shapes(count, seed=0):
    return 10 ** np.random.default_rng(seed).uniform(-3, 5, (2, count))


@pytest.mark.parametrize("tail", FUNCTIONS)
def test_values_and_derivatives_match_mpmath(tail):
    table = reference("beta_cdf")
    x, a, b = table[["x", "a", "b"]].to_numpy().T
    value, (dx, da, db) = jax.jit(jax.vmap(jax.value_and_grad(FUNCTIONS[tail], (0, 1, 2))))(x, a, b)
    slope = np.exp(stats.beta.logpdf(x, a, b) - table[f"log_{tail}"]) * (1 if tail == "cdf" else -1)
    assert error(value, table[f"log_{tail}"]).max() < 1e-9
    assert error(da, table[f"dlog{tail}_da"]).max() < 1e-7
    assert error(db, table[f"dlog{tail}_db"]).max() < 1e-7
    assert error(dx, slope).max() < 1e-7


@pytest.mark.parametrize("shift", [0, 1, 1.7, 2, 3, 3.99, 4.01, 6])
def test_whole_range_of_shapes_near_the_switch(shift):
    a, b = wide_shapes(4000)
    x = (a + shift) / (a + b + 2 * shift)
    # One pair at a time, so that each gets only the depth that it asks for.
    assert error(jax.vmap(beta_logcdf)(x, a, b), np.log(special.betainc(a, b, x))).max() < 1e-9
    assert error(jax.vmap(beta_logsf)(x, a, b), np.log(special.betaincc(a, b, x))).max() < 1e-9


def log_tails(x, a, b):
    """Both tails in mpmath, each as an integral from its own end."""
    return [
        mpmath.log(mpmath.betainc(*shapes, 0, end, regularized=True))
        for shapes, end in [((a, b), x), ((b, a), 1 - x)]
    ]


TINY = [
    (x, *shapes)
    for x in (1e-30, 1e-4, 0.3, 0.52, 1 - 1e-9)
    for tiny in (1e-100, 1e-20, 1e-9, 9e-4)
    for other in (1e-60, 1e-12, 2e-3, 0.7, 2.0, 300.0)
    for shapes in [(tiny, other), (other, tiny)]
]


def test_the_upper_tail_at_a_shape_of_1e_minus_20():
    assert beta_logsf(0.3, 1e-20, 2.0) == pytest.approx(np.log(1e-20 * (-np.log(0.3) - 0.7)), abs=1e-12)


def test_tiny_shapes_match_mpmath_in_both_tails():
    points = [*TINY[::3], (0.3, 1e-300, 2.0), (0.3, 1e-200, 1e-250), (0.6, 1e-250, 1e-200), (1e-5, 1e-9, 1e5)]
    with mpmath.workdps(340):
        right = np.array([log_tails(*map(mpmath.mpf, point)) for point in points], float)
    found = np.transpose([function(*np.transpose(points)) for function in FUNCTIONS.values()])
    np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-300)


def test_derivatives_at_tiny_shapes_match_mpmath():
    """They are compared on the scale of each argument's logarithm, since they grow as 1 / shape."""
    points = np.array(TINY[::7])
    with mpmath.workdps(160):
        step = mpmath.mpf(10) ** -30
        right = [
            [
                np.subtract(log_tails(*point * (1 + step * moved)), log_tails(*point)) / step
                for moved in np.eye(3, dtype=int).astype(object)
            ]
            for point in np.vectorize(mpmath.mpf)(points)
        ]
    for function, slopes in zip(FUNCTIONS.values(), np.array(right, float).T, strict=True):
        found = np.array(jax.jit(jax.vmap(jax.grad(function, (0, 1, 2))))(*points.T)) * points.T
        assert error(found, slopes).max() < 1e-7


def test_quantile_inverts_mpmath_at_tiny_shapes():
    points = [(x, a, b) for x in (1e-3, 0.3, 0.999) for a in (0.5, 40.0) for b in (1e-250, 1e-20, 1e-9, 9e-4)]
    with mpmath.workdps(40):
        p = [float(mpmath.betainc(a, b, 0, x, regularized=True)) for x, a, b in points]
    (x, a, b), p = np.transpose(points), np.array(p)
    np.testing.assert_allclose(beta_quantile(p, a, b)[p > 1e-300], x[p > 1e-300], rtol=1e-8)
    # With a first shape of 2^-50, the chance of a value above x is that shape times -log x, if b is 1.
    assert beta_quantile(1 - 2.0**-49, 2.0**-50, 1.0) == pytest.approx(np.exp(-2), rel=1e-9)
    np.testing.assert_array_equal(beta_quantile(np.array([0.3, 0.7]), 1e-20, 1e-20), [0, 1])
    np.testing.assert_array_equal(beta_quantile(0.5, np.array([1e-200, 2]), np.array([2, 1e-200])), [0, 1])


def test_log_beta_keeps_its_digits():
    a, b = wide_shapes(300)
    with mpmath.workdps(40):
        right = [float(mpmath.log(mpmath.beta(*pair))) for pair in zip(a, b, strict=True)]
    assert error(log_beta(a, b), right).max() < 1e-14


def test_ends_and_bad_shapes():
    x = jnp.array([-1.0, 0.0, 1.0, 2.0])
    np.testing.assert_array_equal(beta_logcdf(x, 2, 3), [-np.inf, -np.inf, 0, 0])
    np.testing.assert_array_equal(beta_logsf(x, 2, 3), [0, 0, -np.inf, -np.inf])
    np.testing.assert_array_equal(beta_quantile(x, 2, 3), [np.nan, 0, 1, np.nan])
    assert np.isnan(beta_logcdf(0.5, jnp.array([0.0, -1.0, np.nan]), 3)).all()
    assert jax.grad(beta_logcdf, 1)(1.0, 2.0, 3.0) == 0


def test_arguments_broadcast():
    x, a, b = np.linspace(0.1, 0.9, 4), np.array([[0.5], [7.0]]), np.array([[[2.0]], [[30.0]], [[1.0]]])
    np.testing.assert_allclose(beta_logcdf(x, a, b), stats.beta.logcdf(x, a, b), atol=1e-10)


def test_second_derivative_matches_mpmath():
    right = mpmath.diff(lambda a: mpmath.log(mpmath.betainc(a, 12, 0, 0.07, regularized=True)), 0.8, 2)
    assert jax.hessian(beta_logcdf, 1)(0.07, 0.8, 12.0) == pytest.approx(float(right), rel=1e-7)


def test_quantile_inverts_scipys_distribution_function():
    a, b = wide_shapes(4000)
    rng = np.random.default_rng(1)
    p = np.where(rng.random(4000) < 0.7, rng.random(4000), 10 ** rng.uniform(-30, 0, 4000))
    x = np.asarray(beta_quantile(p, a, b))
    slack = 1e-9 * np.minimum(x, 1 - x) / np.minimum(1, np.minimum(a, b)) + 4 * np.spacing(x) + 1e-300
    assert (special.betainc(a, b, np.clip(x - slack, 0, 1)) <= p).all()
    assert (special.betainc(a, b, np.clip(x + slack, 0, 1)) >= p).all()


@pytest.mark.parametrize("point", [(0.2, 0.4, 12.0), (0.97, 30.0, 2.5)])
def test_quantile_derivatives_match_differences(point):
    steps = 1e-6 * np.eye(3)
    right = [(stats.beta.ppf(*(point + step)) - stats.beta.ppf(*(point - step))) / 2e-6 for step in steps]
    np.testing.assert_allclose(jax.grad(beta_quantile, (0, 1, 2))(*point), right, rtol=1e-6)


def test_single_precision_stays_single():
    with jax.enable_x64(False):
        value = beta_logcdf(0.1, 2, 30)
    assert value.dtype == np.float32
    assert value == pytest.approx(stats.beta.logcdf(0.1, 2, 30), abs=1e-5)


def test_single_precision_is_right_at_large_shapes():
    a, b = wide_shapes(300).astype(np.float32)
    x = np.clip(a / (a + b), 1e-30, 0.9999)
    with jax.enable_x64(False):
        found = jax.vmap(jax.jit(beta_logsf))(x, a, b)
        unrounded = beta_logsf(x=1 - 1e-12, a=1, b=2)
    assert error(found, stats.beta.logsf(*np.array([x, a, b], float))).max() < 1e-6
    assert unrounded == pytest.approx(2 * np.log(1 - (1 - 1e-12)))


def test_single_precision_derivatives_are_those_of_float64():
    point = 0.25, 2e4, 6e4
    right = jax.grad(beta_logcdf, 1)(*point)
    with jax.enable_x64(False):
        found = jax.grad(jax.jit(beta_logcdf), 1)(*point)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, right, rtol=1e-6)
