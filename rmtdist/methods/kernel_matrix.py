"""`kernel_matrix` with the accuracy dial, which needs a solver that operators cannot import."""

from typing import Any

from rmtdist.checks import whole_number
from rmtdist.data import open_samples
from rmtdist.methods.accuracy import (
    approximate,
    checked_accuracy,
    exact_is_out_of_reach,
    landmark_factor,
)
from rmtdist.operators import Operator
from rmtdist.operators.kernel import kernel_matrix as whole_or_punctured
from rmtdist.operators.kernel import kernel_operator, samples_within
from rmtdist.operators.landmarks import LandmarkOperator
from rmtdist.operators.options import KernelChoice, KernelOptions
from rmtdist.operators.scaling import scaling_for
from rmtdist.runtime.memory import Memory


def kernel_matrix(
    data: Any,
    kernel: KernelChoice = "rbf",
    *,
    accuracy: float | None = None,
    components: int = 10,
    memory: Memory = None,
    **options: Any,
) -> Operator:
    """accuracy, components
    Approximate the kernel now, as cheaply as keeps the overlap |VᵀU|²/k of its k =
    ``components`` leading eigenvectors with the exact ones above ``accuracy``. The operator's
    ``accuracy`` then has the ``estimate``, the ``share`` of entries evaluated, and a ``sentence``.
    """
    checked = KernelOptions.of(kernel, options)
    if (target := checked_accuracy(accuracy, checked)) is None:
        return whole_or_punctured(data, kernel, memory=memory, **options)
    k = whole_number("components", components)
    samples = samples_within(open_samples(data, memory=memory), memory)
    scaling = scaling_for(samples, checked, center=False)
    found, reached = approximate(
        landmark_factor(samples, checked, scaling, memory, target, k),
        k,
        target,
        None,
        checked.seed,
        last_resort=exact_is_out_of_reach(samples),
    )
    operator = (
        LandmarkOperator(found.factor)
        if found
        else kernel_operator(samples, checked, scaling, memory)
    )
    operator.accuracy = reached
    return operator


_FURTHER_PARAMETERS = (kernel_matrix.__doc__ or "").replace("\n", "\n    ")
kernel_matrix.__doc__ = f"{whole_or_punctured.__doc__}{_FURTHER_PARAMETERS}"
