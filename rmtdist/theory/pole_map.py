"""Maps ``Z(u) = u + constant + Σ residue/(u - pole)`` with positive residues.

The general-covariance and punctured laws are both read off such a map. Its real critical points
go to the edges of the support, and each ``z`` above the real axis has one preimage above it, from
which the density, the CDF and the Stieltjes transform follow.
"""

from collections.abc import Callable

import numpy as np

from rmtdist.errors import ComputationError
from rmtdist.theory.parameters import Complexes, Floats

_BLOCK = 2**15  # points × poles held at once: small enough for the cache
_MAX_STEPS = 2000


def in_blocks(
    function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, n_poles: int
) -> np.ndarray:
    """Apply ``function`` to a few points at a time, joining its results along the last axis."""
    step = max(1, _BLOCK // n_poles)
    starts = range(0, max(len(points), 1), step)
    return np.concatenate([function(points[i : i + step]) for i in starts], axis=-1)


def pole_sums(u: Complexes, poles: Floats, weights: Floats) -> Complexes:
    """``Σ weight/(u - pole)`` and ``Σ weight/(u - pole)²``, stacked."""

    def moments(u: Complexes) -> Floats:
        # Real arithmetic in place is several times faster than complex division.
        across = u.real[:, None] - poles
        inverse = across * across
        inverse += u.imag[:, None] ** 2
        np.reciprocal(inverse, out=inverse)
        across *= inverse
        first = across @ weights, inverse @ weights
        inverse *= across
        across *= across
        return np.array([*first, across @ weights, inverse @ weights])

    real, modulus, real_squared, mixed = in_blocks(moments, u, len(poles))
    height = u.imag
    return np.array(
        [real - 1j * height * modulus, 2 * real_squared - modulus - 2j * height * mixed]
    )


def critical_points(poles: Floats, residues: Floats) -> Floats:
    """The real roots of ``ψ(u) = Σ residue/(u - pole)² = 1``, a row for each piece of support.

    Between sorted poles ``ψ^(-1/2)`` is concave, so Newton's method climbs from a pole to the
    nearest root without overshooting it, or passes the summit, which proves there is none.
    """

    def sums(u: Floats) -> Floats:
        inverse = 1 / (u[:, None] - poles)
        squared = inverse * inverse
        return np.array([squared @ residues, (squared * inverse) @ residues])

    def climb(index: np.ndarray, direction: int, limit: Floats) -> Floats:
        u = poles[index] + direction * np.sqrt(residues[index])
        active = np.arange(len(u))
        while active.size:
            psi, cubes = in_blocks(sums, u[active], len(poles))
            rising = direction * cubes > 0
            step = psi * (np.sqrt(psi) - 1) / np.where(rising, cubes, np.nan)
            u[active] += step
            u[~(direction * (limit - u) > 0)] = np.nan
            precision = 1e-15 * (np.abs(u[active]) + np.abs(u[active] - poles[index[active]]))
            active = active[direction * step > precision]
        return u

    # Its two neighbours alone keep ψ above 1 in nearly every gap between many poles.
    cube_roots = np.cbrt(residues)
    gaps = np.flatnonzero((cube_roots[:-1] + cube_roots[1:]) ** 1.5 < np.diff(poles))
    ends = climb(np.append(gaps, len(poles) - 1), 1, np.append(poles[gaps + 1], np.inf))
    gaps, ends = gaps[np.isfinite(ends[:-1])], ends[np.isfinite(ends)]
    starts = climb(np.append(0, gaps + 1), -1, np.append(-np.inf, poles[gaps]))
    is_open = starts[1:] > ends[:-1]
    return np.column_stack([starts[np.append(True, is_open)], ends[np.append(is_open, True)]])


def preimage(
    z: Complexes,
    mapping: Callable[[Complexes], tuple[Complexes, Complexes, Floats]],
    start: Complexes,
) -> Complexes:
    """The ``u`` on or above the real axis with ``Z(u) = z``; for real ``z``, the limit from above.

    ``mapping`` returns ``Z``, ``Z′`` and the size of the terms summed in ``Z``, and must take
    ``start`` above the axis. ``Z`` is one-to-one where ``u`` and ``Z(u)`` both lie above it, so
    Newton steps that stay there cannot reach a false root. Each aims a little short of ``z`` and
    above it, less so after every success.
    """
    u = start.copy()
    image, slope, size = mapping(u)
    trust = np.full(len(z), 8.0)
    for _ in range(_MAX_STEPS):
        miss = z - image
        i = np.flatnonzero(np.abs(miss) > 1e-13 * size)
        if not i.size:
            # A last full step costs nothing, and is safe except on an edge, where Z′ vanishes.
            u += miss / np.where(np.abs(miss) < np.abs(slope) ** 2 * np.abs(u), slope, np.inf)
            return u.real + 1j * np.abs(u.imag)
        caution = 1 / (1 + trust[i])
        trial = u[i] + (1 - caution) * (miss[i] + 0.5j * caution * np.abs(miss[i])) / slope[i]
        reached = mapping(trial)
        above = (trial.imag > 0) & (reached[0].imag > 0)
        good = above & (np.abs(z[i] - reached[0]) < np.abs(miss[i]))
        for state, new in zip((u, image, slope, size), (trial, *reached), strict=True):
            state[i[good]] = new[good]
        trust[i] = np.where(good, np.minimum(trust[i] * 6, 1e6), np.sqrt(trust[i] + 1) - 1)
    raise ComputationError(
        "The limit law could not be evaluated to full precision. Check that the parameters are "
        "not many orders of magnitude apart."
    )
