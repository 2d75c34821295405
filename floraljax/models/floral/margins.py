"""The two ways to describe a period's Beta distribution: by its mean or, as in the paper, by its mode."""

from dataclasses import dataclass
from typing import Any

from jax import Array

from floraljax.priors import LogitNormal, LogNormal, Prior, Uniform
from floraljax.special.arithmetic import xp

# The Beta distribution function needs more terms as the concentration grows, so the priors are cut here.
MAX_CONCENTRATION = 1e8


@dataclass(frozen=True)
class Margin:
    """a = floor + centre (concentration - 2 floor): the centre is the mean if `floor` is 0, the mode if 1."""

    centre: str
    floor: float
    centre_prior: Prior
    concentration_prior: Prior

    def shapes(self, centre: Any, concentration: Any) -> tuple[Any, Any]:
        free = concentration - 2 * self.floor
        return self.floor + centre * free, self.floor + (1 - centre) * free


MARGINS = {
    "mean": Margin("cover_mean", 0.0, LogitNormal(0.0, 4.0), LogNormal(3.0, 3.0)),
    "mode": Margin("cover_mode", 1.0, Uniform(0.0, 1.0), Uniform(2.0, 200.0)),
}


def describe(a: Array, b: Array) -> dict[str, Array]:
    """What users read of Beta(a, b). With no interior peak, the mode is the end with the higher density."""
    total, peaked = a + b, (a > 1) & (b > 1)
    return {
        "cover_mean": a / total,
        "cover_mode": xp.where(peaked, (a - 1) / xp.where(peaked, total - 2, 1), a > b),
        "cover_sd": xp.sqrt(a * b / (total + 1)) / total,
        "concentration": total,
    }
