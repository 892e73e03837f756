"""A workflow that sweeps a cell over a grid."""

from typing import Any

import xarray as xr

from rmtdist.errors import InputError
from rmtdist.figures.files import figure_files
from rmtdist.figures.sweep_spec import read_specs
from rmtdist.sweeps.planning import SweepPlan, plan_sweep
from rmtdist.sweeps.running import sweep
from rmtdist.sweeps.study import Study
from rmtdist.sweeps.workflow.job import Job, Setting
from rmtdist.sweeps.workflow.tables import SweepWorkflow


def check_sweep(workflow: SweepWorkflow, cell: Any) -> None:
    """Refuse parameters and figures that do not fit the cell."""
    if both := sorted(workflow.inputs.keys() & {*workflow.grid, *workflow.fixed}):
        raise InputError(f"{both[0]!r} is in inputs and also in grid or fixed. Keep one.")
    fixed = workflow.fixed | workflow.inputs
    study = Study.of(cell, workflow.axes, fixed, workflow.repeats, workflow.seed)
    read_specs(workflow.figure, study.axes)


class SweepJob(Job):
    def __init__(self, workflow: SweepWorkflow, setting: Setting, cell: Any) -> None:
        self.setting = setting
        names = [spec.name for spec in read_specs(workflow.figure)]
        self.figures = figure_files(setting.store, names, setting.formats)
        self._arguments: dict[str, Any] = {
            "cell": cell,
            "grid": workflow.axes,
            "fixed": workflow.fixed | setting.inputs,
            "repeats": workflow.repeats,
            "seed": workflow.seed,
            "store": setting.store,
            "memory": setting.memory,
            "inputs": setting.fingerprints,
            "attrs": {"workflow": setting.provenance, "figures": workflow.figure},
            "ignore_globals": workflow.ignore_globals,
        }
        self.left = plan_sweep(**self._arguments, timed=False).left

    def plan(self) -> SweepPlan:
        return plan_sweep(**self._arguments)

    def compute(self) -> xr.Dataset:
        self.setting.require_same_inputs("Nothing was computed. Run again.")
        result = sweep(**self._arguments)
        if self.left:
            self.setting.require_same_inputs(
                f"The cells in {self.setting.store} may have read either version. Delete it."
            )
        return result
