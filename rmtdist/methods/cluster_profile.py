"""What the clusters are like in the data's own terms, from one pass over the rows."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.runtime.tasks import Task, stream
from rmtdist.tiles.profiles import sums_by_label

_MARKERS = 10
_VALUES_IN_A_WAVE = 4_000_000
_ROUNDING = 1e-8


class Profile(NamedTuple):
    sums: np.ndarray
    """By cluster and column, of the values less the column's mean."""
    fingerprint: list[float]
    """Changes with any value or the order of the rows, but hardly with rounding."""


def profile(samples: Samples, labels: np.ndarray, k: int) -> Profile:
    moments, weights = samples.moments, _scattered(samples.p)
    deviation = np.sqrt(moments.variance)
    unit_free = weights / np.where(deviation > 0, deviation, np.inf)
    parts = [slice(*ends) for ends in pairwise(samples.stored_edges.tolist())]
    tasks = [
        Task(
            partial(sums_by_label, labels[rows], k, moments.mean, unit_free),
            (samples.stored(rows),),
        )
        for rows in parts
    ]
    wave = max(_VALUES_IN_A_WAVE // (k * samples.p), 1)
    blocks = stream(tasks, title="Describing the clusters", wave=wave, local=samples.stored_here)
    sums, products = np.zeros((k, samples.p)), np.empty(samples.n)
    for rows, (more, own) in zip(parts, blocks, strict=True):
        sums += more
        products[rows] = own
    mixed = (products - products.mean()) @ _scattered(samples.n) / np.sqrt(samples.n * samples.p)
    return Profile(sums, [float(mixed), float(moments.mean @ weights), float(deviation @ weights)])


def same_data(one: list[float], other: list[float]) -> bool:
    scales = 1, abs(one[1]) + one[2], one[2]
    return bool((abs(np.subtract(one, other)) <= _ROUNDING * np.array(scales)).all())


def _scattered(count: int) -> np.ndarray:
    """Irregular weights between 1 and 2, the same on every machine."""
    steps = np.arange(1, count + 1, dtype=np.uint32)
    return 1 + steps * steps * np.uint32(2654435761) / 2**32


def markers(samples: Samples, sums: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cluster's most distinctive features, and their mean there less that elsewhere.

    The difference is in standard deviations of the whole column.
    """
    deviation = np.sqrt(samples.moments.variance)
    count = min(_MARKERS, int(np.count_nonzero(deviation))) if len(sizes) > 1 else 0
    factors = 1 / sizes + 1 / np.maximum(samples.n - sizes, 1)
    effects = sums * factors[:, None] / np.where(deviation > 0, deviation, np.inf)
    weakness = np.where(deviation > 0, -abs(effects), 1)
    top = np.argpartition(weakness, max(count - 1, 0), axis=1)[:, :count]
    clusters = np.arange(len(sizes))[:, None]
    top = top[clusters, weakness[clusters, top].argsort(axis=1, kind="stable")]
    names = samples.table.get_index("feature").take(top.ravel()).to_numpy()
    return names.reshape(top.shape), effects[clusters, top]


def centres_of(embedding: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    origin = np.zeros(embedding.shape[1])
    sums, _ = sums_by_label(labels, k, origin, origin, embedding)
    return sums / np.bincount(labels, minlength=k)[:, None]
