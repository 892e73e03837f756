"""How the samples are shifted, scaled and cast for a kernel, and whether float32 is safe."""

from dataclasses import dataclass, replace

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.operators.options import KernelOptions
from rmtdist.theory.kernel_expansion import QuadraticKernel
from rmtdist.tiles.products import DENSE_MULTIPLE
from rmtdist.tiles.rows import Preparation

_ROUNDING = 2.0**-23
_TOLERATED_ERROR = 1e-4
_FLATTEST_KERNEL = 0.02  # under this gamma·variance, float32 keeps too few digits of 1 - K
_SAFE_SIZES = 1e-20, 1e20  # sums of entries of these sizes stay well inside float32


@dataclass(frozen=True)
class Scaling:
    preparation: Preparation
    gamma: float | None
    mean_norm: float
    """The mean squared norm of the prepared rows."""


def scaling_for(samples: Samples, options: KernelOptions, *, center: bool) -> Scaling:
    """Kernels of distances are always centred. ``center`` centres the others too."""
    moments, kernel = samples.moments, options.kernel
    center = center or kernel not in ("linear", "polynomial")
    shift = moments.mean if center else np.zeros(samples.p)
    unit = np.ones(samples.p)
    if options.scale:
        np.divide(1, np.sqrt(moments.variance), out=unit, where=moments.variance > 0)
    mean_norm = float(((moments.variance + (moments.mean - shift) ** 2) * unit**2).sum())
    gamma = options.gamma
    if gamma is None and kernel in ("rbf", "polynomial"):
        gamma = (0.5 if kernel == "rbf" else 1) / (mean_norm or 1)
    factor = gamma or _squared_unit(options, samples, mean_norm or 1)
    preparation = Preparation(
        shift,
        unit * np.sqrt(factor),
        np.dtype(options.dtype or np.float32),
        options.keep_data,
        # The published linear model is left as it is. Other kernels get unbiased inner products.
        boost=1 if kernel == "linear" else 1 / options.keep_data,
        seed=options.seed,
        multiple=DENSE_MULTIPLE if options.keep_kernel < 1 else 1,
    )
    scaling = Scaling(preparation, gamma, mean_norm * factor)
    if options.dtype is None and _needs_float64(samples, options, scaling):
        return replace(scaling, preparation=replace(preparation, dtype=np.dtype(np.float64)))
    return scaling


def _squared_unit(options: KernelOptions, samples: Samples, mean_norm: float) -> float:
    """What squared distances are multiplied by, for a kernel that has no gamma."""
    if isinstance(options.kernel, QuadraticKernel):  # their mean over all pairs becomes tau
        return options.kernel.tau / (2 * mean_norm) * max(samples.n - 1, 1) / samples.n
    if options.kernel in ("knn", "shape"):
        return 1 / mean_norm
    return 1 / samples.p if options.kernel == "linear" else 1


def _needs_float64(samples: Samples, options: KernelOptions, scaling: Scaling) -> bool:
    moments, preparation, typical = samples.moments, scaling.preparation, scaling.mean_norm
    if typical == 0 or options.kernel == "knn":  # the neighbour search checks its own result
        return False
    if options.kernel in ("rbf", "polynomial") and typical < _FLATTEST_KERNEL:
        return True

    def unsafe(largest_norm: float) -> bool:
        if not (_SAFE_SIZES[0] < typical and largest_norm < _SAFE_SIZES[1]):
            return True
        if options.kernel == "polynomial":
            largest_base = largest_norm + abs(options.coef0)
            return bool(options.degree * np.log(largest_base) > np.log(_SAFE_SIZES[1]))
        if callable(options.kernel):
            # Does the rounding of a squared distance move the kernel's value, next to its range?
            distances = np.array([0, _ROUNDING * largest_norm, 2 * typical])
            same, nudged, far = np.broadcast_to(options.kernel(distances), 3).astype(float)
            span = abs(far - same)
            flat = span < _FLATTEST_KERNEL * abs(same)
            return bool(flat or abs(nudged - same) > _TOLERATED_ERROR * span)
        return options.kernel == "rbf" and _ROUNDING * largest_norm > _TOLERATED_ERROR

    # The columns' extremes bound every row's norm, which usually saves a pass over the data.
    reach = np.maximum(moments.maximum - preparation.shift, preparation.shift - moments.minimum)
    if not unsafe(float(((reach * preparation.scale) ** 2).sum())):
        return False
    exact = replace(preparation, dtype=np.dtype(np.float64), keep_data=1.0)
    blocks = samples.map_stored(exact.squared_norms, title="Reading the data")
    return unsafe(max(float(norms.max()) for norms in blocks))
