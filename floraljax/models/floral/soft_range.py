"""The experts' range as a prior on mean cover that data can overrule."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logit
from scipy import special

from floraljax.priors import Prior, prior
from floraljax.special.logspace import normal_cdf

# The prior is skewed by a hyperbola in t, which bends within about this distance of 0.
KNEE = 0.5
# The 95% point of Student's t on 2 degrees of freedom, and the hyperbola's height there.
EDGE = 0.9 / np.sqrt(2 * 0.95 * 0.05)
HEIGHT = np.hypot(EDGE, KNEE) - KNEE
# How far on the logit scale an end at 0 or 100% is taken to lie from the rest.
OPEN_END = 8.0


@prior("soft_range", "spread")
class SoftRange(Prior):
    """logit(value) = centre + spread (t + lean (hypot(t, 1/2) - 1/2)), for Student's t with 2 df.

    Its tails are so heavy that a survey which contradicts the range wins outright, without a compromise.
    """

    centre: float
    spread: float
    lean: float
    support = 0.0, 1.0

    @classmethod
    def between(cls, low: float, high: float, best: float | None = None) -> "SoftRange":
        """With 5% of its mass below `low`, 5% above `high`, and its median as near `best` as can be."""
        bottom, top = special.logit([low, high])
        if low <= 0 and high >= 1:
            bottom, top = -OPEN_END, OPEN_END
        elif low <= 0:
            bottom = min(top, OPEN_END / 2) - OPEN_END
        elif high >= 1:
            top = max(bottom, -OPEN_END / 2) + OPEN_END
        if best is not None and 0 < best < 1:
            bottom = bottom if low > 0 else min(bottom, special.logit(best) - 1)
            top = top if high < 1 else max(top, special.logit(best) + 1)
        middle, half = (bottom + top) / 2, max((top - bottom) / 2, 0.05)
        shift = 0.0 if best is None else np.clip(special.logit(best) - middle, -0.75 * half, 0.75 * half)
        return cls(float(middle + shift), float(half / EDGE), float(-shift / half * EDGE / HEIGHT))

    def transform(self, z: Array) -> tuple[Array, Array]:
        below, above = normal_cdf(z), normal_cdf(-z)
        return jax.nn.sigmoid(self._logit((below - above) / jnp.sqrt(2 * below * above))), -0.5 * z * z

    def position(self, value: Any) -> Any:
        t = self._student(special.logit(value))
        return -np.sign(t) * special.ndtri(special.stdtr(2, -np.abs(t)))

    def log_density(self, value: Array) -> Array:
        t = self._student(logit(value))
        slope = self.spread * (1 + self.lean * t / jnp.hypot(t, KNEE))
        return -1.5 * jnp.log(2 + t * t) - jnp.log(slope * value * (1 - value))

    def quantile(self, p: Any) -> Any:
        return special.expit(self._logit(special.stdtrit(2, p)))

    def _logit(self, t: Any) -> Any:
        return self.centre + self.spread * (t + self.lean * ((t * t + KNEE**2) ** 0.5 - KNEE))

    def _student(self, logit: Any) -> Any:
        y, flat = (logit - self.centre) / self.spread + self.lean * KNEE, 1 - self.lean**2
        return (y - self.lean * (y * y + flat * KNEE**2) ** 0.5) / flat
