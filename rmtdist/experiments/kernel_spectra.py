"""A kernel in high dimension against its random equivalent, and its eigenvectors on real digits."""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.linalg import toeplitz
from scipy.sparse.linalg import eigsh
from scipy.stats import norm

from rmtdist.data import open_samples
from rmtdist.errors import InputError
from rmtdist.methods.clustering import cluster
from rmtdist.operators.kernel import kernel_matrix
from rmtdist.theory.kernel_clustering import KernelSpikes, kernel_spikes
from rmtdist.theory.kernel_expansion import SmoothKernel
from rmtdist.theory.kernel_mixture import Mixture, random_equivalent

_BARS, _POINTS = 40, 200
_pool_lock = threading.Lock()


@lru_cache(maxsize=4)
def two_gaussians(
    p: int, sizes: tuple[int, ...], gap: float = 0, trace: float = 0, correlation: float = 0
) -> Mixture:
    """N(0, I), and N(gap·e₁, C) with Cᵢⱼ = (1 + trace/√p)·correlation^|i - j|."""
    shape = toeplitz(correlation ** np.arange(p)) if correlation else 1.0
    means = np.outer([0, gap], np.arange(p) == 0)
    return Mixture(sizes, means, [1, (1 + trace / np.sqrt(p)) * shape])


def gauss(p: int) -> SmoothKernel:
    """The RBF kernel with gamma = 1/2p, as the theory takes it."""
    return lambda distances: np.exp(-distances / (2 * p))


def gaussian_bars(
    values: np.ndarray, mean: float, deviation: float, span: tuple[float, float]
) -> xr.Dataset:
    """A histogram of ``values``, and the normal density that they should have."""
    counts, edges = np.histogram(values, _BARS, span)
    points = np.linspace(*span, _POINTS)
    return xr.Dataset(
        {
            "level": ("bin", (edges[1:] + edges[:-1]) / 2),
            "density": ("bin", counts / np.diff(edges) / len(values)),
            "curve_level": ("point", points),
            "predicted_curve": ("point", norm.pdf(points, mean, deviation)),
            "mean": values.mean(),
            "predicted_mean": mean,
            "deviation": values.std(ddof=1),
            "predicted_deviation": deviation,
        }
    )


def kernel_equivalent(rng: np.random.Generator, n: int) -> dict[str, float]:
    """Operator norms at n = p, for classes that differ in mean, trace and shape.

    The normalised kernel is n·D^-½ K D^-½ without its trivial eigenvalue.
    """
    mixture = two_gaussians(n, (n // 2, n - n // 2), 3, 2, 0.4)
    rows, f = mixture.draw(rng), mixture.expand(gauss(n))
    kernel = np.asarray(kernel_matrix(rows, gamma=0.5 / n, dtype="float64").to_dask())
    equivalent = random_equivalent(rows, mixture, gauss(n))
    degrees = kernel.sum(axis=1)
    roots = np.sqrt(np.outer(degrees, degrees))
    normalized = n * (kernel / roots - roots / degrees.sum())
    lengths = ((rows - mixture.shares @ mixture.means) ** 2).mean(axis=1)
    limit = _centered(equivalent / f.value - (f.slope / f.value) ** 2 * np.outer(lengths, lengths))
    return {
        "size": _norm(_centered(kernel)),
        "distance": _norm(kernel - equivalent),
        "normalized_size": _norm(normalized),
        "normalized_distance": _norm(normalized - limit),
    }


def _centered(matrix: np.ndarray) -> np.ndarray:
    means = matrix.mean(axis=0)
    return matrix - means - means[:, None] + means.mean()


def _norm(matrix: np.ndarray) -> float:
    return float(abs(eigsh(matrix, 1, tol=1e-3, return_eigenvectors=False, rng=0)[0]))


def digit_eigenvectors(
    rng: np.random.Generator, classes: list[int], size: int, pool: int, images: str, labels: str
) -> dict[str, Any]:
    """`cluster` on ``size`` images of each class, against Gaussians with the classes' moments.

    The images and their moments come from the first ``pool`` of each class.
    """
    with _pool_lock:  # or every thread would solve the same equations
        groups, spikes = _pool(images, labels, tuple(classes), size, pool)
    k, truth = len(classes), np.repeat(np.arange(len(classes)), size)
    rows = np.concatenate([rng.choice(group, size, replace=False) for group in groups])
    result = cluster(rows, k, gamma=0.5 / rows.shape[1], normalize="degree")
    entries = result["eigenvector"].to_numpy() * np.sqrt(len(rows))
    entries *= np.sign((entries * spikes.means[truth]).sum(axis=0))
    bars = [
        [
            gaussian_bars(entries[truth == a, j], spikes.means[a, j], deviation, (-2.8, 2.8))
            for j, deviation in enumerate(spikes.deviations[a])
        ]
        for a in range(k)
    ]
    outputs = xr.combine_nested(bars, ["class", "component"], data_vars="all")
    outputs["eigenvalue"] = "component", result["eigenvalue"].to_numpy() * len(rows)
    outputs["predicted_eigenvalue"] = "component", spikes.eigenvalues * len(rows)
    return dict(outputs.assign_coords({"class": classes, "component": range(1, k)}).items())  # type: ignore[arg-type]


class _Pool(NamedTuple):
    groups: list[np.ndarray]
    spikes: KernelSpikes


@lru_cache(maxsize=1)
def _pool(images: str, labels: str, classes: tuple[int, ...], size: int, pool: int) -> _Pool:
    table, k = open_samples(images, labels=labels, classes=classes), len(classes)
    chosen = [np.flatnonzero(table["truth"] == label)[:pool] for label in classes]
    if not size <= pool <= min(map(len, chosen)):
        raise InputError(
            f"size must be at most pool, and pool at most {min(map(len, chosen)):,}, the smallest "
            f"class; got {size:,} and {pool:,}."
        )
    rows = table[np.concatenate(chosen)].to_numpy().astype(np.float64)
    rows = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0).mean())
    mixture = Mixture.of(rows, np.repeat(np.arange(k), pool), [size] * k)
    spikes = kernel_spikes(mixture, gauss(mixture.p), normalize="degree", most=k - 1)
    if len(spikes.eigenvalues) < k - 1:
        raise InputError(f"With {size} images a class, some classes are lost in noise. Raise size.")
    return _Pool(np.split(rows, k), spikes)
