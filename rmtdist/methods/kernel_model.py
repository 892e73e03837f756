"""An exact kernel on training rows, as regression and kernel PCA use it and record it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.cluster_count import holding
from rmtdist.methods.extension import Extension
from rmtdist.operators import Operator
from rmtdist.operators.kernel import kernel_operator, samples_within, tile_kernel
from rmtdist.operators.options import KernelChoice, KernelOptions
from rmtdist.operators.scaling import Scaling, scaling_for
from rmtdist.runtime.memory import Budget, Memory

_BYTES_TO_FACTORISE = 32  # for each entry


@dataclass
class KernelModel:
    samples: Samples
    options: KernelOptions
    memory: Memory
    centered: bool
    """Whether only ``P K P`` matters, so that the rows of a linear kernel may be centred."""

    most_landmarks: ClassVar[int] = 2000

    @classmethod
    def of(
        cls,
        table: xr.DataArray,
        kernel: KernelChoice,
        options: dict[str, Any],
        memory: Memory,
        *,
        centered: bool,
    ) -> KernelModel:
        checked = KernelOptions.of(kernel, options)
        if checked.punctured or checked.kernel == "knn":
            raise InputError(
                "This method needs a whole kernel that extends to new rows. Leave out keep_kernel "
                "and keep_data, and use 'rbf', 'linear', 'polynomial' or a function."
            )
        if len(table) < 2:
            raise InputError("These data have 1 sample, and at least 2 are needed.")
        return cls(samples_within(table, memory), checked, memory, centered)

    @classmethod
    def recorded(
        cls, result: xr.Dataset, kernel: KernelChoice | None, memory: Memory
    ) -> KernelModel:
        """The model that `record` put in a result. A kernel function must be given again."""
        attrs = result.attrs
        if attrs["kernel"] == "custom" and not callable(kernel):
            raise InputError("This result came from a kernel function. Pass it again as kernel=.")
        if kernel and KernelOptions(kernel).name != attrs["kernel"]:
            raise InputError(
                f"This result came from the {attrs['kernel']} kernel. Leave kernel out."
            )
        options = {field.name: attrs["parameters"][field.name] for field in fields(KernelOptions)}
        options |= {"kernel": kernel or attrs["kernel"], "dtype": attrs["dtype"], "form": None}
        table = result["training"].assign_attrs(set_aside={}, shaping=attrs["shaping"])
        if attrs["source"]:
            table.attrs["source"] = attrs["source"]
        samples = samples_within(table, memory)
        return cls(samples, KernelOptions(**options), memory, attrs["centered"])

    @cached_property
    def scaling(self) -> Scaling:
        center = self.centered and self.options.kernel == "linear"
        return scaling_for(self.samples, self.options, center=center)

    @property
    def dtype(self) -> np.dtype:
        return self.scaling.preparation.dtype

    def in_float64(self) -> KernelModel:
        """The same model in float64, unless the user chose a precision."""
        return replace(self, options=replace(self.options, dtype=self.options.dtype or "float64"))

    def operator(self, vectors: int) -> Operator:
        return kernel_operator(
            self.samples, self.options, self.scaling, self.memory, vectors=vectors
        )

    def columns(self, positions: np.ndarray | None = None) -> np.ndarray:
        """The kernel's columns at these sorted positions, or all of them."""
        samples = self.samples
        chosen = samples if positions is None else holding(samples, samples.read(positions))
        columns = self._extension().kernel_columns(chosen, tile_kernel(self.options))
        return self._finite(columns)

    @property
    def fits_whole(self) -> bool:
        """Whether there is room to factorise it, and the user has not asked for another form."""
        room = 0.5 * Budget.of(self.memory).spare
        return not self.options.form and _BYTES_TO_FACTORISE * self.samples.n**2 <= room

    def diagonal(self) -> np.ndarray:
        blocks = self.samples.map_rows(self.scaling.preparation.squared_norms, title="Reading")
        norms = np.concatenate(list(blocks)).astype(self.dtype)[:, None]
        with np.errstate(all="ignore"):
            own = tile_kernel(self.options)(norms[:, None].copy(), norms, norms)
        return self._finite(own.ravel())

    def extended(self, new: Samples, weights: np.ndarray) -> np.ndarray:
        """``K(new, training) @ weights``."""
        sizes = abs(weights).max(axis=0).clip(1e-300)  # float32 must hold them
        if self.options.kernel == "linear":
            return self._extension().linear_product(new, weights / sizes) * sizes
        kernel = tile_kernel(self.options)
        return self._extension().kernel_product(new, kernel, weights / sizes) * sizes

    def record(self, variables: dict[str, Any], attrs: dict[str, Any]) -> xr.Dataset:
        """A result that holds the training rows, by reference, and so can extend to new ones."""
        table, gamma = self.samples.table, self.scaling.gamma
        notes = table_notes(self.samples, scale=self.options.scale)
        opening = f"{self.samples.n:,} samples of {self.samples.p:,} features, under the "
        opening += f"{self.options.name} kernel" + (f" with gamma {gamma:.3g}" if gamma else "")
        own = {
            **self.samples.description,
            "kernel": self.options.name,
            "gamma": gamma,
            "dtype": self.dtype.name,
            "centered": self.centered,
            "summary": f"{opening}. {attrs['summary']} {notes}".strip(),
        }
        return xr.Dataset(
            variables | {"training": (table.dims, table.data)}, table.coords, attrs | own
        )

    def _finite(self, entries: np.ndarray) -> np.ndarray:
        if not np.isfinite(entries.sum()):
            raise InputError(
                f"The kernel has entries that are missing, or too large for {self.dtype}. Check "
                "its function and parameters."
            )
        return entries

    def _extension(self) -> Extension:
        return Extension(self.samples, self.scaling.preparation, Budget.of(self.memory))
