"""A self-contained page that gives the answer, then doubts, then details, then methods.

A page is made of blocks: a string is a paragraph, and the others are the classes below. All their text is
escaped, so labels need no care. The page has no script and fetches nothing.
"""

from __future__ import annotations

import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context

from floraljax.files import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Block = str | PageTable | Picture | Gallery | Bullets | Code | Section

MOST_ROWS = 200
PIXELS_PER_INCH = 100


def number(value: Any) -> str:
    """A cell as text: three significant digits, yes or no, and nothing for what is missing."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.isna(value):
        return ""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if isinstance(value, float | np.floating):
        is_whole = not value or 99.95 <= abs(float(value)) < 1e9
        return f"{value:z,.0f}" if is_whole else f"{value:#.3g}"
    return str(value)


@dataclass(frozen=True)
class PageTable:
    """`numeric` columns are set flush right, and `flagged` rows in the colour of a warning."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    caption: str = ""
    numeric: Sequence[bool] = ()
    flagged: Sequence[bool] = ()
    left_out: int = 0

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        caption: str = "",
        formats: Mapping[str, Callable[[Any], str]] | None = None,
        most: int = MOST_ROWS,
    ) -> PageTable:
        """The first `most` rows. Where a `converged` column is false, the row is flagged and says so."""
        shown = frame.head(most)
        failed = [not passed for passed in shown.get("converged", [])]
        shown = shown.drop(columns="converged", errors="ignore")
        if any(failed):
            shown = shown.assign(Warning=np.where(failed, "NOT CONVERGED", ""))
        columns = [
            ["" if pd.isna(cell) else (formats or {}).get(name, number)(cell) for cell in shown[name]]
            for name in shown
        ]
        numeric = [shown[name].dtype.kind in "iuf" for name in shown]
        rows = list(zip(*columns, strict=True))
        return cls(list(map(str, shown)), rows, caption, numeric, failed, len(frame) - len(shown))


@dataclass(frozen=True)
class Picture:
    """A figure as SVG. Give dense marks `rasterized=True`, to keep the page small."""

    source: str
    width: int
    height: int
    caption: str

    @classmethod
    def of(cls, figure: Figure, caption: str) -> Picture:
        image = BytesIO()
        # The browser sets the text, and has glyphs that matplotlib's font lacks. The salt fixes the ids.
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "floraljax"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(image, format="svg", dpi=2 * PIXELS_PER_INCH, metadata={"Date": None})
        width, height = (round(inches * PIXELS_PER_INCH) for inches in figure.get_size_inches())
        return cls(
            f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}", width, height, caption
        )


@dataclass(frozen=True)
class Gallery:
    """Small pictures, side by side where there is room."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. A `folded` section shows only its heading until it is clicked."""

    heading: str
    blocks: Sequence[Block]
    folded: bool = False


@dataclass(frozen=True)
class Page:
    """`warning` is a banner above everything, for results that must not be used. `doubts` are sentences."""

    title: str
    subtitle: str
    answer: Sequence[Block]
    doubts: Sequence[str]
    details: Sequence[Block]
    methods: Sequence[Block]
    warning: str = ""

    def html(self) -> str:
        templates = Environment(
            loader=PackageLoader("floraljax.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["kind"] = lambda block: "text" if isinstance(block, str) else type(block).__name__
        return templates.get_template("page.html").render(page=self, version=version("floraljax"))

    def write(self, path: Path) -> None:
        """Write the page, whole or not at all."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_text(self.html(), encoding="utf-8")
