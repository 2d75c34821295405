"""The floral-cover posterior of one land use, as pure functions of an unconstrained position."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from floraljax.contracts import Model
from floraljax.copulas.protocol import Copula
from floraljax.margins.protocol import Margin
from floraljax.models.floral.likelihood import Likelihood, ModelParameters, SharedBlock, SiteBlock
from floraljax.priors import Parameter, ParameterTable
from floraljax.priors.table import Transform
from floraljax.special.arithmetic import xp
from floraljax.special.logspace import materialize

type Named = Mapping[str, Any]


class FloralData(NamedTuple):
    """The `priors`, as the map from a position to the parameters, and the land use's sites in `blocks`."""

    priors: Transform
    blocks: tuple[SiteBlock | SharedBlock, ...]


@dataclass(frozen=True)
class FloralModel(Model):
    """`groups` is the most visits that a site has in each period, and `max_visits` the most in all.

    With `per_period`, each period with repeat visits has its own tau_within. Unless tau_between has a prior
    of its own, a position holds `tau_ratio`, its ratio to the lowest tau_within. `triangle` then weights the
    prior by that tau_within, which makes the default prior uniform on the triangle of the two taus.
    """

    margin: Margin
    copula: Copula
    groups: tuple[int, ...]
    max_visits: int
    per_period: bool = False
    triangle: bool = False

    @cached_property
    def dim(self) -> int:
        return len(self.rows([""] * len(self.groups)))

    @property
    def names(self) -> list[str]:
        """The parameters that the likelihood takes."""
        return [row.name for row in (*self.margin.parameters, *self.copula.parameters(self.groups))]

    def rows(self, periods: Sequence[str]) -> list[Parameter]:
        """The margin's parameters for each period, and then the copula's, under their default priors."""
        rows = [row._replace(label=period) for row in self.margin.parameters for period in periods]
        for row in self.copula.parameters(self.groups):
            if self.per_period and row.name == "tau_within":
                rows += [row._replace(label=p) for p, n in zip(periods, self.groups, strict=True) if n > 1]
            else:
                rows.append(row)
        return rows

    def log_density(self, position: Array, data: FloralData) -> Array:
        named, log_prior = self._constrain(position, data)
        return log_prior + self._log_likelihood(named, data)

    def log_likelihood(self, position: Array, data: FloralData) -> Array:
        return self._log_likelihood(self._constrain(position, data)[0], data)

    def quantities(self, position: Array, data: FloralData, key: Array) -> dict[str, Array]:
        named, _ = self._constrain(position, data)
        return self.margin.describe(self.margin.natural(named)) | named

    def for_gpu(self, data: FloralData) -> FloralData:
        """Without the loops over chunks, since a batch of cases could not skip their padding."""
        return data._replace(blocks=tuple(block.for_gpu(self.copula) for block in data.blocks))

    def parameters(self, named: Named) -> ModelParameters:
        """The `names` as the margin and copula take them. They may have a first axis of draws.

        A tau that the design lacks takes the other's value, which then changes nothing.
        """
        natural = self.margin.natural(named)
        within = named.get("tau_within", named.get("tau_between", np.zeros(natural[0].shape[:-1])))
        if not self.per_period:
            within = within[..., None]
        between = named.get("tau_between", within[..., 0])
        if self.per_period:
            repeated = np.array(self.groups) > 1
            within = xp.where(repeated, within[..., np.maximum(repeated.cumsum() - 1, 0)], between[..., None])
        values = {row.name: named[row.name] for row in self.copula.parameters(self.groups)}
        return ModelParameters(natural, values | {"tau_within": within, "tau_between": between})

    def likelihood(self, named: Named) -> Likelihood:
        return Likelihood(self.margin, self.copula, self.groups, self.max_visits, self.parameters(named))

    def draw_from_prior(self, table: ParameterTable, rng: np.random.Generator) -> ModelParameters:
        """True parameters for calibration. They are drawn by rejection, apart from the density under test."""
        while True:
            named, weight = self._without_ratio(table.transform.named(table.draw(rng)))
            if self._allows(named) and (weight is None or rng.random() < weight):
                return self.parameters(named)

    def _constrain(self, position: Array, data: FloralData) -> tuple[dict[str, Array], Array]:
        """The `names`, and the log prior density of the position."""
        values, log_prior = data.priors.constrain(position)
        named, weight = self._without_ratio(data.priors.named(materialize(values)))
        return named, log_prior if weight is None else log_prior + jnp.log(weight)

    def _without_ratio(self, named: dict[str, Any]) -> tuple[dict[str, Any], Any]:
        """`named` with tau_between in place of tau_ratio, and the `triangle`'s weight on the prior if any."""
        if "tau_ratio" not in named:
            return named, None
        lowest = named["tau_within"].min()
        named["tau_between"] = named.pop("tau_ratio") * lowest
        return named, lowest if self.triangle else None

    def _allows(self, named: Named) -> Any:
        """The priors keep to the ranges, but rounding can reach an end, and a copula may ask for more."""
        allowed = self.copula.allows(self.parameters(named).copula)
        for row in self.margin.parameters:
            allowed &= ((named[row.name] > row.lower) & (named[row.name] < row.upper)).all()
        return allowed

    def _log_likelihood(self, named: dict[str, Array], data: FloralData) -> Array:
        allowed = self._allows(named)
        # At a refused point, the margin's distribution function could take very long.
        harmless = {
            row.name: jnp.where(allowed, named[row.name], row.prior.quantile(0.5))
            for row in self.margin.parameters[1:]
        }
        likelihood = self.likelihood(named | harmless)
        return jnp.where(allowed, sum(block.total(likelihood) for block in data.blocks), -jnp.inf)
