"""From class means to spike strengths, and from an alignment to a clustering error."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.parameters import Floats, finite, fraction, numbers, positive, require


class ClassSpikes(NamedTuple):
    strengths: Floats
    """One for each spike, strongest first."""
    positions: Floats
    """Class × spike. ``√n`` times eigenvector i is near ``√alignment·positions[class, i]``."""


def class_spikes(
    means: ArrayLike, *, proportions: ArrayLike | None = None, center: bool = False
) -> ClassSpikes:
    """The spikes of k classes in unit noise: the eigenpairs of ``√(πₐπᵦ)·μₐᵀμᵦ``.

    ``means`` has a row for each class. ``center=True`` is for centred data, and leaves at most
    k - 1 spikes. Signs are arbitrary, and equal strengths fix only a subspace.
    """
    means = finite("means", means)
    if means.ndim != 2 or not means.size:
        raise InputError(f"means must have one row for each class, but has shape {means.shape}.")
    shares = np.ones(len(means)) if proportions is None else positive("proportions", proportions)
    if shares.shape != (len(means),):
        raise InputError(f"proportions must hold one number for each of the {len(means)} classes.")
    shares = shares / shares.sum()
    rounding = max(means.shape) * np.finfo(float).eps * np.linalg.norm(means)
    if center:
        means = means - shares @ means
    roots = np.sqrt(shares)[:, None]
    vectors, singular, _ = np.linalg.svd(roots * means, full_matrices=False)
    real = singular > rounding
    return ClassSpikes(singular[real] ** 2, vectors[:, real] / roots)


def two_class_error(alignment: ArrayLike, *, proportion: ArrayLike = 0.5) -> Floats:
    """The share of samples on the wrong side of the best cut of a centred eigenvector.

    ``proportion`` is the share of either class. For equal classes the cut is the sign and the
    error is ``Q(√(ζ/(1 - ζ)))``, with Q the normal upper tail and ζ the alignment.
    """
    from scipy.special import ndtr  # slow to import

    zeta, share = fraction("alignment", alignment), numbers("proportion", proportion)
    require("proportion", share, (share > 0) & (share < 1), "strictly between 0 and 1")
    with np.errstate(divide="ignore"):
        distance = np.sqrt(zeta / ((1 - zeta) * share * (1 - share)))  # in noise deviations
    # The best cut moves from the midpoint towards the smaller class.
    shift = np.log((1 - share) / share) / np.maximum(distance, 1e-300)
    return share * ndtr(shift - distance / 2) + (1 - share) * ndtr(-shift - distance / 2)


def required_alignment(error: ArrayLike) -> Floats:
    """The alignment at which two equal classes are told apart with this error."""
    from scipy.special import ndtri

    error = numbers("error", error)
    require("error", error, (error >= 0) & (error <= 0.5), "between 0 and 0.5")
    return 1 - 1 / (1 + ndtri(error) ** 2)
