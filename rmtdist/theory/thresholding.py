"""The noise in a soft-thresholded sample covariance (Cheng and Singer)."""

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.theory.parameters import Floats, positive


def thresholded_edge(threshold: ArrayLike, *, ratio: ArrayLike) -> Floats:
    """The limiting top eigenvalue of white noise's covariance, soft-thresholded off its diagonal.

    The diagonal is set to 0, and ``threshold`` counts standard errors ``1/√n``. Once a row keeps
    few entries the true edge is higher, so this limit cannot calibrate a test.
    """
    from scipy.special import ndtr

    theta, c = np.broadcast_arrays(positive("threshold", threshold), positive("ratio", ratio))
    # The function is a multiple of its argument, which acts as a covariance, plus a rest that
    # acts as a Wigner matrix.
    linear = 2 * ndtr(-theta)
    power = (1 + theta**2) * linear - 2 * theta * np.exp(-(theta**2) / 2) / np.sqrt(2 * np.pi)
    odds = np.geomspace(1e-12, 1e8, 5001).reshape(-1, *(1,) * c.ndim)  # minimised to 5 digits
    t = odds / (1 + odds)
    return (linear * (c / t + odds) + (power / linear - linear) * t).min(axis=0)
