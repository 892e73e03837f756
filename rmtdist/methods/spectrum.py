"""The spectrum of a table's covariance, and what in it stands out of the noise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import whole_number
from rmtdist.data import open_samples, recorded_options, split_options
from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.density import accuracy_sentence
from rmtdist.methods.gram_blocks import Blocks
from rmtdist.methods.gram_leading import LeadingGram
from rmtdist.methods.gram_plan import (
    USUAL_COMPONENTS,
    component_bytes,
    is_tall,
    plan_gram,
    plan_layout,
)
from rmtdist.methods.gram_tall import TallGram
from rmtdist.methods.gram_wide import WideGram
from rmtdist.methods.histogram import estimated_variables, histogram_variables
from rmtdist.methods.spectrum_verdict import Verdict, judge
from rmtdist.results.provenance import describe, json_safe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.plan import Plan

_SHARE_FOR_SCORES = 0.3  # of the spare memory, unless they are asked for
_SHARE_FOR_ENTRIES = 0.4  # sparse data that take more are read again at each pass
_BULK, _LOW_TAIL = 0.97, 0.01
_ROUNDING = 1e-12  # of the largest eigenvalue; smaller ones have no direction
_HISTOGRAM_REACH = 2  # in noise edges; beyond it a long tail would squeeze the bulk into one bar


def spectrum(
    data: Any,
    *,
    scale: bool = False,
    components: int | None = None,
    kernel: Any = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Every eigenvalue of the covariance, and how many exceed what independent noise gives.

    ``eigenvalue`` holds the largest min(n - 1, p) eigenvalues of the centred covariance, with
    divisor n - 1. Spikes are counted on ``scaled_eigenvalue``, the spectrum with the columns
    brought to one scale, to which ``density``, ``predicted_density`` and ``noise_edge`` refer.
    ``variance_share``, ``score`` and ``loading`` are those of principal component analysis.
    ``attrs["summary"]`` says what was found.

    Where both n and p are too large for that, ``attrs["complete"]`` is False: the eigenvalues are
    the leading ones, and ``density`` and ``cdf`` are estimates, as of `spectral_density`.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    scale
        Give each column unit variance, so that ``eigenvalue`` is that of the correlation matrix.
        The count of spikes does not depend on it.
    components
        How many get a ``score`` and a ``loading``. By default those that stand out of the noise,
        from 2 to 10 of them, as far as ``memory`` has room.
    kernel
        Take the spectrum of this n × n kernel instead, as for `kernel_matrix`.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    **options
        Those of `open_samples`, and with ``kernel`` those of `kernel_matrix`.
    """
    selection, kernel_options = split_options(options)
    samples = Samples(open_samples(data, memory=memory, **selection))
    if _of_a_kernel(kernel, kernel_options, components):
        from rmtdist.methods.kernel_spectrum import kernel_spectrum

        result = kernel_spectrum(
            samples, kernel=kernel, memory=memory, scale=scale, **kernel_options
        )
    else:
        result = covariance_spectrum(samples, scale=scale, components=components, memory=memory)
    result.attrs["parameters"] |= json_safe(recorded_options(selection))
    return result


def plan_spectrum(data: Any, **options: Any) -> Plan:
    """What `spectrum` would do and need with these arguments."""
    own = {
        name: options.pop(name, unset) for name, unset in (spectrum.__kwdefaults__ or {}).items()
    }
    components = own.pop("components")
    selection, kernel_options = split_options(options)
    samples = Samples(open_samples(data, memory=own["memory"], **selection))
    if _of_a_kernel(own["kernel"], kernel_options, components):
        from rmtdist.methods.kernel_spectrum import plan_kernel_spectrum

        return plan_kernel_spectrum(samples, **own, **kernel_options)
    budget = Budget.of(own["memory"])
    return plan_layout(samples, budget, _most_components(samples, components, budget)).plan


def _of_a_kernel(kernel: Any, kernel_options: dict[str, Any], components: int | None) -> bool:
    wanted = kernel is not None or bool(kernel_options)
    if wanted and components is not None:
        raise InputError("A kernel's spectrum has no scores or loadings. Leave components out.")
    return wanted


def _most_components(samples: Samples, components: int | None, budget: Budget) -> int:
    if samples.n < 2:
        raise InputError(
            f"A covariance needs at least two rows, and these data have one, of {samples.p:,} "
            "values. Samples go in rows."
        )
    if components is None:
        room = int(_SHARE_FOR_SCORES * max(budget.spare, 0) / component_bytes(samples))
        components = min(USUAL_COMPONENTS, room)
    return min(whole_number("components", components, least=0), samples.n - 1, samples.p)


def covariance_spectrum(
    samples: Samples, *, scale: bool, components: int | None, memory: Memory, whole: bool = False
) -> xr.Dataset:
    """With ``whole``, a table whose every eigenvalue is out of reach is refused."""
    if samples.sparse:
        samples = samples.loaded_if_under(_SHARE_FOR_ENTRIES * Budget.of(memory).spare)
    budget = Budget.of(memory)
    most = _most_components(samples, components, budget)
    blocks = Blocks(samples, (plan_gram if whole else plan_layout)(samples, budget, most))

    def leading(verdict: Verdict) -> int:
        return min(max(verdict.spikes, 2), most) if components is None else most

    find = _every_eigenvalue if blocks.layout.complete else _leading_and_density
    variables, verdict, remark = find(blocks, scale, most, leading)
    variables |= {
        "noise_edge": verdict.bulk.threshold,
        "n_spikes": np.nan if verdict.doubt else verdict.spikes,
        "bulk_fits": verdict.misfit is None,
        "bulk_width": verdict.width,
    }
    withheld = {"predicted_alignment": verdict.misfit} if verdict.misfit else {}
    if verdict.doubt:
        withheld["n_spikes"] = f"About {verdict.spikes:,} ± {verdict.doubt:,}, from the density."
    asked = {"scale": scale, "components": components, "kernel": None, "memory": memory}
    usual = min(max(verdict.spikes, 2), samples.n - 1, samples.p, USUAL_COMPONENTS)
    crowded = components is None and most < usual
    attrs = describe("spectrum", asked) | {
        **samples.description,
        "complete": blocks.layout.complete,
        "withheld": withheld,
        "summary": _summary(blocks.samples, verdict, scale)
        + remark
        + f" The memory budget has room for the scores of {most} components." * crowded,
    }
    result = xr.Dataset(variables, samples.table.coords, attrs)
    return result.set_coords("curve_level")


def _every_eigenvalue(
    blocks: Blocks, scale: bool, most: int, leading: Callable[[Verdict], int]
) -> tuple[dict[str, Any], Verdict, str]:
    samples = blocks.samples
    gram = (TallGram if is_tall(samples) else WideGram)(blocks, scale=scale, leading=most)
    verdict = judge(gram, samples.n)
    bulk, law, count = verdict.bulk, verdict.bulk.law(), min(samples.n - 1, samples.p)

    def padded(values: np.ndarray) -> np.ndarray:
        return np.concatenate([values.clip(0), np.zeros(count)])[:count]

    rest, values = bulk.spectrum[bulk.spikes :], padded(gram.eigenvalues)
    span = min(rest[-1], law.edges[0]), _histogram_end(np.quantile(rest, _BULK), verdict)
    measurable = int((values > _ROUNDING * values[0]).sum())
    scores, loadings = gram.principal(min(leading(verdict), measurable))
    variables = histogram_variables(rest, law, span=span) | {
        **_principal_variables(values, values.sum(), scores, loadings),
        "scaled_eigenvalue": ("component", padded(bulk.spectrum)),
        "predicted_alignment": ("spike", verdict.alignments(law)),
    }
    return variables, verdict, ""


def _leading_and_density(
    blocks: Blocks, scale: bool, most: int, leading: Callable[[Verdict], int]
) -> tuple[dict[str, Any], Verdict, str]:
    gram = LeadingGram(blocks, scale=scale)
    verdict, density, zeros = gram.judge()
    law, count = verdict.bulk.law(), min(leading(verdict), gram.rank)
    values, scores, loadings = gram.principal(max(count, 1))
    low, high = density.distribution.quantile([zeros + _LOW_TAIL, zeros + _BULK * (1 - zeros)])
    span = max(min(low, law.edges[0]), 0), _histogram_end(high, verdict)
    variables = estimated_variables(density, law, span=span, skipped=zeros) | {
        **_principal_variables(values, gram.trace, scores[:, :count], loadings[:, :count]),
        "scaled_eigenvalue": ("scaled_component", verdict.bulk.spectrum),
        "predicted_alignment": ("spike", verdict.alignments(law)),
    }
    remark = f" Only the leading eigenvalues were computed. {accuracy_sentence(density)}"
    return variables, verdict, remark


def _principal_variables(
    values: np.ndarray, total: float, scores: np.ndarray, loadings: np.ndarray
) -> dict[str, Any]:
    return {
        "eigenvalue": ("component", values),
        "variance_share": ("component", values / total),
        "score": (("sample", "leading"), scores),
        "loading": (("feature", "leading"), loadings),
    }


def _histogram_end(bulk_end: float, verdict: Verdict) -> float:
    edge = verdict.bulk.threshold
    return float(np.clip(bulk_end, edge, _HISTOGRAM_REACH * edge))


def _summary(samples: Samples, verdict: Verdict, scale: bool) -> str:
    constant = samples.p - len(verdict.bulk.variances)
    note = f" ({constant:,} constant)" if constant else ""
    sentences = f"{verdict.sentences} {table_notes(samples, scale=scale)}".strip()
    return f"{samples.n:,} samples of {samples.p:,} features{note}. {sentences}"
