"""A result in, a figure out."""

from rmtdist.figures.plotting import check_figure_path, plot

__all__ = ["check_figure_path", "plot"]
