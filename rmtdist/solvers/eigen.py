"""A few eigenpairs of a symmetric operator."""

from typing import Any

import numpy as np

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.errors import InputError
from rmtdist.operators import as_operator
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.chebyshev import by_chebyshev
from rmtdist.solvers.lanczos import by_lanczos
from rmtdist.solvers.problem import Eigenpairs, Problem
from rmtdist.solvers.sizing import lanczos_sizes, solver_sizes

TOLERANCES = {"float32": 1e-5, "float64": 1e-10}

_MOST_PASSES = {False: 2_000, True: 200_000}  # by whether the operator is sparse


def eigenpairs(
    matrix: Any,
    k: int,
    *,
    which: str = "largest",
    tol: float | None = None,
    max_passes: int | None = None,
    seed: int = 0,
    start: np.ndarray | None = None,
    bulk: tuple[float, float] | None = None,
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
    bulk
        Where the unwanted eigenvalues are expected, which speeds up a sparse operator.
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
    # Planned before anything is built, so that a basis that cannot fit is refused at once.
    sizes = solver_sizes(operator, k, which)
    operator.persist()
    limit = max_passes or _MOST_PASSES[operator.sparse]
    with single_threaded_blas(), stage("Finding eigenvectors") as advance:
        problem = Problem(operator, k, which, tol, limit, rng, advance)
        if isinstance(sizes, int):
            if bulk and which == "smallest":
                bulk = -bulk[1], -bulk[0]
            pairs = by_chebyshev(problem, sizes, start, bulk)
            if not (problem.solved_by(pairs) or problem.spent):
                pairs = by_lanczos(problem, lanczos_sizes(operator, k), pairs.vectors)
        else:
            pairs = by_lanczos(problem, sizes, start)
    if not problem.solved_by(pairs):
        raise problem.failure(pairs)
    return pairs
