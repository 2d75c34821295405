"""Choosing the parameters that a figure shows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axis import Axis

from floraljax.analysis.floral.fit import FloralFit
from floraljax.errors import check_choice
from floraljax.plots.style import as_percent
from floraljax.results import Fit

# Of a model with many parameters, so many are shown unless others are asked for.
USUAL = 12


class Series(NamedTuple):
    """One entry of a `parameter`, with its `draws` as (chain, draw)."""

    parameter: str
    entry: tuple[str, ...]
    draws: np.ndarray

    @property
    def name(self) -> str:
        return self.parameter + (f" ({', '.join(self.entry)})" if self.entry else "")


def series[F: Fit[Any]](
    cases: Sequence[F], parameters: str | Sequence[str] | None, period: str | None = None
) -> list[tuple[F, Series]]:
    """The entries that each single case has of `parameters`: by default, of those that were sampled."""
    known = dict.fromkeys(v.name for case in cases for v in case.cases[0].variables if v.summarised)
    names = (
        [parameters] if isinstance(parameters, str) else list(parameters or _sampled(cases[0], list(known)))
    )
    for name in names:
        check_choice("parameter", name, known)
    found = [(case, one) for name in names for case in cases for one in _entries(case, name)]
    if period is not None:
        check_choice("period", str(period), dict.fromkeys(label for _, one in found for label in one.entry))
        found = [(case, one) for case, one in found if str(period) in one.entry]
    return found if parameters or isinstance(cases[0], FloralFit) else found[:USUAL]


def _sampled(case: Fit[Any], known: list[str]) -> list[str]:
    if not isinstance(case, FloralFit):
        return [v.name for v in case.cases[0].variables if v.summarised and v.monitored]
    centre = f"cover_{case.problem.settings.margin}"
    return [name for name in known if name == centre or not name.startswith("cover_")]


def _entries(case: Fit[Any], name: str) -> Iterator[Series]:
    for variable in case.cases[0].variables:
        if variable.name == name:
            labels, draws = list(variable.coords.values()), case.draws(name)
            for index in np.ndindex(*map(len, labels)):
                entry = tuple(axis[at] for axis, at in zip(labels, index, strict=True))
                yield Series(name, entry, draws[:, :, *index])


def label_axis(axis: Axis, shown: Series) -> None:
    if shown.parameter.startswith("cover_"):
        as_percent(axis)
