"""Writing beside a path and swapping, so that a failed write changes nothing."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rmtdist.errors import ComputationError, InputError


def check_folder(path: Path) -> None:
    """Refuse a path whose folder is missing or cannot be written."""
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
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write a file or a folder at. It becomes ``path`` if the body succeeds."""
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
