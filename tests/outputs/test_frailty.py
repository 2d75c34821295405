"""The NumPy sampler against the nested copula's distribution function, written out in mpmath."""

import mpmath as mp
import numpy as np
import pytest

from floraljax import copulas
from floraljax.analysis.floral.frailty import FRAILTIES, draw_uniforms
from floraljax.copulas.registry import DEPENDENT

GENERATORS = {
    "clayton": (lambda t, a: (1 + t) ** (-1 / a), lambda u, a: u**-a - 1),
    "gumbel": (lambda t, a: mp.exp(-(t ** (1 / a))), lambda u, a: (-mp.log(u)) ** a),
    "frank": (
        lambda t, a: -mp.log(1 + mp.expm1(-a) * mp.exp(-t)) / a,
        lambda u, a: -mp.log(mp.expm1(-a * u) / mp.expm1(-a)),
    ),
    "joe": (lambda t, a: 1 - (1 - mp.exp(-t)) ** (1 / a), lambda u, a: -mp.log(1 - (1 - u) ** a)),
    "amh": (lambda t, a: (1 - a) / (mp.exp(t) - a), lambda u, a: mp.log((1 - a * (1 - u)) / u)),
}
# As shares of the family's range: each period's tau_within, and tau_between.
TAUS = [(0.5, 0.3, 0.2), (0.95, 0.9, 0.85), (0.9, 0.02, 0.012), (0.4, 0.4, 0.4), (0.03, 0.01, 0.005)]
CORNERS = [(0.5,) * 4, (0.1, 0.1, 1, 1), (1, 1, 0.3, 0.3), (0.9, 1, 0.9, 1), (0.2, 1, 1, 0.2), (0.97,) * 4]


def cdf(family, corner, thetas):
    psi, phi = GENERATORS[family]
    with mp.workdps(120):
        u, (first, second, outer) = map(mp.mpf, corner), map(mp.mpf, thetas)
        inner = [psi(phi(next(u), theta) + phi(next(u), theta), theta) for theta in (first, second)]
        return float(psi(sum(phi(value, outer) for value in inner), outer))


def draw(family, taus, sites, seed=0):
    within, between = np.tile(taus[:2], (sites, 1)), np.full(sites, taus[2])
    return draw_uniforms(np.random.default_rng(seed), copulas.get(family), (2, 2), within, between)


def test_every_family_has_a_frailty():
    assert set(FRAILTIES) == set(DEPENDENT.values())


@pytest.mark.parametrize("sites", [20_000, pytest.param(300_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", DEPENDENT)
def test_draws_follow_the_nested_copula(family, sites, x64):
    every = np.array(TAUS) * copulas.get(family).max_tau
    for taus, thetas in zip(every, np.asarray(copulas.tau_to_theta(family, every)), strict=True):
        u = draw(family, taus, sites)
        for corner in [*CORNERS, (0.02, 1, 1, 1), (1, 1, 1, 0.98)]:
            exact = cdf(family, corner, thetas.tolist())
            assert abs((u <= corner).all(1).mean() - exact) < 4 * np.sqrt(exact * (1 - exact) / sites)


def test_a_survival_family_is_the_reflection():
    assert np.array_equal(draw("survival_joe", TAUS[0], 50), 1 - draw("joe", TAUS[0], 50))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", DEPENDENT)
@pytest.mark.parametrize("taus", [(0, 0, 0), (1, 1, 1), (1, 1e-9, 0)])
def test_the_ends_of_the_range_give_uniform_margins(family, taus):
    u = draw(family, np.array(taus) * copulas.get(family).max_tau, 2000)
    assert np.abs(np.sort(u, axis=0) - np.linspace(0, 1, 2000)[:, None]).max() < 0.05
