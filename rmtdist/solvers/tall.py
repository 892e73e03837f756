"""Float64 algebra on tall blocks of either precision, a cached strip at a time, on every thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, compute
from rmtdist.tiles.narrow import column_products, combine_columns
from rmtdist.tiles.strips import strips_of

_VALUES_IN_A_STRIP = 131_072
_STRIPS_IN_A_TASK = 8


def grams(block: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """``blockᵀ`` times itself and each other block."""

    def of_strip(rows: slice) -> np.ndarray:
        return np.array([column_products(block[rows], right[rows]) for right in (block, *others)])

    return _summed(of_strip, block)


def rotate(block: np.ndarray, rotation: np.ndarray, out: np.ndarray) -> np.ndarray:
    """``block @ rotation``, into ``out``, which may be the block itself."""

    def of_strip(rows: slice) -> int:
        combine_columns(block[rows], rotation, out[rows])
        return 0

    _summed(of_strip, block)
    return out


def _summed(of_strip: Callable[[slice], Any], block: np.ndarray) -> Any:
    step = max(_VALUES_IN_A_STRIP // block.shape[1], 256)
    strips = strips_of(len(block), step)
    count = min(-(-len(strips) // _STRIPS_IN_A_TASK), local_threads())
    tasks = [Task(partial(sum, map(of_strip, strips[i::count]))) for i in range(count)]
    return sum(compute(tasks, local=True))
