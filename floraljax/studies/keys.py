"""A study's keys and values, checked and put in one form, so that equal studies compare equal."""

import json
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from math import isfinite, prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from floraljax.errors import InputError, check_choice

MAX_COMBINATIONS = 10_000
NUMBER = (int, float)


class Key(NamedTuple):
    """What one value of a key may be, as `types` and in `words`. Without a `default` it may be absent."""

    types: tuple[type, ...]
    words: str
    default: Any = None

    def checked(self, where: str, value: Any) -> Any:
        value = plain(value)
        numbers = value if type(value) is list else []
        if type(value) not in self.types or any(type(number) not in NUMBER for number in numbers):
            raise InputError(f"{where} must be {self.words}, not {shown(value)}.")
        if any(type(number) is float and not isfinite(number) for number in [value, *numbers]):
            raise InputError(f"{where} must be finite, not {shown(value)}.")
        return value


def plain(value: Any) -> Any:
    """The value in JSON's types. 60.0 becomes 60, so that the two spellings give the same random numbers."""
    if isinstance(value, np.ndarray | np.generic | pd.Series | pd.Index):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [plain(entry) for entry in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def shown(value: Any) -> str:
    """A value as a study file has it."""
    return json.dumps(value, default=str, ensure_ascii=False)


def table(name: str, given: Any, known: Collection[str] | None = None) -> dict[str, Any]:
    """The section called `name`, whose keys must be among the `known`, if any are."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"{name} must be a section, headed [{name}], or in Python a dict.")
    for key in given or {}:
        if known is not None:
            check_choice(f"key under [{name}]", key, known)
    return {str(key): value for key, value in (given or {}).items()}


def whole(name: str, value: Any, least: int, most: int) -> int:
    words = f"a whole number from {least:,} to {most:,}"
    if not least <= (number := Key((int,), words).checked(name, value)) <= most:
        raise InputError(f"{name} must be {words}, not {number}.")
    return number


def levels(where: str, key: Key, given: Any) -> list[Any]:
    """The values that a key takes in turn. A single one needs no list."""
    listed = plain(given)
    values = [
        key.checked(f"Each value of {where}", v) for v in (listed if type(listed) is list else [listed])
    ]
    if not values:
        raise InputError(f"{where} is an empty list. Give it a value, or leave it out.")
    if len(set(map(shown, values))) < len(values):
        message = f"{where} lists a value twice. Keep one."
        if list in key.types:
            message += f" If these are the periods of one design, write [{shown(values)}]."
        raise InputError(message)
    return values


def factors(name: str, given: Any, keys: Mapping[str, Key]) -> dict[str, list[Any]]:
    """A section's levels by key, with the defaults, in the order of `keys` whatever the file's."""
    given = table(name, given, keys)
    values = {key: given[key] if key in given else [keys[key].default] for key in keys}
    return {
        key: levels(f"{key} under [{name}]", keys[key], values[key])
        for key in keys
        if key in given or keys[key].default is not None
    }


def crossed(section: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    """Every combination of levels. The last key varies fastest."""
    if (count := prod(map(len, section.values()))) > MAX_COMBINATIONS:
        raise InputError(
            f"The lists of {', '.join(section)} make {count:,} combinations; the limit is "
            f"{MAX_COMBINATIONS:,}. Shorten them, or split the study."
        )
    return [dict(zip(section, values, strict=True)) for values in product(*section.values())]


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    """How two definitions of a study differ, in words."""
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from differences(before, after, f"{prefix}{key}.")
        elif before != after:
            was, now = ("not given" if value is None else shown(value) for value in (before, after))
            yield f"{prefix}{key} was {was} and is now {now}"
