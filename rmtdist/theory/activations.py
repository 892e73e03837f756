"""Activations σ, each with its expected kernel ``Φ(a, b) = E σ(wᵀa)·σ(wᵀb)`` for Gaussian w."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.checks import one_of
from rmtdist.errors import InputError
from rmtdist.theory.parameters import Floats, finite

type ActivationName = str | Sequence[float]
"""A name in `ACTIVATIONS`, or the coefficients ``(q₂, q₁, q₀)`` of a quadratic."""


class Activation(NamedTuple):
    apply: Callable[[np.ndarray], np.ndarray]
    """σ of an array, in its own precision. It may overwrite the array."""
    kernel: Callable[[Floats, Floats, Floats], Floats]
    """Φ from ``aᵀb``, ``‖a‖²`` and ``‖b‖²``."""


def activation_named(name: ActivationName) -> Activation:
    if isinstance(name, Sequence | np.ndarray) and not isinstance(name, str) and len(name) == 3:
        return _quadratic_with(*finite("activation", name).tolist())
    return ACTIVATIONS[one_of("activation", name, ACTIVATIONS)]


def expected_kernel(
    samples: ArrayLike, others: ArrayLike | None = None, *, activation: ActivationName = "relu"
) -> Floats:
    """Φ between the rows of ``samples`` and those of ``others``, by default the same rows.

    It is the limit of ``SSᵀ/N`` for N features ``S = σ(XWᵀ)`` with standard normal weights.
    """
    kernel = activation_named(activation).kernel
    left = as_rows("samples", samples)
    right = left if others is None else as_rows("others", others, like=left)
    matrix, squares = left @ right.T, np.vecdot(right, right)
    if others is None:
        # Kernels of the angle are infinitely steep at 0, so rounding there must cancel.
        squares = matrix.diagonal().copy()
    own = squares if others is None else np.vecdot(left, left)
    height = max(1, 2**15 // len(right))  # strips keep the temporaries in the cache
    for start in range(0, len(left), height):
        strip = slice(start, start + height)
        matrix[strip] = kernel(matrix[strip], own[strip, None], squares)
    return matrix


def as_rows(name: str, value: ArrayLike, *, like: Floats | None = None) -> Floats:
    rows = finite(name, value)
    if rows.ndim != 2 or not rows.size or (like is not None and rows.shape[1] != like.shape[1]):
        columns = "" if like is None else f" and {like.shape[1]} columns"
        raise InputError(
            f"{name} must be a matrix with a row for each sample{columns}, but has shape "
            f"{rows.shape}."
        )
    return rows


def _cosine(inner: Floats, a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The cosine of the angle, 0 for a zero row, and the product of the lengths."""
    lengths = np.sqrt(a * b)
    return np.clip(inner / np.where(lengths > 0, lengths, np.inf), -1, 1), lengths


def _identity(t: np.ndarray) -> np.ndarray:
    return t


def _linear_kernel(inner: Floats, _a: Floats, _b: Floats) -> Floats:
    return inner


def _relu(t: np.ndarray) -> np.ndarray:
    return np.maximum(t, 0, out=t)


def _relu_kernel(inner: Floats, a: Floats, b: Floats) -> Floats:
    return (inner + _abs_kernel(inner, a, b)) / 4  # relu(t) = (t + |t|)/2, of uncorrelated parts


def _abs_kernel(inner: Floats, a: Floats, b: Floats) -> Floats:
    r, lengths = _cosine(inner, a, b)
    return 2 / np.pi * lengths * (r * np.arcsin(r) + np.sqrt(1 - r * r))


def _erf(t: np.ndarray) -> np.ndarray:
    from scipy.special import erf  # slow to import

    return erf(t, out=t)


def _erf_kernel(inner: Floats, a: Floats, b: Floats) -> Floats:
    return _sign_kernel(inner, a + 0.5, b + 0.5)


def _sign_kernel(inner: Floats, a: Floats, b: Floats) -> Floats:
    return 2 / np.pi * np.arcsin(_cosine(inner, a, b)[0])


def _step(t: np.ndarray) -> np.ndarray:
    return np.greater(t, 0, out=t)


def _step_kernel(inner: Floats, a: Floats, b: Floats) -> Floats:
    return ((a * b > 0) + _sign_kernel(inner, a, b)) / 4


def _wave_kernel(sign: int, inner: Floats, a: Floats, b: Floats) -> Floats:
    middle = (a + b) / 2  # cosh and sinh of the inner product would overflow
    return (np.exp(inner - middle) + sign * np.exp(-inner - middle)) / 2


def _quadratic(q2: float, q1: float, q0: float, t: np.ndarray) -> np.ndarray:
    t *= q2 * t + q1
    t += q0
    return t


def _quadratic_kernel(
    q2: float, q1: float, q0: float, inner: Floats, a: Floats, b: Floats
) -> Floats:
    return (2 * q2**2 * inner + q1**2) * inner + (q2 * a + q0) * (q2 * b + q0)


def _quadratic_with(q2: float, q1: float, q0: float) -> Activation:
    return Activation(partial(_quadratic, q2, q1, q0), partial(_quadratic_kernel, q2, q1, q0))


ACTIVATIONS = {
    "linear": Activation(_identity, _linear_kernel),
    "relu": Activation(_relu, _relu_kernel),
    "abs": Activation(np.abs, _abs_kernel),
    "erf": Activation(_erf, _erf_kernel),
    "sign": Activation(np.sign, _sign_kernel),
    "step": Activation(_step, _step_kernel),
    "cos": Activation(np.cos, partial(_wave_kernel, 1)),
    "sin": Activation(np.sin, partial(_wave_kernel, -1)),
    "quadratic": _quadratic_with(-0.5, 1.0, 1.0),
}
