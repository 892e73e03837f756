"""The covariance of a table with no more columns than rows, from its p × p Gram matrix.

One pass gives the moments and the matrix, which any scaling of the columns then reuses.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import dger

from rmtdist.data.moments import BlockMoments, block_moments, merge_moments
from rmtdist.methods.gram_blocks import Blocks
from rmtdist.methods.spike_count import Bulk, Components, sparse_floor, varying_columns
from rmtdist.methods.tridiagonal import Tridiagonal, largest_signs
from rmtdist.tiles.profiles import project
from rmtdist.tiles.rows import Preparation
from rmtdist.tiles.sparse_block import SparseBlock

# Bytes less 128 have products of at most 2¹⁴, so float32 sums 2¹⁰ of them with no rounding.
_EXACT_ROWS = 1024
_STRIP_VALUES = 2**16


class TallGram:
    def __init__(self, blocks: Blocks, *, scale: bool, leading: int) -> None:
        self._blocks, self._n = blocks, blocks.samples.n
        self._gram = np.zeros((blocks.samples.p,) * 2)
        self._moments = merge_moments(self._summed_blocks(), blocks.samples.table)
        blocks.samples.moments = self._moments  # so that no later step makes a pass for them
        variance = self._gram.diagonal() / self._n
        self._columns = varying_columns(self._moments.variance)
        deviation = np.sqrt(variance[self._columns])
        floor = sparse_floor(self._moments.reach[self._columns], self._n)
        self._weights = 1 / np.maximum(deviation, floor)
        self._directions = np.empty((0, len(self._columns)))
        units = 1 / (deviation * np.sqrt(self._n / (self._n - 1))) if scale else 1.0
        plain = Tridiagonal(self._weighted(units))
        self.eigenvalues = plain.values / (self._n - 1)
        self._units, self._leading = units, plain.vectors(min(leading, len(self._columns)))

    def principal(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the loadings of the leading components. One pass gives the scores."""
        loadings, directions = np.zeros((2, count, len(self._gram)))
        loadings[:, self._columns] = self._leading[:count]
        loadings *= largest_signs(loadings)[:, None]
        directions[:, self._columns] = loadings[:, self._columns] * self._units
        scores = np.empty((self._n, count))
        task = partial(_scores, self._moments.mean, directions)
        for part, block in self._blocks.map(task, title="Scores", stored=True) if count else ():
            scores[part] = block
        return scores, loadings.T

    def scaled(self) -> Components:
        """The components of the columns, each divided by its deviation or its floor."""
        matrix = self._weighted(self._weights)
        energy = matrix.diagonal().copy()
        reduced = Tridiagonal(matrix)

        def vectors(count: int) -> Iterator[np.ndarray]:
            self._directions = reduced.vectors(count)
            yield from self._directions

        return Components(reduced.values[: self._n - 1].clip(0), energy, vectors)

    def rescaled(self, bulk: Bulk) -> Components:
        """The same, with each column divided by its noise. A pass may find the floors."""
        directions = self._directions[: bulk.spikes]
        floor = sparse_floor(self._most_residual(directions), self._n)
        if (floor > bulk.noise).any():
            floor = sparse_floor(self._largest_residual(directions), self._n)
        self._weights /= np.maximum(bulk.noise, floor)
        return self.scaled()

    def _most_residual(self, directions: np.ndarray) -> np.ndarray:
        """A bound on `_largest_residual` from the columns' ranges alone."""
        reach = self._moments.reach[self._columns] * self._weights
        projector = directions.T @ directions
        return reach + np.abs(projector, out=projector) @ reach

    def _largest_residual(self, leading: np.ndarray) -> np.ndarray:
        directions = np.zeros((len(leading), len(self._gram)))
        directions[:, self._columns] = leading
        weights = np.zeros(len(self._gram))
        weights[self._columns] = self._weights
        task = partial(_residual_reach, self._moments.mean, weights, directions)
        reach = np.zeros_like(weights)
        for _, part in self._blocks.map(task, title="Measuring the noise"):
            np.maximum(reach, part, out=reach)
        return reach[self._columns]

    def _weighted(self, weights: np.ndarray | float) -> np.ndarray:
        whole = len(self._columns) == len(self._gram)
        matrix = self._gram.copy() if whole else self._gram[np.ix_(self._columns, self._columns)]
        matrix *= weights
        matrix *= np.reshape(weights, (-1, 1))
        return matrix

    def _summed_blocks(self) -> Iterator[BlockMoments]:
        """Add up the blocks' centred Gram matrices (Chan's update), passing on their moments."""
        blocks, rows, origin = self._blocks, 0, None
        mean = np.zeros(len(self._gram))
        for _, (moments, gram, drift) in blocks.map(_block_gram, title="Covariance", stored=True):
            if moments.unusable:
                blocks.samples.refuse_missing()  # by a cheaper pass, which counts them
            # Means are kept relative to the first, as a large offset would round them.
            origin = moments.mean if origin is None else origin
            share = moments.rows / (rows + moments.rows)
            with np.errstate(all="ignore"):  # merge_moments refuses values that overflow
                step = (moments.mean - origin) + drift - mean
                self._gram += gram
                _add_outer(self._gram, rows * share, step)
                mean += step * share
            rows += moments.rows
            del gram
            yield moments


def _add_outer(matrix: np.ndarray, weight: float, vector: np.ndarray) -> None:
    dger(weight, vector, vector, a=matrix.T, overwrite_a=True)


def _scores(mean: np.ndarray, directions: np.ndarray, block: Any) -> np.ndarray:
    if isinstance(block, np.ndarray):
        return project(mean, directions, block)
    return block @ directions.T - directions @ mean


def _block_gram(block: Any) -> tuple[BlockMoments, np.ndarray, np.ndarray]:
    """The block's moments, its centred Gram matrix, and the rounding error of its mean."""
    moments = block_moments(block)
    if not isinstance(block, np.ndarray):
        return moments, _gram_of_sparse(block, moments.mean), np.zeros(block.shape[1])
    if block.dtype == np.uint8 and len(block) >= 2 * block.shape[1]:
        return moments, _gram_of_bytes(block), np.zeros(block.shape[1])
    n, p = block.shape
    # Narrow strips stay in the cache. Wide ones would not, and each would add a large matrix.
    height = _STRIP_VALUES // p if 4 * p * p <= _STRIP_VALUES else n
    gram, sums = np.zeros(()), np.zeros(p)
    with np.errstate(all="ignore"):
        for start in range(0, n, height):
            centred = np.subtract(block[start : start + height], moments.mean, dtype=np.float64)
            product = centred.T @ centred
            gram, sums = np.add(product, gram, out=product), sums + np.ones(len(centred)) @ centred
    return moments, gram, sums / n


def _gram_of_sparse(block: Any, mean: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        centring = Preparation(mean, np.ones_like(mean), np.dtype(np.float64))
        return SparseBlock.of(centring, block).gram()


def _gram_of_bytes(block: np.ndarray) -> np.ndarray:
    """Images take half the time in float32, where these sums are exact."""
    gram, sums = np.zeros((block.shape[1],) * 2), np.zeros(block.shape[1])
    product = np.empty(gram.shape, np.float32)
    for start in range(0, len(block), _EXACT_ROWS):
        strip = block[start : start + _EXACT_ROWS].astype(np.float32)
        strip -= 128
        gram += np.matmul(strip.T, strip, out=product)
        sums += np.ones(len(strip), np.float32) @ strip
    # Centring n·G keeps to integers, so the cancellation loses nothing.
    gram *= len(block)
    _add_outer(gram, -1.0, sums)
    gram /= len(block)
    return gram


def _residual_reach(
    mean: np.ndarray, weights: np.ndarray, directions: np.ndarray, block: np.ndarray
) -> np.ndarray:
    """The largest size in each scaled column once ``directions`` are projected out."""
    reach, height = np.zeros(len(mean)), max(64, 2**15 // len(mean))
    for start in range(0, len(block), height):  # strips that stay in the cache
        strip = np.subtract(block[start : start + height], mean, dtype=np.float64)
        strip *= weights
        strip -= (strip @ directions.T) @ directions
        np.maximum(reach, np.abs(strip, out=strip).max(axis=0), out=reach)
    return reach
