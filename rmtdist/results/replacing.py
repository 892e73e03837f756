"""Writing beside a path and swapping, so that a failed write changes nothing."""

import errno
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rmtdist.errors import ComputationError, InputError
from rmtdist.results.uploading import uploading
from rmtdist.storage import Location, RemotePath, StorageError


def check_folder(path: Location) -> None:
    """Refuse a path whose folder is missing or cannot be written."""
    if isinstance(path, RemotePath):
        probe = path.with_name(f".rmtdist-{uuid.uuid4().hex}")
        try:
            probe.write_bytes(b"")
            probe.delete()
        except StorageError as error:
            raise StorageError(str(error).replace(str(probe), str(path))) from None
        return
    folder = Path(os.path.realpath(path)).parent
    if not os.path.isdir(folder):
        raise InputError(f"Cannot write {path}: there is no folder {folder}. Create it first.")
    try:
        # Permission bits say nothing of read-only mounts or of root, so try it.
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {folder} is not writable ({error.strerror}). "
            "Choose another folder."
        ) from None


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yield a path to write a file or a folder at. It becomes ``path`` if the body succeeds."""
    if isinstance(path, Path):
        with _swapping(path) as draft:
            yield draft
        return
    try:
        with uploading(path) as draft:
            yield draft
    except OSError as error:
        raise ComputationError(
            f"Could not write {path}: {error.strerror or error}. It holds what it held before, or "
            "else the whole of the new content. Mend that and run again."
        ) from None


@contextmanager
def _swapping(path: Path) -> Iterator[Path]:
    target = Path(os.path.realpath(path))  # through a link, so that the link survives
    try:
        workshop = Path(tempfile.mkdtemp(prefix=".rmtdist-", dir=target.parent))
        draft, earlier = workshop / f"draft{target.suffix}", workshop / "earlier"
        try:
            yield draft
            if draft.is_dir() and target.exists():
                target.rename(earlier)  # no rename replaces a folder that holds files
            draft.replace(target)
        finally:
            if earlier.exists() and not target.exists():
                earlier.rename(target)
            shutil.rmtree(workshop, ignore_errors=True)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cause = "the disk is full" if full else error.strerror or error
        step = "Free some space or choose" if full else "Choose"
        raise ComputationError(
            f"Could not write {path}: {cause}. Nothing there was changed. {step} another place."
        ) from None


def write_durably(path: Path, content: bytes) -> None:
    """Write a new file through to the disk: some file systems report a full disk only then."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
