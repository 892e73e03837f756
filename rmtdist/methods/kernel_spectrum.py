"""The spectrum of an n × n kernel: all of it where that is in reach, else its density."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.methods.density import accuracy_sentence, bulk_span
from rmtdist.methods.histogram import estimated_variables, histogram_variables
from rmtdist.methods.tridiagonal import Tridiagonal
from rmtdist.operators import Operator
from rmtdist.operators.kernel import kernel_operator, samples_within
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.planning import FACTORED
from rmtdist.operators.scaling import Scaling, scaling_for
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.plan import Plan
from rmtdist.solvers import eigenpairs
from rmtdist.solvers.density import MOST_ROWS_TO_DIAGONALISE, estimate_density
from rmtdist.solvers.distribution import Distribution
from rmtdist.solvers.sizing import usual_vectors
from rmtdist.theory import PuncturedLaw

_LEADING = 40
_PASSES_FOR_A_DENSITY, _FLOPS_PER_ENTRY = 100, 16
_BYTES_PER_ENTRY = 20  # the matrix in float64, and its chunks while they are joined
_LARGEST_MISFIT = 0.03  # between the bulk's distribution function and the law's
_MARGIN, _LARGEST_SPILL = 0.04, 0.001  # of the law's width, and of the eigenvalues


def kernel_spectrum(samples: Samples, *, kernel: Any, memory: Memory, **options: Any) -> xr.Dataset:
    checked, operator, scaling, complete = _prepare(samples, kernel, options, memory)
    n, p = samples.n, samples.p
    if complete:
        values = Tridiagonal(np.asarray(operator.to_dask().astype(np.float64))).values
        found, doubt = Distribution.of_all(values), None
    else:
        estimate = estimate_density(operator, seed=checked.seed)
        values, found, doubt = estimate.leading, estimate.distribution, estimate.cdf_error
    law, misfit = _noise_law(found, doubt, samples, checked, scaling)
    edge, atom = (law.edges[1], law.atom) if law else (np.nan, 0)
    low, high = bulk_span(found)
    span = (law.edges[0] if law and atom else low, float(np.nanmax([high, edge])))
    if complete:
        bars = histogram_variables(values[: n - round(atom * n)], law, span=span)
        extent = f"All {n:,} eigenvalues run from {values[-1]:.4g} to {values[0]:.4g}."
    else:
        bars = estimated_variables(estimate, law, span=span, skipped=atom)
        if not values.size:
            values = eigenpairs(operator, 1, seed=checked.seed).values
        extent = (
            f"The eigenvalues run from about {found.corners[0]:.3g} to {values[0]:.4g}. The kernel "
            f"is too large to diagonalise. {accuracy_sentence(estimate)}"
        )
    variables = {"eigenvalue": ("component", values), "noise_edge": edge, "bulk_fits": not misfit}
    result = xr.Dataset(bars | variables).set_coords("curve_level")
    verdict = f"No noise law is drawn: {misfit}." if misfit else f"The noise ends at {edge:.4g}."
    notes = table_notes(samples, scale=checked.scale)
    result.attrs = describe("spectrum", vars(checked) | {"memory": memory}) | {
        **samples.description,
        "kernel": checked.name,
        "gamma": scaling.gamma,
        "complete": complete,
        "withheld": dict.fromkeys(("predicted_density", "noise_edge") if misfit else (), misfit),
        "summary": f"{n:,} samples of {p:,} features, under the {checked.name} kernel. {extent} "
        f"{verdict} {notes}".strip(),
    }
    return result


def plan_kernel_spectrum(samples: Samples, *, kernel: Any, memory: Memory, **options: Any) -> Plan:
    checked, operator, _, complete = _prepare(samples, kernel, options, memory)
    plan, n = operator.plan, samples.n
    assert plan is not None
    if not complete:
        passes = _PASSES_FOR_A_DENSITY * _FLOPS_PER_ENTRY * checked.keep_kernel * n**2
        return replace(plan, flops=plan.flops + passes * (plan.form != FACTORED))
    return replace(
        plan,
        form="resident",
        reason="it is small enough to diagonalise whole",
        memory=plan.memory + _BYTES_PER_ENTRY * n**2,
        flops=plan.flops + 20 * n**3,
    )


def _prepare(
    samples: Samples, kernel: Any, given: dict[str, Any], memory: Memory
) -> tuple[KernelOptions, Operator, Scaling, bool]:
    options = KernelOptions.of("rbf" if kernel is None else kernel, given)
    samples = samples_within(samples.table, memory)
    scaling = scaling_for(samples, options, center=False)
    operator = kernel_operator(samples, options, scaling, memory, vectors=usual_vectors(_LEADING))
    assert operator.plan is not None
    fits = _BYTES_PER_ENTRY * samples.n**2 <= operator.plan.workspace
    return options, operator, scaling, fits and samples.n <= MOST_ROWS_TO_DIAGONALISE


def _noise_law(
    found: Distribution,
    doubt: Callable[[np.ndarray], np.ndarray] | None,
    samples: Samples,
    options: KernelOptions,
    scaling: Scaling,
) -> tuple[PuncturedLaw | None, str]:
    if options.kernel != "linear":
        return None, "only the linear kernel has one"
    if not scaling.mean_norm:
        return None, "the data are all zero"
    law = PuncturedLaw(
        ratio=samples.p / samples.n,
        keep_data=options.keep_data,
        keep_kernel=options.keep_kernel,
        diagonal=int(not options.punctured),
        variance=scaling.mean_norm,
    )
    # Only within the bulk: finite noise smears an atom, which would count as a misfit.
    levels = np.linspace(law.intervals[-1, 0], law.edges[1], 50)[1:]
    gaps = abs(found.cdf(levels) - law.cdf(levels)) - (doubt(levels) if doubt else 0)
    allowed = (1 - law.atom) * (_LARGEST_MISFIT + 2 / min(samples.n, samples.p))
    if gaps.max() > allowed:
        return None, "the bulk is not that of equal, independent noise"
    # A signal adds eigenvalues above the bulk alone, but through a mask it can spill both ways.
    below = law.edges[0] - np.ptp(law.edges) * (_MARGIN + samples.n ** (-2 / 3))
    if options.keep_kernel < 1 and found.cdf(below) > _LARGEST_SPILL + 2 / samples.n:
        return None, "the mask spreads the bulk past the law's edges"
    return law, ""
