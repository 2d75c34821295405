"""Ctrl-C and SIGTERM end a command at once, and leave no half-written file.

Python runs a signal's handler only when the main thread is back from compiling or sampling, and a
KeyboardInterrupt that meets an import or a finaliser becomes a traceback. So a thread of its own waits for
the signal, and ends the process.
"""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from floraljax import files

INTERRUPTED = 1
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHOW_CURSOR = "\x1b[?25h"  # the progress bar hides it


class Ending(NamedTuple):
    """What the user is told; or, if the command `unwinds`, that it gets a KeyboardInterrupt instead."""

    advice: str = ""
    unwinds: bool = False


_endings = [Ending()]


def watch() -> None:
    """Take over the signals for the rest of the process, but for those that its parent set to be ignored."""
    reader, writer = socket.socketpair()
    writer.setblocking(False)
    signal.set_wakeup_fd(writer.detach())
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _unwind)
    threading.Thread(target=_wait, args=(reader,), daemon=True).start()


@contextmanager
def ending(advice: str, unwinds: bool = False) -> Iterator[None]:
    """Work that has `advice` for when it is stopped, by a signal or by a fault such as a full disk.

    It `unwinds` if it has jobs elsewhere to cancel.
    """
    _endings.append(Ending(advice, unwinds))
    try:
        yield
    except OSError as error:
        error.add_note(advice)
        raise
    finally:
        _endings.pop()


def _unwind(number: int, frame: object) -> None:
    if _endings[-1].unwinds:
        raise KeyboardInterrupt


def _wait(reader: socket.socket) -> None:
    while reader.recv(1)[0] not in _SIGNALS or _endings[-1].unwinds:
        pass
    files.abandon()
    with suppress(OSError):
        message = f"Interrupted. {_endings[-1].advice}".strip()
        cursor = _SHOW_CURSOR if os.isatty(2) else ""
        os.write(2, f"{cursor}\n{message}\n".encode())
    os._exit(INTERRUPTED)
