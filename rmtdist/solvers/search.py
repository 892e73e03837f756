"""The iteration behind `eigenpairs`: grow a basis, check its best vectors, restart."""

from functools import partial
from typing import NamedTuple

import numpy as np

from rmtdist.errors import ConvergenceError, InputError
from rmtdist.operators import Operator
from rmtdist.runtime.progress import Advance
from rmtdist.solvers.chebyshev import Filter
from rmtdist.solvers.krylov import BlockLanczos, Product
from rmtdist.solvers.sizing import Sizes

_GAIN_WORTH_A_NEW_FILTER = 3
_FRESH_STARTS = 2
_ROUNDING_UNITS_OF_A_PRODUCT = 1000
_IDLE_RESTARTS = 3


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


class _Ritz(NamedTuple):
    """What a basis holds, best first."""

    values: np.ndarray
    coordinates: np.ndarray
    estimate: float
    """Of the worst wanted residual, from the recurrence alone."""


class Search:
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
        self.passes, self.norm, self.low = 0, 0.0, np.inf
        self.damping: Filter | None = None

    def directly(self) -> Eigenpairs:
        """For a matrix so small, or a k so large, that the basis would fill the space."""
        pairs = self._rayleigh_ritz(np.eye(self.operator.n))[0]
        if pairs.residuals.max() > self.tol:
            raise self._stagnated(pairs)
        return pairs

    def by_lanczos(self, sizes: Sizes, start: np.ndarray | None) -> Eigenpairs:
        self.damping, noise = None, 1e-3  # noise keeps a user's start from hiding any direction
        for _ in range(_FRESH_STARTS + 1):
            pairs = self._converge(sizes, self._start_block(start, sizes.width, noise))
            if len(pairs.values) == self.k and pairs.residuals.max() <= self.tol:
                return pairs
            if self.passes >= self.limit:
                raise self._exhausted(pairs)
            # Rounding has parted the recurrence from the matrix. Begun again here, it has less.
            start, noise = pairs.vectors, 0
        raise self._stagnated(pairs)

    def _converge(self, sizes: Sizes, block: np.ndarray) -> Eigenpairs:
        """Restart until the residuals are met, the passes are spent, or nothing more is gained."""
        lanczos = self._lanczos(block, sizes)
        floor = _ROUNDING_UNITS_OF_A_PRODUCT * np.finfo(self.operator.dtype).eps
        best, idle = np.inf, 0
        while True:
            ritz = self._grow(lanczos, sizes)
            best, idle = (ritz.estimate, 0) if ritz.estimate < 0.7 * best else (best, idle + 1)
            stalled = ritz.estimate <= 0.1 * self.tol or (idle > _IDLE_RESTARTS and best < floor)
            last, settled = stalled or self.passes >= self.limit, self._settled(ritz)
            levels = ritz.values
            if last or settled or self.damping:
                pairs, levels = self._checked(lanczos, ritz, self.k + 1 if settled else sizes.kept)
                if last or pairs.residuals.max() <= self.tol:
                    return pairs
            if not lanczos.full:
                continue
            if not settled and self._sharpen(levels[0], levels[sizes.kept - 1]):
                leading = lanczos.vectors(ritz.coordinates[:, : max(self.k, sizes.width)])
                del lanczos  # before the next basis is allocated
                lanczos = self._lanczos(self._start_block(leading, sizes.width, 0), sizes)
                best = np.inf
            else:
                lanczos.restart(ritz.values[: sizes.kept], ritz.coordinates[:, : sizes.kept])

    def _grow(self, lanczos: BlockLanczos, sizes: Sizes) -> _Ritz:
        """Step until the basis is full, looks converged, or has used up the passes."""
        while True:
            lanczos.step()
            stop = lanczos.full or self.passes >= self.limit
            if not (stop or (lanczos.size >= self.k and sizes.checks_at(lanczos.size))):
                continue
            values, coordinates, leaks = lanczos.ritz()
            if self.damping is None:
                self.norm = max(self.norm, abs(values).max())
                self.low = values[0] - leaks[0]
            best = self._best_first(values)
            wanted = best[: self.k]
            scale = np.maximum(values[wanted], 1) if self.damping else self.norm or 1
            ritz = _Ritz(values[best], coordinates[:, best], (leaks[wanted] / scale).max())
            self.advance(note=f"pass {self.passes}, residual {ritz.estimate:.0e} of {self.tol:.0e}")
            if stop or self._settled(ritz):
                return ritz

    def _settled(self, ritz: _Ritz) -> bool:
        return ritz.estimate <= 0.8 * self.tol

    def _checked(
        self, lanczos: BlockLanczos, ritz: _Ritz, count: int
    ) -> tuple[Eigenpairs, np.ndarray]:
        """Pairs with true residuals, and K's leading values: under a filter, ``count`` of them."""
        if self.damping:
            return self._rayleigh_ritz(lanczos.vectors(ritz.coordinates[:, :count]))
        pairs, _ = self._rayleigh_ritz(lanczos.vectors(ritz.coordinates[:, : self.k]))
        following = self.sign * ritz.values[self.k] if lanczos.size > self.k else np.nan
        return pairs._replace(next_value=float(following)), ritz.values

    def _sharpen(self, top: float, cut: float) -> bool:
        """Adopt a filter of much higher degree, if products are cheap and the spectrum allows."""
        if not self.operator.sparse or self.which == "magnitude":
            return False
        sharper = Filter.below(self.low, cut, top)
        if sharper.degree < _GAIN_WORTH_A_NEW_FILTER * (self.damping.degree if self.damping else 1):
            return False
        self.damping = sharper
        return True

    def _start_block(self, start: np.ndarray | None, width: int, noise: float) -> np.ndarray:
        block = self.rng.random((width, self.operator.n)).T - 0.5
        if start is not None:
            if start.shape[1] > width:
                start = start @ self.rng.standard_normal((start.shape[1], width))
            given = block[:, : start.shape[1]]
            given *= noise / np.sqrt(len(block))
            given += start / np.maximum(np.linalg.norm(start, axis=0), 1e-300)
        return block

    def _lanczos(self, block: np.ndarray, sizes: Sizes) -> BlockLanczos:
        product: Product = self._product
        if self.damping:
            product = partial(self.damping.apply, product, dtype=self.operator.dtype)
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
        """The best pairs in an orthonormal basis, with true residuals, and all its values."""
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
