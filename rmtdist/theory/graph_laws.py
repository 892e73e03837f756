"""The bulk and outliers of a dense degree-corrected block model (Tiomoko Ali and Couillet).

Nodes i and j are linked with probability ``qᵢqⱼ(1 + M/√n)``, where the entry of M depends on
their classes alone. A ``strength`` is an eigenvalue ℓ of M, centred and weighted by the class
shares: for two equal classes the factor is ``1 ± ℓ/√n``. A negative one is disassortative.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.graph_equation import NoiseEquation, RealSolution
from rmtdist.theory.law import SpectralLaw
from rmtdist.theory.parameters import (
    Complexes,
    Floats,
    finite,
    non_negative,
    numbers,
    positive,
    require,
    single,
)
from rmtdist.theory.pole_map import in_blocks
from rmtdist.theory.roots import increasing_root

_BIN_WIDTH = 0.01  # in the logarithm


class GraphLaw(SpectralLaw):
    """Eigenvalues of ``diag(s)(A - qqᵀ)diag(s)`` when ``Aᵢⱼ`` is 1 with probability ``qᵢqⱼ``.

    ``weights`` lists q, ``scale`` is s, and ``counts`` says how many nodes each entry stands for.
    ``intervals`` has one row, and the density can vanish inside it: rare hubs make islands.
    """

    edge: float
    """The bulk ends at ``±edge``."""
    threshold: float
    """The strength, of either sign, beyond which an eigenvalue leaves the bulk."""

    def __init__(
        self, weights: ArrayLike, scale: ArrayLike = 1.0, counts: ArrayLike | None = None
    ) -> None:
        q, counts = _weights(weights, counts)
        counts, q, s = binned(counts, q, node_scales(scale, len(q)))
        a = counts.sum() ** 0.5 * s * s * q
        # Work in units of the largest, so that tiny or huge scales cannot overflow.
        self._unit = float(a.max())
        self._equation = NoiseEquation(a / self._unit, q, counts / counts.sum())
        self.edge = self._unit * self._equation.edge.x
        self.threshold = 1 / self._equation.edge.w
        self.intervals = np.array([[-self.edge, self.edge]])
        self._levels = np.array([0.0, 1.0])

    def mean(self) -> float:
        return 0.0

    def var(self) -> float:
        a, b = self._unit * self._equation.linear.sum(axis=1)
        return float(a * a - b * b)

    def outlier_location(self, strength: ArrayLike) -> Floats:
        """The eigenvalue of a signal; for a hidden one the edge, the lower if it is negative."""
        distance = self._of_outliers(strength, lambda at: self._unit * at.x, hidden=self.edge)
        return np.where(np.asarray(strength) < 0, -distance, distance)[()]

    def outlier_alignment(self, strength: ArrayLike) -> Floats:
        """Squared cosine of its eigenvector, as it comes, with the ±1 labels of equal classes."""

        def alignment(at: RealSolution) -> float:
            means, shares = at.r * np.sqrt(self._equation.b), self._equation.shares
            return float((shares @ means) ** 2 / (shares @ (means**2 * (1 + self._noise(at)))))

        return self._of_outliers(strength, alignment, hidden=0.0)

    def outlier_error(self, strength: ArrayLike) -> Floats:
        """The share of nodes that its eigenvector's sign puts in the wrong of two equal classes."""
        from scipy.special import ndtr  # slow to import

        def error(at: RealSolution) -> float:
            return float(self._equation.shares @ ndtr(-(self._noise(at) ** -0.5)))

        return self._of_outliers(strength, error, hidden=0.5)

    def _of_outliers(
        self, strength: ArrayLike, measure: Callable[[RealSolution], float], *, hidden: float
    ) -> Floats:
        """``measure`` at the solution with ``|ℓ|·w = 1``, for each ℓ that has one."""
        size, solve = np.abs(finite("strength", strength)), self._equation.real_solution
        # Within rounding of the threshold, the eigenvector's noise is infinite or even negative.
        apart = size > self.threshold * (1 + 1e-8)
        shortfall = np.vectorize(lambda depth, size: np.log(size * solve(depth).w), otypes=[float])
        depths = increasing_root(shortfall, -400.0, self._equation.edge_depth, size[apart])
        values = np.full(size.shape, hidden)
        values[apart] = [measure(solve(depth)) for depth in depths]
        return values[()]

    def _noise(self, at: RealSolution) -> Floats:
        """The variance of each node's entry in the eigenvector, over its squared mean."""
        aa, ab, bb = self._equation.quadratic @ at.r**2
        u, w = np.linalg.solve([[1 - aa, ab], [-ab, 1 + bb]], [ab, bb])
        return u / self._equation.q - w

    def _density(self, x: Floats) -> Floats:
        return self._stieltjes(x.astype(complex)).imag / np.pi

    def _cumulative(self, x: Floats) -> Floats:
        def angle(r: Complexes) -> Floats:
            # The mean of log(z - eigenvalue) is (u² - w²)/2 - ⟨log r⟩.
            u, w = self._equation.linear @ r.T
            return (u * u - w * w).imag / 2 - np.angle(r) @ self._equation.shares

        return 1 - self._of_resolvent(x.astype(complex), angle) / np.pi

    def _stieltjes(self, z: Complexes) -> Complexes:
        return self._of_resolvent(z, lambda r: -r @ self._equation.shares) / self._unit

    def _of_resolvent(self, z: Complexes, measure: Callable[[Complexes], np.ndarray]) -> np.ndarray:
        equation = self._equation
        return in_blocks(lambda z: measure(equation.resolvent(z)), z / self._unit, len(equation.q))


class LAlphaLaw(GraphLaw):
    """Eigenvalues of ``L_α = diag(q)^-α (A - qqᵀ) diag(q)^-α / √n``.

    ``edge`` is ``S_α`` and ``threshold`` is ``τ_α``. Nothing depends on n, so ``counts`` may be
    shares. For equal weights the edge is ``2q^(1-2α)·√(1 - q²)`` and the threshold ``√(1 - q²)/q``.
    """

    def __init__(self, weights: ArrayLike, alpha: float, counts: ArrayLike | None = None) -> None:
        self.alpha = single("alpha", finite("alpha", alpha))
        q, counts = _weights(weights, counts)
        counts, q = binned(counts, q)
        super().__init__(q, counts.sum() ** -0.25 * q**-self.alpha, counts)


def node_counts(name: str, values: Floats, counts: ArrayLike | None) -> Floats:
    """How many nodes each of ``values`` stands for."""
    if values.ndim != 1 or not values.size:
        raise InputError(f"{name} must list a number for each node, but has shape {values.shape}.")
    counts = np.ones_like(values) if counts is None else non_negative("counts", counts)
    if counts.shape != values.shape or not counts.any():
        raise InputError(
            f"counts must say how many nodes have each of the {values.size} {name}, and not all "
            "be 0. Leave it out if every node is listed."
        )
    return counts


def node_scales(scale: ArrayLike, size: int) -> Floats:
    scales = positive("scale", scale)
    if scales.shape not in ((), (size,)):
        raise InputError(f"scale must be one number or {size}, but has shape {scales.shape}.")
    return np.broadcast_to(scales, size)


def binned(counts: Floats, *columns: Floats) -> tuple[Floats, ...]:
    """Merge nodes that agree within 1% in every positive column: the counts, then the means."""
    key = np.zeros(len(counts), dtype=np.intp)
    for column in columns:
        cell = np.floor(np.log(column) / _BIN_WIDTH).astype(np.intp)
        cell -= cell.min()
        key = key * (cell.max() + 1) + cell
    if key.max() > len(key):  # sorting is cheaper than a table of mostly empty cells
        key = np.unique(key, return_inverse=True)[1]
    totals = np.bincount(key, counts).astype(float)
    used = totals > 0
    means = [np.bincount(key, counts * column)[used] / totals[used] for column in columns]
    return totals[used], *means


def _weights(weights: ArrayLike, counts: ArrayLike | None) -> tuple[Floats, Floats]:
    q = np.atleast_1d(numbers("weights", weights))
    require("weights", q, (q > 0) & (q < 1), "strictly between 0 and 1")
    return q, node_counts("weights", q, counts)
