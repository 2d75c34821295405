"""Reports: one self-contained HTML page for a fit."""

from __future__ import annotations

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from floraljax.errors import InputError

if TYPE_CHECKING:
    from floraljax.results import Fit

# Each kind of problem, and the function that turns its fit into a `page.Page`.
PAGES = {
    "floral_cover": "floraljax.report.floral:page",
    "occupancy": "floraljax.report.occupancy:page",
}


def write_report(fit: Fit[Any], path: str | os.PathLike[str]) -> None:
    """Write the report of `fit` to `path`, whole or not at all."""
    kind = getattr(getattr(fit, "problem", None), "kind", None)
    if kind not in PAGES:
        raise InputError("write_report takes a fit of floral cover or occupancy, from fj.fit or fj.load.")
    resolve_name(PAGES[kind])(fit).write(path)
