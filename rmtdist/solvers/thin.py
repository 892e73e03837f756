"""Products of a few long rows with many, shared among this process's threads by runs of columns."""

from functools import partial

import numpy as np

from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, compute

_VALUES_WORTH_A_TASK = 1_000_000


def overlaps(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    """``few @ many.T``, in the precision of ``many``."""
    few = few.astype(many.dtype, copy=False)
    tasks = [Task(partial(np.matmul, few[:, run], many[:, run].T)) for run in _runs(many)]
    return np.sum(compute(tasks, local=True), axis=0, dtype=np.float64)


def combinations(weights: np.ndarray, many: np.ndarray) -> np.ndarray:
    """``weights @ many``, likewise."""
    weights = weights.astype(many.dtype)
    tasks = [Task(partial(np.matmul, weights, many[:, run])) for run in _runs(many)]
    return np.concatenate(compute(tasks, local=True), axis=1, dtype=np.float64)


def _runs(many: np.ndarray) -> list[slice]:
    count = max(min(many.size // _VALUES_WORTH_A_TASK, local_threads()), 1)
    step = -(-many.shape[1] // count)
    return [slice(start, start + step) for start in range(0, many.shape[1], step)]
