"""In high dimension all distances are near one value τ, so a kernel is three numbers there.

With t = ‖x - y‖²/p, these are f(τ), f′(τ) and f″(τ). f′ weighs the classes' means and the noise,
and f″ the sizes and shapes of their covariances (Couillet and Benaych-Georges, 2016).
"""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.checks import one_of
from rmtdist.errors import InputError
from rmtdist.theory.parameters import finite, positive, single

type SmoothKernel = str | Callable[[np.ndarray], np.ndarray]

_STEP = 1e-3  # of τ, for the differences that stand in for derivatives


@dataclass(frozen=True)
class QuadraticKernel:
    """The kernel ``value + slope·(t - tau) + curvature·(t - tau)²/2``.

    t is the squared distance, in the unit that makes its mean over all pairs ``tau``, so the units
    of the data do not matter. For standardised columns and the default, t is ‖x - y‖²/p.
    """

    value: float
    slope: float
    curvature: float
    tau: float = 2.0

    def __post_init__(self) -> None:
        for name in ("value", "slope", "curvature", "tau"):
            checked = (positive if name == "tau" else finite)(name, getattr(self, name))
            object.__setattr__(self, name, single(name, checked))
        if not (self.slope or self.curvature):
            raise InputError("With slope and curvature both 0 the kernel is constant. Set one.")

    @classmethod
    def named(cls, name: str) -> QuadraticKernel:
        """From its `str`, such as ``"quadratic:4,-1,2"``."""
        try:
            numbers = [float(each) for each in name.lower().removeprefix("quadratic:").split(",")]
        except ValueError:
            numbers = []
        if len(numbers) not in (3, 4):
            raise InputError(
                "A quadratic kernel is named by its value, slope and curvature at the mean "
                f"distance, as in 'quadratic:4,-1,2'; got {name!r}."
            )
        return cls(*numbers)

    def __str__(self) -> str:
        numbers = astuple(self)[: 3 if self.tau == 2 else 4]
        return "quadratic:" + ",".join(repr(number + 0.0).removesuffix(".0") for number in numbers)

    @property
    def shift(self) -> float:
        """β: how far a row's entry with itself lies above the tangent at ``tau``."""
        return self.curvature * self.tau**2 / 2

    def __call__(self, t: Any) -> Any:
        gap = t - self.tau
        return (self.curvature / 2 * gap + self.slope) * gap + self.value


class Expansion(NamedTuple):
    """f, f′ and f″ at τ, as functions of ‖x - y‖²/p."""

    value: float
    slope: float
    curvature: float
    shift: float
    """β = f(0) - f(τ) + τf′(τ), which the diagonal adds to every eigenvalue."""

    def trace_weight(self, normalize: str) -> float:
        """The weight of the rows' squared lengths. Degrees cancel it for any RBF kernel."""
        if one_of("normalize", normalize, ("center", "degree")) == "center":
            return self.curvature
        if self.value <= 0:
            raise InputError(
                f"Dividing by degrees needs a positive kernel, and f(τ) is {self.value:g}. Raise "
                "its value, or centre it instead."
            )
        weight = self.curvature - self.slope**2 / self.value
        return weight if abs(weight) > 1e-5 * abs(self.curvature) else 0.0


def expand_kernel(kernel: SmoothKernel, *, tau: float, n_features: int) -> Expansion:
    """``kernel`` at the concentration point ``tau``.

    It is ``"rbf"`` with the default gamma, a `QuadraticKernel`, or a function of the squared
    distance ‖x - y‖², just as for `kernel_matrix`.
    """
    tau = single("tau", positive("tau", tau))
    if isinstance(kernel, str) and kernel.lower().startswith("quadratic"):
        kernel = QuadraticKernel.named(kernel)
    if isinstance(kernel, QuadraticKernel):
        unit, origin = kernel.tau / tau, kernel(0.0)
        value, slope, curvature = kernel.value, kernel.slope * unit, kernel.curvature * unit**2
    elif callable(kernel):
        distances = n_features * tau * np.array([0, 1 - _STEP, 1, 1 + _STEP])
        origin, below, value, above = finite("The kernel", kernel(distances)).tolist()
        slope = (above - below) / (2 * _STEP * tau)
        curvature = (above - 2 * value + below) / (_STEP * tau) ** 2
    else:
        one_of("A kernel that is not a function", kernel, ("rbf",))
        origin, value = 1.0, 1 / np.e
        slope, curvature = -value / tau, value / tau**2
    return Expansion(value, slope, curvature, origin - value + tau * slope)


def concentration_point(samples: ArrayLike) -> float:
    """τ: the mean of ‖x - y‖²/p over all pairs of rows, which is twice the mean column variance."""
    rows = finite("samples", samples)
    if rows.ndim != 2 or len(rows) < 2 or not rows.size:
        raise InputError(f"samples must have two rows or more, but has shape {rows.shape}.")
    return 2 * float(rows.var(axis=0, ddof=1).mean())
