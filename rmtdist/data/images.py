"""A collection of images: a folder of picture files, or an IDX file of pixels."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import xarray as xr

from rmtdist.data.binary import Header, open_bytes
from rmtdist.data.files import reading
from rmtdist.data.opening import open_samples
from rmtdist.errors import ComputationError, InputError
from rmtdist.runtime.progress import stage
from rmtdist.storage import locate

# Pillow cannot decode HEIC. Such files are listed all the same, so that they are reported.
_SUFFIXES = ".jpg .jpeg .jfif .png .bmp .gif .tif .tiff .webp .avif .pgm .ppm .heic .heif"
_NO_CLASS = "(none)"

Content = bytes | np.ndarray | str
"""A file's bytes, an array of pixels, or the reason why the file cannot be read."""


@dataclass(frozen=True)
class Images:
    """``table`` has their ids and labels. Its rows are pixels, or else positions in ``files``."""

    table: xr.DataArray
    files: tuple[Path, ...] = ()
    shape: tuple[int, ...] = ()
    other_files: int = 0

    def __len__(self) -> int:
        return len(self.table)

    @property
    def coordinates(self) -> dict[str, np.ndarray]:
        names = [name for name in ("sample", "truth") if name in self.table.coords]
        return {name: self.table[name].to_numpy() for name in names}

    @property
    def fingerprint(self) -> str:
        """Of the ids, labels and contents, so that moving or touching the files changes nothing."""
        names = repr([values.tolist() for values in self.coordinates.values()])
        return hashlib.sha256(names.encode() + b"".join(self._digests)).hexdigest()

    def contents(self, start: int = 0) -> Iterator[Content]:
        """Each image from position ``start`` on, as it was when it was fingerprinted."""
        for position, content in enumerate(self._read(start), start):
            if _digest(content) != self._digests[position]:
                raise ComputationError(
                    f"The image {self.table['sample'].values[position]} changed during the run. "
                    "Restore it to resume, or start another store."
                )
            yield content

    @cached_property
    def _digests(self) -> list[bytes]:
        digests = []
        with stage("Reading the images", len(self)) as advance:
            for content in self._read(0):
                digests.append(_digest(content))
                advance()
        return digests

    def _read(self, start: int) -> Iterator[Content]:
        rows = self.table.data[start:]
        if self.files:
            yield from (_read_file(self.files[position]) for position in rows[:, 0])
        elif len(rows):
            for block in rows.blocks:
                yield from block.compute(scheduler="synchronous").reshape(-1, *self.shape)


def open_images(
    source: str | os.PathLike[str], *, labels: Any = None, classes: Any = None, limit: Any = None
) -> Images:
    """The images of a folder or an IDX file. The keywords are those of `open_samples`."""
    path = locate(source)
    if not isinstance(path, Path):
        raise InputError(f"Images are read from a disk, and not from {path}. Download them first.")
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    selection = {"labels": labels, "classes": classes, "limit": limit}
    if path.is_dir():
        images = _list_folder(path)
        return replace(images, table=open_samples(images.table, **selection))
    shape = image_shape(path)
    return Images(open_samples(path, **selection), shape=shape)


def image_shape(path: Path) -> tuple[int, ...]:
    try:
        with reading(path), open_bytes(path) as file:
            header = Header.read(file)
    except InputError, KeyError:
        raise InputError(
            f"{path} cannot be read as an IDX or .npy file. Give one, or a folder of images."
        ) from None
    if header.dtype != np.uint8 or len(header.shape) < 3 or header.shape[3:] not in ((), (3,)):
        raise InputError(
            f"{path} holds {header.dtype} of shape {header.shape}. Images must be uint8, of shape "
            "(n, height, width) or (n, height, width, 3)."
        )
    return header.shape[1:]


def _list_folder(folder: Path) -> Images:
    found, suffixes = list(_walk(folder)), _SUFFIXES.split()
    files = sorted(file for file in found if file.suffix.lower() in suffixes)
    if not files:
        raise InputError(f"There are no images in {folder}. Their names must end in {_SUFFIXES}.")
    # A name need not be valid UTF-8, but an id must.
    ids = [
        os.fsencode(file.relative_to(folder).as_posix()).decode(errors="backslashreplace")
        for file in files
    ]
    table = xr.DataArray(
        np.arange(len(files))[:, None],
        dims=("sample", "feature"),
        coords={"sample": np.array(ids, object)},
    )
    folders = [name.split("/")[:-1] for name in ids]
    # An archive often unpacks into one more folder, which names no class.
    depth = len(Path(os.path.commonpath(["/".join(parts) for parts in folders])).parts)
    truth = [parts[depth] if len(parts) > depth else _NO_CLASS for parts in folders]
    if len(set(truth)) > 1:
        table.coords["truth"] = "sample", np.array(truth, object)
    return Images(table, tuple(files), other_files=len(found) - len(files))


def _walk(folder: Path) -> Iterator[Path]:
    """Every file but the hidden ones. Links are followed, except round a loop."""

    def stop(error: OSError) -> NoReturn:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}. Mend that first.")

    for parent, folders, names in os.walk(folder, onerror=stop, followlinks=True):
        above = {path.resolve() for path in (Path(parent), *Path(parent).parents)}
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or name.endswith(".zarr"))
            and Path(parent, name).resolve() not in above
        ]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _read_file(path: Path) -> Content:
    try:
        return path.read_bytes() if path.is_file() else "not a file"
    except OSError as error:
        return error.strerror or "cannot be read"


def _digest(content: Content) -> bytes:
    if isinstance(content, np.ndarray):
        content = repr(content.shape).encode() + content.tobytes()
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).digest()
