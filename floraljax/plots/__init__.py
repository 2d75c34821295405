"""Figures, each returned as a matplotlib `Figure`. Save one with `figure.savefig("traces.pdf")`.

The figures of chains serve any fit. The others are the models' own, and are found through the registry.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from floraljax import registry
from floraljax.plots.chains import autocorrelation, cumulative_quantiles, traces

__all__ = ["autocorrelation", "cumulative_quantiles", "traces"]


def _figures_of_models() -> dict[str, Any]:
    modules = [import_module(name) for kind in registry.MODELS if (name := registry.spec(kind).figures)]
    return {name: getattr(module, name) for module in modules for name in module.__all__}


def __getattr__(name: str) -> Any:
    if find_spec(f"{__name__}.{name}"):
        return import_module(f"{__name__}.{name}")
    if not name.startswith("_") and name in (figures := _figures_of_models()):
        return figures[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_figures_of_models()]
