"""What a reader holds in memory is checked against the budget before it is read."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from rmtdist.runtime.memory import Budget, Memory

_NEGLIGIBLE_BYTES = 16_000_000  # a budget too small for these is left to the method's own plan
_BYTES_A_TASK = 600  # Dask keeps one for each chunk
_CHUNK_BYTES = 15_000_000
_memory: ContextVar[Memory] = ContextVar("memory", default=None)


@contextmanager
def reading_within(memory: Memory) -> Iterator[None]:
    """Hold the readers to this cap. None leaves the present one in force."""
    token = _memory.set(_memory.get() if memory is None else memory)
    try:
        yield
    finally:
        _memory.reset(token)


def require_room(size: float, purpose: str) -> None:
    if size > _NEGLIGIBLE_BYTES:
        Budget.of(_memory.get()).require(size, purpose)


def require_room_to_open(shape: tuple[int, ...], dtype: np.dtype) -> None:
    """An array that stays in its file still needs one row's worth, and a task for each chunk."""
    chunks = min(math.prod(shape[:1]), math.prod(shape) * dtype.itemsize / _CHUNK_BYTES)
    size = 8 * math.prod(shape[1:]) + _BYTES_A_TASK * chunks
    require_room(size, f"opening {' × '.join(f'{length:,}' for length in shape)} values")


def while_room(blocks: Iterable[Any], purpose: str) -> Iterator[Any]:
    """Blocks that the caller keeps, for as long as joining and converting them would fit."""
    held = 0
    for block in blocks:
        held += block.nbytes
        require_room(2 * held, purpose)
        yield block
