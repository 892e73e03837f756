"""The eigenvalues that stand clear of a mixture's kernel, their eigenvectors, and the error."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rmtdist.checks import whole_number
from rmtdist.errors import InputError
from rmtdist.theory.kernel_classifiers import Contrast
from rmtdist.theory.kernel_expansion import SmoothKernel
from rmtdist.theory.kernel_mixture import Mixture
from rmtdist.theory.mixtures import two_class_error
from rmtdist.theory.parameters import Floats

_PRECISION = 1e-6
_MOST_NEWTON_STEPS = 40
_POINTS_FOR_KMEANS = 100_000


class KernelSpikes(NamedTuple):
    eigenvalues: Floats
    """Those above the bulk, largest first."""
    means: Floats
    """Class × spike. The entries of √n times an eigenvector are Gaussian within each class."""
    deviations: Floats
    shares: Floats

    @property
    def alignments(self) -> Floats:
        """The share of each eigenvector that is constant within classes."""
        return self.shares @ self.means**2

    @property
    def error(self) -> float:
        """The share misplaced by the top eigenvector's sign, or by k-means on the top k - 1.

        The second ignores that a row's entries in different eigenvectors may be correlated.
        """
        from scipy.cluster.vq import kmeans, vq
        from scipy.special import ndtr

        k = len(self.shares)
        means, deviations = self.means[:, : k - 1], self.deviations[:, : k - 1]
        if not means.size:
            return 1 - 1 / k
        if k == 2:
            return float(self.shares @ ndtr(-abs(means / deviations))[:, 0])
        labels = np.repeat(np.arange(k), np.ceil(_POINTS_FOR_KMEANS * self.shares).astype(int))
        points = np.random.default_rng(0).normal(means[labels], deviations[labels])
        found = vq(points, kmeans(points, means)[0])[0]
        # k-means drops a centre that wins no point, which renumbers the rest.
        names = [np.bincount(labels[found == each]).argmax() for each in range(found.max() + 1)]
        return float(np.mean(np.take(names, found) != labels))


def kernel_spikes(
    mixture: Mixture,
    kernel: SmoothKernel = "rbf",
    *,
    normalize: str = "center",
    most: int | None = None,
) -> KernelSpikes:
    """What `cluster` finds in a draw of ``mixture``, for a kernel that decreases at τ.

    ``"center"`` is for P K P, and ``"degree"`` for D^-½ K D^-½ after its trivial eigenvalue.
    There are at most k spikes, or ``most``. One may follow the rows' lengths and not their
    classes: its means are 0. Each vector's first class has a mean of at least 0.
    """
    f, k, n = mixture.expand(kernel), len(mixture.sizes), mixture.sizes.sum()
    if f.slope >= 0:
        raise InputError(
            f"This limit needs f′(τ) < 0, and it is {f.slope:g}. For 0, use shape_spike."
        )
    equation = _Equation(mixture, -2 * f.slope, f.trace_weight(normalize), 2 * f.curvature)
    levels = equation.roots(k if most is None else whole_number("most", most))
    entries = [equation.eigenvector(level, rank) for rank, level in enumerate(levels)]
    means, deviations = np.reshape(entries, (len(levels), 2, k)).transpose(1, 2, 0)
    unit = n * f.value if normalize.lower() == "degree" else 1
    return KernelSpikes((np.array(levels) + f.shift) / unit, means, deviations, mixture.shares)


class _Resolvent(NamedTuple):
    gains: Floats
    """Minus the mean diagonal entry of the noise's resolvent, in each class."""
    feedback: Floats
    filtered_means: Floats
    """R·μₐ in rows, where R = (I - Σₐ nₐgₐ·linear·Cₐ/p)⁻¹."""


@dataclass
class _Equation:
    """For ``linear·G + lengths·ssᵀ + shapes·tr(CₐCᵦ)/p²``, centred: see `random_equivalent`."""

    mixture: Mixture
    linear: float
    lengths: float
    shapes: float
    solved: dict[float, _Resolvent] = field(default_factory=dict)

    def roots(self, most: int) -> list[float]:
        """Each eigenvalue of the secular matrix falls as the level rises, so has one root."""
        from scipy.optimize import brentq

        low, high = 0.0, self.linear * self.mixture.traces.max() / self.mixture.p
        while self._resolvent(high) is None or self._secular(high)[0][0] > 0:
            low, high = low if high in self.solved else high, 2 * high
        wanted, lowest = min(most, len(self._secular(high)[0])), min(self.solved)
        # Go down towards the bulk's edge only until every wanted root has been passed.
        while self._secular(lowest)[0][wanted - 1] < 0 and lowest - low > _PRECISION * lowest:
            middle = (low + lowest) / 2
            low, lowest = (middle, lowest) if self._resolvent(middle) is None else (low, middle)

        def root(rank: int) -> float:
            below = max(level for level in self.solved if self._secular(level)[0][rank] > 0)
            above = min(level for level in self.solved if level > below)
            return brentq(lambda x: self._secular(x)[0][rank], below, above, rtol=_PRECISION)

        return [root(rank) for rank in range(wanted) if self._secular(lowest)[0][rank] > 0]

    def eigenvector(self, level: float, rank: int) -> tuple[Floats, Floats]:
        """Each class's mean and deviation."""
        mixture, null = self.mixture, self._secular(level)[1][:, rank]
        gains, feedback, filtered = self.solved[level]
        means, of_lengths = null[:-1] / np.sqrt(mixture.sizes), null[-1]
        direction = (mixture.sizes * means) @ filtered * self.linear / mixture.p
        covariances = mixture.diagonalized[1]
        along = covariances @ direction if covariances.ndim == 3 else covariances * direction
        direct = gains**2 * (along @ direction + of_lengths**2 * self._length_variances)
        variances = np.linalg.solve(np.eye(len(means)) - feedback, direct + feedback @ means**2)
        norm = np.sqrt(mixture.shares @ (means**2 + variances))
        return means / np.copysign(norm, means[0]), np.sqrt(variances) / norm

    @property
    def _length_variances(self) -> Floats:
        return 2 * self.mixture.products.diagonal() / self.mixture.p**2

    def _secular(self, level: float) -> tuple[Floats, Floats]:
        """Eigenpairs, largest first, of a matrix that is singular at each isolated eigenvalue.

        It has a row for each class, and one for the part of the rows' lengths that is noise.
        """
        from scipy.linalg import block_diag, null_space

        mixture, resolvent = self.mixture, self._resolvent(level)
        assert resolvent is not None
        p, roots = mixture.p, np.sqrt(mixture.sizes)
        signal = self.linear * resolvent.filtered_means @ mixture.diagonalized[0].T
        signal = (signal + self.shapes * mixture.products / p) * np.outer(roots, roots) / p
        matrix, basis = signal - np.diag(1 / resolvent.gains), null_space(roots[None])
        traces = roots * (mixture.traces - mixture.shares @ mixture.traces) / p
        noise = (mixture.sizes * resolvent.gains) @ self._length_variances
        if self.lengths > 0:
            matrix = np.block([[matrix, traces[:, None]], [traces, noise - 1 / self.lengths]])
            basis = lifted = block_diag(basis, 1)
        else:  # the lengths make no spike of their own, so their row is eliminated
            weight = self.lengths / (1 - self.lengths * noise)
            matrix += weight * np.outer(traces, traces)
            lifted = np.vstack([basis, weight * traces @ basis])
        values, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
        return values[::-1], lifted @ vectors[:, ::-1]

    def _resolvent(self, level: float) -> _Resolvent | None:
        """By Newton's method, from the nearest level above. None inside the bulk."""
        if level in self.solved:
            return self.solved[level]
        mixture, weight = self.mixture, self.linear / self.mixture.p
        above = [known for known in self.solved if known > level]
        gains = self.solved[min(above)].gains if above else np.full(len(mixture.sizes), 1 / level)
        for _ in range(_MOST_NEWTON_STEPS):
            found = _traces(*mixture.diagonalized, weight * mixture.sizes * gains)
            if found is None or (room := level - weight * found[0]).min() <= 0:
                return None
            feedback = (weight / room[:, None]) ** 2 * found[1] * mixture.sizes
            if abs(np.linalg.eigvals(feedback)).max() >= 1:
                return None
            step = np.linalg.solve(np.eye(len(gains)) - feedback, 1 / room - gains)
            gains = gains + step
            if abs(step / gains).max() < _PRECISION / 10:
                return self.solved.setdefault(level, _Resolvent(gains, feedback, found[2]))
        return None


def _traces(
    means: Floats, covariances: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """tr(CₐR), tr(CₐRCᵦR) and R·μₐ for R = (I - Σₐ weightₐ·Cₐ)⁻¹, if that is positive."""
    from scipy.linalg import lapack

    total = np.tensordot(weights, covariances, 1)
    if total.ndim == 1:
        if total.max() >= 1:
            return None
        filtered = covariances / (1 - total)
        return filtered.sum(axis=1), filtered @ filtered.T, means / (1 - total)
    factor, failed = lapack.dpotrf(np.eye(len(total)) - total)
    if failed:
        return None
    upper = lapack.dpotri(factor, overwrite_c=True)[0]
    inverse = upper + np.triu(upper, 1).T
    filtered = covariances @ inverse
    squares = np.tensordot(filtered, filtered, ((1, 2), (2, 1)))
    return np.einsum("aii->a", filtered), squares, means @ inverse


class ShapeSpike(NamedTuple):
    margin: float
    """θ, the signal over its threshold. The classes can be found if it is above 1."""
    eigenvalue: float
    alignment: float
    error: float


def shape_spike(classes: Mixture | Contrast) -> ShapeSpike:
    """What ``kernel="shape"``, for which f′(τ) = 0, finds in two classes of equal means.

    θ is ``√(n/2)·c₁c₂·tr(ΔC²)/tr(C°²)``, with C° the mean covariance once each class has been
    scaled to the same trace. The limit is approached slowly, from the side of larger errors.
    """
    contrast = Contrast.of(classes)
    shares, n = contrast.shares, np.sum(contrast.sizes)
    traces = contrast.tau * contrast.p / 2 + contrast.trace_gap * shares[::-1] * [-1, 1]
    scaled = contrast._replace(products=contrast.products / np.outer(traces, traces))
    noise = np.sqrt(2 * n) * (shares @ scaled.products @ shares)
    margin = float(n * shares.prod() * scaled.shape_gap / noise)
    seen = max(margin, 1)
    alignment = 1 - 1 / seen**2
    error = float(two_class_error(alignment, proportion=shares[0]))
    return ShapeSpike(margin, float(4 + 4 * noise * (seen + 1 / seen)), alignment, error)
