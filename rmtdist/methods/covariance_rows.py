"""The rows of a real or complex table, and passes over them that sum a weighted covariance.

Rows are row vectors here, so a scatter matrix is ``mean(yᴴy)``. For complex data that is the
conjugate of the covariance ``mean(xxᴴ)``, which `Rows.covariance` returns.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from rmtdist.data.moments import name_at
from rmtdist.data.table import listing
from rmtdist.errors import InputError
from rmtdist.methods.covariance_table import ROWS_FOR_MEDIANS, Table
from rmtdist.tiles.scatter import Sums, Whitening, as_complex, weighted_sums, whitened

_SAFE_IN_FLOAT32 = 1e9
_MANY_TIES = 0.1
_MOST_NAMED = 3


class Moments(NamedTuple):
    """A scatter matrix and its centre, in the coordinates of `Rows`."""

    scatter: np.ndarray
    center: np.ndarray
    distances: np.ndarray


class Rows:
    """A table's rows in the coordinates ``(x[columns] - origin)/units @ basis``.

    Constant columns are left out. With more columns than rows, ``basis`` spans the rows, so that
    no step but the last handles a p × p matrix. Otherwise it is None, for the identity.
    """

    def __init__(self, table: Table, *, center: bool, own_units: bool, history: int = 0) -> None:
        self.table, self.centered, self.design = table, center, table.design(history=history)
        samples, n = table.samples, table.n
        moments, parts = samples.moments, 2 if table.is_complex else 1
        count = n if n < table.p else min(n, ROWS_FOR_MEDIANS)
        some = samples.read(np.linspace(0, n - 1, count).round().astype(int)).astype(float)
        origin = np.median(some, axis=0) if center else np.zeros(samples.p)
        reach = np.maximum(moments.maximum - origin, origin - moments.minimum)
        reach = reach.reshape(-1, parts).max(axis=1)
        if not reach.any():
            raise InputError(f"All {n:,} rows are the same, so there is no covariance to estimate.")
        if table.is_complex:
            some, origin = as_complex(some), as_complex(origin)
        self.columns = slice(None) if reach.all() else np.flatnonzero(reach)
        self._origin, some, reach = origin, (some - origin)[:, self.columns], reach[self.columns]
        self.n, self.p = n, len(reach)
        self.units = _typical_sizes(abs(some), reach)
        if not own_units:
            self.units[:] = self.units.max()
        self.basis = np.linalg.qr((some / self.units).conj().T)[0] if n < self.p else None
        self.size = min(n, self.p)
        extremes = (reach / self.units).max(), self.units.max(), 1 / self.units.min()
        self.fits_float32 = max(extremes) < _SAFE_IN_FLOAT32
        self.kept = np.ones(n, bool)
        """The rows that count."""
        self.pinned = not center
        """Whether a robust centre stays at the origin."""

    @property
    def freedom(self) -> int:
        """The number of rows that count, less one for their centre."""
        return max(int(self.kept.sum()) - self.centered, 1)

    def refuse_constant_columns(self, consequence: str) -> None:
        if self.p < self.table.p:
            constant = self.table.features.delete(self.columns)
            raise InputError(
                f"{consequence}, and these columns never vary: {listing(constant)}. Drop them."
            )

    def settle_ties(self, distances: np.ndarray, *, leave_out: bool) -> None:
        """Allow for rows at the origin, which have no direction.

        If they are many, a centre just beside them would give them all the same one.
        """
        tied = distances == 0
        self.pinned |= bool(tied.sum() > max(_MANY_TIES * self.n, 1))
        if self.pinned and leave_out:
            self.kept &= ~tied

    def names(self, places: np.ndarray) -> str:
        """Of the first few of these rows."""
        named = (name_at(self.table.samples.table, "sample", at) for at in places[:_MOST_NAMED])
        return ", ".join(named) + " and more" * (len(places) > _MOST_NAMED)

    def sums(
        self,
        center: np.ndarray,
        whitener: np.ndarray | None = None,
        softening: float | None = None,
        *,
        single: bool = False,
    ) -> Sums:
        """One pass, over the rows ``(coordinates - center) @ whitener``."""
        whitening = self._whitening(center, whitener, single=single)
        gram = np.zeros((self.size,) * 2, self.table.dtype)
        pull, mass, distances = np.zeros_like(gram[0]), 0.0, np.empty(self.n)
        task, wave = partial(weighted_sums, whitening, softening), self.design.budget.crew.threads
        for rows, part in self.design.map(task, self.kept, title="Covariance", wave=wave):
            gram += part.gram
            pull, mass, distances[rows] = pull + part.pull, mass + part.mass, part.distances
            del part
        return Sums(gram, pull, mass, distances)

    def scores(self, axes: np.ndarray) -> np.ndarray:
        """One pass: ``coordinates @ axes``, for fewer axes than there are coordinates."""
        task = partial(whitened, self._whitening(np.zeros(self.size), axes, single=False))
        return np.concatenate([part for _, part in self.design.map(task, title="Covariance")])

    def moments(self, *, single: bool = False) -> Moments:
        """The sample covariance and the mean, from one pass. Distances are from the origin."""
        gram, total, count, distances = self.sums(np.zeros(self.size), single=single)
        if not np.isfinite(gram.diagonal()).all():
            raise InputError("Some values are too far from the rest to square. Look for errors.")
        mean = total / count * self.centered
        gram -= np.outer(mean.conj(), total)
        return Moments(gram / self.freedom, mean, distances)

    def location(self, center: np.ndarray) -> np.ndarray:
        """A point in these coordinates as a row of the table."""
        location = self._origin.astype(self.table.dtype)
        along = center if self.basis is None else self.basis.conj() @ center
        location[self.columns] += self.units * along
        return location

    def variances(self, scatter: np.ndarray) -> np.ndarray:
        """Of each column that varies."""
        basis = self.basis
        diagonal = scatter.diagonal() if basis is None else np.vecdot(basis, basis @ scatter)
        return diagonal.real * self.units**2

    def eigenvalues(self, scatter: np.ndarray) -> np.ndarray:
        """All those of the scatter in the table's own units, largest first."""
        values = np.linalg.eigvalsh(self._in_units(scatter, 1.0)[0])
        return padded(values, self.table.p)

    def eigenpairs(
        self, scatter: np.ndarray, units: np.ndarray | float = 1.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """With the columns divided by ``units``: an eigenvalue for each column that varies,
        largest first, and the vectors of the first ``size``."""
        matrix, basis = self._in_units(scatter, units)
        values, vectors = np.linalg.eigh(matrix)
        vectors = np.ascontiguousarray(vectors[:, ::-1])
        return padded(values, self.p), vectors if basis is None else basis @ vectors

    def covariance(
        self, values: np.ndarray, vectors: np.ndarray, units: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """The reverse of `eigenpairs`. Directions without a vector all take the last value."""
        floor = values.min()
        factor = vectors * np.sqrt(values[: self.size] - floor) * np.reshape(units, (-1, 1))
        matrix = factor @ factor.conj().T
        matrix[np.diag_indices(self.p)] += floor * np.square(units)
        return self._with_constant_columns(matrix)

    def expanded(self, scatter: np.ndarray) -> np.ndarray:
        """A scatter matrix as a covariance of the table."""
        matrix, basis = self._in_units(scatter, 1.0)
        return self._with_constant_columns(
            matrix if basis is None else basis @ matrix @ basis.conj().T
        )

    def _whitening(
        self, center: np.ndarray, whitener: np.ndarray | None, *, single: bool
    ) -> Whitening:
        matrix = 1 / self.units
        if self.basis is not None:
            whitener = self.basis if whitener is None else self.basis @ whitener
        if whitener is not None:
            matrix = matrix[:, None] * whitener
        dtype = self.table.dtype
        if single:
            dtype = np.dtype(np.complex64 if self.table.is_complex else np.float32)
        origin = self.location(center)[self.columns]
        return Whitening(self.columns, origin, matrix.astype(dtype, order="C"))

    def _with_constant_columns(self, matrix: np.ndarray) -> np.ndarray:
        matrix += matrix.conj().T  # exactly symmetric, whatever the rounding
        matrix /= 2
        if isinstance(self.columns, slice):
            return matrix.conj()
        whole = np.zeros((self.table.p,) * 2, matrix.dtype)
        whole[np.ix_(self.columns, self.columns)] = matrix.conj()
        return whole

    def _in_units(
        self, scatter: np.ndarray, units: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray | None]:
        stretch = self.units / units
        if self.basis is None:
            return scatter * stretch * stretch[:, None], None
        basis, triangle = np.linalg.qr(self.basis * stretch[:, None])
        return triangle @ scatter @ triangle.conj().T, basis


def padded(eigenvalues: np.ndarray, count: int) -> np.ndarray:
    """Eigenvalues largest first, with zeros for the rest."""
    return np.append(np.sort(eigenvalues.clip(0))[::-1], np.zeros(count - len(eigenvalues)))


def _typical_sizes(sizes: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """A high quantile of each column, zeros aside: neither outliers nor sparsity mislead it."""
    zeros = np.count_nonzero(sizes == 0, axis=0)
    ranks = np.minimum(zeros + 2 * (len(sizes) - zeros) // 3, len(sizes) - 1)
    typical = np.sort(sizes, axis=0)[ranks, np.arange(len(reach))]
    return np.where(typical > 0, typical, reach)
