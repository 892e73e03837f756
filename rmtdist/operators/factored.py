"""``X Xᵀ`` applied as ``X (Xᵀ V)``, so that it is never formed."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import dask
import numpy as np

from rmtdist.operators.algebra import Operator
from rmtdist.operators.groups import Group, Groups
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.tasks import compute, stream
from rmtdist.tiles.products import packed
from rmtdist.tiles.strips import strips_of

if TYPE_CHECKING:
    from dask.array import Array

_STRIP_BYTES = 500_000  # BLAS multiplies a strip this small in cache, without repacking it


class FactoredOperator(Operator):
    def __init__(self, groups: Groups, features: int, dtype: np.dtype, plan: Plan) -> None:
        super().__init__(groups.layout.n, dtype, plan)
        self._groups, self._features = groups, features

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        layout = self._groups.layout
        padded = packed(vectors, self.dtype, layout.height)
        tasks = self._groups.tasks(lambda rows: partial(_project, padded[rows.start : rows.stop]))
        weights = np.ascontiguousarray(sum(stream(tasks, title="Multiplying")), self.dtype)
        tasks = [replace(task, function=partial(_combine, weights)) for task in tasks]
        product = np.concatenate(compute(tasks, title="Multiplying"), dtype=np.float64)
        return product[: self.n, : vectors.shape[1]]

    def to_dask(self) -> Array:
        import dask.array as da

        parts = [
            da.from_delayed(
                dask.delayed(_values)(self._groups[index]), (len(rows), self._features), self.dtype
            )
            for index, rows in enumerate(self._groups.layout.groups)
        ]
        samples = da.concatenate(parts)[: self.n]
        return samples @ samples.T


def _values(group: Group) -> np.ndarray:
    return group.open().values


def _strips(values: np.ndarray) -> list[slice]:
    return strips_of(len(values), max(_STRIP_BYTES // values[0].nbytes, 16))


def _project(vectors: np.ndarray, group: Group) -> np.ndarray:
    values = _values(group)
    total = np.zeros((vectors.shape[1], values.shape[1]))
    for strip in _strips(values):
        total += vectors[strip].T @ values[strip]
    return total.T


def _combine(weights: np.ndarray, group: Group) -> np.ndarray:
    values = _values(group)
    return np.concatenate([values[strip] @ weights for strip in _strips(values)])
