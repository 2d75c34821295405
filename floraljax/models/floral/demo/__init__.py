"""The simulated survey that `floraljax demo` fits: the paper's design, with a truth of our own choosing.

simulated_visits.csv holds what `simulated_visits` returns, for the demo and the example studies to read.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

TRUTH: dict[str, dict[str, Any]] = {
    "grassland": {
        "family": "clayton",
        "cover_mean": (0.04, 0.02),
        "concentration": (60, 90),
        "tau_within": 0.55,
    },
    "field_edge": {
        "family": "gumbel",
        "cover_mean": (0.025, 0.05),
        "concentration": (50, 40),
        "tau_within": 0.45,
    },
    "oilseed_rape": {
        "family": "frank",
        "visits": (2,),
        "cover_mean": 0.7,
        "concentration": 12,
        "tau_within": 0.4,
    },
    "flower_strip": {
        "family": "joe",
        "sites": 8,
        "cover_mean": (0.1, 0.3),
        "concentration": 15,
        "tau_within": 0.5,
    },
}


def simulated_visits() -> pd.DataFrame:
    import pandas as pd

    from floraljax.models.floral.simulate import simulate

    table = pd.concat(
        [simulate(land_use=name, seed=2017, **truth) for name, truth in TRUTH.items()], ignore_index=True
    )
    return table.assign(
        site="simulated_" + table["land_use"] + "_" + table["site"], cover_pct=table["cover_pct"].round(4)
    )
