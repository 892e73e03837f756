"""What a forecast needs to know of the data, from the Gram matrix or from passes over the rows."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh

from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.operators.design import IN_PLACE, RESIDENT, DesignMatrix
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.progress import stage
from rmtdist.solvers.krylov import Product
from rmtdist.solvers.quadrature import Recurrences, Rule
from rmtdist.solvers.radau import modes_of, radau_and_gauss
from rmtdist.theory.optimizers import Hessian, Modes, Optimizer
from rmtdist.tiles.rectangles import row_norms

GRAM, LANCZOS = FORMS = "gram", "lanczos"
FEWEST_PASSES = 26  # enough to find an eigenvalue 5% above the rest, from a random start

_ALWAYS_GRAM, _LARGEST_DIAGONALISED = 256, 1500  # features
_MOST_STEPS_ON_GRAM = 2000
_PROBES_FOR_SGD = 8
_SAME_NODE, _MOST_WEIGHT = 1e-4, 3.5  # a single eigenvalue's mean weight is χ²/8, and rarely more
_GROWTH = 0.12  # of the steps so far, between two looks at the bounds
# In float32 operations: diagonalising, for each p³; a pass, for each byte in memory or elsewhere.
_DIAGONALISING, _PASS_IN_MEMORY, _PASS_ELSEWHERE = 20, 5, 30
# The same for sparse data: a vector's pass, for each entry and feature; the Gram matrix, a product.
_SPARSE_PASS, _BY_VECTOR, _SPARSE_GRAM = 250, 2000, 400
_SPARSE_BYTES = 100  # of an array, which take as long to multiply as one stored entry
_CHEAP_READ = 2**26


class Estimate(NamedTuple):
    """Two rules for the loss, which are one if it is exact, and the Hessian's spectrum."""

    upper: Modes
    lower: Modes
    hessian: Hessian
    top_error: float
    """How far ``hessian.top`` may be too high, as a share of it."""
    exact_steps: float
    resolution: float
    """The relative rounding error of a product with the data."""


@dataclass(frozen=True)
class Route:
    design: DesignMatrix
    plan: Plan
    most_steps: int
    remembered: int
    probes: int

    @classmethod
    def of(
        cls,
        samples: Samples,
        budget: Budget,
        optimizer: Optimizer,
        *,
        steps: int,
        max_passes: int,
        scale: bool,
        dtype: str,
        form: str | None,
    ) -> Route:
        """The cheaper route of those that fit, unless ``form`` names one."""
        n, p, size = samples.n, samples.p, np.dtype(dtype).itemsize
        probes = _PROBES_FOR_SGD if optimizer.batch_size else 1
        once, often = (
            design_of(samples, budget, scale=scale, dtype=dtype, reused=reused)
            for reused in (False, True)
        )
        likely = FEWEST_PASSES + 2 * math.sqrt(steps / (1 - optimizer.momentum))
        passes = int(min(likely, max_passes, n + 2, p + 2))
        rate = _PASS_IN_MEMORY if often.plan.form in (IN_PLACE, RESIDENT) else _PASS_ELSEWHERE
        by_passes: float = passes * n * p * size * (rate + 2 * (probes - 1))
        if often.sparse:
            by_passes = passes * (probes + 1) * (_SPARSE_PASS * n * p * often.fill + _BY_VECTOR * p)
        whole = p <= _LARGEST_DIAGONALISED
        solving = _DIAGONALISING * p**3 if whole else likely * p**2 * 8 * _PASS_IN_MEMORY
        product = _SPARSE_GRAM * once.fill**2 if once.sparse_gram else size / 4
        by_gram = n * p**2 * product + solving * budget.crew.threads
        for_gram = once.gram_bytes + 24 * p**2 * whole
        reason = f"one pass for the {p:,} × {p:,} Gram matrix is the least work"
        if form is not None:
            reason = "as asked"
        elif for_gram > min(once.plan.workspace, budget.worker_spare):
            form, reason = LANCZOS, f"the Gram matrix does not fit, so about {passes} passes"
        elif by_gram > by_passes and p > _ALWAYS_GRAM:
            form, reason = LANCZOS, f"about {passes} passes are less work than the Gram matrix"
        gram = form != LANCZOS
        design, flops = (once, by_gram) if gram else (often, by_passes)
        most = max(_MOST_STEPS_ON_GRAM, max_passes) if gram else max_passes - 2
        vector = 8 * p * (probes + 1)
        fixed = gram * for_gram + vector * (4 + 2 * budget.crew.threads) + 32 * n
        budget.require(fixed + budget.spare - design.plan.workspace, "a forecast")
        # Orthogonalising saves passes, but reads the remembered vectors four times at each step.
        read = 8 * p**2 if gram else n * p * (_SPARSE_BYTES * once.fill if once.sparse else size)
        room = int(min(max(design.plan.workspace - fixed, 0), max(read, _CHEAP_READ)) / 2)
        remembered = 0 if gram and whole else min(most, p, room // vector)
        plan = replace(
            design.plan,
            form=GRAM if gram else LANCZOS,
            reason=f"{reason}; {design.plan.reason}",
            memory=design.plan.memory + fixed + remembered * vector,
            flops=flops,
        )
        return cls(design, plan, most, remembered, probes)

    @property
    def resolution(self) -> float:
        return float(np.finfo(self.design.dtype.name).eps)

    def estimates(
        self, targets: np.ndarray, *, seed: int, trace: float | None
    ) -> Generator[Estimate]:
        """Better and better ones, until they are exact or the passes run out.

        SGD gives the Hessian's ``trace``, which is most of what its noise depends on.
        """
        design, n = self.design, self.design.n
        start, resolution = targets @ targets / (2 * n), self.resolution
        refined = partial(self._refined, start=start, seed=seed, trace=trace)
        if self.plan.form == LANCZOS:
            normal, gradient = design.normal(), design.transposed_times(targets) / n
            yield from refined(lambda v: normal.multiply(v) / n, gradient)
            return
        gram, gradient = design.gram(targets)
        gram /= n
        if design.p > _LARGEST_DIAGONALISED:
            # BLAS is several times quicker at one vector than at two.
            yield from refined(lambda v: np.matvec(gram, v.T).T, gradient / n)
            return
        values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        top = _positive(values[-1])
        modes = modes_of(Rule(values, (gradient / n @ vectors) ** 2), start, resolution * top)
        hessian = Hessian(top, values.clip(0), np.ones(design.p), n)
        yield Estimate(modes, modes, hessian, 0.0, math.inf, resolution)

    def row_sizes(self) -> np.ndarray:
        """Each row's squared length, from one pass."""
        parts = self.design.map_stored(row_norms, title="Measuring the rows")
        return np.concatenate([part for _, part in parts], dtype=np.float64)

    def _refined(
        self,
        product: Product,
        gradient: np.ndarray,
        *,
        start: float,
        seed: int,
        trace: float | None,
    ) -> Iterator[Estimate]:
        """The gradient may miss the top eigenvector, so random starts share its products."""
        design, probes = self.design, range(1, self.probes + 1)
        random = np.random.default_rng(seed).standard_normal((design.p, self.probes))
        starts, resolution = np.column_stack([gradient, random]), self.resolution
        lanczos = Recurrences(product, starts, remembered=self.remembered, dtype=design.dtype)
        more = FEWEST_PASSES - 2
        with stage("Lanczos steps") as advance:
            while lanczos.steps < self.most_steps and lanczos.running.any():
                for _ in range(min(more, self.most_steps - lanczos.steps)):
                    lanczos.extend(1)
                    advance(note=f"{lanczos.steps} steps")
                more = max(int(_GROWTH * lanczos.steps), 6)
                found = [lanczos.ritz(column) for column in probes]
                top, error = max((nodes[-1], errors[-1]) for nodes, _, errors in found)
                rules = radau_and_gauss(lanczos, start, resolution * _positive(top))
                hessian = Hessian(top + error, *_counted(found, trace), design.n)
                exact = lanczos.steps if lanczos.running[0] else math.inf
                yield Estimate(*rules, hessian, error / top, exact, resolution)


def design_of(
    samples: Samples, budget: Budget, *, scale: bool, dtype: str, reused: bool
) -> DesignMatrix:
    """Sparse samples that are multiplied as they are stored need no array beside them."""
    design = partial(DesignMatrix, samples, budget, center=scale, scale=scale, dtype=dtype)
    once = design(reused=False)
    return design() if reused and not once.sparse else once


def _counted(found: list[Any], trace: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, and how many eigenvalues each stands for, from the Ritz pairs of random starts."""
    if trace is None:
        return found[0][:2]
    depth = min(len(nodes) for nodes, _, _ in found)
    nodes, weights, _ = np.array([np.array(each)[:, ::-1][:, :depth] for each in found]).swapaxes(
        0, 1
    )
    # A leading eigenvalue that every start has found counts once, whatever its random weights.
    alone = (np.ptp(nodes, axis=0) < _SAME_NODE * nodes[0]) & (weights.mean(axis=0) < _MOST_WEIGHT)
    known = int(np.append(alone[:-1], False).argmin())
    leading = nodes[0, :known]
    rest, counts, _ = np.hstack([np.array(each)[:, : len(each[0]) - known] for each in found])
    rest = rest.clip(0)
    counts *= max(trace - leading.sum(), 0) / (counts @ rest or 1)
    return np.append(rest, leading), np.append(counts, np.ones(known))


def _positive(top: float) -> float:
    if top <= 0:
        raise InputError(
            "Every feature is zero, or too small to square, so no step changes the loss. Check "
            "the columns and their units."
        )
    return float(top)
