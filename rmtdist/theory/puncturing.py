"""The exact limit of the punctured linear kernel ``K = ((X⊙S)(X⊙S)ᵀ/p) ⊙ B``.

Row i of the n × p matrix X is ``±μ`` plus unit noise, ``strength`` is ``‖μ‖²`` and ``ratio`` is
``c = p/n``. S keeps a share ``keep_data`` (εS) of the data. The symmetric B keeps a share
``keep_kernel`` (εB) of the kernel, and has ``diagonal`` (0 or 1) on its diagonal. K is not
rescaled. Throughout, ``θ = εS·strength`` is the strength that the data mask leaves.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.theory.law import SpectralLaw
from rmtdist.theory.mixtures import two_class_error
from rmtdist.theory.parameters import (
    Complexes,
    Floats,
    finite,
    non_negative,
    numbers,
    positive,
    rate,
    require,
    single,
)
from rmtdist.theory.pole_map import critical_points, pole_sums, preimage
from rmtdist.theory.roots import increasing_root


class PuncturedEstimate(NamedTuple):
    strength: Floats
    variance: Floats
    alignment: Floats
    error: Floats


class _Limit:
    """Checked parameters, and the two functions of θ from which every prediction follows."""

    def __init__(
        self,
        ratio: ArrayLike,
        keep_data: ArrayLike,
        keep_kernel: ArrayLike,
        diagonal: ArrayLike = 0,
    ) -> None:
        self.c = positive("ratio", ratio)
        self.keep_data = rate("keep_data", keep_data)
        self.keep_kernel = rate("keep_kernel", keep_kernel)
        diagonal = numbers("diagonal", diagonal)
        self.diagonal = require("diagonal", diagonal, np.isin(diagonal, (0, 1)), "0 or 1")

    def critical(self) -> Floats:
        """θ*, above which an eigenvalue separates."""
        low, high = np.sqrt(self.c), np.sqrt(self.c / self.keep_kernel)
        return increasing_root(_margin, low, high, self.c, self.keep_kernel)

    def eigenvalue(self, theta: Floats) -> Floats:
        return self.keep_data * (self.diagonal + _height(theta, self.c, self.keep_kernel))

    def alignment(self, theta: Floats) -> Floats:
        theta = np.maximum(theta, np.sqrt(self.c) / 2)  # still below θ*, and never 0
        return np.maximum(_margin(theta, self.c, self.keep_kernel), 0) / (1 + 1 / theta)

    def invert(self, eigenvalue: Floats, growth: Floats | float = 0.0) -> Floats:
        """The θ with ``self.eigenvalue(θ) = eigenvalue·(1 + growth·θ)``; 0 inside the bulk."""

        def excess(theta: Floats, c: Floats, keep: Floats, level: Floats, tilt: Floats) -> Floats:
            return _height(theta, c, keep) - level - tilt * theta

        low = self.critical()
        level = eigenvalue / self.keep_data - self.diagonal
        tilt = growth * eigenvalue / self.keep_data
        gain = self.keep_kernel / self.c - tilt  # the slope of the excess at infinity
        high = low + np.abs(level) / np.where(gain > 0, gain, np.inf)
        theta = increasing_root(excess, low, high, self.c, self.keep_kernel, level, tilt)
        return np.select([eigenvalue <= self.eigenvalue(low), gain <= 0], [0, np.inf], theta)


def _margin(theta: Floats, c: Floats, keep_kernel: Floats) -> Floats:
    """Rises through 0 at θ*, and to 1 for a strong signal."""
    return 1 - c / theta**2 - c * (1 - keep_kernel) / (keep_kernel * (1 + theta) ** 2)


def _height(theta: Floats, c: Floats, keep_kernel: Floats) -> Floats:
    """The outlier of ``K/εS`` with a zero diagonal; its minimum, at θ*, is the bulk's edge."""
    return keep_kernel * ((1 + theta) / c + 1 / theta) + (1 - keep_kernel) / (1 + theta)


def punctured_threshold(
    *, ratio: ArrayLike, keep_data: ArrayLike = 1.0, keep_kernel: ArrayLike = 1.0
) -> Floats:
    """The strength above which an eigenvalue leaves the bulk and clustering beats chance."""
    limit = _Limit(ratio, keep_data, keep_kernel)
    return limit.critical() / limit.keep_data


def punctured_edge(
    *,
    ratio: ArrayLike,
    keep_data: ArrayLike = 1.0,
    keep_kernel: ArrayLike = 1.0,
    diagonal: ArrayLike = 0,
) -> Floats:
    """The upper edge of the bulk. Finite noise often exceeds it, so passing it is not a test."""
    limit = _Limit(ratio, keep_data, keep_kernel, diagonal)
    return limit.eigenvalue(limit.critical())


def punctured_eigenvalue(
    strength: ArrayLike,
    *,
    ratio: ArrayLike,
    keep_data: ArrayLike = 1.0,
    keep_kernel: ArrayLike = 1.0,
    diagonal: ArrayLike = 0,
) -> Floats:
    """The limit of the largest eigenvalue: the outlier, or the edge below the threshold."""
    limit = _Limit(ratio, keep_data, keep_kernel, diagonal)
    theta = limit.keep_data * non_negative("strength", strength)
    return limit.eigenvalue(np.maximum(theta, limit.critical()))


def punctured_alignment(
    strength: ArrayLike,
    *,
    ratio: ArrayLike,
    keep_data: ArrayLike = 1.0,
    keep_kernel: ArrayLike = 1.0,
) -> Floats:
    """Squared cosine between the top eigenvector and the labels; 0 below the threshold.

    It is ``θ/(1 + θ)·(1 - c/θ² - c(1 - εB)/(εB(1 + θ)²))``, whatever the diagonal.
    """
    limit = _Limit(ratio, keep_data, keep_kernel)
    return limit.alignment(limit.keep_data * non_negative("strength", strength))


def punctured_error(
    strength: ArrayLike,
    *,
    ratio: ArrayLike,
    keep_data: ArrayLike = 1.0,
    keep_kernel: ArrayLike = 1.0,
) -> Floats:
    """The share of samples that the sign of the top eigenvector puts in the wrong class."""
    return two_class_error(
        punctured_alignment(strength, ratio=ratio, keep_data=keep_data, keep_kernel=keep_kernel)
    )


def punctured_strength(
    eigenvalue: ArrayLike,
    *,
    ratio: ArrayLike,
    keep_data: ArrayLike = 1.0,
    keep_kernel: ArrayLike = 1.0,
    diagonal: ArrayLike = 0,
) -> Floats:
    """The inverse of ``punctured_eigenvalue``, for unit noise; 0 at or below the edge."""
    limit = _Limit(ratio, keep_data, keep_kernel, diagonal)
    return limit.invert(finite("eigenvalue", eigenvalue)) / limit.keep_data


def punctured_estimate(
    eigenvalue: ArrayLike,
    *,
    mean_square: ArrayLike,
    n_features: ArrayLike,
    ratio: ArrayLike,
    keep_data: ArrayLike = 1.0,
    keep_kernel: ArrayLike = 1.0,
    diagonal: ArrayLike = 0,
) -> PuncturedEstimate:
    """Strength, noise variance, alignment and error from the top eigenvalue, without labels.

    ``mean_square`` is that of the kept data entries, ``variance·(1 + strength/p)``, and the two
    unknowns are solved for together. An eigenvalue too large to leave room for any noise gives an
    infinite strength. Use it only once the spike is established and the bulk fits
    ``PuncturedLaw``: correlated noise alone yields a confident estimate.
    """
    limit = _Limit(ratio, keep_data, keep_kernel, diagonal)
    power, p = positive("mean_square", mean_square), positive("n_features", n_features)
    theta = limit.invert(finite("eigenvalue", eigenvalue) / power, 1 / (limit.keep_data * p))
    strength, alignment = theta / limit.keep_data, limit.alignment(theta)
    variance = power / (1 + strength / p)
    return PuncturedEstimate(strength, variance, alignment, two_class_error(alignment))


class PuncturedLaw(SpectralLaw):
    """The bulk of the punctured kernel's n eigenvalues, for noise of the given variance.

    It has one interval or two. With ``keep_kernel=1`` and ``ratio < 1`` it also has an atom.
    """

    def __init__(
        self,
        *,
        ratio: float,
        keep_data: float = 1.0,
        keep_kernel: float = 1.0,
        diagonal: int = 0,
        variance: float = 1.0,
    ) -> None:
        limit = _Limit(ratio, keep_data, keep_kernel, diagonal)
        c, keep = single("ratio", limit.c), single("keep_kernel", limit.keep_kernel)
        self._unit = single("keep_data", limit.keep_data)
        self._unit *= single("variance", positive("variance", variance))
        self._diagonal = single("diagonal", limit.diagonal)
        self._k = k = keep / c
        # With u = k·θ, the eigenvalue map is u + k + diagonal + Σ residue/(u - pole).
        first = int(keep == 1)  # then the pole at -k has no weight
        self._poles = np.array([-k, 0])[first:]
        self._residues = k * np.array([1 - keep, keep])[first:]
        critical = critical_points(self._poles, self._residues)
        self.intervals = self._unit * self._map(critical.ravel().astype(complex))[0].real.reshape(
            -1, 2
        )
        self.atom_location = self._unit * (self._diagonal - 1)
        if keep == c == 1:
            self.intervals[0, 0] = self.atom_location
        atom = max(0, 1 - c) if keep == 1 else 0
        self._levels = np.array([atom, 1 - c, 1.0] if len(critical) == 2 else [atom, 1.0])

    def mean(self) -> float:
        return self._unit * self._diagonal

    def var(self) -> float:
        return self._unit**2 * self._k

    def _map(self, u: Complexes) -> tuple[Complexes, Complexes, Floats]:
        first, second = pole_sums(u, self._poles, self._residues)
        shift = self._k + self._diagonal
        return u + shift + first, 1 - second, np.abs(u) + shift + np.abs(first)

    def _preimage(self, z: Floats | Complexes) -> Complexes:
        target = z.astype(complex) / self._unit
        start = target - self._k - self._diagonal + 1j * self._k**0.5
        return preimage(target, self._map, start)

    def _stieltjes(self, z: Complexes) -> Complexes:
        return np.divide(-1 / self._unit, self._preimage(z) + self._k)

    def _density(self, x: Floats) -> Floats:
        return self._stieltjes(x.astype(complex)).imag / np.pi

    def _cumulative(self, x: Floats) -> Floats:
        # Im ∫ m dx/π, integrated by parts in m, of which x is a rational function.
        u, k = self._preimage(x), self._k
        m, keep = -1 / (u + k), self._residues[-1] / k
        polynomial = m * (x / self._unit - self._diagonal + keep + k * (1 - keep) * m / 2)
        angles = np.pi - np.angle(u + k) - keep / k * (np.angle(u) - np.angle(u + k))
        return (polynomial.imag + angles) / np.pi
