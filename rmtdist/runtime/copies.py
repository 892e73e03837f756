"""Files that a task opens by name, on workers that may not see them."""

import os
import tempfile
from pathlib import Path

from rmtdist.runtime.relay import Relay, stamp_of
from rmtdist.runtime.scratch import scratch_folder, writing_scratch

_BYTES_IN_A_PIECE = 16_000_000


class DriverPath:
    """A file or folder of the driver's. A worker that cannot see it gets a copy, once."""

    def __init__(self, path: str) -> None:
        self._path, self._relay = path, Relay(_piece, held=True)
        folders = list(os.walk(path, followlinks=True))
        names = [os.path.join(folder, name) for folder, _, files in folders for name in files]
        self._stamps = {name: stamp_of(name) for name in (names if folders else [path])}

    def here(self) -> str:
        """A path to it that this worker can open."""
        return self._relay.kept("path", self._find)[0]

    def _find(self) -> tuple[str, object]:
        """The path, and what keeps the copy there."""
        if all(stamp_of(name) == stamp for name, stamp in self._stamps.items()):
            return self._path, None
        above = Path(self._path).parent
        with writing_scratch():
            folder = tempfile.TemporaryDirectory(prefix="rmtdist-", dir=scratch_folder())
            for name, stamp in self._stamps.items():
                copy = Path(folder.name, Path(name).relative_to(above))
                copy.parent.mkdir(parents=True, exist_ok=True)
                with copy.open("wb") as file:
                    for start in range(0, stamp[0] if stamp else 0, _BYTES_IN_A_PIECE):
                        file.write(self._relay(name, start))
        return os.path.join(folder.name, Path(self._path).name), folder


def _piece(path: str, start: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(start)
        return file.read(_BYTES_IN_A_PIECE)
