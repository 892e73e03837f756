"""What a forecast needs to know of the data, from the Gram matrix or from passes over the rows."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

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
_GROWTH = 0.12  # of the steps so far, between two looks at the bounds
# In float32 operations: diagonalising, for each p³; a pass, for each byte in memory or elsewhere.
_DIAGONALISING, _PASS_IN_MEMORY, _PASS_ELSEWHERE = 20, 5, 30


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
            DesignMatrix(samples, budget, center=scale, scale=scale, dtype=dtype, reused=reused)
            for reused in (False, True)
        )
        likely = FEWEST_PASSES + 2 * math.sqrt(steps / (1 - optimizer.momentum))
        passes = int(min(likely, max_passes, n + 2, p + 2))
        rate = _PASS_IN_MEMORY if often.plan.form in (IN_PLACE, RESIDENT) else _PASS_ELSEWHERE
        by_passes = passes * n * p * size * (rate + 2 * (probes - 1))
        whole = p <= _LARGEST_DIAGONALISED
        solving = _DIAGONALISING * p**3 if whole else likely * p**2 * 8 * _PASS_IN_MEMORY
        by_gram = n * p**2 * size / 4 + solving * budget.crew.threads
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
        room = max(design.plan.workspace - fixed, 0) // 2
        remembered = 0 if gram and whole else min(most, p, room // vector)
        plan = replace(
            design.plan,
            form=GRAM if gram else LANCZOS,
            reason=f"{reason}; {design.plan.reason}",
            memory=design.plan.memory + fixed + remembered * vector,
            flops=flops,
        )
        return cls(design, plan, most, remembered, probes)

    def estimates(self, targets: np.ndarray, *, seed: int) -> Generator[Estimate]:
        """Better and better ones, until they are exact or the passes run out."""
        design, n = self.design, self.design.n
        start, resolution = targets @ targets / (2 * n), float(np.finfo(design.dtype).eps)
        if self.plan.form == LANCZOS:
            normal, gradient = design.normal(), design.transposed_times(targets) / n
            yield from self._refined(lambda v: normal.multiply(v) / n, gradient, start, seed)
            return
        gram, gradient = design.gram(targets)
        gram /= n
        if design.p > _LARGEST_DIAGONALISED:
            # BLAS is several times quicker at one vector than at two.
            yield from self._refined(lambda v: np.matvec(gram, v.T).T, gradient / n, start, seed)
            return
        values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, driver="evd")
        top = _positive(values[-1])
        modes = modes_of(Rule(values, (gradient / n @ vectors) ** 2), start, resolution * top)
        hessian = Hessian(top, values.clip(0), np.ones(design.p), n)
        yield Estimate(modes, modes, hessian, 0.0, math.inf, resolution)

    def row_sizes(self) -> np.ndarray:
        """Each row's squared length, from one pass."""
        parts = self.design.map(row_norms, title="Measuring the rows")
        return np.concatenate([part for _, part in parts], dtype=np.float64)

    def _refined(
        self, product: Product, gradient: np.ndarray, start: float, seed: int
    ) -> Iterator[Estimate]:
        """The gradient may miss the top eigenvector, so random starts share its products."""
        design, probes = self.design, range(1, self.probes + 1)
        random = np.random.default_rng(seed).standard_normal((design.p, self.probes))
        starts, resolution = np.column_stack([gradient, random]), float(np.finfo(design.dtype).eps)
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
                nodes, counts, _ = np.concatenate(found, axis=1)
                hessian = Hessian(top + error, nodes.clip(0), counts / self.probes, design.n)
                exact = lanczos.steps if lanczos.running[0] else math.inf
                yield Estimate(*rules, hessian, error / top, exact, resolution)


def _positive(top: float) -> float:
    if top <= 0:
        raise InputError(
            "Every feature is zero, or too small to square, so no step changes the loss. Check "
            "the columns and their units."
        )
    return float(top)
