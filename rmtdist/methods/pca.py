"""Principal components that stand out of the noise, and how far each one can be trusted."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rmtdist.checks import positive_number, refuse_unknown_options, whole_number
from rmtdist.data import open_samples, recorded_options
from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.gram_blocks import Blocks
from rmtdist.methods.gram_leading import LeadingGram
from rmtdist.methods.gram_plan import component_bytes, is_tall, plan_layout, plan_products
from rmtdist.methods.gram_tall import TallGram
from rmtdist.methods.gram_wide import WideGram
from rmtdist.methods.spectrum_verdict import Verdict, judge
from rmtdist.methods.spike_count import MOST_SPIKES
from rmtdist.results import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.solvers.density import MOST_ROWS_TO_DIAGONALISE

_SHARE_FOR_SCORES, _SHARE_FOR_ENTRIES = 0.3, 0.3
_FIRST_GUESS = 16
_SIDE_SOON_COUNTED, _ENTRIES_SOON_FILLED, _SIDE_PER_COMPONENT = 1000, 10_000_000, 10
_ROUNDING = 1e-12  # of the largest eigenvalue; smaller ones have no direction


class _Found(NamedTuple):
    values: np.ndarray
    total: float
    verdict: Verdict | None
    alignments: np.ndarray
    scores: np.ndarray
    loadings: np.ndarray


def pca(
    data: Any,
    components: float | None = None,
    *,
    scale: bool | None = None,
    count_spikes: bool | None = None,
    memory: Memory = None,
    **table_options: Any,
) -> xr.Dataset:
    """Each component's ``eigenvalue``, ``variance_share``, ``loading``, ``score`` and reliability.

    ``predicted_alignment`` estimates the squared cosine between a loading and the one that
    unlimited rows would give. `transform` scores new rows.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    components
        How many, or the share of the variance to reach, such as 0.9. By default, as many as
        `spectrum` finds above the noise, and at least one.
    scale
        Give each column unit variance. If this and ``components`` are left out, that is done
        only where a few loud columns would hide what stands out of the noise.
    count_spikes
        Whether to compare a given number of components with noise, which ``n_spikes`` and
        ``predicted_alignment`` need. By default yes, unless that would be most of the work: in a
        large sparse table, or one with thousands of both rows and columns.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    """
    refuse_unknown_options(table_options, pca, open_samples)
    if isinstance(components, Integral):
        whole_number("components", components)
    elif components is not None:
        positive_number("components, as a share of the variance,", components, most=1)
    if count_spikes is False and not isinstance(components, Integral):
        raise InputError("count_spikes=False needs components, as a whole number. Give one.")
    samples = Samples(open_samples(data, memory=memory, **table_options))
    if samples.n < 2:
        raise InputError("These data have 1 sample, and at least 2 are needed.")
    if isinstance(components, Integral) and int(components) > min(samples.n, samples.p):
        raise InputError(
            f"{samples.n:,} samples of {samples.p:,} features have no {components:,} components."
        )
    if samples.sparse:
        samples = samples.loaded_if_under(_SHARE_FOR_ENTRIES * Budget.of(memory).spare)
    scaled = bool(scale)
    if not isinstance(components, Integral) or _counts(samples, int(components), count_spikes):
        found = _decompose(samples, components, scaled, memory)
    else:
        found = _leading_only(samples, int(components), scaled, memory)
    if scale is None and components is None and _hidden(found, samples.moments.variance):
        scaled, found = True, _decompose(samples, components, True, memory)
    verdict, alignments = found.verdict, found.alignments[: len(found.values)]
    # Beyond the data's rank there is no direction, and components that were asked for are 0.
    count = int(components) if isinstance(components, Integral) else len(found.values)
    values, variance = _padded(found.values, count), samples.moments.variance
    variance, shares = variance * samples.n / (samples.n - 1), values / found.total
    variables = {
        "eigenvalue": ("component", values),
        "variance_share": ("component", shares),
        "loading": (("feature", "component"), _padded(found.loadings, count)),
        "score": (("sample", "component"), _padded(found.scores, count)),
        "predicted_alignment": ("component", _padded(alignments, count, np.nan)),
        "n_spikes": verdict.spikes if verdict else np.nan,
        "mean": ("feature", samples.moments.mean),
        "deviation": ("feature", np.sqrt(np.where(scaled & (variance > 0), variance, 1))),
    }
    sentences = [
        f"{samples.n:,} samples of {samples.p:,} features.",
        verdict and verdict.sentences,
        scaled and not scale and "The columns were scaled, since the loudest would hide this.",
        f"Kept {count:,} component{'s' * (count > 1)}, with {shares.sum():.0%} of the variance.",
        np.isfinite(alignments).any()
        and f"{(alignments > 0.9).sum():,} should align over 0.9 with the true direction.",
        table_notes(samples, scale=scaled),
    ]
    asked = {
        "components": components,
        "scale": scale,
        "count_spikes": count_spikes,
        "memory": memory,
    }
    attrs = describe("pca", asked | recorded_options(table_options)) | {
        **samples.description,
        "scaled": scaled,
        "withheld": _withheld(verdict, alignments, count),
        "summary": " ".join(str(sentence) for sentence in sentences if sentence),
    }
    return xr.Dataset(variables, samples.table.coords, attrs)


def _withheld(verdict: Verdict | None, alignments: np.ndarray, count: int) -> dict[str, str]:
    if verdict is None:
        reason = "The components were not compared with noise. Pass count_spikes=True for that."
        return {"n_spikes": reason, "predicted_alignment": reason}
    if verdict.spikes and not np.isfinite(alignments).any():
        reason = verdict.misfit or "The spikes were too many to find one by one."
    elif count > verdict.spikes:
        reason = f"All but the first {verdict.spikes} components lie within the noise."
    else:
        return {}
    return {"predicted_alignment": reason}


def _counts(samples: Samples, components: int, asked: bool | None) -> bool:
    """Counting spikes takes every eigenvalue, three times over, and passes over filled-in rows."""
    if asked is not None:
        return asked
    side, length = sorted((samples.n, samples.p))
    if side < _SIDE_PER_COMPONENT * components:  # iterating would be no quicker
        return True
    if samples.sparse:
        return side <= _SIDE_SOON_COUNTED and side * length <= _ENTRIES_SOON_FILLED
    return side <= _SIDE_SOON_COUNTED or (side <= MOST_ROWS_TO_DIAGONALISE and length >= 20 * side)


def _leading_only(samples: Samples, count: int, scale: bool, memory: Memory) -> _Found:
    layout = (plan_products if samples.sparse else plan_layout)(samples, Budget.of(memory), count)
    blocks = Blocks(samples, layout)
    gram = LeadingGram(blocks, scale=scale)
    samples.moments = blocks.samples.moments
    values, scores, loadings = gram.principal(min(count, gram.rank))
    return _Found(values, gram.trace, None, np.empty(0), scores, loadings)


def _decompose(samples: Samples, components: float | None, scale: bool, memory: Memory) -> _Found:
    budget, rank = Budget.of(memory), min(samples.n - 1, samples.p)
    room = int(_SHARE_FOR_SCORES * max(budget.spare, 1) / component_bytes(samples))
    asked = int(components) if isinstance(components, Integral) else None
    leading = min(asked or max(min(MOST_SPIKES, room), 1), rank)
    blocks = Blocks(samples, plan_layout(samples, budget, leading))
    if not blocks.layout.complete:
        return _from_products(LeadingGram(blocks, scale=scale), components, leading)
    gram = (TallGram if is_tall(samples) else WideGram)(blocks, scale=scale, leading=leading)
    samples.moments = blocks.samples.moments
    verdict, values = judge(gram, samples.n), gram.eigenvalues[:rank]
    values = values[values > _ROUNDING * values[0]]
    count = min(_wanted(components, verdict, values / values.sum()), len(values))
    if count > leading:
        del gram, blocks
        return _decompose(samples, count, scale, memory)
    alignments = _alignments(values, samples.n - 1, min(count, verdict.spikes))
    return _Found(values[:count], values.sum(), verdict, alignments, *gram.principal(count))


def _from_products(gram: LeadingGram, components: float | None, most: int) -> _Found:
    """For a table that is too large both ways to have every eigenvalue found."""
    verdict, share = gram.judge().verdict, not isinstance(components, Integral | None)
    count = _FIRST_GUESS if share else min(_wanted(components, verdict, np.empty(0)), most)
    while True:
        values, scores, loadings = gram.principal(min(count, gram.rank))
        wanted = _wanted(components, verdict, values / gram.trace)
        if not share or wanted <= len(values) or len(values) < count:
            break
        count *= 2
    alignments, kept = verdict.alignments(verdict.bulk.law())[:wanted], slice(wanted)
    return _Found(values[kept], gram.trace, verdict, alignments, scores[:, kept], loadings[:, kept])


def _wanted(components: float | None, verdict: Verdict, shares: np.ndarray) -> int:
    if components is None or isinstance(components, Integral):
        return int(components or max(verdict.spikes, 1))
    return int(np.searchsorted(shares.cumsum(), components, "right")) + 1


def _padded(values: np.ndarray, count: int, fill: float = 0) -> np.ndarray:
    widths = [(0, 0)] * (values.ndim - 1) + [(0, count - values.shape[-1])]
    return np.pad(values, widths, constant_values=fill) if widths[-1][1] else values


def _hidden(found: _Found, variance: np.ndarray) -> bool:
    """Whether a leading component is large only because its columns are, each on its own."""
    verdict, n = found.verdict, len(found.scores)
    assert verdict is not None
    # Where the rest is not noise, the later components fade out with no sharp end.
    count = min(verdict.spikes, 1 if verdict.misfit else len(found.values))
    independent = variance @ found.loadings[:, :count] ** 2 * n / (n - 1)
    edge = (1 + np.sqrt(np.count_nonzero(variance) / n)) ** 2
    return bool((found.values[:count] < np.sqrt(edge) * independent).any())


def _alignments(spectrum: np.ndarray, freedom: int, count: int) -> np.ndarray:
    """``-m(λ) / (λ m'(λ))``, for the Stieltjes transform m of the other eigenvalues of XXᵀ.

    It needs no model of the noise, and it counts the mixing of components that lie close together.
    """
    values = spectrum[:freedom] / spectrum[0]
    zeros, alignments = freedom - len(values), np.zeros(count)
    for index, value in enumerate(values[:count]):
        with np.errstate(divide="ignore", invalid="ignore"):  # a tie has no direction of its own
            ratios = value / (value - np.delete(values, index))
            alignments[index] = (zeros + ratios.sum()) / (zeros + ratios @ ratios)
    return np.nan_to_num(alignments).clip(0, 1)
