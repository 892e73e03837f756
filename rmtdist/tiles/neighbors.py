"""Each row's nearest neighbours so far, kept up to date tile by tile."""

from typing import NamedTuple

import numpy as np

from rmtdist.tiles.building import Rows, row_products
from rmtdist.tiles.compiled import compiled

_RUN = 64  # entries that one vector test clears at a time


class Nearest(NamedTuple):
    """Squared distances and row numbers, nearest first. Of equal distances the lower row wins."""

    distances: np.ndarray
    indices: np.ndarray

    @classmethod
    def none_yet(cls, rows: int, count: int, dtype: np.dtype) -> Nearest:
        return cls(np.full((rows, count), np.inf, dtype), np.full((rows, count), -1, np.int32))

    def part(self, rows: slice) -> Nearest:
        return Nearest(self.distances[rows], self.indices[rows])

    def absorb(self, other: Nearest) -> None:
        _absorb(*self, *other)


def search_tile(
    rows: Rows, columns: Rows, of_rows: Nearest, of_columns: Nearest, buffer: np.ndarray
) -> None:
    """Offer every pair in a tile to both of its rows. No row is its own neighbour here."""
    inner = buffer[: len(rows.norms) * len(columns.norms)].reshape(len(rows.norms), -1)
    row_products(rows, columns, inner)
    top, left = rows.positions.start, columns.positions.start
    _search(inner, rows.norms, columns.norms, top, left, *of_rows, *of_columns)


@compiled
def _offer(
    distances: np.ndarray, indices: np.ndarray, row: int, distance: float, index: int
) -> None:
    place = distances.shape[1]
    while place and (distance, index) < (distances[row, place - 1], indices[row, place - 1]):
        if place < distances.shape[1]:
            distances[row, place] = distances[row, place - 1]
            indices[row, place] = indices[row, place - 1]
        place -= 1
    if place < distances.shape[1]:
        distances[row, place], indices[row, place] = distance, index


@compiled
def _search(
    inner: np.ndarray,
    row_norms: np.ndarray,
    column_norms: np.ndarray,
    top: int,
    left: int,
    row_distances: np.ndarray,
    row_indices: np.ndarray,
    column_distances: np.ndarray,
    column_indices: np.ndarray,
) -> None:
    height, length = inner.shape
    limits = column_distances[:, -1].copy()
    for i in range(height):
        own, limit = row_norms[i], row_distances[i, -1]
        for start in range(i + 1 if top == left else 0, length, _RUN):
            stop = min(start + _RUN, length)
            run, norms, bounds = inner[i, start:stop], column_norms[start:stop], limits[start:stop]
            promising = False
            for j in range(len(run)):
                run[j] = (own - run[j]) + (norms[j] - run[j])
                promising |= (run[j] <= limit) | (run[j] <= bounds[j])
            if not promising:
                continue
            for j in range(len(run)):
                if run[j] <= limit:
                    _offer(row_distances, row_indices, i, run[j], left + start + j)
                    limit = row_distances[i, -1]
                if run[j] <= bounds[j]:
                    _offer(column_distances, column_indices, start + j, run[j], top + i)
                    bounds[j] = column_distances[start + j, -1]


@compiled
def _absorb(
    distances: np.ndarray, indices: np.ndarray, more_distances: np.ndarray, more_indices: np.ndarray
) -> None:
    for row in range(len(distances)):
        for place in range(distances.shape[1]):
            _offer(distances, indices, row, more_distances[row, place], more_indices[row, place])
