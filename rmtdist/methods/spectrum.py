"""The spectrum of a table's covariance, and what in it stands out of the noise."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data import open_samples, recorded_options, split_options
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.gram_blocks import Blocks
from rmtdist.methods.gram_plan import Layout, is_tall, plan_gram
from rmtdist.methods.gram_tall import TallGram
from rmtdist.methods.gram_wide import WideGram
from rmtdist.methods.histogram import histogram
from rmtdist.methods.spectrum_verdict import Verdict, judge
from rmtdist.results.provenance import describe, json_safe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.plan import Plan

_HISTOGRAM_REACH = 2  # in noise edges; beyond it a long tail would squeeze the bulk into one bar


def spectrum(
    data: Any,
    *,
    scale: bool = False,
    kernel: Any = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Every eigenvalue of the covariance, and how many exceed what independent noise gives.

    ``eigenvalue`` holds the largest min(n - 1, p) eigenvalues of the centred covariance, with
    divisor n - 1. Spikes are counted on ``scaled_eigenvalue``, the spectrum with the columns
    brought to one scale, to which ``density``, ``predicted_density`` and ``noise_edge`` refer.
    ``attrs["summary"]`` says what was found.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    scale
        Give each column unit variance, so that ``eigenvalue`` is that of the correlation matrix.
        The count of spikes does not depend on it.
    kernel
        Take the spectrum of this n × n kernel instead, as for `kernel_matrix`.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    **options
        Those of `open_samples`, and with ``kernel`` those of `kernel_matrix`.
    """
    selection, kernel_options = split_options(options)
    samples = Samples(open_samples(data, **selection))
    if kernel is not None or kernel_options:
        from rmtdist.methods.kernel_spectrum import kernel_spectrum

        result = kernel_spectrum(
            samples, kernel=kernel, memory=memory, scale=scale, **kernel_options
        )
    else:
        result = _covariance_spectrum(samples, scale=scale, memory=memory)
    result.attrs["parameters"] |= json_safe(recorded_options(selection))
    return result


def plan_spectrum(
    data: Any,
    *,
    scale: bool = False,
    kernel: Any = None,
    memory: Memory = None,
    **options: Any,
) -> Plan:
    """What `spectrum` would do and need with these arguments."""
    selection, kernel_options = split_options(options)
    table = open_samples(data, **selection)
    if kernel is not None or kernel_options:
        from rmtdist.methods.kernel_spectrum import plan_kernel_spectrum

        return plan_kernel_spectrum(
            Samples(table), kernel=kernel, memory=memory, scale=scale, **kernel_options
        )
    return _layout(Samples(table), memory).plan


def _layout(samples: Samples, memory: Memory) -> Layout:
    if samples.n < 2:
        raise InputError(
            f"A covariance needs at least two rows, and these data have one, of {samples.p:,} "
            "values. Samples go in rows."
        )
    return plan_gram(samples, Budget.of(memory))


def _covariance_spectrum(samples: Samples, *, scale: bool, memory: Memory) -> xr.Dataset:
    n, p = samples.n, samples.p
    blocks = Blocks(samples, _layout(samples, memory))
    gram = (TallGram if is_tall(samples) else WideGram)(blocks, scale=scale)
    verdict = judge(gram, n)
    bulk, law, count = verdict.bulk, verdict.bulk.law(), min(n - 1, p)

    def by_component(values: np.ndarray) -> tuple[str, np.ndarray]:
        return "component", np.concatenate([values.clip(0), np.zeros(count)])[:count]

    rest = bulk.spectrum[bulk.spikes :]
    top = np.clip(np.quantile(rest, 0.97), bulk.threshold, _HISTOGRAM_REACH * bulk.threshold)
    result = histogram(rest, law, span=(min(rest[-1], law.edges[0]), top))
    result.update(
        {
            "eigenvalue": by_component(gram.eigenvalues),
            "scaled_eigenvalue": by_component(bulk.spectrum),
            "noise_edge": bulk.threshold,
            "n_spikes": verdict.spikes,
            "bulk_fits": verdict.misfit is None,
            "bulk_width": verdict.width,
            "predicted_alignment": ("spike", verdict.alignments(law)),
        }
    )
    result.attrs = describe("spectrum", {"scale": scale, "kernel": None, "memory": memory}) | {
        **samples.description,
        "withheld": {"predicted_alignment": verdict.misfit} if verdict.misfit else {},
        "summary": _summary(samples, verdict),
    }
    return result


def _summary(samples: Samples, verdict: Verdict) -> str:
    constant = samples.p - len(verdict.bulk.variances)
    note = f" ({constant:,} constant)" if constant else ""
    return f"{samples.n:,} samples of {samples.p:,} features{note}. {verdict.sentences}"
