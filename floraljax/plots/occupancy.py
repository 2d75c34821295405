"""The public name of the figures of an occupancy fit. They lie with their model."""

from importlib import import_module

from floraljax import registry

_figures = import_module(f"{registry.MODELS['occupancy']}.plots")
__all__ = _figures.__all__
globals().update({name: getattr(_figures, name) for name in __all__})
