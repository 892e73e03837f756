"""A few eigenpairs of a symmetric operator, by restarted block Lanczos."""

from typing import Any

import numpy as np

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.errors import InputError
from rmtdist.operators import as_operator
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.search import Eigenpairs, Search
from rmtdist.solvers.sizing import sizes_for

TOLERANCES = {"float32": 1e-5, "float64": 1e-10}

_MOST_PASSES = {False: 2_000, True: 200_000}  # by whether the operator is sparse
_SAME_WITHIN_TOLERANCES = 30


def eigenpairs(
    matrix: Any,
    k: int,
    *,
    which: str = "largest",
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    start: np.ndarray | None = None,
) -> Eigenpairs:
    """The ``k`` eigenpairs at one end of the spectrum, repeated eigenvalues included.

    Parameters
    ----------
    matrix
        An operator, or anything that `as_operator` takes.
    which
        ``"largest"`` or ``"smallest"`` (both algebraic), or ``"magnitude"``.
    tol
        The bound on ‖Kv - λv‖ / max|λ|, with the maximum over the whole spectrum. Defaults to
        1e-5 in float32 and 1e-10 in float64.
    max_passes
        Give up after about this many products, with a `ConvergenceError` whose ``partial`` holds
        the pairs reached. Defaults to 2,000, or 200,000 for a sparse operator.
    start
        Columns near the wanted eigenvectors, such as those of a similar matrix.
    """
    operator = as_operator(matrix)
    k = whole_number("k", k)
    if k > operator.n:
        raise InputError(f"A {operator.n} × {operator.n} matrix has no {k} eigenpairs. Lower k.")
    which = one_of("which", which, ("largest", "smallest", "magnitude"))
    tol = TOLERANCES[operator.dtype.name] if tol is None else positive_number("tol", tol)
    if max_passes is not None:
        whole_number("max_passes", max_passes)
    if start is not None and (np.ndim(start) != 2 or len(start) != operator.n):
        raise InputError(f"start must have {operator.n} rows of vectors; got {np.shape(start)}.")
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    sizes = sizes_for(operator, k)
    operator.persist()
    limit = max_passes or _MOST_PASSES[operator.sparse]
    with single_threaded_blas(), stage("Finding eigenvectors") as advance:
        search = Search(operator, k, which, tol, limit, rng, advance)
        while sizes is not None:
            pairs = search.by_lanczos(sizes, start)
            if not _may_hide_copies(pairs.values, sizes.width, tol * search.norm):
                return pairs
            sizes, start = sizes_for(operator, k, least_width=2 * sizes.width), None
        return search.directly()


def _may_hide_copies(values: np.ndarray, width: int, error: float) -> bool:
    """A block of w vectors finds at most w copies of an eigenvalue. Did a run reach that many?"""
    ordered = np.sort(values)
    copies = np.searchsorted(ordered, values + _SAME_WITHIN_TOLERANCES * error, "right")
    copies -= np.searchsorted(ordered, values)
    # Further copies of the last value would only tie with it.
    return bool(np.any((copies >= width) & (abs(values - values[-1]) > error)))
