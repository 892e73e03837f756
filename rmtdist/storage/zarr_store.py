"""The Zarr store at a location."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import Any

from zarr.abc.store import OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.storage import LocalStore

from rmtdist.storage.locations import Location
from rmtdist.storage.remote import RemotePath


def zarr_store(path: Location, *, guard: Callable[[], None] | None = None) -> Store:
    """Read-only, unless there is a ``guard``: it may raise to stop each write to object storage."""
    if isinstance(path, Path):
        return LocalStore(path.absolute(), read_only=guard is None)
    return _RemoteStore(path, guard)


class _RemoteStore(Store):
    """Zarr's own store for fsspec has no guard, and pickles credentials and raises raw errors."""

    supports_writes = supports_deletes = supports_listing = True

    def __init__(self, root: RemotePath, guard: Callable[[], None] | None) -> None:
        super().__init__(read_only=guard is None)
        self.root, self._guard = root, guard

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _RemoteStore) and other.root == self.root

    def __repr__(self) -> str:
        return str(self.root)

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteStore, (self.root, None)  # the right to write stays in this process

    def with_read_only(self, read_only: bool = False) -> _RemoteStore:
        return _RemoteStore(self.root, None if read_only else self._guard)

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        ends: tuple[int, ...] = ()
        match byte_range:
            case RangeByteRequest(start, end):
                ends = start, end
            case OffsetByteRequest(offset):
                ends = (offset,)
            case SuffixByteRequest(suffix):
                ends = (-suffix,)
        try:
            content = await asyncio.to_thread((self.root / key).read_bytes, *ends)
        except FileNotFoundError:
            return None
        return prototype.buffer.from_bytes(content)

    async def get_partial_values(
        self, prototype: Any, key_ranges: Iterable[tuple[str, Any]]
    ) -> list[Any]:
        return await asyncio.gather(*(self.get(key, prototype, part) for key, part in key_ranges))

    async def exists(self, key: str) -> bool:
        return await asyncio.to_thread((self.root / key).is_file)

    async def set(self, key: str, value: Any) -> None:
        await asyncio.to_thread(self._change, (self.root / key).write_bytes, value.to_bytes())

    async def delete(self, key: str) -> None:
        await asyncio.to_thread(self._change, (self.root / key).delete)

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await asyncio.to_thread((self.root / prefix).names):
            yield name

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for file in await asyncio.to_thread((self.root / prefix).files):
            yield str(file.relative_to(self.root))

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    def _change(self, action: Callable[..., None], *arguments: bytes) -> None:
        self._check_writable()
        assert self._guard is not None
        self._guard()
        action(*arguments)
