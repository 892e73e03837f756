"""Whether new samples hold a known signal, at a false-alarm rate that heavy tails do not upset."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from rmtdist.checks import positive_number
from rmtdist.errors import InputError
from rmtdist.methods import scatter
from rmtdist.methods.arguments import by_feature
from rmtdist.methods.covariance_rows import Rows
from rmtdist.methods.covariance_table import Table
from rmtdist.operators.design import DesignMatrix
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Memory
from rmtdist.theory.robust import false_alarm_rate, tyler_slack
from rmtdist.tiles.scatter import as_complex, strip_rows

_MOST_SHARE = 0.9  # at 1 the estimate is the identity, which says nothing of the noise


def detect(
    data: Any,
    direction: ArrayLike,
    *,
    noise: Any,
    false_alarm: float = 0.01,
    shrinkage: float | None = None,
    memory: Memory = None,
) -> xr.Dataset:
    """Test each row of ``data`` for a signal along ``direction``, given rows of ``noise`` alone.

    The noise may be correlated and heavy-tailed, real or complex, and has mean zero. Its
    covariance is estimated by the regularised Tyler estimator, as in `covariance`. ``statistic``
    is the squared cosine between a row and the direction once that is whitened, ``pvalue`` the
    chance that noise gives as much (Couillet, Kammoun and Pascal), and ``detected`` whether that
    is at most ``false_alarm``.
    """
    positive_number("false_alarm", false_alarm, most=1)
    if shrinkage is not None and positive_number("shrinkage", shrinkage, most=1) == 1:
        raise InputError("With shrinkage=1 the false-alarm rate is unknown. Give a smaller one.")
    tested, table = Table(data, memory), Table(noise, memory)
    steering = _checked(direction, tested, table)
    rows = Rows(table, center=False, own_units=False, history=scatter.HISTORY)
    rows.refuse_constant_columns("Every sensor must have noise")
    rows.settle_ties(rows.moments().distances, leave_out=True)
    share = min(scatter.best_identity_share(rows), _MOST_SHARE) if shrinkage is None else 1.0
    fit = scatter.regularized_tyler(rows, shrinkage=shrinkage, share=share)
    values, vectors = rows.eigenpairs(fit.scatter / rows.units[0] ** 2)
    rho = scatter.shrinkage_of(values, fit.identity_share)
    ridge = fit.identity_share * values.mean()
    values = scatter.toward_identity(values, fit.identity_share)

    matched = scatter.solve(values, vectors, steering.conj())
    gain = (steering @ matched).real
    slack = tyler_slack(ratio=rows.p / rows.freedom, shrinkage=rho)
    variance = (1 - ridge * np.vdot(matched, matched).real / gain) / ((1 - rho) * slack)
    if not 0 < variance < rows.p:
        raise InputError(
            f"{rows.n:,} rows of noise are too few to set a threshold at shrinkage {rho:.3g}. "
            "Give more rows, or a larger shrinkage."
        )
    statistic = _statistics(tested, values, vectors, matched / np.sqrt(gain))
    pvalues = false_alarm_rate(
        statistic, n_features=rows.p, variance=variance, is_complex=table.is_complex
    )
    detected = pvalues <= false_alarm
    variables = {
        "statistic": ("sample", statistic),
        "pvalue": ("sample", pvalues),
        "detected": ("sample", detected),
        "predicted_statistic": variance / rows.p,
        "shrinkage": rho,
    }
    asked = {"false_alarm": false_alarm, "shrinkage": shrinkage, "memory": memory}
    attrs = describe("detection", asked) | {
        **tested.description,
        "summary": f"The signal is detected in {detected.sum():,} of {tested.n:,} samples. Noise "
        f"alone would give about {round(false_alarm * tested.n, 2):,g} detections.",
    }
    return xr.Dataset(variables, tested.coords.to_dataset().drop_dims("feature").coords, attrs)


def _checked(direction: ArrayLike, tested: Table, noise: Table) -> np.ndarray:
    if tested.p != noise.p or noise.p < 2:
        raise InputError(
            f"The data have {tested.p:,} columns and the noise {noise.p:,}. Give the same sensors, "
            "at least two, with samples in rows."
        )
    named = all(table.features.dtype.kind not in "iu" for table in (tested, noise))
    if named and not tested.features.equals(noise.features):
        raise InputError("The data and the noise name their columns differently. Match them.")
    steering = by_feature("direction", direction, noise.features)
    usable = steering.dtype.kind in "biufc" and np.isfinite(steering).all() and steering.any()
    if steering.shape != (noise.p,) or not usable:
        raise InputError(f"direction must be {noise.p:,} finite numbers, not all of them zero.")
    if tested.is_complex != noise.is_complex or steering.imag.any() > noise.is_complex:
        raise InputError("Real and complex numbers are mixed. Make the data and the noise alike.")
    return (
        steering / abs(steering).max() if noise.is_complex else steering.real / abs(steering).max()
    )


def _statistics(
    tested: Table, values: np.ndarray, vectors: np.ndarray, matched: np.ndarray
) -> np.ndarray:
    tested.samples.refuse_missing()
    design = DesignMatrix(tested.samples, tested.budget, reused=False)
    task = partial(_squared_cosines, values, vectors, matched)
    return np.concatenate([part for _, part in design.map(task, title="Testing")])


def _squared_cosines(
    values: np.ndarray, vectors: np.ndarray, matched: np.ndarray, block: np.ndarray
) -> np.ndarray:
    block = as_complex(block) if vectors.dtype.kind == "c" else block
    excess, parts = 1 / values[: vectors.shape[1]] - 1 / values[-1], []
    for strip in np.array_split(block, -(-len(block) // strip_rows(len(matched)))):
        power = abs(strip @ vectors) ** 2 @ excess + np.vecdot(strip, strip).real / values[-1]
        parts.append(abs(strip @ matched) ** 2 / np.where(power > 0, power, np.inf))
    return np.concatenate(parts).clip(0, 1)
