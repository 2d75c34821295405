"""The Beta distribution function and log-space arithmetic, as pure functions for `jit`, `vmap` and `grad`.

Results have the precision of the arguments. The Beta's tails and quantile compute in float64 even so, because
at large shapes their terms cancel.
"""

from floraljax.special.beta import beta_logcdf, beta_logsf, beta_quantile, log_beta
from floraljax.special.logspace import log1mexp, log1pexp

__all__ = ["beta_logcdf", "beta_logsf", "beta_quantile", "log1mexp", "log1pexp", "log_beta"]
