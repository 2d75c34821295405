"""Margins: distributions for the cover of a single visit. A new one is one file, and one line here."""

from floraljax.margins.beta import BetaByMean, BetaByMode
from floraljax.margins.protocol import Margin

MARGINS: dict[str, Margin] = {
    "mean": BetaByMean(),
    "mode": BetaByMode(),
}
