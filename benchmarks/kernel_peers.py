"""Spectral clustering as a careful user would write it without rmtdist, on every core."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

K, TOL = 10, 1e-5
CORES = len(os.sched_getaffinity(0))


def _scaled(images):
    """Centred float32 rows, in units where gamma = 1 / total variance is 1, and their norms."""
    rows = images.astype(np.float32)
    rows -= rows.mean(axis=0)
    norms = np.vecdot(rows, rows)
    rows /= np.sqrt(norms.mean())
    return rows, norms / norms.mean()


def _to_kernel(inner, left, right):
    for top in range(0, len(inner), 8):  # a strip that stays in cache
        strip = inner[top : top + 8]
        strip *= 2
        strip -= left[top : top + 8, None]
        strip -= right
        np.exp(strip, out=strip)
    return inner


def _labels(product, n):
    from scipy.sparse.linalg import LinearOperator, eigsh
    from sklearn.cluster import KMeans

    scale = 1 / np.sqrt(product(np.ones(n, np.float32)))
    normalized = LinearOperator((n, n), lambda v: scale * product(scale * v), dtype=np.float32)
    vectors = eigsh(normalized, K, which="LA", tol=TOL, rng=0)[1][:, :-1]
    return KMeans(K, n_init=10, random_state=0).fit_predict(vectors * scale[:, None])


def numpy_kernel(data):
    """The whole kernel in float32 by a symmetric product, then ARPACK on one triangle of it."""
    from scipy.linalg.blas import ssymv

    rows, norms = _scaled(data.images)
    kernel = rows @ rows.T
    with ThreadPoolExecutor(CORES) as pool:
        parts = np.array_split(kernel, CORES), np.array_split(norms, CORES), [norms] * CORES
        list(pool.map(_to_kernel, *parts))
    return _labels(lambda vector: ssymv(1, kernel.T, vector), len(rows))


def _dask_kernel(images):
    import dask.array as da

    rows, norms = _scaled(images)
    size = min(5000, len(rows) // 2)
    rows, norms = da.from_array(rows, (size, -1), name=False), da.from_array(norms, size)
    return da.blockwise(
        lambda a, b, left, right: _to_kernel(a @ b.T, left, right),
        "ij", rows, "if", rows, "jf", norms, "i", norms, "j",
        concatenate=True, meta=np.empty((0, 0), np.float32),
    )  # fmt: skip


def _dask_labels(kernel):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        return _labels(lambda vector: (kernel @ vector).compute(), len(kernel))


def dask_in_memory(data):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        kernel = _dask_kernel(data.images).persist()
    return _dask_labels(kernel)


def dask_on_disk(data):
    """Chunks written once as .npy files, and mapped at each product."""
    import dask.array as da
    from threadpoolctl import threadpool_limits

    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):

        def path(index):
            return Path(folder, "{}-{}.npy".format(*index))

        def save(chunk, block_id=None):
            np.save(path(block_id), chunk)
            return np.zeros((1, 1))

        kernel = _dask_kernel(data.images)
        kernel.map_blocks(save, chunks=(1, 1), meta=np.empty((0, 0))).compute()
        stored = da.map_blocks(
            lambda block_id=None: np.load(path(block_id), mmap_mode="r"),
            chunks=kernel.chunks,
            meta=kernel._meta,
        )
        return _dask_labels(stored)


def floor(data):
    """No clustering: n²p flops at this machine's best BLAS rate, then one triangle written out."""
    n = len(data.images)
    rows = data.images[:8192].astype(np.float32)
    half = len(rows) // 2
    tile = np.empty((half, half), np.float32)
    for _ in range(round(n**2 / 2 / tile.size)):
        np.matmul(rows[:half], rows[half : 2 * half].T, out=tile)
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(round(n**2 / 2 / tile.size)):
            file.write(tile)


def _scikit_learn(images, **options):
    from sklearn.cluster import SpectralClustering

    model = SpectralClustering(K, random_state=0, n_jobs=-1, **options)
    return model.fit_predict(images)


def scikit_learn_rbf(data):
    """Left to build the kernel, it uses float64 and crashes in OpenBLAS's AVX-512 dsyrk."""
    from sklearn.metrics.pairwise import rbf_kernel

    rows = _scaled(data.images)[0]
    kernel = rbf_kernel(rows, rows.copy(), gamma=1)
    return _scikit_learn(kernel, affinity="precomputed", eigen_solver="lobpcg")


def scikit_learn_neighbors(data, solver="lobpcg"):
    rows = data.images.astype(np.float32)
    return _scikit_learn(rows, affinity="nearest_neighbors", eigen_solver=solver)


def dask_ml(data):
    from dask_ml.cluster import SpectralClustering

    model = SpectralClustering(K, gamma=1, n_components=100, random_state=0, persist_embedding=True)
    return np.asarray(model.fit(_scaled(data.images)[0]).labels_)
