"""Replacing a Zarr store on object storage, which has no rename, so that one copy is always whole.

A store counts only while its root ``zarr.json`` exists. The new result is first completed as a
draft beside the target. Readers use that draft for as long as the target has no root.
"""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rmtdist.results.lease import Lease, leased, workshop
from rmtdist.runtime.scratch import scratch_folder
from rmtdist.storage import Location, RemotePath, within

_ROOT = "zarr.json"


def whole_copy(path: Location) -> Location:
    """``path``, or the draft that stands in for it."""
    if isinstance(path, RemotePath) and path.suffix.lower() == ".zarr":
        draft = workshop(path) / "draft"
        if not (path / _ROOT).exists() and (draft / _ROOT).exists():
            return draft
    return path


@contextmanager
def uploading(target: RemotePath) -> Iterator[Path]:
    """Yield a local path for a file or a store, which becomes ``target`` if the body succeeds."""
    with tempfile.TemporaryDirectory(prefix="rmtdist-", dir=scratch_folder()) as folder:
        local = Path(folder, f"draft{target.suffix}")
        if target.suffix.lower() != ".zarr":
            yield local
            target.write_bytes(local.read_bytes())
            return
        with leased(target) as lease:
            yield local
            draft = workshop(target) / "draft"
            if whole_copy(target) == draft:  # an earlier save stopped halfway, so finish that
                _fill(target, _files(draft), lease)
            _fill(draft, _files(local), lease)
            _fill(target, _files(local), lease)
            _fill(draft, {}, lease)


def _files(store: Location) -> dict[str, Location]:
    found = (
        store.files() if isinstance(store, RemotePath) else filter(Path.is_file, store.rglob("*"))
    )
    return {within(store, file).as_posix(): file for file in found}


def _fill(store: RemotePath, files: Mapping[str, Location], lease: Lease) -> None:
    """The root goes first and comes last. No chunk is ever there without its array's metadata."""
    for name in sorted(_files(store), key=lambda name: (name != _ROOT, name.endswith(_ROOT))):
        lease.check()
        (store / name).delete()
    for name in sorted(files, key=lambda name: (name == _ROOT, not name.endswith(_ROOT))):
        content = files[name].read_bytes()
        lease.check()
        (store / name).write_bytes(content)
