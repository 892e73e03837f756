"""The optimisers themselves, on f(x) = ‖Ax - b‖²/(2n) from x = 0. Each returns its losses."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from rmtdist.operators.design import DesignMatrix
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.theory.optimizers import Optimizer
from rmtdist.tiles.rectangles import gradient_and_loss, squared_residuals

_VALUES_IN_SAVED_ITERATES = 2**20
_MOST_SAVED_ITERATES = 128
_HOPELESS = 1e12  # times the first loss; float32 would soon overflow


def train(
    design: DesignMatrix, targets: np.ndarray, optimizer: Optimizer, steps: int, *, seed: int
) -> np.ndarray:
    """The loss after 0, 1, ..., ``steps`` steps. A run that blows up stops, and the rest is NaN.

    SGD draws rows at random, so its samples must be in memory.
    """
    losses = np.full(steps + 1, np.nan)
    limit = _HOPELESS * (targets @ targets) / design.n
    targets = targets.astype(design.dtype)
    run = partial(_stochastic, seed=seed) if optimizer.batch_size else _full_batch
    with stage("Training", steps + 1) as advance, single_threaded_blas():
        for step, loss in zip(range(steps + 1), run(design, targets, optimizer), strict=False):
            losses[step] = loss
            advance()
            if not loss <= limit:
                break
    return losses


def _full_batch(design: DesignMatrix, targets: np.ndarray, optimizer: Optimizer) -> Iterator[float]:
    x, change, previous = np.zeros(design.p), np.zeros(design.p), None
    while True:
        task = partial(gradient_and_loss, x.astype(design.dtype))
        both = design.sum(task, targets, title="Training", stored=True) / design.n
        yield both[-1] / 2
        gradient = pull = both[:-1]
        if optimizer.method == "nesterov" and previous is not None:
            # The gradient is linear in x, so the one ahead needs no pass of its own.
            pull = gradient + optimizer.momentum * (gradient - previous)
        change = optimizer.momentum * change - optimizer.step * pull
        x, previous = x + change, gradient


def _stochastic(
    design: DesignMatrix, targets: np.ndarray, optimizer: Optimizer, *, seed: int
) -> Iterator[float]:
    rng, size = np.random.default_rng(seed), min(optimizer.batch_size or design.n, design.n)
    shift, scale = design.preparation.shift, design.preparation.scale
    count = int(np.clip(_VALUES_IN_SAVED_ITERATES // design.p, 1, _MOST_SAVED_ITERATES))
    x = np.zeros(design.p)
    while True:  # one pass gives the losses of many iterates
        iterates = np.empty((count, design.p), design.dtype)
        with np.errstate(all="ignore"):
            for saved in iterates:
                saved[:] = x
                rows = np.sort(rng.choice(design.n, size, replace=False))
                batch = (design.samples.read(rows) - shift) * scale
                x = x - optimizer.step / size * ((batch @ x - targets[rows]) @ batch)
            task = partial(squared_residuals, np.ascontiguousarray(iterates.T))
            parts = design.map_stored(task, targets, title="Training")
            losses = np.sum([part for _, part in parts], axis=0) / (2 * design.n)
        yield from losses
