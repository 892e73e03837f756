"""The operator type, and the ways to make one operator from others without forming either."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.runtime.plan import Plan
from rmtdist.tiles.vectors import add_low_rank, add_scaled_rows

if TYPE_CHECKING:
    from dask.array import Array

_DASK_CHUNK = 2048


class Operator(ABC):
    """A real symmetric n × n matrix.

    ``K @ V`` multiplies, ``K + L``, ``K - L`` and ``2 * K`` compose, and SciPy's
    ``aslinearoperator`` accepts it. ``dtype`` is the precision of its products, and ``plan`` says
    how its largest part is kept.
    """

    accuracy: Any = None
    """What `kernel_matrix` reached, if it was asked for an accuracy."""

    __array_ufunc__ = None  # so that NumPy leaves ``array @ K`` and ``scalar * K`` to this class

    def __init__(self, n: int, dtype: Any, plan: Plan | None = None) -> None:
        self.n, self.dtype, self.plan = n, np.dtype(dtype), plan

    @abstractmethod
    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        """A new array, the product with ``(n, count)`` floats. ``@`` also checks its argument."""

    def add_product(self, vectors: np.ndarray, total: np.ndarray) -> None:
        total += self.multiply(vectors)

    @abstractmethod
    def to_dask(self) -> Array:
        """The matrix as a lazy, chunked Dask array."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, self.n

    @property
    def sparse(self) -> bool:
        """Whether a product costs as little as a few sweeps over the vectors themselves."""
        return False

    def persist(self) -> Operator:
        """Build now whatever the plan keeps. Otherwise the first product does."""
        return self

    def scaled(self, weights: ArrayLike) -> Operator:
        """``diag(weights) K diag(weights)``."""
        return _Scaled(self, one_per_row(weights, self.n, "weights"), 1.0)

    def centered(self) -> Operator:
        """``P K P``, where P removes a vector's mean."""
        return _Centered(self)

    def __matmul__(self, vectors: ArrayLike) -> np.ndarray:
        array = np.asarray(vectors)
        if array.ndim not in (1, 2) or len(array) != self.n or array.dtype.kind not in "biuf":
            raise InputError(
                f"A {self.n} × {self.n} operator multiplies real vectors of length {self.n}; "
                f"got {array.dtype} of shape {array.shape}."
            )
        dtype = np.result_type(array.dtype, self.dtype)
        if array.size == 0:
            return np.empty(array.shape, dtype)
        product = self.multiply(array.reshape(self.n, -1).astype(dtype, copy=False))
        return product.astype(dtype, copy=False).reshape(array.shape)

    matvec = rmatvec = matmat = rmatmat = __matmul__

    def __rmatmul__(self, vectors: ArrayLike) -> np.ndarray:
        return (self @ np.transpose(vectors)).T

    def __add__(self, other: Operator) -> Operator:
        if not isinstance(other, Operator):
            return NotImplemented
        if other.n != self.n:
            raise InputError(f"Cannot add operators of shapes {self.shape} and {other.shape}.")
        return _Sum(self, other)

    def __mul__(self, factor: float) -> Operator:
        if not isinstance(factor, Real):
            return NotImplemented
        return _Scaled(self, None, float(factor))

    __rmul__ = __mul__

    def __neg__(self) -> Operator:
        return -1 * self

    def __sub__(self, other: Operator) -> Operator:
        return self + -other

    def __repr__(self) -> str:
        form = f", {self.plan.form}" if self.plan else ""
        return f"<Operator {self.n:,} × {self.n:,}, {self.dtype}{form}>"


def low_rank(vectors: ArrayLike, weights: ArrayLike = 1.0) -> Operator:
    """``U diag(weights) Uᵀ`` for one vector, or the columns of an array."""
    columns = np.asarray(vectors, np.float64).reshape(len(np.asarray(vectors)), -1)
    return _LowRank(columns, one_per_row(weights, columns.shape[1], "weights"))


def diagonal(values: ArrayLike) -> Operator:
    """The diagonal matrix with these entries."""
    return _Diagonal(one_per_row(values, np.size(values), "values"))


def one_per_row(values: ArrayLike, n: int, name: str) -> np.ndarray:
    array = np.asarray(values, np.float64)
    if array.shape not in ((), (n,)) or not np.isfinite(array).all():
        raise InputError(f"{name} must be {n} finite numbers; got an array of shape {array.shape}.")
    return np.broadcast_to(array, n)


def _chunked(array: np.ndarray) -> Array:
    import dask.array as da

    return da.from_array(array, chunks=(_DASK_CHUNK, *array.shape[1:]), name=False)


class Deferred(Operator):
    """An operator whose plan is known at once, and which is made when it is first used."""

    def __init__(self, n: int, dtype: Any, plan: Plan, make: Callable[[], Operator]) -> None:
        super().__init__(n, dtype, plan)
        self._make = make

    @cached_property
    def made(self) -> Operator:
        return self._make()

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self.made.multiply(vectors)

    def to_dask(self) -> Array:
        return self.made.to_dask().astype(self.dtype)

    def persist(self) -> Operator:
        self.made.persist()
        return self


class _Derived(Operator):
    def __init__(self, inner: Operator) -> None:
        super().__init__(inner.n, inner.dtype, inner.plan)
        self._inner = inner

    @property
    def sparse(self) -> bool:
        return self._inner.sparse

    def persist(self) -> Operator:
        self._inner.persist()
        return self


class _Scaled(_Derived):
    def __init__(self, inner: Operator, weights: np.ndarray | None, factor: float) -> None:
        super().__init__(inner)
        self._weights, self._factor = weights, factor

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        weights = 1.0 if self._weights is None else self._weights[:, None]
        product = self._inner.multiply(vectors if self._weights is None else vectors * weights)
        product *= self._factor * weights
        return product

    def to_dask(self) -> Array:
        matrix = self._factor * self._inner.to_dask()
        return matrix if self._weights is None else matrix * self._weights * self._weights[:, None]


class _Centered(_Derived):
    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        product = self._inner.multiply(vectors - vectors.mean(axis=0, dtype=np.float64))
        product -= product.mean(axis=0, dtype=np.float64)
        return product

    def to_dask(self) -> Array:
        means = self._inner.multiply(np.full((self.n, 1), 1 / self.n))
        return self._inner.to_dask() - means - means.T + means.mean()


class Reordered(_Derived):
    """The operator whose rows, taken in ``order``, are those of ``inner``."""

    def __init__(self, inner: Operator, order: np.ndarray) -> None:
        super().__init__(inner)
        self._order, self._inverse = order, np.argsort(order)

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self._inner.multiply(vectors[self._order])[self._inverse]

    def to_dask(self) -> Array:
        return self._inner.to_dask()[self._inverse][:, self._inverse]


class _Sum(_Derived):
    def __init__(self, first: Operator, second: Operator) -> None:
        super().__init__(first)
        self._second = second
        self.dtype = min(first.dtype, second.dtype, key=lambda dtype: dtype.itemsize)
        plans = [plan for plan in (first.plan, second.plan) if plan]
        self.plan = max(plans, key=lambda plan: plan.flops, default=None)

    @property
    def sparse(self) -> bool:
        return self._inner.sparse and self._second.sparse

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        product = self._inner.multiply(vectors)
        self._second.add_product(vectors, product)
        return product

    def to_dask(self) -> Array:
        return self._inner.to_dask() + self._second.to_dask()

    def persist(self) -> Operator:
        self._second.persist()
        return super().persist()


class _LowRank(Operator):
    sparse = True

    def __init__(self, columns: np.ndarray, weights: np.ndarray) -> None:
        super().__init__(len(columns), np.float64)
        self._columns, self._weights = columns, weights

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        product = np.zeros_like(vectors)
        self.add_product(vectors, product)
        return product

    def add_product(self, vectors: np.ndarray, total: np.ndarray) -> None:
        add_low_rank(self._columns, self._weights, vectors, total)

    def __mul__(self, factor: float) -> Operator:
        return _LowRank(self._columns, factor * self._weights)

    __rmul__ = __mul__

    def to_dask(self) -> Array:
        return _chunked(self._columns * self._weights) @ _chunked(self._columns).T


class _Diagonal(Operator):
    sparse = True

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(len(values), np.float64)
        self._values = values

    def multiply(self, vectors: np.ndarray) -> np.ndarray:
        return self._values[:, None] * vectors

    def add_product(self, vectors: np.ndarray, total: np.ndarray) -> None:
        add_scaled_rows(self._values, vectors, total)

    def to_dask(self) -> Array:
        import dask.array as da

        return da.diag(_chunked(self._values))
