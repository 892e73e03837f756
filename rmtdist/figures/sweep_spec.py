"""How a sweep's figures are described, in a workflow file and in the result's attributes."""

# ruff: noqa: RUF012  (pydantic copies the defaults)

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import xarray as xr
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from rmtdist.checks import suggestion
from rmtdist.errors import InputError
from rmtdist.results.sweep_labels import Labels, plain_labels
from rmtdist.schema import Table

_OUTPUTS_BY_DEFAULT = 4

listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


def _rising(ends: list[float]) -> list[float]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"Give [low, high], not {ends}.")
    return ends


Names = Annotated[list[str], listed]
Range = Annotated[list[FiniteFloat], AfterValidator(_rising)]


class Spec(Table):
    kind: str = "lines"
    name: str = Field(default="", pattern=r"^[\w-]{0,60}$")
    title: str = ""
    caption: str = ""
    panels: Names = []
    columns: int | None = Field(default=None, ge=1, le=8)
    select: dict[str, Any] = {}
    labels: dict[str, str] = {}
    x_label: str | None = None
    y_label: str | None = None
    color_label: str | None = None
    log: Annotated[list[Literal["x", "y", "color"]], listed] = []
    x_range: Range | None = None
    y_range: Range | None = None
    color_range: Range | None = None
    share_y: bool = True

    @property
    def scales(self) -> dict[str, str]:
        """The axis of the sweep that lies along each scale of a panel."""
        return {}

    def places(self, axis: str, labels: list[Any]) -> np.ndarray:
        """Where the selected values are among an axis's ``labels``, with -1 for those absent."""
        wanted = self.select[axis]
        wanted = plain_labels(axis, wanted if isinstance(wanted, list) else [wanted])
        return Labels(axis, labels).find(wanted)

    def check(self, axes: Mapping[str, list[Any]]) -> None:
        """Refuse what cannot be drawn from a sweep over ``axes``, whatever its cells return."""
        placed = [*self.scales.values(), *self.panels]
        for axis in (*placed, *self.select):
            if axis not in axes and axis not in self.labels:
                raise InputError(
                    f"{axis!r} is not an axis of the grid. {suggestion(axis, axes)} If it is a "
                    "dimension of an array that the cell returns, give it an entry in labels."
                )
            if placed.count(axis) > 1:
                raise InputError(f"The axis {axis!r} is used twice. Give it one place.")
        for axis in self.select.keys() & axes.keys():
            if (places := self.places(axis, axes[axis])).min(initial=0) < 0 or not len(places):
                raise InputError(
                    f"select asks for {axis} = {self.select[axis]!r}, and the grid has "
                    f"{', '.join(map(str, axes[axis][:30]))}. Choose among those."
                )
        for scale in self.log:
            values = axes.get(self.scales.get(scale, ""), [])
            ends = getattr(self, f"{scale}_range") or []
            if any(isinstance(value, str) or value <= 0 for value in (*values, *ends)):
                raise InputError(f"A logarithmic {scale} needs values above 0. Take it out of log.")


class Lines(Spec):
    x: str
    x_values: str | None = None
    y: Names = Field(min_length=1)
    color: str | None = None
    errors: Literal["sem", "sd", "none"] = "sem"
    marks: Names = []
    separate: bool = False

    @property
    def scales(self) -> dict[str, str]:
        return {"x": self.x} | ({"color": self.color} if self.color else {})


class Map(Spec):
    x: str
    y: str
    color: Names = Field(min_length=1)
    contour: str | None = None
    contour_levels: Annotated[list[FiniteFloat], listed] = Field(default=[0.0], min_length=1)

    @property
    def scales(self) -> dict[str, str]:
        return {"x": self.x, "y": self.y}


class Histogram(Spec):
    y: str
    x: str | None = None
    curve: str | None = None
    curve_x: str | None = None
    marks: Names = []
    share_y: bool = False


_KINDS: dict[str, type[Spec]] = {"lines": Lines, "map": Map, "histogram": Histogram}


def read_specs(tables: Any, axes: Mapping[str, list[Any]] | None = None) -> list[Spec]:
    """Check the descriptions of a sweep's figures, against its ``axes`` if those are given."""
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError("The figures must be a list of tables. Start each with [[figure]].")
    specs = []
    for number, table in enumerate(tables, 1):
        try:
            if (kind := str(table.get("kind", "lines"))) not in _KINDS:
                raise InputError(f"Unknown kind {kind!r}. {suggestion(kind, _KINDS)}")
            specs.append(_KINDS[kind].of(table))
            if axes is not None:
                specs[-1].check(axes)
        except InputError as error:
            raise InputError(f"Figure {table.get('name', number)!r}: {error}") from None
    if len({spec.name.lower() for spec in specs}) < len(specs):
        raise InputError("Two figures would share one file. Give each its own name.")
    return specs


def specs_of(result: xr.Dataset) -> list[Spec]:
    """The figures that a sweep declares, or else lines of its first outputs."""
    return read_specs(result.attrs.get("figures", [])) or [_default(result)]


def _default(result: xr.Dataset) -> Lines:
    grid = [str(dim) for dim in result["status"].dims] if "status" in result else []
    numbers = [str(name) for name, item in result.items() if item.dtype.kind == "f"]
    measured = [n for n in numbers if n == (y := n.removeprefix("predicted_")) or y not in numbers]
    measured.sort(key=lambda name: f"predicted_{name}" not in numbers)
    outputs = [name for name in measured if set(result[name].dims) <= set(grid)]
    varied = sorted(
        (axis for axis in grid if axis != "repeat" and result.sizes[axis] > 1),
        key=lambda axis: (result[axis].dtype.kind not in "iuf", -result.sizes[axis]),
    )
    if measured and not outputs:
        outputs, varied = measured[:1], [str(result[measured[0]].dims[-1]), *varied]
    x, *others = varied or ["repeat"]
    return Lines(
        x=x,
        y=outputs[:_OUTPUTS_BY_DEFAULT] or ["status"],
        color=others[0] if others else None,
        separate=True,
        log=["x"] if x in result.coords and _is_geometric(result[x].values) else [],
    )


def _is_geometric(values: np.ndarray) -> bool:
    """Whether the values would be spread more evenly on a logarithmic scale."""
    if values.dtype.kind not in "iuf" or len(values) < 3 or not np.isfinite(values).all():
        return False
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    return bool(low > 0 and high >= 8 * low and middle - low < 0.35 * (high - low))
