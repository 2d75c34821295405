import pandas as pd
import pytest

import floraljax as fj
from tests.outputs.known import known_fit, landscape, survey

HIGH, LOW = "<b>rape</b> $a^$ é", "=verge</title><script>document.title='run'</script>\x07"


@pytest.fixture(scope="session")
def sampled():
    """A real fit of two families, with cover near 95% and 0.2%, experts, and labels that look like code."""
    periods = "$early$", "_late&"
    table = pd.concat([
        survey(HIGH, (0.95, 0.96), 60, periods=periods),
        survey(LOW, (0.002, 0.003), 900, periods=periods, seed=1),
    ])  # fmt: skip
    experts = pd.DataFrame(
        {"land_use": HIGH, "period": periods, "min_pct": 80, "best_pct": 90, "max_pct": 100}
    )
    return fj.fit(fj.floral_cover(table, ["independence", "clayton"], experts=experts), seed=1)


@pytest.fixture(scope="session")
def names(sampled):
    """The land uses with high cover and with low."""
    return sorted(sampled.problem.land_uses)


@pytest.fixture(scope="session")
def known():
    return known_fit(landscape())
