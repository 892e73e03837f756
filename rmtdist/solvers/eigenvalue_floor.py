"""A number that no eigenvalue of an operator lies under.

A Ritz value less its residual is no such number: it bounds the eigenvalue that the solver found,
which among many close ones need not be the lowest.
"""

import math

import numpy as np
from scipy.special import gammaincinv

from rmtdist.operators import Operator
from rmtdist.tiles.vectors import recur

PROBES = 8
_CHANCE_OF_ERROR = 1e-12
_LARGEST_GROWTH = 1e100
_STEPS_BETWEEN_LOOKS = 16
_ALLOWED_GROWTH = 30.0  # of the probes, from eigenvalues a little under 0


def eigenvalue_floor(
    operator: Operator, top: float, resolution: float, rng: np.random.Generator
) -> tuple[float, int]:
    """The floor, at most 0, of a float64 operator with no eigenvalue above ``top``; and the passes.

    The Chebyshev polynomial T that stays within ±1 on [0, top] grows below 0. For the lowest
    eigenpair (λ, u) and Gaussian probes G, ``T(λ) ‖uᵀG‖ <= ‖T(A) G‖``, and ``‖uᵀG‖²`` is χ². So the
    floor holds but for a chance of 10⁻¹², whatever the matrix. It is above ``-resolution`` if the
    lowest eigenvalue is above about a twentieth of that.
    """
    least = math.sqrt(2 * gammaincinv(PROBES / 2, _CHANCE_OF_ERROR))
    previous = rng.standard_normal((operator.n, PROBES))
    growth = _ALLOWED_GROWTH * np.linalg.norm(previous) / least
    degree = math.ceil(math.acosh(growth) / math.acosh(1 + 2 * resolution / top))
    block, steps = operator.multiply(previous), 1
    recur(block, previous, previous, 2 / top, top / 2, 0)
    while steps < degree:
        image = operator.multiply(block)
        recur(image, block, previous, 4 / top, top / 2, 1)
        previous, block, steps = block, image, steps + 1
        if steps % _STEPS_BETWEEN_LOOKS == 0 and np.linalg.norm(block) > _LARGEST_GROWTH:
            break
    rate = math.acosh(max(float(np.linalg.norm(block)) / least, 1)) / steps
    return -top * math.sinh(rate / 2) ** 2, steps
