"""The keys of a workflow file, and the type of each."""

# ruff: noqa: RUF012  (pydantic copies the defaults)

from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from rmtdist.errors import InputError
from rmtdist.figures.sweep_spec import listed
from rmtdist.runtime.slurm import SlurmJobs
from rmtdist.schema import Table
from rmtdist.sweeps.study import check_grid

End = Annotated[FiniteFloat, Field(gt=-1e300, lt=1e300)]  # so that their distance is finite
Ends = Annotated[list[End], Field(min_length=2, max_length=2)]


class AxisRange(Table):
    """Evenly spaced values of an axis."""

    linear: Ends | None = None
    log: Ends | None = None
    count: int = Field(ge=2)
    integer: bool = False

    @model_validator(mode="after")
    def _one_spacing(self) -> Self:
        if (self.linear is None) == (self.log is None):
            raise InputError("Give either linear or log, as in { log = [0.1, 10], count = 5 }.")
        if self.log and min(self.log) <= 0:
            raise InputError("Give log the first and last values, above 0, and not exponents.")
        return self

    @property
    def most(self) -> int:
        """A bound on the number of values. Whole numbers that repeat count once."""
        first, last = self.log or self.linear or []
        return min(self.count, abs(round(last) - round(first)) + 1) if self.integer else self.count

    def values(self) -> list[Any]:
        first, last = self.log or self.linear or []
        values = (np.geomspace if self.log else np.linspace)(first, last, self.count).tolist()
        if self.integer:
            return list(dict.fromkeys(map(round, values)))
        # So that a cell gets 0.3 and 0, whichever range they came from, and no rounding error.
        noise = 0 if self.log else 1e-14 * max(abs(first), abs(last))
        return [float(f"{value:.14g}") if abs(value) > noise else 0.0 for value in values]


class Input(Table):
    path: str = Field(min_length=1)
    help: str = ""


class Workflow(Table):
    description: str = ""
    store: str
    formats: Annotated[list[Literal["png", "pdf", "svg"]], listed] = ["png"]
    inputs: dict[str, Any] = {}
    quick: dict[str, Any] = {}
    cluster: SlurmJobs | None = None

    def files(self) -> dict[str, Input]:
        return {
            name: Input.of({"path": entry} if isinstance(entry, str) else entry, f"inputs.{name}")
            for name, entry in self.inputs.items()
        }


class SweepWorkflow(Workflow):
    cell: str
    grid: dict[str, Any] = {}
    fixed: dict[str, Any] = {}
    repeats: int = Field(default=1, ge=1)
    seed: int = 0
    ignore_globals: list[str] = []
    figure: Any = []

    @cached_property
    def axes(self) -> dict[str, Any]:
        ranges = {
            name: AxisRange.of(axis, f"grid.{name}")
            for name, axis in self.grid.items()
            if isinstance(axis, dict)
        }
        for name, axis in ranges.items():
            check_grid({name: axis.count})
        check_grid({name: axis.most for name, axis in ranges.items()} | {"repeat": self.repeats})
        return self.grid | {name: axis.values() for name, axis in ranges.items()}


class MethodWorkflow(Workflow):
    method: str
    options: dict[str, Any] = {}


def kind_of(document: dict[str, Any]) -> type[SweepWorkflow | MethodWorkflow]:
    if "cell" in document and "method" in document:
        raise InputError("A workflow has a cell or a method, and not both. Take one out.")
    is_method = "method" in document or ("options" in document and "cell" not in document)
    return MethodWorkflow if is_method else SweepWorkflow
