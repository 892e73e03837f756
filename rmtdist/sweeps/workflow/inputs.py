"""The files that a workflow reads: where they are, and a fingerprint of their content."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, cast

from rmtdist.errors import InputError
from rmtdist.storage import Location, RemotePath, StorageError, locate
from rmtdist.sweeps.workflow.tables import Input

_DATA_FOLDER = "RMTDIST_DATA"


def seen_from(folder: Path, place: str) -> Location:
    path = locate(place)
    return path if isinstance(path, RemotePath) else folder / path


def find_input(name: str, entry: Input, folder: Path) -> Location:
    """The absolute path or the URL of an input, which exists."""
    first, *rest = Path(entry.path).parts or ["."]
    if first in (f"${_DATA_FOLDER}", f"${{{_DATA_FOLDER}}}"):
        if not os.environ.get(_DATA_FOLDER):
            raise InputError(
                f"The input {name!r} is {entry.path}, and {_DATA_FOLDER} is not set. Set it to "
                f"the folder of your data. {entry.help}".strip()
            )
        path = locate(os.environ[_DATA_FOLDER]).absolute() / "/".join(rest)
    else:
        path = seen_from(folder, entry.path)
    if not (path.exists() if isinstance(path, RemotePath) else os.path.exists(path)):
        advice = entry.help or "Put it there, or correct its path."
        raise InputError(f"The input {name!r} is missing: there is no {path}. {advice}")
    return path


def fingerprint(path: Location) -> str:
    """The SHA-256 of a file, or of the names and contents of the files in a folder."""
    try:
        if path.is_dir():
            files = {file.relative_to(path).as_posix(): fingerprint(file) for file in _walk(path)}
            return digest(files)
        if not path.is_file():
            raise InputError(f"The input {path} is not a file or a folder. Save it as one.")
        with path.open("rb") as file:
            return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
    except StorageError:
        raise
    except OSError as error:
        raise InputError(
            f"Cannot read the input {error.filename or path}: {error.strerror}. Mend that first."
        ) from None


def stamp(path: Location) -> list[Any]:
    """Sizes and times, which show cheaply that an input has not been written to."""
    try:
        if isinstance(path, RemotePath):
            return list(path.files().items()) if path.is_dir() else [path.stat()]
        states = {file: file.stat() for file in (_walk(path) if path.is_dir() else [path])}
    except OSError:
        return []
    return sorted((file, state.st_size, state.st_mtime_ns) for file, state in states.items())


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _walk(folder: Location) -> Iterator[Any]:
    def stop(error: OSError) -> NoReturn:
        raise error

    if isinstance(folder, RemotePath):
        yield from folder.files()
        return
    for parent, _, names in os.walk(folder, onerror=stop, followlinks=True):
        yield from (Path(parent, name) for name in names)
