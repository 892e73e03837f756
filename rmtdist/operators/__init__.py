"""Symmetric matrices that are known by their products, built and kept as the budget allows."""

from rmtdist.operators.algebra import Operator, diagonal, low_rank
from rmtdist.operators.bands import banded
from rmtdist.operators.kernel import kernel_matrix
from rmtdist.operators.matrices import as_operator

__all__ = ["Operator", "as_operator", "banded", "diagonal", "kernel_matrix", "low_rank"]
