"""The folder of a sweep: whose it is, and who may write to it."""

import os
import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock, Timeout

from rmtdist.errors import InputError
from rmtdist.results.lease import busy, is_leased, leased
from rmtdist.results.store import is_sweep_store, refuse_newer_format, stored_attributes
from rmtdist.results.uploading import whole_copy
from rmtdist.runtime.scratch import scratch_folder
from rmtdist.storage import Location, Place, RemotePath, is_taken, locate

# Inside an array's folder: Zarr warns of any unknown file at the root.
_LOCK = Path("status", "writer.lock")
_SECONDS_FOR_LOCK = 1.0  # `has_writer` holds it for a moment


class Hold(Protocol):
    """The right to write. Both methods raise if it was lost."""

    def renew(self) -> None: ...

    def check(self) -> None: ...


class _Locked:
    """A lock is never lost."""

    def renew(self) -> None:
        pass

    check = renew


LOCKED: Hold = _Locked()


def sweep_folder(store: Place) -> Location:
    """The path of a sweep that exists or may be started. Anything else there is refused."""
    if not isinstance(store, str | os.PathLike | RemotePath) or not str(store):
        raise InputError(f"The store must be the path or the URL of a folder, not {store!r}.")
    path = whole_copy(locate(store).absolute())
    attributes = stored_attributes(path)
    if attributes is None:
        # Looked at again, since another run may have made its first commit meanwhile.
        if is_taken(path) and not is_unused(path) and stored_attributes(path) is None:
            raise InputError(
                f"{path} exists and is not a sweep's store, so it is never written to. "
                "Choose another name."
            )
        return path
    refuse_newer_format(path, attributes)
    if not is_sweep_store(path):
        raise InputError(
            f"{path} holds a saved {attributes['kind']} result, and not a store that a sweep can "
            "resume. Choose another name."
        )
    return path


def is_unused(path: Location) -> bool:
    """Empty, but for what a writer leaves if it is killed before its first commit."""
    if isinstance(path, RemotePath):
        return not path.is_file() and not path.files()
    ours = (path / _LOCK, path / _LOCK.parent)
    return path.is_dir() and all(
        entry in ours or entry.match("zarr.*.partial") for entry in path.rglob("*")
    )


def sole_writer(path: Location) -> AbstractContextManager[Hold]:
    return leased(path) if isinstance(path, RemotePath) else _locked(path)


@contextmanager
def _locked(path: Path) -> Iterator[Hold]:
    """Hold the folder's lock, which the system releases however this process ends."""
    lock = FileLock(path / _LOCK, timeout=_SECONDS_FOR_LOCK)
    try:
        (path / _LOCK).parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise busy(path) from None
    except OSError as error:
        raise InputError(
            f"Cannot write to {path} ({error.strerror}). Choose another place."
        ) from None
    try:
        for leftover in list(path.rglob(f"*.{'[0-9a-f]' * 32}.partial")):
            leftover.unlink()
        yield LOCKED
    finally:
        lock.release()


def has_writer(path: Location) -> bool | None:
    """Whether a run holds the lock now. None if this user may not open it to find out."""
    if isinstance(path, RemotePath):
        return is_leased(path)
    if not (path / _LOCK).exists():
        return False
    try:
        with FileLock(path / _LOCK, timeout=0.1):  # longer than another look holds it
            return False
    except Timeout:
        return True
    except OSError:
        return None


class Refuge:
    """A private file in the scratch folder, for finished cells that the store had no room for."""

    def __init__(self, store_id: str) -> None:
        self.path = scratch_folder() / f"rmtdist-unsaved-{store_id}"

    def keep(self, content: Any) -> bool:
        try:
            descriptor = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError:
            return False
        try:
            with open(descriptor, "wb") as file:
                pickle.dump(content, file)
        except OSError:
            self.clear()
            return False
        return True

    def load(self) -> Any:
        """What was kept, or None. Only a file that this user made is trusted."""
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            if not hasattr(os, "getuid") or self.path.lstat().st_uid == os.getuid():
                return pickle.loads(self.path.read_bytes())
        return None

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()
