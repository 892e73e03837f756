"""The Gaussian mixture that the kernel limits describe, and its kernel's random equivalent."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.errors import InputError
from rmtdist.theory.kernel_expansion import (
    Expansion,
    SmoothKernel,
    concentration_point,
    expand_kernel,
)
from rmtdist.theory.parameters import Floats, finite, positive, require

_ROUNDING = 1e-9


class Mixture:
    """Class a has ``sizes[a]`` rows drawn from N(``means[a]``, ``covariances[a]``).

    A covariance is a matrix, its diagonal, or one number; by default it is the identity. Kernels
    are expanded at ``tau``, by default twice the mean variance within the classes.
    """

    def __init__(
        self,
        sizes: ArrayLike,
        means: ArrayLike,
        covariances: Sequence[ArrayLike] | None = None,
        *,
        tau: float | None = None,
    ) -> None:
        self.sizes, self.means = positive("sizes", sizes), finite("means", means)
        require("sizes", self.sizes, self.sizes % 1 == 0, "whole numbers")
        k = self.sizes.size
        given = [1.0] * k if covariances is None else covariances
        listed = self.sizes.ndim == 1 and self.means.ndim == 2 and np.iterable(given)
        if not listed or {len(self.means), len(given)} != {k}:
            raise InputError("Give one size, one row of means and one covariance for each class.")
        if k < 2 or not self.means.size:
            raise InputError("A mixture needs at least two classes and one feature.")
        self.p = self.means.shape[1]
        self.covariances = [_covariance(each, self.p) for each in given]
        self.shares = self.sizes / self.sizes.sum()
        self.traces = np.array([c.sum() if c.ndim == 1 else c.trace() for c in self.covariances])
        self.tau = 2 * float(self.shares @ self.traces) / self.p if tau is None else tau

    @classmethod
    def of(cls, samples: ArrayLike, labels: ArrayLike, sizes: ArrayLike | None = None) -> Mixture:
        """The classes' own means and covariances, in sorted order, for draws of ``sizes`` rows."""
        groups = rows_by_class(samples, labels, least=2)
        return cls(
            [len(rows) for rows in groups] if sizes is None else sizes,
            [rows.mean(axis=0) for rows in groups],
            [np.atleast_2d(np.cov(rows.T)) for rows in groups],
            tau=concentration_point(samples),
        )

    @property
    def labels(self) -> np.ndarray:
        """The class of each row that `draw` returns."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes.astype(int))

    def draw(self, seed: Any = 0) -> Floats:
        """One data set, class after class. ``seed`` may be a Generator."""
        rng, rows = np.random.default_rng(seed), []
        for size, mean, root in zip(self.sizes.astype(int), self.means, self._roots, strict=True):
            noise = rng.standard_normal((size, self.p))
            rows.append(mean + (noise * root if root.ndim == 1 else noise @ root.T))
        return np.concatenate(rows)

    def expand(self, kernel: SmoothKernel) -> Expansion:
        return expand_kernel(kernel, tau=self.tau, n_features=self.p)

    @cached_property
    def products(self) -> Floats:
        """tr(CₐCᵦ) for each pair of classes."""
        flat = self.stacked.reshape(len(self.sizes), -1)
        return flat @ flat.T

    @cached_property
    def stacked(self) -> Floats:
        """The covariances as one array: of diagonals if they all are, else of matrices."""
        if all(each.ndim == 1 for each in self.covariances):
            return np.array(self.covariances)
        return np.array([np.diag(each) if each.ndim == 1 else each for each in self.covariances])

    @cached_property
    def diagonalized(self) -> tuple[Floats, Floats]:
        """Centred means and covariances, in a basis that makes these diagonal if there is one."""
        means, stacked = self.means - self.shares @ self.means, self.stacked
        if stacked.ndim == 2:
            return means, stacked
        # Unrelated weights, so that the sum repeats an eigenvalue only where each term does.
        weights = np.exp(np.arange(len(stacked)) / len(stacked))
        values, basis = np.linalg.eigh(np.tensordot(weights, stacked, 1))
        images = stacked @ basis
        diagonals = (basis * images).sum(axis=1)
        if abs(images - basis * diagonals[:, None]).max() <= _ROUNDING * values[-1]:
            return means @ basis, diagonals
        used = (values > _ROUNDING * values[-1]) | (abs(means @ basis) > _ROUNDING).any(axis=0)
        return means @ basis[:, used], basis[:, used].T @ images[:, :, used]

    @cached_property
    def _roots(self) -> list[Floats]:
        return [np.sqrt(each) if each.ndim == 1 else _root(each) for each in self.covariances]


def rows_by_class(samples: ArrayLike, labels: ArrayLike, *, least: int) -> list[Floats]:
    rows, names = finite("samples", samples), np.asarray(labels)
    if rows.ndim != 2 or names.shape != rows.shape[:1]:
        raise InputError(
            f"Give a table of samples and one label a row; got {rows.shape} and {names.shape}."
        )
    groups = [rows[names == name] for name in np.unique(names)]
    if min(map(len, groups), default=0) < least:
        raise InputError(f"Each class needs at least {least} rows. Leave out the smaller ones.")
    return groups


def random_equivalent(samples: ArrayLike, mixture: Mixture, kernel: SmoothKernel = "rbf") -> Floats:
    """K̃, within O(p^-½) of the kernel of ``samples``, a draw of ``mixture``, in operator norm.

    With G the centred rows' inner products over p, s = diag(G) - τ/2 and z = f′s + f″s²/2, it is
    ``f + z1ᵀ + 1zᵀ - 2f′G + f″ssᵀ + βI``, plus ``2f″·tr(CₐCᵦ)/p²`` between classes a and b.
    """
    rows, labels, p = finite("samples", samples), mixture.labels, mixture.p
    if rows.shape != (len(labels), p):
        raise InputError(f"A draw of this mixture has shape {len(labels), p}, not {rows.shape}.")
    f, rows = mixture.expand(kernel), rows - mixture.shares @ mixture.means
    matrix = rows @ rows.T / p
    excess = matrix.diagonal() - mixture.tau / 2
    heights = f.slope * excess + f.curvature * excess**2 / 2
    matrix *= -2 * f.slope
    matrix += f.value + heights + heights[:, None] + np.outer(f.curvature * excess, excess)
    matrix += (2 * f.curvature / p**2 * mixture.products)[np.ix_(labels, labels)]
    matrix[np.diag_indices(len(rows))] += f.shift
    return matrix


def _covariance(value: ArrayLike, p: int) -> Floats:
    array = finite("covariances", value)
    if array.shape not in ((), (p,), (p, p)):
        raise InputError(
            f"A covariance is one number, {p} of them or a {p} × {p} matrix, not {array.shape}."
        )
    variances = array.diagonal() if array.ndim == 2 else np.broadcast_to(array, p)
    if variances.min() < 0 or not variances.any():
        raise InputError("A covariance needs variances of at least 0, and not all of them 0.")
    if array.ndim == 2 and abs(array - array.T).max() > _ROUNDING * variances.max():
        raise InputError("A covariance matrix must be symmetric.")
    return array if array.ndim == 2 else variances


def _root(covariance: Floats) -> Floats:
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(covariance)
    if values[0] < -_ROUNDING * values[-1]:
        raise InputError(f"A covariance matrix cannot have the eigenvalue {values[0]:.3g}.")
    return vectors * np.sqrt(values.clip(0))
