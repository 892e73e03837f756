"""A class for every sample, from the labels of a few."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import one_of
from rmtdist.data import recorded_options, split_options
from rmtdist.data.notes import table_notes
from rmtdist.data.partial_labels import open_with_known
from rmtdist.errors import InputError
from rmtdist.methods.cluster_result import sample_coordinates
from rmtdist.methods.label_job import Fit, LabelJob
from rmtdist.operators.kernel import samples_within
from rmtdist.operators.options import KernelChoice, KernelOptions, checked_kernel
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.theory.parameters import finite, single

_METHODS = "auto", "centered", "pagerank"
_RULES = {"centered": "centred", "pagerank": "by PageRank", "alpha": "by the α family"}
_LARGEST_ALPHA = 5


def semi_supervised(
    data: Any,
    known: Any,
    *,
    method: str = "auto",
    alpha: float | None = None,
    kernel: KernelChoice = "auto",
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Give every row of ``data`` a class, from the ``known`` labels of some.

    The result has ``label(sample)``, ``score(sample, class)`` and ``confidence``, and a
    ``predicted_error`` on the unlabelled rows, found by hiding labels.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    known
        A column's name, a file or an array, with -1 or a missing value for an unlabelled row. A
        Series, dict or file with ids may leave those rows out.
    method
        ``"centered"`` spreads the labels through P K P, and is the default for dense kernels.
        ``"pagerank"``, the default for ``"knn"``, corrects for unequal numbers of labels.
    alpha
        Use this member of the α family instead: 0 is the harmonic solution, -½ the normalised
        Laplacian and -1 plain PageRank. In high dimension only α near -1 works.
    kernel
        ``"auto"`` uses the nearest-neighbour graph or ``"rbf"``, whichever suits the data. Or any
        of `kernel_matrix`.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    **options
        Those of `open_samples`; with every row's true class as ``labels`` the result is scored.
        Also ``gamma``, ``neighbors``, ``scale``, ``seed`` and the others of `kernel_matrix`.
    """
    return fit_labels(data, known, method, alpha, kernel, memory, options)[0]


def fit_labels(
    data: Any,
    known: Any,
    method: str,
    alpha: float | None,
    kernel: KernelChoice,
    memory: Memory,
    options: dict[str, Any],
) -> tuple[xr.Dataset, Fit]:
    """The result, and what classifying new rows takes."""
    selection, kernel_options = split_options(options)
    rule = method = one_of("method", method, _METHODS)
    if alpha is not None:
        rule, alpha = "alpha", single("alpha", finite("alpha", alpha))
        if abs(alpha) > _LARGEST_ALPHA:
            raise InputError(f"alpha must be within ±{_LARGEST_ALPHA}; got {alpha:g}. Try -1.")
        if method != "auto":
            raise InputError(f"method={method!r} has no alpha. Leave one of them out.")
    automatic = checked_kernel(kernel, "auto") == "auto"
    asked = KernelOptions.of("rbf" if automatic else kernel, kernel_options)
    if asked.punctured:
        raise InputError("Labels need the whole kernel. Leave out keep_kernel and keep_data.")
    table, labels = open_with_known(data, known, memory=memory, **selection)
    samples = samples_within(table, memory)
    if not samples.moments.variance.any():
        raise InputError(f"All {samples.n:,} rows are the same, so no label says anything.")
    if "neighbors" not in kernel_options:  # a larger neighbourhood would join the classes up
        most = max(samples.n // len(labels.classes), 2)
        asked = replace(asked, neighbors=min(asked.neighbors, most))
    job = LabelJob(samples, labels, rule, alpha, memory)
    free = automatic and not (asked.gamma or asked.form)
    fit, reason = job.choose(asked) if free else (job.fit(asked), "")
    result = _dataset(job, fit, reason)
    parameters = {"method": method, "alpha": alpha, "kernel": kernel, "memory": memory}
    parameters = vars(fit.options) | parameters | recorded_options(selection)
    return result.assign_attrs(describe("semi_supervised", parameters)), fit


def _dataset(job: LabelJob, fit: Fit, reason: str) -> xr.Dataset:
    samples, (codes, classes), options = job.samples, job.known, fit.options
    unknown = codes < 0
    scores = np.where(unknown[:, None], fit.spread.scores, codes[:, None] == range(len(classes)))
    found, counts = scores.argmax(axis=1), np.bincount(codes[~unknown])
    error, deviation, withheld = job.held_out_error(fit)
    variables = {
        "label": ("sample", classes[found]),
        "labeled": ("sample", ~unknown),
        "score": (("sample", "class"), scores),
        "confidence": ("sample", scores.max(axis=1)),
        "n_labeled": ("class", counts),
        "class_size": ("class", np.bincount(found)),
        "predicted_error": error,
        "predicted_error_deviation": deviation,
    }
    scored = "truth" in samples.table.coords and unknown.any()
    if scored:
        truth = samples.table["truth"].values[unknown]
        named = classes[found[unknown]]
        if truth.dtype.kind not in "biuf" or classes.dtype == object:
            truth, named = truth.astype(str), named.astype(str)
        variables["error"] = float(np.mean(truth != named))
    graph = f"the graph of {options.neighbors} nearest neighbours"
    sentences = [
        f"{samples.n:,} samples of {samples.p:,} features, {counts.sum():,} of them labelled with "
        f"{len(classes)} classes. Spread the labels through "
        + (graph if options.kernel == "knn" else f"the {options.name} kernel")
        + f", {_RULES[fit.method]}"
        + (f": {reason}." if reason else "."),
        fit.unreached
        and f"No label is linked to {fit.unreached:,} samples, which follow the nearest that is.",
        table_notes(samples, scale=options.scale),
        f"No error is predicted: {withheld}."
        if withheld
        else f"Hidden labels suggest that {error:.1%} ± {deviation:.1%} of the rest are wrong.",
        scored and f"Against the true classes, {variables['error']:.1%} are wrong.",
    ]
    attrs = {
        **samples.description,
        "method": fit.method,
        "kernel": options.name,
        "kernel_reason": reason or "as asked",
        "gamma": fit.scaling.gamma,
        "form": fit.form,
        "passes": fit.spread.passes,
        "withheld": {"predicted_error": withheld} if withheld else {},
        "summary": " ".join(str(sentence) for sentence in sentences if sentence),
    }
    result = xr.Dataset(variables, sample_coordinates(samples), attrs)
    return result.assign_coords({"class": classes})
