"""How to spend a budget of multiplications on a linear kernel.

``cost`` is the share of the full kernel's multiplications: ``keep_data²·keep_kernel``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.parameters import Floats, non_negative, positive, rate, single
from rmtdist.theory.puncturing import punctured_alignment, punctured_threshold
from rmtdist.theory.spikes import spike_alignment, spike_sample_alignment

# Kernel entries a row from which finite matrices come within 0.02 of the limit's alignment.
_SAFE_ENTRIES = 200
_GRID_POINTS = 1001


class Baselines(NamedTuple):
    """The alignment that each way of spending the same cost reaches."""

    puncture_kernel: Floats
    puncture_data: Floats
    sample_blocks: Floats
    """1/cost disjoint blocks of rows, as if the sign of each block's eigenvector were known."""
    keep_columns: Floats
    project: Floats
    """The first principal axis of a share √cost of the rows, with all rows projected on it."""
    unpunctured: Floats
    """The ceiling, which matrix-free products ``X(XᵀV)`` reach without forming the kernel."""


class Split(NamedTuple):
    keep_data: float
    keep_kernel: float
    threshold: float
    alignment: float
    """NaN when no strength was given."""


def equal_cost_alignments(strength: ArrayLike, *, ratio: ArrayLike, cost: ArrayLike) -> Baselines:
    """Puncturing beside the simpler ways to cluster two classes at the same cost."""
    strength, c, cost = np.broadcast_arrays(
        non_negative("strength", strength), positive("ratio", ratio), rate("cost", cost)
    )
    projected = strength * spike_alignment(strength, ratio=c / np.sqrt(cost), model="signal")
    return Baselines(
        puncture_kernel=punctured_alignment(strength, ratio=c, keep_kernel=cost),
        puncture_data=punctured_alignment(strength, ratio=c, keep_data=np.sqrt(cost)),
        sample_blocks=spike_sample_alignment(strength, ratio=c / cost),
        keep_columns=spike_sample_alignment(cost * strength, ratio=cost * c),
        project=projected / (1 + projected),
        unpunctured=spike_sample_alignment(strength, ratio=c),
    )


def best_split(
    cost: float,
    *,
    ratio: float,
    n_samples: int | None = None,
    strength: float | None = None,
    max_keep_data: float = 1.0,
    max_keep_kernel: float = 1.0,
) -> Split:
    """The two rates with the best alignment within ``cost`` and the caps that memory sets.

    With no ``strength``, or one that no split can detect, it gives the lowest threshold. Every
    row keeps at least 200 of its ``n_samples`` kernel entries, because the limit flatters
    sparser masks; without ``n_samples`` there is no such floor.
    """
    cost = single("cost", rate("cost", cost))
    ratio = single("ratio", positive("ratio", ratio))
    data_cap = single("max_keep_data", rate("max_keep_data", max_keep_data))
    kernel_cap = single("max_keep_kernel", rate("max_keep_kernel", max_keep_kernel))
    n = np.inf if n_samples is None else single("n_samples", positive("n_samples", n_samples))
    floor = min(1, _SAFE_ENTRIES / n)
    if kernel_cap < floor:
        raise InputError(
            f"max_keep_kernel={kernel_cap:g} leaves {kernel_cap * n:.0f} entries a row, too few "
            f"for the prediction to hold. Raise it to {floor:g}, or leave n_samples out."
        )
    # Both rates help, so the best split spends all of the cost that the caps allow.
    sparsest = min(max(floor, cost / data_cap**2), kernel_cap)
    keep_kernel = np.geomspace(sparsest, kernel_cap, _GRID_POINTS).clip(sparsest, kernel_cap)
    keep_data = np.minimum(np.sqrt(cost / keep_kernel), data_cap)
    threshold = punctured_threshold(ratio=ratio, keep_data=keep_data, keep_kernel=keep_kernel)
    alignment = np.full(_GRID_POINTS, np.nan)
    if strength is not None:
        strength = single("strength", non_negative("strength", strength))
        alignment = punctured_alignment(
            strength, ratio=ratio, keep_data=keep_data, keep_kernel=keep_kernel
        )
    best = alignment.argmax() if alignment.max() > 0 else threshold.argmin()
    return Split(*(float(row[best]) for row in (keep_data, keep_kernel, threshold, alignment)))
