"""Fitting a dictionary's atoms, by turns with the codes (Mairal et al., 2010)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import vstack

from rmtdist.tiles.sparse_codes import Coded, Coder

_STEPS_ON_A_SAMPLE = 100
_ROWS_PER_ATOM_IN_A_STEP, _FEWEST_ROWS_IN_A_STEP = 2, 128
_FORGETTING = 20  # step t keeps the share (1 - 1/t)²⁰ of the sums before it
_STEPS_BETWEEN_RENEWALS = 10
_SWEEPS_AFTER_A_PASS = 5


@dataclass
class CodeSums:
    """All that the atoms need of the rows X and their codes A."""

    overlaps: np.ndarray
    """AᵀA."""
    pulls: np.ndarray
    """AᵀX."""
    uses: np.ndarray
    loss: float = 0.0
    penalty: float = 0.0

    @classmethod
    def of(cls, coder: Coder, strips: Iterable[Coded]) -> CodeSums:
        k = len(coder.atoms)
        sums = cls(np.zeros((k, k)), np.zeros_like(coder.atoms), np.zeros(k))
        for rows, codes, losses, penalty in strips:
            sums.overlaps += _dense(codes.T @ codes)
            sums.pulls += _dense(codes.T @ rows)
            sums.uses += np.bincount(codes.indices, minlength=k)
            sums.loss += losses.sum()
            sums.penalty += penalty
        return sums

    def add(self, other: CodeSums, *, keep: float = 1.0) -> CodeSums:
        for name, value in vars(other).items():
            setattr(self, name, keep * getattr(self, name) + value)
        return self


def block_sums(coder: Coder, block: Any) -> CodeSums:
    return CodeSums.of(coder, coder.strips(block))


def improved(coder: Coder, sums: CodeSums, sweeps: int = _SWEEPS_AFTER_A_PASS) -> Coder:
    """Move each atom in turn to its best place in the unit ball, for these codes."""
    atoms = coder.atoms.copy()
    for j in np.tile(np.flatnonzero(sums.overlaps.diagonal()), sweeps).tolist():
        atom = atoms[j] + (sums.pulls[j] - sums.overlaps[j] @ atoms) / sums.overlaps[j, j]
        if coder.positive:
            np.maximum(atom, 0, out=atom)
        atoms[j] = atom / max((atom @ atom) ** 0.5, 1)
    return replace(coder, atoms=atoms)


def rows_for_a_start(k: int) -> int:
    return _STEPS_ON_A_SAMPLE * _rows_in_a_step(k)


def started(
    coder: Coder, parents: np.ndarray, sample: np.ndarray, rng: np.random.Generator
) -> Coder:
    """Atoms learnt online from rows in memory, which leaves the passes little to do.

    A tree grows a level at a time, since no later step could move an atom to another branch.
    """
    levels = [parents < 0]
    while not levels[-1].all():
        levels.append(levels[-1][parents] | (parents < 0))
    steps = min(_STEPS_ON_A_SAMPLE, 3 * _STEPS_ON_A_SAMPLE // len(levels) + 1)
    for grown in levels:
        coder = _learnt_online(coder, grown, parents, sample, steps, rng)
    return coder


def _learnt_online(
    coder: Coder,
    grown: np.ndarray,
    parents: np.ndarray,
    sample: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> Coder:
    size = min(_rows_in_a_step(len(grown)), len(sample))
    sums, idle = CodeSums.of(coder, ()), ~coder.atoms.any(axis=1)
    for step in range(steps):
        rows = sample[rng.choice(len(sample), size, replace=False)]
        if step % _STEPS_BETWEEN_RENEWALS == 0:
            if (idle := idle & grown).any():
                coder = _renewed(coder, np.flatnonzero(idle), parents, rows, rng)
                sums.overlaps[idle], sums.overlaps[:, idle], sums.pulls[idle] = 0, 0, 0
            idle[:] = True
        latest = block_sums(coder, rows)
        coder = improved(coder, sums.add(latest, keep=(step / (step + 1)) ** _FORGETTING), 1)
        idle &= latest.uses == 0
    return coder


def _rows_in_a_step(k: int) -> int:
    return max(_ROWS_PER_ATOM_IN_A_STEP * k, _FEWEST_ROWS_IN_A_STEP)


def _renewed(
    coder: Coder, which: np.ndarray, parents: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> Coder:
    """These atoms give way to rows that are badly fitted, and in a tree lean on their parent."""
    strips, atoms = list(coder.strips(rows)), coder.atoms.copy()
    losses = np.concatenate([strip.losses for strip in strips])
    codes = vstack([strip.codes for strip in strips], format="csc")
    for j in which.tolist():
        leaning = 1 if parents[j] < 0 else codes[:, [parents[j]]].toarray()[:, 0] ** 2
        chances = losses * leaning / rng.exponential(size=len(rows))
        drawn = chances.argmax()
        atom = rows[drawn].clip(0) if coder.positive else rows[drawn]
        if not (chances[drawn] and atom.any()):
            atom = rng.random(len(atom)) - 0.5 * (not coder.positive)
        atoms[j], losses[drawn] = atom / np.linalg.norm(atom), 0
    return replace(coder, atoms=atoms)


def _dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
