"""flocker's arrays as tables: detections by site, visit and species, and covariates by site and visit."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from floraljax.errors import InputError
from floraljax.models.occupancy.reading.entries import ONLY_SPECIES
from floraljax.models.occupancy.reading.sources import HEADERS
from floraljax.models.occupancy.reading.survey import check_size
from floraljax.tables import read_table

_AXES = ("site", "visit", "species")


def as_tables(inputs: Mapping[str, Any], encoding: str | None = None) -> dict[str, Any]:
    """`inputs` with its arrays made into tables. Tables without labels are taken in the array's order."""
    detections = inputs["detections"]
    if isinstance(detections, str | os.PathLike | pd.DataFrame | None):
        return dict(inputs)
    values, names = _array(detections)
    tables = dict(inputs)
    for role, axis in ("sites", 0), ("traits", 2):
        if inputs.get(role) is not None:
            size = values.shape[axis]
            tables[role], names[axis] = _labelled(inputs[role], role, axis, names[axis], size, encoding)
    if not isinstance(inputs.get("visits"), Mapping | int | None) and names[1] is None:
        table = read_table(inputs["visits"], expect=_AXES, encoding=encoding, name="The visits table")
        listed = table.factor(table.require(*HEADERS["visit"])).levels
        names[1] = listed if len(listed) == values.shape[1] else None
    numbered = [[str(n + 1) for n in range(size)] for size in values.shape]
    numbered[2] = [f"sp{n}" for n in numbered[2]] if values.shape[2] > 1 else [ONLY_SPECIES]
    axes = [named or numbers for named, numbers in zip(names, numbered, strict=True)]
    index = pd.MultiIndex.from_product(axes, names=_AXES)
    if not index.is_unique:
        raise InputError("The array's sites, visits and species must each have a name of their own.")
    _check_values(values, index)
    tables["detections"] = pd.DataFrame({"detected": values.ravel()}, index).reset_index()
    if isinstance(inputs.get("visits"), Mapping):
        shape = values.shape[:2]
        columns = {name: _by_visit(name, matrix, shape) for name, matrix in inputs["visits"].items()}
        tables["visits"] = pd.DataFrame(columns, index[:: values.shape[2]].droplevel(2)).reset_index()
    return tables


def _array(detections: Any) -> tuple[np.ndarray, list[Any]]:
    """The values as (site, visit, species), and any names along each axis that an xarray carries."""
    names: list[Any] = [None] * 3
    if hasattr(detections, "dims"):
        if set(detections.dims) <= set(_AXES):
            detections = detections.transpose(*(axis for axis in _AXES if axis in detections.dims))
        for position, axis in enumerate(detections.dims[:3]):
            names[position] = list(map(str, detections[axis].values)) if axis in detections.coords else None
    try:
        values = np.ma.filled(np.ma.asarray(detections, float), np.nan)
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim not in (2, 3) or not values.size:
        raise InputError(
            "detections must be a file, a DataFrame, or an array of numbers shaped (sites, visits, species), "
            "or (sites, visits) for one species."
        )
    values = np.atleast_3d(values)
    check_size(values[..., 0].size, values.shape[2])
    return values, names


def _labelled(
    source: Any, role: str, axis: int, names: list[str] | None, size: int, encoding: str | None
) -> tuple[Any, list[str] | None]:
    """The sites or traits table with a key column, and the names along that axis of the array."""
    try:
        source = pd.DataFrame(source) if isinstance(source, Mapping) else source
    except ValueError:
        raise InputError(f"Each entry of {role} needs a value for each {_AXES[axis]} of the array.") from None
    key = _AXES[axis]
    table = read_table(source, expect=HEADERS[key], encoding=encoding, name=f"The {role} table")
    column = table.find(*HEADERS[key])
    if column is not None and names is not None:
        return source, names
    if len(table) != size:
        raise InputError(
            f"{table.name} has {len(table)} rows, but axis {axis} of the array has {size}. "
            "The array's axes must be sites, visits and species, in that order."
        )
    if column is not None:
        return source, list(table.labels(column))
    prefix = "sp" if key == "species" else ""
    names = names or [f"{prefix}{n + 1}" for n in range(size)]
    frame = source if isinstance(source, pd.DataFrame) else table.frame()
    return frame.assign(**{key: names}), names


def _check_values(values: np.ndarray, index: pd.MultiIndex) -> None:
    absent = np.isnan(values)
    not_binary, partial = ~absent & ~np.isin(values, (0, 1)), absent & ~absent.all(2, keepdims=True)
    faults = {
        "is not 1, 0 or NaN. Write NaN for a visit that was not made": not_binary,
        "is NaN, though other species have a value on that visit. Write 0": partial,
    }
    for problem, where in faults.items():
        if where.any():
            site, visit, species = index[np.flatnonzero(where)[0]]
            raise InputError(f"The array at site {site}, visit {visit}, species {species} {problem}.")


def _by_visit(name: str, matrix: Any, shape: tuple[int, ...]) -> np.ndarray:
    if np.shape(matrix) != shape:
        raise InputError(
            f"The visit covariate {name!r} has shape {np.shape(matrix)}, not (sites, visits) {shape}."
        )
    return np.asarray(matrix).ravel()
