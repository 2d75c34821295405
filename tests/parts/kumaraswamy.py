"""A margin that floraljax lacks, and that has no sufficient statistics: F(x) = 1 - (1 - x^a)^b."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from floraljax.margins.protocol import Margin
from floraljax.priors import LogitNormal, LogNormal, Parameter
from floraljax.special.arithmetic import log1mexp, xp
from floraljax.special.logspace import LOG_HALF, Tails

NODES, WEIGHTS = special.roots_sh_legendre(200)


@dataclass(frozen=True)
class Kumaraswamy(Margin):
    title = "Kumaraswamy"
    parameters = (
        Parameter("cover_median", LogitNormal(-2.0, 1.0), lower=0.0, upper=1.0),
        Parameter("power", LogNormal(0.5, 0.5), lower=0.0, upper=np.inf),
    )

    def natural(self, named):
        a = named["power"]
        return a, LOG_HALF / xp.log1p(-(named["cover_median"] ** a))

    def describe(self, natural):
        a, b = natural
        x = self.quantile((a[..., None], b[..., None]), NODES)
        mean, peaked = x @ WEIGHTS, (a > 1) & (b > 1)
        return {
            "cover_mean": mean,
            "cover_mode": xp.where(peaked, xp.abs((a - 1) / (a * b - 1)) ** (1 / a), a > b),
            "cover_sd": xp.sqrt((x - mean[..., None]) ** 2 @ WEIGHTS),
            "cover_median": self.quantile(natural, 0.5),
            "power": a,
        }

    def start(self, moments):
        mean, steps = moments.mean[:, None], np.array([-1, 0, 1])
        return {
            "cover_median": special.expit(special.logit(mean) + moments.mean_error[:, None] / mean * steps),
            "power": mean / np.sqrt(moments.variance[:, None]) * np.exp(0.2 * steps),
        }

    def log_density(self, prepared, cover):
        a, b = prepared
        return xp.log(a * b) + (a - 1) * cover.logs.lower + (b - 1) * log1mexp(a * cover.logs.lower)

    def log_tails(self, prepared, cover):
        a, b = prepared
        upper = b * log1mexp(a * cover.logs.lower)
        return Tails(log1mexp(upper), upper)

    def cdf(self, natural, x):
        a, b = natural
        return 1 - (1 - x**a) ** b

    def quantile(self, natural, p):
        a, b = natural
        return (-xp.expm1(xp.log1p(-p) / b)) ** (1 / a)

    def partial_mean(self, natural, x):
        a, b = natural
        return b * special.beta(1 + 1 / a, b) * special.betainc(1 + 1 / a, b, x**a)

    def with_mean(self, natural, mean):
        median = self.quantile(natural, 0.5) * mean / self.partial_mean(natural, 1.0)
        return self.natural({"cover_median": median, "power": natural[0]})

    def with_variance_scaled(self, natural, ratio):
        narrower = self.natural(
            {"cover_median": self.quantile(natural, 0.5), "power": natural[0] / ratio**0.5}
        )
        return self.with_mean(narrower, self.partial_mean(natural, 1.0))
