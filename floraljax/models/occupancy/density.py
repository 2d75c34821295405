"""The posterior of a community, as the samplers see it.

With S species known and A pseudo-species, of which each would go undetected with probability f_k, the
likelihood holds the factor Omega^S prod_k (1 - Omega + Omega f_k) (Dorazio and Royle 2005).

Pseudo-species are exchangeable, and only the K that are present matter, so m < A slots serve while K <= m.
For B ~ Beta(m + 1, A - m), E B^-K = C(A, K) / C(m, K), and therefore

    (1 - Omega)^(A - m) prod_{k <= m} (1 - Omega + Omega f_k / B)

gives exactly the posterior of the full pool given K <= m, under any prior, at a cost that is free of A.
"""

from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from floraljax.contracts import Model
from floraljax.models.occupancy import likelihood
from floraljax.models.occupancy.design import PARTS
from floraljax.models.occupancy.effects import Evidence, place
from floraljax.models.occupancy.packing import Packed
from floraljax.models.occupancy.parameters import Community, Covariance, reported, take_apart
from floraljax.priors import Prior


class Pool(NamedTuple):
    """`known` and `pseudo` mark the slots that hold each kind of species; the rest are padding.

    `unslotted` is A - m. If it is zero there is no B, whose coordinate then only follows its prior.
    """

    known: Any
    pseudo: Any
    unslotted: Any
    omega_is_logit: Any


class Data(NamedTuple):
    """The first coordinates of a position, times `mixing`, plus `centre`, are those of the `priors`.

    Neighbouring priors of one kind are stacked into one, whose numbers are arrays.
    """

    survey: Packed
    pool: Pool
    priors: tuple[Prior, ...]
    centre: Any
    mixing: Any
    bases: tuple[Any, ...]
    evidence: tuple[Evidence, ...]


class State(NamedTuple):
    community: Community
    values: list[Array]
    detection: likelihood.Logits
    occupancy: likelihood.Logits
    log_prior: Array


@dataclass(frozen=True)
class OccupancyModel(Model):
    """`shapes` holds each group's effects' shape. `slots` counts species, pseudo-species and padding."""

    fixed: tuple[str, ...]
    covariances: tuple[Covariance, ...]
    shapes: tuple[tuple[int, int, int], ...]
    slots: int
    augmented: bool

    @property
    def cpu_options(self) -> dict[str, int]:
        """Its fits run long enough to repay LLVM's full optimisation."""
        return {"xla_backend_optimization_level": 3}

    @property
    def dim(self) -> int:
        spreads = sum(len(one.names) + len(one.pairs) for one in self.covariances)
        return len(self.fixed) + spreads + 2 * self.augmented + sum(map(prod, self.shapes))

    def log_density(self, position: Array, data: Data) -> Array:
        state, pool = self.unfold(position, data), data.pool
        log_likelihood = likelihood.by_species(data.survey, state.detection, state.occupancy)
        total = state.log_prior + likelihood.linear_term(data.survey, state.detection)
        if not self.augmented:
            return total + jnp.where(pool.known, log_likelihood, 0).sum()
        log_omega, log_rest, log_boost = _inclusion(state.community, pool)
        present = log_omega + log_likelihood
        unseen = jnp.where(pool.pseudo, jnp.logaddexp(log_rest, present + log_boost), 0)
        return total + jnp.where(pool.known, present, unseen).sum() + pool.unslotted * log_rest

    def quantities(self, position: Array, data: Data, key: Array) -> dict[str, Array]:
        state = self.unfold(position, data)
        found = reported(state.community, self.fixed, self.covariances, data.bases)
        for one, effects in zip(self.covariances, state.values[1:], strict=True):
            levels = [size for size in effects.shape[1:] if size > 1] or [1]
            found[effects_name(one.group)] = effects.reshape(-1, *levels)
        if not self.augmented:
            return found
        present, surveyed = self.chances(state, data)
        # One uniform number serves both, as a species can only occupy a site if it is present.
        luck = jax.random.uniform(key, present.shape, jnp.float32)
        log_omega, log_rest, _ = _inclusion(state.community, data.pool)
        return found | {
            "Omega_Intercept": log_omega - log_rest,
            "Omega": jnp.exp(log_omega),
            "richness": (luck < present).sum(),
            "richness_surveyed": (luck < surveyed).sum(),
            "present": luck < present,
        }

    def chances(self, state: State, data: Data) -> tuple[Array, Array]:
        """Each slot's probability of being in the region, and of occupying at least one surveyed site."""
        survey, pool = data.survey, data.pool
        log_likelihood = likelihood.by_species(survey, state.detection, state.occupancy)
        log_omega, log_rest, log_boost = _inclusion(state.community, pool)
        unseen = jax.nn.sigmoid(log_omega - log_rest + log_boost + log_likelihood)
        present = jnp.where(pool.known, 1, jnp.where(pool.pseudo, unseen, 0))
        log_nowhere = -survey.sites @ jax.nn.softplus(likelihood.expand(survey.occupancy, state.occupancy))
        somewhere = jnp.where(survey.found.any(axis=0), 1, -jnp.expm1(log_nowhere - log_likelihood))
        return present, present * somewhere

    def unfold(self, position: Array, data: Data) -> State:
        start = len(data.centre)
        values, log_prior = _from_priors(data.centre + data.mixing @ position[:start], data.priors)
        community = take_apart(values, len(self.fixed), self.covariances)
        blocks = [(data.bases[0] @ community.fixed)[:, None, None]]
        for shape, factor, basis, evidence in zip(
            self.shapes, community.factors, data.bases[1:], data.evidence, strict=True
        ):
            z = position[start : start + prod(shape)].reshape(shape[0], -1)
            effects, log_density = place(z, factor, community.fixed, evidence)
            blocks.append((basis @ effects).reshape(shape))
            start, log_prior = start + prod(shape), log_prior + log_density
        detection, occupancy = (
            likelihood.logits(part, getattr(data.survey, part), blocks, self.slots) for part in PARTS
        )
        return State(community, blocks, detection, occupancy, log_prior)


def effects_name(group: str) -> str:
    """The variable that holds a group's effects."""
    return f"r_{group}"


def _from_priors(z: Array, priors: tuple[Prior, ...]) -> tuple[Array, Array]:
    values, total, start = [jnp.zeros(0)], jnp.zeros(()), 0
    for prior in priors:
        size = len(jax.tree.leaves(prior)[0])
        value, log_density = prior.transform(z[start : start + size])
        values.append(value)
        start, total = start + size, total + log_density.sum()
    return jnp.concatenate(values), total


def _inclusion(community: Community, pool: Pool) -> tuple[Array, Array, Array]:
    """log Omega, log(1 - Omega) and log(1 / B)."""
    given, thinning = community.rest
    share = jnp.where(pool.omega_is_logit, 0.5, given)
    log_omega = jnp.where(pool.omega_is_logit, jax.nn.log_sigmoid(given), jnp.log(share))
    log_rest = jnp.where(pool.omega_is_logit, log_omega - given, jnp.log1p(-share))
    return log_omega, log_rest, jnp.where(pool.unslotted > 0, -jnp.log(thinning), 0)
