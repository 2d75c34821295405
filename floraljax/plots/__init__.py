"""Figures, each returned as a matplotlib `Figure`. Save one with `figure.savefig("cover.pdf")`.

They take a fit, and `land_use=` where it has several. Mean cover is that of `fit.averaged()`; dependence,
checks and chains are those of the best family. To see another, select it first with `fit.sel(family="joe")`.
"""

from floraljax.plots.chains import autocorrelation, cumulative_quantiles, traces
from floraljax.plots.dependence import scatter, tree
from floraljax.plots.families import comparison, posteriors
from floraljax.plots.margins import cover, fitted
from floraljax.plots.predictive import checks, margin_check

__all__ = [
    "autocorrelation",
    "checks",
    "comparison",
    "cover",
    "cumulative_quantiles",
    "fitted",
    "margin_check",
    "posteriors",
    "scatter",
    "traces",
    "tree",
]
