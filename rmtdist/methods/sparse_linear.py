"""The linear kernel of sparse rows, from their stored entries alone."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rmtdist.methods.kernel_model import KernelModel
from rmtdist.operators import Operator
from rmtdist.operators.design import DesignMatrix
from rmtdist.runtime.memory import Budget
from rmtdist.tiles.rows import squared_distances
from rmtdist.tiles.strips import strips_of

if TYPE_CHECKING:
    from dask.array import Array

_COLUMNS_IN_A_PASS = 16


@dataclass
class SparseLinearModel(KernelModel):
    design: DesignMatrix

    most_landmarks = 64  # each costs as much as a vector in a pass

    @property
    def dtype(self) -> np.dtype:
        return self.design.dtype

    def operator(self, vectors: int) -> Operator:
        budget, (n, p) = Budget.of(self.memory), self.design.shape
        beside = 24 * p * _COLUMNS_IN_A_PASS * budget.crew.threads
        budget.require(beside + 8 * n * vectors / 3, f"solving for {n:,} sparse rows")
        kernel = _Products(self.design)
        kernel.plan = replace(self.design.plan, workspace=budget.spare - beside)
        return kernel

    def columns(self, positions: np.ndarray | None = None) -> np.ndarray:
        n, kernel = self.samples.n, _Products(self.design)
        positions = np.arange(n) if positions is None else positions
        return kernel.multiply(np.arange(n)[:, None] == positions)

    def diagonal(self) -> np.ndarray:
        preparation = self.design.preparation
        norms = partial(squared_distances, preparation.shift, preparation.scale**2 / self.samples.p)
        return np.concatenate(list(self.samples.map_stored(norms, title="Reading the data")))


class _Products(Operator):
    def __init__(self, design: DesignMatrix) -> None:
        super().__init__(design.n, design.dtype)
        self._design = design

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        design, product = self._design, np.empty(vectors.shape)
        for part in strips_of(vectors.shape[1], _COLUMNS_IN_A_PASS):
            product[:, part] = design @ design.transposed_times(vectors[:, part]) / design.p
        return product

    def to_dask(self) -> Array:
        preparation = self._design.preparation
        rows = (self._design.samples.values - preparation.shift) * preparation.scale
        return rows @ rows.T / self._design.p
