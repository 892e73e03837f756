"""What each way of approximating the RBF kernel keeps of its eigenvectors, and at what cost."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np

from rmtdist.checks import one_of
from rmtdist.data import gaussian_mixture, open_samples
from rmtdist.methods.clustering import cluster

_METHODS = "dial", "tiles", "bernoulli", "nystrom", "subsample"
_DIAL_SCALE = 0.0016  # a share of 0.005 asks for 0.9, and one of 0.08 for 0.9996
_lock = threading.Lock()


def approximation(
    rng: np.random.Generator, data: str, method: str, share: float, n: int, p: int, images: str
) -> dict[str, float]:
    """The overlap with the exact eigenvectors, and the share of the entries that was evaluated.

    The dial takes no share, so it is asked for an accuracy that rises with it, and spends what
    it needs. ``p`` is the dimension of the mixture.
    """
    with _lock:  # or every thread would solve the same problem
        samples, gamma, exact = _problem(one_of("data", data, ("images", "mixture")), n, p, images)
    k, seed, estimate = exact.shape[1], int(rng.integers(2**31)), np.nan
    if (method := one_of("method", method, _METHODS)) == "dial":
        result = cluster(samples, k + 1, accuracy=1 - min(_DIAL_SCALE / share, 0.7) ** 2, seed=seed)
        vectors, share = result.eigenvector.values, result.evaluated_share.item()
        estimate = result.estimated_accuracy.item()
    elif method == "nystrom":
        vectors = nystrom_vectors(samples, gamma, round(share * n), k, seed)
    elif method == "subsample":
        vectors = _subsampled(rng, samples, gamma, round(np.sqrt(share) * n), k)
    else:
        result = cluster(samples, k + 1, keep_kernel=share, mask=method, seed=seed, tol=1e-3)
        vectors = result.eigenvector.values
    return {"shortfall": 1 - overlap(vectors, exact), "cost": share, "claimed": 1 - estimate}


def overlap(vectors: np.ndarray, exact: np.ndarray) -> float:
    return float(((vectors.T @ exact) ** 2).sum() / exact.shape[1])


def nystrom_vectors(samples: Any, gamma: float, landmarks: int, k: int, seed: int) -> np.ndarray:
    """The centred kernel's leading eigenvectors, by scikit-learn."""
    from sklearn.decomposition import PCA
    from sklearn.kernel_approximation import Nystroem

    features = Nystroem(gamma=gamma, n_components=landmarks, random_state=seed)
    scores = PCA(k, copy=False, random_state=seed).fit_transform(features.fit_transform(samples))
    return scores / np.linalg.norm(scores, axis=0)


def _subsampled(
    rng: np.random.Generator, samples: np.ndarray, gamma: float, rows: int, k: int
) -> np.ndarray:
    """The kernel of some rows alone. The others get no coordinates."""
    chosen, vectors = rng.choice(len(samples), rows, replace=False), np.zeros((len(samples), k))
    vectors[chosen] = cluster(samples[chosen], k + 1, gamma=gamma, tol=1e-3).eigenvector
    return vectors


@lru_cache(maxsize=2)
def _problem(data: str, n: int, p: int, images: str) -> tuple[np.ndarray, float, np.ndarray]:
    weak = data == "mixture"
    table = gaussian_mixture(n, p, strength=4 * p / 2048 + 1) if weak else open_samples(images)[:n]
    samples = table.to_numpy().astype(np.float32)
    exact = cluster(samples, 2 if weak else 10, kernel="rbf")
    return samples, exact.attrs["gamma"], exact.eigenvector.values
