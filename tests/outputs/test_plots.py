from io import BytesIO
from itertools import pairwise
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from floraljax import InputError, plots
from tests.outputs.known import failing, known_fit, survey

pytestmark = pytest.mark.filterwarnings("error")


def draw(name, fit, land_use):
    return plots.cover(fit) if name == "cover" else getattr(plots, name)(fit, land_use)


def texts(figure):
    """What a reader of the figure sees."""
    image = BytesIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(image, format="svg")
    return [node.text or "" for node in ElementTree.fromstring(image.getvalue()).findall(".//{*}text")]


@pytest.mark.parametrize("name", plots.__all__)
def test_labels_stay_text(sampled, names, name):
    settings = dict(mpl.rcParams)
    figure = draw(name, sampled, names[0])
    shown = " ".join(texts(figure))
    assert figure.canvas.manager is None, "pyplot would keep the figure alive"
    assert "<b>rape</b> $a^$ é" in shown and "NOT CONVERGED" not in shown
    assert dict(mpl.rcParams) == settings


@pytest.mark.parametrize("name", plots.__all__)
def test_a_failed_fit_is_marked(sampled, names, name):
    assert any("NOT CONVERGED" in text for text in texts(draw(name, failing(sampled), names[1])))


@pytest.mark.parametrize("which", [0, 1])
def test_the_data_fill_the_axis_at_high_cover_and_at_low(sampled, names, which):
    data = sampled.problem.land_uses[names[which]].midpoints[:, 0]
    for figure in (plots.fitted, plots.margin_check):
        low, high = figure(sampled, names[which]).axes[0].get_xlim()
        assert low <= data.min() and data.max() <= high < low + 3 * np.ptp(data)


def test_the_overview_keeps_low_and_high_cover_apart(sampled):
    figure = plots.cover(sampled)
    labels = sorted(figure.axes[0].get_xticklabels(), key=lambda label: label.get_position()[0])
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in labels]
    assert figure.axes[0].get_xscale() == "logit" and len(boxes) > 3
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_the_fitted_curve_is_the_beta_and_the_triangle_the_experts():
    experts = pd.DataFrame({"period": ["early"], "min_pct": 2, "best_pct": 4, "max_pct": 12})
    fit = known_fit(survey(mean=(0.05,)), mean=(0.05,), spread=0, experts=experts)
    curve, ticks, triangle = plots.fitted(fit).axes[0].lines
    assert curve.get_ydata() == pytest.approx(stats.beta.pdf(curve.get_xdata(), 2, 38))
    assert len(ticks.get_xdata()) == 64
    assert triangle.get_xydata() == pytest.approx(np.array([[0.02, 0], [0.04, 20], [0.04, 20], [0.12, 0]]))


def test_posteriors_are_densities_by_family(sampled, names):
    (axes,) = plots.posteriors(sampled, names[0], "cover_mean", "$early$").axes
    for line, family in zip(axes.lines, ["independence", "clayton"], strict=True):
        x, y = line.get_data()
        mean = sampled.sel(land_use=names[0], family=family).draws("cover_mean")[..., 0].mean()
        assert (np.trapezoid(y, x), np.average(x, weights=y)) == pytest.approx((1, mean), rel=0.01)


def test_cumulative_quantiles_end_at_the_posteriors(sampled, names):
    case = sampled.sel(land_use=names[0], family="clayton")
    ends = [
        line.get_ydata()[-1]
        for line in plots.cumulative_quantiles(case, parameters="tau_within").axes[0].lines
    ]
    assert ends == pytest.approx(np.quantile(case.draws("tau_within"), [0.5, 0.025, 0.975]))


def test_autocorrelation_is_that_of_the_draws(sampled, names):
    case = sampled.sel(land_use=names[0], family="clayton")
    corners = (
        plots.autocorrelation(case, parameters="tau_within").axes[0].collections[0].get_paths()[0].vertices
    )
    draws = case.draws("tau_within")
    lag_one = np.corrcoef(draws[:, 1:].ravel(), draws[:, :-1].ravel())[0, 1]
    assert corners[corners[:, 0] == 1.5, 1].max() == pytest.approx(lag_one, abs=0.01)


def test_the_tree_has_each_periods_tau():
    shown = texts(plots.tree(known_fit(survey(), taus=([0.6, 0.3], 0.1), tau_per_period=True)))
    assert [text for text in shown if "τ" in text] == ["τ = 0.60", "τ = 0.30", "τ = 0.10"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: plots.tree(fit), "land_use='ley'"),
        (lambda fit: plots.fitted(fit, "maize"), "Unknown land use with flowers"),
        (lambda fit: plots.fitted(fit, "rape", "late"), "Unknown period with flowers"),
        (lambda fit: plots.traces(fit, "rape", "tau_between"), "Unknown parameter"),
        (lambda fit: plots.cover(fit.summary()), "takes a fit"),
    ],
)
def test_bad_requests_are_refused(known, ask, message):
    with pytest.raises(InputError, match=message):
        ask(known)
