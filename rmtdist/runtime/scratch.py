"""Scratch space for arrays that do not fit in memory.

Scratch files have no name, so the system reclaims them however the process ends.
"""

import errno
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
import numpy as np
import psutil

from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime.scheduler import current_worker

_ALIGNMENT = 64
_OPEN: weakref.WeakValueDictionary[tuple[str, int], ScratchFile] = weakref.WeakValueDictionary()


def scratch_folder() -> Path:
    """A worker's own folder, Dask's ``temporary-directory``, or the system's if it is a disk."""
    if worker := current_worker():
        own = Path(worker.local_directory)
        if own.parent.parent != Path(tempfile.gettempdir()):  # else it was given none
            return own
    chosen = dask.config.get("temporary-directory", None)
    if chosen:
        if not Path(chosen).is_dir():
            raise InputError(f"The scratch folder {chosen} does not exist. Create it first.")
        return Path(chosen)
    folder = tempfile.gettempdir()
    if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        mounts = psutil.disk_partitions(all=True)
        if any(mount.mountpoint == folder and mount.fstype == "tmpfs" for mount in mounts):
            return Path("/var/tmp")
    return Path(folder)


def free_scratch_bytes() -> int:
    return shutil.disk_usage(scratch_folder()).free


@contextmanager
def writing_scratch() -> Iterator[None]:
    """Turn a full scratch disk into one clear message."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise ComputationError(
            f"The scratch disk at {scratch_folder()} is full. Free some space, or set "
            "DASK_TEMPORARY_DIRECTORY to a folder on a larger disk."
        ) from None


class ScratchFile:
    """An append-only file of arrays, which lasts as long as any array stored in it."""

    def __init__(self) -> None:
        with writing_scratch():
            self._file = tempfile.TemporaryFile(dir=scratch_folder(), buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def for_this_thread(cls, owner: str) -> ScratchFile:
        """One file a thread and owner: writers never wait, and few descriptors stay open."""
        key = owner, threading.get_ident()
        file = _OPEN.get(key)
        if file is None:
            file = _OPEN[key] = cls()
        return file

    def append(self, array: np.ndarray) -> Stored:
        offset = self._file.seek(-(-self._file.tell() // _ALIGNMENT) * _ALIGNMENT)
        rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        with writing_scratch():
            while len(rest):
                rest = rest[self._file.write(rest.data) :]
        return Stored(self, offset, array.shape, array.dtype)

    def map(self, offset: int, length: int) -> memoryview:
        lead = offset % mmap.ALLOCATIONGRANULARITY
        # A private map is never written, but is writable, so compiled loops see the usual type.
        mapped = mmap.mmap(
            self._file.fileno(), lead + length, offset=offset - lead, access=mmap.ACCESS_COPY
        )
        return memoryview(mapped)[lead:]


class ScratchLostError(Exception):
    """A stored array was asked for outside the process that wrote it."""


@dataclass(frozen=True)
class Stored:
    """An array in a scratch file. It counts as memory only while ``load()``'s result is held."""

    file: ScratchFile | None
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def load(self) -> np.ndarray:
        if self.file is None:
            raise ScratchLostError
        length = int(np.prod(self.shape)) * self.dtype.itemsize
        if length == 0:
            return np.empty(self.shape, self.dtype)
        return np.frombuffer(self.file.map(self.offset, length), self.dtype).reshape(self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (None, self.offset, self.shape, self.dtype)


def loaded(array: np.ndarray | Stored) -> np.ndarray:
    return array.load() if isinstance(array, Stored) else array
