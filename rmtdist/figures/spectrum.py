"""A spectrum: its histogram under the noise law, and its eigenvalues by rank."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rmtdist.figures import style

_ROOM_FOR_SPIKES = 3.2  # in widths of the histogram; the bulk must stay readable
_RANGE_FOR_LOG = 10
_RANKS_FOR_LOG = 30
_DEPTH = 1e-3  # how far under the typical eigenvalue a logarithmic axis goes
_FEW = 12  # spikes that can be told apart
_EDGE: dict[str, Any] = {"color": style.GREY, "lw": 0.9, "dashes": (4, 2), "label": "Noise edge"}


@dataclass(frozen=True)
class _Spectrum:
    values: np.ndarray
    name: str
    edge: float
    outlier_name: str

    @property
    def above(self) -> np.ndarray:
        return self.values > self.edge


def draw(result: xr.Dataset) -> Figure:
    scaled = "scaled_eigenvalue" in result
    spectrum = _Spectrum(
        np.sort(result["scaled_eigenvalue" if scaled else "eigenvalue"].values)[::-1],
        "Eigenvalue, columns scaled" if scaled else "Eigenvalue",
        float(result.get("noise_edge", np.nan)),
        "Spikes" if bool(result.get("bulk_fits", False)) else "Above the edge",
    )
    has_density = any(_known(result, name) for name in ("density", "predicted_density"))
    figure, panels = style.new_figure(
        1 + has_density,
        title=style.titled("Scaled spectrum" if scaled else "Kernel spectrum", result.attrs),
        caption=result.attrs.get("summary", ""),
    )
    if has_density:
        _draw_density(panels[0], result, spectrum)
    complete = result.attrs.get("complete", True)
    _draw_ranks(panels[-1], spectrum, _estimated_ranks(result, scaled=scaled), complete=complete)
    return figure


def _known(result: xr.Dataset, name: str) -> bool:
    return name in result and bool(result[name].notnull().any())


def _estimated_ranks(result: xr.Dataset, *, scaled: bool) -> tuple[np.ndarray, np.ndarray]:
    """Ranks, and the levels that the estimated distribution function gives them."""
    if "cdf" not in result:
        return np.empty(0), np.empty(0)
    n = result.attrs["n_samples"]
    count = min(n, result.attrs["n_features"]) if scaled else n
    ranks = np.union1d(np.geomspace(1, count, 200), np.linspace(1, count, 200)).round()
    return ranks, np.interp(1 - (ranks - 0.5) / count, result["cdf"], result["cdf_level"])


def draw_bars(axes: Axes, result: xr.Dataset) -> tuple[float, float]:
    """The histogram, with its band and its law if it has them. Returns where it begins and ends."""
    level = result["level"].values
    width = level[1] - level[0]
    low, high = level[0] - width / 2, level[-1] + width / 2
    heights = [result[name].values for name in ("density", "predicted_density") if name in result]
    tallest = np.nanmax(heights)
    if _known(result, "density"):
        bars: dict[str, Any] = {
            "color": style.SKY,
            "edgecolor": "white",
            "linewidth": min(0.4, 12 / len(level)),
        }
        estimated = "density_error" in result
        axes.bar(level, heights[0], width, label="Estimated" if estimated else "Observed", **bars)
        if estimated and (error := result["density_error"].values).any():
            band: dict[str, Any] = {"color": style.BLUE, "linewidth": 0.7, "label": "Error band"}
            axes.vlines(level, (heights[0] - error).clip(0), heights[0] + error, **band)
            tallest = max(tallest, min((heights[0] + error).max(), 1.3 * tallest))
    if _known(result, "predicted_density"):
        smooth = _known(result, "predicted_curve")
        curve = result["predicted_curve" if smooth else "predicted_density"].values
        x = result["curve_level"].values if smooth else level
        axes.plot(x, curve, color=style.INK, linewidth=1.1, label="Noise law")
        # The law is unbounded at its lower end when p = n.
        tallest = curve[x > x[0] + 0.02 * (x[-1] - x[0])].max(initial=tallest)
    elif tallest > 100 * heights[0][heights[0] > 0].min(initial=np.inf):
        axes.set_yscale("log")
        style.plain_log_ticks(axes.yaxis)
    if axes.get_yscale() == "linear":
        axes.set_ylim(0, 1.08 * tallest)
    else:
        axes.set_ylim(bottom=max(heights[0][heights[0] > 0].min() / 2, 1e-5 * tallest))
    return low, high


def _draw_density(axes: Axes, result: xr.Dataset, spectrum: _Spectrum) -> None:
    low, high = draw_bars(axes, result)
    right = _mark_outliers(axes, spectrum, low, high)
    margin = 0.03 * (right - low)
    axes.set_xlim(low - margin, right + margin)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    style.label_axes(axes, "Histogram", spectrum.name, "Density")
    style.add_legend(axes, loc="upper right", frameon=True, edgecolor="none", framealpha=0.9)


def _mark_outliers(axes: Axes, spectrum: _Spectrum, low: float, high: float) -> float:
    """Mark the edge and what lies beyond it. Returns how far right the panel must reach."""
    if np.isnan(spectrum.edge):
        return high
    outliers = spectrum.values[spectrum.above]
    few = len(outliers) <= _FEW and not (outliers < high).any()  # and no bars among them
    limit = low + _ROOM_FOR_SPIKES * (high - low) if few else high
    least = max(high, spectrum.edge + 0.6 * (spectrum.edge - low))  # room for the legend
    right = outliers[outliers <= limit].max(initial=least)
    shown, hidden = outliers[outliers <= right], outliers[outliers > right]
    axes.axvline(spectrum.edge, **_EDGE)
    if len(shown):
        axes.plot(
            shown,
            np.full(len(shown), 0.035 if few else 0.12),
            "v" if few else "|",
            color=style.ORANGE,
            markersize=5.5,
            markeredgewidth=0.6,
            transform=axes.get_xaxis_transform(),
            label=spectrum.outlier_name,
        )
    if len(hidden):
        reach = "at" if len(hidden) == 1 else "up to"
        note = f"{len(hidden):,} off the scale,\n{reach} {style.number(hidden[0])} →"
        place: dict[str, Any] = {"ha": "right", "transform": axes.transAxes}
        axes.text(1, 0.18, note, color=style.ORANGE, fontsize=style.SMALL, **place)
    return right


def _draw_ranks(
    axes: Axes, spectrum: _Spectrum, estimated: tuple[np.ndarray, np.ndarray], *, complete: bool
) -> None:
    values, above = spectrum.values, spectrum.above
    ranks = np.arange(1, len(values) + 1)
    dots: dict[str, Any] = {"linestyle": "none", "marker": "o", "markeredgewidth": 0}
    if above.any():
        label = f"{spectrum.outlier_name} ({above.sum():,})"
        size = 5 if above.sum() <= _FEW else 3.2
        axes.plot(ranks[above], values[above], color=style.ORANGE, ms=size, label=label, **dots)
    size, many = 2.4 if len(values) > 60 else 4, len(values) > 5000
    axes.plot(ranks[~above], values[~above], color=style.BLUE, ms=size, rasterized=many, **dots)
    if not np.isnan(spectrum.edge):
        axes.axhline(spectrum.edge, **_EDGE)
    further, levels = (part[estimated[0] > len(values)] for part in estimated)
    if levels.size:
        axes.plot(further, levels, color=style.BLUE, linewidth=1.1, label="Estimated")
        values = np.append(values, levels)
    if len(values) > _RANKS_FOR_LOG:
        axes.set_xscale("log")
        style.plain_log_ticks(axes.xaxis)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    _choose_scale(axes, values)
    if not np.isnan(spectrum.edge):
        bottom, edge, top = axes.yaxis.get_transform().transform(
            np.insert(axes.get_ylim(), 1, spectrum.edge)
        )
        style.add_legend(axes, loc="lower left" if edge - bottom > top - edge else "upper right")
    title = "Every eigenvalue" if complete else f"The {len(ranks):,} leading eigenvalues"
    if levels.size:
        title = f"Eigenvalues, estimated after rank {len(ranks):,}"
    style.label_axes(axes, title, "Rank", spectrum.name)


def _choose_scale(axes: Axes, values: np.ndarray) -> None:
    """Linear, unless the largest eigenvalues would flatten the rest."""
    sizes = np.abs(values)
    measurable = sizes[sizes > 1e-12 * sizes.max()]
    if not measurable.size or sizes.max() < _RANGE_FOR_LOG * (typical := np.median(measurable)):
        return
    if values.min() < -0.1 * typical:
        style.signed_log_scale(axes.yaxis, 10 ** np.round(np.log10(typical)))
        axes.set_ylim(2 * values.min(), 2 * max(values.max(), typical))
    else:
        axes.set_yscale("log", nonpositive="mask")
        axes.set_ylim(max(measurable.min(), _DEPTH * typical) / 1.5, 1.5 * values.max())
    style.plain_log_ticks(axes.yaxis)
