import jax
import numpy as np
import pytest
from scipy import special, stats

from floraljax import InputError
from floraljax.priors import Parameter, ParameterTable, parse

pytestmark = pytest.mark.usefixtures("x64")


def weighted(table, positions):
    values, log_density = jax.vmap(table.transform.constrain)(positions)
    return np.asarray(values), special.softmax(np.asarray(log_density))


@pytest.mark.parametrize(
    ("text", "right", "lower", "upper"),
    [
        ("normal(10, 30)", stats.norm(10, 30), 0, np.inf),
        ("normal(0, 100)", stats.norm(0, 100), 0, 1),
        ("normal(0.3, 0.001)", stats.norm(0.3, 0.001), 0, 1),
        ("beta(2, 2)", stats.beta(2, 2), 0, 1 / 3),
        ("half_cauchy(1)", stats.halfcauchy(), 0, 1),
        ("gamma(2, 0.1)", stats.gamma(2, scale=10), 2, 1e8),
        ("uniform(0, 1)", stats.uniform(), 0.2, 0.5),
    ],
)
def test_a_cut_prior_is_the_truncated_distribution(text, right, lower, upper):
    table = ParameterTable.of([Parameter("x", parse(text), lower=lower, upper=upper)])
    positions = np.linspace(-30, 30, 6001)[:, None]
    values, weights = weighted(table, positions)
    assert lower < values.min() and values.max() < upper
    ends = max(lower, right.ppf(1e-12)), min(upper, right.isf(1e-12))
    assert weights @ values[:, 0] == pytest.approx(
        right.expect(lb=ends[0], ub=ends[1], conditional=True), 1e-6
    )
    assert table.position(values[2700:3300]) == pytest.approx(positions[2700:3300], abs=1e-7)
    assert np.isfinite(
        jax.vmap(jax.grad(lambda z: table.transform.constrain(z)[1]))(positions[2400:3600])
    ).all()


def test_a_parameter_below_another_has_the_prior_that_rejection_gives():
    rows = [
        Parameter("high", parse("uniform(0, 1)"), "only", 0, 1),
        Parameter("low", parse("uniform(0.2, 0.6)"), None, 0, 1, below="high"),
    ]
    table, rng = ParameterTable.of(rows), np.random.default_rng(0)
    grid = np.stack(np.meshgrid(*[np.linspace(-12, 7, 400)] * 2), axis=-1).reshape(-1, 2)
    values, weights = weighted(table, grid)
    pairs = rng.uniform([0, 0.2], [1, 0.6], (1_000_000, 2))
    right = pairs[pairs[:, 1] < pairs[:, 0]].mean(0)
    assert weights @ values == pytest.approx(right, abs=1e-3)
    drawn = np.array([table.draw(rng) for _ in range(1000)])
    assert drawn.mean(0) == pytest.approx(right, abs=0.02)
    assert weighted(table, table.position(drawn))[0] == pytest.approx(drawn)


def test_values_are_named_and_like_priors_share_a_run():
    rows = [Parameter("mean", parse(f"normal({n}, 1)"), label) for n, label in enumerate("ab")]
    table = ParameterTable.of([*rows, Parameter("sd", parse("exponential(2)"), lower=0)])
    values = np.asarray(table.transform.constrain(np.zeros(3))[0])
    named = table.transform.named(values)
    assert (list(named["mean"]), named["sd"], len(table.transform.runs)) == ([0, 1], 0.5, 2)
    assert list(table.values(named)) == list(values)


def test_a_prior_outside_its_range_is_refused():
    with pytest.raises(InputError, match="outside the range of sd"):
        ParameterTable.of([Parameter("sd", parse("uniform(-2, -1)"), lower=0)])
