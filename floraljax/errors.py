"""What floraljax raises and warns about."""

import os
from collections.abc import Collection
from difflib import get_close_matches
from pathlib import Path


class InputError(ValueError):
    """The user's data or options cannot be used. The message says where, why and what to do."""


class ConvergenceWarning(UserWarning):
    """A fit reached its cap on draws without meeting the convergence rule."""


class PriorWarning(UserWarning):
    """A prior's bound, and not the data, decides an answer."""


def check_choice(kind: str, name: object, choices: Collection[str]) -> None:
    """Refuse a `name` that is not among `choices`, and suggest the nearest one."""
    if isinstance(name, str) and name in choices:
        return
    nearest = get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def checked_path(what: str, path: object) -> Path:
    """`path` with any ~ spelled out. `what` is how a message calls it."""
    if not isinstance(path, str | os.PathLike) or path == "":
        actual = "empty" if isinstance(path, str) else type(path).__name__
        raise InputError(f"{what} must be a path, not {actual}.")
    return Path(os.path.expanduser(path))  # noqa: PTH111  (pathlib's fails on names like ~draft.nc)
