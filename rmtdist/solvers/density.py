"""The distribution of all eigenvalues, by stochastic Lanczos quadrature.

The probes run as one block while its basis fits, so that they find each outlier once between them.
After that the outliers are projected out, and each probe has a recurrence that keeps no basis.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigvalsh

from rmtdist.errors import InputError
from rmtdist.operators import Operator
from rmtdist.runtime.memory import Budget, format_size
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.distribution import Distribution
from rmtdist.solvers.krylov import BlockLanczos
from rmtdist.solvers.problem import Problem
from rmtdist.solvers.quadrature import Recurrences, Rule
from rmtdist.tiles.products import VECTOR_MULTIPLE

USUAL_TOL, USUAL_PASSES = 0.01, 500
MOST_ROWS_TO_DIAGONALISE = 10_000  # the work grows as n³, and takes about a minute here

_DEVIATIONS = 3
_SHARE_FOR_SAMPLING = 0.75  # of the tolerance, where the band is widest
_FIRST_LOOK, _GROWTH = 24, 1.15
_USUAL_STEPS = 60
_BLOCK_STEPS_IF_SPARSE = 32  # beyond them, orthogonalising costs far more than multiplying
_LARGEST_BASIS = 2400
_BLOCKS_IN_FLIGHT = 10
_CONVERGED = 1e-4  # of a Ritz value's distance from the median
_SIDEWAYS = 1e-3  # of the interquartile range; an atom may move so far without counting as change
_ROUNDING_UNITS = 10
_NOTHING = Distribution.of_all(np.array([np.inf]))


@dataclass(frozen=True)
class Density:
    distribution: Distribution
    earlier: Distribution
    """The estimate from fewer steps. The change since then stands for the quadrature's error."""
    leading: np.ndarray
    """The largest eigenvalues, as far as they converged, largest first."""
    trailing: np.ndarray
    """The same at the other end, smallest first."""
    rule: Rule
    """For sums of a smooth function over the spectrum, divided by n."""
    n: int
    probes: int
    """0 if the matrix was diagonalised."""
    passes: int
    blur: float = 0
    """How far a repeated eigenvalue may be from where it is put."""
    width: float = 0
    """The largest `cdf_error` that is not within ``blur`` of a repeated eigenvalue."""

    def cdf_error(self, x: np.ndarray) -> np.ndarray:
        cdf, before = self.distribution.cdf, self.earlier.cdf(x)
        change = np.maximum(cdf(x + self.blur) - before, before - cdf(x - self.blur))
        return np.maximum(self.error(cdf(x), change), self.distribution.unresolved(x))

    def error(self, share: np.ndarray, change: np.ndarray) -> np.ndarray:
        """Half the width of the band around a share of the eigenvalues."""
        return np.hypot(_sampling_error(share, self.n, self.probes), change)


class _Ritz(NamedTuple):
    nodes: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray


def _probes_for(n: int, tol: float) -> int:
    count = int(np.ceil((_sampling_error(np.array(0.5), n, 1) / (_SHARE_FOR_SAMPLING * tol)) ** 2))
    return count + -count % VECTOR_MULTIPLE


def estimate_density(
    operator: Operator,
    *,
    tol: float = USUAL_TOL,
    max_passes: int = USUAL_PASSES,
    seed: int = 0,
    spare: int | None = None,
) -> Density:
    """Go on until the band around the distribution function is within ``tol``, or passes end.

    ``spare`` is the memory for the probes, by default what the operator's plan leaves.
    """
    n, probes = operator.n, _probes_for(operator.n, tol)
    if spare is None:
        spare = operator.plan.workspace if operator.plan else Budget.of().spare
    room = spare // (8 * n)
    whole = n <= 2 * _USUAL_STEPS * probes and n <= MOST_ROWS_TO_DIAGONALISE and room >= 4 * n
    if not whole and room < _BLOCKS_IN_FLIGHT * probes:
        raise InputError(
            f"A density within {tol:g} of a {n:,} × {n:,} matrix takes {probes:,} probes and "
            f"{format_size(8 * n * _BLOCKS_IN_FLIGHT * probes)}, and the memory budget leaves "
            f"{format_size(max(spare, 0))}. Raise it, or raise tol."
        )
    operator.persist()
    with single_threaded_blas(), stage("Estimating the density") as advance:
        rng = np.random.default_rng(seed)
        problem = Problem(operator, 0, "largest", tol, max_passes, rng, advance)
        if whole:
            values = eigvalsh(problem.product(np.eye(n, dtype=operator.dtype)).astype(np.float64))
            exact = Distribution.of_all(values)
            return Density(exact, exact, values[::-1], values[:0], exact.atoms, n, 0, 1)
        return _Search(problem, probes).run(room - _BLOCKS_IN_FLIGHT * probes)


def _sampling_error(share: np.ndarray, n: int, probes: int) -> np.ndarray:
    """For a projector P of rank sn and a vector z of signs, zᵀPz has variance ≤ 2ns(1 - s)."""
    variance = 2 * np.clip(share * (1 - share), 0, None) / (n * probes) if probes else 0 * share
    return _DEVIATIONS * np.sqrt(variance)


class _Search:
    def __init__(self, problem: Problem, probes: int) -> None:
        self._problem, self._probes, self._n = problem, probes, problem.operator.n
        self._leading = self._trailing = np.empty(0)

    def run(self, room: int) -> Density:
        problem, probes = self._problem, self._probes
        # A third of the room is for the outliers' vectors, which are made beside the basis.
        steps = min(2 * room // 3, _LARGEST_BASIS, self._n - probes) // probes
        steps = min(steps, problem.limit)
        if problem.operator.sparse:
            steps = min(steps, _BLOCK_STEPS_IF_SPARSE)
        outliers = np.empty((self._n, 0))
        if steps >= _FIRST_LOOK:
            block = BlockLanczos(problem.product, self._signs(), steps * probes, problem.rng)
            found = self._refined(self._block_rules(block, steps))
            if found.width <= problem.tol or 2 * problem.passes > problem.limit:
                return found
            self._leading = self._leading[: room // 3]
            self._trailing = self._trailing[: room // 3 - len(self._leading)]
            ends = np.r_[: len(self._trailing), block.size - len(self._leading) : block.size]
            outliers = block.vectors(block.ritz()[1][:, ends])
            del block
        return self._refined(self._separate_rules(outliers))

    def _signs(self) -> np.ndarray:
        return self._problem.rng.integers(0, 2, (self._n, self._probes)) * 2.0 - 1

    def _block_rules(self, block: BlockLanczos, steps: int) -> Iterator[_Ritz]:
        for count in _looks(steps):
            while block.size < count * block.width:
                block.step()
            nodes, coordinates, residuals = block.ritz()
            ritz = _Ritz(nodes, (coordinates[: block.width] ** 2).mean(axis=0), residuals)
            settled, reach = self._settled(ritz)
            top = _certain(nodes[::-1], settled[::-1], reach[::-1], block.width)
            low = min(_certain(nodes, settled, reach, block.width), len(nodes) - top)
            self._leading, self._trailing = nodes[::-1][:top], nodes[:low]
            yield _Ritz(*(part[low : len(nodes) - top] for part in ritz))

    def _separate_rules(self, outliers: np.ndarray) -> Iterator[_Ritz]:
        def deflated(vectors: np.ndarray) -> np.ndarray:
            return vectors - outliers @ (outliers.T @ vectors) if outliers.size else vectors

        problem = self._problem
        lanczos = Recurrences(
            lambda vectors: deflated(problem.product(vectors)),
            deflated(self._signs()),
            dtype=problem.operator.dtype,
        )
        for count in _looks(max(problem.limit - problem.passes, 1)):
            lanczos.extend(count - lanczos.steps)
            pooled = np.concatenate([lanczos.ritz(probe) for probe in range(self._probes)], axis=1)
            yield _Ritz(*pooled[:, pooled[0].argsort()])

    def _refined(self, rules: Iterator[_Ritz]) -> Density:
        """Add the outliers, at 1/n each, to ever finer rules for the rest, until two agree."""
        problem, earlier = self._problem, None
        for rest in rules:
            known = np.append(self._trailing, self._leading)
            weights = rest.weights * (1 - len(known) / self._n) / rest.weights.sum()
            nodes = np.append(rest.nodes, known)
            order = nodes.argsort()
            rule = Rule(nodes[order], np.append(weights, np.full(len(known), 1 / self._n))[order])
            ritz = _Ritz(*rule, np.append(rest.residuals, 0 * known)[order])
            now = Distribution.of_probes(rule, self._settled(ritz)[0], self._probes)
            blur = self._rounding(rule) + _SIDEWAYS * float(np.ptp(now.quantile([0.25, 0.75])))
            blur *= now.atoms.weights.max(initial=0) > problem.tol / 10
            width = self._band_width(now, earlier, blur) if earlier else 1.0
            problem.advance(note=f"pass {problem.passes}, within {width:.3f} of {problem.tol:g}")
            sizes = self._n, self._probes, problem.passes, blur, width
            found = Density(now, earlier or _NOTHING, self._leading, self._trailing, rule, *sizes)
            if width <= problem.tol:
                break
            earlier = now
        return found

    def _band_width(self, now: Distribution, earlier: Distribution, blur: float) -> float:
        x = np.append(now.corners, earlier.corners)
        share = now.cdf(x)
        change = np.maximum(share - earlier.cdf(x + blur), earlier.cdf(x - blur) - share)
        error = np.hypot(_sampling_error(share, self._n, self._probes), change.clip(0))
        return float(np.maximum(error, now.unresolved(x)).max())

    def _settled(self, ritz: _Ritz) -> tuple[np.ndarray, np.ndarray]:
        """Which nodes are eigenvalues, and within what distance."""
        cumulative = ritz.weights.cumsum()
        median = ritz.nodes[np.searchsorted(cumulative, cumulative[-1] / 2)]
        reach = _CONVERGED * abs(ritz.nodes - median) + self._rounding(Rule(*ritz[:2]))
        return ritz.residuals <= reach, reach

    def _rounding(self, rule: Rule) -> float:
        """The error of a product with a random unit vector."""
        eps = float(np.finfo(self._problem.operator.dtype).eps)
        return _ROUNDING_UNITS * eps * float(np.sqrt(rule.weights @ rule.nodes**2))


def _looks(steps: int) -> list[int]:
    """After how many steps to compare estimates. They are far enough apart to differ."""
    counts = [steps]
    while counts[-1] > 1 and (len(counts) < 2 or counts[-1] / _GROWTH >= _FIRST_LOOK):
        counts.append(int(counts[-1] / _GROWTH))
    return counts[::-1]


def _certain(nodes: np.ndarray, settled: np.ndarray, reach: np.ndarray, width: int) -> int:
    """How many nodes from the start are eigenvalues, with none missing between them.

    A block of w probes finds at most w copies of an eigenvalue, so a run that long ends the count.
    """
    last = len(nodes) - width + 1
    repeated = abs(nodes[:last] - nodes[width - 1 :]) <= 2 * reach[:last]
    return int(np.append(~settled[:last] | repeated, True).argmax())
