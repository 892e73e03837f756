"""One semi-supervised problem: its solution, its error on hidden labels, the choice of kernel."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from rmtdist.data.partial_labels import Known
from rmtdist.data.samples import Samples
from rmtdist.data.table import take_rows
from rmtdist.errors import InputError
from rmtdist.methods.approximate_graph import ApproximateGraph, exact_graph_is_slow
from rmtdist.methods.cluster_checks import checked_degrees, refuse_underflow
from rmtdist.methods.cluster_job import GRAPH_SEPARATES_ABOVE
from rmtdist.methods.embedding import ShatteredGraphError, degree_embedding
from rmtdist.methods.extension import Extension
from rmtdist.methods.label_spreading import (
    Spread,
    as_scores,
    propagate,
    spread_centered,
    vectors_needed,
)
from rmtdist.methods.score_mixture import clearly_fewer
from rmtdist.operators import Operator
from rmtdist.operators.kernel import kernel_operator, tile_kernel
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.scaling import Scaling, scaling_for
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.solvers.sizing import usual_vectors

_FEWEST_LABELS, _FEWEST_IN_A_CLASS = 20, 3  # to predict an error
_DOUBTFUL = 0.35  # of the error of a guess. Above it, the dense kernel is tried too.
_ROUGH = 1e-2


class Fit(NamedTuple):
    method: str
    options: KernelOptions
    scaling: Scaling
    form: str
    spread: Spread
    unreached: int = 0

    def scores_of(self, new: Samples, training: Samples, budget: Budget) -> np.ndarray:
        """The rule's equation for one row, read as a formula for a new one."""
        extension, spread = Extension(training, self.scaling.preparation, budget), self.spread
        if self.options.kernel == "knn":
            nearest = extension.neighbors(new, self.options.neighbors - 1)
            values = sum(spread.weights[column] for column in nearest.T)
        else:
            size = abs(spread.weights).max()  # float32 must hold them
            kernel = tile_kernel(self.options)
            values = extension.kernel_product(new, kernel, spread.weights / size) * size
        scores = as_scores(values + spread.intercepts, self.method)
        if (lost := np.isnan(scores).any(axis=1)).any():
            nearest = extension.neighbors(_some(new, lost), 1)[:, 0]
            scores[lost] = as_scores(spread.weights[nearest], self.method)
        return scores


@dataclass(frozen=True)
class LabelJob:
    samples: Samples
    known: Known
    method: str
    alpha: float | None
    memory: Memory

    def fit(self, options: KernelOptions) -> Fit:
        return self._solve(options, *self._kernel(options))

    def choose(self, dense: KernelOptions) -> tuple[Fit, str]:
        """The graph if it separates groups and else the dense kernel, unless labels say not."""
        options, k = replace(dense, kernel="knn"), len(self.known.classes)
        graph, scaling = self._kernel(options, automatic=True)
        check = partial(checked_degrees, options=options, samples=self.samples)
        try:
            last = degree_embedding(graph, check, k, _ROUGH, options.seed).pairs.values[-1]
        except ShatteredGraphError:
            last = 1
        separates, sparse = last > GRAPH_SEPARATES_ABOVE, self._solve(options, graph, scaling)
        reason = f"the neighbour graph {'separates' if separates else 'does not separate'} groups"
        if isinstance(graph, ApproximateGraph):
            reason += f" (it is approximate, with {graph.recall:.0%} of the true neighbours)"
        if separates and not self.held_out_error(sparse)[0] > _DOUBTFUL * (1 - 1 / k):
            return sparse, reason
        del graph
        usual, other = (sparse, self.fit(dense))[:: 1 if separates else -1]
        weights = self._weights(usual) + self._weights(other)
        if clearly_fewer(weights * self._mistakes(other), weights * self._mistakes(usual)):
            return other, "it gets clearly more of the hidden labels right"
        return usual, reason

    def held_out_error(self, fit: Fit) -> tuple[float, float, str]:
        """The error on the unlabelled rows, its standard error, and why they are NaN, if so."""
        (codes, classes), wrong = self.known, self._mistakes(fit)
        tested = ~np.isnan(wrong)
        counts = np.bincount(codes[tested], minlength=len(classes))
        if (codes >= 0).all():
            return np.nan, np.nan, "every row is labelled"
        if counts.sum() < _FEWEST_LABELS or counts.min() < _FEWEST_IN_A_CLASS:
            need = f"it takes {_FEWEST_LABELS} labels, and {_FEWEST_IN_A_CLASS} of each class"
            return np.nan, np.nan, need
        weights = self._weights(fit)[tested]
        # Pooled, and never 0: a class with few labels and no mistake is not thereby certain.
        pooled = (wrong[tested].sum() + 1) / (counts.sum() + 2)
        variance = pooled * (1 - pooled) * weights @ weights
        return float(weights @ wrong[tested]), float(np.sqrt(variance)), ""

    def _weights(self, fit: Fit) -> np.ndarray:
        """For each hidden label, so that a class counts by its share of the unlabelled rows."""
        (codes, classes), wrong = self.known, self._mistakes(fit)
        tested, k = ~np.isnan(wrong), len(classes)
        counts = np.bincount(codes[tested], minlength=k).clip(1)
        shares = np.bincount(fit.spread.scores[codes < 0].argmax(axis=1), minlength=k) + 1.0
        shares /= shares.sum()
        # A rule that misses most of a class cannot be trusted to say how rare that class is.
        worst = (np.bincount(codes[tested], wrong[tested], k) / counts).max()
        return ((shares + worst**2 * (1 / k - shares)) / counts)[codes]

    def _mistakes(self, fit: Fit) -> np.ndarray:
        """1 or 0 for each label that was hidden, and NaN for the other rows."""
        scores, codes = fit.spread.scores, self.known.codes
        tested = (codes >= 0) & ~np.isnan(scores[:, 0])
        return np.where(tested, scores.argmax(axis=1) != codes, np.nan)

    def _kernel(self, options: KernelOptions, automatic: bool = False) -> tuple[Operator, Scaling]:
        k, scaling = len(self.known.classes), scaling_for(self.samples, options, center=True)
        if options.kernel == "linear" and self.method not in ("auto", "centered"):
            raise InputError("The linear kernel has negative entries. Use method='centered'.")
        vectors = max(vectors_needed(k), usual_vectors(k))
        if automatic and exact_graph_is_slow(self.samples):
            sizes = {"neighbors": options.neighbors, "vectors": vectors, "seed": options.seed}
            budget = Budget.of(self.memory)
            return ApproximateGraph(self.samples, scaling.preparation, budget, **sizes), scaling
        kernel = kernel_operator(self.samples, options, scaling, self.memory, vectors=vectors)
        refuse_underflow(kernel, options, scaling)
        return kernel, scaling

    def _solve(self, options: KernelOptions, kernel: Operator, scaling: Scaling) -> Fit:
        codes, graph, method = self.known.codes, options.kernel == "knn", self.method
        if method == "auto":
            method = "pagerank" if graph else "centered"
        if method == "centered":
            spread = spread_centered(kernel, codes, options.seed)
        else:
            spread = propagate(
                kernel,
                checked_degrees(kernel @ np.ones(kernel.n), options, self.samples),
                codes,
                alpha=-1 if self.alpha is None else self.alpha,
                rebalance=method == "pagerank" and not graph,
                seed=options.seed,
            )
        lost = np.isnan(spread.scores[:, 0]) & (codes < 0)
        if lost.any():
            reached = Extension(
                _some(self.samples, ~lost), scaling.preparation, Budget.of(self.memory)
            )
            nearest = np.flatnonzero(~lost)[reached.neighbors(_some(self.samples, lost), 1)[:, 0]]
            spread.weights[lost] = spread.weights[nearest]
            spread.scores[lost] = as_scores(spread.weights[lost], method)
        assert kernel.plan is not None
        return Fit(method, options, scaling, kernel.plan.form, spread, int(lost.sum()))


def _some(samples: Samples, chosen: np.ndarray) -> Samples:
    return Samples(take_rows(samples.table, np.flatnonzero(chosen)))
