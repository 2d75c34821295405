import jax
import numpy as np
import pytest
from scipy import special, stats

from floraljax import InputError, priors
from floraljax.models.floral.soft_range import SoftRange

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
}


@pytest.mark.parametrize("text", SCIPY)
def test_priors_are_scipys(text):
    prior, right = priors.parse(text), SCIPY[text]
    assert str(prior) == text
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
        ("3", "Write it like"),
    ],
)
def test_bad_priors_are_explained(text, message):
    with pytest.raises(InputError, match=message):
        priors.parse(text)
