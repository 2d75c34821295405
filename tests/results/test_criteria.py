import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import optimize, special, stats

from floraljax.results.criteria import rank, score, stack

CRITERIA = [
    "dic",
    "p_dic",
    "waic1",
    "p_waic1",
    "waic2",
    "p_waic2",
    "dic2",
    "p_dic2",
    "loo",
    "p_loo",
    "loo_se",
]


def normal_model(y, sd=1.0, draws=4000, seed=0):
    """Pointwise log-likelihood under the flat-prior posterior of a normal mean."""
    mean = np.random.default_rng(seed).normal(y.mean(), sd / np.sqrt(len(y)), (draws, 1))
    return stats.norm.logpdf(y, mean, sd)


@pytest.fixture(scope="module")
def y():
    return np.random.default_rng(1).normal(size=40)


def test_criteria_match_their_closed_forms(y):
    n, at_mean = len(y), stats.norm.logpdf(y, y.mean()).sum()
    found = replace(score(normal_model(y, draws=100_000)), at_estimate=at_mean).criteria()
    lppd = stats.norm.logpdf(y, y.mean(), np.sqrt(1 + 1 / n)).sum()
    loo = stats.norm.logpdf(y, (y.sum() - y) / (n - 1), np.sqrt(1 + 1 / (n - 1)))
    p_waic1, p_waic2 = 2 * (lppd - at_mean + 0.5), y.var() + 0.5 / n
    right = [-2 * at_mean + 2, 1, -2 * (lppd - p_waic1), p_waic1, -2 * (lppd - p_waic2), p_waic2]
    right += [-2 * at_mean + 2, 1, -2 * loo.sum(), lppd - loo.sum(), 2 * np.sqrt(n) * loo.std(ddof=1)]
    assert list(found) == CRITERIA
    np.testing.assert_allclose(list(found.values()), right, atol=0.05)


@pytest.mark.parametrize("draws", [100, 4000])
def test_leave_one_out_is_that_of_arviz(y, draws):
    values = normal_model(np.append(y[:8], 9), draws=draws)
    log_weights, k = array_stats.psislw(values.T)
    found = score(values)
    np.testing.assert_allclose(found.pareto_k, k, rtol=1e-8)
    np.testing.assert_allclose(found.loo, special.logsumexp(log_weights + values.T, axis=1), rtol=1e-10)


def test_an_outlier_is_doubtful_and_a_refit_gives_its_exact_score(y):
    others, outlier = y[:5], 14.0
    found = score(normal_model(np.append(others, outlier)))
    assert found.doubtful[0] == 5
    means = stats.norm.ppf((np.arange(4000) + 0.5) / 4000, others.mean(), 5**-0.5)
    refitted = found.refitted(5, stats.norm.logpdf(2.0, means))
    assert refitted.loo[5] == pytest.approx(stats.norm.logpdf(2.0, others.mean(), 1.2**0.5), abs=1e-3)
    np.testing.assert_array_equal(refitted.loo[:5], found.loo[:5])


def test_blocks_and_counts_stand_for_repeated_units(y):
    counts, values = np.arange(len(y)) % 3 + 1, normal_model(y)
    whole = replace(score(values.repeat(counts, axis=1)), at_estimate=-50).criteria()
    assert replace(
        score(iter(np.array_split(values, 7, axis=1)), counts), at_estimate=-50
    ).criteria() == pytest.approx(whole)


def test_memory_does_not_grow_with_the_units(y):
    block = normal_model(np.tile(y, 5), draws=1000)
    tracemalloc.start()
    score(block.copy() for _ in range(40))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15 * block.nbytes


def test_a_unit_that_ignores_the_parameters_is_reliable():
    found = score(np.full((1000, 1), -2.0))
    assert found.loo == pytest.approx(-2)
    assert not len(found.doubtful)


@pytest.mark.parametrize("values", [np.arange(16.0), -1e4 * np.arange(1000.0), np.arange(1000) // 990 * -3.0])
def test_a_tail_that_cannot_be_fitted_is_doubtful(values):
    found = score(values[:, None])
    assert np.isfinite(found.loo).all()
    assert list(found.doubtful) == [0]


@pytest.mark.parametrize("seed", range(12))
def test_stacking_finds_the_maximum(seed):
    rng = np.random.default_rng(seed)
    models, units = rng.integers(2, 12), rng.integers(1, 60)
    loo, counts = rng.normal(size=(models, units)) * 10 ** rng.uniform(-2, 3), rng.integers(1, 4, units)
    density = np.exp(loo - loo.max(axis=0))

    def loss(w):
        return -np.log(w @ density + 1e-300) @ counts

    constraint = {"type": "eq", "fun": lambda w: w.sum() - 1}
    right = optimize.minimize(
        loss, np.ones(models) / models, bounds=[(0, 1)] * models, constraints=constraint
    )
    found = stack(loo, counts)
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1)
    assert loss(found) <= loss(right.x / right.x.sum()) + 1e-6


def test_equal_models_share_their_weight(y):
    np.testing.assert_allclose(rank([score(normal_model(y))] * 2)["weight"], 0.5, atol=1e-5)


def test_ranking_tells_a_poor_model_from_a_close_one(y):
    models = [score(normal_model(y, sd)) for sd in (5, 1, 1.2)]
    found = rank(models)
    assert list(found["best"]) == [False, True, False]
    assert list(found["tied"]) == [False, True, True]
    excess = 2 * (models[1].loo - models[0].loo)
    assert found["loo_diff"][0] == pytest.approx(excess.sum())
    assert found["loo_diff_se"][0] == pytest.approx(np.sqrt(len(y)) * excess.std(ddof=1))


def test_a_model_that_is_not_eligible_cannot_win(y):
    found = rank([score(normal_model(y, sd)) for sd in (5, 1)], eligible=[True, False])
    assert list(found["best"]) == [True, False]
    assert list(found["weight"]) == [1, 0]
