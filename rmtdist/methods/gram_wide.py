"""The covariance of a table with more columns than rows, from its n × n Gram matrix.

A block holds whole columns, so it is centred and scaled in the pass that first reads it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rmtdist.data.moments import BlockMoments, block_moments, merge_moments
from rmtdist.methods.gram_blocks import Blocks
from rmtdist.methods.spike_count import (
    SMALLEST_VARIANCE,
    Bulk,
    Components,
    sparse_floor,
    varying_columns,
)
from rmtdist.methods.tridiagonal import Tridiagonal, largest_signs
from rmtdist.tiles.sparse_rows import centred_products

_FIRST_VECTORS = 16


class WideGram:
    def __init__(self, blocks: Blocks, *, scale: bool, leading: int) -> None:
        samples = blocks.samples
        self._blocks, self._n = blocks, samples.n
        plain, self._gram = np.zeros((samples.n,) * 2), np.zeros((samples.n,) * 2)
        statistics, self._weights = np.empty((4, samples.p)), np.empty(samples.p)
        task = partial(_first_grams, scale)
        for part, (moments, weights, *grams) in blocks.map(task, title="Covariance", stored=True):
            if moments.unusable:
                samples.refuse_missing()  # by a cheaper pass, which counts them
            self._weights[part] = weights
            statistics[:, part] = moments.mean, moments.squares, moments.minimum, moments.maximum
            with np.errstate(all="ignore"):  # merge_moments refuses values that overflow
                plain += grams[0]
                self._gram += grams[1]
            del grams
        self._mean, self._squares, minimum, maximum = statistics
        joined = BlockMoments(samples.n, self._mean, self._squares, minimum, maximum, 0, None)
        whole = samples.moments = merge_moments([joined], samples.table)
        self._columns = varying_columns(whole.variance)
        self._scores = np.empty((0, samples.n))
        reduced = Tridiagonal(plain)
        self.eigenvalues = reduced.values / (samples.n - 1)
        self._scale, self._leading = scale, reduced.vectors(min(leading, samples.n))

    def principal(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The scores and the loadings of the leading components. One pass gives the loadings."""
        units = np.zeros(len(self._mean))
        variance = self._squares[self._columns] / (self._n - 1)
        units[self._columns] = 1 / np.sqrt(variance) if self._scale else 1
        lengths = np.sqrt(self.eigenvalues[:count, None] * (self._n - 1))
        loadings = np.empty((count, len(units)))
        task = partial(_loadings, self._leading[:count] / lengths)
        blocks = self._blocks.map(task, self._mean, units, title="Loadings", stored=True)
        for part, block in blocks if count else ():
            loadings[:, part] = block
        signs = largest_signs(loadings)[:, None]
        loadings *= signs
        return (self._leading[:count] * lengths * signs).T, loadings.T

    def scaled(self) -> Components:
        """The components of the columns, each divided by its deviation or its floor."""
        reduced = Tridiagonal(self._gram)
        del self._gram

        def vectors(count: int) -> Iterator[np.ndarray]:
            self._scores = reduced.vectors(count)
            at_once = self._blocks.layout.vectors_at_once
            # Most counts end early, so the first pass brings few.
            starts = [0, *range(min(_FIRST_VECTORS, at_once), count, at_once)]
            for start, stop in pairwise([*starts, count]):
                scores = self._scores[start:stop]
                loadings = np.empty((len(scores), len(self._mean)))
                for part, block in self._pass(partial(_loadings, scores), title="Components"):
                    loadings[:, part] = block
                for index, value in enumerate(reduced.values[start:stop]):
                    yield loadings[index, self._columns] / np.sqrt(value)
                del loadings

        values = reduced.values[: min(self._n - 1, len(self._columns))].clip(0)
        return Components(values, (self._squares * self._weights**2)[self._columns], vectors)

    def rescaled(self, bulk: Bulk) -> Components:
        """The same, with each column divided by its noise, in one more pass."""
        noise = np.ones(len(self._mean))
        noise[self._columns] = bulk.noise
        task, divisors = partial(_second_gram, self._scores[: bulk.spikes]), np.empty_like(noise)
        self._gram = np.zeros((self._n,) * 2)
        for part, (divisor, gram) in self._pass(task, noise, title="Measuring the noise"):
            divisors[part] = divisor
            self._gram += gram
            del gram
        self._weights /= divisors
        return self.scaled()

    def _pass(self, task: Callable[..., Any], *vectors: np.ndarray, title: str) -> Iterator[Any]:
        return self._blocks.map(task, self._mean, self._weights, *vectors, title=title, stored=True)


def _first_grams(
    scale: bool, block: Any
) -> tuple[BlockMoments, np.ndarray, np.ndarray, np.ndarray]:
    """Moments, weights, and the Gram matrices for ``eigenvalue`` and for counting spikes."""
    dense, n = isinstance(block, np.ndarray), block.shape[0]
    moments = block_moments(block := block if dense else block.tocsr())
    with np.errstate(all="ignore"):
        deviation = np.sqrt(moments.squares / n)
        reach = np.maximum(moments.maximum - moments.mean, moments.mean - moments.minimum)
        varies = moments.squares / n > SMALLEST_VARIANCE
        weights = np.where(varies, 1 / np.maximum(deviation, sparse_floor(reach, n)), 0)
        units = np.where(varies, np.sqrt((n - 1) / moments.squares), 1) if scale else 1.0
        if not dense:
            plain = centred_products(moments.mean, units * np.ones_like(weights), block)
            return moments, weights, plain, centred_products(moments.mean, weights, block)
        columns = np.subtract(block, moments.mean, dtype=np.float64)
        if scale:
            columns *= units
        plain = columns @ columns.T
        columns *= weights / units
        return moments, weights, plain, columns @ columns.T


def _scaled(mean: np.ndarray, weights: np.ndarray, block: Any) -> np.ndarray:
    block = block if isinstance(block, np.ndarray) else block.toarray()
    columns = np.subtract(block, mean, dtype=np.float64)
    columns *= weights
    return columns


def _loadings(scores: np.ndarray, mean: np.ndarray, weights: np.ndarray, block: Any) -> np.ndarray:
    if isinstance(block, np.ndarray):
        return scores @ _scaled(mean, weights, block)
    return (scores @ block - np.outer(scores.sum(axis=1), mean)) * weights


def _second_gram(
    scores: np.ndarray, mean: np.ndarray, weights: np.ndarray, noise: np.ndarray, block: Any
) -> tuple[np.ndarray, np.ndarray]:
    columns = _scaled(mean, weights, block)
    residual = scores.T @ (scores @ columns)
    residual -= columns
    reach = np.abs(residual, out=residual).max(axis=0)
    divisors = np.maximum(noise, sparse_floor(reach, len(columns)))
    if not isinstance(block, np.ndarray):
        del columns, residual
        return divisors, centred_products(mean, weights / divisors, block.tocsr())
    columns /= divisors
    return divisors, columns @ columns.T
