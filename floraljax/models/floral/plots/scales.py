"""Axes for cover, which may be 0.2% or 95%, and for long lists of labelled rows."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, NullLocator
from scipy.special import expit, logit

from floraljax.plots.style import FAINT, FONT_SIZE, INK, PANEL, as_percent, panels, round_ticks

# A range of odds wider than this gets a logit scale. No axis goes nearer than NEAREST to 0 or 1.
WIDE, NEAREST = 30.0, 1e-7
ROW_HEIGHT = 0.19


def cover_axis(axis: Axis, low: float, high: float, characters: int = 45) -> None:
    """Show cover from `low` to `high`, on a logit scale if a plain one would lose the small values.

    The axis is as long as so many `characters` of its labels.
    """
    ends = logit(np.clip([low, high], NEAREST, 1 - NEAREST))
    span, name = ends[1] - ends[0], "x" if isinstance(axis, XAxis) else "y"
    limits = expit(ends + max(0.05 * span, 0.01) * np.array([-1, 1]))
    if span > np.log(WIDE):
        axis.axes.set(**{f"{name}scale": "logit"})
        axis.set_major_locator(FixedLocator(_logit_ticks(limits, characters)))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(round_ticks(min(characters // 8, 5)))
    axis.axes.set(**{f"{name}lim": limits})
    as_percent(axis)


def _logit_ticks(limits: np.ndarray, characters: int) -> list[float]:
    """Round values, the roundest first, each where its label has room."""
    decades = 10.0 ** np.arange(-1, -8, -1)
    low, high = logit(limits)
    small = [*decades[1::2], *decades[::2], *(3 * decades[1:] if high - low < np.log(1000) else ())]
    taken: dict[float, tuple[float, float]] = {}
    for tick in [0.5, *(tick for value in small for tick in (value, 1 - value))]:
        position, half = characters * (logit(tick) - low) / (high - low), (len(f"{100 * tick:.6g}") + 2) / 2
        if 0 <= position <= characters and all(
            abs(position - at) > half + other for at, other in taken.values()
        ):
            taken[tick] = position, half
    return sorted(taken)


def clip_to_axis(axes: Axes, cover: np.ndarray) -> np.ndarray:
    """`cover` clipped to the x limits, since a logit scale has no place for 0 or 1."""
    return np.clip(cover, *axes.get_xlim())


def row_chart(
    groups: Sequence[tuple[str, Sequence[str]]], width: float = PANEL[0], extra: float = 0.8
) -> tuple[Figure, Axes, np.ndarray]:
    """A panel with a row for each label, under its group's heading, and the rows' heights on its y axis.

    Text must have been made `literal`. `extra` inches are for what lies above and below the rows.
    """
    count = sum(len(labels) + 1 for _, labels in groups)
    figure, (axes,) = panels(size=(width, ROW_HEIGHT * count + extra))
    axes.set(ylim=(count - 0.3, -0.6), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color=FAINT, linewidth=0.6)
    axes.set_axisbelow(True)
    heights: list[int] = []
    for number, (name, labels) in enumerate(groups):
        top = len(heights) + number
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        row_text(axes, 0, top, name, fontweight="bold", bbox=backing, in_layout=False)
        for row, label in enumerate(labels, top + 1):
            row_text(axes, -0.02, row, label, ha="right")
            heights.append(row)
    return figure, axes, np.array(heights)


def row_text(axes: Axes, across: float, row: float, text: str, **options: object) -> None:
    """Text on a row, at a share of the way `across` the panel."""
    defaults = {
        "va": "center",
        "fontsize": FONT_SIZE - 1,
        "color": INK,
        "transform": axes.get_yaxis_transform(),
    }
    axes.text(across, row, text, **(defaults | options))  # type: ignore[arg-type]
