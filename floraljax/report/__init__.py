"""Reports: one self-contained HTML page for a fit."""

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from floraljax import registry
from floraljax.errors import InputError, checked_path
from floraljax.results import Fit


def write_report(fit: Fit[Any], path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write the report of `fit` to `path`, whole or not at all. A file there needs `overwrite`."""
    if not isinstance(fit, Fit):
        raise InputError("write_report takes a fit, from fj.fit or fj.load.")
    target = page_path(path, overwrite)
    resolve_name(registry.spec(fit.problem.kind).report)(fit).write(target)


def page_path(path: str | os.PathLike[str], overwrite: bool) -> Path:
    """Where a page may be written. Even an earlier report is kept, as it may have been edited."""
    target = checked_path("The report's file", path)
    if target.is_dir():
        raise InputError(f"{target} is a folder. Name a file, such as {target / 'report.html'}.")
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists. Choose another name, or pass overwrite=True.")
    return target
