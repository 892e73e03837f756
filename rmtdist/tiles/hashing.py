"""Random numbers that depend on a seed and a position alone, never on what was drawn before."""

import numpy as np

from rmtdist.tiles.compiled import compiled


def stream_key(seed: int, purpose: str) -> np.uint64:
    """Independent keys from one seed, so that the data mask is unrelated to the kernel mask."""
    return np.random.SeedSequence([seed, *purpose.encode()]).generate_state(1, np.uint64)[0]


@compiled
def mix(key: np.uint64, position: int) -> np.uint64:
    """The SplitMix64 output at a position of the stream that starts at ``key``."""
    bits = key + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def uniform(key: np.uint64, position: int) -> float:
    """A number in (0, 1]."""
    return float(np.int64(mix(key, position) >> np.uint64(11)) + 1) * 2.0**-53
