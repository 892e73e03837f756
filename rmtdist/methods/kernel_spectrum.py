"""The spectrum of an n × n kernel: all of it where that is in reach, else its leading part."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.methods.histogram import histogram
from rmtdist.methods.tridiagonal import Tridiagonal
from rmtdist.operators import Operator
from rmtdist.operators.kernel import kernel_operator, samples_within
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.scaling import Scaling, scaling_for
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.plan import Plan
from rmtdist.solvers import eigenpairs
from rmtdist.solvers.sizing import usual_vectors
from rmtdist.theory import PuncturedLaw

_MOST_ROWS_TO_DIAGONALISE = 10_000  # the work grows as n³, and takes about a minute here
_LEADING = 40
_BYTES_PER_ENTRY = 20  # the matrix in float64, and its chunks while they are joined
_LARGEST_MISFIT = 0.03  # between the bulk's distribution function and the law's


def kernel_spectrum(samples: Samples, *, kernel: Any, memory: Memory, **options: Any) -> xr.Dataset:
    checked = KernelOptions.of("rbf" if kernel is None else kernel, options)
    operator, scaling, complete = _prepare(samples, checked, memory)
    n, p = samples.n, samples.p
    if complete:
        values = Tridiagonal(np.asarray(operator.to_dask().astype(np.float64))).values
        law, misfit = _noise_law(values, samples, checked, scaling)
        extent = f"All {n:,} eigenvalues"
    else:
        values = eigenpairs(operator, min(_LEADING, n), seed=checked.seed).values
        law, misfit = None, "only the leading eigenvalues were computed"
        extent = f"The kernel is too large to diagonalise. The {len(values)} largest eigenvalues"
    edge = law.edges[1] if law else np.nan
    # The few large eigenvalues of a kernel would squeeze the rest into one bar.
    span = (values[-1], np.nanmax([np.quantile(values, 0.97), edge]))
    result = histogram(values, law, span=span) if complete else histogram(values[:0])
    result.update(
        {"eigenvalue": ("component", values), "noise_edge": edge, "bulk_fits": not misfit}
    )
    verdict = f"No noise law is drawn: {misfit}." if misfit else f"The noise ends at {edge:.4g}."
    notes = table_notes(samples, scale=checked.scale)
    result.attrs = describe("spectrum", vars(checked) | {"memory": memory}) | {
        **samples.description,
        "kernel": checked.name,
        "gamma": scaling.gamma,
        "complete": complete,
        "withheld": dict.fromkeys(("predicted_density", "noise_edge") if misfit else (), misfit),
        "summary": f"{n:,} samples of {p:,} features, under the {checked.name} kernel. {extent} "
        f"run from {values[-1]:.4g} to {values[0]:.4g}. {verdict} {notes}".strip(),
    }
    return result


def plan_kernel_spectrum(samples: Samples, *, kernel: Any, memory: Memory, **options: Any) -> Plan:
    checked = KernelOptions.of("rbf" if kernel is None else kernel, options)
    operator, _, complete = _prepare(samples, checked, memory)
    plan, n = operator.plan, samples.n
    assert plan is not None
    if not complete:
        return plan
    return replace(
        plan,
        form="resident",
        reason="it is small enough to diagonalise whole",
        memory=plan.memory + _BYTES_PER_ENTRY * n**2,
        flops=plan.flops + 20 * n**3,
    )


def _prepare(
    samples: Samples, options: KernelOptions, memory: Memory
) -> tuple[Operator, Scaling, bool]:
    samples = samples_within(samples.table, memory)
    scaling = scaling_for(samples, options, center=False)
    operator = kernel_operator(samples, options, scaling, memory, vectors=usual_vectors(_LEADING))
    assert operator.plan is not None
    fits = _BYTES_PER_ENTRY * samples.n**2 <= operator.plan.workspace
    return operator, scaling, fits and samples.n <= _MOST_ROWS_TO_DIAGONALISE


def _noise_law(
    values: np.ndarray, samples: Samples, options: KernelOptions, scaling: Scaling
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
    observed = np.searchsorted(values[::-1], levels) / len(values)
    allowed = (1 - law.atom) * (_LARGEST_MISFIT + 2 / min(samples.n, samples.p))
    if abs(observed - law.cdf(levels)).max() > allowed:
        return None, "the bulk is not that of equal, independent noise"
    return law, ""
