"""Flows on a graph's edges: the dual of total variation."""

import numpy as np

from rmtdist.tiles.compiled import compiled


@compiled
def levels_after(values: np.ndarray, ends: np.ndarray, flows: np.ndarray) -> np.ndarray:
    """What each node holds once each edge has carried its flow from its first end to its second."""
    levels = values.copy()
    for edge in range(len(ends)):
        levels[np.uint32(ends[edge, 0])] -= flows[edge]
        levels[np.uint32(ends[edge, 1])] += flows[edge]
    return levels


@compiled
def even_out(
    values: np.ndarray,
    ends: np.ndarray,
    capacities: np.ndarray,
    rates: np.ndarray,
    flows: np.ndarray,
    ahead: np.ndarray,
    age: int,
    steps: int,
) -> int:
    """Accelerated projected gradient steps on the levels' squared norm, from the point ``ahead``.

    ``age`` counts the steps since the momentum last pointed uphill. Returns the new one.
    """
    for _ in range(steps):
        levels = levels_after(values, ends, ahead)
        momentum, uphill = age / (age + 3), 0.0
        for edge in range(len(ends)):
            slope = levels[np.uint32(ends[edge, 0])] - levels[np.uint32(ends[edge, 1])]
            flow = min(max(ahead[edge] + rates[edge] * slope, -capacities[edge]), capacities[edge])
            change = flow - flows[edge]
            uphill += (ahead[edge] - flow) * change
            flows[edge], ahead[edge] = flow, flow + momentum * change
        age = 0 if uphill > 0 else age + 1
    return age
