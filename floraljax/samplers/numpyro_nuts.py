"""The No-U-Turn sampler, on NumPyro's kernel."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array
from numpyro.infer import NUTS
from numpyro.infer.util import ParamInfo

from floraljax.contracts import LogDensity
from floraljax.samplers.pooled import Move, Point
from floraljax.samplers.trees import Trees


@dataclass(frozen=True)
class NumPyroNUTS(Trees):
    """NumPyro's NUTS, with a step size and metric that all chains learn together."""

    def grow(self, key: Array, density: LogDensity, point: Point, step_size: Array) -> Move:
        z, potential, slope = jax.tree.map(jnp.multiply, tuple(point), (1, -1, -1))
        # A NumPyro kernel holds on to its traced potential, so it is built where it is used. Handing it
        # the potential and gradient makes its start free.
        kernel = NUTS(
            potential_fn=lambda z: -density(z),
            step_size=step_size,
            adapt_step_size=False,
            adapt_mass_matrix=False,
            max_tree_depth=self.max_doublings,
        )
        start = kernel.init(key, 0, ParamInfo(z, potential, slope))
        state = kernel.sample(start, (), {})
        return Move(
            Point(state.z, -state.potential_energy, -state.z_grad), state.accept_prob, state.diverging
        )
