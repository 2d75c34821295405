"""What the commands that fit a model share: their options, output folder, progress bar and exit status."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from floraljax.errors import ConvergenceWarning, InputError, PriorWarning
from floraljax.files import replacing
from floraljax.samplers import SAMPLERS

if TYPE_CHECKING:
    from floraljax.contracts import Problem
    from floraljax.results import Fit

NOT_CONVERGED = 3
SAMPLING = ("sampler", "seed", "chains", "warmup", "draws", "max_draws")


def options(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    """Several click options as one decorator."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _named_priors(ctx: click.Context, param: click.Parameter, given: Sequence[str]) -> dict[str, str]:
    if not all("=" in text for text in given):
        raise click.BadParameter("write it as NAME=PRIOR, such as 'concentration=log_normal(3, 1)'.")
    return {name.strip(): prior for name, _, prior in (text.rpartition("=") for text in given)}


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


def cover(option: str, text: str | None) -> float | None:
    """Cover typed as 5% or as 0.05, as a proportion."""
    if text is None:
        return None
    try:
        return float(text.replace(",", ".").rstrip("% ")) / (100 if "%" in text else 1)
    except ValueError:
        raise InputError(f"Cannot read --{option} {text!r}. Write it like 5% or 0.05.") from None


def output_folder(out: Path | None, name: str, overwrite: bool, files: Iterable[str]) -> Path:
    """Where `files` will go: `out`, or a new folder called `name`, `name-2`... Nothing is created yet."""
    if out is None:
        numbered = (Path(name if number == 1 else f"{name}-{number}") for number in count(1))
        return next(folder for folder in numbered if not folder.exists())
    if not next(folder for folder in (out, *out.resolve().parents) if folder.exists()).is_dir():
        raise InputError(f"{out} cannot be a folder, as a file is in its way. Choose another --out.")
    if (present := [file for file in files if (out / file).exists()]) and not overwrite:
        raise InputError(
            f"{out} already holds {', '.join(present)}. Choose another --out, or add --overwrite."
        )
    return out


def protect_inputs(inputs: Iterable[str | Path | None], folder: Path, files: Iterable[str]) -> None:
    read = {Path(path).resolve() for path in inputs if path}
    if clash := read & {(folder / file).resolve() for file in files}:
        raise InputError(f"The results would replace their own input, {clash.pop()}. Choose another --out.")


def save_fit(fit: Fit[Any], folder: Path, files: Iterable[str]) -> None:
    """Write the draws, from which all else follows, and the notes. No `files` of an earlier fit stay."""
    fit.save(folder / "fit.nc")
    for file in set(files) - {"fit.nc"}:
        (folder / file).unlink(missing_ok=True)
    with replacing(folder / "notes.txt") as scratch:
        scratch.write_text("".join(f"{note}\n" for note in fit.notes), encoding="utf-8")


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that moves a bar on by a share of the whole. The bar shows on a terminal only."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = TextColumn(description, markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=1)
        yield lambda share: bar.advance(task, share)


def run_fit(problem: Problem, given: dict[str, Any]) -> Any:
    """Fit `problem` under a progress bar, with the `sampling_options` found in `given`."""
    from floraljax import api

    fits = len(problem.cases)
    with progress_bar(f"Fitting {fits} model{'s' * (fits != 1)}") as advance, warnings.catch_warnings():
        for category in (ConvergenceWarning, PriorWarning):
            warnings.simplefilter("ignore", category)  # The fit's notes say the same.
        return api.fit(problem, progress=advance, **{name: given[name] for name in SAMPLING})


def plain(text: object) -> str:
    """Users' text without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns of plain text."""
    lines = [list(header), *([plain(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        click.secho("  ".join(map(str.ljust, line, widths)).rstrip(), bold=number == 0)


def finish(fit: Fit[Any], folder: Path, most_notes: int = 12) -> None:
    """Print the fit's notes and where its results are, and exit with status 3 if it did not converge."""
    notes = fit.notes
    click.echo()
    for note in notes[:most_notes]:
        click.echo(click.wrap_text(plain(note), 110, "- ", "  "))
    if notes[most_notes:]:
        click.echo(f"- {len(notes) - most_notes} more notes are with the results.")
    click.echo(f"Results are in {plain(folder)}")
    if not fit.converged:
        raise click.exceptions.Exit(NOT_CONVERGED)
