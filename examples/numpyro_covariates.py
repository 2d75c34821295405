"""A covariate on mean cover: floraljax's likelihood inside a NumPyro model of your own.

Run it with `python examples/numpyro_covariates.py`. It simulates a survey in which cover falls with
grazing, and estimates that slope while allowing for the dependence between visits to a site.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_median

import floraljax as fj

VISITS = (2, 2)  # two early visits, then two late ones
LIMIT = 0.001  # cover below 0.1% is recorded as zero
TRUTH = {
    "intercept": np.array([-2.5, -3.5]),
    "slope": -0.5,
    "concentration": np.array([30.0, 50.0]),
    "tau_within": 0.5,
    "tau_ratio": 0.5,
}


def model(grazing: np.ndarray, cover: np.ndarray | None = None) -> jax.Array:
    """`cover` is (sites, visits), as proportions, with NaN for a missed visit."""
    with numpyro.plate("period", len(VISITS)):
        intercept = numpyro.sample("intercept", dist.Normal(-3, 2))
        concentration = numpyro.sample("concentration", dist.LogNormal(3, 1.5))
    slope = numpyro.sample("slope", dist.Normal(0, 1))
    tau_within = numpyro.sample("tau_within", dist.Uniform(0, 1))
    # Sampling the ratio keeps tau_between below tau_within, as the nesting requires.
    tau_between = tau_within * numpyro.sample("tau_ratio", dist.Uniform(0, 1))
    mean = jax.nn.sigmoid(intercept + slope * jnp.asarray(grazing)[:, None])
    visits = fj.FloralDistribution(
        "clayton", VISITS, mean, concentration, tau_within, tau_between, limit=LIMIT
    )
    with numpyro.plate("site", len(grazing)):
        return numpyro.sample("cover", visits, obs=cover)


def main(sites: int = 60) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(1)
    grazing = rng.normal(size=sites)
    with jax.enable_x64(True):
        cover = numpyro.handlers.seed(numpyro.handlers.substitute(model, TRUTH), 1)(grazing)
        cover = np.where(rng.random(cover.shape) < 0.05, np.nan, cover)
        kernel = NUTS(model, dense_mass=True, init_strategy=init_to_median)
        mcmc = MCMC(kernel, num_warmup=400, num_samples=1000, progress_bar=False)
        mcmc.run(jax.random.key(2), grazing, cover)
        mcmc.print_summary(prob=0.95)
        return jax.tree.map(np.asarray, mcmc.get_samples())


if __name__ == "__main__":
    main()
