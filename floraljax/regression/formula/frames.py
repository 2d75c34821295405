"""The covariates that a formula reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from floraljax.tables import Factor

type Covariate = np.ndarray | Factor


def cells(values: Covariate) -> np.ndarray:
    """Numbers, or a factor's labels."""
    return values.labels if isinstance(values, Factor) else values


def coded(values: Covariate) -> np.ndarray:
    """Numbers, or a factor's codes."""
    return values.codes if isinstance(values, Factor) else values


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """Complete covariates of `size` rows. `describe` names a row for a message, as "plot 'A', year '2'"."""

    size: int
    covariates: Mapping[str, Covariate]
    describe: Callable[[int], str] = lambda row: f"row {row + 1}"
