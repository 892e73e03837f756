"""Ridge regression on 8,000 random features of MNIST, choosing among 20 penalties."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side

_ALPHAS = np.logspace(-1, 5, 20)


class Digits(NamedTuple):
    images: np.ndarray
    targets: np.ndarray
    test_images: np.ndarray
    test_digits: np.ndarray
    width: int


def mnist(small):
    folder = Path(os.environ.get("RMTDIST_DATA", ""), "mnist")
    if not folder.exists():
        raise SystemExit("put MNIST's IDX files in $RMTDIST_DATA/mnist")
    train, test = (
        rd.open_samples(
            folder / f"{part}-images-idx3-ubyte.gz",
            labels=folder / f"{part}-labels-idx1-ubyte.gz",
            limit=2000 if small else None,
        ).compute()
        for part in ("train", "t10k")
    )
    targets = np.eye(10, dtype=np.float32)[train.truth.values]
    return Digits(train.values, targets, test.values, test.truth.values, 300 if small else 8000)


def streamed(data):
    model = rd.estimators.RandomFeatureRidge(data.width, alpha=_ALPHAS, memory="2GB")
    return model.fit(data.images, data.targets).predict, model.alpha_


def _layer(data):
    """The features that rmtdist draws, in float32."""
    p = data.images.shape[1]
    weights = np.random.default_rng(0).standard_normal((data.width, p + 1), np.float32)
    mean, variance = data.images.mean(axis=0), data.images.var(axis=0)
    unit = ((variance > 0) / np.sqrt(variance.sum())).astype(np.float32)

    def features(images):
        sums = (images - mean.astype(np.float32)) * unit @ weights[:, :p].T
        sums += weights[:, p]
        return np.maximum(sums, 0, out=sums)

    return features


def ridge_cv(data):
    from sklearn.linear_model import RidgeCV

    features = _layer(data)
    # The default mode multiplies the features by a square matrix for each penalty, which is slower.
    model = RidgeCV(_ALPHAS, gcv_mode="svd").fit(features(data.images), data.targets)
    return lambda images: model.predict(features(images)), model.alpha_


def gram_and_eigh(data):
    from scipy.linalg import eigh

    features, n = _layer(data), len(data.images)
    held = features(data.images)
    means, offset = held.mean(axis=0, dtype=np.float64).astype(np.float32), data.targets.mean(0)
    held -= means
    targets = data.targets - offset
    values, vectors = eigh(held.T @ held, driver="evd", overwrite_a=True, check_finite=False)
    coordinates = vectors.T @ (held.T @ targets)
    inverse = 1 / (values + _ALPHAS[:, None])
    explained = (inverse + _ALPHAS[:, None] * inverse**2) @ (coordinates**2).sum(axis=1)
    best = np.argmin(((targets**2).sum() - explained) / (n - 1 - inverse @ values) ** 2)
    readout = vectors @ (inverse[best, :, None] * coordinates).astype(np.float32)
    return lambda images: (features(images) - means) @ readout + offset, _ALPHAS[best]


def quality(data, answer):
    predict, alpha = answer
    outputs = predict(data.test_images)
    squares = ((outputs - np.eye(10)[data.test_digits]) ** 2).sum(axis=1).mean()
    wrong = np.mean(outputs.argmax(axis=1) != data.test_digits)
    return f"α {alpha:.3g}, test error {squares:.4f}, {wrong:.2%} misread"


BENCHMARKS = {
    "random-features": Benchmark(
        "8,000 ReLU features of MNIST's 60,000 images, ten targets, and the best of 20 penalties.",
        mnist,
        quality,
        {
            "rmtdist, in 2 GB": Side(streamed),
            "features + `RidgeCV`": Side(ridge_cv, 2, gigabytes=14),
            "features + NumPy Gram matrix, `eigh` and GCV": Side(gram_and_eigh, gigabytes=4.5),
        },
    )
}
