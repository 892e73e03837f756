"""The keys of a workflow file, and the type of each."""

# ruff: noqa: RUF012  (pydantic copies the defaults)

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from rmtdist.errors import InputError
from rmtdist.figures.sweep_spec import listed
from rmtdist.runtime.slurm import SlurmJobs
from rmtdist.schema import Table
from rmtdist.sweeps.study import LONGEST_AXIS

Ends = Annotated[list[FiniteFloat], Field(min_length=2, max_length=2)]


class Space(Table):
    """Evenly spaced values of an axis."""

    linear: Ends | None = None
    log: Ends | None = None
    count: int = Field(ge=2, le=LONGEST_AXIS)
    integer: bool = False

    @model_validator(mode="after")
    def _one_spacing(self) -> Self:
        if (self.linear is None) == (self.log is None):
            raise InputError("Give either linear or log, as in { log = [0.1, 10], count = 5 }.")
        if self.log and min(self.log) <= 0:
            raise InputError("Give log the first and last values, above 0, and not exponents.")
        return self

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
    figure: Any = []

    def axes(self) -> dict[str, Any]:
        return {
            name: Space.of(axis, f"grid.{name}").values() if isinstance(axis, dict) else axis
            for name, axis in self.grid.items()
        }


class MethodWorkflow(Workflow):
    method: str
    options: dict[str, Any] = {}


def kind_of(document: dict[str, Any]) -> type[SweepWorkflow | MethodWorkflow]:
    if "cell" in document and "method" in document:
        raise InputError("A workflow has a cell or a method, and not both. Take one out.")
    is_method = "method" in document or ("options" in document and "cell" not in document)
    return MethodWorkflow if is_method else SweepWorkflow
