"""Products with one block of rows of a rectangular matrix. The block is the last argument."""

from collections.abc import Iterator

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.rows import readable
from rmtdist.tiles.sparse_block import SparseBlock
from rmtdist.tiles.strips import strips_of

type Block = np.ndarray | SparseBlock

_STRIP_BYTES = 500_000  # a strip this small is still in cache for its second product
_FEWEST_ROWS_PER_VECTOR = 4
_FUSED_FROM = 2**18  # values in a block; under it the loop does not repay its loading
_MOST_FUSED_VECTORS = 9  # with more, BLAS is as quick
_ROWS_SUMMED_AT_ONCE = 128


def strips(block: np.ndarray, vectors: np.ndarray) -> list[slice]:
    """Ranges of rows that stay in cache, unless adding up their results would cost more."""
    if not block.flags.c_contiguous:
        return [slice(None)]
    step = max(_STRIP_BYTES // block[0].nbytes, _FEWEST_ROWS_PER_VECTOR * vectors[0].size)
    return strips_of(len(block), step)


def times(weights: np.ndarray, block: Block) -> np.ndarray:
    return block @ weights


def transposed_times(values: np.ndarray, block: Block) -> np.ndarray:
    return (values.T @ block).T


def normal_times(vectors: np.ndarray, block: Block) -> np.ndarray:
    if isinstance(block, SparseBlock):
        return transposed_times(block @ vectors, block)
    if _worth_fusing(block, vectors):
        return _fused_gradients(vectors, np.zeros(len(block), block.dtype), block)[:-1]
    total = np.zeros(vectors.T.shape)
    for rows in strips(block, vectors):
        total += (block[rows] @ vectors).T @ block[rows]
    return total.T


def gram(targets: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(block, SparseBlock):
        return block.gram(), transposed_times(targets, block)
    return block.T @ block, transposed_times(targets.astype(block.dtype, copy=False), block)


def columns(positions: np.ndarray, block: Block) -> np.ndarray:
    return block.columns(positions) if isinstance(block, SparseBlock) else block[:, positions]


def gradient_and_loss(weights: np.ndarray, targets: np.ndarray, block: Block) -> np.ndarray:
    """Xᵀr, followed by ‖r‖², for r = X·weights - targets."""
    if isinstance(block, np.ndarray) and _worth_fusing(block, weights):
        return _fused_gradients(weights, targets, block)
    total = np.zeros(len(weights) + 1)
    for rows, strip in _in_strips(block, weights):
        residual = strip @ weights - targets[rows]
        total[:-1] += residual @ strip
        total[-1] += np.square(residual, dtype=np.float64).sum()
    return total


def squared_residuals(weights: np.ndarray, targets: np.ndarray, block: Block) -> np.ndarray:
    """‖X·w - targets‖² for each column w."""
    total = np.zeros(weights.shape[1])
    for rows, strip in _in_strips(block, weights):
        residuals = strip @ weights - targets[rows, None]
        total += np.square(residuals, dtype=np.float64).sum(axis=0)
    return total


def row_norms(block: Block) -> np.ndarray:
    """Each row's, squared."""
    return block.row_norms() if isinstance(block, SparseBlock) else np.vecdot(block, block)


def _in_strips(block: Block, vectors: np.ndarray) -> Iterator[tuple[slice, Block]]:
    if isinstance(block, SparseBlock):
        yield slice(None), block
    else:
        yield from ((rows, block[rows]) for rows in strips(block, vectors))


def _worth_fusing(block: np.ndarray, vectors: np.ndarray) -> bool:
    few = vectors[0].size <= _MOST_FUSED_VECTORS
    return few and block.size >= _FUSED_FROM and block.flags.c_contiguous


def _fused_gradients(weights: np.ndarray, targets: np.ndarray, block: np.ndarray) -> np.ndarray:
    rows = np.array(weights.T, block.dtype, order="C", ndmin=2)
    totals = np.zeros((len(rows), block.shape[1] + 1))
    _add_gradients(readable(block), rows, readable(targets), totals)
    return totals.T.reshape(-1, *weights.shape[1:])


@compiled
def _add_gradients(
    block: np.ndarray, weights: np.ndarray, targets: np.ndarray, totals: np.ndarray
) -> None:
    """Both products of four rows at a time, which reads the block once and at memory's speed."""
    n, p = block.shape
    sums, zero = np.zeros_like(weights), block.dtype.type(0)
    for i in range(0, n, 4):
        i1, i2, i3 = min(i + 1, n - 1), min(i + 2, n - 1), min(i + 3, n - 1)
        a, b, c, d = block[i], block[i1], block[i2], block[i3]
        for k in range(len(weights)):
            w, own = weights[k], sums[k]
            r = s = t = u = zero
            for j in range(p):
                r += a[j] * w[j]
                s += b[j] * w[j]
                t += c[j] * w[j]
                u += d[j] * w[j]
            r -= targets[i]
            s = s - targets[i1] if i + 1 < n else zero
            t = t - targets[i2] if i + 2 < n else zero
            u = u - targets[i3] if i + 3 < n else zero
            for j in range(p):
                own[j] += r * a[j] + s * b[j] + t * c[j] + u * d[j]
            totals[k, p] += r * r + s * s + t * t + u * u
            if (i + 4) % _ROWS_SUMMED_AT_ONCE == 0 or i + 4 >= n:
                for j in range(p):
                    totals[k, j] += own[j]
                    own[j] = 0
