"""Clustering Fashion-MNIST: in memory, out of core, by neighbours, punctured and on workers."""

import os
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

import rmtdist as rd
from benchmarks import kernel_peers as peers
from benchmarks.harness import Benchmark, Side

_SMALL_CALLS = 20


class Images(NamedTuple):
    images: np.ndarray
    classes: np.ndarray
    gamma: float


def fashion(n, small):
    roots = os.environ.get("RMTDIST_DATA", ""), "/usr/share/datasets"
    folders = [Path(root, "fashion-mnist") for root in roots]
    folder = next((folder for folder in folders if folder.exists()), None)
    if folder is None:
        raise SystemExit("put Fashion-MNIST's IDX files in $RMTDIST_DATA/fashion-mnist")
    table = rd.open_samples(
        folder / "train-images-idx3-ubyte.gz",
        labels=folder / "train-labels-idx1-ubyte.gz",
        limit=min(n, 3000) if small else n,
    ).compute()
    variance = sum(part.var(axis=0).sum() for part in np.array_split(table.values, 50, axis=1))
    return Images(table.values, table.truth.values, 1 / variance)


def nmi(data, labels):
    from sklearn.metrics import normalized_mutual_info_score

    return "" if labels is None else f"NMI {normalized_mutual_info_score(data.classes, labels):.3f}"


def exact(data, **options):
    return rd.cluster(data.images, peers.K, gamma=data.gamma, normalize="degree", **options).label


def fractional(data):
    """The same kernel, from values that are not whole numbers."""
    return exact(data._replace(images=data.images * np.float32(0.37), gamma=data.gamma / 0.37**2))


def neighbors(data):
    return rd.cluster(data.images, peers.K, kernel="knn").label


def build(data, **options):
    return rd.kernel_matrix(data.images, **options).persist()


def repeated(run, data):
    return [run(data) for _ in range(_SMALL_CALLS)][-1]


@contextmanager
def evicting_panels():
    """Drop every scratch file from the page cache before each pass, as a small machine would."""
    from rmtdist.operators.panels import PanelOperator
    from rmtdist.runtime.scratch import _OPEN

    multiply = PanelOperator.multiply

    def from_the_disk(operator, vectors):
        for file in list(_OPEN.values()):
            os.fsync(file._file.fileno())
            os.posix_fadvise(file._file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return multiply(operator, vectors)

    with mock.patch.object(PanelOperator, "multiply", from_the_disk):
        yield


def two_workers():
    from rmtdist.runtime.scheduler import using_scheduler

    return using_scheduler(2)


_EXACT = (
    "Degree-normalised RBF clustering of {:,} Fashion-MNIST images, k = 10, "
    "gamma = 1 / total variance"
)
BENCHMARKS = {
    "exact": Benchmark(
        f"{_EXACT.format(20_000)}.",
        partial(fashion, 20_000),
        nmi,
        {
            "rmtdist": Side(exact),
            "rmtdist, on fractional values": Side(fractional),
            "NumPy + `eigsh`": Side(peers.numpy_kernel, 2),
            "`dask.array` + `eigsh`": Side(peers.dask_in_memory),
            "scikit-learn": Side(peers.scikit_learn_rbf, 10, gigabytes=11),
            "dask-ml, 100 landmarks": Side(peers.dask_ml),
        },
        first_call=True,
    ),
    "out-of-core": Benchmark(
        f"{_EXACT.format(60_000)}, in 2 GB. The floor is n²p flops and one write of the panels.",
        partial(fashion, 60_000),
        nmi,
        {
            "rmtdist": Side(partial(exact, memory="2GB"), gigabytes=9),
            "rmtdist, page cache emptied": Side(
                partial(exact, memory="2GB"), None, evicting_panels, gigabytes=9
            ),
            "floor": Side(peers.floor, 1 / 2, gigabytes=9),
            "`dask.array` + `eigsh`": Side(peers.dask_on_disk, 4, gigabytes=16),
        },
    ),
    "knn": Benchmark(
        "Clustering the 10-neighbour graph of 20,000 Fashion-MNIST images, k = 10.",
        partial(fashion, 20_000),
        nmi,
        {"rmtdist": Side(neighbors), "scikit-learn": Side(peers.scikit_learn_neighbors, 2)},
    ),
    "punctured": Benchmark(
        "Building the RBF kernel of 60,000 Fashion-MNIST images in memory, whole and at "
        "`keep_kernel=0.02`.",
        partial(fashion, 60_000),
        lambda data, kernel: kernel.plan.form,
        {
            "whole": Side(build, gigabytes=9),
            "tiles": Side(partial(build, keep_kernel=0.02), speedup=20),
            "Bernoulli": Side(partial(build, keep_kernel=0.02, mask="bernoulli"), speedup=6),
        },
    ),
    "workers": Benchmark(
        "`exact` on two worker processes, start-up aside. Their peak is the driver's alone.",
        partial(fashion, 20_000),
        nmi,
        {
            "rmtdist, workers": Side(exact, None, two_workers),
            "rmtdist, threads": Side(exact, 1 / 1.3),
        },
    ),
    "small": Benchmark(
        f"{_SMALL_CALLS} calls with the default kernel, on 500 Fashion-MNIST images, k = 10.",
        partial(fashion, 500),
        nmi,
        {
            "rmtdist": Side(partial(repeated, lambda data: rd.cluster(data.images, peers.K).label)),
            "scikit-learn": Side(
                partial(repeated, partial(peers.scikit_learn_neighbors, solver="arpack")), 1
            ),
        },
    ),
}
