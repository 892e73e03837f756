"""Sparse rows that multiply as their centred, scaled array would, without being filled out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rmtdist.tiles.rows import Preparation, squared_distances


@dataclass(frozen=True, eq=False)
class SparseBlock:
    """``entries - centre``, in float64."""

    entries: Any
    centre: np.ndarray

    __array_ufunc__ = None  # so that NumPy leaves `array @ block` to this class

    @classmethod
    def of(cls, preparation: Preparation, rows: Any) -> SparseBlock:
        entries, shift = rows.astype(np.float64), preparation.shift
        if shift.any():
            # A column that every row fills may lie far from zero, and would cancel in products.
            full = np.bincount(entries.indices, minlength=len(shift)) == entries.shape[0]
            entries.data -= (shift * full)[entries.indices]
            shift = shift * ~full * preparation.scale
        entries.data *= preparation.scale[entries.indices]
        return cls(entries, shift)

    def __matmul__(self, weights: np.ndarray) -> np.ndarray:
        return self.entries @ weights - self.centre @ weights

    def __rmatmul__(self, values: np.ndarray) -> np.ndarray:
        product = (self.entries.T @ values.T).T
        if self.centre.any():
            product -= np.multiply.outer(values.sum(axis=-1, dtype=np.float64), self.centre)
        return product

    def gram(self) -> np.ndarray:
        gram = (self.entries.T @ self.entries).toarray()
        if self.centre.any():
            sums = self.entries.sum(axis=0) - self.entries.shape[0] / 2 * self.centre
            gram -= np.column_stack([sums, self.centre]) @ np.stack([self.centre, sums])
        return gram

    def columns(self, positions: np.ndarray) -> np.ndarray:
        return self.entries[:, positions].toarray() - self.centre[positions]

    def row_norms(self) -> np.ndarray:
        return squared_distances(self.centre, np.ones_like(self.centre), self.entries)
