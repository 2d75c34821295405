"""A model outside the package gets all of it, for one line in the registry. Its posterior is known."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import floraljax as fj
from floraljax import registry
from tests.toy.model import Regression, powers

X = np.linspace(-1, 1, 30)
TABLE = pd.DataFrame({"x": X, "y": np.random.default_rng(0).normal(1 + 2 * X + 3 * X**2)})


@pytest.fixture(scope="module", autouse=True)
def registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(registry.MODELS, "toy", "tests.toy")
        yield


@pytest.fixture(scope="module")
def fit(registered):
    return fj.fit(Regression(TABLE), seed=1)


def exact(table, model):
    design = powers(table["x"], model)
    covariance = np.linalg.inv(design.T @ design + np.eye(design.shape[1]) / 4)
    return covariance @ design.T @ table["y"], covariance


def test_it_is_fitted(fit):
    mean, covariance = exact(TABLE, "parabola")
    found = fit.sel(model="parabola").summary()
    assert list(found["term"]) == ["one", "x", "x2"]
    assert list(found["mean"]) == pytest.approx(mean, abs=0.03)
    assert list(found["sd"]) == pytest.approx(np.diag(covariance) ** 0.5, rel=0.05)


def test_it_is_saved_and_loaded(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = fj.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    pd.testing.assert_frame_equal(loaded.compare(), fit.compare())


def test_it_is_compared_by_the_exact_leave_one_out_score(fit):
    def left_out(row, model):
        mean, covariance = exact(TABLE.drop(row), model)
        (x,) = powers(X[[row]], model)
        return stats.norm.logpdf(TABLE["y"][row], x @ mean, np.sqrt(1 + x @ covariance @ x))

    table = fit.compare()
    right = [-2 * sum(left_out(row, model) for row in TABLE.index) for model in table["model"]]
    assert list(table["loo"]) == pytest.approx(right, abs=0.5)
    assert list(table["best"]) == [False, True]


def test_it_has_a_report_and_figures(fit, tmp_path):
    fj.write_report(fit, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(words in page for words in ("Toy", "parabola", "x2", "Comparison"))
    assert [axes.get_title("left") for axes in fj.plots.traces(fit).axes] == [
        "beta[one]",
        "beta[x]",
        "beta[x2]",
    ]


def test_a_recovery_study_labels_each_coefficient(tmp_path):
    rivals = {"model": ["line", "parabola"]}
    study = fj.Study(kind="recovery", model="toy", replicates=20, truth={"model": "parabola"}, fit=rivals)
    results = fj.run_study(study, tmp_path)
    right = results.tables["performance"].query("model == 'parabola'")
    assert dict(zip(right["parameter"], right["truth"], strict=True)) == {
        "beta[one]": 1,
        "beta[x]": 2,
        "beta[x2]": 3,
    }
    assert (right["coverage"] >= 0.8).all()
    assert results.tables["selection"].query("is_true and criterion == 'loo'")["chosen"].item() > 0.9
    assert results.report().exists()


def test_a_calibration_study_passes(tmp_path):
    results = fj.run_study(fj.Study(kind="calibration", model="toy", replicates=60), tmp_path)
    table = results.tables["calibration"]
    assert set(table["parameter"]) == {"beta[one]", "beta[x]", "log_likelihood"}
    assert set(table["verdict"]) == {"calibrated"} and results.report().exists()


def test_a_sensitivity_study_sees_a_tight_prior(tmp_path):
    priors = {"beta": ["normal(0, 2)", "normal(0, 0.1)"]}
    results = fj.run_study(fj.Study(kind="sensitivity", data=Regression(TABLE), priors=priors), tmp_path)
    assert set(results.tables["conclusions"]["verdict"]) == {"moves"}
    assert results.tables["best_model"]["model"][0] == "parabola"
    assert len(results.tables["power_scaling"]) == 5 and results.report().exists()
