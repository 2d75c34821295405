"""What the commands that fit a model share: their options, output folder, progress bar and exit status."""

from __future__ import annotations

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from floraljax.errors import ConvergenceWarning, PriorWarning
from floraljax.files import replacing, scratch_in
from floraljax.samplers import SAMPLERS
from floraljax.terminal import interrupts
from floraljax.terminal.destination import Destination

if TYPE_CHECKING:
    import pandas as pd

    from floraljax.contracts import Problem
    from floraljax.results import Fit

NOT_CONVERGED = 3
FILES_OF_ANY_FIT = ("fit.nc", "notes.txt", "report.html")
SAMPLING = ("sampler", "seed", "chains", "warmup", "draws", "max_draws")

type Tables = Mapping[str, Callable[[], pd.DataFrame]]


class Demo(NamedTuple):
    """A model's part in `floraljax demo`: its `name` there, a sentence `about` it, and its own `options`."""

    name: str
    about: str
    run: Callable[[dict[str, Any]], None]
    options: Sequence[Callable[..., Any]] = ()


def options(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    """Several click options as one decorator."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _named_priors(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    priors: dict[str, str] = {}
    for text in given:
        # A label in the name's brackets may hold an = too.
        if not (match := re.fullmatch(r"([^=\[]*(?:\[.*])?)\s*=(.*)", text, re.DOTALL)):
            raise click.BadParameter("write it as NAME=PRIOR, such as 'concentration=log_normal(3, 1)'.")
        if priors.setdefault(match[1].strip(), match[2]) != match[2]:
            raise click.BadParameter(f"{match[1].strip()} is given two priors. Keep one.")
    return priors


prior_option = click.option(
    "--prior",
    "priors",
    multiple=True,
    metavar="NAME=PRIOR",
    callback=_named_priors,
    help="Replace a prior, as in 'NAME=normal(0, 1)'. May be repeated.",
)
sampling_options = options(
    click.option("--sampler", metavar="NAME", help=f"One of {', '.join(SAMPLERS)}."),
    click.option(
        "--seed", type=int, default=0, show_default=True, help="The same seed gives the same draws."
    ),
    click.option("--chains", type=int, help="Number of chains."),
    click.option("--warmup", type=int, help="Warm-up steps per chain."),
    click.option("--draws", type=int, help="Draws per chain before convergence is first checked."),
    click.option("--max-draws", type=int, help="Draws per chain at which an unconverged fit gives up."),
)
output_options = options(
    click.option(
        "--out", type=click.Path(path_type=Path), help="Folder for the results. Default: a new one."
    ),
    click.option("--overwrite", is_flag=True, help="Replace results that are already in that folder."),
    click.option("--no-report", is_flag=True, help="Skip report.html."),
)


def _fit_file(ctx: click.Context, param: click.Parameter, path: Path) -> Path:
    return path / "fit.nc" if path.is_dir() else path


saved_fit = click.argument("saved", metavar="FIT", type=click.Path(path_type=Path), callback=_fit_file)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace that file if it exists.")


def write_results(
    fit: Fit[Any], tables: Tables, destination: Destination, report: bool
) -> tuple[Path, dict[str, pd.DataFrame]]:
    """Write the draws, notes and `tables`, all or none, then the report. Returns the folder and tables."""
    from floraljax.report import write_report
    from floraljax.tables import write_csv

    made = {}
    with progress_bar("Writing the results") as advance, scratch_in(destination.nearby) as scratch:
        fit.save(scratch / "fit.nc")
        with replacing(scratch / "notes.txt") as notes:
            notes.write_text(_notes_text(fit), encoding="utf-8")
        for name, make in tables.items():
            made[name] = make()
            write_csv(made[name], scratch / f"{name}.csv")
            advance(1 / (len(tables) + report))
        folder = destination.fill(scratch)
        if report:
            with interrupts.ending(f"All but the report is in {plain(folder)}"):
                write_report(fit, folder / "report.html", overwrite=destination.overwrite)
    return folder, made


def _headed_notes(fit: Fit[Any]) -> dict[str, list[str]]:
    """The fit's notes by heading, so that no doubt is lost among the bookkeeping."""
    sections = {"Doubts": fit.cautions, "Notes": fit.remarks}
    return {heading: notes for heading, notes in sections.items() if notes}


def _notes_text(fit: Fit[Any]) -> str:
    sections = ([f"{heading}:", *notes, ""] for heading, notes in _headed_notes(fit).items())
    return "\n".join("\n".join(lines) for lines in sections)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that moves a bar on by a share of the whole. The bar shows on a terminal only."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn(description, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda share: bar.advance(task, share)


def run_fit(problem: Problem, given: dict[str, Any]) -> Any:
    """Fit `problem` under a progress bar, with the `sampling_options` found in `given`."""
    from floraljax import api
    from floraljax.tables import counted

    with (
        progress_bar(f"Fitting {counted(len(problem.cases), 'model')}") as advance,
        warnings.catch_warnings(),
    ):
        for category in (ConvergenceWarning, PriorWarning):
            warnings.simplefilter("ignore", category)  # The fit's notes say the same.
        return api.fit(problem, progress=advance, **{name: given[name] for name in SAMPLING})


def plain(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def show_sentences(sentences: Iterable[str]) -> None:
    """Print each sentence as an item of a list."""
    for sentence in sentences:
        click.echo(click.wrap_text(plain(sentence), 110, "- ", "  "))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns of plain text."""
    lines = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        click.secho("  ".join(map(str.ljust, line, widths)).rstrip(), bold=number == 0)


def finish(fit: Fit[Any], folder: Path, most_notes: int = 12) -> None:
    """Print the fit's notes and where its results are, and exit with status 3 if it did not converge."""
    for heading, notes in _headed_notes(fit).items():
        click.secho(f"\n{heading}:", bold=True)
        show_sentences(notes[:most_notes])
        if notes[most_notes:]:
            click.echo(f"- {len(notes) - most_notes} more are in notes.txt.")
    click.echo(f"\nResults are in {plain(folder)}")
    if not fit.converged:
        raise click.exceptions.Exit(NOT_CONVERGED)
