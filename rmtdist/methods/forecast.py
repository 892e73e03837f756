"""How training a least-squares model will go, known before it is run."""

import math
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import one_of, positive_number, refuse_unknown_options, whole_number
from rmtdist.data.opening import open_samples, recorded_options
from rmtdist.data.samples import Samples
from rmtdist.data.targets import open_with_targets
from rmtdist.errors import InputError
from rmtdist.methods.forecast_outlook import Outlook
from rmtdist.methods.forecast_result import as_dataset
from rmtdist.methods.forecast_routes import FEWEST_PASSES, FORMS, Route, design_of
from rmtdist.methods.forecast_rows import RowSizes
from rmtdist.operators.options import checked_dtype
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.plan import Plan
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.descent import train
from rmtdist.theory.optimizers import Optimizer

_FLOAT32_FROM = 2_000_000  # values; on fewer it saves nothing worth having
_FLOAT32_CURVATURES = 1e-15, 1e15
_FLOAT32_TOL = 1e-5
_BYTES_A_STEP = 160
_TARGET_SIZES = 1e-100, 1e100


def forecast(
    data: Any,
    target: Any = None,
    *,
    method: str = "gd",
    step: float | None = None,
    steps: int = 1000,
    momentum: float | None = None,
    batch_size: int | None = None,
    tol: float = 1e-3,
    verify: bool = False,
    scale: bool = False,
    max_passes: int = 400,
    form: str | None = None,
    dtype: Any = None,
    seed: int = 0,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """The loss ‖Ax - b‖²/(2n) at each step of training from x = 0, without training.

    ``predicted_loss(step)`` lies between ``lower_bound`` and ``upper_bound`` where those hold, and
    is NaN past ``vouched_steps``. Training converges at step sizes under ``safe_step`` (``stable``
    says whether ``step_size`` is one) and diverges over ``largest_step``; only for SGD do they
    differ. ``recommended_step`` is the best for this many steps. ``attrs["summary"]`` explains.

    Parameters
    ----------
    data
        A, as anything that `open_samples` takes. No intercept is added.
    target
        b: a column of the data, a file or an array.
    method
        ``"gd"``, ``"heavy-ball"`` or ``"nesterov"`` with ``momentum`` (0.9), or ``"sgd"`` with
        ``batch_size`` (32).
    step
        The step size. By default the recommended one.
    tol
        ``steps_needed`` is the first step with a gradient under this share of the first one.
    verify
        Also run the optimiser, and add its ``loss``.
    scale
        Train on centred features of unit variance.
    max_passes
        The most passes over the data that Lanczos may take.
    form
        ``"gram"`` or ``"lanczos"``, to overrule the plan.
    dtype
        float32 for large data that it holds exactly, unless its rounding would show.
    **options
        Those of `open_samples`.
    """
    asked = {name: value for name, value in locals().items() if name not in ("data", "target")}
    job = _Job.of(data, target, **asked)
    route = job.route(job.dtype)
    outlook = job.outlook(route)
    passes = route.design.passes + job.scale
    if job.too_coarse(outlook, route):
        del route  # its copy of the data must go before the next is planned
        route = job.route("float64")
        outlook = job.outlook(route)
        passes += route.design.passes
    form, dtype = route.plan.form, route.design.dtype.name
    del route
    loss = job.trained(outlook.optimizer, dtype) if verify else None
    result = as_dataset(outlook, job.samples, form=form, passes=passes, loss=loss)
    used = asdict(job.optimizer) | {"step": step, "dtype": dtype}
    named = {"target": target if isinstance(target, str) else None}
    parameters = recorded_options(asked.pop("options")) | asked | used | named
    return result.assign_attrs(describe("forecast", parameters))


def plan_forecast(data: Any, target: Any = None, **options: Any) -> Plan:
    """What `forecast` would do and need with these arguments, ``verify`` aside."""
    defaults = forecast.__kwdefaults__ or {}
    own = {name: options.pop(name, default) for name, default in defaults.items()}
    job = _Job.of(data, target, **own, options=options)
    return job.route(job.dtype).plan


@dataclass(frozen=True)
class _Job:
    samples: Samples
    targets: np.ndarray
    optimizer: Optimizer
    fixed_step: bool
    steps: int
    tol: float
    scale: bool
    max_passes: int
    form: str | None
    asked_dtype: str | None
    seed: int
    memory: Memory

    @classmethod
    def of(cls, data: Any, target: Any, **given: Any) -> _Job:
        step, form, memory = given["step"], given["form"], given["memory"]
        optimizer = Optimizer.of(
            given["method"], 1 if step is None else step, given["momentum"], given["batch_size"]
        )
        steps = whole_number("steps", given["steps"])
        settings = (
            positive_number("tol", given["tol"], most=1),
            bool(given["scale"]),
            whole_number("max_passes", given["max_passes"], least=FEWEST_PASSES),
            None if form is None else one_of("form", form, FORMS),
            checked_dtype(given["dtype"]),
            whole_number("seed", given["seed"], least=0),
        )
        refuse_unknown_options(given["options"], forecast, open_samples)
        budget = Budget.of(memory)
        budget.require(_BYTES_A_STEP * steps, f"a curve of {steps:,} steps")
        table, targets = open_with_targets(data, target, memory=memory, **given["options"])
        if (size := np.abs(targets).max()) and not _TARGET_SIZES[0] < size < _TARGET_SIZES[1]:
            raise InputError(f"The target's size, {size:.3g}, cannot be squared. Change the units.")
        samples = Samples(table)
        if given["verify"] and optimizer.batch_size and not samples.in_memory:
            size = samples.sparse.nbytes if samples.sparse else table.nbytes
            budget.require(size, "verifying SGD, which draws rows at random,")
        return cls(samples, targets, optimizer, step is not None, steps, *settings, memory)

    @property
    def dtype(self) -> str:
        values, size = self.samples.values, np.abs(self.targets).max()
        single = np.can_cast(values.dtype, np.float32) and values.size >= _FLOAT32_FROM
        single = (
            single and not self.samples.sparse and self.tol >= _FLOAT32_TOL and 1e-12 < size < 1e12
        )
        return self.asked_dtype or ("float32" if single else "float64")

    def route(self, dtype: str) -> Route:
        budget = Budget.of(self.memory)
        budget = replace(budget, spare=budget.spare - _BYTES_A_STEP * self.steps)
        limits = {"steps": self.steps, "max_passes": self.max_passes}
        return Route.of(
            self.samples,
            budget,
            self.optimizer,
            **limits,
            scale=self.scale,
            dtype=dtype,
            form=self.form,
        )

    def outlook(self, route: Route) -> Outlook:
        """The first that is settled."""
        rows = RowSizes.of(route.row_sizes(), self.targets) if self.optimizer.batch_size else None
        start = float(self.targets @ self.targets / (2 * self.samples.n))
        asked = self.optimizer, self.fixed_step, self.steps, self.tol
        estimates = route.estimates(self.targets, seed=self.seed, trace=rows.mean if rows else None)
        with single_threaded_blas(), closing(estimates):
            for estimate in estimates:
                outlook = Outlook(estimate, *asked, start, self.samples.p, rows)
                if self.too_coarse(outlook, route) or outlook.settled:
                    break
        return outlook

    def too_coarse(self, outlook: Outlook, route: Route) -> bool:
        if self.asked_dtype or route.design.dtype == np.float64:
            return False
        low, high = _FLOAT32_CURVATURES
        return not low < outlook.estimate.hessian.top < high or outlook.blurred

    def trained(self, optimizer: Optimizer, dtype: str) -> np.ndarray:
        samples = self.samples
        if optimizer.batch_size and samples.sparse:
            samples = samples.loaded_if_under(math.inf)
        elif optimizer.batch_size and not samples.in_memory:
            samples = Samples(samples.table.copy(deep=False, data=samples.reader(slice(None))))
        budget = Budget.of(self.memory)
        design = design_of(samples, budget, scale=self.scale, dtype=dtype, reused=True)
        return train(design, self.targets, optimizer, self.steps, seed=self.seed)
