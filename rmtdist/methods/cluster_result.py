"""A solved clustering as a dataset, and in words."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.cluster_count import Count
from rmtdist.methods.cluster_job import Found, Job
from rmtdist.methods.cluster_prediction import NOTHING_TO_PREDICT, predict
from rmtdist.methods.cluster_profile import centres_of, markers, profile
from rmtdist.methods.scoring import describe_scores, scores
from rmtdist.solvers import Eigenpairs
from rmtdist.tiles.profiles import nearest_centres

_GAP_OF_A_TIE = 1e-9


def cluster_dataset(job: Job, found: Found | None, reason: str, count: Count | None) -> xr.Dataset:
    """``found`` is None for one cluster, and ``count`` if k was given."""
    samples, options, k = job.samples, job.options, job.k
    labels = job.labels(found, count) if found else np.zeros(samples.n, np.intp)
    sizes = np.bincount(labels)
    if len(sizes) < k:
        raise InputError(
            f"Only {len(sizes)} of these rows differ under the {options.name} kernel, so there "
            f"cannot be {k} clusters. Lower k."
        )
    if found:
        pairs, embedding = found.embedding.pairs, found.embedding.coordinates
        prediction = predict(samples, options, found.scaling, job.normalize, pairs, sizes)
    else:
        embedding, prediction = np.empty((samples.n, 0)), NOTHING_TO_PREDICT
        pairs = Eigenpairs(np.empty(0), embedding, np.empty(0), 0, np.nan)
    evidence, estimate = count.describe(labels) if count else ({}, "")
    scored = scores_of(samples, labels)
    sums, fingerprint = profile(samples, labels, k)
    names, effects = markers(samples, sums, sizes)
    spread = f"{sizes.min():,}" + f" to {sizes.max():,}" * int(sizes.min() < sizes.max())
    sentences = [
        f"{samples.n:,} samples of {samples.p:,} features, in "
        + (f"{k} clusters of {spread}." if found else "one cluster."),
        estimate,
        found and _method_sentences(job, found, reason),
        table_notes(samples, scale=options.scale),
        prediction.sentence,
        scored and describe_scores(scored),
    ]
    variables = {
        "label": ("sample", labels),
        "confidence": ("sample", nearest_centres(embedding, centres_of(embedding, labels, k))[1]),
        "cluster_size": ("cluster", sizes),
        "marker": (("cluster", "rank"), names),
        "marker_effect": (("cluster", "rank"), effects),
        "eigenvalue": ("component", pairs.values),
        "residual": ("component", pairs.residuals),
        "eigenvector": (("sample", "component"), pairs.vectors),
        "embedding": (("sample", "component"), embedding),
        "next_eigenvalue": pairs.next_value,
    }
    attrs = {
        **samples.description,
        "fingerprint": fingerprint,
        "k": k,
        "k_reason": count.reason if count else "as asked",
        "kernel": options.name if found else None,
        "kernel_reason": reason,
        "gamma": found and found.scaling.gamma,
        "normalize": found and job.normalize,
        "form": found and found.plan.form,
        "dtype": found and found.dtype.name,
        "passes": pairs.passes,
        "withheld": prediction.withheld,
        "summary": " ".join(str(sentence) for sentence in sentences if sentence),
    }
    if found and found.accuracy:
        variables["estimated_accuracy"] = found.accuracy.estimate
        variables["evaluated_share"] = found.accuracy.share
    if found and found.recall is not None:
        variables["recall"] = found.recall
    variables |= prediction.variables | evidence | scored
    return xr.Dataset(variables, sample_coordinates(samples), attrs)


def scores_of(samples: Samples, labels: np.ndarray) -> dict[str, float]:
    table = samples.table
    return scores(labels, table["truth"].values) if "truth" in table.coords else {}


def sample_coordinates(samples: Samples) -> Any:
    return samples.table.coords.to_dataset().drop_dims("feature", errors="ignore").coords


def _method_sentences(job: Job, found: Found, reason: str) -> str:
    options, gamma = job.options, found.scaling.gamma
    graph = f"the graph of {options.neighbors} nearest neighbours"
    text = f"Used {graph if options.kernel == 'knn' else f'the {options.name} kernel'}"
    text += f" with gamma {gamma:.3g}" if gamma else ""
    text += f": {reason}." if job.automatic else "."
    if found.accuracy:
        text += f" {found.accuracy.sentence}"
    if found.recall is not None:
        text += f" The graph is approximate: it has {found.recall:.0%} of the true neighbours."
    if found.embedding.gap < _GAP_OF_A_TIE:
        text += f" Eigenvalues {job.k - 1} and {job.k} are equal, so other clusterings are as good."
    return text
