"""`floraljax report`: the report of a saved fit."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from floraljax.cli import common
from floraljax.errors import InputError


def _fit_file(ctx: click.Context, param: click.Parameter, path: Path) -> Path:
    return path / "fit.nc" if path.is_dir() else path


saved_fit = click.argument("saved", metavar="FIT", type=click.Path(path_type=Path), callback=_fit_file)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")


def output_file(out: Path | None, default: Path, overwrite: bool) -> Path:
    """`out` must end as `default` does, which also keeps a slip from replacing a fit or a workbook."""
    path = default if out is None else out / default.name if out.is_dir() else out
    if path.suffix.lower() not in (default.suffix, ".htm" if default.suffix == ".html" else None):
        raise InputError(
            f"--out must name a {default.suffix} file or an existing folder, and {path} does not."
        )
    if path.is_dir() or (path.exists() and not overwrite):
        raise InputError(
            f"{path} exists. Choose another --out{'' if path.is_dir() else ', or add --overwrite'}."
        )
    common.output_folder(path.parent, "", overwrite, [])
    return path


@click.command(short_help="Make the report of a saved fit.")
@saved_fit
@click.option("--out", type=click.Path(path_type=Path), help="The page. Default: report.html beside FIT.")
@overwrite_option
def report(saved: Path, **given: Any) -> None:
    """Write one self-contained HTML page: the answer, doubts, details and a methods paragraph.

    FIT is the fit.nc of a floral-cover or occupancy fit, or the folder that holds it.
    """
    path = output_file(given["out"], saved.parent / "report.html", given["overwrite"])
    from floraljax.api import load
    from floraljax.report import write_report

    fit = load(saved)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_report(fit, path)
    common.finish(fit, path)
