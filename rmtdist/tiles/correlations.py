"""A table's columns made fit to correlate, and the large entries of a tile of correlations."""

from dataclasses import dataclass, replace

import numpy as np

from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.hashing import mix

_EXPLAINED = 1e-6  # a residual with less of the column's variance than this is rounding
_CLIPPINGS = 3
_LEAST_LIMIT = 3.0


@dataclass(frozen=True)
class Cleaning:
    """Weighs each sample, regresses some vectors out, scales to length 1 and clips outliers.

    The clip is such that one sample moves a correlation by about one standard error at most.
    """

    weights: np.ndarray
    basis: np.ndarray
    """Orthonormal rows, which span the constant."""
    freedom: float
    """One over the variance of a correlation between independent columns."""
    searched: np.ndarray
    """By column. The others become 0."""
    shuffle: int = 0
    """Unless 0, the key from which each column gets an order of its own."""

    @classmethod
    def of(cls, weights: np.ndarray, scores: np.ndarray, p: int) -> Cleaning:
        """``scores`` are the unweighted vectors to regress out, one a row."""
        from scipy.linalg import orth

        spanning = np.vstack([np.ones(len(weights)), weights, weights * scores])
        lengths = np.linalg.norm(spanning, axis=1, keepdims=True)
        basis = orth((spanning / np.where(lengths > 0, lengths, 1)).T, rcond=1e-6).T
        freedom = max(len(weights) - len(basis), 2)
        weights, basis = weights.astype(np.float32), basis.astype(np.float32, "C")
        return cls(weights, basis, freedom, np.ones(p, bool))

    def shuffled(self, key: np.uint64) -> Cleaning:
        return replace(self, shuffle=int(key), freedom=len(self.weights) - 1)

    def __call__(self, columns: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """``columns`` has one in each row. Positions beyond the table's are padding."""
        n, cleaned = columns.shape[1], np.zeros(columns.shape, np.float32)
        limit = np.float32(max(_LEAST_LIMIT, n**0.25) / n**0.5)
        wanted = np.flatnonzero(self.searched.take(positions, mode="clip"))
        _clean(columns, wanted, self.weights, self.basis, limit, cleaned)
        if self.shuffle:
            _shuffle(cleaned, positions, np.uint64(self.shuffle))
        return cleaned


def soft_threshold(scores: np.ndarray, threshold: float) -> np.ndarray:
    return scores - scores.clip(-threshold, threshold)


def entries_beyond(tile: np.ndarray, limit: float, *, diagonal: bool) -> tuple[np.ndarray, ...]:
    """The rows, columns and values of those larger in size, above the diagonal if it has one."""
    places = np.flatnonzero((tile > limit) | (tile < -limit))
    rows, columns = np.divmod(places.astype(np.int32), tile.shape[1])
    kept = rows < columns if diagonal else slice(None)
    return rows[kept], columns[kept], tile.take(places[kept])


@compiled
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for i in range(len(left)):
        total += np.float64(left[i] * right[i])
    return total


@compiled
def _clean(
    columns: np.ndarray,
    wanted: np.ndarray,
    weights: np.ndarray,
    basis: np.ndarray,
    limit: np.float32,
    out: np.ndarray,
) -> None:
    n = len(weights)
    for j in wanted:
        column = out[j]
        for i in range(n):
            column[i] = columns[j, i] * weights[i]
        before = _dot(column, column)
        for k in range(len(basis)):
            share = np.float32(_dot(basis[k], column))
            for i in range(n):
                column[i] -= share * basis[k, i]
        for _ in range(_CLIPPINGS):
            squares = _dot(column, column)
            factor = np.float32(squares**-0.5 if squares > _EXPLAINED * before else 0)
            lost, cut = np.float32(0), np.float32(0)
            for i in range(n):
                value = factor * column[i]
                kept = value if value < limit else limit
                kept = kept if kept > -limit else -limit
                column[i], lost, cut = kept, lost + (value - kept), cut + abs(value - kept)
            if cut == 0:
                break
            before, shift = 0.0, np.float32(lost / n)  # centred again
            for i in range(n):
                column[i] += shift


@compiled
def _shuffle(columns: np.ndarray, positions: np.ndarray, key: np.uint64) -> None:
    half = np.uint64(32)
    for j in range(len(columns)):
        column, own = columns[j], mix(key, positions[j])
        for i in range(1, len(column)):
            other = ((mix(own, i) >> half) * np.uint64(i + 1)) >> half
            column[i], column[other] = column[other], column[i]
