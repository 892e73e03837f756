"""A workflow that has passed every check, and what running one gives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from rmtdist.figures.files import FigureFile, write_figures
from rmtdist.results.sweep_layout import FAILED
from rmtdist.runtime.memory import Memory


@dataclass(frozen=True)
class WorkflowRun:
    result: xr.Dataset
    store: Path
    figures: list[Path]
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
    store: Path
    inputs: dict[str, str]
    fingerprints: dict[str, str]
    formats: list[str]
    memory: Memory
    provenance: dict[str, Any]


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

    def draw(self, result: xr.Dataset) -> list[Path]:
        return write_figures(result, self.figures)
