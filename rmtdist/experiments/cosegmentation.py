"""What several pictures have in common, by discriminative clustering (Joulin, Bach and Ponce).

The labels sought are those that one function of colour predicts in all the pictures, and that
change only at edges. Their relaxation is an eigenvector, and a graph cut rounds it.
"""

import math

import numpy as np
import xarray as xr
from scipy.sparse import diags_array
from skimage.color import rgb2lab
from sklearn.cluster import KMeans
from sklearn.kernel_approximation import Nystroem

from rmtdist.experiments.flower_composites import composites
from rmtdist.methods.set_functions import GraphCut
from rmtdist.methods.submodular import minimize_submodular
from rmtdist.operators import diagonal, low_rank
from rmtdist.operators.bands import banded
from rmtdist.solvers import eigenpairs

_LANDMARKS = 32
_COLOUR_DISTANCE = 40.0  # the kernel's width, in CIELAB
_RIDGE = 0.03
_SMOOTHNESS = 10 / 48**2  # for each pixel of a picture, so that its size does not matter
_BOUNDARY_COST = 3 / 48  # for each pixel of a side


def flowers(
    rng: np.random.Generator, flower: str, pictures: int, side: int, photographs: str
) -> dict[str, xr.DataArray]:
    """Each method's intersection over union with the true masks, as a mean over the pictures."""
    made, seed = composites(rng, photographs, flower, pictures, side), int(rng.integers(2**31))
    spectral, rounded = cosegment(made.images, seed)
    found = {
        "k-means": by_colour(made.images, seed),
        "eigenvector": spectral,
        "graph cut": rounded,
        "everything": np.ones_like(made.masks),
    }
    scores = [
        np.mean((masks & made.masks).sum((1, 2)) / (masks | made.masks).sum((1, 2)))
        for masks in found.values()
    ]
    return {"overlap": xr.DataArray(scores, {"method": [*found]}, "method")}


def cosegment(images: np.ndarray, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Masks of what RGB pictures of one size share: by the eigenvector alone, and after the cut."""
    colours, shape = rgb2lab(images), images.shape[:3]
    n, area = math.prod(shape), math.prod(shape[1:])
    links = _links(colours)
    near = banded(links)
    laplacian = diagonal(near @ np.ones(n)) - near
    axes, fitted = _ridge_smoother(colours.reshape(n, 3), seed)
    # A label for each whole picture would be both smooth and predictable, so rule those out.
    wholes = np.repeat(np.eye(len(images)), area, axis=0) / np.sqrt(area)
    axes -= wholes @ (wholes.T @ axes)
    predictable = low_rank(np.hstack([axes, wholes]), [*fitted, *[-1] * len(images)])
    smoothness = _SMOOTHNESS * area
    pairs = eigenpairs(predictable - smoothness * laplacian, 1, tol=3e-4 / smoothness, seed=seed)
    vector = pairs.vectors * np.sqrt(n)
    scores = (vector - _two_means(vector, seed).cluster_centers_.mean()).ravel()
    upper = diags_array([*links.values()], offsets=[*links], shape=(n, n))
    cut = GraphCut(_BOUNDARY_COST * np.sqrt(area) * (upper + upper.T), -scores)
    members = minimize_submodular(cut, tol=1e-4)["member"].values
    return _inner(scores.reshape(shape) > 0), _inner(members.reshape(shape))


def by_colour(images: np.ndarray, seed: int = 0) -> np.ndarray:
    """The baseline: two clusters of the colours of all the pictures."""
    labels = _two_means(rgb2lab(images).reshape(-1, 3), seed).labels_
    return _inner(labels.reshape(images.shape[:3]) > 0)


def _links(colours: np.ndarray) -> dict[int, np.ndarray]:
    """How alike each pixel is to the next across and the next down. Pictures are not joined."""
    links = {}
    for offset, axis in ((1, 2), (colours.shape[2], 1)):
        steps = (np.diff(colours, axis=axis) ** 2).sum(axis=-1)
        after = [(0, int(each == axis)) for each in range(3)]
        links[offset] = np.pad(np.exp(-steps / (2 * steps.mean() or 1)), after).ravel()[:-offset]
    return links


def _ridge_smoother(colours: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors and eigenvalues of the map from labels to their kernel ridge fit."""
    kernel = Nystroem(gamma=0.5 / _COLOUR_DISTANCE**2, n_components=_LANDMARKS, random_state=seed)
    features = kernel.fit_transform(colours)
    axes, singular, _ = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)
    return axes, singular**2 / (singular**2 + len(colours) * _RIDGE)


def _two_means(points: np.ndarray, seed: int) -> KMeans:
    return KMeans(2, n_init=3, random_state=seed).fit(points)


def _inner(masks: np.ndarray) -> np.ndarray:
    """Of the two sides, the one that lies less on the pictures' borders than inside them."""
    return masks if masks[:, 1:-1, 1:-1].mean() > masks.mean() else ~masks
