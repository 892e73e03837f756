"""Outliers that weights cannot deal with, and that a robust covariance therefore leaves out."""

import numpy as np
from scipy.special import chdtri

from rmtdist.methods import scatter
from rmtdist.methods.covariance_rows import Moments, Rows

LEAST_ROWS_TO_JUDGE = 8
_LEAST_GROSS = 100  # times the median squared distance
_MOST_AXES = _ROWS_FOR_AN_AXIS = 10
_CONCENTRATIONS = 5
_FALSE_STRAYS = 1e-3  # the share of Gaussian rows that count as far
_HARMFUL = 0.5  # the variance that far rows add along one axis, over that of the rest
_CONSTANT = 1e-9  # a relative variance that is only rounding
_MOST_ROUNDS = 3


def leave_out_gross_rows(rows: Rows, moments: Moments) -> bool:
    """Those that alone would outweigh a whole table of typical rows."""
    distances = moments.distances
    gross = distances > max(rows.n, _LEAST_GROSS) * np.median(distances[distances > 0])
    if rows.n < LEAST_ROWS_TO_JUDGE or not distances[~gross].any():
        return False
    rows.kept &= ~gross
    return bool(gross.any())


def reweighted_without_groups(rows: Rows) -> scatter.Fit:
    """`scatter.reweighted`, less any groups of rows that lie far to one side.

    More than one row in p there stretch the estimate until their distances look ordinary. But they
    then make a leading axis, and along a few axes they can be found (as in ROBPCA).
    """
    whole = fit = scatter.reweighted(rows)
    count = min(_MOST_AXES, rows.size - 1, rows.n // _ROWS_FOR_AN_AXIS)
    if count < 1 or (rows.pinned and rows.centered):
        return whole
    before = rows.kept.copy()
    for _ in range(_MOST_ROUNDS):
        far = _harmful_rows(rows, fit, count)
        if not far.any() or rows.kept.sum() - far.sum() <= rows.n / 2:
            break
        rows.kept[rows.kept] = ~far
        fit = scatter.reweighted(rows)
    if (rows.variances(fit.scatter) < _CONSTANT * rows.variances(whole.scatter)).any():
        rows.kept, fit = before, whole  # those were the rarer values of a discrete column
    return fit


def _harmful_rows(rows: Rows, fit: scatter.Fit, count: int) -> np.ndarray:
    """Of the kept rows, those that are far along ``count`` leading axes, if they stretch one."""
    values, vectors = np.linalg.eigh(fit.scatter)
    values = scatter.toward_identity(values, fit.identity_share)
    lengths = np.sqrt(np.maximum(values[-count:], _CONSTANT * values[-1]))
    axes = vectors[:, -count:] / lengths
    scores = (rows.scores(axes)[rows.kept] - fit.center @ axes).view(float)
    weights, distances = fit.weights[rows.kept], fit.distances[rows.kept]
    # A row that is large in all the other directions too belongs to a heavy tail.
    elsewhere = distances - np.vecdot(scores, scores) * np.mean(weights * distances) / rows.size
    sizes = np.maximum(elsewhere / max(np.median(elsewhere), _CONSTANT), 1)
    n, k = scores.shape
    scores -= np.median(scores, axis=0)
    # The first start finds a tight group, and the second one that lies along a lesser axis.
    for units in 1 / lengths.repeat(k // count), np.median(abs(scores), axis=0) + _CONSTANT:
        white = _whitened_by_the_core(scores, scores / units)
        far = np.vecdot(white, white) > sizes * chdtri(k, _FALSE_STRAYS) * (1 + 4 * k / n)
        stretch = np.linalg.eigvalsh((white[far].T * weights[far]) @ white[far])[-1]
        if stretch > _HARMFUL * (weights * sizes)[~far].sum():
            return far
    return np.zeros(n, bool)


def _whitened_by_the_core(scores: np.ndarray, start: np.ndarray) -> np.ndarray:
    """By concentration steps towards the tightest half, and then by all the rows near that."""
    k, white = scores.shape[1], start
    for outside in (*[0.5] * _CONCENTRATIONS, 0.025, 0.025):
        distances = np.vecdot(white, white)
        core = scores[distances <= np.median(distances) * (chdtri(k, outside) / chdtri(k, 0.5))]
        center = core.mean(axis=0)
        core -= center
        values, vectors = np.linalg.eigh(core.T @ core / len(core))
        white = (scores - center) @ (vectors / np.sqrt(np.maximum(values, _CONSTANT)))
    return white
