"""An object, or a prefix of objects, with the part of `pathlib.Path` that rmtdist uses."""

import errno
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple

from rmtdist.errors import InputError
from rmtdist.redaction import without_secrets
from rmtdist.storage.ranges import RangeFile

_S3 = ("s3", "s3a")
_WEB = ("http", "https")
_VERSION_KEYS = ("ETag", "etag", "LastModified", "mtime", "updated", "created")
_CREDENTIALS = "Check the credentials in the environment, or in fsspec's configuration."


class StorageError(InputError, OSError):
    """The storage refused, or cannot be reached. Unlike a missing object, this is never ignored."""


class Stat(NamedTuple):
    st_size: int
    version: str
    """It changes when the object is written."""


@dataclass(frozen=True, repr=False)
class RemotePath:
    """It prints without its secrets, and holds no credentials: a worker uses its own.

    It is no `os.PathLike`, so that code which would take it for a local path fails at once.
    """

    scheme: str
    host: str
    """The bucket, or the server with any login."""
    key: PurePosixPath
    query: str = ""

    @classmethod
    def of(cls, url: str) -> RemotePath:
        scheme, _, rest = url.partition("://")
        scheme = scheme.lower()
        if "::" in scheme:
            raise InputError(f"{url} is a chained URL. Give the URL of the object itself.")
        if scheme in _S3 and without_secrets(url) != url:
            raise InputError(
                f"The URL of {url} holds a password or a query, which S3 does not take. Take it "
                "out, and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
            )
        rest, mark, query = rest.partition("?")
        host, _, key = rest.lstrip("/").partition("/")
        if not host:
            raise InputError(f"{url} names no bucket. Write {scheme}://BUCKET/NAME.")
        return cls(scheme, host, PurePosixPath("/", key.lstrip("/")), mark + query)

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.host}{self.key}{self.query}"

    def __str__(self) -> str:
        return without_secrets(f"{self.scheme}://{self.host}{self.key}")

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return RemotePath.of, (self.url,)  # apart, the key would pass for a local path

    def __truediv__(self, name: str | PurePosixPath) -> RemotePath:
        return replace(self, key=self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def stem(self) -> str:
        return self.key.stem

    @property
    def suffix(self) -> str:
        return self.key.suffix

    def with_name(self, name: str) -> RemotePath:
        if not self.name:
            raise InputError(f"{self} is a whole bucket. Give a name inside it.")
        return replace(self, key=self.key.with_name(name))

    def relative_to(self, other: Any) -> PurePosixPath:
        return self.key.relative_to(other.key)

    def is_relative_to(self, other: Any) -> bool:
        return f"{self}/".startswith(f"{str(other).rstrip('/')}/")

    def resolve(self) -> RemotePath:
        return self

    absolute = resolve

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def stat(self) -> Stat:
        with self._access() as (system, path):
            return _stat(system.info(path))

    def files(self) -> dict[RemotePath, Stat]:
        """Every object under this prefix, in order of name."""
        with suppress(FileNotFoundError), self._access() as (system, path):
            prefix = f"{path.rstrip('/')}/"
            return {
                self / name.removeprefix(prefix): _stat(info)
                for name, info in sorted(system.find(path, detail=True).items())
                if name.startswith(prefix) and not name.endswith("/")  # a console's empty "folder"
            }
        return {}

    def rglob(self, pattern: str) -> Iterator[RemotePath]:
        return (file for file in self.files() if file.key.match(pattern))

    def names(self) -> list[str]:
        """The objects and prefixes directly under this one."""
        with suppress(FileNotFoundError), self._access() as (system, path):
            found = {entry.rstrip("/") for entry in system.ls(path, detail=False)}
            return sorted(entry.rpartition("/")[2] for entry in found - {path.rstrip("/")})
        return []

    def read_bytes(self, start: int | None = None, stop: int | None = None) -> bytes:
        with self._access() as (system, path):
            return system.cat_file(path, start=start, end=stop)

    def open(self, mode: str = "rb") -> IO[bytes]:
        """For reading only. On S3 a read fails if the object was replaced since it was opened."""
        with self._access() as (system, path):
            file = system.open(path, "rb", cache_type="none")
            if isinstance(file, io.BytesIO):  # the memory file system gives all readers one cursor
                return io.BytesIO(file.getvalue())
            size = file.seek(0, io.SEEK_END)

        def fetch(start: int, stop: int) -> bytes:
            with self._access():
                file.seek(start)
                return file.read(stop - start)

        return io.BufferedReader(RangeFile(fetch, size))

    def write_bytes(self, content: bytes) -> None:
        """Readers see the old object or the new one, and never a part."""
        with self._access(writing=True) as (system, path):
            system.pipe_file(path, content)

    def create(self, content: bytes) -> bool:
        """Write the object unless it exists, in one step. Returns whether it was written."""
        with self._access(writing=True) as (system, path):
            try:
                system.pipe_file(path, content, mode="create")
            except OSError as error:
                # Servers word the refusal in two ways, and a tie between two puts in a third.
                refused = isinstance(error, FileExistsError) or error.errno == errno.EINVAL
                if refused or _code(error) == "ConditionalRequestConflict":
                    return False
                raise
        return True

    def delete(self) -> None:
        with suppress(FileNotFoundError), self._access(writing=True) as (system, path):
            system.rm_file(path)

    def _kind(self) -> str | None:
        with suppress(FileNotFoundError), self._access() as (system, path):
            return system.info(path)["type"]
        return None

    @contextmanager
    def _access(self, *, writing: bool = False) -> Iterator[tuple[Any, str]]:
        """The file system and the path in it. Its errors, which may quote the URL, stop here."""
        from fsspec import url_to_fs

        if writing and self.scheme in _WEB:
            raise InputError(f"{self} can only be read. Write to a bucket or a local folder.")
        # Listings that are cached would hide another run's writes.
        options: dict[str, Any] = {"use_listings_cache": False}
        if self.scheme in _S3:
            options["max_concurrency"] = 1  # or each read first asks for the object's size
        try:
            yield url_to_fs(self.url, **options)
        except Exception as error:  # each file system has errors of its own, few of them OSError
            raise self._explained(error) from None

    def _explained(self, error: Exception) -> OSError:
        said = str(getattr(error, "strerror", None) or error).rstrip(".") or type(error).__name__
        said = without_secrets(said.replace(self.query, "").replace(self.url, str(self)))
        cause = error.__cause__
        if _code(error) == "NoSuchBucket":
            why, step = f"there is no bucket {self.host!r}", "Create it, or correct the name."
        elif isinstance(error, ImportError) and self.scheme in _S3:
            why, step = "S3 needs the package s3fs", "Run: pip install 'rmtdist[s3]'"
        elif isinstance(error, ImportError):
            why, step = f"a package is missing ({said})", "Install it."
        elif "Credentials" in type(error).__name__:
            why, step = f"there are no credentials ({said})", _CREDENTIALS
        elif isinstance(error, PermissionError) or getattr(cause, "status", 0) in (401, 403):
            why, step = "access was refused", _CREDENTIALS
        elif isinstance(error, FileNotFoundError) and not isinstance(cause, OSError):
            return FileNotFoundError(errno.ENOENT, "No such object", str(self))
        else:
            why, step = said, "Check the URL, the endpoint and the network."
        explained = StorageError(f"Cannot use {self}: {why}. {step}")
        explained.strerror = why
        return explained


def _code(error: Exception) -> str | None:
    """S3's own name for the error."""
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None


def _stat(info: dict[str, Any]) -> Stat:
    return Stat(info["size"], next((str(info[key]) for key in _VERSION_KEYS if info.get(key)), ""))
