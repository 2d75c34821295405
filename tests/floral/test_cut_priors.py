"""A prior that reaches past its parameter's range is truncated, and NUTS meets no wall there."""

import jax
import numpy as np
import pytest
from scipy import special, stats

import floraljax as fj
from floraljax.engine import programs

pytestmark = [
    pytest.mark.filterwarnings("error::floraljax.ConvergenceWarning"),
    pytest.mark.usefixtures("x64"),
]
SURVEY = fj.simulate(sites=6, cover_mean=0.3, concentration=3, tau_within=0.3, tau_between=0.25)
PRIORS = {
    "cover_mean": ("normal(0.3, 0.2)", stats.norm(0.3, 0.2)),
    "concentration": ("normal(10, 30)", stats.norm(10, 30)),
    "tau_within": ("beta(2, 2)", stats.beta(2, 2)),
    "tau_between": ("normal(0.2, 0.2)", stats.norm(0.2, 0.2)),
}


def importance_sample(family, size=200_000):
    """Uniform points within the ranges, weighted by SciPy's priors and margins, and the copula's density."""
    top, rng = fj.copulas.FAMILIES[family].max_tau, np.random.default_rng(0)
    mean, concentration = rng.uniform(0.02, 0.8, (size, 2)), rng.uniform(0, 25, (size, 2))
    between, within = np.sort(rng.uniform(0, top, (2, size)), axis=0)
    named = dict(zip(PRIORS, (mean, concentration, within, between), strict=True))
    cover = SURVEY["cover_pct"].to_numpy().reshape(-1, 4) / 100
    beta = stats.beta(*((share * concentration).repeat(2, 1)[:, None] for share in (mean, 1 - mean)))
    log_weight = beta.logpdf(cover).sum((1, 2))
    log_weight += sum(PRIORS[name][1].logpdf(x).reshape(size, -1).sum(1) for name, x in named.items())
    copula = jax.vmap(lambda u, *taus: fj.copulas.logpdf(family, u, (2, 2), *taus).sum())
    return named, special.softmax(log_weight + np.asarray(copula(beta.cdf(cover), within, between)))


@pytest.mark.parametrize("sampler", ["metropolis", pytest.param("nuts", marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", ["amh", pytest.param("clayton", marks=pytest.mark.slow)])
def test_cut_priors_give_the_truncated_posterior_without_divergences(family, sampler):
    problem = fj.floral_cover(SURVEY, family, priors={name: text for name, (text, _) in PRIORS.items()})
    fit = fj.fit(problem, sampler, seed=1)
    assert fit.converged and not fit.outcomes[0].stats["diverging"].any()
    named, weights = importance_sample(family)
    for name, values in named.items():
        mean = weights @ values
        sd = np.sqrt(weights @ (values - mean) ** 2)
        assert (abs(fit.draws(name).mean((0, 1)) - mean) < 0.15 * sd).all()
        np.testing.assert_allclose(fit.draws(name).std((0, 1)), sd, rtol=0.15)


def test_a_narrow_prior_on_tau_between_is_sampled_and_kept():
    priors = {name: text for name, (text, _) in PRIORS.items()} | {"tau_between": "normal(0.1, 0.002)"}
    fit = fj.fit(fj.floral_cover(SURVEY, "amh", priors=priors), "metropolis", seed=1)
    draws = fit.draws("tau_between")
    assert fit.converged and (draws.mean(), draws.std()) == pytest.approx((0.1, 0.002), abs=2e-4)


def test_a_table_of_priors_lets_its_program_be_cached_on_disk():
    (case,) = fj.floral_cover(SURVEY, "joe", priors={"tau_between": "beta(2, 2)"}).cases
    assert programs._is_stamped((case.model, case.data))


def test_priors_of_unlike_kinds_share_neither_a_run_nor_a_program():
    texts = "normal(3, 1)", "logistic(3, 1)", "log_normal(3, 1)", "gamma(3, 1)"
    cases = [fj.floral_cover(SURVEY, "joe", priors={"concentration": text}).cases[0] for text in texts]
    assert [len(case.data.priors.runs) for case in cases] == [3] * 4
    assert len({programs.signature(case.data) for case in cases}) == 4
