"""The fluctuations of the largest eigenvalue of real noise."""

from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.polynomial.legendre import leggauss
from numpy.typing import ArrayLike

from rmtdist.theory.law import Law
from rmtdist.theory.parameters import Floats, finite, numbers, positive, require, single

# The mass is 2e-12 below the first, where the determinant loses its digits; 1e-292 above the last.
_LOWEST, _HIGHEST = -8.0, 100.0
_PIECE_WIDTH = 4.0


class TracyWidom(Law):
    """The Tracy-Widom law for real matrices (β = 1), optionally shifted and scaled.

    ``TracyWidom(*top_eigenvalue_scaling(n, p))`` is the law of the top eigenvalue of white noise.
    ``sf`` keeps its relative accuracy far into the right tail.
    """

    def __init__(self, loc: float = 0.0, scale: float = 1.0) -> None:
        self.loc = single("loc", finite("loc", loc))
        self.scale = single("scale", positive("scale", scale))
        self.intervals = self.loc + self.scale * np.array([[_LOWEST, _HIGHEST]])
        self._levels = np.array([0.0, 1.0])

    @property
    def edges(self) -> tuple[float, float]:
        return -np.inf, np.inf

    def mean(self) -> float:
        return self.loc + self.scale * _moment(1)

    def var(self) -> float:
        return self.scale**2 * (_moment(2) - _moment(1) ** 2)

    def sf(self, x: ArrayLike) -> Floats:
        x = numbers("x", x)
        inside, passed = self._locate(x)
        mass = np.where(np.isnan(x), np.nan, 1.0 - passed)
        mass[inside] = -np.expm1(self._log_cdf(x[inside]))
        return mass[()]

    def _log_cdf(self, x: Floats) -> Floats:
        return -np.exp(_log_log_cdf((x - self.loc) / self.scale))

    def _cumulative(self, x: Floats) -> Floats:
        return np.exp(self._log_cdf(x))

    def _density(self, x: Floats) -> Floats:
        log_cdf = self._log_cdf(x)
        slope = _log_log_cdf((x - self.loc) / self.scale, derivative=1) / self.scale
        return np.exp(log_cdf) * log_cdf * slope


def top_eigenvalue_scaling(n_samples: ArrayLike, n_features: ArrayLike) -> tuple[Floats, Floats]:
    """Centre μ and scale s for which ``(λ₁ - μ)/s`` is nearly Tracy-Widom (Johnstone; Ma).

    λ₁ is the top eigenvalue of ``XᵀX/n`` for unit-variance noise. Pass ``n - 1`` for centred data.
    """
    n, p = _size("n_samples", n_samples), _size("n_features", n_features)
    a, b = np.sqrt(n - 0.5), np.sqrt(p - 0.5)
    return (a + b) ** 2 / n, (a + b) * np.cbrt(1 / a + 1 / b) / n


def top_eigenvalue_pvalue(
    eigenvalue: ArrayLike, *, n_samples: ArrayLike, n_features: ArrayLike, variance: ArrayLike = 1.0
) -> Floats:
    """The chance that white noise of a known variance gives ``XᵀX/n`` so large an eigenvalue."""
    center, scale = top_eigenvalue_scaling(n_samples, n_features)
    in_noise_units = finite("eigenvalue", eigenvalue) / positive("variance", variance)
    return TracyWidom().sf((in_noise_units - center) / scale)


def _size(name: str, value: ArrayLike) -> Floats:
    size = numbers(name, value)
    return require(name, size, size >= 1, "at least 1")


def _log_log_cdf(t: Floats, derivative: int = 0) -> Floats:
    """``log(-log F(t))``: smooth enough to interpolate, and it resolves both tails."""
    pieces = (t - _LOWEST) // _PIECE_WIDTH
    values = np.empty_like(t)
    for piece in np.unique(pieces):
        values[pieces == piece] = _interpolant(piece).deriv(derivative)(t[pieces == piece])
    return values


@cache
def _interpolant(piece: float) -> Chebyshev:
    start = _LOWEST + _PIECE_WIDTH * piece
    return Chebyshev.interpolate(
        lambda points: np.log([-_log_determinant(t) for t in points]),
        deg=20,
        domain=[start, start + _PIECE_WIDTH],
    )


def _log_determinant(t: float) -> float:
    """``log F(t)``: the Fredholm determinant of ``Ai(t + x + y)`` (Ferrari-Spohn; Bornemann)."""
    from scipy.special import airy  # slow to import

    nodes, weights = _quadrature(0, max(16 - t, 8))
    i, j = np.tril_indices(len(nodes))
    kernel = np.zeros((len(nodes), len(nodes)))
    kernel[i, j] = np.sqrt(weights[i] * weights[j]) * airy(t + nodes[i] + nodes[j])[0]
    return float(np.log1p(-np.linalg.eigvalsh(kernel, UPLO="L")).sum())


@cache
def _moment(order: int) -> float:
    nodes, weights = _quadrature(_LOWEST, 16)
    return float(weights @ (nodes**order * TracyWidom().pdf(nodes)))


def _quadrature(low: float, high: float) -> tuple[Floats, Floats]:
    nodes, weights = _gauss_legendre(60)
    half = (high - low) / 2
    return low + half * (nodes + 1), half * weights


_gauss_legendre = cache(leggauss)
