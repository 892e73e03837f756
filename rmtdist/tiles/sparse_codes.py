"""Sparse codes of rows on a dictionary: each minimises ``½‖x - aD‖² + α·Ω(a)``.

The loops see a row through Dx, and the dictionary through its Gram matrix DDᵀ.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from rmtdist.tiles.cholesky import remove_variable, solve_transposed, solve_upper, times_sparse
from rmtdist.tiles.compiled import compiled
from rmtdist.tiles.losses import row_strips
from rmtdist.tiles.proximal import GroupNorm, clearing_steps, group_norms, shrink_groups
from rmtdist.tiles.sparse_block import SparseBlock

_RIDGE = 1e-10  # so that dependent atoms can be factored
_ROUNDING = 1e-9  # of α
_TREE_GAP = 1e-5  # of ‖x‖²/2
_MOST_TREE_STEPS, _STEPS_BETWEEN_GAPS = 5000, 10


class Coded(NamedTuple):
    rows: Any
    codes: csr_array
    losses: np.ndarray
    """Each row's ``½‖x - aD‖²``."""
    penalty: float


@dataclass(frozen=True, eq=False)
class Coder:
    """Ω is the l1 norm, unless there is a ``tree``."""

    atoms: np.ndarray
    alpha: float
    tree: GroupNorm | None
    positive: bool

    def strips(self, block: Any, *, refit: bool = False) -> Iterator[Coded]:
        """``refit`` keeps each code's atoms, and gives them their least-squares weights."""
        dense = isinstance(block, np.ndarray)
        block = block.entries if isinstance(block, SparseBlock) else block
        width = 4 * len(self.atoms) + dense * block.shape[1]
        for strip in row_strips(block.shape[0], width, 1):
            rows = block[strip].astype(np.float64, copy=False)
            products, squares = np.ascontiguousarray(rows @ self.atoms.T), (rows * rows).sum(axis=1)
            weights, penalty = self._minima(products, squares)
            if refit:
                _refit(self._gram, products, weights)
            codes, fits = csr_array(weights), _fits(self._gram, products, weights)
            yield Coded(rows, codes, (squares / 2 - fits).clip(0), self.alpha * penalty)

    def _minima(self, products: np.ndarray, squares: np.ndarray) -> tuple[np.ndarray, float]:
        codes, tree = np.zeros_like(products), self.tree
        if tree is None:
            _lasso_codes(self._gram, products, self.alpha, self.positive, codes)
            return codes, np.abs(codes).sum()
        groups = tree.owner, tree.parent, tree.weight, tree.outermost
        _tree_codes(
            self._gram, products, squares, self.alpha, self.positive, self._step, groups, codes
        )
        return codes, tree.value(codes).sum()

    @cached_property
    def _gram(self) -> np.ndarray:
        return self.atoms @ self.atoms.T

    @cached_property
    def _step(self) -> float:
        return 1 / max(np.linalg.eigvalsh(self._gram)[-1], 1.0)


@compiled
def _lasso_codes(
    gram: np.ndarray, products: np.ndarray, alpha: float, positive: bool, codes: np.ndarray
) -> None:
    """Exactly: add the atom that the residual pulls most, and step until a sign would change."""
    k = len(gram)
    factor, members = np.empty((k, k)), np.empty(k, np.intp)
    pull, signs, work = np.empty(k), np.empty(k), np.empty((1, k))
    for row in range(len(products)):
        code, size = codes[row], 0
        for _ in range(20 * k):
            for j in range(k):
                pull[j] = products[row, j]
            for at in range(size):
                weight, along = code[members[at]], gram[members[at]]
                for j in range(k):
                    pull[j] -= weight * along[j]
            for at in range(size):
                pull[members[at]] = 0
            best, most = -1, alpha * (1 + _ROUNDING)
            for j in range(k):
                if (pull[j] if positive else abs(pull[j])) > most:
                    best, most = j, abs(pull[j])
            if best < 0:
                break
            signs[best] = np.sign(pull[best])
            _append(gram, factor, members, size, best, work)
            size += 1
            while size:
                for at in range(size):
                    work[0, at] = products[row, members[at]] - alpha * signs[members[at]]
                goal = _solved(factor, size, work)
                leaving, length = -1, 1.0
                for at in range(size):
                    now = code[members[at]]
                    if goal[at] * signs[members[at]] < 0 and now / (now - goal[at]) < length:
                        leaving, length = at, now / (now - goal[at])
                for at in range(size):
                    code[members[at]] += length * (goal[at] - code[members[at]])
                if leaving < 0:
                    break
                code[members[leaving]] = 0
                remove_variable(factor, size, leaving)
                size -= 1
                for at in range(leaving, size):
                    members[at] = members[at + 1]


@compiled
def _append(
    gram: np.ndarray, factor: np.ndarray, members: np.ndarray, size: int, new: int, work: np.ndarray
) -> None:
    coupling, left = work[0, :size].reshape((1, size)), gram[new, new]
    for at in range(size):
        coupling[0, at] = gram[new, members[at]]
    solve_transposed(factor, coupling)
    for at in range(size):
        factor[at, size] = coupling[0, at]
        left -= coupling[0, at] ** 2
    factor[size, size], members[size] = np.sqrt(max(left, _RIDGE)), new


@compiled
def _solved(factor: np.ndarray, size: int, work: np.ndarray) -> np.ndarray:
    vector = work[0, :size]
    solve_transposed(factor, vector.reshape((1, size)))
    solve_upper(factor, vector)
    return vector


@compiled
def _refit(gram: np.ndarray, products: np.ndarray, codes: np.ndarray) -> None:
    """An atom that those before it already span is left out."""
    k = len(gram)
    factor, members, work = np.empty((k, k)), np.empty(k, np.intp), np.empty((1, k))
    for row in range(len(codes)):
        size = 0
        for j in range(k):
            if codes[row, j] != 0:
                _append(gram, factor, members, size, j, work)
                size += factor[size, size] ** 2 > 2 * _RIDGE
                codes[row, j] = 0
        for at in range(size):
            work[0, at] = products[row, members[at]]
        for at, weight in enumerate(_solved(factor, size, work)):
            codes[row, members[at]] = weight


@compiled
def _fits(gram: np.ndarray, products: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """What each code takes off ``½‖x‖²``."""
    fits = np.zeros(len(codes))
    for row in range(len(codes)):
        code = codes[row]
        for i in range(len(code)):
            if code[i] != 0:
                overlap = 0.0
                for j in range(len(code)):
                    overlap += gram[i, j] * code[j]
                fits[row] += code[i] * (products[row, i] - overlap / 2)
    return fits


@compiled
def _tree_codes(
    gram: np.ndarray,
    products: np.ndarray,
    squares: np.ndarray,
    alpha: float,
    positive: bool,
    step: float,
    groups: tuple[np.ndarray, ...],
    codes: np.ndarray,
) -> None:
    """FISTA with restarts, each row until its own duality gap is small."""
    owner, parent, weight, outermost = groups
    k, least = len(gram), 0.0 if positive else -np.inf
    ahead, new, work = np.empty(k), np.empty(k), np.empty(len(parent))
    for row in range(len(products)):
        code, product, momentum = codes[row], products[row], 1.0
        ahead[:] = 0
        for count in range(1, _MOST_TREE_STEPS):
            overlap, uphill = times_sparse(gram, ahead), 0.0
            for j in range(k):
                new[j] = max(ahead[j] + step * (product[j] - overlap[j]), least)
            shrink_groups(new, step * alpha, owner, parent, weight, work)
            for j in range(k):
                uphill += (ahead[j] - new[j]) * (new[j] - code[j])
            before = 1.0 if uphill > 0 else momentum
            momentum = (1 + np.sqrt(1 + 4 * before**2)) / 2
            for j in range(k):
                ahead[j] = new[j] + (before - 1) / momentum * (new[j] - code[j])
                code[j] = new[j]
            if count % _STEPS_BETWEEN_GAPS:
                continue
            overlap, pairing, residual = times_sparse(gram, code), 0.0, squares[row]
            work[:] = 0
            for j in range(k):
                work[owner[j]] += max(product[j] - overlap[j], least) ** 2
                pairing += code[j] * (product[j] - overlap[j])
                residual -= code[j] * (2 * product[j] - overlap[j])
            scaling = alpha / max(clearing_steps(work, parent, weight, outermost).max(), alpha)
            penalty = alpha * group_norms(codes[row : row + 1], owner, parent, weight)[0]
            gap = (1 - scaling) ** 2 * residual / 2 + penalty - scaling * pairing
            if gap <= _TREE_GAP * squares[row] / 2:
                break
