"""The Goemans-Williamson bound and a cut, on a Gset graph."""

import os
from pathlib import Path

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side

TOL = 1e-3


def g1(small):
    path = Path(os.environ.get("RMTDIST_DATA", ""), "gset", "G1.txt")
    if not path.exists():
        raise SystemExit("put Gset's G1.txt in $RMTDIST_DATA/gset")
    matrix = rd.open_graph(path).to_scipy()
    return matrix[:60, :60] if small else matrix


def cut_and_bound(matrix, answer):
    signs, bound = answer
    return f"cut {(matrix.sum() - signs @ matrix @ signs) / 4:,.0f}, bound {bound:,.1f}"


def ours(matrix):
    result = rd.max_cut(matrix, tol=TOL)
    return 2.0 * result.side.values - 1, result.upper_bound.item()


def cvxpy_scs(matrix):
    """The dual form, which has n variables, at rmtdist's tolerance, and as many hyperplanes."""
    import cvxpy

    dual = cvxpy.Variable(matrix.shape[0])
    semidefinite = cvxpy.diag(dual) + matrix >> 0
    problem = cvxpy.Problem(cvxpy.Minimize(cvxpy.sum(dual)), [semidefinite])
    problem.solve(solver=cvxpy.SCS, eps=TOL)
    values, axes = np.linalg.eigh(semidefinite.dual_value)
    normals = np.random.default_rng(0).standard_normal((len(values), 64))
    trials = np.copysign(1, axes * np.sqrt(values.clip(0)) @ normals)
    best = np.vecdot(trials, matrix @ trials, axis=0).argmin()
    return trials[:, best], (matrix.sum() + problem.value) / 4


BENCHMARKS = {
    "cut": Benchmark(
        "Gset G1 (800 nodes, 19,176 edges), from a SciPy matrix to a cut and an upper bound. The "
        "relaxation's value is 12,083.2, and the best known cut 11,624.",
        g1,
        cut_and_bound,
        {"rmtdist": Side(ours, gigabytes=0.5), "cvxpy + SCS": Side(cvxpy_scs, 10, gigabytes=1)},
    )
}
