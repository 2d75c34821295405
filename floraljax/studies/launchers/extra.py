"""The libraries of the `cluster` extra."""

import shlex
import sys
from importlib import import_module
from importlib.metadata import requires
from typing import Any

from floraljax.errors import InputError


def require(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        wanted = [line.partition(";")[0] for line in requires("floraljax") or [] if line.startswith(name)]
        command = shlex.join([sys.executable, "-m", "pip", "install", *(wanted[:1] or [name])])
        raise InputError(
            f"This needs {name}, from floraljax's cluster extra. Install it with: {command}\n"
            'Or, in a clone of floraljax: pip install ".[cluster]"'
        ) from None
