"""A header followed by raw values: ``.npy``, and IDX, the format of MNIST."""

import gzip
import io
import math
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from rmtdist.data.chunks import CHUNK_BYTES
from rmtdist.data.limits import require_room
from rmtdist.data.stored import StoredRows, keep_stream
from rmtdist.data.table import matrix_shape
from rmtdist.errors import InputError
from rmtdist.storage import Location

_LONGEST_HEADER = 10_012
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def open_bytes(path: Location) -> IO[bytes]:
    """The file's contents, unpacked as they are read if it is gzipped."""
    file = path.open("rb")
    is_gzipped = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    if not is_gzipped:
        return file
    unpacked: Any = gzip.GzipFile(fileobj=file)
    unpacked.myfileobj = file  # which it closes
    return unpacked


def is_binary_array(start: bytes) -> bool:
    is_idx = len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES and start[3] > 0
    return is_idx or start.startswith(npy.MAGIC_PREFIX)


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    fortran: bool
    dtype: np.dtype

    @classmethod
    def read(cls, file: IO[bytes]) -> Header:
        """Leaves ``file`` at the first value."""
        start = file.read(4)
        if start[:2] == b"\0\0":
            shape = struct.unpack(f">{start[3]}I", file.read(4 * start[3]))
            return cls(shape, False, np.dtype(_IDX_TYPES[start[2]]))
        file.seek(0)
        # NumPy checks the header's stated length only after reading that much.
        head = io.BytesIO(file.read(_LONGEST_HEADER))
        first_version = npy.read_magic(head) == (1, 0)
        header = cls(
            *(npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(head)
        )
        file.seek(head.tell())
        if any(length < 0 for length in header.shape):
            raise ValueError(f"its header gives the shape {header.shape}")
        return header

    def mapped(self, path: Location, offset: int, available: int) -> Any:
        """The matrix whose values lie in the ``available`` bytes at ``offset``, still unread."""
        self._check_type(path)
        if available < self.nbytes:
            raise self._cut_short(path, available)
        return StoredRows(path.resolve(), offset, self.shape, self.dtype, self.fortran).lazy()

    def streamed(self, path: Location, file: IO[bytes]) -> Any:
        """The matrix whose values come next in ``file``, read once."""
        self._check_type(path)
        blocks = self._blocks(path, file)
        return keep_stream(blocks, self.shape, self.dtype, fortran=self.fortran)

    def whole(self, path: Location, file: IO[bytes]) -> np.ndarray:
        """The array in memory and in its own shape. It may hold text."""
        self._refuse_objects(path)
        require_room(2 * self.nbytes, f"holding {path}")
        values = np.concatenate([np.empty(0, self.dtype), *self._blocks(path, file)])
        return values.reshape(self.shape, order="F" if self.fortran else "C")

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def _blocks(self, path: Location, file: IO[bytes]) -> Iterator[np.ndarray]:
        step = -(-CHUNK_BYTES // self.dtype.itemsize) * self.dtype.itemsize
        for done in range(0, self.nbytes, step):
            wanted = min(step, self.nbytes - done)
            block = file.read(wanted)
            if len(block) < wanted:
                raise self._cut_short(path, done + len(block))
            yield np.frombuffer(block, self.dtype)
        file.read(1)  # gzip checks its sum only on reaching the end

    def _check_type(self, path: Location) -> None:
        self._refuse_objects(path)
        matrix_shape(self.shape, self.dtype)

    def _refuse_objects(self, path: Location) -> None:
        if self.dtype.hasobject:
            raise InputError(
                f"{path} holds pickled Python objects, which are never loaded because they can "
                "run code. Save the array again with .astype(float), or .astype(str) for labels."
            )

    def _cut_short(self, path: Location, available: int) -> InputError:
        return InputError(
            f"{path} is cut short: its header promises {self.nbytes:,} bytes of values "
            f"(shape {self.shape}), and it holds {available:,}. Copy or save it again."
        )
