"""From a field sheet to one row per visit, and the experts' table. Nothing here imports JAX."""

from floraljax.models.floral.reading.experts import read_experts
from floraljax.models.floral.reading.options import SheetOptions
from floraljax.models.floral.reading.sheet import read_survey
from floraljax.models.floral.reading.survey import KINDS, Survey

__all__ = ["KINDS", "SheetOptions", "Survey", "read_experts", "read_survey"]
