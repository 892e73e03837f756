"""Running one batch of cells, inside a task."""

import os
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat

import numpy as np

from rmtdist.redaction import without_secrets
from rmtdist.results.sweep_layout import Piece
from rmtdist.runtime.copies import DriverPath
from rmtdist.runtime.scheduler import current_client
from rmtdist.sweeps.outputs import Outputs
from rmtdist.sweeps.streams import stream, term
from rmtdist.sweeps.study import Study

_MOST_BYTES = 8_000_000
_LONGEST_MESSAGE = 2000
_FRAMES_KEPT = 5


@dataclass(frozen=True)
class Batch:
    cells: np.ndarray
    """Positions in the flattened grid."""
    seconds: float
    """No cell starts after this long, so a batch that turns out dear hands the rest back."""
    width: int = 1
    """How many batches were meant to run at once."""


@dataclass(frozen=True)
class Outcome:
    pieces: list[Piece]
    count: int
    """How many cells ran, from the first."""
    seconds: float
    interrupted: bool


def batch_runner(study: Study, inputs: Iterable[str]) -> Callable[[Batch], Outcome]:
    """What a task calls. Files among the ``inputs`` reach workers that cannot see them."""
    named = {name: study.fixed.get(name) for name in inputs} if current_client() else {}
    files = {
        name: DriverPath(path)
        for name, path in named.items()
        if isinstance(path, str) and os.path.exists(path)
    }
    return partial(_run_with_files, study, files) if files else partial(run_batch, study)


def _run_with_files(study: Study, files: dict[str, DriverPath], batch: Batch) -> Outcome:
    paths = {name: file.here() for name, file in files.items()}
    return run_batch(replace(study, fixed=study.fixed | paths), batch)


def run_batch(study: Study, batch: Batch) -> Outcome:
    cell, fixed, outputs, clock = study.cell, study.fixed, Outputs(), time.perf_counter
    values, terms = {}, {}
    for name, along in zip(study.axes, np.unravel_index(batch.cells, study.shape), strict=True):
        labels, places = study.axes[name], along.tolist()
        known = {place: term(name, labels[place]) for place in set(places)}
        values[name], terms[name] = [labels[at] for at in places], [known[at] for at in places]
    addresses = map("".join, zip(repeat(f"{study.seed};"), *(terms[k] for k in sorted(terms))))
    names = list(study.axes)[:-1]
    points = zip(*values.values(), strict=True)
    count, interrupted, began = 0, False, clock()
    deadline = began + batch.seconds
    for index, point, address in zip(batch.cells.tolist(), points, addresses, strict=True):
        try:
            # A point ends with its repeat, which the cell is not told.
            outputs.add(index, cell(stream(address), **dict(zip(names, point)), **fixed))  # noqa: B905
        except KeyboardInterrupt:
            interrupted = True
            break
        except BaseException as error:  # sys.exit() in a cell must not end the sweep
            outputs.fail(index, _failure_text(error))
        count += 1
        if clock() > deadline or outputs.nbytes > _MOST_BYTES:
            break
    pieces = [part for piece in outputs.pieces() for part in _without_echoes(study, piece)]
    return Outcome(pieces, count, clock() - began, interrupted)


def _failure_text(error: BaseException) -> str:
    message = without_secrets("".join(traceback.format_exception_only(error)).strip())
    lines = [message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}..."]
    for frame, line in list(traceback.walk_tb(error.__traceback__))[1:][-_FRAMES_KEPT:]:
        code = frame.f_code
        lines.append(f"  in {code.co_name}, {os.path.basename(code.co_filename)} line {line}")
    return "\n".join(lines).encode(errors="backslashreplace").decode()


def _without_echoes(study: Study, piece: Piece) -> list[Piece]:
    """Drop outputs that only repeat a grid parameter: the coordinate holds them already."""
    if not (echoed := sorted(piece.columns.keys() & study.axes.keys())):
        return [piece]
    places = dict(zip(study.axes, np.unravel_index(piece.cells, study.shape), strict=True))
    same = np.ones(len(piece.cells), dtype=bool)
    for name in echoed:
        returned = zip(piece.columns[name].values.tolist(), places[name].tolist(), strict=True)
        same &= [value == study.axes[name][place] for value, place in returned]
    columns = {
        name: replace(column, values=column.values[same])
        for name, column in piece.columns.items()
        if name not in echoed
    }
    text = f"InputError: An output hides a grid parameter ({', '.join(echoed)}). Rename it."
    parts = Piece(piece.cells[same], columns), Piece.failed(piece.cells[~same], text)
    return [part for part in parts if len(part.cells)]
