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


@compiled
def smooth_chain(values: np.ndarray, alpha: float) -> np.ndarray:
    """The exact proximal point of total variation along one axis, in linear time (Johnson, 2013).

    The least cost of the entries so far has a piecewise linear derivative in the last level. An
    edge clips that to ±alpha, which drops the knots beyond two new ones.
    """
    n = len(values)
    knots, slopes, offsets = np.empty(2 * n), np.empty(2 * n), np.empty(2 * n)
    levels, highs = np.empty(n), np.empty(n)
    first, last = n, n - 1
    for i in range(n):
        before, after = alpha * (i > 0), alpha * (i < n - 1)
        slope, offset = 1.0, -values[i] - before
        while first <= last and slope * knots[first] + offset < -after:
            slope, offset, first = slope + slopes[first], offset + offsets[first], first + 1
        first -= 1
        levels[i] = knots[first] = (-after - offset) / slope
        slopes[first], offsets[first] = slope, offset + after
        slope, offset = 1.0, -values[i] + before
        while last > first and slope * knots[last] + offset > after:
            slope, offset, last = slope - slopes[last], offset - offsets[last], last - 1
        last += 1
        highs[i] = knots[last] = (after - offset) / slope
        slopes[last], offsets[last] = -slope, after - offset
    for i in range(n - 2, -1, -1):
        levels[i] = min(max(levels[i + 1], levels[i]), highs[i])
    return levels
