"""Adaptive Metropolis-within-Gibbs, as in Baey, Sahlin, Clough and Smith (2017).

The random walks act on u = Phi(z), which lies in (0, 1). Under the paper's uniform priors u is the parameter
itself, up to its units. The last u is tau_between / tau_within: the paper instead lowers tau_between to
tau_within when it would pass it, and that move is not reversible.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr, ndtri

from floraljax.contracts import Clock, Guess, LogDensity, Plan, Sampler, Trace
from floraljax.errors import InputError
from floraljax.samplers.start import disperse, guarded

# Where the posterior is flat, no step is long enough to bring acceptance down to its target.
_MAX_LOG_KAPPA = 6.0
_WIDE_STEP_SD = 2.0


class Tuning(NamedTuple):
    """Each chain's running mean and variance of each u, and the log of kappa, as (dim, chains).

    The moments are of Phi(side z), with `side` = -1 where u is near 1, since 1 - u would lose its digits.
    """

    side: Array
    mean: Array
    variance: Array
    log_kappa: Array


class ComponentwiseState(NamedTuple):
    position: Array
    log_density: Array
    tuning: Tuning


@dataclass(frozen=True)
class Componentwise(Sampler):
    """Each sweep picks a Gaussian or a uniform walk of variance kappa_k v_k, truncated to (0, 1).

    In warm-up sweep m, with g = m^-decay: mean += g (u - mean), v += g ((u - mean)^2 - v) and
    log kappa += g (acceptance probability - target). Each chain adapts on its own, as in the paper.

    A sweep ends with one move of our own, a wide Gaussian step on one z. Priors with heavier tails than a
    normal crowd into the very ends of (0, 1), which the walks alone would never find.
    """

    target: float = 0.44
    decay: float = 0.6

    def __post_init__(self) -> None:
        if not (0 < self.target < 1 and 0.5 < self.decay <= 1):
            raise InputError(f"{self} needs a target between 0 and 1, and a decay above 0.5 and at most 1.")

    def plan(self, dim: int) -> Plan:
        return Plan(chains=8 if dim <= 64 else 4, window=100, warmup=400, draws=4000, max_draws=64000)

    def init(self, key: Array, log_density: LogDensity, guess: Guess, chains: int) -> ComponentwiseState:
        position, value = disperse(key, guarded(log_density), guess, chains)
        z = position.T
        side, scale = jnp.where(z > 0, -1.0, 1.0), jnp.broadcast_to(guess.scale, len(z))[:, None]
        variance = jnp.square(ndtr(side * z + scale / 2) - ndtr(side * z - scale / 2))
        return ComponentwiseState(
            z, value, Tuning(side, ndtr(side * z), variance, jnp.full_like(z, jnp.log(2.4**2)))
        )

    def advance(
        self, key: Array, log_density: LogDensity, state: ComponentwiseState, clock: Clock, window: int
    ) -> tuple[ComponentwiseState, Trace]:
        dim, chains = state.position.shape
        noise = jax.random.uniform(key, (window, dim + 2, 2, chains), state.position.dtype)
        density = jax.vmap(guarded(log_density), in_axes=1)

        def step(state: ComponentwiseState, inputs: tuple[Array, Array]) -> tuple[ComponentwiseState, Trace]:
            noise, count = inputs
            state, acceptance = _sweep(density, state, noise, count % dim)
            # Counting from 10 keeps the first sweep from wiping out the variance that was guessed.
            gain = jnp.where(count < clock.warmup, (count + 10.0) ** -self.decay, 0)
            tuning = _update_tuning(state.tuning, state.position, acceptance - self.target, gain)
            trace = Trace(state.position.T, acceptance.mean(axis=0), jnp.zeros(chains, bool))
            return state._replace(tuning=tuning), trace

        return lax.scan(step, state, (noise, clock.step + jnp.arange(window)))


def _sweep(
    density: LogDensity, state: ComponentwiseState, noise: Array, extra: Array
) -> tuple[ComponentwiseState, Array]:
    """Update every coordinate in turn, then take the wide step in `extra`. Also the walks' acceptance."""
    dim = len(state.position)
    sd = jnp.sqrt(jnp.exp(state.tuning.log_kappa) * state.tuning.variance)
    # No update moves another coordinate, so all the walks can be proposed at once.
    proposals, log_corrections = _propose(state.position, sd, noise[-1, 0] < 0.5, noise[:dim, 0])
    wide_step = _WIDE_STEP_SD * ndtri(noise[dim, 0])

    def update(state: ComponentwiseState, inputs: tuple[Array, Array]) -> tuple[ComponentwiseState, Array]:
        turn, uniform = inputs
        walking = turn < dim
        k = jnp.where(walking, turn, extra)
        proposal = state.position.at[k].set(jnp.where(walking, proposals[k], state.position[k] + wide_step))
        value = density(proposal)
        log_ratio = value - state.log_density + jnp.where(walking, log_corrections[k], 0)
        probability = jnp.nan_to_num(jnp.exp(jnp.minimum(log_ratio, 0)))
        accept = uniform < probability
        position = jnp.where(accept, proposal, state.position)
        return ComponentwiseState(
            position, jnp.where(accept, value, state.log_density), state.tuning
        ), probability

    state, acceptance = lax.scan(update, state, (jnp.arange(dim + 1), noise[:-1, 1]))
    return state, acceptance[:dim]


def _propose(z: Array, sd: Array, gaussian: Array, uniform: Array) -> tuple[Array, Array]:
    """A proposal for each z, and the log of its Hastings ratio and of the Jacobian of u."""
    # Both walks are symmetric, so they can act on whichever of u and 1 - u is small and thus precise.
    side = jnp.where(z > 0, -1.0, 1.0)
    half_width = jnp.sqrt(3.0) * sd

    def truncation(u: Array) -> tuple[Array, Array]:
        """The untruncated walk's probability below 0, and within (0, 1)."""
        ends = jnp.stack([-u, 1 - u])
        below, upto = jnp.where(gaussian, ndtr(ends / sd), jnp.clip(0.5 + ends / (2 * half_width), 0, 1))
        return below, upto - below

    u = ndtr(side * z)
    below, mass = truncation(u)
    p = below + uniform * mass
    new_u = u + jnp.where(gaussian, sd * ndtri(p), half_width * (2 * p - 1))
    new_z = side * ndtri(new_u)
    return new_z, jnp.log(mass / truncation(new_u)[1]) + (jnp.square(new_z) - jnp.square(z)) / 2


def _update_tuning(tuning: Tuning, z: Array, excess_acceptance: Array, gain: Array) -> Tuning:
    deviation = ndtr(tuning.side * z) - tuning.mean
    mean = tuning.mean + gain * deviation
    high = mean > 0.5
    return Tuning(
        jnp.where(high, -tuning.side, tuning.side),
        jnp.where(high, 1 - mean, mean),
        tuning.variance + gain * (jnp.square(deviation) - tuning.variance),
        jnp.minimum(tuning.log_kappa + gain * excess_acceptance, _MAX_LOG_KAPPA),
    )
