"""Sampling cases until each converges: the plan, and the schedule that a batch follows.

A case that fails its first check doubles its draws twice at most. If it still fails it warms up again, four
times as long, and doubles up to the cap. It keeps the draws it had when it first passed, whatever others do.
"""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched
from math import prod
from numbers import Integral
from typing import Any

import jax
import numpy as np

from floraljax.contracts import Case, Outcome, Plan, Sampler
from floraljax.engine import verdicts
from floraljax.engine.batch import Batch
from floraljax.engine.grouping import data_size, in_batches
from floraljax.engine.placement import parallel_map
from floraljax.errors import InputError

type Progress = Callable[[float], None]

EFFORT_LIMITS = {"chains": (2, 4096), "warmup": (1, 10**7), "draws": (8, 10**7), "max_draws": (8, 10**7)}
RETRY_FACTOR = 4
FAR_APART = 1.2


def sample(
    cases: Sequence[Case],
    sampler: Sampler,
    *,
    seed: int = 0,
    effort: Mapping[str, int] | None = None,
    fallback: Sampler | None = None,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Each case's outcome. `effort` overrides the sampler's plan; `progress` hears of work done, in cases.

    A case that fails, and may have a funnel, takes the `fallback` sampler's outcome if that converges.
    """
    plans = {model: plan_for(sampler, model.dim, effort or {}) for model in {case.model for case in cases}}

    def run(members: list[Case], width: int) -> list[Outcome]:
        words = [seed_bits(seed, case.label, "chains") for case in members]
        with jax.enable_x64(True):
            batch = Batch.started(members, words, width, sampler, plans[members[0].model])
            return _converge(batch, progress or (lambda done: None))

    def holds(index: int) -> bool:
        return (shortcut := cases[index].shortcut) is None or shortcut.holds(cases[index], outcomes[index])

    quick = [replace(case, data=case.shortcut.data) if case.shortcut else case for case in cases]
    outcomes = in_batches(run, quick, lambda case: _bytes(case, plans[case.model]))
    taken = [index for index, case in enumerate(cases) if case.shortcut]
    if lost := [index for index, held in zip(taken, parallel_map(holds, taken), strict=True) if not held]:
        whole = [replace(cases[index], shortcut=None) for index in lost]
        for index, outcome in zip(lost, sample(whole, sampler, seed=seed, effort=effort), strict=True):
            outcomes[index] = outcome
    if fallback is not None:
        stuck = [
            index
            for index, case in enumerate(cases)
            if case.may_have_funnel and not outcomes[index].converged
        ]
        for index, second in zip(stuck, sample([cases[i] for i in stuck], fallback, seed=seed), strict=True):
            if second.converged:
                outcomes[index] = replace(second, used_fallback=True)
    return outcomes


def plan_for(sampler: Sampler, dim: int, effort: Mapping[str, int]) -> Plan:
    """The sampler's plan with the user's changes, in whole windows."""
    for name, value in effort.items():
        least, most = EFFORT_LIMITS[name]
        if not isinstance(value, Integral) or not least <= value <= most:
            raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    if effort.get("draws", 0) > effort.get("max_draws", np.inf):
        raise InputError("draws is above max_draws. Raise max_draws, or lower draws.")
    chosen: dict[str, Any] = {name: int(value) for name, value in effort.items()}
    plan = replace(sampler.plan(dim), **chosen)
    draws = plan.draws if "draws" in effort else min(plan.draws, plan.max_draws)
    warmup, draws, most = (-(-n // plan.window) * plan.window for n in (plan.warmup, draws, plan.max_draws))
    return replace(plan, warmup=warmup, draws=draws, max_draws=max(most, draws))


def seed_bits(seed: int, label: Mapping[str, str], purpose: str) -> np.ndarray:
    """Four words that seed one use of random numbers. A case's place in a batch has no part in them."""
    name = json.dumps([int(seed), sorted(label.items()), purpose])
    return np.frombuffer(hashlib.sha256(name.encode()).digest()[:16], "<u4")


def _bytes(case: Case, plan: Plan) -> int:
    """Roughly what a case takes on a device: the density's work, a window's, the draws and their checks."""
    data = data_size(case)
    values = sum(prod(map(len, variable.coords.values())) for variable in case.variables)
    return 8 * plan.chains * (16 * data + 8 * plan.window * case.model.dim + 4 * plan.draws * (values + 1))


def _converge(batch: Batch, progress: Progress) -> list[Outcome]:
    """The whole batch runs to its first check. Cases that fail it go on in narrower ones."""
    plan, count = batch.plan, len(batch.cases)

    def tick(steps: float) -> None:
        progress(0.9 * count * steps / (plan.warmup + plan.draws))

    batch.warm_up(plan.warmup, tick)
    outcomes = verdicts.first(batch.cases, batch.draw(plan.draws, tick=tick), plan.warmup)
    failing = [
        row for row, found in enumerate(outcomes) if not found.converged and plan.max_draws > plan.draws
    ]
    for rows in batched(failing, batch.narrower):
        later = _persist(batch.only(rows), [outcomes[row] for row in rows])
        for row, outcome in zip(rows, later, strict=True):
            outcomes[row] = outcome
    progress(0.1 * count)
    return outcomes


def _persist(batch: Batch, outcomes: list[Outcome]) -> list[Outcome]:
    plan, again = batch.plan, replace(batch)
    lengths = list(_doubling(plan.draws, plan.max_draws))[1:]
    for length in lengths[:2]:
        # Chains far apart are better cured by a longer warm-up.
        rows = [row for row in _unsettled(outcomes) if not _far_apart(batch.cases[row], outcomes[row])]
        _lengthen(batch, outcomes, rows, length)
    if rows := [row for row, outcome in enumerate(outcomes) if not outcome.converged]:
        again.warm_up(RETRY_FACTOR * plan.warmup)
        for length in lengths:
            _lengthen(again, outcomes, rows, length)
            rows = _unsettled(outcomes)
    return outcomes


def _lengthen(batch: Batch, outcomes: list[Outcome], rows: list[int], length: int) -> None:
    """Take these cases to `length` draws since their last warm-up, and judge them anew."""
    if not rows:
        return
    drawn = batch.drawn
    more = verdicts.joined(batch.draw(length - drawn, rows))
    for place, row in enumerate(rows):
        earlier = outcomes[row] if drawn else None
        outcomes[row] = verdicts.judge(batch.cases[row], more, place, batch.warmup, earlier=earlier)


def _doubling(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first *= 2
    yield last


def _unsettled(outcomes: Sequence[Outcome]) -> list[int]:
    """The cases that more draws could bring to pass. They cannot undo a divergence."""
    return [row for row, one in enumerate(outcomes) if not (one.converged or one.stats["diverging"].any())]


def _far_apart(case: Case, outcome: Outcome) -> bool:
    rhats = (outcome.checks[v.name][0] for v in case.variables if v.summarised and v.monitored)
    return any((rhat > FAR_APART).any() for rhat in rhats)
