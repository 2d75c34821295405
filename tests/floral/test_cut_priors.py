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


def importance_sample(family, size=60_000):
    """The posterior by adaptive importance sampling, with SciPy's priors and margins, and by rejection."""
    top, cover = fj.copulas.FAMILIES[family].max_tau, SURVEY["cover_pct"].to_numpy().reshape(-1, 4) / 100
    copula = jax.jit(jax.vmap(lambda u, *taus: fj.copulas.logpdf(family, u, (2, 2), *taus).sum()))
    centre, spread = np.array([0.3, 0.3, 5, 5, 0.25, 0.15]), np.diag([0.1, 0.1, 3, 3, 0.1, 0.1]) ** 2
    for seed in range(2):
        proposal = stats.multivariate_t(centre, 1.5 * spread, df=4, seed=seed)
        x = proposal.rvs(3 * size)
        x = x[(x > 0).all(1) & (x[:, :2] < 1).all(1) & (x[:, 5] < x[:, 4]) & (x[:, 4] < top)][:size]
        named = dict(zip(PRIORS, (x[:, :2], x[:, 2:4], x[:, 4], x[:, 5]), strict=True))
        beta = stats.beta(*((share * x[:, 2:4]).repeat(2, 1)[:, None] for share in (x[:, :2], 1 - x[:, :2])))
        log_weight = beta.logpdf(cover).sum((1, 2)) + np.asarray(copula(beta.cdf(cover), x[:, 4], x[:, 5]))
        log_weight += sum(PRIORS[name][1].logpdf(v).reshape(len(x), -1).sum(1) for name, v in named.items())
        weights = special.softmax(log_weight - proposal.logpdf(x))
        centre, spread = weights @ x, np.cov(x.T, aweights=weights)
    assert 1 / (weights @ weights) > 5000
    return named, weights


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
        assert (abs(fit.draws(name).mean((0, 1)) - mean) < 0.08 * sd).all()
        np.testing.assert_allclose(fit.draws(name).std((0, 1)), sd, rtol=0.08)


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
