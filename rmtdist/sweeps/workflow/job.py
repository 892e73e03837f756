"""A workflow that has passed every check, and what running one gives."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from rmtdist.errors import ComputationError
from rmtdist.figures.files import FigureFile, write_figures
from rmtdist.results.sweep_layout import FAILED
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.scheduler import current_client
from rmtdist.runtime.slurm import SlurmJobs, slurm_workers
from rmtdist.storage import Location, locate
from rmtdist.sweeps.workflow.inputs import fingerprint, stamp


@dataclass(frozen=True)
class WorkflowRun:
    result: xr.Dataset
    store: Location
    figures: list[Location]
    computed: int
    """The cells that this run computed. A method counts as one."""

    @property
    def failed(self) -> int:
        is_sweep = self.result.attrs["kind"] == "sweep"
        return int((self.result["status"] == FAILED).sum()) if is_sweep else 0


@dataclass(frozen=True)
class Setting:
    """What every kind of workflow has, with its paths resolved."""

    file: Path
    store: Location
    inputs: dict[str, str]
    fingerprints: dict[str, str]
    stamps: dict[str, Any]
    formats: list[str]
    memory: Memory
    provenance: dict[str, Any]
    cluster: SlurmJobs | None = None

    def require_same_inputs(self, advice: str) -> None:
        """Refuse to go on if an input no longer has the fingerprint that will be recorded."""
        for name, text in self.inputs.items():
            path = locate(text)
            if stamp(path) != self.stamps[name] and fingerprint(path) != self.fingerprints[name]:
                raise ComputationError(f"The input {path} changed during the run. {advice}")


class Job(ABC):
    setting: Setting
    figures: list[FigureFile]
    left: int
    """The cells that the store lacked when the workflow was read."""

    @abstractmethod
    def plan(self) -> Any:
        """What a run would cost, found without writing anything."""

    @abstractmethod
    def compute(self) -> xr.Dataset:
        """Bring the store up to date, and return the result."""

    def own_workers(self) -> AbstractContextManager[Any]:
        """Starts the ``[cluster]``, if there is work to do and no client to do it."""
        wanted = self.setting.cluster if self.left and current_client() is None else None
        return slurm_workers(wanted) if wanted else nullcontext()

    def draw(self, result: xr.Dataset) -> list[Location]:
        return write_figures(result, self.figures)
