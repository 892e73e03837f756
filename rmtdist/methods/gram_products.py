"""The smaller Gram matrix of a centred table as an operator."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rmtdist.methods.gram_blocks import Blocks
from rmtdist.methods.gram_plan import is_tall
from rmtdist.operators import Operator

if TYPE_CHECKING:
    from dask.array import Array

_VALUES_IN_A_STRIP = 500_000
_FEWEST_LINES = 64  # or adding up the strips' products would cost more than making them


class GramProducts(Operator):
    """YᵀY / (n - 1) for a tall table and YYᵀ / (n - 1) for a wide one, where Y = (X - mean)·units.

    Each product is a pass over the data, unless the layout has room to form the matrix.
    A line is a row of a tall table, or a column of a wide one.
    """

    def __init__(self, blocks: Blocks, units: np.ndarray) -> None:
        samples = blocks.samples
        super().__init__(min(samples.n, samples.p), np.float64, blocks.layout.plan)
        self._blocks, self._tall = blocks, is_tall(samples)
        self._mean, self._units = samples.moments.mean, units / np.sqrt(samples.n - 1)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        if self._blocks.layout.complete:
            return self._matrix @ vectors
        total = np.zeros(vectors.shape)
        for _, part in self._pass(vectors, back=True):
            total += part
        return total * self._units[:, None] if self._tall else total

    def across(self, vectors: np.ndarray) -> np.ndarray:
        """Half a product: Y or Yᵀ times the vectors, over √(n - 1), with a row for each line."""
        samples = self._blocks.samples
        images = np.empty((max(samples.n, samples.p), vectors.shape[1]))
        for lines, part in self._pass(vectors, back=False):
            images[lines] = part
        return images

    def to_dask(self) -> Array:
        centred = (self._blocks.samples.table.chunk().data - self._mean) * self._units
        return centred.T @ centred if self._tall else centred @ centred.T

    @cached_property
    def _matrix(self) -> np.ndarray:
        run, total = partial(self._blocks.map, title="Covariance"), np.zeros(self.shape)
        by_column = self._mean, self._units
        if self._tall:
            parts = run(partial(_gram_of_lines, *by_column, tall=True))
        else:
            parts = run(partial(_gram_of_lines, tall=False), *by_column)
        for _, part in parts:
            total += part
            del part
        return total

    def _pass(self, vectors: np.ndarray, *, back: bool) -> Iterator[tuple[slice, np.ndarray]]:
        run = partial(self._blocks.map, title="Multiplying", stored=True)
        if self._tall:
            weighted = np.multiply(vectors, self._units[:, None], order="C")
            return run(partial(_on_rows, weighted, self._mean, back=back))
        vectors = np.ascontiguousarray(vectors, np.float64)
        return run(partial(_on_columns, vectors, back=back), self._mean, self._units)


def _gram_of_lines(
    mean: np.ndarray, units: np.ndarray, block: np.ndarray, *, tall: bool
) -> np.ndarray:
    centred = np.subtract(block, mean, dtype=np.float64)
    centred *= units
    return centred.T @ centred if tall else centred @ centred.T


def _on_rows(vectors: np.ndarray, mean: np.ndarray, block: Any, *, back: bool) -> np.ndarray:
    ones = np.ones(block.shape[0])
    if isinstance(block, np.ndarray):
        return _dense_products(block, mean[None], ones[:, None], vectors, back=back)
    return _sparse_products(block, ones, mean, ones[:, None], vectors, back=back)


def _on_columns(
    vectors: np.ndarray, mean: np.ndarray, units: np.ndarray, block: Any, *, back: bool
) -> np.ndarray:
    if isinstance(block, np.ndarray):
        return _dense_products(block.T, mean[:, None], units[:, None], vectors, back=back)
    return _sparse_products(
        block.T, mean, np.ones(len(vectors)), units[:, None], vectors, back=back
    )


def _sparse_products(
    lines: Any,
    left: np.ndarray,
    right: np.ndarray,
    units: np.ndarray,
    vectors: np.ndarray,
    *,
    back: bool,
) -> np.ndarray:
    """As below. The mean, left·rightᵀ, would fill the zeros in, so it is applied on its own."""
    images = lines @ vectors
    images -= np.outer(left, right @ vectors)
    images *= units
    if not back:
        return images
    images *= units
    return lines.T @ images - np.outer(right, left @ images)


def _dense_products(
    lines: np.ndarray, mean: np.ndarray, units: np.ndarray, vectors: np.ndarray, *, back: bool
) -> np.ndarray:
    """Z times the vectors, and with ``back`` Zᵀ times that, for Z = (lines - mean)·units."""
    height = max(_VALUES_IN_A_STRIP // lines.shape[1], _FEWEST_LINES)
    mean, images = np.broadcast_to(mean, lines.shape), np.empty((len(lines), vectors.shape[1]))
    total = np.zeros(vectors.shape[::-1])
    for start in range(0, len(lines), height):
        part = slice(start, start + height)
        strip = np.subtract(lines[part], mean[part], dtype=np.float64)
        images[part] = strip @ vectors * units[part]
        if back:
            total += (images[part] * units[part]).T @ strip
    return total.T if back else images
