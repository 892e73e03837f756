"""Random-feature networks on images, and linear echo-state networks."""

import threading
from functools import lru_cache

import numpy as np
import xarray as xr

from rmtdist.data import open_samples
from rmtdist.errors import InputError
from rmtdist.theory.activations import activation_named
from rmtdist.theory.echo_state import EchoStateNetwork
from rmtdist.theory.random_features import RandomFeatures

_WASHOUT = 200
_model_lock = threading.Lock()


def random_features(
    rng: np.random.Generator,
    activation: str,
    width: int,
    alphas: list[float],
    n: int,
    classes: list[int],
    images: str,
    labels: str,
) -> dict[str, xr.DataArray]:
    """Ridge regression of two classes, coded ±1, on random features with no bias or intercept.

    The first n of their images train and the next n test, so repeats differ in the weights alone.
    """
    with _model_lock:  # or every thread would decompose the same kernel
        samples, signs = _two_classes(images, labels, tuple(classes), n)
        model = _model(images, labels, tuple(classes), n, activation)
    weights = rng.standard_normal((samples.shape[1], width))
    features = activation_named(activation).apply(samples @ weights)
    known, wide = features[:n], width > n
    values, vectors = np.linalg.eigh(known @ known.T if wide else known.T @ known)
    coordinates = vectors.T @ (signs[:n] if wide else known.T @ signs[:n])
    solutions = vectors @ (coordinates[:, None] / np.add.outer(values, alphas))
    squares = (features @ (known.T @ solutions if wide else solutions) - signs[:, None]) ** 2
    measured = squares[:n].mean(axis=0), squares[n:].mean(axis=0)
    return _errors(measured, model.errors(width, alphas)[:2], {"alpha": alphas})


def echo_state(
    rng: np.random.Generator,
    reservoir: str,
    size: int,
    n: int,
    scale: float,
    noises: list[float],
    delays: list[int],
) -> dict[str, xr.DataArray]:
    """Recall of a white input after each delay. Every repeat has its own reservoir and signals."""
    network = EchoStateNetwork.random(size, scale, kind=reservoir, seed=rng)
    task = []
    for signal in rng.standard_normal((2, _WASHOUT + max(delays) + n)):
        task += [signal, signal[np.arange(-n, 0)[:, None] - delays]]
    return _errors(
        network.simulated_errors(*task, noise=noises, seed=rng),
        network.predicted_errors(*task, noise=noises),
        {"noise": noises, "delay": delays},
    )


def _errors(measured: tuple, predicted: tuple, axes: dict[str, list]) -> dict[str, xr.DataArray]:
    names = "training_error", "test_error", "predicted_training_error", "predicted_test_error"
    return {
        name: xr.DataArray(values, axes, tuple(axes))
        for name, values in zip(names, (*measured, *predicted), strict=True)
    }


@lru_cache(maxsize=1)
def _two_classes(
    images: str, labels: str, classes: tuple[int, ...], n: int
) -> tuple[np.ndarray, np.ndarray]:
    """2n images, centred and scaled so that the first n have a mean squared length of 1."""
    table = open_samples(images, labels=labels, classes=classes, limit=2 * n)
    if len(classes) != 2 or len(table) < 2 * n:
        raise InputError(
            f"n={n:,} needs {2 * n:,} images of two classes, and the classes {list(classes)} have "
            f"{len(table):,}. Name two classes, or lower n."
        )
    samples = table.to_numpy().astype(np.float64)
    samples -= samples[:n].mean(axis=0)
    samples /= np.sqrt(np.sum(samples[:n] ** 2) / n)
    return samples, np.where(table["truth"] == classes[0], -1.0, 1.0)


@lru_cache(maxsize=9)
def _model(
    images: str, labels: str, classes: tuple[int, ...], n: int, activation: str
) -> RandomFeatures:
    samples, signs = _two_classes(images, labels, classes, n)
    return RandomFeatures(samples[:n], signs[:n], samples[n:], signs[n:], activation=activation)
