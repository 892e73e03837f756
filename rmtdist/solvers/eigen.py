"""A few eigenpairs of a symmetric operator, by restarted block Lanczos."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.errors import ConvergenceError, InputError
from rmtdist.operators import Operator, as_operator
from rmtdist.runtime.progress import Advance, stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.chebyshev import Filter
from rmtdist.solvers.krylov import BlockLanczos
from rmtdist.solvers.sizing import Sizes, sizes_for

TOLERANCES = {"float32": 1e-5, "float64": 1e-10}

_MOST_PASSES = {False: 2_000, True: 200_000}  # by whether the operator is sparse
_SAME_WITHIN_TOLERANCES = 30
_LOWEST_USEFUL_DEGREE = 3
_FRESH_STARTS = 3


class Eigenpairs(NamedTuple):
    values: np.ndarray
    """Best first."""
    vectors: np.ndarray
    """Orthonormal columns, each with its largest entry positive."""
    residuals: np.ndarray
    """‖Kv - λv‖ / max|λ|, from a product with these very vectors."""
    passes: int
    """How many times the operator was applied to a block."""
    next_value: float
    """An estimate of the eigenvalue after the last, from the side away from it. NaN if k = n."""


def eigenpairs(
    matrix: Any,
    k: int,
    *,
    which: str = "largest",
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    start: np.ndarray | None = None,
) -> Eigenpairs:
    """The ``k`` eigenpairs at one end of the spectrum, repeated eigenvalues included.

    Parameters
    ----------
    matrix
        An operator, or anything that `as_operator` takes.
    which
        ``"largest"`` or ``"smallest"`` (both algebraic), or ``"magnitude"``.
    tol
        The bound on ‖Kv - λv‖ / max|λ|, with the maximum over the whole spectrum. Defaults to
        1e-5 in float32 and 1e-10 in float64.
    max_passes
        Give up after about this many products, with a `ConvergenceError` whose ``partial`` holds
        the pairs reached. Defaults to 2,000, or 200,000 for a sparse operator.
    start
        Columns near the wanted eigenvectors, such as those of a similar matrix.
    """
    operator = as_operator(matrix)
    k = whole_number("k", k)
    if k > operator.n:
        raise InputError(f"A {operator.n} × {operator.n} matrix has no {k} eigenpairs. Lower k.")
    which = one_of("which", which, ("largest", "smallest", "magnitude"))
    tol = TOLERANCES[operator.dtype.name] if tol is None else positive_number("tol", tol)
    if max_passes is not None:
        whole_number("max_passes", max_passes)
    if start is not None and (np.ndim(start) != 2 or len(start) != operator.n):
        raise InputError(f"start must have {operator.n} rows of vectors; got {np.shape(start)}.")
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    sizes = sizes_for(operator, k)
    operator.persist()
    limit = max_passes or _MOST_PASSES[operator.sparse]
    with single_threaded_blas(), stage("Finding eigenvectors") as advance:
        search = _Search(operator, k, which, tol, limit, rng, advance)
        while sizes is not None:
            pairs = search.by_lanczos(sizes, start)
            if not _may_hide_copies(pairs.values, sizes.width, tol * search.norm):
                return pairs
            sizes, start = sizes_for(operator, k, least_width=2 * sizes.width), None
        return search.directly()


def _may_hide_copies(values: np.ndarray, width: int, error: float) -> bool:
    """A block of w vectors finds at most w copies of an eigenvalue. Did a run reach that many?"""
    ordered = np.sort(values)
    copies = np.searchsorted(ordered, values + _SAME_WITHIN_TOLERANCES * error, "right")
    copies -= np.searchsorted(ordered, values)
    # Further copies of the last value would only tie with it.
    return bool(np.any((copies >= width) & (abs(values - values[-1]) > error)))


class _Search:
    """Looks for the top of the spectrum of K, or of -K for the smallest eigenvalues."""

    def __init__(
        self,
        operator: Operator,
        k: int,
        which: str,
        tol: float,
        limit: int,
        rng: np.random.Generator,
        advance: Advance,
    ) -> None:
        self.operator, self.k, self.which, self.tol, self.limit = operator, k, which, tol, limit
        self.rng, self.advance = rng, advance
        self.sign = -1 if which == "smallest" else 1
        self.passes, self.norm = 0, 0.0

    def directly(self) -> Eigenpairs:
        """For a matrix so small, or a k so large, that the basis would fill the space."""
        pairs = self._rayleigh_ritz(np.eye(self.operator.n))[0]
        if pairs.residuals.max() > self.tol:
            raise self._stagnated(pairs)
        return pairs

    def by_lanczos(self, sizes: Sizes, start: np.ndarray | None) -> Eigenpairs:
        k, damping, fresh_starts = self.k, None, 0
        lanczos = self._lanczos(sizes, start, damping, noise=1e-3)
        while True:
            lanczos.step()
            spent = self.passes >= self.limit
            if not (spent or lanczos.full or (lanczos.size >= k and sizes.checks_at(lanczos.size))):
                continue
            values, coordinates, leaks = lanczos.ritz()
            if damping is None:
                self.norm = max(self.norm, abs(values).max())
                low = values[0] - leaks[0]
            best = self._best_first(values)
            values, coordinates, leaks = values[best], coordinates[:, best], leaks[best]
            scale = np.maximum(values[:k], 1) if damping else self.norm or 1
            estimate = (leaks[:k] / scale).max()
            self.advance(note=f"pass {self.passes}, residual {estimate:.0e} of {self.tol:.0e}")
            settled = estimate <= 0.7 * self.tol and lanczos.size >= k
            if not (settled or spent or lanczos.full):
                continue
            levels = values
            if settled or spent or damping:
                # Filtered values say little about K's own, so those come from a real product.
                count = sizes.kept if damping and not settled else k + bool(damping)
                pairs, levels = self._rayleigh_ritz(lanczos.vectors(coordinates[:, :count]))
                if damping is None and len(values) > k:
                    pairs = pairs._replace(next_value=float(self.sign * values[k]))
                if len(pairs.values) == k and pairs.residuals.max() <= self.tol:
                    return pairs
                if spent:
                    raise self._exhausted(pairs)
                if estimate <= 0.1 * self.tol:
                    # Rounding in the products has parted the recurrence from the matrix.
                    if fresh_starts == _FRESH_STARTS:
                        raise self._stagnated(pairs)
                    fresh_starts += 1
                    lanczos = self._lanczos(sizes, pairs.vectors, damping)
                    continue
            if not lanczos.full:
                continue
            if self.operator.sparse and self.which != "magnitude" and not settled:
                sharper = Filter.below(low, levels[sizes.kept - 1], levels[0])
                if sharper.degree >= _LOWEST_USEFUL_DEGREE * (damping.degree if damping else 1):
                    damping, start = sharper, lanczos.vectors(coordinates[:, : max(k, sizes.width)])
                    del lanczos  # before the next basis is allocated
                    lanczos = self._lanczos(sizes, start, damping)
                    continue
            lanczos.restart(values[: sizes.kept], coordinates[:, : sizes.kept])

    def _lanczos(
        self, sizes: Sizes, start: np.ndarray | None, damping: Filter | None, noise: float = 0
    ) -> BlockLanczos:
        """Begin from ``start``. ``noise`` keeps a user's vectors from hiding any direction."""
        n, width = self.operator.n, sizes.width
        block = self.rng.random((width, n)).T - 0.5
        if start is not None:
            if start.shape[1] > width:
                start = start @ self.rng.standard_normal((start.shape[1], width))
            given = block[:, : start.shape[1]]
            given *= noise / np.sqrt(n)
            given += start / np.maximum(np.linalg.norm(start, axis=0), 1e-300)
        product = self._product
        if damping:
            product = partial(damping.apply, product, dtype=self.operator.dtype)  # type: ignore[assignment]
        return BlockLanczos(product, block, sizes.capacity, self.rng)

    def _product(self, vectors: np.ndarray) -> np.ndarray:
        self.passes += 1
        image = self.operator.multiply(vectors)
        if self.passes == 1 and not np.isfinite(image).all():
            raise InputError(
                f"The matrix has entries that are missing, or too large for {self.operator.dtype}. "
                "Check the kernel's function and parameters."
            )
        return image if self.sign == 1 else np.negative(image, out=image)

    def _best_first(self, values: np.ndarray) -> np.ndarray:
        return np.argsort(-(abs(values) if self.which == "magnitude" else values), kind="stable")

    def _rayleigh_ritz(self, basis: np.ndarray) -> tuple[Eigenpairs, np.ndarray]:
        """The best pairs within an orthonormal basis with their true residuals, and all its values."""
        images = self._product(basis)
        projected = basis.T @ images
        values, rotation = np.linalg.eigh((projected + projected.T) / 2)
        self.norm = max(self.norm, abs(values).max())
        best = self._best_first(values)
        values, rotation = values[best], rotation[:, best[: self.k]]
        vectors, errors = rotation.T @ basis.T, rotation.T @ images.T
        errors -= values[: self.k, None] * vectors
        errors /= self.norm or 1
        vectors *= np.sign(np.take_along_axis(vectors, abs(vectors).argmax(axis=1)[:, None], 1))
        following = float(self.sign * values[self.k]) if len(values) > self.k else np.nan
        residuals = np.sqrt(np.vecdot(errors, errors))
        found = self.sign * values[: self.k]
        return Eigenpairs(found, vectors.T, residuals, self.passes, following), values

    def _exhausted(self, pairs: Eigenpairs) -> ConvergenceError:
        return ConvergenceError(
            f"After {self.passes} passes, {np.sum(pairs.residuals <= self.tol)} of {self.k} "
            f"eigenpairs meet tol={self.tol:g}, and the worst residual is "
            f"{pairs.residuals.max():.1e}. Eigenvalues that lie close together converge slowly: "
            "raise max_passes or tol.",
            pairs,
        )

    def _stagnated(self, pairs: Eigenpairs) -> ConvergenceError:
        remedy = "Raise tol" + (", or use float64" if self.operator.dtype == np.float32 else "")
        return ConvergenceError(
            f"The residual stopped falling at {pairs.residuals.max():.1e}, above tol={self.tol:g}: "
            f"that is the rounding of {self.operator.dtype} products with this matrix. {remedy}.",
            pairs,
        )
