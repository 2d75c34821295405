"""What floraljax raises and warns about."""

from collections.abc import Collection
from difflib import get_close_matches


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
