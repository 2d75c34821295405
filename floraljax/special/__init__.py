"""The Beta distribution function and log-space arithmetic, as pure functions for `jit`, `vmap` and `grad`.

They compute in the precision of their arguments. The stated accuracy needs `jax.enable_x64(True)`.
"""

from floraljax.special.beta import beta_logcdf, beta_logsf, beta_quantile, log_beta
from floraljax.special.logspace import log1mexp, log1pexp

__all__ = ["beta_logcdf", "beta_logsf", "beta_quantile", "log1mexp", "log1pexp", "log_beta"]
