"""Every operator, in every form and precision and on each scheduler, against dense NumPy."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from scipy.spatial.distance import cdist

import rmtdist as rd
from rmtdist.operators import low_rank

N, P = 701, 24  # enough rows for several blocks, and a ragged last tile
RNG = np.random.default_rng(0)
X = RNG.standard_normal((N, P)) + 2 * RNG.standard_normal((3, P))[np.arange(N) % 3] + 1
LAZY = da.from_array(X, chunks=((100, 350, 251), (10, 14)))
DISTANCES = cdist(X, X, "sqeuclidean")
RBF = np.exp(-0.01 * DISTANCES)
WEIGHTS = RNG.uniform(0.5, 2, N)
STORED = ("resident", "on disk", "recomputed")


def mask(**options):
    """The mask that these options draw, read off a kernel that is 1 everywhere."""
    return rd.kernel_matrix(X, np.ones_like, dtype="float64", **options) @ np.eye(N)


def nearest_neighbours():
    marks = np.zeros((N, N))
    np.put_along_axis(marks, DISTANCES.argsort(axis=1)[:, :10], 1, axis=1)
    return (marks + marks.T) / 2


def kernel(name, data=LAZY, **options):
    return lambda **how: rd.kernel_matrix(data, name, **options, **how)


def composed(**how):
    rbf = rd.kernel_matrix(X, gamma=0.01, **how)
    return 3 * rbf.scaled(WEIGHTS).centered() - low_rank(X[:, :2], [0.01, -0.02])


def composed_densely():
    centre = np.eye(N) - 1 / N
    scaled = centre @ (RBF * np.outer(WEIGHTS, WEIGHTS)) @ centre
    return 3 * scaled - (X[:, :2] * [0.01, -0.02]) @ X[:, :2].T


TILES = {"keep_kernel": 0.6, "seed": 3}
SMALL_TILES = {"keep_kernel": 0.3, "seed": 3}
ENTRIES = {"keep_kernel": 0.2, "mask": "bernoulli"}
SPARSE = scipy.sparse.csr_array(np.where(RBF > 0.7, RBF, 0))
CASES = {
    "linear": (kernel("linear"), lambda: X @ X.T / P, ("factored", *STORED)),
    "rbf": (kernel("rbf", gamma=0.01), lambda: RBF, STORED),
    "polynomial": (kernel("polynomial", gamma=0.02), lambda: (0.02 * X @ X.T + 1) ** 3, STORED),
    "custom": (kernel(lambda d: 1 / (1 + d / 50)), lambda: 1 / (1 + DISTANCES / 50), STORED),
    "tiles": (kernel("rbf", gamma=0.01, **TILES), lambda: RBF * mask(**TILES), STORED),
    "small tiles": (
        kernel("linear", X, **SMALL_TILES),
        lambda: X @ X.T / P * mask(**SMALL_TILES),
        STORED,
    ),
    "bernoulli": (kernel("linear", **ENTRIES), lambda: X @ X.T / P * mask(**ENTRIES), STORED),
    "knn": (kernel("knn"), nearest_neighbours, ("resident",)),
    "composed": (composed, composed_densely, STORED),
    "numpy": (lambda **how: rd.as_operator(RBF, **how), lambda: RBF, STORED),
    "dask": (lambda **how: rd.as_operator(da.from_array(RBF, 300), **how), lambda: RBF, STORED),
    "sparse": (lambda **how: rd.as_operator(SPARSE, **how), SPARSE.toarray, (None,)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("case", "form"), [(case, form) for case, (*_, forms) in CASES.items() for form in forms]
)
def test_products_entries_and_eigenpairs(case, form, dtype, scheduler):
    make, dense, _ = CASES[case]
    operator, expected = make(form=form, dtype=dtype), dense()
    rounding, tol = {"float32": (2e-6, 1e-5), "float64": (1e-13, 1e-10)}[dtype]
    values = np.linalg.eigvalsh(expected)
    norm = abs(values).max()
    assert form is None or operator.plan.form == form
    assert operator.dtype == dtype

    vectors = np.linalg.qr(np.random.default_rng(1).standard_normal((N, 5))).Q
    assert np.linalg.norm(operator @ vectors - expected @ vectors, 2) < rounding * norm
    assert abs(operator.to_dask().compute() - expected).max() < rounding * abs(expected).max()

    if scheduler == "workers" and form in ("on disk", "recomputed"):
        return  # the solver sees only these products, and each costs a round trip
    pairs = rd.eigenpairs(operator, 2)
    assert pairs.values == pytest.approx(values[:-3:-1], abs=tol * norm)
    errors = np.linalg.norm(expected @ pairs.vectors - pairs.vectors * pairs.values, axis=0)
    assert errors.max() < (tol + rounding) * norm
