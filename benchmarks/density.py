"""The spectral density of a kernel, beside a full diagonalisation and imate's quadrature.

Each sample joins the top half of one image to the bottom half of another, in every pairing. The
kernel is then a Kronecker product, which no side is told, and its exact spectrum costs nothing.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh
from scipy.spatial.distance import cdist

import rmtdist as rd
from benchmarks.harness import Benchmark, Side
from benchmarks.kernels import fashion

TOPS, BOTTOMS = 125, 160
IMATE_STEPS, IMATE_PROBES = 300, 2


class Problem(NamedTuple):
    rows: np.ndarray
    gamma: float
    exact: np.ndarray
    levels: np.ndarray
    """Where the distribution function is asked for."""


def problem(small):
    tops, bottoms = (10, 30) if small else (TOPS, BOTTOMS)
    images = fashion(tops + bottoms, small).images.astype(np.float32)
    halves = images[:tops, :392], images[tops:, 392:]
    rows = np.hstack([halves[0].repeat(bottoms, axis=0), np.tile(halves[1], (tops, 1))])
    gamma = 1 / sum(float(half.var(axis=0).sum()) for half in halves)
    factors = (eigvalsh(np.exp(-gamma * cdist(half, half, "sqeuclidean"))) for half in halves)
    exact = np.sort(np.outer(*factors), axis=None)
    return Problem(rows, gamma, exact, np.quantile(exact, np.linspace(0, 1, 201)))


def ours(data):
    result = rd.spectral_density(rd.kernel_matrix(data.rows, gamma=data.gamma))
    return np.interp(data.levels, result.cdf_level, result.cdf)


def dense_kernel(data):
    rows = (data.rows - data.rows.mean(axis=0)) * np.float32(np.sqrt(2 * data.gamma))
    kernel, halves = rows @ rows.T, np.vecdot(rows, rows) / 2
    for start in range(0, len(kernel), 16):
        strip = kernel[start : start + 16]
        strip -= halves[start : start + 16, None] + halves
        np.exp(strip, out=strip)
    return kernel


def diagonalised(data):
    values = eigvalsh(dense_kernel(data).T, overwrite_a=True, check_finite=False)
    return np.searchsorted(values, data.levels, "right") / len(values)


def by_imate(data):
    """As a function of a shift, so that one set of recurrences serves every level."""
    import imate

    n = len(data.rows)
    counts = imate.eigencount(
        imate.AffineMatrixFunction(dense_kernel(data), A_is_symmetric=True),
        method="slq",
        interval=[-np.inf, 0],
        parameters=-data.levels.astype(np.float32),
        lanczos_degree=min(IMATE_STEPS, n // 4),
        min_num_samples=IMATE_PROBES,
        max_num_samples=IMATE_PROBES,
        orthogonalize=-1,  # without it, five times the steps reach the same error
        seed=0,
    )
    return counts / n


def quality(data, shares):
    exact = np.searchsorted(data.exact, data.levels, "right") / len(data.exact)
    return f"CDF within {abs(shares - exact).max():.4f}"


BENCHMARKS = {
    "density": Benchmark(
        f"The spectral density of a {TOPS * BOTTOMS:,}² RBF kernel of spliced Fashion-MNIST "
        f"images, its building included. imate stops at {IMATE_STEPS} steps, short of the others' "
        "accuracy.",
        problem,
        quality,
        {
            "rmtdist": Side(ours),
            "imate": Side(by_imate, 2),
            "SciPy `eigvalsh`, float32": Side(diagonalised, 20),
        },
    )
}
