"""Sharing cases out in batches: those with equal models and shapes, as many as a launch should take."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import jax
import numpy as np

from floraljax.contracts import Case, PyTree
from floraljax.engine.placement import batch_width, parallel_map, seat
from floraljax.engine.programs import current_device, signature


def in_batches[R](
    work: Callable[[list[Case], int], Sequence[R]], cases: Sequence[Case], size: Callable[[Case], int]
) -> list[R]:
    """Each case's result from `work(batch, width)`. `size` is a case's bytes on a device, roughly."""

    def run(share: tuple[list[int], int]) -> dict[int, R]:
        with seat():
            return dict(zip(share[0], work([cases[index] for index in share[0]], share[1]), strict=True))

    cases = [replace(case, data=laid_out(case.model, case.data)) for case in cases]
    groups = defaultdict(list)
    for index, case in enumerate(cases):
        groups[case.model, signature((case.data, case.guess))].append(index)
    queues = []
    for members in groups.values():
        width = batch_width(len(members), size(cases[members[0]]))
        queues.append([(members[at : at + width], width) for at in range(0, len(members), width)])
    # Groups alternate, so that they compile at once.
    shares = [share for turn in zip_longest(*queues) for share in turn if share]
    results = {index: result for part in parallel_map(run, shares) for index, result in part.items()}
    return [results[index] for index in range(len(cases))]


def laid_out(model: Any, data: PyTree) -> PyTree:
    """The data as this thread's device takes them best."""
    return model.for_gpu(data) if current_device().platform != "cpu" and hasattr(model, "for_gpu") else data


def stacked(cases: Sequence[Case], width: int) -> tuple[PyTree, PyTree]:
    """The data and guesses, with a row per case."""
    rows = filled(range(len(cases)), width)
    return jax.tree.map(lambda *leaves: np.array(leaves)[rows], *[(case.data, case.guess) for case in cases])


def filled(rows: Sequence[int], width: int) -> list[int]:
    """The last row repeats to fill the width."""
    return [*rows, *[rows[-1]] * (width - len(rows))]


def data_size(case: Case) -> int:
    return sum(np.size(leaf) for leaf in jax.tree.leaves(case.data))
