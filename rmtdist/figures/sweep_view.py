"""What every figure of a sweep shares: the means over repeats, the panels, and the words."""

import itertools
import math
import textwrap
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    NullLocator,
)

from rmtdist.checks import suggestion
from rmtdist.errors import InputError
from rmtdist.figures import style
from rmtdist.figures.sweep_spec import Spec
from rmtdist.results.store import sorted_along_numbers
from rmtdist.results.sweep_layout import DONE, FAILED, MISSING

_MOST_PANELS = 24
_MOST_TICKS = 12
_LEGEND_COLUMNS = 24
_SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}


@dataclass
class Panel:
    axes: Axes
    at: dict[Hashable, int]
    """Its position along each axis that has panels."""
    variable: str | None
    """Its variable, where each has panels of its own."""

    def take(self, array: xr.DataArray, /, *dims: Hashable, **at: int) -> np.ndarray:
        """The part of ``array`` that this panel shows, with ``dims`` first."""
        part = array.isel({**self.at, **at}, missing_dims="ignore")
        return part.transpose(*dims, ..., missing_dims="ignore").to_numpy()


@dataclass
class View:
    """The part of a sweep that one figure shows."""

    result: xr.Dataset
    spec: Spec
    notes: list[str] = field(default_factory=list)
    """Sentences for the caption."""

    def __post_init__(self) -> None:
        spec, result = self.spec, self.result
        if "status" not in result:
            raise InputError("This sweep has no cells yet. Draw it once its run has begun.")
        self.complete = bool((result["status"] == DONE).all())
        for axis in dict.fromkeys([*spec.scales.values(), *spec.panels, *spec.select]):
            if axis not in result.dims:
                if axis not in result.coords:
                    self._absent(axis, "axis", result.dims)
                result = result.expand_dims(axis)
            elif axis in spec.select:
                places = spec.places(axis, result[axis].values.tolist())
                if not (places >= 0).any():
                    raise InputError(
                        f"This sweep has no {axis} = {spec.select[axis]!r}. Change select."
                    )
                result = result.isel({axis: places[places >= 0]})
        self.result = result = sorted_along_numbers(result)
        placed = "repeat" in (*spec.scales.values(), *spec.panels)
        self.averaged = ["repeat"] if "repeat" in result.dims and not placed else []
        self.repeats = math.prod(result.sizes[dim] for dim in self.averaged)

    def _absent(self, name: str, role: str, known: Iterable[Hashable]) -> None:
        if self.complete:
            raise InputError(f"This sweep has no {role} {name!r}. {suggestion(name, known)}")
        self.notes.append(f"No finished cell has returned {name}.")

    def samples(self, name: str) -> xr.DataArray:
        """A variable in every repeat, NaN unless it is finite and its cell is done."""
        done = self.result["status"] == DONE
        if name not in self.result.variables and name not in self.result.dims:
            self._absent(name, "variable", self.result.data_vars)
            return xr.full_like(done, np.nan, dtype=float)
        values = self.result[name]
        if values.dtype.kind not in "biuf":
            raise InputError(f"{name!r} does not hold real numbers. Draw another variable.")
        return values.where(done & np.isfinite(values))

    def mean(self, name: str) -> xr.DataArray:
        return self.samples(name).mean(self.averaged).compute()

    def label(self, name: Hashable) -> str:
        if name in self.spec.labels:
            return self.spec.labels[str(name)]
        attrs = self.result[name].attrs if name in self.result else {}
        units = f" ({attrs['units']})" if "units" in attrs else ""
        return f"{attrs.get('long_name', name)}{units}"

    def text(self, axis: Hashable, place: int) -> str:
        value: Any = self.result[axis].values[place]
        if self.result[axis].dtype.kind == "f":
            # As many digits as it takes to tell the values apart.
            short = {style.number(other) for other in self.result[axis].values}
            return style.number(value) if len(short) == self.result.sizes[axis] else f"{value:.12g}"
        return f"{value:,}" if isinstance(value, np.integer) else self.label_of(value)

    def label_of(self, value: Any) -> str:
        return self.spec.labels.get(str(value), str(value))

    def setting(self, axis: Hashable, place: int) -> str:
        text = self.text(axis, place)
        return text if self.result[axis].dtype.kind in "OUT" else f"{self.label(axis)} = {text}"

    def positions(self, axis: str) -> np.ndarray:
        """Where an axis's values lie on a scale. Names are spaced evenly."""
        values = self.result[axis].values
        return (
            values.astype(float) if self.is_numeric(axis) else np.arange(len(values), dtype=float)
        )

    def is_numeric(self, axis: str) -> bool:
        values = self.result[axis].values
        return values.dtype.kind in "iuf" and bool(np.isfinite(values).all())

    def page(
        self,
        arrays: Iterable[xr.DataArray],
        *,
        within: Iterable[Hashable],
        variables: Sequence[str | None] = (None,),
        heights: tuple[float, float, float] = (3.4, 2.6, 2.1),
    ) -> tuple[Figure, list[Panel]]:
        """Panels over each dimension of ``arrays`` that does not lie ``within`` one.

        ``heights`` are those of a row of one, two and three panels.
        """
        spec, sizes = self.spec, self.result.sizes
        dims = dict.fromkeys([*spec.panels, *(dim for array in arrays for dim in array.dims)])
        spread = [dim for dim in dims if dim not in set(within)]
        titled = [dim for dim in spread if sizes[dim] > 1 or dim in spec.panels]
        count = math.prod(sizes[dim] for dim in spread)
        places = itertools.product(*(range(sizes[dim]) for dim in spread))
        shown = list(itertools.islice(places, max(_MOST_PANELS // len(variables), 1)))
        if len(shown) < count:
            self.notes.append(f"Only the first {len(shown)} of {count:,} panels are shown.")
        total = len(shown) * len(variables)
        row = len(shown) if len(variables) > 1 or not titled else sizes[titled[-1]]
        natural = row if 1 < row <= 4 and row < total else total if total <= 3 else 3 - (total == 4)
        columns = min(spec.columns or natural, total)
        constant = [
            f"{self.label(dim)} = {self.text(dim, 0)}" for dim in spread if dim not in titled
        ]
        figure, all_axes = style.new_figure(
            total,
            title=spec.title or f"Sweep of {self.result.attrs['parameters']['cell']}",
            caption=self._caption(constant),
            columns=columns,
            height=heights[columns - 1] if columns <= 3 else heights[2] * (3.4 / columns),
        )
        self.columns = columns
        panels = []
        for axes, (name, place) in zip(all_axes, itertools.product(variables, shown), strict=True):
            panels.append(Panel(axes, dict(zip(spread, place, strict=True)), name))
            title = ", ".join(self.setting(dim, panels[-1].at[dim]) for dim in titled)
            axes.set_title(title, loc="left")
        return figure, panels

    def _caption(self, constant: list[str]) -> str:
        status = self.result["status"].values
        failed, missing = (int((status == code).sum()) for code in (FAILED, MISSING))
        gaps = [f"{n:,} {word}" for n, word in ((failed, "failed"), (missing, "missing")) if n]
        parts = [self.spec.caption, *dict.fromkeys(self.notes)]
        parts += [f"At {', '.join(constant)}."] if constant else []
        parts += [f"Left out: {' and '.join(gaps)} of {status.size:,} cells."] if gaps else []
        return " ".join(filter(None, parts))

    def finish(self, panels: list[Panel], *, x: str, y: Mapping[str | None, str]) -> None:
        """Set ranges and labels. Panels with one entry in ``y`` may share a vertical scale."""
        spec, columns = self.spec, self.columns
        for at, panel in enumerate(panels):
            axes, y_label = panel.axes, y.get(panel.variable) or y[None]
            left = panels[at - 1] if at % columns else None
            repeated = left is not None and (None in y or left.variable == panel.variable)
            if repeated and spec.share_y:
                axes.tick_params(which="both", labelleft=False)
            style.label_axes(
                axes,
                wrapped(axes.get_title("left"), 84 // columns),
                "" if at + columns < len(panels) else wrapped(spec.x_label or x, 90 // columns),
                ""
                if repeated
                else wrapped(spec.y_label or y_label, (48, 36, 28)[min(columns, 3) - 1]),
            )
            if spec.x_range:
                axes.set_xlim(*spec.x_range)
            if spec.y_range:
                axes.set_ylim(*spec.y_range)
        room = (9, 6, 4)[min(columns, 3) - 1]
        for panel in panels:
            for scale, axis in (("x", panel.axes.xaxis), ("y", panel.axes.yaxis)):
                if axis.get_scale() == "log":
                    log_ticks(axis, room=room)
                    if scale in spec.scales:
                        _tick_few_values(axis, self.positions(spec.scales[scale]), room=room)

    def set_scale(self, axis: Axis, dimension: str | None = None) -> None:
        """Make a panel's scale logarithmic if asked, or a row of names if its values are."""
        axes: Any = axis.axes
        scale = "x" if axis is axes.xaxis else "y"
        if dimension is not None and not self.is_numeric(dimension):
            size = self.result.sizes[dimension]
            places = range(0, size, -(-size // _MOST_TICKS))
            names = [style.shortened(self.text(dimension, place), 24) for place in places]
            crowded = scale == "x" and max(map(len, names)) * len(names) > 80 / self.columns
            axis.set_ticks(places, names, **(_SLANTED if crowded else {}), **style.PLAIN)
            getattr(axes, f"set_{scale}lim")(-0.5, size - 0.5)
        elif scale in self.spec.log:
            getattr(axes, f"set_{scale}scale")("log")
        else:
            whole = dimension is not None and self.result[dimension].dtype.kind in "iu"
            axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=whole))


def log_ticks(axis: Axis, *, room: int) -> None:
    """Label a logarithmic scale with about ``room`` plain numbers, however little it spans."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    if decades < 0.6:
        axis.set_major_locator(MaxNLocator(room - 1, steps=[1, 2, 5, 10]))
    else:
        steps = (1, 2, 5) if 3 * decades <= room else (1, 3) if 2 * decades <= room else (1,)
        axis.set_major_locator(LogLocator(subs=steps, numticks=room + 2))
    axis.set_major_formatter(FuncFormatter(lambda value, _: _power_or_plain(value, low, high)))
    axis.set_minor_formatter(NullFormatter())


def _tick_few_values(axis: Axis, values: np.ndarray, *, room: int) -> None:
    """Put the ticks of a logarithmic scale at the grid's values, if those are few and short."""
    places, (low, high) = np.log(values[values > 0]), np.log(axis.get_view_interval())
    apart = np.diff(places).min(initial=np.inf) > (high - low) / (room + 1)
    if apart and all(value.is_integer() or float(f"{value:.3g}") == value for value in values):
        axis.set_major_locator(FixedLocator(values.tolist()))
        axis.set_minor_locator(NullLocator())


def _power_or_plain(value: float, low: float, high: float) -> str:
    if value <= 0 or (low > 1e-4 and high < 1e6):
        return style.number(value)
    digits, power = f"{value:.2e}".split("e")
    raised = str(int(power)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return f"{float(digits):g}×10{raised}".removeprefix("1×")


def wrapped(text: str, width: int) -> str:
    return "\n".join(textwrap.fill(line, width, max_lines=3) for line in text.splitlines())


def add_key(figure: Figure, entries: Sequence[tuple[Artist, str]], title: str = "") -> None:
    """One legend for all the panels, beside them, where it hides no data."""
    if entries:
        style.add_legend(
            figure,
            handles=[handle for handle, _ in entries],
            labels=[wrapped(text, _LEGEND_COLUMNS) for _, text in entries],
            title=wrapped(title, _LEGEND_COLUMNS),
            loc="outside right center",
            alignment="left",
            handlelength=1.9,
        )


def bin_edges(centres: np.ndarray, *, log: bool) -> np.ndarray:
    """Edges halfway between the centres, as the scale sees them."""
    if log:
        return np.exp(bin_edges(np.log(centres), log=False))
    if len(centres) == 1:
        return centres + np.array([-0.5, 0.5])
    inner = (centres[1:] + centres[:-1]) / 2
    return np.concatenate([[2 * centres[0] - inner[0]], inner, [2 * centres[-1] - inner[-1]]])
