from types import SimpleNamespace

import numpy as np
import pytest

import floraljax as fj
from floraljax.contracts import Case
from tests.samplers.targets import Toy, toy


def problem(*cases):
    return SimpleNamespace(cases=cases)


def test_mode_and_curvature_are_those_of_the_closed_form():
    case = toy("far and narrow", mean=(4, -3), sd=(0.01, 2), rho=0.95, shape=25)
    optimum = fj.optimize(problem(case))
    rows, (peak,) = optimum.summary(), optimum.peaks
    assert optimum.converged
    assert not peak.on_boundary
    np.testing.assert_allclose(rows.estimate, [4, -3, 0], atol=1e-5)
    np.testing.assert_allclose(peak.covariance, [[1e-4, 0.019, 0], [0.019, 4, 0], [0, 0, 0.04]], 1e-4, 1e-9)
    np.testing.assert_allclose(rows.sd, [0.01, 2, 0.2], rtol=0.05)
    np.testing.assert_allclose(rows.upper - rows.estimate, 1.96 * rows.sd, rtol=0.06)
    assert optimum.maxima().log_density[0] == pytest.approx(-25)


@pytest.mark.parametrize("wall", [np.inf, -0.5], ids=["nowhere finite", "rising into a wall"])
def test_a_case_without_a_maximum_is_marked_and_spoils_no_other(wall):
    rows = fj.optimize(problem(toy("bad", mean=(-2, 0), wall=wall, beyond=np.nan), toy("good"))).summary()
    assert list(rows.converged) == [False] * 3 + [True] * 3
    assert list(rows.lower.isna()) == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((problem(toy("plain")), "map"), "Choose from: mode, mle"),
        ((problem(toy("plain")), "mle"), "no maximum likelihood"),
        ((problem(Case({}, Toy(dim=3000), None, None, [])),), "up to 200 parameters"),
        (("visits.csv",), "takes a problem"),
    ],
)
def test_mistakes_are_explained(arguments, message):
    with pytest.raises(fj.InputError, match=message):
        fj.optimize(*arguments)
