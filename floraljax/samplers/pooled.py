"""Warm-up shared by the BlackJAX and NumPyro kernels: all chains learn one frame and one step size.

The step size follows a team's mean acceptance at every step (Robbins-Monro), and the teams average theirs
after every window. The frame is refitted then too: from that window alone for the first 30% of warm-up, while
chains are still arriving, then from all draws up to 80%, which leaves the step size time to settle.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from floraljax.contracts import CHAIN_GROUP_AXIS, Clock, Guess, LogDensity, PyTree, Trace
from floraljax.errors import InputError
from floraljax.samplers.frame import Frame, Moments, refit
from floraljax.samplers.start import disperse, guarded

ARRIVED, _LEARNED = 0.3, 0.8


class Point(NamedTuple):
    """A position with its log density and gradient, where the kernel keeps them."""

    position: Array
    log_density: Array | None = None
    gradient: Array | None = None


class Move(NamedTuple):
    """The result of one step: the kernel's new state, and how the step went."""

    chains: PyTree
    acceptance: Array
    diverging: Array


class Lesson(NamedTuple):
    """The points that a window visited, the density's slopes at them, and each chain's mean acceptance."""

    visited: Point
    slopes: Array
    acceptance: Array


class State(NamedTuple):
    """`arrivals` are where the chains enter the frame, in the window after it has changed."""

    chains: PyTree
    arrivals: Point
    frame: Frame
    positions: Moments
    gradients: Moments
    log_step_size: Array
    target: Array
    diverged: Array


@dataclass(frozen=True)
class Pooled(ABC):
    """A sampler made of `move`, one step of a kernel on a density that is close to a standard normal.

    `target` is the mean acceptance that warm-up aims at. Higher means smaller steps and fewer divergences.
    """

    target: float

    def __post_init__(self) -> None:
        if not 0 < self.target < 1:
            raise InputError(
                f"`target` is an acceptance rate, so it lies between 0 and 1, not {self.target}."
            )

    @abstractmethod
    def move(self, key: Array, density: LogDensity, chains: PyTree, step_size: Array, clock: Clock) -> Move:
        """One step of all chains. `clock.step` counts steps."""

    def enter(self, key: Array, density: LogDensity, points: Point, previous: PyTree | None) -> PyTree:
        """The kernel's state for chains at `points`: at the start, and whenever the frame has changed."""
        return points

    def points(self, chains: PyTree) -> Point:
        """Where the chains are."""
        return chains

    def init(self, key: Array, log_density: LogDensity, guess: Guess, chains: int) -> State:
        start_key, kernel_key = jax.random.split(key)
        density = guarded(log_density)
        position, value = disperse(start_key, density, guess, chains)
        # A zero in place of the first gradient spoils one step of warm-up, and saves compiling it twice.
        gradient = jnp.zeros_like(position)
        dim = position.shape[1]
        frame = Frame.scaled(jnp.broadcast_to(guess.scale, dim).astype(position.dtype))
        first = self._place(kernel_key, density, frame, Point(position, value, gradient), None)
        return State(
            first,
            self.points(first),
            frame,
            Moments.empty(frame),
            Moments.empty(frame),
            log_step_size=jnp.asarray(_usual_log_step_size(dim), position.dtype),
            target=jnp.asarray(self.target, position.dtype),
            diverged=jnp.asarray(False),
        )

    def advance(
        self, key: Array, log_density: LogDensity, state: State, clock: Clock, window: int
    ) -> tuple[State, Trace]:
        keys = jax.random.split(key, window + 1)
        density, frame = guarded(log_density), state.frame

        def step(state: State, now: PyTree) -> tuple[State, Move]:
            key, tick = now[0], Clock(now[1], clock.warmup)
            move = self.move(key, _framed(density, frame), state.chains, jnp.exp(state.log_step_size), tick)
            acceptance = jnp.nan_to_num(move.acceptance).astype(state.target.dtype)
            state = _tune(state._replace(chains=move.chains), acceptance, move.diverging, tick)
            return state, Move(self.points(move.chains), acceptance, move.diverging)

        chains = lax.cond(
            (clock.step > 0) & _learns(clock, 0),
            lambda: self._place(keys[0], density, frame, state.arrivals, state.chains),
            lambda: state.chains,
        )
        state = _wary(state._replace(chains=chains), clock)
        state, moves = lax.scan(step, state, (keys[1:], clock.step + jnp.arange(window)))
        visited = _mapped(moves.chains, frame.position, frame.gradient)
        slopes = visited.gradient
        if slopes is None:
            find = partial(lax.map, jax.vmap(jax.grad(density)))
            slopes = lax.cond(_learns(clock, window), find, jnp.zeros_like, visited.position)
        lesson = Lesson(visited, slopes, moves.acceptance.mean(axis=0, keepdims=True))
        return state, Trace(visited.position, moves.acceptance, moves.diverging, lesson)

    def adapt(self, state: State, lesson: Lesson, clock: Clock) -> State:
        state = state._replace(
            log_step_size=lax.pmean(state.log_step_size, CHAIN_GROUP_AXIS),
            target=lax.pmax(state.target, CHAIN_GROUP_AXIS),
        )
        window, chains, _ = lesson.slopes.shape
        own = chains * lax.axis_index(CHAIN_GROUP_AXIS) + jnp.arange(chains)
        lesson = lax.all_gather(lesson, CHAIN_GROUP_AXIS, axis=1, tiled=True)
        return lax.cond(_learns(clock, window), lambda: _learn(state, lesson, own, clock), lambda: state)

    def _place(
        self, key: Array, density: LogDensity, frame: Frame, points: Point, previous: PyTree | None
    ) -> PyTree:
        whitened = _mapped(points, frame.whiten, frame.whiten_gradient)
        return self.enter(key, _framed(density, frame), whitened, previous)


def each_chain(step: Callable[[Array, Point], Move], key: Array, points: Point) -> Move:
    """Apply a step whose length varies from chain to chain. In a team, all pay for the longest."""
    keys = jax.random.split(key, len(points.position))
    if len(keys) == 1:
        return lax.map(lambda chain: step(*chain), (keys, points))
    return jax.vmap(step)(keys, points)


def jittered(key: Array, step_size: Array) -> Array:
    """A step drawn afresh each time, with which a chain can leave a place too steep for the usual one."""
    return step_size * jax.random.uniform(key, (), step_size.dtype, 0.4, 1.4)


def _learns(clock: Clock, window: int) -> Array:
    """Whether the frame is refitted at this many steps from now."""
    return clock.step + window <= _LEARNED * clock.warmup


def _learn(state: State, lesson: Lesson, own: Array, clock: Clock) -> State:
    """Refit the frame to a window of all chains, of which this team has those numbered `own`."""
    arrived = clock.step >= ARRIVED * clock.warmup
    source = _unstick(lesson.acceptance[0])
    positions = state.positions.including(lesson.visited.position[:, source], arrived)
    gradients = state.gradients.including(lesson.slopes[:, source], arrived)
    frame = refit(state.frame, positions, gradients)
    # The small steps that a poor guess forced say nothing about the first frame learned.
    usual = jnp.maximum(state.log_step_size, _usual_log_step_size(len(frame.factor)))
    return state._replace(
        arrivals=jax.tree.map(lambda leaf: leaf[-1, source[own]], lesson.visited),
        frame=frame,
        positions=positions,
        gradients=gradients,
        log_step_size=jnp.where(state.positions.size == 0, usual, state.log_step_size),
    )


def _usual_log_step_size(dim: int) -> float:
    return math.log(0.7 * dim**-0.25)


def _framed(density: LogDensity, frame: Frame) -> LogDensity:
    return lambda z: density(frame.position(z))


def _mapped(point: Point, position: Callable[[Array], Array], gradient: Callable[[Array], Array]) -> Point:
    return Point(position(point.position), point.log_density, jax.tree.map(gradient, point.gradient))


def _tune(state: State, acceptance: Array, diverging: Array, clock: Clock) -> State:
    adapting = clock.step < clock.warmup
    gain = jnp.where(adapting, 0.6 / jnp.sqrt(clock.step + 10), 0)
    # Measured against the rejections aimed at, a step far too small grows as fast under any target.
    change = jnp.maximum(gain * (acceptance.mean() - state.target) / (1 - state.target), -1)
    return state._replace(
        log_step_size=state.log_step_size + change,
        diverged=state.diverged | (diverging.any() & ~adapting),
    )


def _wary(state: State, clock: Clock) -> State:
    """Take smaller steps when warm-up starts again, and much smaller if we saw a divergence.

    A Hamiltonian kernel, known by its high target, may have diverged later than this state remembers.
    """
    again = (clock.step == 0) & (state.positions.size > 0)
    caution = jnp.where(again, jnp.where(state.diverged, 8, jnp.where(state.target >= 0.8, 3, 1)), 1)
    return state._replace(
        target=1 - (1 - state.target) / caution,
        log_step_size=state.log_step_size - jnp.log(caution) / 2,
        diverged=state.diverged & ~again,
    )


def _unstick(acceptance: Array) -> Array:
    """For each chain, the chain to continue from: itself, unless it hardly moved while others did."""
    stuck = acceptance < 0.1 * acceptance.mean()
    return jnp.where(stuck, jnp.argmax(acceptance), jnp.arange(len(acceptance)))
