"""What a fit holds, how it is judged and how it is stored. Nothing here knows a model."""

from floraljax.results.fit import Fit

__all__ = ["Fit"]
