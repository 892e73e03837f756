"""The two laws of white noise, in closed form."""

import numpy as np

from rmtdist.theory.law import SpectralLaw
from rmtdist.theory.parameters import Complexes, Floats, positive, single


class MarchenkoPastur(SpectralLaw):
    """Eigenvalues of ``XᵀX/n`` for n × p independent entries of the given variance.

    ``ratio`` is ``c = p/n``. The edges are ``variance·(1 ± √c)²``, and for ``c > 1`` a share
    ``1 - 1/c`` of the eigenvalues is exactly zero.
    """

    def __init__(self, ratio: float, variance: float = 1.0) -> None:
        self.ratio = single("ratio", positive("ratio", ratio))
        self.variance = single("variance", positive("variance", variance))
        root = self.ratio**0.5
        self.intervals = self.variance * np.array([[1 - root, 1 + root]]) ** 2
        self._levels = np.array([max(0, 1 - 1 / self.ratio), 1.0])

    def mean(self) -> float:
        return self.variance

    def var(self) -> float:
        return self.ratio * self.variance**2

    def _density(self, x: Floats) -> Floats:
        lower, upper = self.edges
        height = np.sqrt(x - lower) * np.sqrt(upper - x) / x
        return height / (2 * np.pi * self.ratio * self.variance)

    def _cumulative(self, x: Floats) -> Floats:
        (lower, upper), c = self.edges, self.ratio
        phi = 2 * np.arctan2(np.sqrt(x - lower), np.sqrt(upper - x))
        sine, cosine = c**0.5 * np.sin(phi), c**0.5 * np.cos(phi)
        return (sine + c * phi - (1 - c) * np.arctan2(sine, 1 - cosine)) / (np.pi * c)

    def _stieltjes(self, z: Complexes) -> Complexes:
        lower, upper = self.edges
        # One root of the product would take the wrong branch on half the plane.
        root = np.sqrt(z - lower) * np.sqrt(z - upper)
        return 2 / (self.variance * (1 - self.ratio) - z - root)


class Semicircle(SpectralLaw):
    """Eigenvalues of a symmetric n × n matrix of independent entries of variance ``variance/n``.

    The edges are ``±2·√variance``.
    """

    def __init__(self, variance: float = 1.0) -> None:
        self.variance = single("variance", positive("variance", variance))
        self._radius = 2 * self.variance**0.5
        self.intervals = np.array([[-self._radius, self._radius]])
        self._levels = np.array([0.0, 1.0])

    def mean(self) -> float:
        return 0.0

    def var(self) -> float:
        return self.variance

    def _density(self, x: Floats) -> Floats:
        return 2 * np.sqrt(1 - (x / self._radius) ** 2) / (np.pi * self._radius)

    def _cumulative(self, x: Floats) -> Floats:
        sine = x / self._radius
        return 0.5 + (sine * np.sqrt(1 - sine**2) + np.arcsin(sine)) / np.pi

    def _stieltjes(self, z: Complexes) -> Complexes:
        return -2 / (z + np.sqrt(z - self._radius) * np.sqrt(z + self._radius))
