"""`floraljax fit`: from a survey to a folder of results."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from floraljax.cli import common
from floraljax.cli.sheet_options import chosen, sheet_options

if TYPE_CHECKING:
    import pandas as pd

    from floraljax.analysis.floral.fit import FloralFit

TABLES = ("summary", "comparison", "averaged", "diagnosis", "observations", "expert_bias", "tidy_visits")
FILES = (*(f"{name}.csv" for name in TABLES), "fit.nc", "notes.txt", "report.html")
MOST_ROWS = 40

model_options = common.options(
    click.option(
        "--family",
        multiple=True,
        metavar="NAMES",
        help="Copula families, with commas: independence, clayton, gumbel, frank, joe (the default five), "
        "amh, survival_clayton and so on; or all.",
    ),
    click.option(
        "--margin", default="mean", metavar="mean|mode", help="mean (the default), or the paper's mode."
    ),
    click.option(
        "--experts-prior",
        default="range",
        metavar="range|best|none",
        help="Take the prior from the experts' range (the default), their best guess too, or neither.",
    ),
    click.option(
        "--experts-min", is_flag=True, help="Under the mode margin, bound the mode by their minimum too."
    ),
    common.prior_option,
    click.option("--limit", metavar="COVER", help="A zero means cover below this, such as 0.1% or 0.001."),
    click.option("--ceiling", metavar="COVER", help="100% means cover above this, such as 95% or 0.95."),
    click.option("--tau-per-period", is_flag=True, help="Give each period its own tau_within."),
    click.option("--triangle", is_flag=True, help="Make the taus' prior uniform on their triangle."),
    click.option("--prior-only", is_flag=True, help="Ignore the survey's values, to see the prior."),
)


@click.command(short_help="Estimate floral cover from a survey.")
@click.argument("visits", type=click.Path(path_type=Path))
@click.option(
    "--experts", type=click.Path(path_type=Path), help="Table of land_use, period, min_pct, max_pct."
)
@model_options
@common.sampling_options
@common.output_options
@sheet_options
def fit(visits: Path, **given: Any) -> None:
    """Estimate floral cover by land use and period, under each copula family.

    VISITS is a CSV, TSV, xlsx or Parquet table with a row per visit and the columns site, period,
    cover and, optionally, land_use. The options from --site onwards read other layouts and raw field sheets.
    """
    run(visits, f"{visits.stem}-fit", chosen(given), given)


def run(visits: Path, name: str, sheet: dict[str, Any], given: dict[str, Any]) -> None:
    """Fit a survey under the `given` options, write the results and show them."""
    folder = common.output_folder(given["out"], name, given["overwrite"], FILES)
    common.protect_inputs((visits, given["experts"], sheet.get("classes")), folder, FILES)
    from floraljax.models.floral.problem import floral_cover

    plain = (
        "margin",
        "experts",
        "experts_prior",
        "experts_min",
        "priors",
        "tau_per_period",
        "triangle",
        "prior_only",
    )
    settings: dict[str, Any] = {key: given[key] for key in plain} | {
        key: common.cover(key, given[key]) for key in ("limit", "ceiling")
    }
    if given["family"]:
        settings["family"] = ",".join(given["family"])
    result = common.run_fit(floral_cover(visits, **settings, **sheet), given)
    _write(result, folder, report=not given["no_report"])
    _show(result)
    common.finish(result, folder)


def _tables(result: FloralFit) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "summary", result.summary()
    yield "tidy_visits", result.problem.survey.tidy()
    yield "observations", result.observations()
    yield "diagnosis", result.diagnose()
    if result.problem.prior_choice.judgments:
        yield "expert_bias", result.expert_bias()
    if not result.problem.settings.prior_only:
        yield "comparison", result.compare()
        yield "averaged", result.averaged()


def _write(result: FloralFit, folder: Path, report: bool) -> None:
    from floraljax.report import write_report
    from floraljax.tables import write_csv

    common.save_fit(result, folder, FILES)
    with common.progress_bar("Comparing families and writing the results") as advance:
        for name, table in _tables(result):
            write_csv(table, folder / f"{name}.csv")
            advance(1 / (len(TABLES) + 1))
        if report and not result.problem.settings.prior_only:
            write_report(result, folder / "report.html")


def _show(result: FloralFit) -> None:
    """Each land use's best family, and its cover in each period, as the report and the exports give it."""
    from floraljax.analysis.floral.notes import percent

    if result.problem.settings.prior_only:
        return
    best = result.best()
    families = dict(
        zip(best["land_use"], best["family"] + best["distinct"].map({True: "", False: "*"}), strict=True)
    )
    table = result.averaged().query("parameter == 'cover_mean'")
    rows = (
        [
            row.land_use,
            row.period,
            families.get(row.land_use, ""),
            percent(row.mean),
            f"{percent(row.lower)} to {percent(row.upper)}" if row.upper else "no flowers",
            "" if row.converged else "NOT CONVERGED",
        ]
        for row in table.head(MOST_ROWS).itertuples()
    )
    common.show_table(["Land use", "Period", "Best family", "Mean cover", "95% interval", ""], rows)
    if len(table) > MOST_ROWS:
        click.echo(f"... and {len(table) - MOST_ROWS} more rows in averaged.csv")
    if len(result.problem.settings.families) > 1:
        tied = " * The data cannot tell this family from another." * (not best["distinct"].all())
        click.echo(f"Cover is averaged over the families, by how well they predict.{tied}")
