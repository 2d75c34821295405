import jax
import numpy as np
import pytest
from scipy import special, stats

from floraljax import InputError, priors
from floraljax.models.floral.soft_range import SoftRange
from floraljax.priors.base import SHORTHANDS

pytestmark = pytest.mark.usefixtures("x64")
LEVELS = np.array([0.001, 0.05, 0.3, 0.5, 0.8, 0.999])
SCIPY = {
    "normal(1, 2)": stats.norm(1, 2),
    "log_normal(3, 0.5)": stats.lognorm(0.5, scale=np.exp(3)),
    "logit_normal(-1, 2)": stats.johnsonsb(0.5, 0.5),
    "uniform(2, 200)": stats.uniform(2, 198),
    "triangular(0.1, 0.2, 0.6)": stats.triang(0.2, 0.1, 0.5),
    "beta(2, 5)": stats.beta(2, 5),
    "gamma(3, 0.1)": stats.gamma(3, scale=10),
    "student_t(3, 1, 2.5)": stats.t(3, 1, 2.5),
    "cauchy(0, 2.5)": stats.cauchy(0, 2.5),
    "half_normal(2)": stats.halfnorm(0, 2),
    "half_student_t(1, 2)": stats.halfcauchy(0, 2),
    "half_cauchy(2.5)": stats.halfcauchy(0, 2.5),
    "half_logistic(2)": stats.halflogistic(0, 2),
    "logistic(1, 2)": stats.logistic(1, 2),
    "double_exponential(1, 2)": stats.laplace(1, 2),
    "exponential(4)": stats.expon(scale=0.25),
    "chi_square(3)": stats.chi2(3),
    "inv_gamma(2, 3)": stats.invgamma(2, scale=3),
    "inv_chi_square(5)": stats.invgamma(2.5, scale=0.5),
    "scaled_inv_chi_square(4, 3)": stats.invgamma(2, scale=18),
    "weibull(1.5, 3)": stats.weibull_min(1.5, scale=3),
    "rayleigh(2)": stats.rayleigh(scale=2),
    "pareto(2, 1.5)": stats.pareto(1.5, scale=2),
    "beta_proportion(0.2, 10)": stats.beta(2, 8),
}


@pytest.mark.parametrize("text", SCIPY)
def test_priors_are_scipys(text):
    prior, right = priors.parse(text), SCIPY[text]
    assert str(prior) == text or (text.partition("(")[0] in SHORTHANDS and priors.parse(str(prior)) == prior)
    np.testing.assert_allclose(prior.quantile(LEVELS), right.ppf(LEVELS), rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(
        prior.log_density(right.ppf(LEVELS)), right.logpdf(right.ppf(LEVELS)), rtol=1e-6
    )


@pytest.mark.parametrize("text", [*SCIPY, "soft_range(-3, 0.8, 0.5)", "triangular(0, 0, 0.2)"])
def test_transform_carries_the_density(text):
    prior = priors.parse(text)
    values = prior.quantile(LEVELS[1:-1])
    z = prior.position(values)
    (found, log_density), (slope, _) = jax.jvp(prior.transform, (z,), (np.ones_like(z),))
    np.testing.assert_allclose(found, values, rtol=1e-9, atol=1e-12)
    assert np.ptp(log_density - np.log(slope) - prior.log_density(values)) < 1e-8


def test_every_prior_is_checked_against_scipy():
    assert {text.partition("(")[0] for text in SCIPY} - set(SHORTHANDS) == set(priors.PRIORS) - {"soft_range"}


@pytest.mark.parametrize("text", SCIPY)
def test_logpdf_is_scipys_in_float64_on_and_off_the_support(text):
    draws = np.append(SCIPY[text].ppf(LEVELS), [-3.0, -1e-9, 0.0, 0.05, 1.0, 1.5, 300.0, np.nan]).reshape(
        2, -1
    )
    with jax.enable_x64(False):
        found = priors.parse(text).logpdf(draws)
    assert isinstance(found, np.ndarray)
    np.testing.assert_allclose(found, SCIPY[text].logpdf(draws), rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("peak", [0, 1])
def test_a_triangle_may_peak_at_either_end(peak):
    draws = np.array([-0.5, 0, 0.25, 1, 1.5])
    np.testing.assert_allclose(priors.Triangular(0, peak, 1).logpdf(draws), stats.triang(peak).logpdf(draws))


@pytest.mark.parametrize("text", [*SCIPY, "soft_range(-3, 0.8, 0.5)"])
@pytest.mark.parametrize("factor", [np.float64(1 / 3), 1e-7 / 7, np.float32(0.1)])
def test_text_gives_back_the_prior_exactly(text, factor):
    prior = jax.tree.map(lambda number: number * factor, priors.parse(text))
    assert priors.parse(str(prior)) == prior


@pytest.mark.parametrize("text", SCIPY)
def test_a_run_of_priors_transforms_as_one_array(text):
    prior, z = priors.parse(text), np.array([-0.7, 1.2])
    run = jax.tree.map(lambda number: np.full(2, number), prior)
    np.testing.assert_allclose(jax.jit(type(run).transform)(run, z), prior.transform(z), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("std_normal()", "normal(0, 1)"),
        (" std_normal( ) ", "normal(0, 1)"),
        ("lognormal(0, .5)", "log_normal(0, 0.5)"),
        ("Laplace(0,1)", "double_exponential(0, 1)"),
        ("InverseGamma(2, 1e-2)", "inv_gamma(2, 0.01)"),
    ],
)
def test_other_names(text, same):
    assert str(priors.parse(text)) == same


@pytest.mark.parametrize(
    "text", ["std_normal()", "student_t(3, 0, 2)", "cauchy(0, 2)", "logistic(0, 2)", "laplace(0, 2)"]
)
def test_a_positive_half_doubles_the_density(text):
    whole, draws = priors.parse(text), np.array([0.1, 1.0, 7.0])
    half = priors.positive_half(whole)
    assert half.support == (0, np.inf)
    np.testing.assert_allclose(half.logpdf(draws), whole.logpdf(draws) + np.log(2))


@pytest.mark.parametrize("prior", [priors.Normal(1, 2), priors.Exponential(1), priors.Uniform(0, 3)], ids=str)
def test_only_priors_centred_on_zero_are_halved(prior):
    assert priors.positive_half(prior) == prior


def test_soft_range_holds_nine_tenths_and_centres_on_the_best_guess():
    np.testing.assert_allclose(SoftRange.between(0.02, 0.3, 0.05).quantile(LEVELS[[1, 3]]), [0.02, 0.05])
    assert SoftRange.between(0.02, 0.3, 0.05).quantile(0.95) == pytest.approx(0.3)
    for low, high, best in [(0, 0.2, None), (0, 1, None), (0.5, 1, 1.0), (0, 0.2, 0.0), (0.1, 0.1, 0.1)]:
        assert (np.diff(special.logit(SoftRange.between(low, high, best).quantile(LEVELS[1:-1]))) > 0).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("normal(0)", r"normal\(mean, sd\)"),
        ("normal(0, -1)", "above 0"),
        ("nromal(0, 1)", "Did you mean 'normal'"),
        ("uniform(1, 1)", "lower end"),
        ("normal(0, inf)", "finite"),
        ("triangular(0, 2, 1)", "peak"),
        ("std_normal(0, 1)", "takes no numbers"),
        ("exponential()", r"exponential\(rate\)"),
        ("exponential(0)", "rate must be above 0"),
        ("beta_proportion(1, 5)", "below 1"),
        ("3", "Write it like"),
    ],
)
def test_bad_priors_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        priors.parse(text)
