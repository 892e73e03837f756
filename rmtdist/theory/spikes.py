"""One direction of signal in white noise: when it shows, where, and how faithfully.

With Z an n × p matrix of unit-variance noise, unit vectors u and v, and a strength w:

============== ================================== ===================================
model          matrix                             ``spike_alignment`` compares with
============== ================================== ===================================
"covariance"   XᵀX/n with X = Z(I + w·uuᵀ)^½      u
"additive"     ZᵀZ/n + w·uuᵀ                      u
"gram"         Z(I + w·uuᵀ)Zᵀ/n                   Zu/‖Zu‖
"signal"       XᵀX/n with X = Z + √(n·w)·vuᵀ      u (for v: ``spike_sample_alignment``)
"wigner"       W + w·uuᵀ, W a semicircle on ±2    u
============== ================================== ===================================

``ratio`` is ``c = p/n``; the Wigner matrix takes none. Distinct spikes act independently.
"""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.parameters import Floats, finite, positive, require

Model = Literal["covariance", "additive", "gram", "signal", "wigner"]


class _Shape(NamedTuple):
    """In every model an outlier lies at ``center + s + c/s``, with ``s = w - offset``."""

    c: Floats
    center: Floats
    offset: Floats
    weakest: float  # the least strength that the model allows


def spike_threshold(
    *, ratio: ArrayLike | None = None, model: Model = "covariance", below: bool = False
) -> Floats:
    """The strength above which an eigenvalue leaves the top of the bulk.

    With ``below=True``, the strength under which one leaves the bottom, or NaN if none can.
    """
    c, _, offset, weakest = _shape(ratio, model)
    threshold = offset + (-1 if below else 1) * np.sqrt(c)
    return np.where(threshold > weakest, threshold, np.nan)[()]


def spike_location(
    strength: ArrayLike, *, ratio: ArrayLike | None = None, model: Model = "covariance"
) -> Floats:
    """The limit of the spike's eigenvalue: ``(1 + w)(1 + c/w)`` in the covariance model.

    A spike too weak to separate gives the bulk's edge: the lower one if it is negative.
    """
    shape = _shape(ratio, model)
    s, _ = _pull(strength, shape, model)
    return shape.center + s + shape.c / s


def spike_alignment(
    strength: ArrayLike, *, ratio: ArrayLike | None = None, model: Model = "covariance"
) -> Floats:
    """Squared cosine between the spike's direction and its eigenvector; 0 inside the bulk.

    In the covariance model it is ``(1 - c/w²)/(1 + c/w)``.
    """
    shape = _shape(ratio, model)
    s, separates = _pull(strength, shape, model)
    divisor = 1 + shape.c / s if model in ("covariance", "signal") else 1
    return np.divide(1 - shape.c / s / s, divisor, out=np.zeros_like(s), where=separates)[()]


def spike_sample_alignment(strength: ArrayLike, *, ratio: ArrayLike) -> Floats:
    """Squared cosine between v and the top left singular vector, in the signal model.

    It is ``(1 - c/w²)/(1 + 1/w)``: how well the first principal component recovers two classes.
    """
    shape = _shape(ratio, "signal")
    s, separates = _pull(strength, shape, "signal")
    return np.where(separates, (1 - shape.c / s / s) / (1 + 1 / s), 0.0)[()]


def spike_strength(
    eigenvalue: ArrayLike, *, ratio: ArrayLike | None = None, model: Model = "covariance"
) -> Floats:
    """The strength that puts an outlier at ``eigenvalue``: the inverse of ``spike_location``.

    It is 0 inside the bulk, and NaN where the model has no outlier. The slope is infinite at the
    edge, so invert only eigenvalues that ``top_eigenvalue_pvalue`` tells from noise.
    """
    c, center, offset, weakest = _shape(ratio, model)
    distance = finite("eigenvalue", eigenvalue) - center
    excess = np.maximum(np.abs(distance) - 2 * np.sqrt(c), 0)
    root = np.sqrt(excess) * np.sqrt(excess + 4 * np.sqrt(c))
    strength = np.where(excess > 0, offset + (distance + np.sign(distance) * root) / 2, 0.0)
    return np.where(strength >= weakest, strength, np.nan)[()]


def _shape(ratio: ArrayLike | None, model: Model) -> _Shape:
    if model not in get_args(Model):
        raise InputError(f"Unknown model {model!r}. Choose from {', '.join(get_args(Model))}.")
    if model == "wigner":
        if ratio is not None:
            raise InputError("A Wigner matrix is square and has no ratio. Leave ratio out.")
        return _Shape(np.ones(()), np.zeros(()), np.zeros(()), -np.inf)
    if ratio is None:
        raise InputError(f"The {model} model needs ratio=p/n, features over samples.")
    c = positive("ratio", ratio)
    if model == "additive":
        return _Shape(c, 1 + c, c, -np.inf)
    return _Shape(c, 1 + c, np.zeros_like(c), 0.0 if model == "signal" else -1.0)


def _pull(strength: ArrayLike, shape: _Shape, model: Model) -> tuple[Floats, np.ndarray]:
    """``s``, held at the edge's ``±√c`` while the spike is hidden, and whether it separates."""
    w = finite("strength", strength)
    require("strength", w, w >= shape.weakest, f"at least {shape.weakest:g} in the {model} model")
    s, edge = w - shape.offset, np.sqrt(shape.c)
    separates = (np.abs(s) > edge) & (w != 0)
    return np.where(separates, s, np.where(w < 0, -edge, edge)), separates
