"""One block's part of a reweighted covariance: its rows' distances, and their weighted sums."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rmtdist.tiles.strips import strips_of

_STRIP_VALUES = 100_000  # so that a strip stays in cache through all its steps
_ROWS_OF_A_WIDE_STRIP = 2048  # enough that adding up the strips' Gram matrices costs little
_PANEL = 48  # columns; narrower products lose more speed than the zeros they skip
_MOST_PANELS = 6
_CENTER_SOFTENING = 0.01  # keeps the centre from settling on a row


class Sums(NamedTuple):
    """Over rows y, each with a weight w in the scatter and a weight v in the centre."""

    gram: np.ndarray
    """Σ w·yᴴy."""
    pull: np.ndarray
    """Σ v·y."""
    mass: float
    """Σ v."""
    distances: np.ndarray
    """q, the mean squared entry of each y."""


@dataclass(frozen=True)
class Whitening:
    """Takes a stored row x to ``y = (x[columns] - center) @ matrix``, in the matrix's type."""

    columns: np.ndarray | slice
    center: np.ndarray
    matrix: np.ndarray
    """A vector stands for a diagonal matrix, and a square one is upper triangular."""

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        matrix = self.matrix
        if matrix.dtype.kind == "c":
            rows = as_complex(rows)
        y = np.empty((len(rows), len(matrix)), matrix.dtype)
        if self.center.any():
            np.subtract(rows[:, self.columns], self.center, out=y, casting="same_kind")
        else:
            y[:] = rows[:, self.columns]
        if matrix.ndim == 1:
            return np.multiply(y, matrix, out=y)
        if len(matrix) != matrix.shape[1]:
            return y @ matrix
        # SciPy's triangular product holds the interpreter's lock, so skip the zeros by panels.
        product, width = np.empty_like(y), max(_PANEL, 16 * -(-len(matrix) // (16 * _MOST_PANELS)))
        for start in range(0, len(matrix), width):
            stop = start + width
            np.matmul(y[:, :stop], matrix[:stop, start:stop], out=product[:, start:stop])
        return product


def as_complex(pairs: np.ndarray) -> np.ndarray:
    """Complex numbers from real and imaginary parts that alternate along the last axis."""
    pairs = np.ascontiguousarray(pairs)
    return pairs.view(np.result_type(pairs, np.complex64))


def strip_rows(width: int) -> int:
    return max(_STRIP_VALUES // width, min(4 * width, _ROWS_OF_A_WIDE_STRIP))


def whitened(whitening: Whitening, block: np.ndarray) -> np.ndarray:
    strips = strips_of(len(block), strip_rows(block.shape[1]))
    return np.concatenate([whitening(block[rows]) for rows in strips])


def weighted_sums(
    whitening: Whitening, softening: float | None, kept: np.ndarray, block: np.ndarray
) -> Sums:
    """The sums over the ``kept`` rows, with w = 1/(q + softening) and v near 1/√q, or else 1."""
    size, dtype = whitening.matrix.shape[-1], whitening.matrix.dtype
    wide = np.result_type(dtype, np.float64)
    gram, pull, mass = np.zeros((size, size), wide), np.zeros(size, wide), 0.0
    distances = np.empty(len(block))
    for rows in strips_of(len(block), strip_rows(block.shape[1])):
        y = whitening(block[rows])
        distances[rows] = q = np.vecdot(y, y).real / size
        v = root = kept[rows].astype(q.dtype)
        if softening is not None:
            v, root = v / np.sqrt(q + _CENTER_SOFTENING), v / np.sqrt(q + softening)
        pull += v @ y
        mass += v.sum(dtype=np.float64)
        if not (root == 1).all():
            y *= root[:, None]
        gram += y.conj().T @ y
    return Sums(gram, pull, mass, distances)
