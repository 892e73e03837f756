"""The loops of k-means, for many points in few dimensions. Points are the columns of an array."""

import numpy as np

from rmtdist.tiles.compiled import compiled

_RUN = 256  # points whose distances stay in the nearest cache


@compiled
def _squared_distances(points: np.ndarray, start: int, centre: np.ndarray, out: np.ndarray) -> None:
    out[:] = 0
    for axis in range(len(centre)):
        coordinates, middle = points[axis, start : start + len(out)], centre[axis]
        for i in range(len(out)):
            out[i] += (coordinates[i] - middle) ** 2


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
            _squared_distances(points, 0, candidate, trial)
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
def lloyd(
    points: np.ndarray, weights: np.ndarray, centres: np.ndarray, most_rounds: int, settled: int
) -> tuple[np.ndarray, float]:
    """Move ``centres`` until at most ``settled`` points change. Returns the labels and the cost."""
    (k, axes), n = centres.shape, points.shape[1]
    labels = np.full(n, k, np.int32)  # a spare cluster, which every point leaves in round one
    sums, masses = np.zeros((k + 1, axes)), np.zeros(k + 1)
    distances, nearest = np.empty(_RUN, points.dtype), np.empty(_RUN, points.dtype)
    closest = np.empty(_RUN, np.int32)
    for _ in range(most_rounds):
        moved, cost = 0, 0.0
        for start in range(0, n, _RUN):
            count = min(_RUN, n - start)
            nearest[:] = np.inf
            for c in range(k):
                _squared_distances(points, start, centres[c], distances[:count])
                for i in range(count):
                    better = distances[i] < nearest[i]
                    closest[i] = c if better else closest[i]
                    nearest[i] = distances[i] if better else nearest[i]
            for i in range(count):
                weight, old, new = weights[start + i], labels[start + i], closest[i]
                cost += weight * nearest[i]
                if old != new:
                    moved += 1
                    labels[start + i] = new
                    masses[old] -= weight
                    masses[new] += weight
                    for axis in range(axes):
                        sums[old, axis] -= weight * points[axis, start + i]
                        sums[new, axis] += weight * points[axis, start + i]
        for c in range(k):
            if masses[c] > 1e-9:  # an emptied cluster stays where it was
                for axis in range(axes):
                    centres[c, axis] = sums[c, axis] / masses[c]
        if moved <= settled:
            break
    return labels, cost
