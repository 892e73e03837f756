"""The loss at each of 5,000 steps of gradient descent on MNIST."""

from functools import partial
from typing import NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side
from benchmarks.random_features import mnist

_STEPS, _STEP_SIZE = 5000, 0.05  # the largest stable one is 0.0525


class Problem(NamedTuple):
    pixels: np.ndarray
    digits: np.ndarray
    steps: int


def load(small):
    data = mnist(small)
    digits = data.targets.argmax(axis=1).astype(np.float32)
    return Problem(data.images / np.float32(255), digits, 20 if small else _STEPS)


def error(problem, losses):
    """Against the steps themselves, taken in float64 on the Gram matrix."""
    pixels, digits = problem.pixels.astype(np.float64), problem.digits.astype(np.float64)
    n, p = pixels.shape
    gram, pull, x, exact = pixels.T @ pixels / n, digits @ pixels / n, np.zeros(p), []
    for _ in losses:
        gradient = gram @ x - pull
        exact.append((digits @ digits / n + x @ (gradient - pull)) / 2)
        x -= _STEP_SIZE * gradient
    return f"ends at {losses[-1]:.5f}; largest relative error {abs(losses / exact - 1).max():.0e}"


def ours(problem, **options):
    pixels, digits, steps = problem
    result = rd.forecast(pixels, digits, step=_STEP_SIZE, steps=steps, **options)
    return result.predicted_loss.values


def on_the_data(problem):
    """Two float32 products a step, on every core."""
    pixels, digits, steps = problem
    n, p = pixels.shape
    x, losses = np.zeros(p, np.float32), np.empty(steps + 1)
    for step in range(steps + 1):
        residual = pixels @ x - digits
        losses[step] = residual @ residual / (2 * n)
        x -= _STEP_SIZE / n * (residual @ pixels)
    return losses


def through_the_gram_matrix(problem):
    """One float32 product and one ``eigh``, which is quicker than stepping on the Gram matrix."""
    pixels, digits, steps = problem
    n = len(pixels)
    values, vectors = np.linalg.eigh((pixels.T @ pixels).astype(np.float64) / n)
    squares = ((digits @ pixels / n) @ vectors) ** 2
    # Each step lowers the loss along an eigenvector by a share of its squared gradient.
    falls = _STEP_SIZE * (1 - _STEP_SIZE * values / 2) * squares
    rates = (1 - _STEP_SIZE * values) ** 2
    left = np.cumprod(np.broadcast_to(rates, (steps - 1, len(rates))), axis=0)
    return digits @ digits / (2 * n) - np.cumsum([0, falls.sum(), *left @ falls])


BENCHMARKS = {
    "forecast": Benchmark(
        f"The loss at each of {_STEPS:,} steps of gradient descent on all 60,000 MNIST images, in "
        "float32, with the digit as the target. Errors are against a float64 run.",
        load,
        error,
        {
            "rmtdist": Side(ours),
            'rmtdist, `form="lanczos"`': Side(partial(ours, form="lanczos")),
            "NumPy, on the data matrix": Side(on_the_data, 20),
            "NumPy, through the Gram matrix": Side(through_the_gram_matrix),
        },
    ),
}
