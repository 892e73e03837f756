"""From what a user gives to a local path or a remote one."""

import os
import re
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path, PurePath
from typing import Any

from rmtdist.errors import InputError
from rmtdist.storage.remote import RemotePath

Location = Path | RemotePath
Place = str | os.PathLike[str] | RemotePath

_URL = re.compile(r"(?i)[a-z][a-z0-9+.:-]+://")
_FLATTENED_URL = re.compile(r"(s3a?|gc?s|az|abfss?|https?):/[^/]")


def is_url(place: Any) -> bool:
    return isinstance(place, RemotePath) or (isinstance(place, str) and bool(_URL.match(place)))


def locate(place: Place) -> Location:
    """A URL as a `RemotePath`, and anything else as a `Path`."""
    if isinstance(place, RemotePath):
        return place
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"Give a path or a URL, not a {type(place).__name__}.")
    text = os.fspath(place)
    if flattened := _FLATTENED_URL.match(text):
        raise InputError(
            f"This URL has lost a slash of {flattened[1]}://, as it does in a pathlib.Path. "
            "Give it as a string."
        )
    text = text.removeprefix("file://")
    # Path.expanduser raises on a name such as ~data.csv, which a shell leaves as it is.
    return RemotePath.of(text) if is_url(text) else Path(os.path.expanduser(text))


def address(path: Location) -> str:
    """What `locate` turns back into ``path``. Unlike ``str(path)`` it may hold a secret."""
    return path.url if isinstance(path, RemotePath) else str(path)


def is_taken(path: Location) -> bool:
    """Whether anything has this name, even a broken link."""
    return path.exists() if isinstance(path, RemotePath) else os.path.lexists(path)


def within(folder: Any, file: Location) -> PurePath:
    """The path of ``file`` from ``folder``, which is of the same kind."""
    return file.relative_to(folder)


def opened(path: Location) -> AbstractContextManager[Any]:
    """For a library that takes a path or a file: a local path as it is, or else an open file."""
    return path.open("rb") if isinstance(path, RemotePath) else nullcontext(path)
