"""What a linear reservoir's own noise does to a least-squares readout of n consecutive states.

Two matrices stand in for the noise, and each is a function of the other (Couillet, Wainrib, Sevi
and Tiomoko Ali): R across time, which is Toeplitz and banded, and P̃ across the neurons. Neither
depends on the signal or on the size of the noise.
"""

from collections.abc import Callable
from functools import partial
from math import isqrt

import numpy as np
from scipy.linalg import cho_solve_banded, cholesky_banded, eigh, inv, matmul_toeplitz

from rmtdist.errors import ConvergenceError
from rmtdist.theory.parameters import Floats

_FORGOTTEN = 1e-7  # the size of W^q at which lags are dropped
_TOLERANCE = 1e-6
_MAX_STEPS = 2000


class NoiseEquivalent:
    def __init__(self, weights: Floats, covariance: Floats, n: int) -> None:
        size = len(weights)
        self._n, self._tall = n, n > size
        self._lags = lags = _Lags(weights, covariance, n)
        self._unit = np.eye(1, lags.count)[0]
        wide = np.eye(size) * (not self._tall)

        def advance(across_time: Floats) -> Floats:
            self._factor = cholesky_banded(
                np.repeat((self._tall * self._unit + across_time)[:, None], n, axis=1), lower=True
            )
            self._first = self._solve(np.eye(1, n)[0])
            sums = self._diagonal_sums(self._first, self._first)
            self._penalty = wide + lags.combine(sums)  # the inverse of P̃
            return lags.traces(inv(self._penalty))

        start = self._unit * size / abs(n - size)  # right for an orthogonal W with n > N
        _fixed_point(advance, start)
        resolvent, x = inv(self._penalty), self._first
        sums = self._diagonal_sums(x, x)

        def spread(band: Floats) -> Floats:
            # PGP is minus the derivative of P = (aI + R)⁻¹ as R moves along G.
            moved = self._solve(self._banded(band, x))
            both = self._diagonal_sums(moved, x) + self._diagonal_sums(x, moved)
            self._spread = covariance + lags.combine(both - sums * moved[0] / x[0])
            return lags.traces(resolvent @ self._spread @ resolvent)

        self._band = _fixed_point(spread, start * n / abs(n - size))

    def errors(
        self,
        states: Floats,
        targets: Floats,
        test_states: Floats,
        test_targets: Floats,
        noise: Floats,
    ) -> Floats:
        """Training and test errors by noise variance and target, from the noise-free states."""
        n, whitened, plain = self._n, self._solve(states), self._solve(targets)
        values, vectors = eigh(states.T @ whitened / n, self._penalty)
        coordinates = vectors.T @ (whitened.T @ targets) / n
        found = np.empty((2, len(noise), targets.shape[1]))
        for index, variance in enumerate(noise):
            readout = vectors @ (coordinates / (values.clip(0) + variance)[:, None])
            dual = plain - whitened @ readout
            found[0, index] = self._tall * (targets * dual).mean(axis=0)
            found[1, index] = (
                ((test_targets - test_states @ readout) ** 2).mean(axis=0)
                + (dual * self._banded(self._band, dual)).mean(axis=0)
                + variance * (readout * (self._spread @ readout)).sum(axis=0)
            )
        return found

    def _solve(self, right: Floats) -> Floats:
        return cho_solve_banded((self._factor, True), right, check_finite=False)

    def _banded(self, band: Floats, right: Floats) -> Floats:
        return matmul_toeplitz(np.pad(band, (0, self._n - len(band))), right)

    def _diagonal_sums(self, u: Floats, v: Floats) -> Floats:
        """Those of a Toeplitz matrix's inverse, if u and v are its first column (Gohberg)."""
        lag = np.arange(self._lags.count)
        shifted = partial(np.correlate, np.pad(v, (0, lag[-1])))
        sums = (self._n - lag) * shifted(u) - 2 * shifted(np.arange(self._n) * u)
        return sums / self._first[0]


class _Lags:
    """The covariances ``S_q = W^q·S₀`` of the noise, in √count stored matrices and products."""

    def __init__(self, weights: Floats, covariance: Floats, n: int) -> None:
        self._n, self.count, power = n, 1, weights
        while self.count < n and (size := np.linalg.norm(power, 2)) > _FORGOTTEN:
            if size < 0.1:  # the norms of later powers are at most the powers of this norm
                self.count = int(np.ceil(self.count * np.log(_FORGOTTEN) / np.log(size)))
                break
            self.count, power = 2 * self.count, power @ power
        self.count = min(self.count, n)
        self._near = np.empty((isqrt(4 * self.count), *weights.shape))
        self._near[0] = covariance
        for lag in range(1, len(self._near)):
            self._near[lag] = weights @ self._near[lag - 1]
        self._leap = np.linalg.matrix_power(weights, len(self._near))

    def traces(self, symmetric: Floats) -> Floats:
        """``tr(S_q·M)/n`` for each lag."""
        found, matrix = [np.tensordot(self._near, symmetric)], symmetric
        while len(found) * len(self._near) < self.count:
            matrix = self._leap.T @ matrix
            found.append(np.tensordot(self._near, matrix))
        return np.concatenate(found)[: self.count] / self._n

    def combine(self, weights: Floats) -> Floats:
        """``Σ weights[|q|]·S_q/n`` over lags of both signs."""
        rows = np.pad(weights, (0, -self.count % len(self._near))).reshape(-1, len(self._near))
        total = np.tensordot(rows[-1], self._near, 1)
        for row in rows[-2::-1]:
            total = self._leap @ total + np.tensordot(row, self._near, 1)
        return (total + total.T - weights[0] * self._near[0]) / self._n


def _fixed_point(advance: Callable[[Floats], Floats], value: Floats) -> Floats:
    for _ in range(_MAX_STEPS):
        previous, value = value, advance(value)
        if np.abs(value - previous).max() <= _TOLERANCE * value[0]:
            return value
    raise ConvergenceError(
        "The errors could not be predicted, as there are nearly as many training steps as neurons, "
        "where the test error diverges. Train on more steps, or on fewer."
    )
