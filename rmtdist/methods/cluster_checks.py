"""Kernels and data that would give meaningless clusters without any error of their own."""

import math
from functools import partial

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.operators import Operator
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.scaling import Scaling

_NEGLIGIBLE_ROW_SUM = 1e-5
_LEAST_LINEAR_SHARE = 0.1


def _usual_gamma(scaling: Scaling) -> str:
    assert scaling.gamma is not None
    return f"Leave gamma out to use {scaling.gamma / (2 * scaling.mean_norm):.3g}."


def refuse_too_few_rows(samples: Samples, k: int) -> None:
    if k > samples.n:
        rows = "one row" if samples.n == 1 else f"{samples.n:,} rows"
        raise InputError(f"Cannot make {k:,} clusters of {rows}. Samples go in rows.")
    if not samples.moments.variance.any():
        raise InputError(f"All {samples.n:,} rows are the same, so there are no clusters.")
    if len(_some_distinct(k, samples.read(np.arange(min(2 * k, samples.n))))) < k:
        blocks = samples.map_rows(partial(_some_distinct, k), title="Reading the data")
        if (count := len(set().union(*blocks))) < k:
            raise InputError(f"Only {count} of these rows differ, too few for {k} clusters.")


def _some_distinct(most: int, block: np.ndarray) -> set[bytes]:
    found: set[bytes] = set()
    for row in block:
        found.add((row + 0.0).tobytes())  # adding zero makes -0.0 and 0.0 the same
        if len(found) == most:
            break
    return found


def refuse_underflow(kernel: Operator, options: KernelOptions, scaling: Scaling) -> None:
    typical = 2 * scaling.mean_norm
    if options.kernel != "rbf" or math.exp(-typical) > _NEGLIGIBLE_ROW_SUM:
        return
    others = kernel @ np.ones(kernel.n) - 1
    if np.median(others) < _NEGLIGIBLE_ROW_SUM:
        assert scaling.gamma is not None
        raise InputError(
            f"The RBF kernel underflowed: with gamma={scaling.gamma:g} most rows have no entry off "
            f"the diagonal above {_NEGLIGIBLE_ROW_SUM:g}, because squared distances here are about "
            f"{typical / scaling.gamma:.3g}. {_usual_gamma(scaling)}"
        )


def refuse_narrow_puncturing(options: KernelOptions, scaling: Scaling) -> None:
    """Puncturing masks what the kernel's linear part leaves over, which must not be nearly all."""
    typical = 2 * scaling.mean_norm
    linear_share = math.exp(-typical) * (1 + typical)
    if options.kernel == "rbf" and options.punctured and linear_share < _LEAST_LINEAR_SHARE:
        raise InputError(
            f"With gamma={scaling.gamma:g} the RBF kernel is too narrow to puncture: a few entries "
            f"a row carry it, and a mask would drop them. {_usual_gamma(scaling)} Or use "
            "kernel='knn'."
        )


def checked_degrees(degrees: np.ndarray, options: KernelOptions, samples: Samples) -> np.ndarray:
    if options.kernel == "rbf":
        return np.maximum(degrees, 1)  # true of the whole kernel, but not always of its estimate
    worst = int(degrees.argmin())
    if degrees[worst] <= _NEGLIGIBLE_ROW_SUM * np.median(abs(degrees)):
        kind = "a negative" if degrees[worst] < 0 else "no"
        raise InputError(
            f"Row {samples.table.indexes['sample'][worst]} has {kind} degree: its kernel entries "
            f"sum to {degrees[worst]:.3g}, so the kernel cannot be normalised by degree. Use "
            "normalize='center', or a kernel without negative entries."
        )
    return degrees
