"""A symmetric matrix with a few diagonals: a time series' neighbours, or an image's."""

from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import diags_array

from rmtdist.checks import whole_number
from rmtdist.errors import InputError
from rmtdist.operators.algebra import Operator
from rmtdist.operators.matrices import as_operator
from rmtdist.runtime.scheduler import local_threads
from rmtdist.runtime.tasks import Task, compute
from rmtdist.tiles.bands import add_band_rows
from rmtdist.tiles.lanes import widest
from rmtdist.tiles.products import packed

if TYPE_CHECKING:
    from dask.array import Array

_VALUES_WORTH_A_THREAD = 500_000


def banded(diagonals: Mapping[int, ArrayLike]) -> Operator:
    """The symmetric matrix with ``W[i, i + offset] = diagonals[offset][i]``.

    The diagonal at an offset has n - offset values. The offsets need not be consecutive: the rows
    of an image of width w are joined by ``{1: across, w: down}``. Each value is stored once,
    without an index, and products are in float32 if all the diagonals are.
    """
    if not isinstance(diagonals, Mapping) or not diagonals:
        raise InputError("banded takes a mapping from offsets to diagonals, such as {1: values}.")
    arrays = {
        whole_number("A diagonal's offset", offset, least=0): np.asarray(values)
        for offset, values in diagonals.items()
    }
    n = next(offset + array.size for offset, array in arrays.items())
    single = all(array.dtype == np.float32 for array in arrays.values())
    values = np.zeros((n, len(arrays)), np.float32 if single else np.float64)
    for column, (offset, array) in zip(values.T, arrays.items(), strict=True):
        if array.shape != (n - offset,) or array.dtype.kind not in "biuf":
            raise InputError(
                f"The first diagonal makes the matrix {n:,} × {n:,}, so the one at offset {offset} "
                f"needs {n - offset:,} real numbers; got {array.dtype} of shape {array.shape}."
            )
        if not np.isfinite(array).all():
            raise InputError(f"The diagonal at offset {offset} has missing values. Fill them.")
        column[: n - offset] = array if offset else array / 2  # the product counts it both ways
    return _Banded(np.array([*arrays], np.int64), values)


class _Banded(Operator):
    sparse = True

    def __init__(self, offsets: np.ndarray, values: np.ndarray) -> None:
        super().__init__(len(values), values.dtype)
        self._offsets, self._values = offsets, values

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        padded = packed(vectors, self.dtype, self.n)
        product = np.zeros(padded.shape, self.dtype)
        self._add(padded, product)
        return product[:, : vectors.shape[1]].astype(vectors.dtype, copy=False)

    def add_product(self, vectors: np.ndarray, total: np.ndarray) -> None:
        if packed(total, self.dtype, self.n) is total:
            self._add(packed(vectors, self.dtype, self.n), total)
        else:
            super().add_product(vectors, total)

    def _add(self, vectors: np.ndarray, total: np.ndarray) -> None:
        threads = min(local_threads(), self._values.size // _VALUES_WORTH_A_THREAD + 1)
        operands = self._offsets, self._values, vectors, total, widest(self.dtype, total.shape[1])
        ends = pairwise(self.n * share // threads for share in range(threads + 1))
        compute([Task(partial(add_band_rows, a, b, *operands)) for a, b in ends], local=True)

    def __mul__(self, factor: float) -> Operator:
        return _Banded(self._offsets, float(factor) * self._values)

    __rmul__ = __mul__

    def to_dask(self) -> Array:
        upper = diags_array(self._values.T, offsets=self._offsets, shape=self.shape)
        return as_operator(upper + upper.T).to_dask()
