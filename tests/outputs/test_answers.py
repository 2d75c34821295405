import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from floraljax import InputError
from tests.outputs.known import failing, known_fit, survey


def row(table, **labels):
    (found,) = table.loc[
        np.all([table[name] == value for name, value in labels.items()], axis=0)
    ].itertuples()
    return found


def test_a_new_site_follows_the_mixture_of_betas(known):
    mean = known.sel(land_use="meadow").draws("cover_mean")[..., 0].ravel()
    betas = stats.beta(40 * mean, 40 * (1 - mean))
    found = row(known.predict(above=0.1), land_use="meadow", period="early")
    ends = [optimize.brentq(lambda x, p=p: betas.cdf(x).mean() - p, 0, 1) for p in (0.025, 0.5, 0.975)]
    assert [found.lower, found.median, found.upper] == pytest.approx(ends, rel=0.04)
    assert found.p_above == pytest.approx(betas.sf(0.1).mean())
    assert found.sd == pytest.approx(np.sqrt(np.mean(betas.var() + mean**2) - mean.mean() ** 2))


def test_no_flowers_is_zero_and_no_survey_is_no_row(known):
    table = known.predict().set_index(["land_use", "period"])
    bare = table.loc[[("ley", "late"), ("maize", "early"), ("maize", "late")]]
    assert (bare["median"] == 0).all() and (bare["sd"] > 0).all()
    assert ("rape", "late") not in table.index


def test_shapes_are_the_betas(known):
    found = row(known.shapes(), land_use="rape")
    median = np.median(known.sel(land_use="rape").draws("cover_mean"))
    assert (found.a, found.b) == pytest.approx((40 * median, 40 * (1 - median)))
    assert (found.shape, found.p_peaked) == ("peaked", 1)
    assert row(known.shapes(), land_use="meadow", period="late").shape == "falls from 0%"


def test_periods_are_contrasted_draw_by_draw(sampled, names):
    case = sampled.sel(land_use=names[1], family="clayton")
    first, second = case.draws("cover_mean").reshape(-1, 2).T
    (found,) = case.contrasts().itertuples()
    assert (found.period, found.versus) == sampled.problem.survey.periods
    assert [found.lower, found.upper] == pytest.approx(np.quantile(first - second, [0.025, 0.975]))
    assert (found.ratio, found.p_higher) == pytest.approx(
        (np.median(first / second), np.mean(first > second))
    )


def test_land_uses_are_contrasted_as_independent(known):
    ley, meadow = (known.sel(land_use=name).draws("cover_mean")[..., 0].ravel() for name in ("ley", "meadow"))
    found = row(known.contrasts("land_use"), land_use="ley", versus="meadow", period="early")
    assert found.mean == pytest.approx(ley.mean() - meadow.mean())
    assert found.sd == pytest.approx(np.hypot(ley.std(), meadow.std()), rel=0.06)
    assert found.p_higher == pytest.approx(np.mean(ley[:, None] > meadow), abs=0.03)


def test_contrasts_with_one_land_use_and_with_no_flowers(known):
    table = known.contrasts("land_use", versus="maize")
    assert set(table["versus"]) == {"maize"} and table["ratio"].isna().all()
    assert list(table["p_higher"].round(1)) == [1, 1, 1, 0.5, 1]


def test_answers_average_the_families_as_averaged_does(sampled):
    averaged = sampled.averaged().query("parameter == 'cover_mean'")
    assert list(sampled.predict()["mean"]) == pytest.approx(list(averaged["mean"]))


def test_an_answer_does_not_depend_on_the_other_land_uses(known):
    alone, together = known.sel(land_use="rape").predict(), known.predict().query("land_use == 'rape'")
    pd.testing.assert_frame_equal(alone, together.reset_index(drop=True))


def test_new_sites_have_each_periods_margin_and_tau():
    fit = known_fit(
        survey(), "gumbel", taus=([0.6, 0.3], 0.1), mean=(0.05, 0.5), spread=0, tau_per_period=True
    )
    wide = fit.new_sites(4000).pivot(index="site", columns=["period", "visit"], values="cover")
    taus = wide.corr(method="kendall").to_numpy()
    assert [taus[0, 1], taus[2, 3], taus[0, 3]] == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert stats.kstest(wide["early", 2], stats.beta(2, 38).cdf).pvalue > 0.001
    assert stats.kstest(wide["late", 1], stats.beta(20, 20).cdf).pvalue > 0.001


@pytest.mark.parametrize("answer", ["predict", "shapes", "contrasts", "new_sites", "checks"])
def test_a_failed_fit_is_marked(known, answer):
    table = getattr(failing(known, land_use="meadow"), answer)()
    assert list(table["converged"]) == list(table["land_use"] != "meadow")


def test_a_failed_family_is_left_out_of_the_average(sampled):
    pd.testing.assert_frame_equal(
        failing(sampled, family="clayton").shapes(), sampled.sel(family="independence").shapes()
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(above=5), "proportion"),
        (lambda fit: fit.contrasts("periods"), "Did you mean 'period'"),
        (lambda fit: fit.contrasts("land_use", versus="medow"), "Did you mean 'meadow'"),
        (lambda fit: fit.new_sites(10**9), "sites must be"),
        (lambda fit: fit.checks(surveys=3), "surveys must be"),
        (lambda fit: fit.checks(seed=0.5), "whole number"),
    ],
)
def test_bad_requests_are_refused(known, ask, message):
    with pytest.raises(InputError, match=message):
        ask(known)
