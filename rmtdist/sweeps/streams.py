"""Each cell's random stream: PCG64, seeded by a hash of the seed, the grid values and the repeat.

Stored sweeps are extended by later releases, so this recipe is part of the store's format.
"""

import json
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator, SeedSequence
from numpy.random.bit_generator import ISpawnableSeedSequence

from rmtdist.results.sweep_labels import Label, label_key


def term(name: str, label: Label) -> str:
    """One parameter's part of a cell's address. The parts are joined in order of name."""
    key = label_key(label)
    return f"{name}={json.dumps(key) if isinstance(key, str) else key};"


def stream(address: str) -> Generator:
    words = np.frombuffer(blake2b(address.encode(), digest_size=32).digest(), "<u8")
    return Generator(PCG64(_Hashed(words)))  # type: ignore[arg-type]


class _Hashed(ISpawnableSeedSequence):
    """A hash is already well mixed. SeedSequence would mix it again, at five times the cost."""

    def __init__(self, words: np.ndarray) -> None:
        self.words = words

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        if n_words == 4 and dtype is np.uint64:
            return self.words
        return self._sequence.generate_state(n_words, dtype)

    def spawn(self, n_children: int) -> list[Any]:
        return self._sequence.spawn(n_children)

    @cached_property
    def _sequence(self) -> SeedSequence:
        return SeedSequence(self.words.tolist())
