"""Solvers that see a matrix only through its products with blocks of vectors."""

from rmtdist.solvers.eigen import Eigenpairs, eigenpairs

__all__ = ["Eigenpairs", "eigenpairs"]
