import numpy as np
import pytest
from scipy import signal

from floraljax.results.heidelberger import cramer_von_mises, heidelberger, spectrum_at_zero
from tests.references import reference

CODA = reference("heidel").set_index("chain")
CHAINS = reference("chains")


@pytest.mark.parametrize("name", CODA.index.drop("big_shift"))
def test_agrees_with_coda(name):
    found, right = heidelberger(CHAINS[name].to_numpy()), CODA.loc[name]
    assert found.stationary == right.stest
    assert found.precise == (right.htest == 1)
    if right.stest:
        assert found.start + 1 == right.start
        np.testing.assert_allclose(
            [found.pvalue, found.mean, found.halfwidth], right[["pvalue", "mean", "halfwidth"]], rtol=1e-8
        )


def test_the_jump_that_coda_passes_fails():
    found = heidelberger(CHAINS.big_shift.to_numpy())
    assert not found.stationary
    assert found.pvalue < 1e-12


def test_spectrum_agrees_with_coda():
    np.testing.assert_allclose(
        spectrum_at_zero(CHAINS[CODA.index].to_numpy().T), CODA.spectrum0_ar, rtol=1e-8
    )


def test_chains_tested_together_get_their_own_results():
    together = heidelberger(CHAINS.to_numpy().T.reshape(2, 4, -1))
    alone = [heidelberger(CHAINS[name].to_numpy()) for name in CHAINS]
    np.testing.assert_allclose(np.reshape(together, (6, 8)).T, np.array(alone, float))


def test_distribution_function_has_the_tabulated_points_and_never_falls():
    np.testing.assert_allclose(
        cramer_von_mises(np.array([0.34730, 0.46136, 0.74346])), [0.9, 0.95, 0.99], 1e-5
    )
    values = cramer_von_mises(np.geomspace(1e-6, 1e9, 500))
    assert (np.diff(values) > -1e-14).all()
    assert values[-1] == pytest.approx(1, abs=1e-14)


def test_sound_chains_rarely_fail():
    noise = np.random.default_rng(0).normal(size=(400, 1100))
    assert heidelberger(signal.lfilter([1], [1, -0.6], noise)[:, 100:]).stationary.mean() > 0.95


@pytest.mark.parametrize("length", [8, 9, 1001])
def test_a_constant_chain_fails_without_a_p_value(length):
    found = heidelberger(np.full((2, length), 0.1))
    assert not found.stationary.any()
    assert np.isnan(found.pvalue).all()
