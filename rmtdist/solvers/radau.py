"""Two quadrature rules for a least-squares loss, which bracket it (Golub and Meurant).

The loss is an integral over the spectrum of AAᵀ/n as b sees it. Lanczos on AᵀA/n from Aᵀb/n is the
Golub-Kahan process from b, but needs one pass over A a step, and no vector as long as b.
"""

import numpy as np
from scipy.linalg import eigh_tridiagonal

from rmtdist.solvers.quadrature import Recurrences, Rule
from rmtdist.theory.optimizers import Modes


def modes_of(gradient: Rule, start: float, smallest: float) -> Modes:
    """The loss's modes, from the gradient's rule and the loss at zero.

    Eigenvalues under ``smallest`` are rounding errors, and would magnify those of their weights.
    """
    nodes = np.maximum(gradient.nodes, smallest)
    weights = gradient.weights / (2 * nodes)
    return Modes(nodes, weights, start - float(weights.sum()))


def radau_and_gauss(recurrences: Recurrences, start: float, smallest: float) -> tuple[Modes, Modes]:
    """The rule with a node at zero, and the one with none, from the first recurrence.

    After m steps both are exact for m steps of training. Later, gradient descent's loss lies under
    the first and over the second.
    """
    radau = modes_of(recurrences.gauss(), start, smallest)
    if not recurrences.running[0]:
        return radau, radau
    diagonal, couplings = recurrences.coefficients()
    # Conjugate gradients' squared gradient, and their pivots. One more row is chosen to leave none
    # of the loss unexplained.
    mass = squared_gradient = float(recurrences.squared_norms[0])
    carried = 0.0
    for entry, coupling in zip(diagonal.tolist(), couplings.tolist(), strict=True):
        pivot = max(entry + smallest - carried, smallest)
        squared_gradient *= (coupling / pivot) ** 2
        carried = coupling**2 / pivot
    top = radau.nodes[-1]
    unexplained = 2 * max(radau.floor, start * smallest / top)
    last = carried + squared_gradient / unexplained
    nodes, vectors = eigh_tridiagonal(np.append(diagonal, last), couplings)
    return radau, modes_of(Rule(nodes, mass * vectors[0] ** 2), start, smallest)
