"""Cases that share each launch: their chains' states, and the windows that advance them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import numpy as np

from floraljax.contracts import Case, Clock, Plan, PyTree, Sampler
from floraljax.engine import chains
from floraljax.engine.grouping import filled, stacked
from floraljax.engine.placement import WIDE, check_stop, parallel_map
from floraljax.engine.programs import current_device, program

type Tick = Callable[[float], None]

# Each launch and each wait wakes other threads, which costs a small case a tenth of a window. So a launch
# takes many windows, but few enough to keep its draws in the cache, and to keep an interrupt prompt.
MOST_WINDOWS, MOST_POSITIONS, MOST_SECONDS = 16, 2**16, 0.25


@dataclass
class Batch:
    """Arrays have a row per case, and repeat the last case to fill the width. `states` has one per team.

    `words` seeds each case. `warmups` counts the warm-ups so far, `warmup` is the length of the last, and
    `drawn` counts the steps since it ended. `brisk` windows fit in `MOST_SECONDS`; no result depends on that.
    """

    cases: Sequence[Case]
    plan: Plan
    layout: chains.Layout
    words: np.ndarray
    data: PyTree
    states: list[PyTree]
    device: Any
    warmups: int = 0
    warmup: int = 0
    drawn: int = 0
    brisk: int = 0

    @classmethod
    def started(
        cls, cases: Sequence[Case], words: Sequence[np.ndarray], width: int, sampler: Sampler, plan: Plan
    ) -> Self:
        device, rows = current_device(), filled(range(len(cases)), width)
        teams = plan.chains if plan.apart and device.platform == "cpu" else 1
        model = cases[0].model
        room = MOST_POSITIONS // (plan.chains * plan.window * model.dim) if width == teams == 1 else 1
        layout = chains.Layout(
            model, sampler, plan.chains // teams, plan.window, min(max(room, 1), MOST_WINDOWS)
        )
        data, guess = stacked(cases, width)
        batch = cls(cases, plan, layout, np.array(words)[rows], data, [], device)
        start = program(chains.start, layout, batch.words, data, guess)
        for team in range(teams):
            # The program hands the data back, since that puts it on the device sooner than `device_put` does.
            batch.data, state = start(batch._streams(team), data, guess)
            batch.states.append(state)
        return batch

    @property
    def narrower(self) -> int:
        """The width for stragglers, which must not keep a wide batch running. Each width is a compilation."""
        return min(len(self.words), max(WIDE, len(self.words) // 16))

    def only(self, rows: Sequence[int]) -> Self:
        """These cases, as they stand, in a batch of their own that is no wider than need be."""
        kept = filled(rows, self.narrower if len(rows) < len(self.cases) else len(self.words))
        data, states = jax.tree.map(lambda leaf: np.asarray(leaf)[kept], (self.data, self.states))
        cases, words = [self.cases[row] for row in rows], self.words[kept]
        return replace(self, cases=cases, words=words, data=jax.device_put(data), states=states)

    def warm_up(self, steps: int, tick: Tick = lambda steps: None) -> None:
        self.warmups, self.warmup, self.drawn = self.warmups + 1, steps, 0
        advance, adapt, began = self._advance(), None, time.perf_counter()

        def learn(step: int, team: int) -> PyTree:
            lesson, _ = self._launch(advance, step, 1, team)
            # Teams' launches that are left waiting in a queue would run on one core.
            if self.brisk < MOST_WINDOWS or len(self.states) > 1:
                jax.block_until_ready(jax.tree.leaves(self.states[team])[0])
            return lesson

        for step in range(0, steps, self.plan.window):
            lessons = self._each_team(partial(learn, step))
            if self.brisk < MOST_WINDOWS:
                self.brisk = int(MOST_SECONDS / max(time.perf_counter() - began, 1e-6))
            if lessons[0] is not None:
                given = self.states, lessons, self._clock(step)
                adapt = adapt or program(chains.adapt, self.layout.sampler, *given)
                self.states = adapt(*given)
            began = time.perf_counter()
            tick(self.plan.window)

    def draw(
        self, steps: int, rows: Sequence[int] | None = None, tick: Tick = lambda steps: None
    ) -> list[list[PyTree]]:
        """Each team's launches of draws and statistics, for all cases or some `rows`.

        They stay on the device if the batch is wide and whole.
        """
        advance, window, first = self._advance(), self.plan.window, self.warmup + self.drawn
        stride = window * min(max(self.brisk, 1), self.layout.span)

        def fetched(length: int, values: jax.Array) -> Any:
            if rows is None and len(self.words) >= WIDE:
                return values.block_until_ready()
            return np.asarray(values)[slice(None) if rows is None else rows, :, :length]

        def run(team: int) -> list[PyTree]:
            launches = []
            for done in range(0, steps, stride):
                length = min(stride, steps - done)
                _, found = self._launch(advance, first + done, length // window, team)
                launches.append(jax.tree.map(partial(fetched, length), found))
                tick(length / len(self.states))
            return launches

        self.drawn += steps
        return self._each_team(run)

    def _advance(self) -> Callable[..., PyTree]:
        given = self.words, self.data, self.states[0], self._clock(0), np.int64(1)
        return program(chains.advance, self.layout, *given)

    def _each_team[T](self, work: Callable[[int], T]) -> list[T]:
        def run(team: int) -> T:
            with jax.enable_x64(True):
                return work(team)

        self.states = list(self.states)
        return parallel_map(run, range(len(self.states)), [self.device])

    def _launch(self, advance: Callable[..., PyTree], step: int, windows: int, team: int) -> PyTree:
        """Set a team going, and return the lesson and draws to come."""
        check_stop()
        self.states[team], lesson, found = advance(
            self._streams(team), self.data, self.states[team], self._clock(step), np.int64(windows)
        )
        return lesson, found

    def _streams(self, team: int) -> np.ndarray:
        return self.words ^ np.array([team << 8 | self.warmups, 0] * 2, np.uint32)

    def _clock(self, step: int) -> Clock:
        return Clock(np.int64(step), np.int64(self.warmup))
