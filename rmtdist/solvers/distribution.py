"""A distribution of eigenvalues, from all of them or from the Ritz values of a few probes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rmtdist.solvers.quadrature import Recurrences, Rule

_ATOM_OVER_ITS_NEIGHBOURS = 3
_POINTS_BETWEEN_NODES = 8
_NEGLIGIBLE_MASS = 1e-9
_MISPLACED = 0.08  # of the roughness, as measured at an edge where the density is infinite


@dataclass(frozen=True)
class Distribution:
    """Point masses, and a smooth part that is linear between ``levels``."""

    atoms: Rule
    levels: np.ndarray
    cumulative: np.ndarray
    roughness: Rule | None = None
    """The size of the fourth difference of the masses at the smooth part's nodes."""

    @classmethod
    def of_all(cls, values: np.ndarray) -> Distribution:
        atoms = Rule(np.sort(values), np.full(len(values), 1 / len(values)))
        return cls(atoms, atoms.nodes[:1], np.zeros(1))

    @classmethod
    def of_probes(cls, rule: Rule, converged: np.ndarray, probes: int) -> Distribution:
        """Converged nodes are eigenvalues. Each of the others stands for a stretch of them."""
        nodes, weights = rule
        if weights[~converged].sum() < _NEGLIGIBLE_MASS:
            return cls(Rule(nodes[converged], weights[converged]), nodes[:1], np.zeros(1))
        centres, masses = _merged(Rule(nodes[~converged], weights[~converged]), probes)
        # A repeated eigenvalue inside the bulk shows as one node far heavier than those beside it.
        padded = np.pad(masses, 1)
        beside = np.maximum(padded[:-2], padded[2:])
        excess = np.where(masses > _ATOM_OVER_ITS_NEIGHBOURS * beside, masses - beside, 0)
        places = np.append(nodes[converged], centres[excess > 0])
        order = places.argsort()
        atoms = Rule(places[order], np.append(weights[converged], excess[excess > 0])[order])
        masses -= excess
        roughness = Rule(centres, abs(np.diff(np.pad(masses, 2), 4)))
        return cls(atoms, *_spread(centres, masses), roughness)

    def cdf(self, x: ArrayLike) -> np.ndarray:
        """The share of the eigenvalues at or below ``x``."""
        steps = self._atoms_so_far[np.searchsorted(self.atoms.nodes, np.asarray(x), "right")]
        return np.minimum(steps + np.interp(np.asarray(x), self.levels, self.cumulative, 0), 1)

    def unresolved(self, x: np.ndarray) -> np.ndarray:
        """How far off ``cdf`` may be where masses change abruptly, as at a peak or a hard edge."""
        if self.roughness is None:
            return np.zeros(np.shape(x))
        return _MISPLACED * np.interp(x, *self.roughness)

    def quantile(self, shares: ArrayLike) -> np.ndarray:
        return np.interp(np.asarray(shares), self.cdf(self.corners), self.corners)

    @cached_property
    def corners(self) -> np.ndarray:
        """The levels between which ``cdf`` is linear."""
        nodes = self.atoms.nodes
        return np.unique(np.concatenate([self.levels, nodes, np.nextafter(nodes, -np.inf)]))

    @cached_property
    def _atoms_so_far(self) -> np.ndarray:
        return np.append(0, self.atoms.weights.cumsum())


def _merged(rule: Rule, probes: int) -> Rule:
    """The probes' nodes come in clusters. One Gauss rule with the same moments has a node each."""
    steps = -(-len(rule.nodes) // probes)
    product: Callable[[np.ndarray], np.ndarray] = rule.nodes[:, None].__mul__
    lanczos = Recurrences(product, np.sqrt(rule.weights)[:, None], remembered=steps, dtype=float)
    lanczos.extend(steps)
    nodes, weights = lanczos.gauss()
    distinct, places = np.unique(nodes, return_inverse=True)
    return Rule(distinct, np.bincount(places, weights))


def _spread(nodes: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smooth distribution function that has this Gauss rule, as levels and values.

    Nodes and weights both vary smoothly with their index, and a weight is the function's slope
    there. So the trapezoid rule, with its first Euler-Maclaurin term, sums them.
    """
    from scipy.interpolate import PchipInterpolator

    if len(nodes) < 3:
        return nodes, weights.cumsum()
    after = weights.cumsum()
    values = np.clip(after - weights / 2 - np.gradient(weights) / 12, after - weights, after)
    low, high = _lower_end(nodes), -_lower_end(-nodes[::-1])
    knots = np.column_stack([np.r_[low, nodes, high], np.r_[0, values, after[-1]]])
    index = np.r_[-0.5, np.arange(len(nodes)), len(nodes) - 0.5]
    fine = np.linspace(index[0], index[-1], _POINTS_BETWEEN_NODES * len(nodes) + 1)
    levels, cumulative = np.maximum.accumulate(PchipInterpolator(index, knots)(fine)).T
    return levels, cumulative


def _lower_end(nodes: np.ndarray) -> float:
    """Near an end of the spectrum the nodes lie on a parabola in their index, with it as vertex."""
    first, second = np.diff(nodes[:3])
    bend = max(second - first, first / 2)
    return float(nodes[0] - (first - bend / 2) ** 2 / (2 * bend) * (bend < 2 * first))
