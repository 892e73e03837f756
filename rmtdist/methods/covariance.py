"""A covariance matrix that can be trusted with few samples, heavy tails and outliers."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rmtdist.checks import one_of, positive_number, refuse_unknown_options
from rmtdist.data import open_samples, recorded_options
from rmtdist.errors import InputError
from rmtdist.methods import covariance_estimates as estimates
from rmtdist.methods.covariance_rows import Moments, Rows
from rmtdist.methods.covariance_table import Table
from rmtdist.methods.scatter import HISTORY, TOL
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.plan import Plan
from rmtdist.theory.shrinkage import nonlinear_shrinkage, spiked_shrinkage

_LIGHT = 0.2  # of the median weight
_WELL_CONDITIONED = 1e-4


class _Method(NamedTuple):
    usual_passes: int
    own_units: bool
    """Whether it may work with each column in its own units."""
    options: tuple[str, ...] = ()

    @property
    def to_convergence(self) -> bool:
        return "tol" in self.options


METHODS = {
    "auto": _Method(5, True),
    "sample": _Method(1, False),
    "spiked": _Method(1, False),
    "nonlinear": _Method(1, False),
    "robust": _Method(5, True),
    "maronna": _Method(10, True, ("alpha", "tol")),
    "tyler": _Method(10, True, ("tol",)),
    "regularized-tyler": _Method(12, False, ("shrinkage", "tol")),
}


def covariance(
    data: Any,
    method: str = "auto",
    *,
    center: bool = True,
    scale: bool = False,
    shrinkage: float | None = None,
    alpha: float | None = None,
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Estimate the covariance of the columns, for any ratio of columns to rows.

    The result has ``covariance(feature, other_feature)``, its ``eigenvalue`` beside the
    ``sample_eigenvalue`` of the sample covariance, the ``location``, and each sample's ``weight``,
    whose median is 1. ``attrs["method"]`` is the method that was used.

    Parameters
    ----------
    data
        Anything that `open_samples` takes. Arrays, data frames and local .npy files may be
        complex, and the estimate is then of ``E[xxᴴ]``.
    method
        ``"auto"`` leaves out gross rows, weights the rest if the tails are heavy, and shrinks the
        eigenvalues. ``"robust"`` always weights them, and describes the typical rows and not the
        tails. ``"sample"``, ``"spiked"``, ``"nonlinear"``, ``"maronna"``, ``"tyler"`` and
        ``"regularized-tyler"`` are the estimators of those names.
    center
        False if the mean is known to be zero.
    scale
        First give each column unit variance.
    shrinkage
        ρ of ``"regularized-tyler"``. By default, the estimate of the one of least Frobenius loss.
    alpha
        Of ``"maronna"``, whose weight at the squared distance q is ``(1 + α)/(α + q)``.
    tol
        The relative residual at which Maronna's and Tyler's iterations stop. Under the default
        of 10⁻⁵, their passes are in float64.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    **options
        Those of `open_samples`.
    """
    own = {"shrinkage": shrinkage, "alpha": alpha, "tol": tol}
    refuse_unknown_options(options, covariance, open_samples)
    method = _checked(method, own)
    table = Table(data, memory, scale=scale, **options)
    rows = Rows(table, center=center, own_units=METHODS[method].own_units, history=_history(method))
    moments, before = _sample_spectrum(rows, rough=METHODS[method].to_convergence)
    rows.settle_ties(moments.distances, leave_out=METHODS[method].to_convergence)
    estimate = _estimate(method, rows, moments, shrinkage, alpha, tol or TOL)
    weights = estimate.weights / np.median(estimate.weights[rows.kept])
    variables = {
        "covariance": (("feature", "other_feature"), estimate.covariance),
        "eigenvalue": ("component", estimate.eigenvalues),
        "sample_eigenvalue": ("component", before),
        "location": ("feature", rows.location(estimate.center)),
        "weight": ("sample", weights),
    }
    asked = {"method": method, "center": center, "scale": scale, **own, "memory": memory}
    attrs = describe("covariance", asked | recorded_options(options)) | {
        **table.description,
        "method": estimate.method,
        "passes": rows.design.passes,
        "summary": _summary(rows, estimate, before, weights),
    }
    coords = table.coords.assign(other_feature=table.features.rename("other_feature"))
    return xr.Dataset(variables | estimate.figures, coords, attrs)


def plan_covariance(data: Any, method: str = "auto", **options: Any) -> Plan:
    """What `covariance` would do and need with these arguments."""
    refuse_unknown_options(options, covariance, open_samples)
    own = {name: options.pop(name, None) for name in covariance.__kwdefaults__ or ()}
    method = _checked(method, {name: own[name] for name in ("shrinkage", "alpha", "tol")})
    table = Table(data, own["memory"], **options)
    return table.plan(history=_history(method), passes=METHODS[method].usual_passes)


def _checked(method: str, options: dict[str, float | None]) -> str:
    method = one_of("method", method, METHODS)
    for name, value in options.items():
        if value is not None and name not in METHODS[method].options:
            takers = ", ".join(key for key, each in METHODS.items() if name in each.options)
            raise InputError(f"The method {method} takes no {name}. It is for: {takers}.")
        if value is not None:
            positive_number(name, value, most=np.inf if name == "alpha" else 1)
    return method


def _history(method: str) -> int:
    return HISTORY if METHODS[method].usual_passes > 1 else 0


def _sample_spectrum(rows: Rows, *, rough: bool) -> tuple[Moments, np.ndarray]:
    """``rough`` allows float32, if that leaves three digits of the smallest eigenvalue."""
    single = rough and rows.fits_float32 and rows.n > rows.p
    moments = rows.moments(single=single)
    values = rows.eigenvalues(moments.scatter)
    if single and values[rows.p - 1] < _WELL_CONDITIONED * values[0]:
        return _sample_spectrum(rows, rough=False)
    return moments, values


def _estimate(
    method: str,
    rows: Rows,
    moments: Moments,
    shrinkage: float | None,
    alpha: float | None,
    tol: float,
) -> estimates.Estimate:
    match method:
        case "auto":
            return estimates.automatic(rows, moments)
        case "sample":
            return estimates.sample(rows, moments)
        case "spiked" | "nonlinear":
            rule = spiked_shrinkage if method == "spiked" else nonlinear_shrinkage
            return estimates.shrunk(rows, moments, rule, method)
        case "robust":
            return estimates.robust(rows, moments)
        case "maronna":
            return estimates.maronna(rows, alpha, tol)
        case "tyler":
            return estimates.tyler(rows, tol)
    return estimates.regularized_tyler(rows, shrinkage, tol)


def _summary(
    rows: Rows, estimate: estimates.Estimate, before: np.ndarray, weights: np.ndarray
) -> str:
    table, last = rows.table, rows.p - 1
    constant = f" ({table.p - rows.p:,} constant)" * (rows.p < table.p)
    sentences = [f"{table.n:,} samples of {table.p:,} features{constant}.", estimate.words]
    if estimate.method != "sample":
        after, lowest = estimate.eigenvalues, before[last] * (rows.n - rows.centered > last)
        sentences.append(
            f"The estimate's eigenvalues run from {after[last]:.3g} to {after[0]:.3g}, and the "
            f"sample's from {lowest:.3g} to {before[0]:.3g}."
        )
    light = f"a weight under {_LIGHT}"
    for chosen, one, several in (
        (~rows.kept, "row is left out", "rows are left out"),
        (rows.kept & (weights < _LIGHT), f"row has {light}", f"rows have {light}"),
    ):
        if len(places := np.flatnonzero(chosen)):
            names = rows.names(places[np.argsort(weights[places], kind="stable")])
            subject = f"1 {one}" if len(places) == 1 else f"{len(places):,} {several}"
            sentences.append(f"{subject}: {names}.")
    return " ".join(sentences)
