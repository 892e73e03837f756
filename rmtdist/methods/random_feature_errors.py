"""The errors that `random_feature_ridge` would have at each width and penalty, with no training."""

from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import positive_number, refuse_unknown_options, whole_number
from rmtdist.data.opening import open_like, open_samples, recorded_options
from rmtdist.data.samples import Samples
from rmtdist.data.targets import open_with_targets
from rmtdist.errors import InputError
from rmtdist.methods.hidden_layer import InputMap
from rmtdist.methods.random_features import open_training_rows
from rmtdist.methods.ridge_path import checked_alphas, usual_alphas
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.theory.activations import ActivationName, activation_named
from rmtdist.theory.random_features import RandomFeatures

_WIDTHS = [2**power for power in range(4, 17)]
_CLOSE_TO_BEST = 1.05


def random_feature_errors(
    data: Any,
    target: Any = None,
    *,
    width: Any = None,
    activation: ActivationName = "relu",
    alpha: Any = None,
    gain: float = 1.0,
    scale: bool = False,
    test: Any = None,
    test_target: Any = None,
    memory: Memory = None,
    **table_options: Any,
) -> xr.Dataset:
    """Predict the mean squared errors of `random_feature_ridge`, averaged over its seeds.

    ``width`` and ``alpha`` may be lists, and the other options are that function's. The error on
    new rows is predicted from the training rows alone, and also on the rows ``test`` if given,
    whose ``test_target`` is by default the column ``target``. This takes one n × n
    eigendecomposition, however many widths and penalties there are.
    """
    refuse_unknown_options(table_options, random_feature_errors, open_samples)
    given = _WIDTHS if width is None else np.ravel(width).tolist() or [width]
    widths = np.unique([whole_number("width", each) for each in given])
    gain, alphas = positive_number("gain", gain), checked_alphas(alpha)
    activation_named(activation)
    samples, targets = open_training_rows(data, target, table_options | {"memory": memory})
    new, wanted = _test_rows(samples, target, test, test_target, table_options)
    n, extra = samples.n, new.n if new else 0
    Budget.of(memory).require(
        8 * (n * max(3 * n, 2 * n + 2 * extra) + 3 * (n + extra) * samples.p),
        f"the expected kernel of {n:,} rows (limit= takes fewer)",
    )
    inputs = InputMap.of(samples, gain=gain, scale=scale)
    rows = [inputs(each.read(np.arange(each.n))) if each else None for each in (samples, new)]
    model = RandomFeatures(
        np.asarray(rows[0]), targets, rows[1], wanted, activation=activation, intercept=True
    )
    if alphas is None:
        # A fit's own penalties lie about its mean eigenvalue, which is up to n times a variance.
        alphas = usual_alphas(model.eigenvalues.sum())
    errors = model.errors(widths[:, None], alphas)
    found = {"training_error": errors.training_error, "error": errors.left_out_error}
    if new:
        found["test_error"] = errors.test_error
    result = xr.Dataset(
        {f"predicted_{name}": (("width", "alpha"), values) for name, values in found.items()},
        {"width": widths, "alpha": alphas},
    )
    result["best_alpha"] = result["predicted_error"].idxmin("alpha")
    parameters = {"width": width, "activation": activation, "alpha": alpha, "gain": gain}
    parameters |= {"scale": scale, "memory": memory} | recorded_options(table_options)
    return result.assign_attrs(
        describe("random_feature_errors", parameters),
        **samples.description,
        summary=_summary(result["predicted_error"].min("alpha")),
    )


def _test_rows(
    samples: Samples, target: Any, test: Any, test_target: Any, table_options: dict[str, Any]
) -> tuple[Samples | None, np.ndarray | None]:
    if test is None and test_target is None:
        return None, None
    if (
        test_target is None
        and isinstance(target, str)
        and target in samples.description["set_aside"]
    ):
        test_target = target
    if test is None or test_target is None:
        raise InputError("Give both test and test_target, or neither.")
    named = test_target if isinstance(test_target, str) else None
    shaping = samples.table.attrs["shaping"]
    # Rows with gaps are dropped only once they have their targets.
    missing = "drop-rows" if shaping["missing"] == "drop-rows" else None
    table = open_like(test, shaping | {"missing": None} if missing else shaping, labels=named)
    table, wanted = open_with_targets(
        table,
        table["truth"].to_numpy() if named else test_target,
        several=True,
        classes=table_options.get("classes"),
        missing=missing,
    )
    new = Samples(table)
    new.refuse_missing()
    return new, wanted


def _summary(errors: xr.DataArray) -> str:
    enough = errors.where(errors <= _CLOSE_TO_BEST * errors.min(), drop=True)[0]
    return (
        f"At its best penalty, a layer of {enough['width'].item():,} neurons should have a mean "
        f"squared error of {enough.item():.3g} on new rows. No wider one of these is "
        f"{_CLOSE_TO_BEST - 1:.0%} better."
    )
