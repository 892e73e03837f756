"""The minimum of a submodular function, by the minimum-norm point of its base polytope.

Any point x of that polytope certifies that no set has a value under F(∅) + Σ min(x, 0). At the
point of least norm, the set where x is negative reaches that value.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.checks import positive_number, whole_number
from rmtdist.errors import ConvergenceError, InputError
from rmtdist.methods.set_functions import GraphCut, SetFunction, greedy_vertex
from rmtdist.results import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.min_norm_point import Corral

_ORDERS_TO_TEST = 4
_ROUNDING = 1e-6  # the function may be computed in float32
_SUMMING = 1e-12
_MOST_STEPS_AN_ELEMENT = 200
_COPIES_OF_A_VERTEX = 5
_BYTES_AN_ELEMENT = 8 * (_ORDERS_TO_TEST + 6)

type Step = tuple[np.ndarray, np.ndarray, np.ndarray, int]
"""A point of the polytope, the order that sorts it, the vertex of that order, and the steps."""


def minimize_submodular(
    function: SetFunction,
    elements: Any = None,
    *,
    tol: float = 1e-9,
    seed: int = 0,
    memory: Memory = None,
) -> xr.Dataset:
    """The set with the least value of a submodular function, and the proof that it is so.

    The result has ``member(element)``, the ``minimum``, a ``lower_bound`` and their ``gap``.

    Parameters
    ----------
    function
        Of a boolean mask. If it has a method ``gains(order)``, giving what each element adds as
        they join in that order, one call of that replaces n + 1. A `GraphCut` is solved by flows.
    elements
        How many there are, or their names. A `GraphCut` knows its own.
    tol
        The largest gap, as a share of the sum of the sizes of the elements' gains.
    seed
        For the orders on which the function is tested to be submodular.
    """
    parameters = {"function": function, "tol": tol, "seed": seed, "memory": memory}
    tol, names = positive_number("tol", tol), _names(function, elements)
    rng, n = np.random.default_rng(whole_number("seed", seed, least=0)), len(names)
    budget = Budget.of(memory)
    budget.require(_BYTES_AN_ELEMENT * n, f"a function of {n:,} elements")
    tests = [greedy_vertex(function, rng.permutation(n)) for _ in range(_ORDERS_TO_TEST)]
    scale, empty = max(abs(each).sum() for each in tests), float(function(np.zeros(n, bool)))
    whole = isinstance(function, GraphCut) and function.whole
    if isinstance(function, GraphCut):
        steps = _by_flows(function)
    else:
        steps = _by_vertices(function, tests, _ROUNDING * (scale + abs(empty)), budget)
    best, chosen = 0.0, np.empty(0, int)
    with single_threaded_blas(), stage("Minimising") as advance:
        for point, order, vertex, count in steps:
            values = np.cumsum(vertex[order])
            if values.min() < best:
                best, chosen = values.min(), order[: values.argmin() + 1]
            bound = point.clip(max=0).sum()
            gap = best - (max(bound, np.ceil(bound - _SUMMING * scale)) if whole else bound)
            advance(note=f"step {count:,}, gap {gap:.1e}")
            if gap <= tol * scale:
                break
    member = np.zeros(n, bool)
    member[chosen] = True
    minimum, gap = float(function(member)), max(float(gap), 0.0)
    summary = (
        f"A set of {len(chosen):,} of the {n:,} elements has the value {minimum:.8g}. If the "
        f"function is submodular, no set has less than {minimum - gap:.8g}."
    )
    result = xr.Dataset(
        {
            "member": ("element", member),
            "minimum": minimum,
            "lower_bound": minimum - gap,
            "gap": gap,
            "base": ("element", point),
            "steps": count,
        },
        {"element": ("element", names)},
        describe("submodular", parameters) | {"summary": summary},
    )
    if gap > tol * scale:
        raise ConvergenceError(
            f"After {count:,} steps the gap is {gap / scale:.1e}, above tol={tol:g}. Raise tol, or "
            "compute the function more precisely.",
            result,
        )
    return result


def _names(function: SetFunction, elements: Any) -> pd.Index:
    if elements is None and isinstance(function, GraphCut):
        return function.nodes
    if isinstance(elements, Integral):
        return pd.RangeIndex(whole_number("elements", elements))
    if not pd.api.types.is_list_like(elements) or not (names := list(elements)):
        raise InputError(f"elements must be their number or their names; got {elements!r}.")
    return pd.Index(names, tupleize_cols=False)


def _by_flows(function: GraphCut) -> Iterator[Step]:
    """A cut's base polytope holds the costs after any flow, so no vertices need be kept."""
    for _, point, count in function.edges.improving_flows(function.costs):
        order = np.argsort(point, kind="stable")
        yield point, order, greedy_vertex(function, order), count


def _by_vertices(
    function: SetFunction, tests: list[np.ndarray], rounding: float, budget: Budget
) -> Iterator[Step]:
    corral, n = Corral(tests[0]), len(tests[0])
    for count in range(1, _MOST_STEPS_AN_ELEMENT * n):
        order = np.argsort(corral.point, kind="stable")
        vertex = greedy_vertex(function, order)
        # No point of a submodular function's polytope gives a set more than its value.
        excess = np.cumsum((np.array([corral.point, *tests]) - vertex)[:, order], axis=1).max()
        if excess > rounding:
            raise InputError(
                f"The function is not submodular: some elements add {excess:.3g} more to larger "
                "sets than to smaller ones. Check its sign, and that it is not random."
            )
        yield corral.point, order, vertex, count
        budget.require(8 * _COPIES_OF_A_VERTEX * n * len(corral), f"{len(corral):,} vertices")
        if not corral.add(vertex):
            return
