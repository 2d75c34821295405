"""Choosing the parameters that a figure shows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axis import Axis

from floraljax.errors import check_choice
from floraljax.plots.style import as_percent
from floraljax.results import Fit
from floraljax.results.entries import Entry, entries, entry_draws, summarised


class Series(NamedTuple):
    """One `entry` of a parameter, with its `draws` as (chain, draw)."""

    entry: Entry
    draws: np.ndarray


def series[F: Fit[Any]](cases: Sequence[F], parameters: str | Sequence[str] | None) -> list[tuple[F, Series]]:
    """The entries that each single case has of `parameters`: by default, of its main ones."""
    known = dict.fromkeys(variable.name for case in cases for variable in summarised(case.cases[0]))
    if isinstance(parameters, str):
        parameters = [parameters]
    names = parameters or dict.fromkeys(name for case in cases for name in case.main_parameters)
    for name in names:
        check_choice("parameter", name, known)
    return [(case, one) for name in names for case in cases for one in _series_of(case, name)]


def _series_of(case: Fit[Any], name: str) -> Iterator[Series]:
    if variables := [variable for variable in case.cases[0].variables if variable.name == name]:
        yield from map(Series, entries(variables), entry_draws(case.outcomes[0], variables))


def label_axis(axis: Axis, shown: Series) -> None:
    if shown.entry.variable.in_percent:
        as_percent(axis)
