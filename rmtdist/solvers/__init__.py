"""Solvers that see a matrix only through its products with blocks of vectors."""

from rmtdist.solvers.eigen import eigenpairs
from rmtdist.solvers.problem import Eigenpairs

__all__ = ["Eigenpairs", "eigenpairs"]
