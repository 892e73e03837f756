"""Parameter sweeps: one function over a grid, into a labelled dataset that can be resumed."""

from typing import Any

from rmtdist.results.sweep_layout import DONE, FAILED, MISSING
from rmtdist.results.sweep_reading import SweepStatus, sweep_status
from rmtdist.sweeps.planning import SweepPlan, plan_sweep
from rmtdist.sweeps.running import FailedCellsWarning, sweep

__all__ = [
    "DONE",
    "FAILED",
    "MISSING",
    "FailedCellsWarning",
    "SweepPlan",
    "SweepStatus",
    "plan_sweep",
    "run_workflow",
    "sweep",
    "sweep_status",
]


def __getattr__(name: str) -> Any:
    if name == "run_workflow":  # a plain sweep and its workers need not import pydantic
        from rmtdist.sweeps.workflow import run_workflow

        return run_workflow
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
