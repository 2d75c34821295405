"""The floral-cover posterior of one land use, as pure functions of an unconstrained position.

A position holds each period's centre, then each period's concentration, then the taus that the design has.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from floraljax.contracts import Model
from floraljax.copulas.archimedean.family import Family
from floraljax.models.floral.blocks import as_one_chunk
from floraljax.models.floral.corners import Corners
from floraljax.models.floral.likelihood import Block, Likelihood, Parameters
from floraljax.models.floral.margins import MARGINS, MAX_CONCENTRATION, describe
from floraljax.priors import Prior
from floraljax.special.logspace import materialize


class Data(NamedTuple):
    """`priors` covers the position in runs: each is one kind of prior, with arrays for its numbers."""

    priors: tuple[Prior, ...]
    blocks: tuple[Block | Corners, ...]


@dataclass(frozen=True)
class FloralModel(Model):
    """`groups` is the most visits that a site has in each period, and `most` the most that it has in all.

    `within` counts the tau_within parameters, which may be `per_period`, and `between` says if there is a
    tau_between. With both, the last coordinate is tau_between `as_ratio` to the lowest tau_within, and
    `triangle` weights the prior by that tau_within, which makes the default uniform on the triangle.
    """

    family: Family
    margin: str
    groups: tuple[int, ...]
    most: int
    within: int
    between: bool
    per_period: bool = False
    as_ratio: bool = True
    triangle: bool = False

    @property
    def dim(self) -> int:
        return 2 * len(self.groups) + self.within + self.between

    def log_density(self, position: Array, data: Data) -> Array:
        named, log_prior = self.constrain(position, data)
        return log_prior + self._total(named, data)

    def log_likelihood(self, position: Array, data: Data) -> Array:
        return self._total(self.constrain(position, data)[0], data)

    def quantities(self, position: Array, data: Data, key: Array) -> dict[str, Array]:
        named, _ = self.constrain(position, data)
        return describe(*self.parameters(named)[:2]) | named

    def for_gpu(self, data: Data) -> Data:
        """Without the loops over chunks, since a batch of cases could not skip their padding."""

        def whole(block: Block | Corners) -> Block | Corners:
            if isinstance(block, Corners):
                return block._replace(chunks=as_one_chunk(block.chunks, 256))
            # Integrating intervals takes far more memory than their data do.
            return block if self.family.max_tau and block.slots.size else as_one_chunk(block, 32)

        return data._replace(blocks=tuple(map(whole, data.blocks)))

    def constrain(self, position: Array, data: Data) -> tuple[dict[str, Array], Array]:
        """The sampled parameters by name, and the log prior density of the position."""
        ends = np.cumsum([len(jax.tree.leaves(run)[0]) for run in data.priors])
        runs = [
            run.transform(part) for run, part in zip(data.priors, jnp.split(position, ends[:-1]), strict=True)
        ]
        values = materialize(jnp.concatenate([value for value, _ in runs]))
        log_prior = jnp.asarray(sum(density.sum() for _, density in runs))
        periods = len(self.groups)
        centre, concentration, within = jnp.split(values, [periods, 2 * periods, 2 * periods + self.within])[
            :3
        ]
        named = {MARGINS[self.margin].centre: centre, "concentration": concentration}
        if self.within:
            named["tau_within"] = within if self.per_period else within[0]
        if self.between:
            named["tau_between"] = values[-1] * (within.min() if self.within and self.as_ratio else 1)
        if self.within and self.between and self.as_ratio and self.triangle:
            log_prior += jnp.log(within.min())
        return named, log_prior

    def allows(self, named: dict[str, Array]) -> Array:
        """Whether the parameters are in their ranges, to which a prior that reaches further is cut."""
        margin = MARGINS[self.margin]
        centre, concentration = named[margin.centre], named["concentration"]
        allowed = (centre > 0) & (centre < 1) & (concentration > 2 * margin.floor)
        allowed = (allowed & (concentration < MAX_CONCENTRATION)).all()
        if not self.within and not self.between:
            return allowed
        _, _, within, between = self.parameters(named)
        return allowed & ((between >= 0) & (between <= within) & (within < self.family.max_tau)).all()

    def parameters(self, named: dict[str, Array]) -> Parameters:
        """A tau that the design lacks takes the other's value, which then changes nothing."""
        margin = MARGINS[self.margin]
        within = named.get("tau_within", named.get("tau_between", jnp.zeros(())))
        between = named.get("tau_between", within)
        if self.per_period:
            repeated = np.array(self.groups) > 1
            within = jnp.where(repeated, within[np.maximum(repeated.cumsum() - 1, 0)], between)
        return Parameters(*margin.shapes(named[margin.centre], named["concentration"]), within, between)

    def likelihood(self, named: dict[str, Array]) -> Likelihood:
        return Likelihood(self.family, self.groups, self.most, self.parameters(named))

    def _total(self, named: dict[str, Array], data: Data) -> Array:
        allowed = self.allows(named)
        # A refused point must not send the Beta's continued fraction to its greatest depth.
        likelihood = self.likelihood(named | {"concentration": jnp.where(allowed, named["concentration"], 3)})
        return jnp.where(allowed, sum(block.total(likelihood) for block in data.blocks), -jnp.inf)
