"""The cost of a sweep itself, and of the two phase diagrams."""

import tempfile
import threading
import time
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side
from benchmarks.kernels import two_workers

N, P = 4000, 1000


def trivial(rng, a, b):
    return {"total": a + b}


def trivial_without_stream(a, b):
    return a + b


def square(small):
    return {"a": list(range(10 if small else 100)), "b": list(range(10 if small else 1000))}


def into_zarr(grid, repeats=1):
    """The totals, and how long the first of them took to reach the disk."""
    with tempfile.TemporaryDirectory() as folder:
        store, began, first = Path(folder, "sweep.zarr"), time.perf_counter(), []

        def watch():
            while not first and Path(folder).exists():
                if Path(store, "status", "c").exists():
                    first.append(time.perf_counter() - began)
                time.sleep(0.01)

        threading.Thread(target=watch, daemon=True).start()
        totals = rd.sweep(trivial, grid=grid, repeats=repeats, store=store).total.values
        return totals, min(first, default=time.perf_counter() - began)


def by_xyzpy(grid):
    import xyzpy

    runner = xyzpy.Runner(trivial_without_stream, var_names="total")
    return runner.run_combos(grid, parallel=True, verbosity=0).total.values, None


def totals_right(grid, answer):
    totals, first = answer
    expected = np.add.outer(grid["a"], grid["b"])
    right = np.all(totals.reshape(*expected.shape, -1) == expected[..., None])
    return ("right" if right else "WRONG") + (f", first on disk in {first:.2f} s" if first else "")


def spike_grid(small):
    return {"strength": np.linspace(0.25, 3, 2 if small else 12).tolist()}, 2 if small else 40


def puncturing_grid(small):
    steps = 2 if small else 5
    grid = {
        "keep_data": np.geomspace(0.1, 1, steps).tolist(),
        "keep_kernel": np.geomspace(1 / 32, 1, steps + 1).tolist(),
        "strength": [5.0],
    }
    return grid, 1 if small else 3


def by_sweep(cell, fixed, work):
    grid, repeats = work
    from rmtdist.experiments import puncturing, spikes

    cell = {"spike": spikes.spike_transition, "puncturing": puncturing.two_way}[cell]
    return rd.sweep(cell, grid=grid, fixed=fixed, repeats=repeats).alignment.values


def by_joblib(cell, work):
    from joblib import Parallel, delayed

    grid, repeats = work
    points = [*product(*grid.values())] * repeats
    return Parallel(n_jobs=-1)(delayed(cell)(seed, *point) for seed, point in enumerate(points))


def dense_spike(seed, strength):
    """Lanczos on XᵀX, in float32."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    samples = np.random.default_rng(seed).standard_normal((N, P), np.float32)
    samples[:, 0] *= np.sqrt(1 + strength)
    covariance = samples.T @ samples
    operator = LinearOperator((P, P), covariance.__matmul__, dtype=np.float32)
    return eigsh(operator, 1, which="LA", tol=1e-5, rng=seed)[1][0, 0] ** 2


def dense_puncturing(seed, keep_data, keep_kernel, strength):
    """One triangle of the float32 kernel, masked, at the residual that rmtdist's cell asks for."""
    from scipy.linalg.blas import ssymv, ssyrk
    from scipy.sparse.linalg import LinearOperator, eigsh

    rng, signs = np.random.default_rng(seed), np.resize(np.float32([1, -1]), N)
    samples = rng.standard_normal((N, P), np.float32)
    samples += np.float32(np.sqrt(strength / P)) * signs[:, None]
    if keep_data < 1:
        samples *= rng.random((N, P), np.float32) < keep_data
    kernel = ssyrk(1 / P, samples.T, trans=1)
    for top in range(0, N if keep_kernel < 1 else 0, 50):
        strip = kernel.T[top : top + 50, : top + 50]
        strip *= rng.random(strip.shape, np.float32) < keep_kernel
    np.fill_diagonal(kernel, 0)
    operator = LinearOperator((N, N), partial(ssymv, 1, kernel), dtype=np.float32)
    return (eigsh(operator, 1, which="LA", tol=1e-2, rng=seed)[1][:, 0] @ signs) ** 2 / N


def mean_alignment(work, alignments):
    return f"mean alignment {np.mean(alignments):.3f}"


BENCHMARKS = {
    "sweep": Benchmark(
        "100,000 trivial cells: rmtdist into Zarr, xyzpy in memory.",
        square,
        totals_right,
        {
            "rmtdist": Side(into_zarr),
            "rmtdist, 2 workers": Side(into_zarr, None, two_workers),
            "xyzpy, parallel": Side(by_xyzpy, 5),
        },
    ),
    "sweep-scale": Benchmark(
        "Trivial cells into Zarr, and ten times as many.",
        square,
        totals_right,
        {"100,000": Side(into_zarr), "1,000,000": Side(partial(into_zarr, repeats=10))},
    ),
    "phase-spike": Benchmark(
        "The spiked covariance model at n = 4,000, p = 1,000: 12 strengths, 40 repeats.",
        spike_grid,
        mean_alignment,
        {
            "rmtdist": Side(
                partial(by_sweep, "spike", {"model": "covariance", "ratio": P / N, "n": N})
            ),
            "NumPy under joblib": Side(partial(by_joblib, dense_spike), 100),
        },
    ),
    "phase-puncturing": Benchmark(
        "Two-way puncturing at n = 4,000, p = 1,000: 5 × 6 rates, 3 repeats.",
        puncturing_grid,
        mean_alignment,
        {
            "rmtdist": Side(partial(by_sweep, "puncturing", {"n": N, "p": P})),
            "rmtdist, 2 workers": Side(
                partial(by_sweep, "puncturing", {"n": N, "p": P}), None, two_workers
            ),
            "NumPy under joblib": Side(partial(by_joblib, dense_puncturing), 5),
        },
    ),
}
