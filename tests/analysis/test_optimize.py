from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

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


@pytest.mark.slow
def test_maximum_likelihood_of_betas_is_scipys():
    survey = fj.simulate("independence", cover_mean=(0.02, 0.3), concentration=(30, 8))
    optimum = fj.optimize(fj.floral_cover(survey, "independence"), "mle")
    rows, total = optimum.summary().set_index(["parameter", "period"]), 0
    for period, cover in (survey.cover_pct / 100).groupby(survey.period):
        a, b, *_ = stats.beta.fit(cover, floc=0, fscale=1)
        found = rows.estimate["cover_mean", period], rows.estimate["concentration", period]
        assert found == pytest.approx((a / (a + b), a + b), rel=1e-5)
        total += stats.beta.logpdf(cover, a, b).sum()
    assert optimum.maxima().aic[0] == pytest.approx(8 - 2 * total)


@pytest.mark.slow
def test_an_estimate_at_the_end_of_its_range_is_flagged():
    inside = fj.simulate("clayton", tau_within=0.5, land_use="inside")
    # Late cover that falls as early cover rises takes tau_between to zero.
    cover = inside.cover_pct.to_numpy().reshape(-1, 2, 2)
    early, late = cover[:, 0].sum(axis=1).argsort(), (-cover[:, 1].sum(axis=1)).argsort()
    opposed = np.stack([cover[early, 0], cover[late, 1]], axis=1).ravel()
    survey = pd.concat([inside, inside.assign(land_use="opposed", cover_pct=opposed)])
    optimum = fj.optimize(fj.floral_cover(survey, "clayton"), "mle")
    between = optimum.summary().query("parameter == 'tau_between'").set_index("land_use")
    assert optimum.converged
    assert list(between.on_boundary) == [False, True]
    assert between.lower["inside"] < 0.25 < between.upper["inside"]
    assert between.estimate["opposed"] < 1e-4
    lacking = optimum.summary().query("lower.isna() and parameter != 'cover_mode'")
    assert lacking[["land_use", "parameter"]].to_numpy().tolist() == [["opposed", "tau_between"]]
