"""What a summary should say about the table itself."""

from functools import partial
from typing import Any

import numpy as np

from rmtdist.data.moments import name_at
from rmtdist.data.samples import Samples
from rmtdist.tiles.rows import squared_distances

_MOST_DOMINANT_COLUMNS = 3
_COLUMNS_DOMINATE = 0.9
_ROW_DOMINATES = 0.5
_FEWEST_ROWS = 12  # among fewer, one may carry half by chance


def table_notes(samples: Samples, *, scale: bool) -> str:
    """What was dropped or filled, and any row or few columns that all but decide the answer."""
    dominance = _dominant_row(samples, scale) or (not scale and _dominant_columns(samples))
    return " ".join([*samples.table.attrs.get("notes", []), *([dominance] if dominance else [])])


def _dominant_row(samples: Samples, scale: bool) -> str:
    moments = samples.moments
    weights = np.ones(samples.p)
    if scale:
        weights = 1 / np.where(moments.variance > 0, moments.variance, np.inf)
    total = samples.n * (moments.variance @ weights)
    # No row is further out than every column's extreme, which usually saves the pass.
    if samples.n < _FEWEST_ROWS or moments.reach**2 @ weights <= _ROW_DOMINATES * total:
        return ""
    task = partial(_furthest_row, moments.mean, weights)
    found = list(samples.map_stored(task, title="Looking for an extreme row"))
    block = max(range(len(found)), key=lambda i: found[i][0])
    energy, row, column, in_column = found[block]
    if energy <= _ROW_DOMINATES * total:
        return ""
    name = name_at(samples.table, "sample", int(samples.stored_edges[block]) + row)
    cell = f", mostly in column {name_at(samples.table, 'feature', column)}"
    return (
        f"Row {name} carries {energy / total:.0%} of the variance"
        f"{cell * (in_column > energy / 2)}. If it holds a placeholder such as 9999, empty those "
        "cells and use --missing; if it is only larger, try --transform log or unit-rows."
    )


def _furthest_row(
    mean: np.ndarray, weights: np.ndarray, block: Any
) -> tuple[float, int, int, float]:
    """Its squared distance and position, then its largest term's position and size."""
    energies = squared_distances(mean, weights, block)
    row = int(energies.argmax())
    values = block[row] if isinstance(block, np.ndarray) else block[[row]].toarray()[0]
    terms = (values - mean) ** 2 * weights
    return float(energies[row]), row, int(terms.argmax()), float(terms.max())


def _dominant_columns(samples: Samples) -> str:
    variance = samples.moments.variance
    if samples.p < 3 or not variance.any():
        return ""
    shares = variance / variance.sum()
    leading = np.argsort(-shares)[: np.clip(samples.p // 4, 1, _MOST_DOMINANT_COLUMNS)]
    enough = np.flatnonzero(np.cumsum(shares[leading]) > _COLUMNS_DOMINATE)
    if not len(enough):
        return ""
    leading = leading[: enough[0] + 1]
    names = ", ".join(str(name) for name in samples.table.indexes["feature"][leading])
    return (
        f"{shares[leading].sum():.0%} of the variance is in column{'s' * (len(leading) > 1)} "
        f"{names}. If the columns' units differ, use --scale; to leave a column out, --drop."
    )
