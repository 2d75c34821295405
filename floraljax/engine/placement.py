"""Where work runs: threads over the processor's cores, or batches over the GPUs."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import cycle
from typing import Any

import jax
import psutil

from floraljax.engine.programs import current_device

# A batch of this many cases is checked on its device, and a GPU runs no narrower one much faster.
WIDE = 64
# Batches on a GPU at once: it runs one while the host compiles, launches or unpacks the others.
IN_FLIGHT = 4

_worker = threading.local()
_seats: dict[Any, threading.Semaphore] = {}


def cores() -> int:
    """The cores that this process may use, which under a scheduler are fewer than the machine's."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def devices() -> list[Any]:
    """The devices to compute on: the one that the caller chose with `jax.default_device`, or else all."""
    return [current_device()] if jax.config.jax_default_device else jax.local_devices()


def batch_width(cases: int, bytes_per_case: int) -> int:
    """Cases per launch: one on a processor, whose caches it fits, and on a GPU all that its memory holds.

    Widths are powers of two, so that few programs serve all counts.
    """
    device = current_device()
    if device.platform == "cpu":
        return 1
    room = (device.memory_stats() or {}).get("bytes_limit", 2**32) // (IN_FLIGHT + 1)
    share = min(-(-cases // len(devices())), max(1024, cases // IN_FLIGHT))
    return 2 ** min((share - 1).bit_length(), max(room // bytes_per_case, 1).bit_length() - 1)


def seat() -> AbstractContextManager[Any]:
    """Hold this while a batch is on the device. A GPU has a seat for each batch that its memory holds."""
    device = current_device()
    return (
        nullcontext()
        if device.platform == "cpu"
        else _seats.setdefault(device, threading.Semaphore(IN_FLIGHT))
    )


def parallel_map[T, R](function: Callable[[T], R], items: Iterable[T], among: Sequence[Any] = ()) -> list[R]:
    """`function` of each item, in order, on all cores, and `among` some or all devices.

    A nested call stays on its thread.
    """
    items = list(items)
    if len(items) < 2 or hasattr(_worker, "stop"):
        return [function(item) for item in items]
    stop, among = threading.Event(), among or devices()
    # Two spare threads keep the cores at work while others are being woken.
    workers = max(cores() + 2 * (cores() > 1), len(among) * (1 if among[0].platform == "cpu" else IN_FLIGHT))

    def work(item: T, device: Any) -> R:
        with one_thread(stop), jax.default_device(device):
            return function(item)

    with ThreadPoolExecutor(workers) as pool:
        try:
            return list(pool.map(work, items, cycle(among)))
        finally:
            stop.set()


@contextmanager
def one_thread(stop: threading.Event | None = None) -> Iterator[None]:
    """Keep work on this thread, for a caller that has its own pool. Setting `stop` ends the work."""
    _worker.stop = stop or threading.Event()
    try:
        yield
    finally:
        del _worker.stop


def check_stop() -> None:
    """End a worker's task once its `parallel_map` has failed or been interrupted."""
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise InterruptedError
