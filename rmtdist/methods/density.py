"""The distribution of a symmetric matrix's eigenvalues, from products with it alone."""

from typing import Any

import xarray as xr

from rmtdist.checks import positive_number, whole_number
from rmtdist.methods.histogram import estimated_variables
from rmtdist.operators import as_operator
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.solvers.density import USUAL_PASSES, USUAL_TOL, Density, estimate_density
from rmtdist.solvers.distribution import Distribution

_BULK = 0.97
_TAIL_WORTH_SHOWING = 0.3  # of the bulk's width


def spectral_density(
    matrix: Any,
    *,
    tol: float = USUAL_TOL,
    max_passes: int = USUAL_PASSES,
    seed: int = 0,
    memory: Memory = None,
) -> xr.Dataset:
    """How the eigenvalues are distributed, with an error band, and the outliers one by one.

    ``cdf(cdf_level)`` is the share of the eigenvalues at or below each level, to within
    ``cdf_error``. ``density(level)`` is their histogram, to within ``density_error``.
    ``eigenvalue`` and ``lowest_eigenvalue`` hold those at each end that stand apart enough to be
    found singly. A small matrix is diagonalised, and ``eigenvalue`` then holds them all.

    Parameters
    ----------
    matrix
        An operator, such as a `kernel_matrix`, or anything that `as_operator` takes.
    tol
        How small ``cdf_error`` must become.
    max_passes
        Stop after about this many products. The band then shows what was reached.
    memory
        A cap on the peak size of each process, such as ``"2GB"``. An operator also keeps to the
        cap that it was made with.
    """
    tol = positive_number("tol", tol, most=0.5)
    max_passes = whole_number("max_passes", max_passes, least=2)
    seed = whole_number("seed", seed, least=0)
    operator = as_operator(matrix, memory=memory)
    spare = None if memory is None else Budget.of(memory).spare
    if spare is not None and operator.plan:  # what is not built yet will take its part
        spare = Budget.of(memory).limit - operator.plan.budget.limit + operator.plan.workspace
        spare = min(spare, operator.plan.workspace)
    estimate = estimate_density(operator, tol=tol, max_passes=max_passes, seed=seed, spare=spare)
    found = estimate.distribution
    variables = estimated_variables(estimate, None, span=bulk_span(found))
    for name in ("predicted_density", "predicted_curve", "curve_level"):
        del variables[name]
    variables["eigenvalue"] = "component", estimate.leading
    variables["lowest_eigenvalue"] = "low_component", estimate.trailing
    asked = {"tol": tol, "max_passes": max_passes, "seed": seed, "memory": memory}
    low, median, high = found.quantile([0, 0.5, 1])
    summary = (
        f"The {operator.n:,} eigenvalues run from about {low:.3g} to {high:.4g}, with median "
        f"{median:.3g}. {accuracy_sentence(estimate, tol)}"
    )
    counts = {"n": operator.n, "probes": estimate.probes, "passes": estimate.passes}
    outcome = {"converged": estimate.width <= tol, "summary": summary}
    return xr.Dataset(variables, attrs=describe("spectral_density", asked) | counts | outcome)


def bulk_span(found: Distribution) -> tuple[float, float]:
    """What a histogram should cover. A few far eigenvalues would squeeze the rest into one bar."""
    lowest, low, high, highest = found.quantile([0, 1 - _BULK, _BULK, 1])
    reach = _TAIL_WORTH_SHOWING * (high - low)
    if not reach:
        return lowest, highest
    inside = found.corners[(found.corners >= low - reach) & (found.corners <= high + reach)]
    return inside.min(initial=low), inside.max(initial=high)


def accuracy_sentence(estimate: Density, tol: float = USUAL_TOL) -> str:
    if not estimate.probes:
        return "The density is exact."
    outliers = len(estimate.leading) + len(estimate.trailing)
    singly = f", with {outliers:,} outlier{'s' * (outliers > 1)} found one by one"
    shortfall = f", short of the {tol:g} aimed at" * (estimate.width > tol)
    return (
        f"After {estimate.passes:,} passes the distribution function is known to within "
        f"{estimate.width:.2g}{shortfall}{singly * (outliers > 0)}."
    )
