"""Predictions of random matrix theory, as vectorised functions and SciPy-style distributions."""

from rmtdist.theory.classical import MarchenkoPastur, Semicircle
from rmtdist.theory.covariance import GeneralCovariance

__all__ = ["GeneralCovariance", "MarchenkoPastur", "Semicircle"]
