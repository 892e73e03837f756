"""A seekable file whose bytes are fetched by ranges."""

import io
from collections.abc import Callable
from typing import Any

_LEAST_AHEAD, _MOST_AHEAD = 2**15, 2**23


class RangeFile(io.RawIOBase):
    """It reads further ahead the longer it is read in order: a header is cheap, a stream fast."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch, self._size = fetch, size
        self._position = self._start = 0
        self._held, self._ahead = memoryview(b""), _LEAST_AHEAD

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("a seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        out, at = memoryview(buffer).cast("B"), self._position
        if at >= self._size:
            return 0
        if not 0 <= at - self._start < len(self._held):
            in_order = 0 <= at - self._start - len(self._held) < self._ahead
            self._ahead = min(2 * self._ahead, _MOST_AHEAD) if in_order else _LEAST_AHEAD
            stop = min(at + max(len(out), self._ahead), self._size)
            self._start, self._held = at, memoryview(self._fetch(at, stop))
        part = self._held[at - self._start :][: len(out)]
        out[: len(part)] = part
        self._position += len(part)
        return len(part)
