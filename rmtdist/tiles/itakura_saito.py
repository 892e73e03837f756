"""Multiplicative steps on the Itakura-Saito divergence, for a block of rows.

The gradient is a difference of two positive parts, and a step multiplies by their ratio. The usual
step takes its root. This one goes twice as far, to where the majorising function is level with its
start, so the divergence still cannot rise (Févotte and Idier, 2011).
"""

from typing import NamedTuple

import numpy as np

_VALUES_IN_CACHE = 2**16
_FEWEST_ROWS = 32
_SMALLEST_SHARE = 1e-12  # a factor that reached 0 could never grow again


class Sweep(NamedTuple):
    codes: np.ndarray
    divergence: float
    """The sum over the block, with the new codes."""
    parts: np.ndarray
    """The block's share of the two parts of the atoms' gradient."""


def strip_rows(p: int) -> int:
    return max(_VALUES_IN_CACHE // p, _FEWEST_ROWS)


def stepped(factor: np.ndarray, parts: np.ndarray, axis: int) -> np.ndarray:
    """``axis`` is that of the components."""
    factor = factor * (parts[0] / parts[1])
    return np.maximum(factor, _SMALLEST_SHARE * factor.max(axis, keepdims=True), out=factor)


def sweep(atoms: np.ndarray, steps: int, codes: np.ndarray, block: np.ndarray) -> Sweep:
    """Improve the codes, a strip at a time so that no array of the block's size is made."""
    (n, p), codes = block.shape, codes.copy()
    height = min(strip_rows(p), n)
    room, upright = np.empty(3 * height * p, block.dtype), np.ascontiguousarray(atoms.T)
    parts, divergence = np.zeros((2, *atoms.shape)), 0.0
    for start in range(0, n, height):
        strip, own = np.ascontiguousarray(block[start : start + height]), codes[start:][:height]
        work = room[: 3 * strip.size].reshape(3, *strip.shape)
        for _ in range(steps):
            _weigh(own, atoms, strip, work)
            own[:] = stepped(own, work[:2] @ upright, axis=1)
        _weigh(own, atoms, strip, work)
        parts += own.T @ work[:2]
        ratios = work[2]
        ratios -= np.log(ratios, out=work[0])
        divergence += float(ratios.sum()) - strip.size
    return Sweep(codes, divergence, parts)


def _weigh(codes: np.ndarray, atoms: np.ndarray, strip: np.ndarray, work: np.ndarray) -> None:
    """Fill ``work`` with X / R², 1 / R and X / R, for the fit R."""
    weighted, inverse, ratios = work
    np.divide(1, np.matmul(codes, atoms, out=inverse), out=inverse)
    np.multiply(np.multiply(strip, inverse, out=ratios), inverse, out=weighted)
