"""The scores that kernel classifiers give two Gaussian classes, and the errors that follow.

The limits are those of Liao and Couillet (2019) for the LS-SVM, and of Mai and Couillet (2018,
2021) for learning from few labels. They hold for n and p large and comparable.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.kernel_expansion import (
    Expansion,
    QuadraticKernel,
    SmoothKernel,
    concentration_point,
    expand_kernel,
)
from rmtdist.theory.kernel_mixture import Mixture, rows_by_class
from rmtdist.theory.parameters import Floats, finite, positive, single

# Only f′(τ) : f″(τ) changes an LS-SVM, so these span every decreasing, convex kernel, from linear
# to flat. The value keeps them positive near τ.
CANDIDATES = (
    *(QuadraticKernel(4, -1, curvature) for curvature in (0, 0.125, 0.25, 0.5, 1)),
    *(QuadraticKernel(4, -slope, 2) for slope in (*0.5 ** np.arange(7), 0)),
)


class Scores(NamedTuple):
    """Class a's scores are N(``means[a]``, ``deviations[a]``²). High ones go to the second."""

    means: Floats
    deviations: Floats
    shares: Floats

    def error(self, threshold: ArrayLike | None = None) -> Floats:
        """The share on the wrong side of ``threshold``, by default the best one."""
        from scipy.special import ndtr  # slow to import

        cut = np.asarray(self.threshold if threshold is None else threshold)[..., None]
        return ndtr((cut - self.means) / self.deviations * [-1, 1]) @ self.shares

    @property
    def threshold(self) -> float:
        """The cut with the least error: where the classes' densities cross, or else ±∞."""
        centre, unit = self.means.mean(), self.deviations.mean()
        means, precisions = (self.means - centre) / unit, (unit / self.deviations) ** 2
        offsets = precisions * means**2 - np.log(precisions * self.shares**2)
        quadratic = np.diff([precisions, -2 * precisions * means, offsets]).ravel()
        cuts = np.append(centre + unit * np.roots(quadratic.round(12)).real, [-np.inf, np.inf])
        return float(cuts[self.error(cuts).argmin()])


class Contrast(NamedTuple):
    """What a kernel can see of two classes, with Δμ = μ₂ - μ₁ and ΔC = C₂ - C₁."""

    sizes: Floats
    p: int
    tau: float
    mean_gap: float
    """‖Δμ‖²."""
    trace_gap: float
    """tr ΔC."""
    products: Floats
    """tr(CₐCᵦ)."""
    along_means: Floats
    """ΔμᵀCₐΔμ."""
    along_shapes: Floats
    """tr((CₐΔC)²)."""

    @classmethod
    def of(cls, source: Mixture | Contrast) -> Contrast:
        if isinstance(source, Contrast):
            return source
        _require_two(len(source.sizes))
        gap, covariances = source.means[1] - source.means[0], source.stacked
        if covariances.ndim == 2:
            along = covariances @ gap**2, covariances**2 @ np.diff(covariances, axis=0)[0] ** 2
        else:
            mixed = covariances @ (covariances[1] - covariances[0])
            along = covariances @ gap @ gap, np.einsum("aij,aji->a", mixed, mixed)
        gaps = float(gap @ gap), float(source.traces[1] - source.traces[0])
        return cls(source.sizes, source.p, source.tau, *gaps, source.products, *along)

    @classmethod
    def estimate(cls, samples: ArrayLike, labels: ArrayLike) -> Contrast:
        """From labelled rows, less the bias of sample moments. The classes go in sorted order.

        For a training set larger than these rows, add ``._replace(sizes=...)``.
        """
        groups = rows_by_class(samples, labels, least=4)
        _require_two(len(groups))
        n, p = np.array([len(rows) for rows in groups], float), groups[0].shape[1]
        gap = groups[1].mean(axis=0) - groups[0].mean(axis=0)
        roots = [(rows - rows.mean(axis=0)) / np.sqrt(len(rows) - 1) for rows in groups]
        traces = np.array([np.vdot(root, root) for root in roots])
        if p < n.sum():
            flat = np.array([(root.T @ root).ravel() for root in roots])
            products = flat @ flat.T
        else:
            products = np.array([[((a @ b.T) ** 2).sum() for a in roots] for b in roots])
        squares = (products.diagonal() - traces**2 / (n - 1)) * (n - 1) ** 2 / (n - 2) / (n + 1)
        np.fill_diagonal(products, squares := np.maximum(squares, traces**2 / p))
        step = traces[1] - traces[0]
        trace_gap = np.sign(step) * np.sqrt(max(step**2 - 2 * (squares / (n - 1)).sum(), 0))
        along_means = [((root @ gap) ** 2).sum() for root in roots] - products @ (1 / n)
        mean_gap = max(gap @ gap - (traces / n).sum(), 0)
        tau = concentration_point(samples)
        found = cls(n, p, tau, mean_gap, trace_gap, products, along_means.clip(0), np.zeros(2))
        # A fourth moment is too noisy to estimate. This stand-in is exact where Cₐ is white.
        return found._replace(along_shapes=squares / p * found.shape_gap)

    @property
    def shape_gap(self) -> float:
        """tr(ΔC²)."""
        return max(float(self.products.trace() - 2 * self.products[0, 1]), 0)

    @property
    def shares(self) -> Floats:
        return np.divide(self.sizes, np.sum(self.sizes))

    def expand(self, kernel: SmoothKernel) -> Expansion:
        return expand_kernel(kernel, tau=self.tau, n_features=self.p)

    def signal_and_noise(
        self, f: Expansion, trace_weight: float, labeled: ArrayLike
    ) -> tuple[float, Floats]:
        """The gap between the classes' mean kernel contrasts, and its variance within each."""
        p, traces = self.p, trace_weight * self.trace_gap
        signal = traces * self.trace_gap + 2 * f.curvature * self.shape_gap
        signal = (signal / p - 2 * f.slope * self.mean_gap) / p
        of_means = self.along_means + self.products @ np.divide(1, labeled)
        of_lengths = 2 * self.products.diagonal() / p**2
        return signal, (traces**2 * of_lengths + 4 * f.slope**2 * of_means) / p**2


def _require_two(count: int) -> None:
    if count != 2:
        raise InputError(f"This limit is for two classes, not {count}. Take them pair by pair.")


def lssvm_scores(
    classes: Mixture | Contrast, kernel: SmoothKernel = "rbf", *, penalty: float | None = None
) -> Scores:
    """The LS-SVM's scores for new rows, when it solves with K + penalty·I for labels ∓1.

    The limit is for a penalty of the order of n, its default, which then only scales the scores.
    They all lie near c₂ - c₁, the mean label, so their sign sends every row to the larger class.
    """
    contrast = Contrast.of(classes)
    f, shares, p = contrast.expand(kernel), contrast.shares, contrast.p
    signal, noise = contrast.signal_and_noise(f, f.curvature, contrast.sizes)
    # The next order, which is all the noise there is when f′(τ) = 0 and the traces are equal.
    lengths = 2 * contrast.products.diagonal() / p**2
    pairs = (lengths + lengths[:, None] + 4 * contrast.products / p**2) ** 2
    pairs -= lengths**2 + lengths[:, None] ** 2
    further = 8 * contrast.along_shapes / p**4 + pairs @ np.divide(0.5, contrast.sizes)
    # A row meets the slope at its own length, f′ + f″·s, so a flat kernel turns means into noise.
    further += lengths * (contrast.mean_gap**2 + 4 * contrast.along_means) / p**2
    gain = 2 * shares.prod()
    if penalty is not None:
        gain *= np.sum(contrast.sizes) / single("penalty", positive("penalty", penalty))
    means = shares[1] - shares[0] + gain * signal * shares[::-1] * [-1, 1]
    return Scores(means, gain * np.sqrt(noise + f.curvature**2 * further), shares)


class BestKernel(NamedTuple):
    kernel: QuadraticKernel
    error: float


def best_kernel(classes: Mixture | Contrast) -> BestKernel:
    """Of the `CANDIDATES`, the kernel whose LS-SVM has the least predicted error, and that."""
    contrast = Contrast.of(classes)
    errors = [float(lssvm_scores(contrast, kernel).error()) for kernel in CANDIDATES]
    return BestKernel(CANDIDATES[np.argmin(errors)], min(errors))


class Propagation(NamedTuple):
    scores: Scores
    best_alpha: float
    """The α that puts the two means at equal distances from 0, or NaN if none moves them."""


def propagation_scores(
    classes: Mixture | Contrast,
    kernel: SmoothKernel = "rbf",
    *,
    labeled: ArrayLike,
    alpha: float = -1.0,
) -> Propagation:
    """n(F₂/l₂ - F₁/l₁) on the unlabelled rows, for the α family with ``labeled`` = (l₁, l₂).

    The rule cuts at 0. Unequal traces move both means by (1 + α)·O(p^-½), against a gap of
    O(1/p), so α must be very near -1. The number of unlabelled rows makes no difference there.
    """
    contrast = Contrast.of(classes)
    f, known = contrast.expand(kernel), _labeled(labeled, contrast.sizes)
    signal, noise = contrast.signal_and_noise(f, f.trace_weight("degree"), known)
    shares, unknown = known / known.sum(), contrast.sizes - known
    drift = f.slope * contrast.trace_gap / contrast.p * np.sum(contrast.sizes) / known.sum()
    means = signal * shares[::-1] * [-1, 1] + (1 + single("alpha", finite("alpha", alpha))) * drift
    scores = Scores(means / f.value, np.sqrt(noise) / f.value, unknown / unknown.sum())
    return Propagation(scores, float((0.5 - shares[0]) * signal / drift - 1) if drift else np.nan)


def centered_kernel_scores(
    mixture: Mixture, kernel: SmoothKernel = "rbf", *, labeled: ArrayLike, level: float
) -> Scores:
    """The second column of (level·I - K̂ᵤᵤ)⁻¹K̂ᵤₗ(Fₗ - its means), where K̂ = PKP.

    For two classes of one covariance, with the same shares of the labelled and unlabelled rows.
    """
    from scipy.optimize import brentq

    _require_two(len(mixture.sizes))
    f, known, shares = mixture.expand(kernel), _labeled(labeled, mixture.sizes), mixture.shares
    same = np.allclose(*mixture.stacked) and np.allclose(known / known.sum(), shares, atol=0.02)
    if not same or f.slope >= 0:
        raise InputError(
            "This limit needs f′(τ) < 0, one covariance for both classes, and the same share of "
            "each labelled. Simulate other cases with Mixture.draw."
        )
    means, (variances, _) = mixture.diagonalized
    gap, unknown = shares.prod() * (means[1] - means[0]) ** 2, (mixture.sizes - known).sum()

    def at(x: float) -> tuple[float, float, float, float]:
        """The level, the gains of signal and of noise, and the noise along the means."""
        r = 1 / (1 - x * variances)
        own = f.shift - 2 * f.slope * (unknown / x + variances @ r) / mixture.p
        echo = x**2 * (variances**2 @ r**2) / unknown
        return own, x * gap @ r, echo, x**2 * gap @ (variances * r**2)

    limit = brentq(lambda x: max(at(x)[1:3]) - 1, 1e-200, (1 - 1e-12) / variances.max())
    if not single("level", finite("level", level)) > at(limit)[0]:
        raise InputError(f"level must exceed the kernel's top eigenvalue, {at(limit)[0]:.5g}.")
    _, gain, echo, along = at(brentq(lambda x: at(x)[0] - level, 1e-200, limit))
    ratio = known.sum() / unknown
    mean = ratio * gain / (1 - gain)
    variance = shares.prod() * ((ratio + mean) ** 2 * along + (ratio + mean**2) * echo) / (1 - echo)
    return Scores(mean * shares[::-1] * [-1, 1], np.full(2, np.sqrt(variance)), shares)


def _labeled(labeled: ArrayLike, sizes: Floats) -> Floats:
    counts = positive("labeled", labeled)
    if counts.shape != (2,) or (counts >= sizes).any():
        raise InputError(f"labeled must hold two counts, below the classes' sizes {list(sizes)}.")
    return counts
