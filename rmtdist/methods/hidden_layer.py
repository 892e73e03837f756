"""A random hidden layer, and passes that sum products of its features without keeping them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.runtime.memory import Budget
from rmtdist.runtime.tasks import Task, stream
from rmtdist.theory.activations import ActivationName, activation_named

_BATCH = 2048  # rows of features held at once: enough to hide the cost of adding up products
_STRIP = 512
_FLOPS_WORTH_A_TASK = 2e8


@dataclass(frozen=True)
class InputMap:
    """Takes rows to ``gain·[z, 1]``, where z is centred and has a mean squared length of 1."""

    mean: np.ndarray
    unit: np.ndarray
    gain: float

    @classmethod
    def of(cls, samples: Samples, *, gain: float, scale: bool) -> InputMap:
        variance = samples.moments.variance
        spread = variance * np.count_nonzero(variance) if scale else variance.sum()
        unit = np.divide(1, np.sqrt(spread), out=np.zeros(samples.p), where=variance > 0)
        return cls(samples.moments.mean, unit, gain)

    def __call__(self, rows: np.ndarray, dtype: Any = np.float64) -> np.ndarray:
        inputs = np.full((len(rows), len(self.mean) + 1), self.gain, dtype)
        np.multiply(rows - self.mean, self.gain * self.unit, out=inputs[:, :-1])
        return inputs


@dataclass(frozen=True)
class HiddenLayer:
    """``σ(inputs(x)·weightsᵀ)``, in the precision of the weights. Their last column is the bias."""

    inputs: InputMap
    weights: np.ndarray
    activation: ActivationName

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        sums = self.inputs(rows, self.weights.dtype) @ self.weights.T
        return activation_named(self.activation).apply(sums)

    def neurons(self, part: slice) -> HiddenLayer:
        return replace(self, weights=self.weights[part])


class FeaturePasses:
    """Passes over the n × width features S of these samples. A task holds one batch of them."""

    def __init__(self, samples: Samples, layer: HiddenLayer, budget: Budget) -> None:
        self._samples, self._layer, self._budget = samples, layer, budget
        self._width, self._itemsize = len(layer.weights), layer.weights.itemsize

    def covariance(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """``SᵀS`` and ``Sᵀ·targets`` for centred S and targets, and the means of S."""
        n, width = self._samples.n, self._width
        wave = self._wave(width)
        # Sums about a guess at the means lose no digits when the true ones are taken out.
        guess = self._layer(self._samples.read(np.arange(min(n, 256)))).mean(axis=0)
        columns = np.column_stack([targets, np.ones(n)])
        tasks = [
            Task(partial(_products, self._layer, guess, columns[rows]), (self._samples.rows(rows),))
            for rows in self._row_parts(width)
        ]
        gram, cross = np.zeros((width, width)), np.zeros((width, columns.shape[1]))
        for strips, part in stream(tasks, title="Features", wave=wave):
            _add_strips(gram, strips)
            cross += part
        drift = cross[:, -1] / n
        for rows in _slices(width, _STRIP):
            gram[rows, : rows.stop] -= np.outer(n * drift[rows], drift[: rows.stop])
        return _mirrored(gram), cross[:, :-1], guess + drift

    def kernel(self) -> np.ndarray:
        """``SSᵀ`` for centred S. The samples are held, being no larger than the weights."""
        n = self._samples.n
        wave = self._wave(n)
        kernel = np.zeros((n, n))
        for strips in stream(self._neuron_tasks(_row_products, n), title="Features", wave=wave):
            _add_strips(kernel, strips)
        return _mirrored(kernel)

    def readout(self, duals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``Sᵀ·duals`` for centred S, and the means of S."""
        n = self._samples.n
        columns = np.column_stack([duals - duals.mean(axis=0), np.full(n, 1 / n)])
        tasks = self._neuron_tasks(partial(_weighed, columns), 0)
        found = np.vstack(list(stream(tasks, title="Readout", wave=self._wave(0, length=n))))
        return found[:, :-1], found[:, -1]

    def times(self, readout: np.ndarray) -> np.ndarray:
        """``S·readout``."""
        apply, parts = partial(_outputs, self._layer, readout), self._row_parts(0)
        tasks = [Task(apply, (self._samples.rows(rows),)) for rows in parts]
        wave = self._wave(0, length=self._width)
        outputs = np.empty((self._samples.n, readout.shape[1]))
        for rows, part in zip(parts, stream(tasks, title="Predicting", wave=wave), strict=True):
            outputs[rows] = part
        if not np.isfinite(outputs).all():
            self._samples.refuse_missing()  # if that is the cause
            raise InputError("These rows overflow the features. Give them in the training units.")
        return outputs

    def _wave(self, side: int, *, length: int = 0) -> int:
        """How many tasks fit at once beside a Gram matrix of this side."""
        samples, budget = self._samples, self._budget
        wide = samples.n <= self._width
        triangle = self._itemsize * side * (side / 2 + 2 * _STRIP)
        batch = min(_BATCH, max(samples.n, self._width))
        # An activation may make one copy of the batch.
        features = 2 * self._itemsize * batch * (side or length)
        inputs = 16 * samples.p * (samples.n if wide else batch)
        each = triangle + features + inputs + samples.read_bytes
        held = 8 * side * (side + 4 * _STRIP) + self._layer.weights.nbytes + wide * inputs / 2
        purpose = f"a layer of {self._width:,} neurons on {samples.n:,} rows"
        budget.require(held + each, purpose)
        fitting = (budget.spare - held) // each
        if budget.crew.remote:
            each += self._layer.weights.nbytes
            budget.require(each, purpose, on_workers=True)
            fitting = min(
                (budget.spare - held) // (2 * triangle + 1),
                budget.worker_spare // each * budget.crew.processes,
            )
        return max(1, int(min(fitting, budget.crew.threads)))

    def _task_count(self, side: int) -> int:
        flops = self._samples.n * self._width * (2 * self._samples.p + side + 20)
        return min(self._budget.crew.threads, math.ceil(flops / _FLOPS_WORTH_A_TASK))

    def _row_parts(self, side: int) -> list[slice]:
        """The blocks that are cheap to read, cut up if they are too few for the threads."""
        step = math.ceil(self._samples.n / self._task_count(side))
        edges = self._samples.row_edges.tolist()
        return [
            part for start, stop in pairwise(edges) for part in _slices(stop, step, start=start)
        ]

    def _neuron_tasks(self, function: Callable[..., Any], side: int) -> list[Task]:
        rows = self._samples.read(np.arange(self._samples.n))
        step = math.ceil(self._width / self._task_count(side))
        return [
            Task(partial(function, self._layer.neurons(part), rows))
            for part in _slices(self._width, step)
        ]


def _slices(stop: int, step: int, *, start: int = 0) -> list[slice]:
    """Ranges of nearly equal length, none longer than ``step``."""
    edges = np.linspace(start, stop, math.ceil((stop - start) / step) + 1).round().astype(int)
    return [slice(*ends) for ends in pairwise(edges.tolist())]


def _lower_strips(batches: Iterable[np.ndarray], side: int, dtype: Any) -> list[np.ndarray]:
    """The lower triangle of ``Σ BᵀB``, in strips of rows: half the memory of the matrix."""
    parts = _slices(side, _STRIP)
    strips = [np.zeros((rows.stop - rows.start, rows.stop), dtype) for rows in parts]
    with np.errstate(all="ignore"):  # `_mirrored` refuses what overflowed
        for batch in batches:
            for rows, strip in zip(parts, strips, strict=True):
                own = batch[:, rows]
                strip[:, : rows.start] += own.T @ batch[:, : rows.start]
                strip[:, rows] += own.T @ own
            del batch, own
    return strips


def _add_strips(matrix: np.ndarray, strips: list[np.ndarray]) -> None:
    while strips:  # emptied, as the scheduler still refers to the list
        strip = strips.pop()
        height, stop = strip.shape
        matrix[stop - height : stop, :stop] += strip


def _mirrored(matrix: np.ndarray) -> np.ndarray:
    if not np.isfinite(matrix.trace()):
        raise InputError("The features overflowed. Lower gain, or the activation's coefficients.")
    for rows in _slices(len(matrix), _STRIP):
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T
    return matrix


def _products(
    layer: HiddenLayer, guess: np.ndarray, columns: np.ndarray, block: np.ndarray
) -> tuple[list[np.ndarray], np.ndarray]:
    cross = np.zeros((columns.shape[1], len(guess)))

    def batch(rows: slice) -> np.ndarray:
        features = layer(block[rows])
        features -= guess
        cross[:] += columns[rows].T.astype(guess.dtype) @ features
        return features

    batches = map(batch, _slices(len(block), _BATCH))
    return _lower_strips(batches, len(guess), guess.dtype), cross.T


def _by_neurons(layer: HiddenLayer, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (layer.neurons(part)(rows).T for part in _slices(len(layer.weights), _BATCH))


def _row_products(layer: HiddenLayer, rows: np.ndarray) -> list[np.ndarray]:
    centred = (
        np.subtract(batch, batch.mean(axis=1, keepdims=True, dtype=np.float64), out=batch)
        for batch in _by_neurons(layer, rows)
    )
    return _lower_strips(centred, len(rows), layer.weights.dtype)


def _weighed(columns: np.ndarray, layer: HiddenLayer, rows: np.ndarray) -> np.ndarray:
    return np.vstack([batch @ columns for batch in _by_neurons(layer, rows)])


def _outputs(layer: HiddenLayer, readout: np.ndarray, block: np.ndarray) -> np.ndarray:
    readout = readout.astype(layer.weights.dtype)
    with np.errstate(all="ignore"):  # the caller checks what comes back
        outputs = np.vstack([layer(block[rows]) @ readout for rows in _slices(len(block), _STRIP)])
    # A step function would turn a missing value into a number.
    outputs[~np.isfinite(block).all(axis=1)] = np.nan
    return outputs
