"""The covariance of a table that is large both ways: leading components and a density.

Everything comes from products with the data, so nothing of the Gram matrix's size is held.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rmtdist.errors import ConvergenceError, InputError
from rmtdist.methods.gram_blocks import Blocks
from rmtdist.methods.gram_plan import is_tall
from rmtdist.methods.gram_products import GramProducts
from rmtdist.methods.spectrum_verdict import Verdict, misfit_of
from rmtdist.methods.spike_count import (
    Bulk,
    Components,
    count_spikes,
    sparse_floor,
    spike_cap,
    varying_columns,
    whole_bulk,
)
from rmtdist.methods.tridiagonal import largest_signs
from rmtdist.solvers import Eigenpairs, eigenpairs
from rmtdist.solvers.density import Density, estimate_density

_TOL = 1e-5  # of each eigenvalue; its own error is about the square of that
_COUNTING_TOL = 1e-3  # of the noise edge, well inside the allowance above it
_FINEST_TOL = 1e-13
_VECTORS_IN_A_PASS = 8
_NOT_ZERO = 1e-3  # of the bulk's upper end
_ROUNDING = 1e-11
_NEGLIGIBLE_SHARE = 0.002


class Judged(NamedTuple):
    verdict: Verdict
    density: Density
    zeros: float
    """The share of the density that is there only for constant columns, or for the centring."""


class LeadingGram:
    def __init__(self, blocks: Blocks, *, scale: bool) -> None:
        samples, moments = blocks.samples, blocks.samples.moments
        self._blocks, self._n, self._tall = blocks, samples.n, is_tall(samples)
        self._columns = columns = varying_columns(moments.variance)
        self._variance = moments.variance * self._n / (self._n - 1)
        self._weights, units = np.zeros((2, samples.p))
        floor = sparse_floor(moments.reach[columns], self._n)
        self._weights[columns] = 1 / np.maximum(np.sqrt(moments.variance[columns]), floor)
        units[columns] = 1 / np.sqrt(self._variance[columns]) if scale else 1
        self.trace = float(self._variance @ units**2)
        self.rank = min(self._n - 1, len(columns))
        # At trace 1, the solver's squares stay in range whatever the data's units.
        self._plain = GramProducts(blocks, units / np.sqrt(self.trace))

    def principal(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The leading eigenvalues, scores and loadings. Components of no variance are left out."""
        pairs = eigenpairs(self._plain, count, tol=_TOL / 10)
        needed = max(_TOL * pairs.values[-1] / pairs.values[0], _FINEST_TOL)
        if pairs.residuals.max() > needed:
            pairs = eigenpairs(self._plain, count, tol=needed, start=pairs.vectors)
        kept = pairs.values > 10 * _FINEST_TOL * pairs.values[0]
        shares, vectors = pairs.values[kept], pairs.vectors[:, kept]
        images = self._plain.across(vectors)
        images /= np.sqrt(shares)
        scores, loadings = (images, vectors) if self._tall else (vectors, images)
        signs = largest_signs(loadings.T)
        scores *= signs * np.sqrt(shares * self.trace * (self._n - 1))
        loadings *= signs
        return shares * self.trace, scores, loadings

    def judge(self) -> Judged:
        """Count the spikes of the scaled columns, and test the rest."""
        operator, n = GramProducts(self._blocks, self._weights), self._n
        density = estimate_density(operator)
        zeros = 1 - self.rank / operator.n
        whole = whole_bulk(self._components(operator, density.leading, None), n)
        edge = np.array(whole.threshold)
        above = operator.n * (1 - float(density.distribution.cdf(edge)))
        cap = spike_cap(n, len(self._columns))
        bulk = self._counted(operator, whole, density, round(above)) if above <= cap else None
        counted, total = bulk or replace(whole, exhausted=True), whole.variances.sum()
        cut = counted.threshold
        if counted.exhausted:
            cut = float(density.distribution.quantile(1 - cap / operator.n))
        spread = _spread_below(cut, density, zeros, total / self.rank)
        width = counted.width_of(spread, self.rank - counted.spikes)
        misfit = misfit_of(counted, width, n)
        if not bulk and above <= cap:
            misfit = "They could not be found one by one, so the rest is untested. Raise memory."
        if bulk and not misfit:
            share = bulk.spectrum[: bulk.spikes].sum() / total
            return Judged(Verdict(bulk, bulk.spikes, share, width, None), density, zeros)
        values = max(counted.spectrum, whole.spectrum, key=len)
        whole = replace(whole, spectrum=values)
        if values.size and values[-1] <= whole.threshold:
            spikes = int((values > whole.threshold).sum())
            verdict = Verdict(whole, spikes, values[:spikes].sum() / total, width, misfit)
        else:
            doubt = operator.n * float(density.cdf_error(edge))
            nodes, weights = density.rule
            # The probes weigh many small eigenvalues better than a few large ones.
            share = 1 - operator.n * (weights * nodes)[nodes <= edge].sum() / total
            verdict = Verdict(
                whole, round(above), max(share, 0), width, misfit, max(round(doubt), 1)
            )
        return Judged(verdict, density, zeros)

    def _counted(
        self, operator: GramProducts, whole: Bulk, density: Density, guess: int
    ) -> Bulk | None:
        """Find eigenpairs until one is within the noise. None if they are out of reach."""
        cap, top = spike_cap(self._n, len(self._columns)), density.rule.nodes[-1]
        tol = float(np.clip(_COUNTING_TOL * whole.threshold / top, _FINEST_TOL, _COUNTING_TOL))
        k, start = guess + 1, None
        while True:
            try:
                pairs = eigenpairs(operator, min(k, cap + 1), tol=tol, start=start)
            except InputError, ConvergenceError:  # no room for so many, or they lie too close
                return None
            # The zero stops the count where the eigenvalues end.
            components = self._components(operator, np.append(pairs.values, 0), pairs)
            bulk = replace(count_spikes(components, self._n), spectrum=pairs.values)
            if k > cap or pairs.values[-1] <= min(bulk.threshold, whole.threshold):
                return bulk
            k, start = 2 * k + 2, pairs.vectors

    def _components(
        self, operator: GramProducts, values: np.ndarray, pairs: Eigenpairs | None
    ) -> Components:
        def vectors(count: int) -> Iterator[Any]:
            assert pairs is not None
            for start in range(0, min(count, len(pairs.values)), _VECTORS_IN_A_PASS):
                part = slice(start, start + _VECTORS_IN_A_PASS)
                loadings = pairs.vectors[:, part]
                if not self._tall:
                    loadings = operator.across(loadings) / np.sqrt(abs(pairs.values[part]))
                yield from loadings[self._columns].T

        energy = (self._variance * self._weights**2)[self._columns] * (self._n - 1)
        return Components(values.clip(0) * (self._n - 1), energy, vectors)


def _spread_below(cut: float, density: Density, zeros: float, typical: float) -> float:
    """The variance over the squared mean of the eigenvalues under ``cut``. NaN if all are zero."""
    nodes, weights = density.rule
    rest = nodes <= cut
    if zeros > _NEGLIGIBLE_SHARE:
        rest &= nodes > _NOT_ZERO * cut
    nodes, weights = nodes[rest], weights[rest]
    if weights @ nodes <= _ROUNDING * typical:
        return np.nan
    return float(np.average((nodes / np.average(nodes, weights=weights) - 1) ** 2, weights=weights))
