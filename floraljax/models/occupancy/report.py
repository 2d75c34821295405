"""The report of a fitted community."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from floraljax.models.occupancy import plots
from floraljax.models.occupancy.answers.checks import EXTREME
from floraljax.report.page import Block, Bullets, Code, Gallery, Page, Picture, Section, Table, number

if TYPE_CHECKING:
    from floraljax.models.occupancy.fit import OccupancyFit

MOST_FIGURES = 8
HEADERS = {
    "parameter": "Parameter",
    "mean": "Mean",
    "sd": "SD",
    "lower": "2.5%",
    "upper": "97.5%",
    "rhat": "R-hat",
}
HEADERS |= {"ess_bulk": "Bulk ESS", "ess_tail": "Tail ESS", "statistic": "Statistic", "observed": "Observed"}


def page(fit: OccupancyFit) -> Page:
    survey, diagnosis = fit.problem.survey, fit.diagnose().iloc[0]
    species = len(survey.species)
    single = species == 1 and fit.headline is None
    return Page(
        title="Occupancy" if single else "Community occupancy",
        subtitle=f"{species:,} species, {len(survey.sites):,} sites, {survey.trials.sum():,} visits",
        answer=list(_answer(fit)),
        doubts=fit.cautions,
        details=[
            _parameters(fit),
            *_responses(fit),
            _species(fit),
            *([] if single else [_sites(fit)]),
            _checks(fit),
            Section(
                "Convergence",
                [
                    diagnosis["verdict"],
                    Picture.of(plots.traces(fit), "The chains of the slowest parameters."),
                ],
                folded=fit.converged,
            ),
        ],
        methods=list(_methods(fit)),
        warning=""
        if fit.converged
        else f"{diagnosis['verdict']} Do not use these results. {diagnosis['advice']}",
    )


def _answer(fit: OccupancyFit) -> Iterator[Block]:
    yield fit.answer
    yield from fit.explanations
    pictures = []
    if fit.headline is not None:
        pictures.append(
            Picture.of(plots.richness(fit), "How many species there are, counting those never seen.")
        )
    if len(fit.problem.survey.species) > 1:
        caption = "Species expected in a number of sites like those surveyed, with 95% bands."
        pictures.append(Picture.of(plots.accumulation(fit), caption))
    yield from [Gallery(pictures)] if pictures else []


def _parameters(fit: OccupancyFit) -> Section:
    table = fit.summary().drop(columns="median").rename(columns=HEADERS)
    caption = (
        "Effects are on the logit scale. Those that start with occ_ act on occupancy, and the others on "
        "detection. sd and cor describe how species, or the levels of a named group, differ."
    )
    return Section("Parameters", [Table.of(table, caption, {"R-hat": "{:.3f}".format})])


def _responses(fit: OccupancyFit) -> list[Section]:
    pairs = [(name, part) for part in ("occupancy", "detection") for name in plots.covariates(fit, part)]
    pictures = [
        Picture.of(plots.response(fit, name, part), f"{part.capitalize()} against {name}.")
        for name, part in pairs[:MOST_FIGURES]
    ]
    held = "Other covariates are held at their median or commonest level. Bands hold 95%."
    return [Section("Covariates", [held, Gallery(pictures)])] if pictures else []


def _species(fit: OccupancyFit) -> Section:
    table = fit.species_effects()
    cells = table.assign(
        cell=[f"{number(r.mean)} ({number(r.lower)} to {number(r.upper)})" for r in table.itertuples()]
    )
    columns = {
        "mean_occupancy": "Occupancy",
        "mean_detection": "Detection per visit",
        "sites_occupied": "Sites occupied",
    }
    wide = cells.pivot(index="species", columns="parameter", values="cell").loc[
        list(fit.problem.survey.species), list(columns)
    ]
    wide = wide.rename(columns=columns).assign(
        **{"Sites with a detection": (fit.problem.survey.site_detections > 0).sum(axis=0)}
    )
    listed = Table.of(wide.rename_axis("Species").reset_index(), "Means, with 95% intervals.")
    if len(wide) == 1:
        return Section("Species", [listed])
    slopes = [
        name
        for name in dict.fromkeys(table["parameter"])
        if name not in (*columns, "Intercept", "occ_Intercept")
    ]
    captions = {
        "mean_occupancy": "Occupancy by species",
        "mean_detection": "Detection of a species that is present",
    }
    shown = [
        Picture.of(
            plots.species(fit, name),
            f"{captions.get(name, f'{name} by species')}: medians and 95% intervals.",
        )
        for name in [*captions, *slopes][:MOST_FIGURES]
    ]
    more = (
        [Section("Each species' response to covariates", [Gallery(shown[2:])], folded=True)]
        if shown[2:]
        else []
    )
    return Section("Species", [Gallery(shown[:2]), *more, Section("Table of species", [listed], folded=True)])


def _sites(fit: OccupancyFit) -> Section:
    table = fit.site_richness().drop(columns="median").rename(columns=HEADERS | {"site": "Site"})
    picture = Picture.of(
        plots.site_richness(fit), "Species at each site, given its detections, with 95% intervals."
    )
    return Section("Sites", [picture, Section("Table of sites", [Table.of(table)], folded=True)])


def _checks(fit: OccupancyFit) -> Section:
    table = fit.predictive_checks().drop(columns=["sd", "median"])
    table = table.rename(columns=HEADERS | {"mean": "Expected", "p_value": "Share above", "fits": "Fits"})
    caption = (
        "The survey beside surveys simulated from the fit, with the same species, sites and visits. To allow "
        f"for their number, a check fails only if the share above is within {EXTREME:g} of 0 or 1."
    )
    loo = fit.loo().iloc[0]
    trust = (
        f"Pareto k is too high to trust for {loo['high_pareto_k']:,} of the {loo['units']:,} units."
        if loo["high_pareto_k"]
        else f"Pareto k is low enough for all {loo['units']:,} units."
    )
    score = (
        f"Leave-one-out score: {loo['loo']:,.1f} (standard error {loo['loo_se']:,.1f}; smaller is better), "
        f"with {loo['p_loo']:,.1f} effective parameters. The unit left out is {loo['left_out']}. {trust}"
    )
    return Section("Fit to the data", [Table.of(table, caption), score])


def _methods(fit: OccupancyFit) -> Iterator[Block]:
    problem, outcome, settings = fit.problem, fit.outcomes[0], fit.settings
    yield (
        "A species occupies each site with probability psi, and if so is detected on each visit with "
        "probability p (MacKenzie et al. 2002). Sites do not change between visits, and no detection is "
        "false. The logits follow these formulas, with normal group effects:"
    )
    yield Code("\n".join(f"{part} {problem.formulas[part].text}" for part in ("occupancy", "detection")))
    if problem.survey.notes:
        yield Bullets(list(problem.survey.notes))
    if problem.augmented:
        yield (
            f"{problem.pool:,} pseudo-species with no detections were added to the "
            f"{len(problem.survey.species):,} known. Each species belongs to the region with probability "
            "Omega (Dorazio and Royle 2005). Richness counts those that do, and assumes that unseen species "
            "come from the same distribution as those seen."
        )
    caption = (
        "A standardised prior applies to a column once it is centred and scaled, so units do not matter."
    )
    yield Table.of(fit.priors().rename(columns=str.capitalize), caption)
    chains, draws = outcome.stats["diverging"].shape
    yield Bullets(
        [
            f"Sampler: {settings['sampler']}, {chains} chains of {draws:,} draws after {outcome.warmup:,} of "
            "warm-up, "
            f"seed {settings['seed']}.",
            "Versions: "
            + ", ".join(f"{name} {version}" for name, version in settings["versions"].items())
            + ".",
        ]
    )
