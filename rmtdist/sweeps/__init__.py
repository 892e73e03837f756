"""Parameter sweeps: one function over a grid, into a labelled dataset that can be resumed."""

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
    "sweep",
    "sweep_status",
]
