"""One clustering problem: its kernel, its embedding, and the choice between kernels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.accuracy import Accuracy, approximate, exact_is_out_of_reach, landmark_factor
from rmtdist.methods.approximate_graph import ApproximateGraph, exact_graph_is_slow
from rmtdist.methods.cluster_checks import (
    checked_degrees,
    refuse_narrow_puncturing,
    refuse_underflow,
)
from rmtdist.methods.cluster_count import CLOSE_MATCH, Count
from rmtdist.methods.embedding import (
    Embedding,
    ShatteredGraphError,
    centered_embedding,
    degree_embedding,
)
from rmtdist.methods.kmeans import kmeans
from rmtdist.operators import Operator
from rmtdist.operators.kernel import kernel_operator
from rmtdist.operators.landmarks import LandmarkFactor
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.scaling import Scaling, scaling_for
from rmtdist.operators.sparse import SparseOperator
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.plan import Plan
from rmtdist.solvers.sizing import solver_sizes, usual_vectors

GRAPH_SEPARATES_ABOVE = 0.8
_GAP_TOO_FINE_FOR_FLOAT32 = 1e-5
_ACCURACY_AT_SCALE = 0.98


@dataclass(frozen=True)
class Found:
    embedding: Embedding
    scaling: Scaling
    plan: Plan
    dtype: np.dtype
    accuracy: Accuracy | None = None
    recall: float | None = None
    """Of the neighbour graph, if that is approximate."""


@dataclass(frozen=True)
class Job:
    samples: Samples
    k: int
    options: KernelOptions
    asked_normalize: str | None
    tol: float | None
    memory: Memory
    automatic: bool
    accuracy: float | None = None

    @property
    def normalize(self) -> str:
        return self.asked_normalize or ("degree" if self.options.kernel == "knn" else "center")

    @property
    def target(self) -> float | None:
        """The accuracy asked for, or the one that `auto` settles for on very many rows."""
        dense = self.automatic and self.options.kernel == "rbf"
        return (
            _ACCURACY_AT_SCALE if dense and exact_is_out_of_reach(self.samples) else self.accuracy
        )

    def using(self, **options: Any) -> Job:
        return replace(self, options=replace(self.options, **options))

    def labels(self, found: Found, count: Count | None) -> np.ndarray:
        labels = kmeans(found.embedding.coordinates, self.k, self.options.seed)
        return count.steered(found.embedding.coordinates, labels) if count else labels

    def scaling(self) -> Scaling:
        # The rows of a centred linear kernel sum to zero, which leaves no degrees to divide by.
        center = (self.options.kernel, self.normalize) != ("linear", "degree")
        return scaling_for(self.samples, self.options, center=center)

    def plan(self) -> Plan | None:
        factor = self.target and self._factor(self.target, self.scaling())
        return factor.plan if isinstance(factor, LandmarkFactor) else self.kernel()[0].plan

    def kernel(self) -> tuple[Operator, Scaling]:
        scaling = self.scaling()
        refuse_narrow_puncturing(self.options, scaling)
        vectors = usual_vectors(self.k)
        if self.automatic and self.options.kernel == "knn" and exact_graph_is_slow(self.samples):
            kernel: Operator = ApproximateGraph(
                self.samples,
                scaling.preparation,
                Budget.of(self.memory),
                neighbors=self.options.neighbors,
                vectors=vectors,
                seed=self.options.seed,
            )
        else:
            kernel = kernel_operator(
                self.samples, self.options, scaling, self.memory, vectors=vectors, unbiased=True
            )
        # A basis that cannot fit is refused before the kernel is built.
        solver_sizes(kernel, max(self.k - 1, 1))
        return kernel, scaling

    def solve(self) -> Found:
        if (target := self.target) is None:
            return self._solve_exactly()
        scaling = self.scaling()
        found, accuracy = approximate(
            self._factor(target, scaling),
            self.k - 1,
            target,
            self.normalize,
            self.options.seed,
            last_resort=exact_is_out_of_reach(self.samples),
        )
        if found is None:
            return replace(self._solve_exactly(), accuracy=accuracy)
        embedding = Embedding.of(found.pairs, found.degrees)
        return Found(embedding, scaling, found.factor.plan, found.factor.dtype, accuracy)

    def _factor(self, accuracy: float, scaling: Scaling) -> LandmarkFactor | str:
        samples, k = self.samples, max(self.k - 1, 1)
        return landmark_factor(samples, self.options, scaling, self.memory, accuracy, k)

    def _solve_exactly(self) -> Found:
        kernel, scaling = self.kernel()
        embedding = self._embed(kernel, scaling)
        recall = kernel.recall if isinstance(kernel, ApproximateGraph) else None
        too_fine = kernel.dtype == np.float32 and embedding.gap < _GAP_TOO_FINE_FOR_FLOAT32
        if too_fine and self.options.dtype is None:
            if not isinstance(kernel, SparseOperator):
                del kernel
                return self.using(dtype="float64")._solve_exactly()
            kernel = kernel.astype(np.float64)
            embedding = self._embed(kernel, scaling)
        assert kernel.plan is not None
        return Found(embedding, scaling, kernel.plan, kernel.dtype, recall=recall)

    def _embed(self, kernel: Operator, scaling: Scaling) -> Embedding:
        refuse_underflow(kernel, self.options, scaling)
        if self.normalize == "center":
            return centered_embedding(kernel, self.k, self.tol, self.options.seed)
        check = partial(checked_degrees, options=self.options, samples=self.samples)
        return degree_embedding(kernel, check, self.k, self.tol, self.options.seed)


def choose_kernel(job: Job) -> tuple[Job, Found, str]:
    graph = replace(job, asked_normalize="degree")
    try:
        found = graph.solve()
    except ShatteredGraphError as error:
        reason = f"the neighbour graph falls into {error.pieces:,} pieces"
    else:
        last = found.embedding.pairs.values[-1]
        evidence = f"{job.k} groups (eigenvalue {last:.3f} against {GRAPH_SEPARATES_ABOVE})"
        if last > GRAPH_SEPARATES_ABOVE:
            return (
                job,
                found if job.normalize == "degree" else job.solve(),
                f"it separates {evidence}",
            )
        reason = f"the neighbour graph does not separate {evidence}"
    job = job.using(kernel="rbf")
    return job, job.solve(), reason


def match_count(job: Job, count: Count, *, free_neighbors: bool) -> tuple[Job, Found, str]:
    """Use the kernel that best finds the counted groups, on the rows they were counted in."""
    trial = replace(job, samples=count.samples)
    tried = [choose_kernel(trial)]
    matches = [count.match(tried[0][0].labels(tried[0][1], count))]
    neighbors = count.parts.neighbors if free_neighbors else job.options.neighbors
    dense = trial.using(kernel="rbf")
    others = [trial.using(neighbors=neighbors), dense]
    others += [] if job.asked_normalize else [replace(dense, asked_normalize="degree")]
    for other in others:
        if max(matches) >= CLOSE_MATCH:
            break
        try:
            tried.append((other, other.solve(), "it best finds the groups that were counted"))
        except InputError:  # a graph in too many pieces, or too few rows for it
            continue
        matches.append(count.match(other.labels(tried[-1][1], count)))
    best, found, reason = tried[int(np.argmax(matches))]
    if count.samples is job.samples:
        return best, found, reason
    best = replace(best, samples=job.samples)
    try:
        return best, best.solve(), "on those rows it finds the groups that were counted"
    except ShatteredGraphError:
        return choose_kernel(best)
