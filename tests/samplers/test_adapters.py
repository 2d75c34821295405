from functools import partial

import blackjax
import numpy as np
import pytest
from numpyro import infer

import floraljax as fj
from floraljax import engine
from tests.samplers.targets import assert_right, toy

slow = partial(pytest.param, marks=pytest.mark.slow)


def random_walk(density, step_size, metric):
    return blackjax.additive_step_random_walk.normal_random_walk(density, step_size * metric)


@pytest.mark.parametrize(
    "sampler",
    [
        pytest.param(fj.BlackJAXKernel(blackjax.dynamic_hmc, target=0.95), id="blackjax-dynamic-hmc"),
        pytest.param(fj.NumPyroKernel(infer.BarkerMH), id="numpyro-barker"),
        slow(fj.BlackJAXKernel(random_walk, target=0.3), id="blackjax-random-walk"),
        slow(fj.NumPyroKernel(partial(infer.NUTS, max_tree_depth=6), target=0.9), id="numpyro-nuts"),
    ],
)
def test_a_foreign_kernel_is_tuned_and_right(sampler):
    case = toy("correlated", mean=(1, -1), sd=(0.05, 0.5), rho=0.9)
    (outcome,) = engine.sample([case], sampler, seed=1)
    assert outcome.converged
    assert_right(case, outcome)
    assert outcome.stats["acceptance"].mean() == pytest.approx(sampler.target, abs=0.08)


def test_a_foreign_kernel_reports_its_divergences():
    sampler = fj.BlackJAXKernel(blackjax.dynamic_hmc, target=0.95)
    case = toy("walled", wall=0, beyond=np.nan)
    (outcome,) = engine.sample([case], sampler, effort={"max_draws": 500})
    assert outcome.stats["diverging"].any()
    assert not outcome.converged
