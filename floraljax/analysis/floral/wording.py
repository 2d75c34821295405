"""How figures and reports word cover and the checks."""

from typing import Any

import pandas as pd

from floraljax.analysis.floral.notes import percent

SMALLEST = 1e-6
STATISTIC_NAMES = {
    "mean": "mean",
    "zeros": "share of zeros",
    "median": "median",
    "sd": "sd",
    "maximum": "maximum",
    "tau_within": "tau within",
    "tau_between": "tau between",
    "tau_gap": "tau within less tau between",
}


def cover_text(share: float) -> str:
    """A proportion in percent. The far tail of a J-shaped Beta would otherwise run to dozens of digits."""
    if 0 < share < SMALLEST:
        return f"<{100 * SMALLEST:g}%"
    return f">{100 - 100 * SMALLEST:g}%" if 0 < 1 - share < SMALLEST else percent(share)


def statistic_text(statistic: str, value: float) -> str:
    if statistic.startswith("tau"):
        return f"{round(value, 2) + 0:.2f}"
    return f"{value:.0%}" if statistic == "zeros" else cover_text(value)


def periods_text(check: Any) -> str:
    """The period or periods of a row of `checks`."""
    return " and ".join(period for period in (check.period, check.other_period) if pd.notna(period))
