"""The loops of k-means, for many points in few dimensions. Points are the columns of an array."""

import numpy as np

from rmtdist.tiles.compiled import compiled

_RUN = 256  # points whose distances stay in the nearest cache


@compiled
def _squared_distances(points: np.ndarray, centre: np.ndarray, out: np.ndarray) -> None:
    """Three axes at a time, which spares two thirds of the visits to ``out``."""
    out[:] = 0
    whole = len(centre) - len(centre) % 3
    for axis in range(0, whole, 3):
        x, y, z = points[axis], points[axis + 1], points[axis + 2]
        a, b, c = centre[axis], centre[axis + 1], centre[axis + 2]
        for i in range(len(out)):
            out[i] += (x[i] - a) ** 2 + (y[i] - b) ** 2 + (z[i] - c) ** 2
    for axis in range(whole, len(centre)):
        x, a = points[axis], centre[axis]
        for i in range(len(out)):
            out[i] += (x[i] - a) ** 2


@compiled
def seed_centres(points: np.ndarray, weights: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Greedy k-means++. ``draws`` holds a row of uniform numbers for each centre's candidates."""
    n = points.shape[1]
    centres = np.empty((len(draws), len(points)), points.dtype)
    nearest = np.full(n, np.inf, points.dtype)
    trial, chosen = np.empty_like(nearest), np.empty_like(nearest)
    cumulative = np.empty(n)
    for c in range(len(draws)):
        total = 0.0
        for i in range(n):
            total += weights[i] * (nearest[i] if c else 1)
            cumulative[i] = total
        lowest = np.inf
        for draw in draws[c, : len(draws[c]) if c else 1]:
            candidate = points[:, min(np.searchsorted(cumulative, draw * total), n - 1)].copy()
            _squared_distances(points, candidate, trial)
            cost = 0.0
            for i in range(n):
                trial[i] = trial[i] if trial[i] < nearest[i] else nearest[i]
                cost += weights[i] * trial[i]
            if cost < lowest:
                lowest, trial, chosen = cost, chosen, trial
                for axis in range(len(candidate)):
                    centres[c, axis] = candidate[axis]
        nearest, chosen = chosen, nearest
    return centres


@compiled
def _nearest_two(
    run: np.ndarray, count: int, centres: np.ndarray, closest: np.ndarray, work: np.ndarray
) -> np.ndarray:
    """Fill in each point's ``closest`` centre, and return how much farther the next one is."""
    distances, nearest, second = work[0, :count], work[1, :count], work[2, :count]
    nearest[:], second[:] = np.inf, np.inf
    for c in range(len(centres)):
        _squared_distances(run, centres[c], distances)
        for i in range(count):
            better = distances[i] < nearest[i]
            loser = nearest[i] if better else distances[i]
            closest[i] = c if better else closest[i]
            nearest[i] = distances[i] if better else nearest[i]
            second[i] = loser if loser < second[i] else second[i]
    for i in range(count):
        second[i] = np.sqrt(second[i]) - np.sqrt(nearest[i])
    return second


@compiled
def _move(centres: np.ndarray, sums: np.ndarray, masses: np.ndarray) -> float:
    """Put each centre at its mean. Returns the most by which that can shrink a point's margin."""
    longest = following = 0.0
    for c in range(len(centres)):
        squares = 0.0
        for axis in range(centres.shape[1] if masses[c] > 1e-9 else 0):  # an empty one stays
            squares += (sums[c, axis] / masses[c] - centres[c, axis]) ** 2
            centres[c, axis] = sums[c, axis] / masses[c]
        longest, following = max(longest, squares), max(following, min(longest, squares))
    return np.sqrt(longest) + np.sqrt(following)


@compiled
def lloyd(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, most_rounds: int, settled: int
) -> tuple[np.ndarray, float]:
    """Move ``centres`` until at most ``settled`` points change. Returns the labels and the cost.

    A point is looked at again only once the centres have drifted by its margin (after Hamerly).
    """
    (k, axes), n = centres.shape, points.shape[1]
    labels = np.full(n, k, np.int32)  # a spare cluster, which every point leaves in round one
    sums, masses = np.zeros((k + 1, axes)), np.zeros(k + 1)
    run, work = np.empty((axes, _RUN), points.dtype), np.empty((3, _RUN), points.dtype)
    closest, due = np.empty(_RUN, np.int32), np.empty(n, np.uint32)
    safe_until, drift = np.zeros(n), 0.0
    for _ in range(most_rounds):
        moved = waiting = 0
        for i in range(n):
            due[waiting] = i
            waiting += safe_until[i] <= drift
        for start in range(0, waiting, _RUN):
            own = due[start : min(start + _RUN, waiting)]
            for axis in range(axes):
                for i in range(len(own)):
                    run[axis, i] = points[axis, own[i]]
            margins = _nearest_two(run, len(own), centres, closest, work)
            for i, point in enumerate(own):
                safe_until[point] = drift + margins[i]
                weight, old, new = weights[point], labels[point], closest[i]
                if old != new:
                    moved += 1
                    labels[point] = new
                    masses[old] -= weight
                    masses[new] += weight
                    for axis in range(axes):
                        sums[old, axis] -= weight * run[axis, i]
                        sums[new, axis] += weight * run[axis, i]
        drift += _move(centres, sums, masses)
        if moved <= settled:
            break
    cost = 0.0
    for axis in range(axes):
        for i in range(n):
            cost += weights[i] * (points[axis, i] - centres[np.uint32(labels[i]), axis]) ** 2
    return labels, cost
