"""A methods paragraph that says what this fit did, for a user to adapt."""

from collections.abc import Iterable, Iterator

from floraljax import samplers
from floraljax.copulas.registry import copula_of
from floraljax.margins import MARGINS
from floraljax.models.floral.answers.wording import joined
from floraljax.models.floral.report.scope import Scope
from floraljax.models.floral.report.tables import priors
from floraljax.report.page import Block
from floraljax.results.convergence import RULE
from floraljax.tables import counted

PARAMETERS = {
    "cover_mean": "mean cover",
    "cover_mode": "the mode",
    "concentration": "the concentration",
    "tau_within": "tau within periods",
    "tau_between": "tau between periods",
    "tau_ratio": "the ratio of tau between periods to tau within",
}


def methods(scope: Scope) -> list[Block]:
    return [
        " ".join([*_model(scope), *_intervals(scope), *_priors(scope), *_sampling(scope), *_weighing(scope)])
    ]


def _span(values: Iterable[int]) -> str:
    ordered = sorted(values)
    return " to ".join(dict.fromkeys([f"{ordered[0]:,}", f"{ordered[-1]:,}"]))


def _model(scope: Scope) -> Iterator[str]:
    fit, settings = scope.whole, scope.whole.problem.settings
    margin = MARGINS[settings.margin]
    described = joined(f"its {row.name.removeprefix('cover_')}" for row in margin.parameters)
    yield (
        "We modelled floral cover in each land use separately, following Baey, Sahlin, Clough and Smith "
        f"(2017). Cover in each period followed a {margin.title} distribution, described by {described}."
    )
    names = dict.fromkeys(case.label["family"] for case in fit.cases)
    copulas = [copula_of(name) for name in names if name != "independence"]
    if not copulas or all(use.max_visits == 1 for use in fit.land_uses if use.periods):
        yield "All visits were taken as independent."
        return
    kinds = joined(dict.fromkeys(copula.kind for copula in copulas), "or")
    yield (
        f"Sites were independent, and visits to a site were joined by a {kinds}, with one "
        f"Kendall's tau {'for each period' if settings.tau_per_period else 'within periods'} and another, no "
        "larger, between periods, wherever the design had such pairs of visits."
    )
    noun = "families" if len(copulas) > 1 else "family"
    also = ", and a model with independent visits" if "independence" in names else ""
    yield f"We fitted the {joined(copula.title for copula in copulas)} {noun}{also}."


def _intervals(scope: Scope) -> Iterator[str]:
    uses = scope.whole.land_uses
    words = {
        "zero": "zeros (as cover below a detection limit)",
        "full": "values of 100% (as cover above a ceiling)",
        "below": "values given as less than a bound",
        "class": "cover classes",
    }
    if kinds := [text for kind, text in words.items() if any(use.kinds[kind] for use in uses if use.periods)]:
        yield f"We entered {joined(kinds)} in the likelihood as intervals."
    if any(use.kinds["missing"] for use in uses):
        yield "Sites with missing visits were kept."
    if any(use.flowerless for use in uses):
        yield (
            "A period in which every visit to a land use was zero was left out of the model, and given a "
            "mid-p interval for the share of places with flowers."
        )


def _priors(scope: Scope) -> Iterator[str]:
    parts, settings = [], scope.whole.problem.settings
    for parameter, rows in priors(scope).groupby("parameter", sort=False):
        texts = list(rows["prior"][rows["source"] != "experts"].unique())
        kinds = ["as tabulated"] if len(texts) > 3 else texts
        if (rows["source"] == "experts").any():
            kinds.append("set from the experts' judgment")
        parts.append(f"{' or '.join(kinds)} for {PARAMETERS.get(parameter, parameter)}")
    yield f"Priors were {joined(parts)}."
    if settings.triangle:
        yield "The taus' prior was weighted by tau within periods, to be uniform on their triangle."
    if settings.prior_only:
        yield "The survey's values were ignored, so the results describe the prior."


def _sampling(scope: Scope) -> Iterator[str]:
    fit, settings = scope.whole, scope.whole.settings
    chains, draws = zip(*(outcome.stats["diverging"].shape for outcome in fit.outcomes), strict=True)
    versions, warmup = settings["versions"], _span(outcome.warmup for outcome in fit.outcomes)
    yield (
        f"We sampled with floraljax {versions['floraljax']} on JAX {versions['jax']} (seed "
        f"{settings['seed']}), using {samplers.title(settings['sampler'])}: "
        f"{_span(chains)} chains, each with {warmup} warm-up steps and {_span(draws)} draws."
    )
    if fallbacks := fit.used_fallback:
        fallback = samplers.title(settings["spare"])
        yield f"For {counted(len(fallbacks), 'fit')} on which that did not converge, we used {fallback}."
    if failed := fit.unconverged:
        yield f"Of {counted(len(fit), 'fit')}, {len(failed):,} did not meet our rule for convergence: {RULE}."
    else:
        yield f"Every fit had {RULE}."


def _weighing(scope: Scope) -> Iterator[str]:
    if scope.compared:
        yield (
            "We compared families by leave-one-site-out cross-validation with Pareto-smoothed importance "
            "sampling (Vehtari, Gelman and Gabry 2017), and averaged those that converged by their "
            "stacking weights (Yao, Vehtari, Simpson and Gelman 2018)."
        )
    if scope.compared and not scope.whole.problem.settings.by_mode:
        yield (
            "Mean cover was the mean of a Dirichlet-process posterior (Ferguson 1973), with places as the "
            "replicates and that average as its base measure, centred on the survey's own mean and scaled "
            "to the precision of a t interval. Contrasts were paired by place."
        )
    if scope.checked:
        yield (
            "We checked the model against surveys simulated from the posterior, on the distribution "
            "of cover, the share of zeros and, where sites had several visits, Kendall's tau."
        )
    yield "We report posterior medians, with equal-tailed 95% credible intervals."
