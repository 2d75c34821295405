"""Sampling the trials of some replicates, in one batch."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from floraljax import api
from floraljax.errors import InputError
from floraljax.results import Fit
from floraljax.studies.simulator import Refused, Replicate, Trial
from floraljax.studies.study import Study


class FittedTrials(NamedTuple):
    """A fit, and the trial that each of its cases is."""

    fit: Fit[Any]
    trials: Sequence[Trial]


def fit_replicates(study: Study, cell: int, replicates: range) -> tuple[list[FittedTrials], list[Refused]]:
    varies_priors = study["kind"] == "sensitivity"
    planned = list(
        _variants(study, replicates) if varies_priors else study.simulator(cell).replicates(replicates)
    )
    refused = [one for one in planned if isinstance(one, Refused)]
    waiting, done = [one for one in planned if isinstance(one, Replicate)], []
    while waiting:
        problems = [(one.problem, one.stream) for one in waiting]
        fits = api.fit_together(problems, study["sampling"].get("sampler"), study["seed"], study.effort)
        finished, waiting = list(zip(waiting, fits, strict=True)), []
        for one, fit in finished:
            if (larger := fit.follow_up()) is None:
                done.append(FittedTrials(fit, one.trials))
            else:
                waiting.append(one._replace(problem=larger))
    return done, refused


def _variants(study: Study, replicates: range) -> Iterator[Replicate | Refused]:
    """All variants share the random numbers of `fit` under the study's seed, which steadies differences."""
    for replicate in replicates:
        trials = [Trial(replicate, number) for number in study.fits(1)]
        try:
            problem = study.problem.with_priors(study["variants"][replicate - 1]["priors"])
        except InputError as error:
            yield from (Refused(trial, str(error)) for trial in trials)
        else:
            yield Replicate(problem, trials, {})
