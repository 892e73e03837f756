"""Labels for new rows from a finished clustering, with nothing fitted again."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.data import open_like
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.arguments import earlier_result
from rmtdist.methods.cluster_count import holding
from rmtdist.methods.cluster_profile import centres_of, profile, same_data
from rmtdist.methods.cluster_result import sample_coordinates, scores_of
from rmtdist.methods.extension import Extension
from rmtdist.methods.scoring import describe_scores
from rmtdist.operators.kernel import samples_within, tile_kernel
from rmtdist.operators.options import KernelChoice, KernelOptions
from rmtdist.operators.scaling import scaling_for
from rmtdist.results import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.storage import Place, locate
from rmtdist.theory.kernel_expansion import QuadraticKernel
from rmtdist.tiles.profiles import nearest_centres, row_hashes

_NEW_ROW_OPTIONS = "variable", "labels", "classes", "limit", "index", "missing"
_ANCHORS = 500
_VALUES_IN_THE_ANCHORS = 2_000_000
_NEGLIGIBLE = 1e-7
_SHAPE_DIAGONAL = 4
_LEAST_GRAPH_EIGENVALUE = 0.5


def assign(
    result: xr.Dataset | Place,
    data: Any = None,
    new: Any = None,
    *,
    kernel: KernelChoice | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Give each row of ``new`` the ``label`` of one of ``result``'s clusters, and a ``confidence``.

    New rows are shaped and scaled as the training rows were. One that equals a training row gets
    its label, and one that the kernel cannot place gets -1.

    Parameters
    ----------
    result
        What `cluster` returned, or the path where that is stored.
    data
        The training data. ``assign(result, new)`` reads them from the file that the result names.
    kernel
        The function that `cluster` was given, if any, since a result cannot hold one.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    **options
        ``variable``, ``labels``, ``classes``, ``limit``, ``index`` and ``missing``, for ``new``.
    """
    if new is None:
        data, new = None, data
    if new is None:
        raise InputError("Give the new rows: assign(result, data, new), or assign(result, new).")
    for name in options.keys() - _NEW_ROW_OPTIONS:
        raise InputError(
            f"assign has no option {name!r}: new rows are shaped as the result's were. It takes "
            f"{', '.join(_NEW_ROW_OPTIONS)}, kernel and memory."
        )
    result = _clustering(result)
    fitted = _fitted_options(result, kernel)
    rows = samples_within(open_like(new, result.attrs["shaping"], **options), memory)
    rows.refuse_missing()
    samples = _training_rows(result, data, memory)
    k, known = result.sizes["cluster"], result["embedding"].values
    twins = equal_rows(samples, rows)
    embedding, fresh = known[twins], twins < 0
    if k > 1 and fresh.any():
        embedding[fresh] = _embedded(result, samples, rows, fitted, memory)[fresh]
    labels, confidence = nearest_centres(embedding, centres_of(known, result["label"].values, k))
    labels[~fresh] = result["label"].values[twins[~fresh]]
    scored, lost = scores_of(rows, labels), int((labels < 0).sum())
    sentences = [
        f"{rows.n:,} new sample{'s' * (rows.n > 1)}, given to the {k} cluster{'s' * (k > 1)} of "
        f"{samples.n:,} earlier ones.",
        not fresh.all() and f"{(~fresh).sum():,} of them equal an earlier row, and have its label.",
        lost and f"The kernel cannot place {lost:,}, too far from the rest: their label is -1.",
        scored and describe_scores(scored),
    ]
    variables = {
        "label": ("sample", labels),
        "confidence": ("sample", confidence),
        "cluster_size": ("cluster", np.bincount(labels[labels >= 0], minlength=k)),
        "embedding": (("sample", "component"), embedding),
        "eigenvalue": result["eigenvalue"].variable,
    }
    asked = {name: options.get(name) for name in _NEW_ROW_OPTIONS if name != "labels"}
    attrs = describe("assign", asked | {"memory": memory}) | {
        **rows.description,
        "training_source": result.attrs["source"],
        "kernel": result.attrs["kernel"],
        "summary": " ".join(str(sentence) for sentence in sentences if sentence),
    }
    return xr.Dataset(variables | scored, sample_coordinates(rows), attrs)


def _clustering(result: Any) -> xr.Dataset:
    result = earlier_result(result, "cluster")
    if "fingerprint" not in result.attrs or result.sizes["sample"] != result.attrs["n_samples"]:
        raise InputError("This result lacks part of what cluster returns. Run cluster again.")
    return result


def _fitted_options(result: xr.Dataset, kernel: KernelChoice | None) -> KernelOptions:
    used = result.attrs["kernel"]
    if used == "custom" and not callable(kernel):
        raise InputError("These clusters came from a kernel function. Pass it again as kernel=.")
    if used not in ("custom", None) and kernel is not None:
        raise InputError(f"These clusters came from the {used} kernel. Leave kernel out.")
    names = {field.name for field in fields(KernelOptions)}  # a stored result may lack newer ones
    recorded = {name: value for name, value in result.attrs["parameters"].items() if name in names}
    chosen = {"kernel": kernel or used or "rbf", "gamma": result.attrs["gamma"], "form": None}
    return KernelOptions(**recorded | chosen | {"dtype": result.attrs["dtype"]})


def _training_rows(result: xr.Dataset, data: Any, memory: Memory) -> Samples:
    attrs = result.attrs
    if data is None:
        data = attrs["source"]
        if not data or not locate(data).exists():
            cause = f"came from {data}, which is not there" if data else "were not a file"
            raise InputError(
                f"The training data {cause}. Give them: assign(result, data, new), or --data."
            )
    opening = {name: attrs["parameters"].get(name) for name in ("variable", "index", "missing")}
    table = open_like(data, attrs["shaping"], **{n: v for n, v in opening.items() if v is not None})
    ids, wanted = table.get_index("sample"), result.get_index("sample")
    if len(ids) != len(wanted):  # classes or limit chose among them
        found = ids.get_indexer(wanted) if ids.is_unique else np.array([-1])
        table = table.isel(sample=found if (found >= 0).all() else slice(len(wanted)))
    samples = samples_within(table, memory)
    cause = f"they have {len(ids):,} rows, and it has {len(wanted):,}"
    if samples.n == len(wanted):
        if same_data(
            attrs["fingerprint"], profile(samples, np.zeros(samples.n, int), 1).fingerprint
        ):
            return samples
        cause = "their values, or the order of their rows, differ"
    raise InputError(
        f"The training data do not match the result: {cause}. Give the data that were clustered, "
        "or run cluster again."
    )


def equal_rows(samples: Samples, new: Samples) -> np.ndarray:
    """For each new row, the first training row with the same values, or -1."""
    old, asked = (
        np.concatenate(list(each.map_rows(row_hashes, title="Reading the data")))
        for each in (samples, new)
    )
    distinct, first = np.unique(old, return_index=True)
    found = pd.Index(distinct).get_indexer(pd.Index(asked))
    return np.where(found < 0, -1, first[found])


def _flat_diagonal(options: KernelOptions) -> float:
    """Most of a flat kernel's eigenvalue is each row's entry with itself, which new rows lack."""
    if not options.flat:
        return 0
    return options.kernel.shift if isinstance(options.kernel, QuadraticKernel) else _SHAPE_DIAGONAL


def _embedded(
    result: xr.Dataset, samples: Samples, new: Samples, fitted: KernelOptions, memory: Memory
) -> np.ndarray:
    """Nyström's extension: each eigenvector's equation, read as a formula for one more row."""
    known, values = result["embedding"].values, result["eigenvalue"].values
    by_degree = result.attrs["normalize"] == "degree"
    whole = replace(fitted, keep_kernel=1.0, keep_data=1.0)
    scaling = scaling_for(samples, whole, center=not (whole.kernel == "linear" and by_degree))
    extension = Extension(samples, scaling.preparation, Budget.of(memory))
    if whole.kernel == "knn":
        nearest = extension.neighbors(new, whole.neighbors - 1)
        mean = sum(known[column] for column in nearest.T) / nearest.shape[1]
        return mean / values.clip(_LEAST_GRAPH_EIGENVALUE) if by_degree else mean

    def product(rows: Samples, weights: np.ndarray) -> np.ndarray:
        sizes = abs(weights).max(axis=0).clip(1e-300)  # float32 must hold them
        if whole.kernel == "linear":
            return extension.linear_product(rows, weights / sizes) * sizes
        return extension.kernel_product(rows, tile_kernel(whole), weights / sizes) * sizes

    measurable = abs(values) > _NEGLIGIBLE * max(values[0], by_degree)
    weights = known / np.where(measurable, values, np.inf)
    with_degrees = np.column_stack([weights, np.ones(samples.n)])
    own: Any = _flat_diagonal(whole)
    if by_degree:
        sums = product(new, with_degrees)
        degrees = sums[:, -1:] + own * (1 - 1 / np.where(measurable, values, 1))
        return sums[:, :-1] / np.where(degrees > 0, degrees, np.nan)
    # Centring the kernel shifts every row alike. Some training rows show by how much.
    count = min(samples.n, _ANCHORS, max(_VALUES_IN_THE_ANCHORS // samples.p, 20))
    chosen = np.sort(np.random.default_rng(0).choice(samples.n, count, replace=False))
    anchors, target = holding(samples, samples.read(chosen)), known[chosen]
    seen, gain = product(anchors, weights), np.ones(len(values))
    if whole.flat or (fitted.punctured and whole.kernel == "linear"):
        if not whole.flat:  # this kernel was masked without rescaling, and had no diagonal
            own = scaling.preparation.squared_norms(anchors.values)[:, None]
        seen -= own * weights[chosen]
        centred = target - target.mean(axis=0)
        together = (centred * seen).sum(axis=0)
        np.divide((centred**2).sum(axis=0), together, out=gain, where=together > 0)
    sums = product(new, with_degrees)
    if whole.kernel == "rbf":  # all rows out of its reach would land on one point
        sums[sums[:, -1] < _NEGLIGIBLE] = np.nan
    return (sums[:, :-1] - seen.mean(axis=0)) * gain + target.mean(axis=0)
