"""Sampling cases until each converges: grouping them into batches, and the schedule that a batch follows."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from numbers import Integral
from typing import Any

import jax
import numpy as np

from floraljax.contracts import Case, Clock, Model, Outcome, Plan, PyTree, Sampler
from floraljax.engine import chains
from floraljax.engine.placement import batch_width, check_stop, spread
from floraljax.engine.programs import program, signature
from floraljax.errors import InputError
from floraljax.results import convergence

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
    progress: Progress | None = None,
) -> list[Outcome]:
    """Each case's outcome. `effort` overrides the sampler's plan; `progress` hears of work done, in cases."""
    plans = {model: plan_for(sampler, model.dim, effort or {}) for model in {case.model for case in cases}}

    def run(batch: tuple[list[int], int]) -> dict[int, Outcome]:
        members = [cases[index] for index in batch[0]]
        with jax.enable_x64(True):
            found = _Batch(members, batch[1], sampler, plans[members[0].model], seed, progress).run()
        return dict(zip(batch[0], found, strict=True))

    outcomes = {i: outcome for part in spread(run, _batches(cases, plans)) for i, outcome in part.items()}
    return [outcomes[index] for index in range(len(cases))]


def plan_for(sampler: Sampler, dim: int, effort: Mapping[str, int]) -> Plan:
    """The sampler's plan with the user's changes, in whole windows."""
    for name, value in effort.items():
        least, most = EFFORT_LIMITS[name]
        if not isinstance(value, Integral) or not least <= value <= most:
            raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")
    if effort.get("draws", 0) > effort.get("max_draws", np.inf):
        raise InputError("draws is above max_draws. Raise max_draws, or lower draws.")
    plan = replace(sampler.plan(dim), **{name: int(value) for name, value in effort.items()})
    draws = plan.draws if "draws" in effort else min(plan.draws, plan.max_draws)
    lengths = {"warmup": plan.warmup, "draws": draws, "max_draws": max(plan.max_draws, draws)}
    return replace(plan, **{name: -(-n // plan.window) * plan.window for name, n in lengths.items()})


def random_words(seed: int, label: Mapping[str, str], purpose: str) -> np.ndarray:
    """Four words that seed one use of random numbers. A case's place in a batch has no part in them."""
    name = json.dumps([int(seed), sorted(label.items()), purpose])
    return np.frombuffer(hashlib.sha256(name.encode()).digest()[:16], "<u4")


def _batches(cases: Sequence[Case], plans: Mapping[Model, Plan]) -> list[tuple[list[int], int]]:
    """Indices of cases that share a launch, and its width. Groups alternate, so that they compile at once."""
    groups = defaultdict(list)
    for index, case in enumerate(cases):
        groups[case.model, signature((case.data, case.guess))].append(index)
    queues = []
    for members in groups.values():
        case = cases[members[0]]
        plan, size = plans[case.model], sum(np.size(leaf) for leaf in jax.tree.leaves(case.data))
        width = batch_width(len(members), 8 * plan.chains * (16 * size + 8 * plan.window * case.model.dim))
        queues.append([(members[at : at + width], width) for at in range(0, len(members), width)])
    return [batch for turn in zip_longest(*queues) for batch in turn if batch]


def _doubling(first: int, last: int) -> Iterator[int]:
    while first < last:
        yield first
        first *= 2
    yield last


class _Batch:
    """Cases that advance together. Each keeps the draws it had when it first passed, whatever the rest do.

    The first attempt doubles its draws twice at most. Cases still failing then warm up again, four times as
    long, and double up to the cap.
    """

    def __init__(
        self,
        cases: list[Case],
        width: int,
        sampler: Sampler,
        plan: Plan,
        seed: int,
        progress: Progress | None,
    ):
        self.cases, self.plan, self.progress = cases, plan, progress or (lambda done: None)
        self.layout = chains.Layout(cases[0].model, sampler, plan.chains, plan.window)
        filled = cases + cases[-1:] * (width - len(cases))
        self.seed, self.labels = seed, [case.label for case in filled]
        stacked = jax.tree.map(lambda *leaves: np.stack(leaves), *[(c.data, c.guess) for c in filled])
        self.data, self.guess = jax.device_put(stacked[0]), stacked[1]
        self.outcomes: dict[int, Outcome] = {}

    def run(self) -> list[Outcome]:
        plan, first = self.plan, (self._streams("start"), self.data, self.guess)
        state = program(chains.start, self.layout, *first)(*first)
        self.step = program(chains.advance, self.layout, first[0], self.data, state, self._clock(0, 0))
        lengths = list(_doubling(plan.draws, plan.max_draws))
        state = self._attempt(0, state, plan.warmup, lengths[:3])
        if lengths[1:] and self._failing():
            self._attempt(1, state, RETRY_FACTOR * plan.warmup, lengths[1:])
        self.progress(0.1 * len(self.cases))
        return [self.outcomes[index] for index in range(len(self.cases))]

    def _failing(self) -> list[int]:
        return [i for i in range(len(self.cases)) if i not in self.outcomes or not self.outcomes[i].converged]

    def _attempt(self, attempt: int, state: PyTree, warmup: int, lengths: list[int]) -> PyTree:
        """Warm up, then judge the draws at each of `lengths`. Returns the state at the first of them."""
        active, window = self._failing(), self.plan.window
        kept: list[PyTree] = []
        states: list[PyTree] = []
        for begin, end in zip([-warmup, *lengths], lengths, strict=False):
            for step in range(warmup + begin, warmup + end, window):
                state, found = self._window(state, f"{attempt} {step}", self._clock(step, warmup))
                kept += [found] * (step >= warmup)
                if attempt == 0 and not states:
                    self.progress(0.9 * len(self.cases) * window / (warmup + end))
            states.append(state)
            kept = [jax.tree.map(lambda *parts: np.concatenate(parts, axis=2), *kept)]
            draws, stats = kept[0]
            for index in active:
                self.outcomes[index] = _judge(self.cases[index], index, draws, stats, warmup)
            active = [i for i in active if _worth_more(self.cases[i], self.outcomes[i], attempt)]
            if not active:
                break
        return states[0]

    def _window(self, state: PyTree, purpose: str, clock: Clock) -> tuple[PyTree, PyTree]:
        """The next state, and the window's draws. Waiting for them keeps an interrupt prompt."""
        check_stop()
        state, lesson, found = self.step(self._streams(purpose), self.data, state, clock)
        if clock.step >= clock.warmup:
            return state, jax.tree.map(np.asarray, found)
        if lesson is not None:
            state = program(chains.adapt, self.layout.sampler, state, lesson, clock)(state, lesson, clock)
        return jax.block_until_ready(state), None

    def _streams(self, purpose: str) -> np.ndarray:
        return np.array([random_words(self.seed, label, purpose) for label in self.labels])

    @staticmethod
    def _clock(step: int, warmup: int) -> Clock:
        return Clock(np.int64(step), np.int64(warmup))


def _worth_more(case: Case, outcome: Outcome, attempt: int) -> bool:
    """More draws cannot undo a divergence, and a longer warm-up is the better cure for chains far apart."""
    if outcome.converged or outcome.stats["diverging"].any():
        return False
    rhats = (outcome.checks[v.name][0] for v in case.variables if v.summarised and v.monitored)
    return attempt > 0 or not any((rhat > FAR_APART).any() for rhat in rhats)


def _judge(
    case: Case, index: int, draws: Mapping[str, np.ndarray], stats: Mapping[str, np.ndarray], warmup: int
) -> Outcome:
    """One case's share of a batch's draws, without its padding, and the verdict on it."""
    own = {}
    for v in case.variables:
        unpadded: Any = (index, ..., *(slice(len(labels)) for labels in v.coords.values()))
        own[v.name] = draws[v.name][unpadded].copy()
    stats = {name: values[index].copy() for name, values in stats.items()}
    checks = convergence.named_checks({v.name: own[v.name] for v in case.variables if v.summarised})
    passed = convergence.meets_rule(checks[v.name] for v in case.variables if v.summarised and v.monitored)
    return Outcome(own, stats, checks, warmup, passed and not stats["diverging"].any())
