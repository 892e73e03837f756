"""How many communities a graph has: one more than the directions that stand out of its noise."""

import numpy as np

from rmtdist.methods.graph_matrices import Network
from rmtdist.methods.graph_partition import at_the_threshold

MOST_COUNTED = 61
_SHARE_EXPLAINED_BY_DEGREE = 0.6
FIRST_COUNT = 5
# In units of n^(-2/3), past what 99% of structureless graphs reach at the top and at the bottom.
# The bottom needs more, because the empty diagonal shifts the spectrum down.
_MARGINS = {True: 1.0, False: 3.0}
_ROUGH_TOLERANCE = 3e-3  # a rough eigenvalue errs towards the bulk, so it never adds to the count


def strengths(
    network: Network, most: int = MOST_COUNTED, *, past_the_noise: bool = False
) -> np.ndarray:
    """Sizes of the non-trivial eigenvalues over the noise threshold, largest first.

    Each end of the spectrum gives ``most`` of them, or stops once it has reached the noise.
    """
    n, found = network.graph.n, []
    if network.branching <= 1 + 1e-9 and not past_the_noise:  # a path or a ring
        return np.empty(0)
    matrix = at_the_threshold(network)
    for top in (True, False):
        threshold = matrix.edge * (1 + _MARGINS[top] * n ** (-2 / 3))
        count, limit, start = FIRST_COUNT if top else 1, min(most + top, n if top else n - 1), None
        count = limit if past_the_noise and top else count
        while True:
            end = matrix.end(min(count, limit), _ROUGH_TOLERANCE, top=top, start=start)
            values = end.values[1:] if top else -end.values
            if count >= limit or values[-1] <= threshold:
                break
            count, start = 2 * count + 3, end.vectors
        if not top and network.degrees.max() ** 2 > network.volume:
            values = values[[not _follows_the_degrees(network, vector) for vector in end.vectors.T]]
        found.append(values / threshold)
    return np.sort(np.concatenate(found))[::-1][: n - 1]


def _follows_the_degrees(network: Network, vector: np.ndarray) -> bool:
    """Two hubs can share only one edge, so hubs seem to avoid each other in any simple graph."""
    octaves = (4 * np.log2(network.degrees / network.degrees.min())).astype(int)
    explained = np.bincount(octaves, vector) ** 2 / np.maximum(np.bincount(octaves), 1)
    return bool(explained.sum() > _SHARE_EXPLAINED_BY_DEGREE * (vector @ vector))
