"""The matrices whose eigenvectors show a connected graph's communities."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rmtdist import theory
from rmtdist.data.graphs import Graph
from rmtdist.operators import Operator, diagonal, low_rank
from rmtdist.operators.sparse import SparseOperator
from rmtdist.solvers import eigenpairs

_CLEAR_OF_THE_EDGE = 1.1


@dataclass(frozen=True, eq=False)
class Network:
    """A connected graph, with weights in the unit that makes their variance equal their mean."""

    graph: Graph
    operator: SparseOperator
    seed: int

    @cached_property
    def unit(self) -> float:
        if not self.graph.weighted:
            return 1.0
        strips = (self.graph.adjacency.read(rows).weights for rows in self.graph.strips)
        squares = sum(np.square(np.asarray(weights, np.float64)).sum() for weights in strips)
        return float(squares / self.graph.degrees.sum())

    @cached_property
    def degrees(self) -> np.ndarray:
        return self.graph.degrees / self.unit if self.graph.weighted else self.graph.degrees

    @cached_property
    def degree_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct degrees and how many nodes have each, which is all that a law needs."""
        return np.unique_counts(self.degrees)

    @cached_property
    def volume(self) -> float:
        return float(self.degrees.sum())

    @cached_property
    def branching(self) -> float:
        """ρ: the edges that lead on from the end of a random one. Paths and rings have 1."""
        return float(self.degrees @ self.degrees / self.volume - 1)

    def scaled(self, weights: np.ndarray | float) -> Operator:
        return self.operator.scaled(weights / math.sqrt(self.unit))


class Directions(NamedTuple):
    """Eigenpairs from the top of a spectrum, then any from its bottom."""

    values: np.ndarray
    vectors: np.ndarray
    residuals: np.ndarray
    negatives: int
    next_value: float


@dataclass(frozen=True)
class GraphMatrix:
    """Classes that link within themselves show at the top of ``operator``, others at the bottom."""

    name: str
    operator: Operator
    law: Callable[[], theory.GraphLaw] | None
    trivial: int
    """How many leading eigenvectors show only the degrees."""
    seed: int
    row_factors: np.ndarray | None = None
    """What multiplies each row of the eigenvectors. None scales rows to unit length."""
    mirrored: Operator | None = None
    """Shows classes that avoid themselves at its top, if that is not ``-operator``."""
    known_edge: float | None = None
    parameters: dict[str, float] = field(default_factory=dict)

    @cached_property
    def noise(self) -> theory.GraphLaw | None:
        return self.law() if self.law else None

    @property
    def edge(self) -> float:
        return self.known_edge or (self.noise.edge if self.noise else math.nan)

    def end(
        self, count: int, tol: float, *, top: bool, start: np.ndarray | None = None
    ) -> Directions:
        operator, which = (self.operator, "largest") if top else (self.mirrored, "largest")
        if operator is None:
            operator, which = self.operator, "smallest"
        bulk = None if self.mirrored else (-self.edge, self.edge)
        pairs = eigenpairs(
            operator, count, which=which, tol=tol, seed=self.seed, start=start, bulk=bulk
        )
        values = pairs.values if top or which == "smallest" else -pairs.values
        vectors = np.ascontiguousarray(pairs.vectors, np.float32)
        return Directions(values, vectors, pairs.residuals, 0 if top else count, pairs.next_value)

    def directions(self, k: int, tol: float, like: Directions | None = None) -> Directions:
        """Those for k classes. ``like`` gives a start, and how many to take from each end."""
        count = k - 1 + self.trivial
        if like is not None:
            tops = count - like.negatives
            top = self.end(tops, tol, top=True, start=like.vectors[:, :tops])
            if not like.negatives:
                return top
            return _joined(
                top,
                tops,
                self.end(like.negatives, tol, top=False, start=like.vectors[:, tops:]),
                like.negatives,
            )
        top = self.end(count, tol, top=True)
        # Real assortative graphs have negative outliers too, so those only replace what is noise.
        weak = int(np.sum(top.values[self.trivial :] < _CLEAR_OF_THE_EDGE * self.edge))
        if not weak:
            return top
        bottom = self.end(weak, tol, top=False)
        rivals = np.maximum(top.values[::-1][:weak], self.edge)
        negatives = int(np.sum(-bottom.values > _CLEAR_OF_THE_EDGE * rivals))
        return _joined(top, count - negatives, bottom, negatives)

    def in_the_noise(self, directions: Directions) -> int:
        return int(np.sum(abs(directions.values[self.trivial :]) <= self.edge))

    def embedding(self, directions: Directions) -> np.ndarray:
        vectors = directions.vectors
        if self.row_factors is not None:
            return vectors * self.row_factors[:, None].astype(np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        return vectors / np.where(lengths > 0, lengths, 1)[:, None]


def _joined(top: Directions, tops: int, bottom: Directions, negatives: int) -> Directions:
    return Directions(
        np.append(top.values[:tops], bottom.values[:negatives]),
        np.column_stack([top.vectors[:, :tops], bottom.vectors[:, :negatives]]),
        np.append(top.residuals[:tops], bottom.residuals[:negatives]),
        negatives,
        np.append(top.values, top.next_value)[tops],
    )


def regularized(network: Network, gamma: float | None = None) -> GraphMatrix:
    """(D + γ)^-½ A (D + γ)^-½, with γ the mean degree unless given."""
    degrees, (distinct, counts) = network.degrees, network.degree_counts
    shift = network.volume / len(degrees) if gamma is None else gamma
    return GraphMatrix(
        "regularised adjacency" if shift else "normalised adjacency",
        network.scaled(1 / np.sqrt(degrees + shift)),
        lambda: theory.regularized_bulk(distinct, counts=counts, gamma=shift),
        trivial=1,
        seed=network.seed,
        parameters={"gamma": shift * network.unit},
    )


def laplacian(network: Network) -> GraphMatrix:
    """D^-½ A D^-½, whose eigenvalues are 1 less those of the normalised Laplacian."""
    return regularized(network, 0)


def l_alpha(network: Network, alpha: float | None = None, *, corrected: bool = True) -> GraphMatrix:
    """vol^α n^-½ D^-α (A - ddᵀ/vol) D^-α. The correction D^(α-1) takes the degrees back out."""
    degrees, (distinct, counts) = network.degrees, network.degree_counts
    power = theory.estimate_alpha(distinct, counts=counts).alpha if alpha is None else alpha
    estimates = degrees / math.sqrt(network.volume)
    scale = estimates**-power * len(degrees) ** -0.25
    return GraphMatrix(
        "L_α" if corrected else "modularity matrix",
        network.scaled(scale) - low_rank(scale * estimates),
        lambda: theory.l_alpha_bulk(distinct, counts=counts, alpha=power),
        trivial=0,
        seed=network.seed,
        row_factors=degrees ** (power - 1 if corrected else 0),
        parameters={"alpha": power},
    )


def modularity(network: Network) -> GraphMatrix:
    return l_alpha(network, 0, corrected=False)


def bethe_hessian(network: Network) -> GraphMatrix:
    """I - H/r² for H = (r² - 1) I + D - r A and r = √ρ, so that H's negative values lie above 1."""
    r = math.sqrt(max(network.branching, 1))
    links, degrees = network.scaled(r**-0.5), diagonal((1 - network.degrees) / r**2)
    return GraphMatrix(
        "Bethe Hessian, as I − H/r²",
        links + degrees,
        None,
        trivial=1,
        seed=network.seed,
        mirrored=degrees - links,
        known_edge=1.0,
        parameters={"r": r},
    )
