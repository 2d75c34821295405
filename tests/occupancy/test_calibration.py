"""Simulation-based calibration (Talts et al. 2018), and other checks that need many fits or long ones."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import floraljax as fj
from floraljax import engine, samplers
from floraljax.errors import PriorWarning
from floraljax.models.occupancy.problem import Occupancy
from floraljax.report import write_report

pytestmark = pytest.mark.slow

REPLICATES, POOL, KEPT = 200, 16, 39
PRIORS = dict.fromkeys(("Intercept", "occ_Intercept"), "normal(-1, 0.8)")
PRIORS |= {"b": "normal(0, 0.7)", "sd": "half_normal(1)", "cor": "lkj(2)", "Omega": "beta(6, 4)"}
DESIGN = {
    "sites": 12,
    "visits": 3,
    "occupancy": "~ elev + (1 | p | species)",
    "detection": "~ wind + (1 + wind | p | species)",
    "priors": PRIORS,
}


def test_true_values_rank_uniformly_among_their_posterior_draws():
    made = [
        fj.simulate_occupancy(truth="prior", pool=POOL, seed=seed, **DESIGN) for seed in range(REPLICATES)
    ]
    made = [one for one in made if one.survey.detections.any()]  # Choosing on the data alone keeps the ranks.
    cases = [replace(one.problem().cases[0], label={"replicate": str(n)}) for n, one in enumerate(made)]
    assert len({case.model for case in cases}) == 1
    effort = {"chains": 2, "warmup": 150, "draws": 200, "max_draws": 200}
    outcomes = engine.sample(cases, samplers.resolve("nuts"), effort=effort)
    random, kept, ranks = np.random.default_rng(0), np.arange(KEPT) * 10, []
    for one, outcome in zip(made, outcomes, strict=True):
        gaps = {name: outcome.draws[name].ravel()[kept] - true for name, true in one.truth.items()}
        first = np.argmax(one.survey.detections.any(axis=0))
        gaps["an effect"] = (
            outcome.draws["r_species"][:, :, 0, 0].ravel()[kept] - one.effects["species"][0, 0, first]
        )
        ranks.append(
            {name: (gap < 0).sum() + random.integers((gap == 0).sum() + 1) for name, gap in gaps.items()}
        )
    shares = (pd.DataFrame(ranks) + random.random((len(ranks), len(ranks[0])))) / (KEPT + 1)
    # The first test sees bias, and the second intervals that are too wide or too narrow.
    p = pd.concat(
        [part.apply(lambda s: stats.kstest(s, "uniform").pvalue) for part in (shares, abs(2 * shares - 1))]
    )
    print(f"{len(made)} replicates, {len(p)} tests, least p {p.min():.4f}")  # noqa: T201
    assert p.min() > 0.01 / len(p), p


@pytest.fixture(scope="module")
def elusive():
    """A community of which about a third is never seen."""
    return fj.simulate_occupancy(45, 15, 2, truth={"Intercept": -1.5, "occ_Intercept": -1.0}, seed=3)


def test_too_few_slots_grow_until_they_match_the_whole_pool(elusive):
    problem = elusive.problem(augment=300, priors={"Omega": "beta(12, 76)"})
    known = len(problem.survey.species)
    whole, few = (
        Occupancy(problem.survey, problem.formulas, problem.priors, 300, known + n, True) for n in (300, 24)
    )
    fits = [fj.fit(one, seed=1, draws=1000) for one in (whole, few)]
    assert 24 < fits[1].problem.pseudo < 300
    first, second = (fit.summary().set_index("parameter") for fit in fits)
    error = np.hypot(*(table["sd"] / np.sqrt(table["ess_bulk"]) for table in (first, second)))
    assert (abs(first["mean"] - second["mean"]) < 4 * error).all()


def test_a_pool_that_limits_richness_is_flagged(elusive):
    with pytest.warns(PriorWarning, match="THE POOL LIMITS"):
        fit = fj.fit(elusive.problem(augment=4), seed=1)
    assert fit.pool_limited
    assert any(note.startswith("THE POOL LIMITS RICHNESS") for note in fit.notes)


@pytest.mark.filterwarnings("ignore::floraljax.errors.ConvergenceWarning")
def test_auto_says_when_the_data_do_not_bound_richness():
    once_each = pd.DataFrame({"site": range(12), "visit": 1, "species": list("abcdefghijkl")})
    problem = fj.occupancy(once_each, sites=once_each[["site"]], visits=3, identical_species=True)
    with pytest.warns(PriorWarning, match="NOT BOUNDED"):
        fit = fj.fit(problem, seed=1, max_draws=500)
    assert fit.problem.pool >= 300
    assert any(note.startswith("RICHNESS IS NOT BOUNDED") for note in fit.notes)


@pytest.mark.parametrize("sampler", samplers.SAMPLERS)
def test_every_sampler_finds_the_single_season_posterior(sampler):
    counts = np.array([0] * 18 + [1] * 9 + [2] * 8 + [3] * 5)
    table = pd.DataFrame({"site": range(40), "detections": counts, "visits": 4})
    found = fj.fit(fj.occupancy(table), sampler, seed=1).summary().set_index("parameter")
    eta, a = np.meshgrid(*[np.linspace(-12, 12, 601)] * 2)
    p, psi = stats.logistic.cdf(eta), stats.logistic.cdf(a)
    weight = stats.norm.pdf(eta, 0, 2.5) * stats.norm.pdf(a, 0, 2.5)
    for count, sites in enumerate(np.bincount(counts)):
        weight *= (psi * stats.binom.pmf(count, 4, p) + (1 - psi) * (count == 0)) ** sites
    exact = [np.average(value, weights=weight) for value in (eta, a)]
    assert (abs(found["mean"] - exact) < 4 * found["sd"] / np.sqrt(found["ess_bulk"])).all()


def test_one_species_and_a_community_with_traits_have_reports(tmp_path):
    sites = pd.DataFrame({"site": range(40), "soil": ["peat", "clay", "sand", "$x"] * 10})
    traits = pd.DataFrame({"species": list("abcdefgh"), "mass": np.linspace(-1, 1, 8)})
    for species, formula, truth in (
        (1, "~ soil", {}),
        (traits, "~ mass * soil + (1 | species)", {"occ_mass": 1.5}),
    ):
        made = fj.simulate_occupancy(species, sites, 4, occupancy=formula, truth=truth)
        fit = fj.fit(made.problem(), seed=1)
        found = fit.summary().set_index("parameter")
        assert (abs(found["mean"] - pd.Series(made.truth)[found.index]) < 3.5 * found["sd"]).all()
        write_report(fit, tmp_path / "report.html", overwrite=True)
        assert fit.answer in (tmp_path / "report.html").read_text()
