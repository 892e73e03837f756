"""The kernel that suits some labelled samples, chosen by the error that it should have."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.checks import whole_number
from rmtdist.data import open_samples, recorded_options, split_options
from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.lssvm import lssvm
from rmtdist.results import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.theory.kernel_classifiers import CANDIDATES, Contrast, lssvm_scores
from rmtdist.theory.kernel_expansion import concentration_point

_MOST_ROWS, _FEWEST_ROWS = 1500, 200
_ROWS_IN_A_CLASS = 20  # drawn even from a rare one, and needed to estimate its moments
_FEWEST_FEATURES, _MOST_CLASSES = 30, 12
_COPIES_OF_THE_ROWS = 6
_EVERY_THIRD = slice(None, None, 3)
# The limit is off by this much even on Gaussians, at sizes like the sample's.
_BIAS, _BIAS_AS_A_SHARE = 0.01, 0.25


class _Drawn(NamedTuple):
    rows: np.ndarray
    codes: np.ndarray
    memory: Memory

    def left_out_error(self, candidate: int, alpha: float | None) -> float:
        kernel = CANDIDATES[candidate]
        result = lssvm(self.rows, self.codes, kernel=kernel, alpha=alpha, memory=self.memory)
        return result["predicted_error"].item()


def choose_kernel(
    data: Any, labels: Any = None, *, seed: int = 0, memory: Memory = None, **options: Any
) -> xr.Dataset:
    """The slope and curvature of the kernel that best tells these classes apart.

    ``attrs["kernel"]`` names it, for the ``kernel=`` of any method. ``predicted_error(candidate)``
    is that of `lssvm` on all n rows with ``alpha=n``, from the moments of a sample of them. If
    leave-one-out on that sample contradicts it, it is withheld, and ``left_out_error`` chooses.

    Parameters
    ----------
    data, labels
        The samples, and their classes: a column of them, a file or an array.
    **options
        Those of `open_samples`.
    """
    selection, rest = split_options(options)
    scale, seed = rest.pop("scale", False), whole_number("seed", seed, least=0)
    for name in rest:
        raise InputError(f"There is no option {name!r} here. Give only those of open_samples.")
    samples = Samples(open_samples(data, labels=labels, scale=scale, memory=memory, **selection))
    if "truth" not in samples.table.coords:
        raise InputError("Give the labels: a column of the data, a file or an array.")
    codes = pd.factorize(samples.table["truth"].values, sort=True)[0]
    if not 2 <= len(sizes := np.bincount(codes)) <= _MOST_ROWS // _ROWS_IN_A_CLASS:
        raise InputError(
            f"A kernel is chosen for 2 to {_MOST_ROWS // _ROWS_IN_A_CLASS} classes, and these "
            f"labels have {len(sizes):,}. Check them, or pick some with classes."
        )
    if not samples.moments.variance.any():
        raise InputError(f"All {samples.n:,} rows are the same, so no kernel tells them apart.")
    drawn = _draw(samples, codes, seed, memory)
    predicted, withheld = _checked_prediction(drawn, sizes)
    left_out = np.full(len(CANDIDATES), np.nan)
    if withheld:
        tried = range(len(CANDIDATES))[_EVERY_THIRD]
        left_out[_EVERY_THIRD] = [drawn.left_out_error(each, None) for each in tried]
    best = int(np.nanargmin(left_out if withheld else predicted))
    verdict = (
        f"by leave-one-out on {len(drawn.rows):,} rows, where it errs {left_out[best]:.1%}. No "
        f"error is predicted: {withheld}."
        if withheld
        else f"for its predicted error of {predicted[best]:.1%}, against {predicted[0]:.1%} for "
        "a linear one."
    )
    variables = {
        "slope": ("candidate", [kernel.slope + 0.0 for kernel in CANDIDATES]),
        "curvature": ("candidate", [kernel.curvature for kernel in CANDIDATES]),
        "predicted_error": ("candidate", predicted),
        "left_out_error": ("candidate", left_out),
    }
    asked = {"seed": seed, "scale": scale, "memory": memory} | recorded_options(selection)
    attrs = describe("choose_kernel", asked) | {
        **samples.description,
        "kernel": str(CANDIDATES[best]),
        "withheld": {"predicted_error": withheld} if withheld else {},
        "summary": f"{samples.n:,} samples of {samples.p:,} features, in {len(sizes)} classes. "
        f"Chose the {CANDIDATES[best]} kernel {verdict} "
        f"{table_notes(samples, scale=scale)}".strip(),
    }
    return xr.Dataset(variables, {"candidate": list(map(str, CANDIDATES))}, attrs)


def _draw(samples: Samples, codes: np.ndarray, seed: int, memory: Memory) -> _Drawn:
    """Rows of each class, in proportion."""
    budget, sizes, rng = Budget.of(memory), np.bincount(codes), np.random.default_rng(seed)
    row_bytes = 8 * _COPIES_OF_THE_ROWS * samples.p
    count = np.clip(budget.spare / 2 / row_bytes, _FEWEST_ROWS, _MOST_ROWS)
    counts = np.minimum(np.maximum(count * sizes // len(codes), _ROWS_IN_A_CLASS), sizes)
    budget.require(counts.sum() * row_bytes, "a sample of the rows")
    parts = [rng.permutation(np.flatnonzero(codes == a))[: int(m)] for a, m in enumerate(counts)]
    chosen = np.sort(np.concatenate(parts))
    rows = samples.read(chosen).astype(np.float64)
    rows -= rows.mean(axis=0)
    rows /= abs(rows).max() or 1  # the limit takes fourth powers of variances
    return _Drawn(rows, codes[chosen], memory)


def _checked_prediction(drawn: _Drawn, sizes: np.ndarray) -> tuple[np.ndarray, str]:
    """Each candidate's error with ``sizes`` training rows, or NaN and the reason."""
    (rows, codes, _), none = drawn, np.full(len(CANDIDATES), np.nan)
    counts, k = np.bincount(codes), len(sizes)
    if rows.shape[1] < _FEWEST_FEATURES or k > _MOST_CLASSES or counts.min() < _ROWS_IN_A_CLASS:
        return none, (
            f"the theory needs {_FEWEST_FEATURES} features, and at most {_MOST_CLASSES} classes "
            f"of {_ROWS_IN_A_CLASS} rows or more"
        )
    if not all(np.ptp(rows[codes == a], axis=0).any() for a in range(k)):
        return none, "the rows of one class are all the same"
    tau, pairs = concentration_point(rows), {}
    for pair in combinations(range(k), 2):
        own = np.isin(codes, pair)
        pairs[pair] = Contrast.estimate(rows[own], codes[own])._replace(tau=tau)
    predicted = _errors(pairs, sizes)
    best = int(predicted.argmin())
    # A penalty of n is the limit's own. A smaller one must not do much better either.
    expected = _errors(pairs, counts)[best]
    for alpha in (len(rows), None):
        seen = drawn.left_out_error(best, alpha)
        noise = np.sqrt(max(seen, expected) / len(rows))
        if abs(seen - expected) > 3 * noise + _BIAS + _BIAS_AS_A_SHARE * expected:
            return none, f"theory expects {expected:.1%} where leave-one-out finds {seen:.1%}"
    return predicted, ""


def _errors(pairs: dict[tuple[int, int], Contrast], sizes: np.ndarray) -> np.ndarray:
    """Summed over the pairs of classes, which for more than two is an upper bound."""
    total = np.zeros(len(CANDIDATES))
    for pair, contrast in pairs.items():
        own = contrast._replace(sizes=sizes[list(pair)])
        errors = [lssvm_scores(own, kernel).error() for kernel in CANDIDATES]
        total += own.sizes.sum() / sizes.sum() * np.array(errors)
    return total
