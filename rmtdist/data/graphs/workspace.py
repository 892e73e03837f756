"""How building a graph shares out the memory budget, and where it keeps what does not fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rmtdist.data.graphs.adjacency import Vector
from rmtdist.data.stored import Spool, StoredRows
from rmtdist.errors import InputError
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.scratch import ScratchFile, Stored, loaded, writing_scratch

_MOST_NODES = 2**31 - 1
_BYTES_A_NODE = 40


@dataclass(frozen=True)
class Workspace:
    budget: Budget
    held: int
    """The bytes of edges that one stage may keep in memory."""
    batch: int
    """The entries that are sorted at once. Each takes up to 60 bytes meanwhile."""
    signed: bool = False
    """Whether the graph that is built may have negative weights."""

    @classmethod
    def of(cls, memory: Memory) -> Workspace:
        budget = Budget.of(memory)
        return cls(budget, budget.spare // 8, min(max(budget.spare // 300, 2**16), 2**23))

    def require_nodes(self, n: int) -> None:
        if not 0 < n <= _MOST_NODES:
            raise InputError(
                f"The graph has {n:,} nodes; it must have between 1 and {_MOST_NODES:,}. Check "
                "the size that its source states."
            )
        self.budget.require(n * _BYTES_A_NODE, f"a graph of {n:,} nodes")


class Shelf:
    """Arrays to come back to. Past ``held`` bytes, all of them move to scratch space."""

    def __init__(self, held: int) -> None:
        self.arrays: list[np.ndarray | Stored] = []
        self._room = held
        self._file: ScratchFile | None = None

    def add(self, array: np.ndarray) -> None:
        self._room -= array.nbytes
        if self._room < 0 and self._file is None:
            self._file = ScratchFile()
            self.arrays = [self._file.append(loaded(each)) for each in self.arrays]
        self.arrays.append(self._file.append(array) if self._file else array)

    def drain(self) -> Iterator[np.ndarray]:
        self._file = None
        self.arrays.reverse()
        while self.arrays:
            yield loaded(self.arrays.pop())


class VectorWriter:
    """A vector of at most ``longest`` values, written in order. Local workers can read it."""

    def __init__(self, dtype: type, longest: int, *, in_memory: bool) -> None:
        self._dtype: np.dtype = np.dtype(dtype)
        self._length = 0
        with writing_scratch():
            self._home: np.ndarray | Spool = np.empty(longest, dtype) if in_memory else Spool()

    def add(self, values: np.ndarray) -> None:
        if isinstance(self._home, Spool):
            with writing_scratch():
                self._home.write(values.astype(self._dtype, copy=False))
        else:
            self._home[self._length : self._length + len(values)] = values
        self._length += len(values)

    def finish(self) -> Vector:
        home = self._home
        if isinstance(home, Spool):
            return StoredRows(home.path, len(home.mark), (self._length,), self._dtype, spool=home)
        return home[: self._length]  # the pages beyond were never touched
