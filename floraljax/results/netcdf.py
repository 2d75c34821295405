"""One-dimensional arrays and a format number in a netCDF-4 file, which is an HDF5 file.

The HDF5 library does not recover from a failed write, and crashes when the file is closed. Nor can it be
given a Python stream that may fail to open: it keeps the stream, and releases it after Python has shut down.
So files are built in memory and written by Python, and are read by their path.
"""

import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from floraljax.files import replacing

FORMAT_ATTRIBUTE = "floraljax_format"
# What h5py raises for a file that it cannot make sense of.
UNREADABLE = (OSError, KeyError, ValueError, TypeError, RuntimeError)
_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_CHECKSUM_BYTES = 4


def write(path: Path, version: int, variables: Iterable[tuple[str, np.ndarray]]) -> None:
    """Write the named arrays, each with checksums, whole or not at all."""
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.attrs[FORMAT_ATTRIBUTE] = version
        for name, values in variables:
            file.dimensions[f"{name}_length"] = len(values)
            file.create_variable(name, (f"{name}_length",), data=values, fletcher32=True)
    with replacing(path) as scratch:
        scratch.write_bytes(image.getbuffer())


@contextmanager
def opened(path: Path) -> Iterator[h5py.File]:
    with path.open("rb") as stream:
        if stream.read(len(_SIGNATURE)) != _SIGNATURE:
            raise ValueError("not an HDF5 file")
    # The core driver reads a copy. It takes no lock, which a network disk or another reader could refuse.
    with h5py.File(path, "r", driver="core", backing_store=False, locking=False) as file:
        yield file


def format_version(file: h5py.File) -> int:
    return int(np.asarray(file.attrs[FORMAT_ATTRIBUTE]).item())


def variables(file: h5py.File) -> dict[str, np.ndarray]:
    """All the arrays, once they have passed their checksums. netCDF's dimensions are left out."""
    datasets = {name: file[name] for name in file}
    return {name: _checked(data) for name, data in datasets.items() if not h5py.h5ds.is_scale(data.id)}


def _checked(dataset: h5py.Dataset) -> np.ndarray:
    """The index of an array's chunks has no checksum, so it is checked here.

    HDF5 would read a chunk that the index has lost as zeros, and can crash on one of the wrong size.
    """
    (length,) = dataset.chunks
    chunks: list[Any] = []
    dataset.id.chunk_iter(chunks.append)
    size = length * dataset.dtype.itemsize + _CHECKSUM_BYTES
    starts = range(0, len(dataset), length)
    index = [(chunk.chunk_offset, chunk.size, chunk.filter_mask) for chunk in chunks]
    if index != [((start,), size, 0) for start in starts]:
        raise ValueError(f"the index of {dataset.name} is damaged")
    for start in starts:
        dataset.id.read_direct_chunk((start,))  # Fails if a search of the index misses the chunk.
    return dataset[...]
