"""The simulator against the model's own definition."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import floraljax as fj

FORMULAS = {"occupancy": "~ elev + (1 | p | species)", "detection": "~ wind + (1 + wind | p | species)"}


def test_occupancy_and_detection_follow_the_truth():
    truth = {"occ_Intercept": 0.5, "occ_elev": -1.0, "Intercept": -1.0, "wind": 0.7}
    made = fj.simulate_occupancy(1, 8000, 2, occupancy="~ elev", detection="~ wind", truth=truth)
    table = made.detections.merge(made.sites.assign(z=made.occupied[:, 0])).merge(made.visits)
    assert not table.detected[~table.z].any()
    there = table[table.z]
    for y, x, a, b in (made.occupied[:, 0], made.sites.elev, 0.5, -1), (there.detected, there.wind, -1, 0.7):
        p = expit(a + b * x)
        for weight in 1, x:
            assert abs(np.sum((y - p) * weight)) < 3.5 * np.sqrt(np.sum(p * (1 - p) * weight**2))


def test_effects_have_the_stated_covariance():
    truth = {"sd(wind)": 0.3, "sd(occ_Intercept)": 2.0, "cor(Intercept,occ_Intercept)": 0.6}
    effects = fj.simulate_occupancy(5000, 3, 2, truth=truth, **FORMULAS).effects["species"][:, 0]
    np.testing.assert_allclose(effects.std(axis=1), [1, 0.3, 2], rtol=0.04)
    np.testing.assert_allclose(np.corrcoef(effects)[np.tril_indices(3, -1)], [0, 0.6, 0], atol=0.05)


def test_truths_can_be_drawn_from_the_priors():
    priors = {"sd": "uniform(1, 2)", "wind": "normal(3, 1)", "Omega": "beta(2, 5)"}
    made = [
        fj.simulate_occupancy(1, 3, 2, truth="prior", pool=20, priors=priors, seed=n, **FORMULAS)
        for n in range(80)
    ]
    truths = pd.DataFrame([one.truth for one in made])
    laws = {"sd(wind)": stats.uniform(1, 1), "wind": stats.norm(3, 1), "Omega": stats.beta(2, 5)}
    assert all(stats.kstest(truths[name], law.cdf).pvalue > 0.01 for name, law in laws.items())
    assert (truths.richness - 20 * truths.Omega).mean() == pytest.approx(0, abs=0.7)


def test_replicates_of_a_design_share_one_program_and_the_summary_names():
    made = [fj.simulate_occupancy(12, 10, 3, pool=24, seed=seed, **FORMULAS) for seed in range(4)]
    cases = [one.problem().cases[0] for one in made]
    assert len({len(one.problem().survey.species) for one in made}) > 1
    assert len({(case.model, str(jax.tree.map(np.shape, case.data))) for case in cases}) == 1
    assert [one.name for one in cases[0].variables if one.summarised] == list(made[0].truth)


def test_its_tables_read_back_as_the_same_survey():
    visits = pd.DataFrame({"site": list("aabbbc"), "visit": [1, 3, 1, 2, 3, 2], "observer": list("xyxyyx")})
    formulas = {"occupancy": "~ elev", "detection": "~ wind + (1 | observer)"}
    made, again = (fj.simulate_occupancy(9, visits=visits, seed=5, **formulas) for _ in range(2))
    pd.testing.assert_frame_equal(made.detections, again.detections)
    survey = fj.occupancy(made.detections, sites=made.sites, visits=made.visits, **formulas).survey
    np.testing.assert_array_equal(survey.detections, made.problem().survey.detections)
    np.testing.assert_array_equal(survey.covariates["wind"], made.survey.covariates["wind"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sites": 0}, "sites must be a whole number"),
        ({"species": 2.5}, "species must be a whole number"),
        ({"sites": 10**9}, "more than the limit"),
        ({"truth": {"sd(wind)": -1}}, "from 0 to inf"),
        ({"truth": {"wnd": 1}}, "Did you mean 'wind'"),
        ({"truth": "priors"}, "truth must be"),
        ({"truth": {"cor(Intercept,wind)": 0.9, "cor(wind,occ_Intercept)": 0.9}}, "these correlations"),
        ({"detection": "~ (1 | observer)"}, "'observer', which is in none of the tables"),
    ],
)
def test_faults_are_named(options, message):
    with pytest.raises(fj.InputError, match=message):
        fj.simulate_occupancy(**FORMULAS | options)
