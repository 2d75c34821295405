"""In JAX's default float32, against float64, which `test_reference` holds against mpmath."""

import jax
import numpy as np
import pytest
from scipy import special

from floraljax import copulas
from tests.references import error


@pytest.mark.parametrize("family", ["clayton", "gumbel", "frank", "survival_joe", "amh"])
def test_log_density_is_right_to_a_thousandth(family):
    rng = np.random.default_rng(0)
    u = special.expit(
        rng.normal(0, 4, (300, 1)) + rng.normal(0, 1, (300, 4)) * 10 ** rng.uniform(-2, 0, (300, 1))
    )
    u[:4] = [
        [1e-50, 2e-50, 0.1, 0.2],
        1 - 1e-10 * np.arange(1, 5),
        1e-10 * np.arange(1, 5),
        [0.3, np.nan, 0.5, 0.6],
    ]
    for taus in (
        np.array([[1e-9, 1e-10], [1e-5, 1e-6], [0.5, 0.2], [0.98, 0.9]]) * copulas.get(family).max_tau
    ):
        found = copulas.logpdf(family, u, (2, 2), *taus)
        with jax.enable_x64(True):
            right = copulas.logpdf(family, u, (2, 2), *taus)
        assert found.dtype == np.float32
        assert error(found, right).max() < 1e-3
