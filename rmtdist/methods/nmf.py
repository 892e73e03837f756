"""Non-negative factors of a table of powers, in the Itakura-Saito divergence."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from rmtdist.checks import positive_number, refuse_unknown_options, whole_number
from rmtdist.data import open_samples, recorded_options
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.arguments import by_feature
from rmtdist.operators.design import DesignMatrix
from rmtdist.results import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.progress import stage
from rmtdist.tiles.itakura_saito import stepped, strip_rows, sweep

_FLOAT32_REACH, _FLOAT32_SPREAD = 1e15, 1e20
_STEPS_A_PASS_ON_FIXED_ATOMS = 10
_PASSES_COMPARED = 10  # a random start is near a saddle, where single passes gain little
_ROUNDING = 1e-7


def nmf(
    data: Any,
    components: int | None = None,
    *,
    atoms: ArrayLike | None = None,
    tol: float = 1e-4,
    max_passes: int = 1000,
    seed: int = 0,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """``code(sample, component)`` and ``atom(component, feature)``, whose product R fits the data.

    The fit lowers the mean of X/R - log(X/R) - 1, which counts quiet entries as much as loud ones.
    It is the likelihood of a power spectrogram that adds up independent Gaussian sources. Each
    step reads the data once.

    Parameters
    ----------
    data
        Anything that `open_samples` takes, with every value above 0.
    components
        How many atoms to learn. Each adds up to 1, and the one with the most power is first.
    atoms
        In place of ``components``: atoms to keep as they are, so that only the codes are fitted.
        Named features are matched by name.
    tol
        Stop when a step lowers the divergence by less than this share, on average over ten.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    """
    refuse_unknown_options(options, nmf, open_samples)
    asked = {"components": components, "tol": tol, "max_passes": max_passes, "seed": seed}
    tol, max_passes = positive_number("tol", tol), whole_number("max_passes", max_passes)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    if (components is None) == (atoms is None):
        raise InputError("Give either the number of components to learn, or the atoms to keep.")
    samples = Samples(open_samples(data, memory=memory, **options))
    kept = None if atoms is None else _checked_atoms(atoms, samples)
    k = whole_number("components", components) if kept is None else len(kept)
    design = _design(samples, k, Budget.of(memory))
    codes = (0.1 + rng.random((samples.n, k), np.float32)).astype(design.dtype, copy=False)
    if kept is None:
        start = _first_atoms(samples, k, rng)
        learnt, history, converged = _descend(design, codes, start, tol, max_passes, learn=True)
        codes, learnt = _in_order(codes, learnt)
    else:
        units = samples.moments.mean.sum() / kept.sum(axis=1)
        start, learnt = kept * units[:, None], kept
        _, history, converged = _descend(design, codes, start, tol, max_passes, learn=False)
        codes = codes * units
    powers = codes.sum(axis=0, dtype=np.float64) * learnt.sum(axis=1)
    summary = (
        f"{k:,} atom{'s' * (k > 1)} for {samples.n:,} samples of {samples.p:,} features, with a "
        f"mean Itakura-Saito divergence of {history[-1]:.4g} after {len(history):,} passes."
    ) + " It was still falling: raise max_passes." * (not converged)
    variables = {
        "code": (("sample", "component"), codes),
        "atom": (("component", "feature"), learnt),
        "power_share": ("component", powers / powers.sum()),
        "divergence": history[-1],
        "history": ("step", history),
        "converged": converged,
    }
    attrs = describe("nmf", asked | {"memory": memory} | recorded_options(options))
    return xr.Dataset(
        variables, samples.table.coords, attrs | samples.description | {"summary": summary}
    )


def _checked_atoms(atoms: ArrayLike, samples: Samples) -> np.ndarray:
    array, p = by_feature("atoms", atoms, samples.table.indexes["feature"]), samples.p
    if array.ndim != 2 or array.shape[1] != p or array.dtype.kind not in "biuf":
        raise InputError(
            f"atoms must be rows of {p:,} numbers, one for each feature; got {array.dtype} of "
            f"shape {array.shape}."
        )
    if not (np.isfinite(array) & (array >= 0)).all():
        raise InputError("The atoms hold negative, missing or infinite values. Mend them first.")
    if not (array.any(axis=0).all() and array.any(axis=1).all()):
        raise InputError("An atom is all 0, or a feature is 0 in every atom. Add a small floor.")
    return array.astype(np.float64)


def _design(samples: Samples, k: int, budget: Budget) -> DesignMatrix:
    n, p = samples.n, samples.p
    in_a_task = 8 * (4 * min(strip_rows(p), n) + 6 * k) * p
    held = 8 * k * (3 * n + 6 * p) + in_a_task * budget.crew.threads
    budget.require(held, f"{k:,} components of {n:,} samples")
    low, high = samples.moments.minimum.min(), samples.moments.maximum.max()
    if low <= 0:
        column = samples.table["feature"].values[samples.moments.minimum.argmin()]
        raise InputError(
            f"The feature {column} holds {low:g}, and the Itakura-Saito divergence needs values "
            "above 0. Give powers, with a noise floor added. For counts, use scikit-learn's NMF."
        )
    narrow = max(high, 1 / low) < _FLOAT32_REACH and high < _FLOAT32_SPREAD * low
    left = replace(
        budget,
        in_use=budget.in_use + held,
        spare=budget.spare - held,
        worker_spare=budget.worker_spare - (in_a_task if budget.crew.remote else held),
    )
    return DesignMatrix(samples, left, dtype=np.float32 if narrow else np.float64)


def _first_atoms(samples: Samples, k: int, rng: np.random.Generator) -> np.ndarray:
    """The shapes of random rows, which need far fewer passes than random numbers."""
    rows = samples.read(np.sort(rng.choice(samples.n, min(k, samples.n), replace=False)))
    shapes = np.resize(rows, (k, samples.p)) / samples.moments.mean
    shapes /= shapes.mean(axis=1, keepdims=True)
    return samples.moments.mean * (shapes + rng.uniform(0.05, 0.15, shapes.shape))


def _descend(
    design: DesignMatrix,
    codes: np.ndarray,
    atoms: np.ndarray,
    tol: float,
    max_passes: int,
    *,
    learn: bool,
) -> tuple[np.ndarray, list[float], bool]:
    """Improve ``codes`` in place. Returns the atoms, each pass's divergence, and if it settled."""
    history: list[float] = []
    steps, span = (1, _PASSES_COMPARED) if learn else (_STEPS_A_PASS_ON_FIXED_ATOMS, 1)
    with stage("Factorising") as advance:
        while True:
            parts, total = np.zeros((2, *atoms.shape)), 0.0
            function = partial(sweep, atoms.astype(design.dtype), steps)
            wave = design.budget.crew.threads
            for rows, found in design.map(function, codes, title="Factorising", wave=wave):
                codes[rows], total = found.codes, total + found.divergence
                parts += found.parts
            if not np.isfinite(total):
                raise InputError("The values span too many powers of ten. Add a noise floor.")
            history.append(max(total / (design.n * design.p), 0))
            advance(note=f"pass {len(history):,}, divergence {history[-1]:.5g}")
            gain = history[-1 - span] - history[-1] if len(history) > span else np.inf
            settled = bool(gain <= steps * span * tol * history[-1] + _ROUNDING)
            if settled or len(history) == max_passes:
                return atoms, history, settled
            if learn:
                atoms = stepped(atoms, parts, axis=0)


def _in_order(codes: np.ndarray, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both factors by falling power, with each atom's sum moved into its codes."""
    sums = atoms.sum(axis=1)
    order = np.argsort(-codes.sum(axis=0, dtype=np.float64) * sums, kind="stable")
    return codes[:, order] * sums[order], (atoms / sums[:, None])[order]
