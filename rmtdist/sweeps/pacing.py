"""Which cells go into the next batch, and how many batches run at once, by measured cost."""

from collections import deque

import numpy as np

from rmtdist.sweeps.batch import Batch, Outcome

_SECONDS_ON_THREADS = 0.1
_SECONDS_ON_WORKERS = 0.2
_SECONDS_PER_THREAD = 0.01  # the driver's time for one task bounds the rate of a large cluster
_MOST_CELLS = 32_768
_GROWTH = 16
_PARTS_OF_LOST_BATCH = 32
_TOO_CHEAP_FOR_THREADS = 20e-6
_DEAR_ENOUGH_FOR_THREADS = 5e-3
_ROUNDS_BETWEEN_TRIALS = 24
_GAIN_WORTH_THREADS = 1.15


class Pacer:
    def __init__(self, cells: np.ndarray, *, remote: bool) -> None:
        self._remote = remote
        self._waiting = deque([cells] if len(cells) else [])
        self._left = self._total = len(cells)
        self._retries: deque[np.ndarray] = deque()
        self._suspects: deque[np.ndarray] = deque()
        self._on_trial: Batch | None = None
        self._cost: float | None = None
        self._most = 1
        self._rates: dict[int, float] = {}
        self._turn = 0

    def next_batch(self, *, running: int, threads: int) -> Batch | None:
        """The batch to start now, or None until another has ended."""
        width = self._width(threads)
        seconds = _SECONDS_ON_THREADS
        if self._remote:
            seconds = max(_SECONDS_ON_WORKERS, _SECONDS_PER_THREAD * threads)
        # A second short batch waiting on each worker hides the round trip.
        queued = self._remote and self._cost is not None and self._cost < seconds
        if running >= width * (2 if queued else 1) or (running and self._on_trial):
            return None
        if self._retries:
            return Batch(self._retries.popleft(), 2 * seconds, width)
        if self._waiting:
            self._turn += 1
            return Batch(self._take(self._size(seconds, width)), 2 * seconds, width)
        if self._suspects and not running:
            self._on_trial = Batch(self._suspects.popleft(), seconds)
            return self._on_trial
        return None

    def finished(self, batch: Batch, outcome: Outcome) -> None:
        if len(rest := batch.cells[outcome.count :]):
            self._waiting.appendleft(rest)
            self._left += len(rest)
        if outcome.count:
            self._cost = max(outcome.seconds, 1e-9) / outcome.count
            self._rates[batch.width] = batch.width / self._cost
            grown = max(self._most, _GROWTH * outcome.count)
            self._most = outcome.count if len(rest) else min(grown, _MOST_CELLS)

    def lost(self, batch: Batch) -> bool:
        """Note that a batch's workers died. True if its one cell is surely the cause.

        The batch is cut up until single cells remain. A cell that is then lost runs once more
        with the cluster to itself, since a dying worker takes innocent tasks with it.
        """
        if len(batch.cells) > 1:
            parts = min(len(batch.cells), _PARTS_OF_LOST_BATCH)
            self._retries.extend(np.array_split(batch.cells, parts))
        elif batch is not self._on_trial:
            self._suspects.append(batch.cells)
        return batch is self._on_trial

    def _size(self, seconds: float, width: int) -> int:
        if self._cost is None:
            return 1
        # Batches shrink towards the end, so that all threads finish together.
        least = min(seconds / 10 / self._cost, self._total / (4 * width))
        share = self._left if width == 1 else max(self._left / (2 * width), least)
        return max(int(min(seconds / self._cost, self._most, share)), 1)

    def _take(self, size: int) -> np.ndarray:
        cells = self._waiting.popleft()
        if len(cells) > size:
            self._waiting.appendleft(cells[size:])
        self._left -= min(size, len(cells))
        return cells[:size]

    def _width(self, threads: int) -> int:
        """Cheap cells that hold the GIL only fight over it, so time one thread against all."""
        if self._remote or self._cost is None or self._cost > _DEAR_ENOUGH_FOR_THREADS:
            self._turn = 0
            return threads
        phase = self._turn % (_ROUNDS_BETWEEN_TRIALS * threads)
        if self._cost < _TOO_CHEAP_FOR_THREADS or phase < 3:
            return 1
        if phase < 3 + threads:
            return threads
        gain = self._rates.get(threads, 0) / self._rates.get(1, 1e-9)
        return threads if gain > _GAIN_WORTH_THREADS else 1
