"""Figures of a fitted community."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from floraljax.errors import InputError, check_choice
from floraljax.plots import style
from floraljax.regression.formula import Factor

if TYPE_CHECKING:
    from floraljax.models.occupancy.fit import OccupancyFit

MOST_NAMED = 60
CURVE_POINTS = 40

__all__ = ["accumulation", "covariates", "response", "richness", "site_richness", "species", "traces"]


def richness(fit: OccupancyFit) -> Figure:
    """The posterior of the number of species at the surveyed sites and in the region."""
    if fit.headline is None:
        raise InputError("This fit has no pseudo-species, so richness is the species listed. Set augment.")
    figure, (axes,) = style.panels()
    known, key = int(fit.problem.survey.detections.any(axis=0).sum()), list[tuple[Artist, str]]()
    width = 1 + int(np.quantile(fit.draws("richness"), 0.995) - known) // 40
    edges = np.arange(known - 0.5, max(np.quantile(fit.draws("richness"), 0.998), known + 4) + width, width)
    for name, label in ("richness", "In the region"), ("richness_surveyed", "At the surveyed sites"):
        shares = np.histogram(fit.draws(name), edges)[0] / fit.draws(name).size
        leads = name == fit.headline
        colour, alpha = (style.BLUE, 0.6) if leads else (style.ORANGE, 1)
        key.append(
            (axes.stairs(shares, edges, fill=leads, color=colour, alpha=alpha, lw=1.5 * (not leads)), label)
        )
    key.append((axes.axvline(known, color=style.INK, lw=1, ls=":"), "Detected"))
    axes.set(xlabel="Species", ylabel="Probability")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    style.legend(figure, key)
    return style.marked(figure, [fit.converged])


def accumulation(fit: OccupancyFit) -> Figure:
    """Species against the number of sites, with 95% bands."""
    figure, (axes,) = style.panels()
    table, key = fit.accumulation(), []
    for curve, label, colour in ("occupying", "Present", style.BLUE), ("detected", "Detected", style.ORANGE):
        rows = table[table["curve"] == curve]
        key.append((_band(axes, rows["sites"], rows, colour), label))
    key.append((axes.plot(rows["sites"], rows["observed"], ".", color=style.INK, ms=3)[0], "This survey"))
    axes.set(xlabel="Sites", ylabel="Species", xlim=(0, None), ylim=(0, None))
    style.legend(figure, key)
    return style.marked(figure, [fit.converged])


def species(fit: OccupancyFit, parameter: str = "mean_occupancy") -> Figure:
    """One of `species_effects` for each species, in order, with 95% intervals."""
    table = fit.species_effects()
    check_choice("parameter", parameter, dict.fromkeys(table["parameter"]))
    rows = table[table["parameter"] == parameter].sort_values("median")
    named, places = len(rows) <= MOST_NAMED, np.arange(len(rows))
    figure, (axes,) = style.panels(size=(style.PANEL[0], 0.8 + 0.125 * max(len(rows), 4) if named else 4))
    axes.hlines(places, rows["lower"], rows["upper"], color=style.SKY, lw=1.5 if named else 0.8)
    axes.plot(rows["median"], places, "o", color=style.BLUE, ms=3 if named else 1.5)
    axes.set_yticks(*((places, [style.literal(name, 24) for name in rows["species"]]) if named else ([],)))
    axes.tick_params(axis="y", length=0, labelsize=style.FONT_SIZE - 2)
    labels = {"mean_occupancy": "Occupancy, mean over sites", "mean_detection": "Detection, mean over visits"}
    axes.set(xlabel=labels.get(parameter, style.literal(parameter)), ylim=(-1, len(rows)))
    axes.set_ylabel("" if named else f"{len(rows)} species, in order")
    if parameter in labels:
        axes.set_xlim(0, 1)
        style.as_percent(axes.xaxis)
    elif parameter != "sites_occupied":
        axes.axvline(0, color=style.GREY, lw=0.7, zorder=0)
    return style.marked(figure, [fit.converged])


def site_richness(fit: OccupancyFit) -> Figure:
    """Each site's estimated number of species, beside the number detected there."""
    figure, (axes,) = style.panels()
    rows = fit.site_richness().sort_values(["observed", "mean"])
    places, dense = np.arange(len(rows)), len(rows) > 500
    axes.vlines(places, rows["lower"], rows["upper"], color=style.SKY, lw=0.8, rasterized=dense)
    estimated = axes.plot(places, rows["mean"], ".", color=style.BLUE, ms=3, rasterized=dense)[0]
    observed = axes.step(places, rows["observed"], where="mid", color=style.INK, lw=1)[0]
    axes.set(
        xlabel=f"{len(rows):,} sites, in order of species detected",
        ylabel="Species",
        xticks=[],
        ylim=(0, None),
    )
    style.legend(figure, [(estimated, "Present"), (observed, "Detected")])
    return style.marked(figure, [fit.converged])


def response(fit: OccupancyFit, covariate: str, part: str = "occupancy") -> Figure:
    """Each species' probability along one covariate, with the others at their median or commonest level."""
    check_choice("covariate", covariate, covariates(fit, part))
    survey = fit.problem.survey
    known = (survey.site_frame() if part == "occupancy" else survey.visit_frame()).covariates
    along = known[covariate]
    x = np.array(along.levels) if isinstance(along, Factor) else _grid(along)
    held = {name: _typical(known[name]) for name in covariates(fit, part)}
    new = pd.DataFrame(held | {covariate: x})
    each = fit.predict(new, part=part, group_effects=False)["mean"].to_numpy().reshape(len(x), -1)
    mean = fit.predict(new, "community", part=part, group_effects=False).query(f"quantity == 'mean_{part}'")
    figure, (axes,) = style.panels()
    if isinstance(along, Factor):
        axes.set_xticks(
            np.arange(len(x)), [style.literal(level, 12) for level in x], rotation=90 * (len(x) > 4)
        )
        x = np.arange(len(x))
    thin = axes.plot(x, each, color=style.GREY, lw=0.5, alpha=0.45, rasterized=each.shape[1] > MOST_NAMED)[0]
    band = _band(axes, x, mean, style.BLUE)
    axes.set(xlabel=style.literal(covariate), ylabel=part.capitalize(), ylim=(0, 1))
    style.as_percent(axes.yaxis)
    if each.shape[1] > 1:
        style.legend(figure, [(thin, "Each species"), (band, "Mean over the community")])
    return style.marked(figure, [fit.converged])


def covariates(fit: OccupancyFit, part: str) -> list[str]:
    """The site and visit covariates in the terms of one formula."""
    check_choice("part", part, fit.problem.formulas)
    names = (name for variable in fit.problem.formulas[part].expressions for name, _ in variable.columns)
    return [name for name in dict.fromkeys(names) if name in (*fit.problem.survey.covariates, "site")]


def traces(fit: OccupancyFit, most: int = 6) -> Figure:
    """The chains of the parameters with the fewest effective draws."""
    names = fit.summary().nsmallest(most, "ess_bulk")["parameter"]
    figure, grid = style.panels(len(names), size=(style.PANEL[0], 1.4), sharex=True)
    for axes, name in zip(grid, names, strict=True):
        axes.plot(fit.draws(name)[: len(style.PALETTE)].T, lw=0.4, alpha=0.7, rasterized=True)
        style.title(axes, style.literal(name))
    return style.marked(figure, [fit.converged])


def _grid(values: np.ndarray) -> np.ndarray:
    """Values that occur, so that a term such as factor(x) or log(x) holds at each."""
    distinct = np.unique(values)
    return np.unique(
        distinct[np.searchsorted(distinct, np.linspace(distinct[0], distinct[-1], CURVE_POINTS))]
    )


def _typical(values: np.ndarray | Factor) -> object:
    if isinstance(values, Factor):
        return values.levels[np.bincount(values.codes).argmax()]
    return np.sort(values)[len(values) // 2]


def _band(axes: Axes, x: np.ndarray, rows: pd.DataFrame, colour: str) -> Artist:
    axes.fill_between(x, rows["lower"], rows["upper"], color=colour, alpha=0.25, lw=0, zorder=3)
    return axes.plot(x, rows["mean"], color=colour, lw=1.8, zorder=3)[0]
