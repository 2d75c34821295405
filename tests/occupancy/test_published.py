"""Published results of flocker, Stan and JAGS on their own data."""

import pandas as pd
import pytest

import floraljax as fj

pytestmark = pytest.mark.slow

FLOCKER = dict.fromkeys(("b", "occ_Intercept", "Omega_Intercept"), "normal(0, 1000)")
FLOCKER |= dict.fromkeys(("Intercept", "sd"), "student_t(3, 0, 2.5)")
NAMES = ["occ_Intercept", "sd(occ_Intercept)", "Intercept", "sd(Intercept)", "Omega", "richness"]


def summary(folder, detections, **options):
    tables = {
        role: folder / f"{role}.csv" for role in ("sites", "visits") if (folder / f"{role}.csv").exists()
    }
    fit = fj.fit(fj.occupancy(folder / detections, **tables, **options), seed=1)
    assert fit.converged
    assert not fit.outcomes[0].stats["diverging"].any()
    assert not fit.pool_limited
    return fit.summary().set_index("parameter")


def assert_means_match(found, published, sds, tolerance):
    gaps = (found["mean"] - published).abs()[published.index] / sds
    print(f"largest gap: {gaps.max():.3f} sd, in {gaps.idxmax()}")  # noqa: T201
    assert (gaps[published.index] < tolerance).all(), gaps


@pytest.mark.parametrize(("priors", "tolerance"), [(FLOCKER, 0.2), ({}, 0.3)], ids=["flocker's", "default"])
def test_flocker_example(real_data, priors, tolerance):
    folder, detection = real_data / "flocker_vignette", "~ uc1 + ec1 + (1 + uc1 + ec1 | ff_species)"
    found = summary(folder, "detections.csv", detection=detection, augment=100, priors=priors)
    published = pd.read_csv(folder / "published.csv", index_col="parameter")
    assert len(published) == 12
    assert_means_match(found, published["mean"], published["sd"], tolerance)
    assert found.loc["richness", "mean"] == pytest.approx(28.44, abs=tolerance * found.loc["richness", "sd"])


def test_butterflies(real_data):
    priors = dict.fromkeys(("Intercept", "occ_Intercept", "sd"), "cauchy(0, 2.5)") | {
        "Omega": "beta(2, 2)",
        "cor": "lkj(2)",
    }
    formulas = dict.fromkeys(("occupancy", "detection"), "~ (1 | id | species)")
    found = summary(real_data / "butterflies", "detections.csv", augment=50 - 28, priors=priors, **formulas)
    published = pd.Series(
        [1.24, 1.04, -1.88, 1.20, 0.56, 28.5, 0.70], [*NAMES, "cor(Intercept,occ_Intercept)"]
    )
    assert_means_match(found, published, found["sd"], 0.25)


def test_swiss_birds(real_data):
    priors = dict.fromkeys(("Intercept", "occ_Intercept"), f"normal(0, {1000**0.5})") | {
        "sd": "uniform(0, 5)"
    }
    found = summary(real_data / "birds_mhb", "sightings.csv", augment=295 - 145, priors=priors)
    assert_means_match(found, pd.Series([-2.52, 2.61, 0.64, 1.33, 0.56, 165], NAMES), found["sd"], 0.25)
