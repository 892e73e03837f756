"""Rows that lie uncompressed in a file: the user's own, or a temporary one made from a stream."""

import math
import os
import tempfile
import uuid
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np

from rmtdist.data.chunks import held_rows, lazy_rows
from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime.memory import format_size
from rmtdist.runtime.progress import stage
from rmtdist.runtime.scratch import free_scratch_bytes, scratch_folder, writing_scratch
from rmtdist.storage import Location

HELD_BYTES = 100_000_000
_SHARE_OF_FREE_DISK = 0.9


@dataclass(frozen=True)
class StoredRows:
    """Reads rows without mapping the file, since touched pages would count as memory."""

    path: Location
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran: bool = False
    spool: Spool | None = field(default=None, compare=False)

    def lazy(self) -> Any:
        return lazy_rows(self, self.shape, self.dtype)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        try:
            with self.path.open("rb") as file:
                if self.spool and file.read(len(self.spool.mark)) != self.spool.mark:
                    raise FileNotFoundError
                return self._read(file, start, stop)
        except (OSError, EOFError) as error:
            if self.spool:
                raise ComputationError(
                    "The temporary copy of the data cannot be read here: it is on another "
                    "machine, or the array that owned it was dropped. Save the data as .npy, "
                    "Zarr or Parquet where every worker can read them."
                ) from error
            raise ComputationError(
                f"{self.path} can no longer be read ({error}). It must stay unchanged while in "
                "use, and every worker must see it at this path."
            ) from error

    def _read(self, file: IO[bytes], start: int, stop: int) -> np.ndarray:
        n, *rest = self.shape
        p = math.prod(rest)
        if not self.fortran:
            return self._fill(file, start * p, np.empty((stop - start, *rest), self.dtype))
        columns = np.empty((p, stop - start), self.dtype)
        for j, column in enumerate(columns):
            self._fill(file, j * n + start, column)
        return columns.reshape(*reversed(rest), stop - start).T

    def _fill(self, file: Any, first: int, out: np.ndarray) -> np.ndarray:
        file.seek(self.offset + first * self.dtype.itemsize)
        if file.readinto(out.reshape(-1).view(np.uint8)) != out.nbytes:
            raise EOFError("it ends early")
        return out


class Spool:
    """A temporary file that lasts as long as this object. Copies sent to workers do not own it."""

    def __init__(self) -> None:
        # Linux lets other processes open a nameless file, which not even SIGKILL leaves behind.
        descriptors = Path(f"/proc/{os.getpid()}/fd")
        nameless = descriptors.is_dir()
        create: Any = tempfile.TemporaryFile if nameless else tempfile.NamedTemporaryFile
        self.file = create(dir=scratch_folder(), prefix="rmtdist-", buffering=0)
        weakref.finalize(self, self.file.close)
        self.path = descriptors / str(self.file.fileno()) if nameless else Path(self.file.name)
        # A descriptor's number is reused, so readers check that the file is still this one.
        self.mark = uuid.uuid4().bytes
        self.write(np.frombuffer(self.mark, np.uint8))

    def write(self, block: np.ndarray) -> None:
        rest = np.ascontiguousarray(block).reshape(-1).view(np.uint8)
        while len(rest):
            rest = rest[self.file.write(rest.data) :]

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "mark": self.mark}

    def __deepcopy__(self, memo: Any) -> Spool:
        return self


def keep_stream(
    blocks: Iterable[np.ndarray], shape: tuple[int, ...], dtype: np.dtype, *, fortran: bool = False
) -> Any:
    """A Dask matrix of values that come once, in order. ``shape[0]`` is -1 if not yet known."""
    held: list[np.ndarray] = []
    spool = None
    size = room = 0
    expected = max(math.prod(shape), 0)
    with stage("Unpacking the data", expected or None) as advance:
        for block in blocks:
            held.append(block.reshape(-1))
            size += block.size
            advance(block.size)
            if size * dtype.itemsize > HELD_BYTES:
                room = room or int(_SHARE_OF_FREE_DISK * free_scratch_bytes())
                _require_scratch(max(size, expected) * dtype.itemsize, room)
                with writing_scratch():
                    spool = spool or Spool()
                    while held:
                        spool.write(held.pop(0))
    if expected and size != expected:
        raise ValueError(f"it promises {expected:,} values and holds {size:,}")
    shape = size // math.prod(shape[1:]), *shape[1:]
    if spool:
        return StoredRows(spool.path, len(spool.mark), shape, dtype, fortran, spool).lazy()
    whole = np.concatenate(held, dtype=dtype.newbyteorder("="))
    held.clear()
    return held_rows(whole.reshape(shape, order="F" if fortran else "C").reshape(shape[0], -1))


def _require_scratch(size: int, room: int) -> None:
    if size > room:
        raise InputError(
            f"These data unpack to at least {format_size(size)}, and the scratch disk at "
            f"{scratch_folder()} can spare {format_size(room)}. Set DASK_TEMPORARY_DIRECTORY to a "
            "folder on a larger disk, or save them as .npy or Zarr, which are read in place."
        )
