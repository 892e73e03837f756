"""Ridge regression on random features, predicted from the data alone (Louart, Liao, Couillet)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.checks import whole_number
from rmtdist.errors import InputError
from rmtdist.theory.activations import ActivationName, activation_named, as_rows, expected_kernel
from rmtdist.theory.covariance import GeneralCovariance
from rmtdist.theory.law import SpectralLaw
from rmtdist.theory.parameters import Complexes, Floats, finite, positive
from rmtdist.theory.roots import increasing_root


class FeatureErrors(NamedTuple):
    """Mean squared errors, averaged over the weights and the targets' columns."""

    training_error: Floats
    test_error: Floats
    """On the test rows. NaN if there are none."""
    left_out_error: Floats
    """On each training row by a fit to the others: the error on new rows, with no test set."""
    effective_alpha: Floats
    """The κ with which kernel ridge regression on ``Φ + κI`` gives the network's mean output."""


class RandomFeatures:
    """Networks with features ``S = σ(XWᵀ)`` and standard normal W, on one data set.

    The readout minimises ``‖y - Sβ‖² + alpha·‖β‖²``, with an unpenalised ``intercept`` if
    asked. The data are arbitrary, and are used as they are: rows should be about 1 long. One
    eigendecomposition of the n × n expected kernel then serves every width and penalty.
    """

    def __init__(
        self,
        samples: ArrayLike,
        targets: ArrayLike,
        test_samples: ArrayLike | None = None,
        test_targets: ArrayLike | None = None,
        *,
        activation: ActivationName = "relu",
        intercept: bool = False,
    ) -> None:
        from scipy.linalg import eigh

        x = as_rows("samples", samples)
        if len(x) <= intercept:
            raise InputError("An intercept needs at least 2 samples.")
        y = as_columns("targets", targets, len(x))
        if (test_samples is None) != (test_targets is None):
            raise InputError("Give both test_samples and test_targets, or neither.")
        self._n = len(x)
        kernel = expected_kernel(x, activation=activation)
        rounding = 10 * np.finfo(float).eps * kernel.trace()
        means, offset = kernel.mean(axis=0), y.mean(axis=0) * intercept
        if intercept:
            _centre(kernel, means)
        values, vectors = eigh(kernel.T, overwrite_a=True, check_finite=False, driver="evd")
        kept = slice(np.searchsorted(values, rounding, side="right"), None)
        self.eigenvalues, vectors = values[kept], vectors[:, kept]
        """Those of Φ that are above 0, in rising order."""
        self._coordinates = vectors.T @ (y - offset)
        self._vectors, self._squares = vectors, vectors**2
        # What lies outside the range of Φ is never fitted.
        singular = len(self.eigenvalues) + intercept < self._n
        self._unreached = singular * (y - offset - vectors @ self._coordinates)
        self._outside = singular * (1 - intercept / self._n - self._squares.sum(axis=1)).clip(0)
        self._test: _TestRows | None = None
        if test_samples is not None and test_targets is not None:
            new = as_rows("test_samples", test_samples, like=x)
            wanted = as_columns("test_targets", test_targets, len(new), y.shape[1]) - offset
            cross, squares = expected_kernel(new, x, activation=activation), np.vecdot(new, new)
            trace = activation_named(activation).kernel(squares, squares, squares).sum()
            if intercept:
                trace += len(new) * (means.mean() - 2 * cross.mean())
                _centre(cross, means)
            cross = cross @ vectors
            self._test = _TestRows(cross, np.vecdot(cross.T, cross.T), trace, wanted)

    def errors(self, width: ArrayLike, alpha: ArrayLike) -> FeatureErrors:
        """The errors of ``width`` neurons at the penalty ``alpha``. The two broadcast together.

        They are least accurate at the interpolation peak: a tiny penalty, and a width near n.
        """
        widths, alphas = np.broadcast_arrays(positive("width", width), positive("alpha", alpha))
        found = np.empty((4, widths.size))
        step = max(1, 2**21 // (self._n * self._coordinates.shape[1]))
        for start in range(0, widths.size, step):
            part = slice(start, start + step)
            found[:, part] = self._errors(widths.flat[part], alphas.flat[part])
        return FeatureErrors(*found.reshape(4, *widths.shape))

    def spectrum(self, width: int, *, isolated: int = 0) -> SpectralLaw:
        """The law of the eigenvalues of ``SSᵀ/n``, leaving out the ``isolated`` largest."""
        bulk = self._bulk(width, isolated)
        return _WithZeros(bulk, (len(self.eigenvalues) - isolated) / (self._n - isolated))

    def outliers(self, width: int, count: int) -> Floats:
        """The ``count`` largest eigenvalues of ``SSᵀ/n``, or NaN where the bulk hides one."""
        largest = self.eigenvalues[::-1][: whole_number("count", count)]
        return self._bulk(width, count).outlier_location(largest * width / self._n)

    def _bulk(self, width: int, isolated: int) -> GeneralCovariance:
        """The columns of S are independent draws with second moment Φ."""
        width = whole_number("width", width)
        rank = len(self.eigenvalues) - whole_number("isolated", isolated, least=0)
        if rank < 1:
            raise InputError(
                f"The expected kernel has rank {len(self.eigenvalues)}, so leaving out {isolated} "
                "eigenvalues leaves no bulk. Leave out fewer."
            )
        return GeneralCovariance(self.eigenvalues[:rank] * width / self._n, rank / width)

    def _errors(self, width: Floats, alpha: Floats) -> tuple[Floats, ...]:
        values = self.eigenvalues
        kappa = self._effective_alpha(width, alpha)
        inverse = 1 / (values + kappa[:, None])
        squared, energy = inverse**2, np.vecdot(self._coordinates, self._coordinates)
        # N - Σ(λ/(λ+κ))², as a sum of positive terms: it nearly vanishes at the peak.
        room = alpha / kappa + kappa * (squared @ values)
        variance = squared @ (energy * values) / room
        duals = inverse.T[:, :, None] * self._coordinates[:, None]
        residuals = kappa[:, None] * np.tensordot(self._vectors, duals, 1)
        by_row = ((residuals + self._unreached[:, None]) ** 2).sum(axis=2)
        by_row += kappa**2 * variance * (self._squares @ (squared * values).T)
        unspent = kappa * (self._squares @ inverse.T) + self._outside[:, None]  # 1 - leverage
        test = np.full(len(width), np.nan)
        if (rows := self._test) is not None:
            misses = np.tensordot(rows.cross, duals, 1) - rows.targets[:, None]
            unexplained = rows.trace - ((values + 2 * kappa[:, None]) * squared) @ rows.energy
            test = ((misses**2).sum(axis=(0, 2)) + variance * unexplained.clip(0)) / len(misses)
        k = self._coordinates.shape[1]
        return by_row.mean(axis=0) / k, test / k, (by_row / unspent**2).mean(axis=0) / k, kappa

    def _effective_alpha(self, width: Floats, alpha: Floats) -> Floats:
        """The root of ``N - Σ λ/(λ+κ) = alpha/κ``, which is sought in log κ."""
        values = self.eigenvalues

        def excess(logarithm: Floats, width: Floats, alpha: Floats) -> Floats:
            kappa = np.exp(logarithm)
            shrunk = kappa * (1 / (values + kappa[:, None])).sum(axis=1)
            return width - len(values) + shrunk - alpha / kappa

        low, high = np.log(alpha / width), np.log((alpha + values.sum()) / width)
        return np.exp(increasing_root(excess, low, high, width, alpha))


def as_columns(name: str, value: ArrayLike, rows: int, columns: int | None = None) -> Floats:
    array = finite(name, value)
    matrix = array[:, None] if array.ndim == 1 else array
    if matrix.ndim != 2 or not matrix.size or matrix.shape != (rows, columns or matrix.shape[1]):
        wanted = f"{rows} rows" + (f" and {columns} columns" if columns else "")
        raise InputError(f"{name} must have {wanted}, but has shape {array.shape}.")
    return matrix


class _TestRows(NamedTuple):
    cross: Floats
    """Φ between the test and the training rows, in the eigenvectors of the latter."""
    energy: Floats
    trace: float
    targets: Floats


def _centre(kernel: Floats, means: Floats) -> None:
    """Make it the kernel of features less their means over the training rows."""
    kernel -= means
    kernel -= kernel.mean(axis=1, keepdims=True)


class _WithZeros(SpectralLaw):
    """A law for a ``share`` of the eigenvalues. The others are 0."""

    def __init__(self, law: GeneralCovariance, share: float) -> None:
        self._law, self._share, self.intervals = law, share, law.intervals
        self._levels = 1 - share * (1 - law._levels)

    def mean(self) -> float:
        return self._share * self._law.mean()

    def var(self) -> float:
        return self._share * (self._law.var() + (1 - self._share) * self._law.mean() ** 2)

    def _density(self, x: Floats) -> Floats:
        return self._share * self._law.pdf(x)

    def _cumulative(self, x: Floats) -> Floats:
        return 1 - self._share * self._law.sf(x)

    def _stieltjes(self, z: Complexes) -> Complexes:
        zeros = (1 - self._share) / z if self._share < 1 else 0
        return self._share * self._law.stieltjes(z) - zeros
