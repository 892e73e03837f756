"""The directions from which signals reach an array of sensors: MUSIC and its corrections."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from rmtdist.checks import one_of, whole_number
from rmtdist.errors import InputError
from rmtdist.methods import scatter
from rmtdist.methods.covariance_rows import Rows
from rmtdist.methods.covariance_table import Table
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Memory
from rmtdist.theory.parameters import finite
from rmtdist.theory.robust import source_estimates
from rmtdist.theory.shrinkage import fit_spikes
from rmtdist.theory.tracy_widom import top_eigenvalue_scaling

METHODS = ("robust-g-music", "g-music", "music")
_LOOKS_PER_SENSOR = 32
_LOOKS_AT_ONCE = 256
_CLEAR = 2.0  # Tracy-Widom units above the edge; nearer, the gains blow up


def line_array(angles: ArrayLike, sensors: int) -> np.ndarray:
    """The response ``exp(iπj·sin θ)/√p`` of p sensors half a wavelength apart, a row an angle."""
    angles, sensors = finite("angles", angles), whole_number("sensors", sensors)
    phases = np.pi * np.multiply.outer(np.sin(angles), np.arange(sensors))
    return np.exp(1j * phases) / np.sqrt(sensors)


def find_directions(
    data: Any,
    k: int | None = None,
    *,
    method: str = "robust-g-music",
    angles: ArrayLike | None = None,
    steering: Callable[[np.ndarray], np.ndarray] | None = None,
    memory: Memory = None,
) -> xr.Dataset:
    """The directions of up to ``k`` sources in white noise, from snapshots of mean zero in rows.

    ``projection(angle)`` estimates the share of each angle's steering vector that lies in the
    signal's space, which is 1 at a source. ``direction(source)`` holds its highest peaks, refined
    between the angles. ``power(component)`` estimates the eigenvalues of the signal's covariance.
    Components that the noise hides are not counted, so there may be fewer than ``k``.

    Parameters
    ----------
    method
        ``"music"`` takes the sample covariance's eigenvectors as they are. ``"g-music"`` corrects
        for the few samples (Mestre). ``"robust-g-music"`` does that on Maronna's estimator, for
        noise that comes in bursts (Couillet), and needs more rows than sensors.
    angles
        Where to look, in increasing order. By default from -π/2 to π/2.
    steering
        From an array of angles to the sensors' responses, a row each. By default `line_array`.
    """
    if not (steering is None or callable(steering)):
        raise InputError("steering must be a function from angles to responses, as line_array is.")
    method, table = one_of("method", method, METHODS), Table(data, memory)
    if k is not None and whole_number("k", k) >= min(table.n, table.p):
        raise InputError(f"{k} sources need more than {k} sensors and snapshots. Lower k.")
    if method == METHODS[0] and table.n <= table.p:
        raise InputError(
            f"robust-g-music needs more snapshots than sensors, and there are {table.n:,} rows of "
            f"{table.p:,}. Snapshots go in rows; if they are, use the method g-music."
        )
    looks = _checked_angles(angles, table.p)
    rows = Rows(table, center=False, own_units=False, history=scatter.HISTORY)
    rows.refuse_constant_columns("Every sensor must have noise")
    vectors, powers, gains, edge = _signal_space(rows, k, method)
    respond = steering or partial(line_array, sensors=table.p)
    parts = np.array_split(looks, -(-len(looks) // _LOOKS_AT_ONCE))
    projection = np.concatenate([_projection(respond(part), vectors, gains) for part in parts])
    found = _peaks(looks, projection, len(gains))
    variables = {
        "direction": ("source", found),
        "projection": ("angle", projection),
        "power": ("component", powers),
        "noise_edge": edge,
    }
    where = ", ".join(f"{angle:.4g}" for angle in found)
    summary = f"{len(found)} source{'s' * (len(found) > 1)}, at {where}."
    attrs = describe("directions", {"k": k, "method": method, "steering": steering}) | {
        **table.description,
        "summary": f"{table.n:,} snapshots of {table.p:,} sensors. "
        + (summary if len(found) else "No source stands out of the noise."),
    }
    return xr.Dataset(variables, {"angle": looks}, attrs)


def _checked_angles(angles: ArrayLike | None, sensors: int) -> np.ndarray:
    if angles is None:
        return np.linspace(-np.pi / 2, np.pi / 2, _LOOKS_PER_SENSOR * sensors + 1)
    looks = np.atleast_1d(angles)
    real = looks.dtype.kind in "iuf" and looks.ndim == 1 and looks.size
    if not (real and np.isfinite(looks).all() and (np.diff(looks) > 0).all()):
        raise InputError("angles must be a list of numbers in increasing order.")
    return looks.astype(float)


def _signal_space(
    rows: Rows, k: int | None, method: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """The eigenvectors that count, their powers and gains, and the edge of the noise."""
    moments = rows.moments()
    rows.settle_ties(moments.distances, leave_out=True)
    n, p = rows.freedom, rows.p
    if method == "robust-g-music":
        fit, model = scatter.maronna(rows)
        values, vectors = rows.eigenpairs(fit.scatter)
        noise = model.left_out(fit.distances[rows.kept]) / np.mean(1 / values)
        weights, most = fit.weights[rows.kept], k or p // 2
    else:
        values, vectors = rows.eigenpairs(moments.scatter * (rows.n / n))
        most = k or len(fit_spikes(values, n_samples=n).strengths)
        noise, weights = max(values[most:].mean(), np.finfo(float).eps * values[0]), np.ones(1)
    top = values[:most][values[:most] > 0]
    edge, powers, gains = source_estimates(top, ratio=p / n, noise=noise, weights=weights)
    if method == "music":
        return vectors[:, : len(top)], powers, np.ones(len(top)), edge
    center, spread = top_eigenvalue_scaling(n, p)
    count = np.count_nonzero(top > edge * (1 + _CLEAR * spread / center))
    return vectors[:, :count], powers[:count], gains[:count], edge


def _projection(responses: np.ndarray, vectors: np.ndarray, gains: np.ndarray) -> np.ndarray:
    if np.shape(responses)[1:] != (len(vectors),):
        raise InputError(
            f"steering must return a row of {len(vectors):,} responses for each angle, but its "
            f"result has shape {np.shape(responses)}."
        )
    return abs(responses @ vectors) ** 2 @ gains / np.vecdot(responses, responses).real


def _peaks(angles: np.ndarray, heights: np.ndarray, count: int) -> np.ndarray:
    """The highest inner maxima, in order of angle, each at the top of a parabola through three."""
    inner = 1 + np.flatnonzero((heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:]))
    at = np.sort(inner[np.argsort(-heights[inner])[:count]])
    slopes, middles = np.diff(heights) / np.diff(angles), (angles[1:] + angles[:-1]) / 2
    share = slopes[at - 1] / (slopes[at - 1] - slopes[at])
    return middles[at - 1] + share * (middles[at] - middles[at - 1])
