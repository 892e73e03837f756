"""How far the mean of a loss over n standard normal samples in p dimensions strays from its limit.

================= ======== ================= ===================== ===========================
case              loss     worst θ among     the deviation is      prediction
================= ======== ================= ===================== ===========================
"quadratic"       (θᵀx)²   ‖θ‖₂ ≤ 1          ‖XᵀX/n − I‖           2√c + c, with c = p/n
"linear"          θᵀx      ‖θ‖₂ ≤ 1          ‖mean row‖₂           about √c
"sparse"          θᵀx      ‖θ‖₁ ≤ 1          ‖mean row‖∞           under √(2 ln(2p)/n)
"fixed"           (θᵀx)²   one unit vector   \\|χ²(n)/n − 1\\|       about 2/√(πn)
================= ======== ================= ===================== ===========================
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf, gammaln, poch

from rmtdist.checks import one_of
from rmtdist.theory.parameters import Floats, positive

CASES = ("quadratic", "linear", "sparse", "fixed")

# The largest of up to 10¹² normal draws lies below 10.
_LEVELS, _LEVEL_STEP = np.linspace(0, 10, 2001, retstep=True)


def uniform_deviation(case: str, *, n_samples: ArrayLike, n_features: ArrayLike) -> Floats:
    """The expected largest gap, over θ, between a loss's sample mean and its expectation.

    The quadratic case is a limit, approached from below with a relative gap of order p^(-2/3).
    The others are exact at every size.
    """
    n, p = np.broadcast_arrays(positive("n_samples", n_samples), positive("n_features", n_features))
    case = one_of("case", case, CASES)
    if case == "quadratic":
        return 2 * np.sqrt(p / n) + p / n
    if case == "linear":
        return np.sqrt(2 / n) * poch(p / 2, 0.5)
    if case == "sparse":
        exceeded = 1 - erf(_LEVELS / np.sqrt(2)) ** p[..., None]
        return np.trapezoid(exceeded, dx=_LEVEL_STEP) / np.sqrt(n)
    return 2 * np.exp(n / 2 * (np.log(n / 2) - 1) - gammaln(n / 2 + 1))
