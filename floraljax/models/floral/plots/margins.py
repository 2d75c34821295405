"""Figures of cover: the estimates, the fitted Beta distributions, and the posteriors by family."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from floraljax.models.floral.answers.estimate import Estimate
from floraljax.models.floral.answers.tables import new_visit
from floraljax.models.floral.answers.wording import cover_text
from floraljax.models.floral.fit import FloralFit
from floraljax.models.floral.plots.scales import cover_axis, inside, row_chart, row_text
from floraljax.models.floral.plots.selection import land_uses, places
from floraljax.models.floral.prior_choice import Judgment
from floraljax.plots import style
from floraljax.plots.style import heading, not_too_many
from floraljax.results.summary import describe

MOST_ROWS, MOST_TICKS, CURVES = 600, 300, 500
# The experts' range may stretch the axis to this many times what the data need, and no further.
STRETCH = 2.5
ARROWHEAD: dict[str, Any] = {"color": style.SKY, "ms": 7, "mew": 0, "clip_on": False, "in_layout": False}


def cover(fit: FloralFit) -> Figure:
    """Mean cover by land use and period, with its 95% interval, and the cover that a new site may have."""
    found = land_uses(fit, flowerless=True)
    rows = not_too_many([(one, period) for one in found for period in one.periods], MOST_ROWS)
    groups = [
        (
            heading(one.use.name, "" if one.converged else "NOT CONVERGED"),
            [heading(p, most=16) for p in one.periods],
        )
        for one in found
    ]
    figure, axes, heights = row_chart(groups, width=4.3, extra=0.9)
    flowering = np.array([period not in one.use.flowerless for one, period in rows])
    shown = [row for row, has_flowers in zip(rows, flowering, strict=True) if has_flowers]
    mean, lower, upper = np.transpose([describe(one.cover(period))[2:] for one, period in shown])
    least, most = np.transpose([new_visit(one, period)[3:5] for one, period in shown])
    # A J-shaped Beta reaches down through many decades, which would squeeze the means together.
    cover_axis(axes.xaxis, max(least.min(), lower.min() / 10), min(most.max(), 1 - (1 - upper.max()) / 10))
    y = heights[flowering]
    site = axes.hlines(y, inside(axes, least), inside(axes, most), color=style.SKY, linewidth=7, alpha=0.35)
    interval = axes.hlines(y, inside(axes, lower), inside(axes, upper), color=style.BLUE, linewidth=2)
    axes.plot(mean, y, "o", color=style.BLUE, markersize=5)
    for ends, marker in ((least, "<"), (most, ">")):
        cut = inside(axes, ends) != ends
        axes.plot(inside(axes, ends)[cut], y[cut], marker, **ARROWHEAD)
    for row, value in zip(y, mean, strict=True):
        row_text(axes, 1.02, row, cover_text(value))
    for row, (one, period) in zip(heights, rows, strict=True):
        if period in one.use.flowerless:
            at_most = cover_text(describe(one.cover(period))[-1])
            row_text(axes, 0.01, row, f"no flowers seen (0% to {at_most})", color=style.GREY)
    axes.set_xlabel("Floral cover" + " (logit scale)" * (axes.get_xscale() == "logit"))
    style.legend(figure, [(interval, "mean, with 95% interval"), (site, "95% of visits to new sites")])
    return style.marked(figure, (one.converged for one in found))


def fitted(fit: FloralFit, land_use: str | None = None, period: str | None = None) -> Figure:
    """The fitted Beta density with its 95% band, the data as ticks, and the experts' triangle if any."""
    chosen = places(fit, land_use, period)
    figure, grid = style.panels(len(chosen))
    key: dict[str, Artist] = {}
    for axes, (one, name) in zip(grid, chosen, strict=True):
        key |= _fitted_panel(axes, one, name, fit.problem.prior_choice.judgments.get((one.use.name, name)))
    style.legend(
        figure,
        [(artist, label) for label, artist in key.items()],
        2 if len(key) == 4 and len(grid) == 1 else 4,
    )
    return style.marked(figure, (one.converged for one, _ in chosen))


def _fitted_panel(axes: Axes, one: Estimate, period: str, judgment: Judgment | None) -> dict[str, Artist]:
    shapes = one.margin(period).shapes
    a, b = (shape[np.linspace(0, len(shape) - 1, CURVES, dtype=int), None].astype(float) for shape in shapes)
    index = one.use.periods.index(period)
    seen = one.use.observed[:, index]
    data = np.sort(one.use.midpoints[:, index][seen])
    low, high = _range(special.betaincinv(np.median(a), np.median(b), [0.005, 0.995]), data, judgment)
    # Points crowd at both ends, where a density may rise without bound.
    x = low + (high - low) * (1 - np.cos(np.linspace(0, np.pi, 122)[1:-1])) / 2
    curves = np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))
    lower, middle, upper = np.quantile(curves, [0.025, 0.5, 0.975], axis=0)
    top = 1.08 * upper[np.abs(x - (low + high) / 2) < 0.488 * (high - low)].max()
    key: dict[str, Artist] = {"fitted Beta": axes.plot(x, middle.clip(0, 2 * top), color=style.BLUE)[0]}
    band = lower.clip(0, 2 * top), upper.clip(0, 2 * top)
    key["95% band"] = axes.fill_between(x, *band, color=style.SKY, alpha=0.4, linewidth=0)
    classes = one.use.kinds["class"] > 0
    key["class middles" if classes else "visits"] = _ticks(axes, data, top, counted=classes)
    if judgment is not None:
        key["experts"], peak = _experts(axes, judgment, top)
        top = max(top, min(1.08 * peak, 2 * top))
    axes.set(
        xlim=(low - 0.01 * (high - low), high + 0.01 * (high - low)),
        ylim=(-(0.2 if classes else 0.1) * top, top),
        yticks=[],
    )
    axes.set(xlabel="Floral cover", ylabel="Density")
    style.as_percent(axes.xaxis)
    style.title(axes, heading(one.use.name, period))
    return key


def _range(bulk: np.ndarray, data: np.ndarray, judgment: Judgment | None) -> tuple[float, float]:
    low, high = min(bulk[0], data[0]), max(bulk[1], data[-1])
    if judgment is not None:
        room = (STRETCH - 1) * (high - low)
        low, high = np.clip(judgment.low, low - room, low), np.clip(judgment.high, high, high + room)
    margin = max(0.06 * (high - low), 1e-9)
    return max(low - margin, 0.0), min(high + margin, 1.0)


def _ticks(axes: Axes, data: np.ndarray, top: float, counted: bool) -> Artist:
    """Sorted `data`, thinned evenly. The ticks of a class lie on one another, so they get a count."""
    shown = data[np.linspace(0, len(data) - 1, min(len(data), MOST_TICKS)).round().astype(int)]
    values, counts = np.unique(data, return_counts=True)
    apart = np.diff(values).min(initial=1) > 0.025 * np.ptp(values)
    for value, count in zip(values, counts, strict=True) if counted and apart else ():
        axes.text(value, -0.11 * top, f"{count:,}", ha="center", va="top", fontsize=style.FONT_SIZE - 2)
    look = {"color": style.INK, "markersize": 7, "markeredgewidth": 0.7, "alpha": 0.7}
    return axes.plot(shown, np.full(len(shown), -0.05 * top), "|", **look)[0]  # type: ignore[arg-type]


def _experts(axes: Axes, judgment: Judgment, top: float) -> tuple[Artist, float]:
    """A triangle, or a box if they gave no best guess. It may run off the axis, so words go with it."""
    low, high, best = judgment
    peak = min((1 if best is None else 2) / max(high - low, 1e-12), 4 * top)
    corners = [low, low, high, high] if best is None else [low, best, best, high]
    words = f"experts: {100 * low:g} to {100 * high:g}%" + ("" if best is None else f", best {100 * best:g}%")
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
    axes.text(0.5, 0.99, words, transform=axes.transAxes, ha="center", va="top", fontsize=8, bbox=backing)
    return axes.plot(corners, [0, peak, peak, 0], "--", color=style.RED, linewidth=1.3)[0], peak
