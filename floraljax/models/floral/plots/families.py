"""Figures that set the copula families side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from floraljax.copulas.registry import DEPENDENT
from floraljax.errors import InputError, check_choice
from floraljax.models.floral.fit import FloralFit
from floraljax.models.floral.plots.scales import row_chart, row_text
from floraljax.models.floral.plots.selection import land_uses, one_land_use
from floraljax.plots import style
from floraljax.plots.parameters import Series, label_axis, series
from floraljax.plots.style import heading, not_too_many

BINS, MOST_ROWS = 160, 600


def family_look(name: str) -> dict[str, Any]:
    """A family's colour, alike in all figures. A survival family has its twin's, in a broken line."""
    if name == "independence":
        return {"color": style.BLACK, "linestyle": ":"}
    colour = style.colour(list(DEPENDENT).index(name.removeprefix("survival_")))
    return {"color": colour, "linestyle": "--" if name.startswith("survival_") else "-"}


def posteriors(
    fit: FloralFit,
    land_use: str | None = None,
    parameters: str | Sequence[str] | None = None,
    period: str | None = None,
) -> Figure:
    """Each parameter's posterior density, overlaid by family. A family that did not converge says so."""
    one = one_land_use(fit, land_use)
    by_panel: dict[str, list[tuple[FloralFit, Series]]] = {}
    if period is not None:
        check_choice("period", str(period), one.use.periods)
    for case, found in series(list(one.fit), parameters):
        if period is None or found.entry.labels.get("period") == str(period):
            by_panel.setdefault(found.entry.name, []).append((case, found))
    if not by_panel:
        raise InputError(f"None of these parameters has a value for the period {period!r}. Leave it out.")
    figure, grid = style.panels(len(not_too_many(list(by_panel))), size=(style.PANEL[0], 2.4))
    key: dict[str, Artist] = {}
    for axes, (name, members) in zip(grid, by_panel.items(), strict=True):
        key |= _overlay(axes, members)
        style.title(axes, heading(one.use.name, name))
    wide = max(map(len, key)) > 14
    style.legend(
        figure, [(line, label) for label, line in key.items()], min(len(grid), 2) * (2 if wide else 3)
    )
    return style.marked(figure, [one.converged])


def _overlay(axes: Axes, members: list[tuple[FloralFit, Series]]) -> dict[str, Artist]:
    """Smoothed histograms. They are reflected at the ends, so that a pile at a bound shows as one."""
    ends = np.array([np.quantile(found.draws, [0.001, 0.998]) for _, found in members])
    edges = np.histogram_bin_edges([ends.min(), ends.max()], BINS)
    key: dict[str, Artist] = {}
    for case, found in members:
        draws, step = found.draws.ravel(), edges[1] - edges[0]
        spread = np.ptp(np.quantile(draws, [0.25, 0.75]))
        density = gaussian_filter1d(
            np.histogram(draws, edges)[0] / len(draws), max(0.17 * spread / step, 0.5)
        )
        family = case.cases[0].label["family"]
        (line,) = axes.plot(edges[1:] - step / 2, density / step, linewidth=1.4, **family_look(family))
        key[family + " (not converged)" * (not case.converged)] = line
    axes.set(xlim=edges[[0, -1]], ylim=(0, None), yticks=[], ylabel="Density")
    label_axis(axes.xaxis, members[0][1])
    return key


def comparison(fit: FloralFit, land_use: str | None = None) -> Figure:
    """How much worse each family predicts a left-out site than the best does, with two standard errors."""
    found = land_uses(fit, land_use)
    not_too_many([case for one in found for case in one.fit.cases], MOST_ROWS)
    tables = [one.fit.compare().sort_values("loo_diff") for one in found]
    groups = [(heading(table["land_use"].iloc[0], most=24), list(table["family"])) for table in tables]
    figure, axes, heights = row_chart(groups)
    rows = [row for table in tables for row in table.itertuples()]
    axes.axvline(0, color=style.GREY, linewidth=0.8)
    for y, row in zip(heights, rows, strict=True):
        colour, reach = family_look(row.family)["color"], 2 * np.nan_to_num(row.loo_diff_se)
        if row.converged:
            axes.plot([row.loo_diff - reach, row.loo_diff + reach], [y, y], color=colour, linewidth=1.5)
            axes.plot(row.loo_diff, y, "o", color=colour, markerfacecolor=colour if row.tied else "white")
            row_text(axes, 1.03, y, f"{row.weight:.2f}")
        else:
            row_text(axes, 0.5, y, "NOT CONVERGED", color=style.RED, ha="center")
    row_text(axes, 1.03, 0, "weight", color=style.GREY)
    axes.set_xlabel("Excess LOO deviance ± 2 se\n(open: clearly worse)")
    return style.marked(figure, (one.converged for one in found))
