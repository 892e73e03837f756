"""One look for every figure: the width of a printed page, in colours safe for the colour-blind.

Styles are set on each object, so Matplotlib's global settings stay as the user has them.
"""

import io
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter, NullLocator, SymmetricalLogLocator

INK, GREY, PALE = "#222222", "#777777", "#BBBBBB"
BLUE, SKY, ORANGE = "#0072B2", "#A6CEE8", "#D55E00"
# Okabe and Ito's colours, then some of Paul Tol's.
CATEGORIES = (
    *(BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9"),
    *(ORANGE, "#332288", "#999933", "#882255", "#444444"),
)
SMALL, NORMAL, LARGE = 7.5, 8.5, 10.5
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Pass this with any text that a user wrote, so that ``$`` and ``_`` are not read as markup."""

_WIDTH = 7.2
_PRINT_DPI, _SCREEN_DPI = 300, 130
_CAPTION_COLUMNS = 126


class Page(Figure):
    """A figure that shows in a notebook without pyplot."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=_SCREEN_DPI)
        return image.getvalue()


def new_figure(
    panels: int, *, title: str, caption: str = "", columns: int | None = None, height: float = 2.8
) -> tuple[Figure, list[Axes]]:
    """A page of panels, ``height`` inches a row, with a title above and a caption below."""
    columns = columns or (panels if panels <= 3 else 2)
    rows = -(-panels // columns)
    lines = textwrap.wrap(caption, _CAPTION_COLUMNS, max_lines=6)
    size = _WIDTH, rows * height + 0.35 + 0.14 * len(lines)
    figure = Page(figsize=size, layout="constrained", facecolor="white")
    left: dict[str, Any] = {"x": 0.008, "ha": "left", "color": INK, **PLAIN}
    figure.suptitle(shortened(title, 78), fontsize=LARGE, fontweight="bold", **left)
    if lines:
        figure.supxlabel("\n".join(lines), fontsize=SMALL, linespacing=1.35, **left)
    grid = figure.add_gridspec(rows, columns, wspace=0.05, hspace=0.05)
    all_axes = [figure.add_subplot(grid[index]) for index in range(panels)]
    for axes in all_axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set(color=GREY, linewidth=0.7)
        axes.tick_params(which="both", color=GREY, labelcolor=INK, labelsize=SMALL, width=0.7)
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_offset_text().set_fontsize(SMALL)
    return figure, all_axes


def label_axes(axes: Axes, title: str, x: str, y: str) -> None:
    text = {"fontsize": NORMAL, "color": INK, **PLAIN}
    axes.set_title(title, loc="left", **text)
    axes.set_xlabel(x, **text)
    axes.set_ylabel(y, **text)


def add_legend(owner: Axes | Figure, **options: Any) -> None:
    defaults = {"fontsize": SMALL, "title_fontsize": SMALL, "frameon": False, "handlelength": 1.5}
    legend = owner.legend(**(defaults | options))
    for text in (*legend.get_texts(), legend.get_title()):
        text.set(color=INK, **PLAIN)


def plain_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis 0.1, 1, 10 and not in powers."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
    axis.set_minor_formatter(NullFormatter())


def signed_log_scale(axis: Axis, decade: float) -> None:
    """Logarithmic on both sides of 0, and linear within about ``decade`` of it."""
    set_scale = axis.axes.set_xscale if axis is axis.axes.xaxis else axis.axes.set_yscale
    set_scale("asinh", linear_width=decade / 2)
    axis.set_major_locator(SymmetricalLogLocator(linthresh=decade, base=10))
    axis.set_minor_locator(NullLocator())


def number(value: float) -> str:
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"
    return text.replace("-", "−")


def shortened(text: object, length: int) -> str:
    line = " ".join(str(text).split())
    return line if len(line) <= length else line[: length - 1] + "…"


def titled(subject: str, attrs: Mapping[Any, Any]) -> str:
    """``subject``, with the name of the file that the result came from."""
    source = attrs.get("source")
    return f"{subject} of {Path(source).name}" if source else subject


def save_figure(figure: Figure, path: Path, file_format: str, *, creator: str) -> None:
    metadata = {"Software" if file_format == "png" else "Creator": creator}
    # Journals refuse the Type 3 fonts that are the default, and no argument changes that.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(path, format=file_format, dpi=_PRINT_DPI, metadata=metadata)
