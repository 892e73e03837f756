"""A real or complex table, and the memory and work that its covariance needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.complex_tables import open_pairs
from rmtdist.operators.design import DesignMatrix
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.plan import Plan
from rmtdist.tiles.scatter import strip_rows

ROWS_FOR_MEDIANS = 255
_SQUARES_OF_FEATURES = 3  # the result, and two on the way to its eigenvalues
_SQUARES_OF_COORDINATES = 6
_SQUARES_OF_A_TASK = 2
_PER_ROW = 48  # distances, weights, and copies of a few scores


class Table:
    """A table of samples that has been opened, and not yet read."""

    def __init__(self, data: Any, memory: Memory, **options: Any) -> None:
        opened, self.features, self.is_complex = open_pairs(data, memory=memory, **options)
        self.samples, self.budget = Samples(opened), Budget.of(memory)
        self.n, self.p = self.samples.n, len(self.features)
        self.dtype = np.dtype(complex if self.is_complex else float)

    @property
    def description(self) -> dict[str, Any]:
        return self.samples.description | {"n_features": self.p}

    @property
    def coords(self) -> xr.Coordinates:
        along_rows = self.samples.table.coords.to_dataset().drop_dims("feature")
        return along_rows.assign_coords(feature=self.features).coords

    def design(self, *, history: int = 0) -> DesignMatrix:
        """Its blocks, in what is left of the budget beside ``history`` more square matrices."""
        budget, n, p, entry = self.budget, self.n, self.p, self.dtype.itemsize
        if n < 2:
            raise InputError(
                f"A covariance needs at least two rows, and these data have one sample, of {p:,} "
                "values. Samples go in rows."
            )
        side = min(n, p)
        squares = _SQUARES_OF_FEATURES * p * p + (_SQUARES_OF_COORDINATES + history) * side**2
        here = entry * (squares + 6 * p * (n if n < p else ROWS_FOR_MEDIANS) + _PER_ROW * n)
        task = entry * (_SQUARES_OF_A_TASK * side**2 + 3 * p * min(n, strip_rows(p)))
        crew = budget.crew
        there = -(-crew.threads // crew.processes) * (task + crew.remote * entry * p * side)
        here += 2 * crew.threads * entry * side**2 if crew.remote else there
        purpose = f"the {p:,} × {p:,} covariance of these {n:,} × {p:,} data"
        budget.require(here, purpose)
        stored = np.result_type(self.samples.values.dtype, np.float32)
        streamed = DesignMatrix(self.samples, budget, dtype=stored, reused=False).plan
        budget.require(here + budget.spare - streamed.workspace, purpose)
        budget.require(there, purpose, on_workers=True)
        left = replace(
            budget,
            in_use=budget.in_use + here,
            spare=budget.spare - here,
            worker_spare=budget.worker_spare - (there if crew.remote else here),
        )
        return DesignMatrix(self.samples, left, dtype=stored, reused=history > 0)

    def plan(self, *, history: int, passes: int) -> Plan:
        """What that many passes will cost."""
        plan, side = self.design(history=history).plan, min(self.n, self.p)
        real_flops = 2 * passes * (self.n * self.p * side + 5 * side**3) + 12 * self.p**3
        matrix = f"{self.p:,} × {self.p:,} covariance of {self.n:,} samples"
        return replace(plan, matrix=matrix, flops=real_flops * (4 if self.is_complex else 1))
