"""Real images, whose noise is far from white."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.linalg import svds
from scipy.special import ndtr

from rmtdist.checks import one_of
from rmtdist.data import open_samples
from rmtdist.data.images import image_shape
from rmtdist.errors import InputError
from rmtdist.experiments.bars import by_position
from rmtdist.experiments.two_classes import alignment, linear_kernel, sign_error, top_pair
from rmtdist.methods.spectrum import spectrum

_pair_lock = threading.Lock()


def image_spectrum(rng: np.random.Generator, pixels: str, n: int, images: str) -> dict[str, Any]:
    """`spectrum` of the first n images, ``"intact"`` or with each pixel ``"shuffled"`` among them.

    Shuffling keeps every pixel's distribution and makes the pixels independent, as the law assumes.
    """
    samples = open_samples(images, limit=n).to_numpy()
    if one_of("pixels", pixels, ("intact", "shuffled")) == "shuffled":
        samples = rng.permuted(samples, axis=0)
    result = spectrum(samples)
    verdict = ("noise_edge", "n_spikes", "bulk_width", "bulk_fits")
    return by_position(result) | {name: result[name].item() for name in verdict}


def punctured_images(
    rng: np.random.Generator,
    keep_data: float,
    keep_kernel: float,
    n: int,
    classes: list[int],
    images: str,
    labels: str,
    model: str | None = None,
    size: int | None = None,
) -> dict[str, float]:
    """Two classes split by the sign of the punctured kernel's top eigenvector.

    ``overlap`` is that vector's squared cosine with the one of the whole kernel. The images are
    the first n/2 of each class, centred, so repeats differ in their masks alone. With a timm
    ``model``, its features of the images at ``size`` pixels take the place of their pixels.
    """
    with _pair_lock:  # or every thread would compute the same features
        pair = _image_pair(images, labels, tuple(classes), n, model, size)
    _, vector = top_pair(
        linear_kernel(
            rng, pair.samples, keep_data=keep_data, keep_kernel=keep_kernel, mask="bernoulli"
        )
    )
    return {
        "overlap": alignment(vector, pair.vector),
        "error": sign_error(vector, pair.signs),
        **pair.predictions(keep_data, keep_kernel),
    }


class _ImagePair:
    """Centred images X, and the top eigenpair (λ, v) of XXᵀ that the masks disturb."""

    def __init__(self, samples: np.ndarray, signs: np.ndarray) -> None:
        x = samples - samples.mean(axis=0)
        self.samples, self.signs = x.astype(np.float32), signs
        vectors, singular, _ = svds(x, 1, rng=0)
        v = vectors[:, 0]
        self.vector = v * np.sign(v @ signs)
        x /= singular[0]  # so that λ = 1
        # For each row i, three sums over the rows j and the features f:
        self._entries = np.vecdot(x @ ((x.T * v**2) @ x), x)  # Σj (Σf x_if x_jf v_j)²
        self._features = x**2 @ (v @ x) ** 2  # Σf (Σj x_if x_jf v_j)²
        self._terms = x**2 @ (v**2 @ x**2)  # Σj Σf (x_if x_jf v_j)²

    def predictions(self, keep_data: float, keep_kernel: float) -> dict[str, float]:
        """The limit for white noise does not hold here, so take the images as they are.

        The masks then add to the kernel a noise W with mean 0, and E‖Wv‖²/λ² has two parts. The
        one that is independent between entries takes from the overlap as in a spiked Wigner
        matrix; the one that a row's own missing features cause dilutes it. This is right to first
        order if λ is well above the other eigenvalues, and only a guide once much is lost.
        """
        data, kernel = 1 / keep_data, 1 / keep_kernel
        of_entries = (kernel - 1) * self._entries + (
            kernel * (data**2 - 1) - data + 1
        ) * self._terms
        of_rows = (data - 1) * self._features
        left = max(1 - of_entries.sum(), 0)
        with np.errstate(divide="ignore"):  # without masks, a row is right or wrong for certain
            wrong = ndtr(-self.signs * self.vector * np.sqrt(left / (of_entries + of_rows)))
        return {"predicted_overlap": left / (1 + of_rows.sum()), "predicted_error": wrong.mean()}


@lru_cache(maxsize=4)
def _image_pair(
    images: str, labels: str, classes: tuple[int, ...], n: int, model: str | None, size: int | None
) -> _ImagePair:
    table = open_samples(images, labels=labels, classes=classes)
    rows = [np.flatnonzero(table["truth"] == label)[: n // 2] for label in classes]
    if [len(found) for found in rows] != [n // 2] * 2:
        raise InputError(
            f"n={n:,} needs two classes of {n // 2:,} images, and the classes {list(classes)} give "
            f"{[len(found) for found in rows]}. Name two classes, or lower n."
        )
    samples = table[np.concatenate(rows)].to_numpy()
    if model is not None:
        samples = _features(samples.reshape(-1, *image_shape(Path(images))), model, size)
    return _ImagePair(samples, np.repeat([1.0, -1.0], n // 2))


def _features(pixels: np.ndarray, model: str, size: int | None) -> np.ndarray:
    from rmtdist.data.image_network import Network, keeping_torch_threads

    with keeping_torch_threads():
        network = Network(model, size=size)
        batches = np.split(pixels, range(network.batch, len(pixels), network.batch))
        return np.concatenate([network(list(batch))[0] for batch in batches], dtype=np.float64)
