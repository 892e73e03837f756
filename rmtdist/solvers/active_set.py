"""The exact minimum of a convex quadratic plus α‖w‖₁."""

import numpy as np

from rmtdist.tiles.cholesky import remove_variable, solve_transposed, solve_upper, times_sparse

RIDGE = 1e-10  # of the diagonal, so that dependent columns can be factored
_ROUNDING = 1e-11  # of α
_FEWEST_ENTERING = 16
_MOST_REMOVALS = 24  # beyond it, a new factor is cheaper


class ActiveSet:
    """Newton steps on the variables that are not 0, each stopped where one would change sign.

    The Cholesky factor of their Hessian is updated as they come and go, and kept between calls.
    A whole path then costs a few factorisations. Unlike coordinate descent, the method does not
    slow down on correlated columns.
    """

    def __init__(self, hessian: np.ndarray) -> None:
        self._hessian, self._factor = hessian, np.empty_like(hessian)
        self._members = np.empty(0, np.intp)

    def minimum(self, start: np.ndarray, gradient: np.ndarray, alpha: float) -> np.ndarray:
        """``gradient`` is the quadratic's at ``start``."""
        weights, signs, slopes = start.copy(), np.sign(start), gradient
        self._hold(start != 0)
        for _ in range(len(start) + 1):
            self._descend(weights, signs, slopes + alpha * signs)
            slopes = gradient + times_sparse(self._hessian, weights - start)
            excess = np.abs(slopes) - alpha * (1 + _ROUNDING)
            excess[self._members] = 0
            entering = np.flatnonzero(excess > 0)
            if not len(entering):
                break
            gains = excess[entering] ** 2 / self._hessian[entering, entering]
            most = max(_FEWEST_ENTERING, len(self._members) // 8)
            entering = entering[np.argsort(-gains)[:most]]
            signs[entering] = -np.sign(slopes[entering])
            self._append(entering)
        return weights

    def _descend(self, weights: np.ndarray, signs: np.ndarray, slopes: np.ndarray) -> None:
        """Move ``weights`` to the minimum among vectors with these signs, or zeros."""
        while len(members := self._members):
            step = -slopes[members]
            solve_transposed(self._factor, step[None])
            solve_upper(self._factor, step)
            now = weights[members]
            crossing = np.flatnonzero((now + step) * signs[members] < 0)
            if not len(crossing):
                weights[members] += step
                return
            lengths = -now[crossing] / step[crossing]
            length = lengths.min()
            leaving = crossing[lengths == length]
            weights[members] += length * step
            weights[members[leaving]] = 0
            slopes *= 1 - length
            self._remove(leaving)

    def _hold(self, wanted: np.ndarray) -> None:
        leaving = np.flatnonzero(~wanted[self._members])
        if len(leaving) > _MOST_REMOVALS:
            self._members = self._members[:0]
        elif len(leaving):
            self._remove(leaving)
        wanted[self._members] = False
        if wanted.any():
            self._append(np.flatnonzero(wanted))

    def _remove(self, positions: np.ndarray) -> None:
        for gone, position in enumerate(positions[::-1].tolist()):
            remove_variable(self._factor, len(self._members) - gone, position)
        self._members = np.delete(self._members, positions)

    def _append(self, entering: np.ndarray) -> None:
        old, new = len(self._members), len(self._members) + len(entering)
        coupling = self._hessian[entering[:, None], self._members]
        solve_transposed(self._factor, coupling)
        corner = self._hessian[entering[:, None], entering]
        corner.flat[:: len(entering) + 1] *= 1 + RIDGE
        if old:
            corner -= coupling @ coupling.T
        self._factor[:old, old:new] = coupling.T
        self._factor[old:new, old:new] = np.linalg.cholesky(corner).T
        self._members = np.concatenate([self._members, entering])
