"""Copulas for visits nested in periods, as pure functions for `jit`, `vmap` and `grad`.

`family` and `groups`, the visits in each period, are static. The functions compute in the precision of their
arguments: to 1e-3 in float32, and to the stated accuracy under `jax.enable_x64(True)`. Taus outside their
range give NaN.
"""

from floraljax.copulas.functions import logpdf, sample, tail_dependence, tau_to_theta, theta_to_tau
from floraljax.copulas.registry import FAMILIES, get

__all__ = ["FAMILIES", "get", "logpdf", "sample", "tail_dependence", "tau_to_theta", "theta_to_tau"]
