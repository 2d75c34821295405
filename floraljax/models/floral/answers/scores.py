"""How well each case predicts each site, with a refit where importance sampling cannot say."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from floraljax import engine, samplers
from floraljax.contracts import Case, Outcome
from floraljax.errors import InputError
from floraljax.models.floral import pointwise
from floraljax.models.floral.density import Data, FloralModel
from floraljax.models.floral.problem import FloralCover
from floraljax.results import Fit
from floraljax.results.criteria import Scores, score

# Draws that are scored. On a large land use, sampling error in the data dwarfs what fewer draws add.
DRAWS, FEWER_DRAWS, MANY_SITES = 4000, 1000, 2000
MAX_REFITS = 10


_known: WeakKeyDictionary[Outcome, Scores] = WeakKeyDictionary()


def scored(fit: Fit[FloralCover]) -> list[Scores]:
    """For each case, with the land use's `patterns` as units. They are kept for as long as its draws are."""
    if fit.problem.settings.prior_only:
        raise InputError("A fit of the prior alone ignores the data, so its families cannot be compared.")
    new = [pair for pair in zip(fit.cases, fit.outcomes, strict=True) if pair[1] not in _known]
    found = engine.parallel_map(lambda pair: _mend(fit, *pair, _score(fit.problem, *pair)), new)
    _known.update(zip((outcome for _, outcome in new), found, strict=True))
    return [_known[outcome] for outcome in fit.outcomes]


def _members(problem: FloralCover, case: Case) -> tuple[np.ndarray, ...]:
    assert isinstance(case.model, FloralModel)
    return problem.packed(problem.land_uses[case.label["land_use"]], case.model).members


def _score(problem: FloralCover, case: Case, outcome: Outcome) -> Scores:
    counts = problem.land_uses[case.label["land_use"]].patterns[2]
    order = np.concatenate(_members(problem, case))
    every = pointwise.parameter_draws(case, outcome)
    some = pointwise.parameter_draws(case, outcome, DRAWS if len(counts) <= MANY_SITES else FEWER_DRAWS)
    # The medians ride along as a last draw, which saves DIC a pass of its own.
    named = {name: np.concatenate([some[name], np.median(every[name], axis=0)[None]]) for name in some}
    at_medians = []

    def draws_only(members: np.ndarray, values: np.ndarray) -> np.ndarray:
        at_medians.append(values[-1] @ counts[members])
        return values[:-1]

    scores = score((draws_only(*chunk) for chunk in pointwise.by_chunk(problem, case, named)), counts[order])
    return replace(scores.take(order.argsort()), at_estimate=float(sum(at_medians)))


def _mend(fit: Fit[FloralCover], case: Case, outcome: Outcome, scores: Scores) -> Scores:
    """Score the most doubtful sites exactly, each from a fit without it, in the program already compiled."""
    doubtful = scores.doubtful[:MAX_REFITS].tolist() if outcome.converged else []
    if not doubtful:
        return scores
    name = fit.settings["sampler"]
    sampler = samplers.resolve(name if name in samplers.SAMPLERS else fit.problem.default_sampler)
    effort = {key: value for key, value in fit.settings["effort"].items() if key in ("chains", "warmup")}
    cases = [_without(fit.problem, case, pattern) for pattern in doubtful]
    fallback = samplers.resolve(samplers.FALLBACK)
    refits = engine.sample(cases, sampler, seed=fit.settings["seed"], effort=effort, fallback=fallback)
    for pattern, refit in zip(doubtful, refits, strict=True):
        if refit.converged:
            named = pointwise.parameter_draws(case, refit, DRAWS)
            scores = scores.refitted(pattern, pointwise.left_out(fit.problem, case, named, pattern))
    return scores


def _without(problem: FloralCover, case: Case, pattern: int) -> Case:
    """The case with one site of that pattern taken out. Only a weight changes, so the shapes stay."""

    def lighter(data: Data, members: Sequence[np.ndarray]) -> Data:
        blocks = []
        for block, held in zip(data.blocks, members, strict=True):
            weight = block.weight.copy()
            weight.flat[np.flatnonzero(held == pattern)] -= 1
            blocks.append(block._replace(weight=weight))
        return data._replace(blocks=tuple(blocks))

    shortcut = case.shortcut and pointwise.ByCorners(lighter(case.shortcut.data, [np.arange(pattern + 1)]))
    label = {**case.label, "without": str(pattern)}
    return replace(case, label=label, data=lighter(case.data, _members(problem, case)), shortcut=shortcut)
