"""The accuracy dial beside the exact run, and beside Nyström's method grown to the same target."""

import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side
from benchmarks.kernels import fashion
from rmtdist.experiments.approximation import nystrom_vectors, overlap

N, TARGET = 60_000, 0.98


class Problem(NamedTuple):
    rows: np.ndarray
    k: int
    gamma: float
    exact: np.ndarray
    landmarks: int
    """The fewest, in steps of √2, with which Nyström's method reaches the target."""


def problem(name, small):
    if name == "images":
        rows, k = fashion(N, small).images.astype(np.float32), 10
    else:
        n = 3000 if small else N
        rows, k = rd.data.gaussian_mixture(n, 2048, strength=4, dtype="float32").to_numpy(), 2
    if small:
        return Problem(rows, k, 1 / rows.var(axis=0).sum(), rows[:, : k - 1], 100)
    path = Path(tempfile.gettempdir(), f"rmtdist-benchmark-{name}.npz")
    if not path.exists():
        result = rd.cluster(rows, k, kernel="rbf")
        gamma, exact, count = result.attrs["gamma"], result.eigenvector.values, 64
        while overlap(nystrom_vectors(rows, gamma, count, k - 1, 0), exact) < TARGET:
            count = round(count * 2**0.5)
        np.savez(path, gamma=gamma, exact=exact, landmarks=count)
    known = np.load(path)
    return Problem(rows, k, float(known["gamma"]), known["exact"], int(known["landmarks"]))


def ours(data, **options):
    result = rd.cluster(data.rows, data.k, kernel="rbf", **options)
    return result.eigenvector.values, float(result.get("evaluated_share", 1))


def nystrom(data):
    """It is told how many landmarks it needs, and is not charged for finding that out."""
    from sklearn.cluster import KMeans

    vectors = nystrom_vectors(data.rows, data.gamma, data.landmarks, data.k - 1, 0)
    KMeans(data.k, n_init=10, random_state=0).fit(vectors)
    return vectors, data.landmarks / len(data.rows)


def quality(data, answer):
    return f"overlap {overlap(answer[0], data.exact):.4f}, {100 * answer[1]:.3g}% of entries"


def _row(name, work, nystrom_target):
    return Benchmark(
        f"RBF clustering of {work}, at `accuracy={TARGET}`.",
        partial(problem, name),
        quality,
        {
            "rmtdist": Side(partial(ours, accuracy=TARGET)),
            "rmtdist, exact": Side(ours, 10, gigabytes=9),
            "scikit-learn `Nystroem`": Side(nystrom, nystrom_target),
        },
    )


BENCHMARKS = {
    "accuracy-images": _row("images", f"{N:,} Fashion-MNIST images, k = 10", 1),
    "accuracy-mixture": _row("mixture", f"two Gaussians, {N:,} × 2,048, ‖μ‖² = 4", 2),
}
