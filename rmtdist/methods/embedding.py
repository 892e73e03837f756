"""From a kernel to the coordinates that k-means sees."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from rmtdist.errors import InputError
from rmtdist.operators import Operator, low_rank
from rmtdist.operators.sparse import SparseOperator
from rmtdist.solvers import Eigenpairs, eigenpairs

_NEGLIGIBLE = 1e-7
_VECTORS_IN_A_PASS = 8


class Embedding(NamedTuple):
    pairs: Eigenpairs
    coordinates: np.ndarray
    top: float
    """The largest eigenvalue, the trivial one included: the scale on which gaps are judged."""

    @classmethod
    def of(cls, pairs: Eigenpairs, degrees: np.ndarray | None) -> Embedding:
        """From the pairs of a kernel that was normalised by these degrees, or else centred."""
        if degrees is None:
            return cls(pairs, pairs.vectors * np.sqrt(pairs.values.clip(0)), pairs.values[0])
        return cls(pairs, pairs.vectors / np.sqrt(degrees)[:, None], max(pairs.values[0], 1))

    @property
    def gap(self) -> float:
        """How far the last eigenvalue used stands above the next, as a share of the largest."""
        last, top = self.pairs.values[-1], self.top or 1
        if abs(last) < _NEGLIGIBLE * top:  # a kernel of low rank: these vectors get no weight
            return np.inf
        return float(last - self.pairs.next_value) / top


class ShatteredGraphError(InputError):
    """The graph has more pieces than there are clusters to find."""

    def __init__(self, sizes: np.ndarray, k: int) -> None:
        self.pieces = len(sizes)
        super().__init__(
            f"The neighbour graph falls into {len(sizes):,} separate pieces, of {sizes.min():,} to "
            f"{sizes.max():,} samples, so it cannot say how they form {k} clusters. Raise "
            f"neighbors, ask for {len(sizes):,} clusters, or use kernel='rbf'."
        )


def centered_embedding(kernel: Operator, k: int, tol: float | None, seed: int) -> Embedding:
    """The top k - 1 eigenvectors of PKP, each times the root of its eigenvalue."""
    return Embedding.of(eigenpairs(kernel.centered(), k - 1, tol=tol, seed=seed), None)


def degree_embedding(
    kernel: Operator,
    checked: Callable[[np.ndarray], np.ndarray],
    k: int,
    tol: float | None,
    seed: int,
) -> Embedding:
    """The k - 1 eigenvectors of D^-½ K D^-½ after the trivial one, times D^-½."""
    if isinstance(kernel, SparseOperator):
        roots = np.sqrt(checked(kernel @ np.ones(kernel.n)))
        pairs = _beyond_the_pieces(kernel.scaled(1 / roots), roots, k, tol, seed)
    else:
        # The pass for the degrees has room for more vectors, whose products save the solver one.
        probes = np.random.default_rng(seed).random((kernel.n, _VECTORS_IN_A_PASS))
        probes -= probes.mean(axis=0)
        probes[:, 0] = 1
        sums = kernel @ probes
        roots = np.sqrt(checked(sums[:, 0]))
        trivial, start = roots / np.linalg.norm(roots), sums[:, 1:] / roots[:, None]
        start -= np.outer(trivial, trivial @ start)
        normalized = kernel.scaled(1 / roots) - low_rank(trivial)
        pairs = eigenpairs(normalized, k - 1, tol=tol, seed=seed, start=start)
    return Embedding.of(pairs, roots**2)


def _beyond_the_pieces(
    graph: SparseOperator, roots: np.ndarray, k: int, tol: float | None, seed: int
) -> Eigenpairs:
    """Each connected piece has the eigenvalue 1, with a known vector."""
    # Strong components are the same on a symmetric graph, and are found without a transpose.
    count, piece = connected_components(graph.to_scipy(), connection="strong")
    if count > k:
        raise ShatteredGraphError(np.bincount(piece), k)
    volumes = np.sqrt(np.bincount(piece, roots**2))
    known = np.zeros((graph.n, count))
    known[np.arange(graph.n), piece] = roots / volumes[piece]
    # The first column of this rotation gives the trivial vector, and the rest tell pieces apart.
    contrasts = known @ np.linalg.qr(volumes[:, None], mode="complete").Q[:, 1:]
    errors = np.linalg.norm(graph @ contrasts - contrasts, axis=0)
    if count == k:
        return Eigenpairs(np.ones(k - 1), contrasts, errors, 1, np.nan)
    rest = eigenpairs(graph - low_rank(known, 1.5), k - count, tol=tol, seed=seed)
    return rest._replace(
        values=np.append(np.ones(count - 1), rest.values),
        vectors=np.column_stack([contrasts, rest.vectors]),
        residuals=np.append(errors, rest.residuals),
    )
