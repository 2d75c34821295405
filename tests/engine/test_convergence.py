import numpy as np
import pytest
from arviz_stats.base import array_stats

from floraljax.results import convergence
from floraljax.results.summary import describe


def series(chains, length):
    """Independent, sticky, antithetic, tied, binary, shifted and unequally spread chains."""
    rng = np.random.default_rng(length)
    noise = rng.normal(size=(chains, length, 7))
    for step in range(1, length):
        noise[:, step, 1:3] += [0.95, -0.6] * noise[:, step - 1, 1:3]
    noise[..., 3] = noise[..., 1].round()
    noise[..., 4] = noise[..., 4] > 1
    noise[0, :, 5] += 2
    noise[0, :, 6] *= 4
    return noise


@pytest.mark.parametrize(("chains", "length"), [(2, 8), (4, 101), (16, 256), (3, 5000)])
def test_checks_are_those_of_arviz(chains, length):
    draws = series(chains, length)
    axes = {"chain_axis": 0, "draw_axis": 1}
    right = [
        array_stats.rhat(draws, **axes),
        array_stats.ess(draws, method="bulk", **axes),
        array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes),
    ]
    np.testing.assert_allclose(convergence.checks(draws), right, rtol=1e-9)


def test_rule_needs_every_series_to_pass():
    found = convergence.checks(series(4, 1000))
    passed = [convergence.meets_rule([found[:, index]]) for index in range(7)]
    assert passed == [True, False, True, False, True, False, False]


def test_constant_series_is_excused_only_beside_one_that_moved():
    constant, moving = convergence.checks(np.full((4, 500), 0.1)), convergence.checks(series(4, 500)[..., 0])
    assert convergence.meets_rule([constant, moving])
    assert not convergence.meets_rule([constant])


def test_chains_stuck_apart_or_with_a_nan_fail():
    moving = series(4, 500)[..., 0]
    stuck = np.arange(4.0)[:, None].repeat(500, axis=1)
    holed = np.where(np.arange(500) == 7, np.nan, moving)
    for bad in (stuck, holed):
        assert not convergence.meets_rule([convergence.checks(moving), convergence.checks(bad)])


def test_description_is_numpys():
    draws = series(1, 333)[0]
    right = [draws.mean(0), draws.std(0, ddof=1), *np.quantile(draws, [0.5, 0.025, 0.975], axis=0)]
    np.testing.assert_allclose(describe(draws), right, atol=1e-12)
