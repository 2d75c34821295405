"""Independent right answers: mpmath, coda and importance sampling."""

from pathlib import Path

import numpy as np
import pandas as pd


def reference(name):
    return pd.read_csv(Path(__file__).parent / "reference" / f"{name}.csv", engine="pyarrow")


def error(value, right):
    """|difference| / max(1, |right|), and infinite where the value is not a number."""
    value, right = np.asarray(value, float), np.asarray(right, float)
    return np.nan_to_num(np.abs(value - right) / np.maximum(1, np.abs(right)), nan=np.inf)
