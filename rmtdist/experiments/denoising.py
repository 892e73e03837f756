"""Denoising a photograph by a dictionary of its own patches (Elad and Aharon, 2006)."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view
from scipy.optimize import minimize_scalar

from rmtdist.checks import one_of
from rmtdist.errors import InputError
from rmtdist.methods.dictionary import learn_dictionary, sparse_codes

_PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "coffee")
_SIDE = 8
_TRAINING_PATCHES = 30_000
_ALPHA_TO_LEARN, _ALPHA_TO_CODE = 3.0, 3.5  # of the noise's standard deviation


def denoise_photograph(
    rng: np.random.Generator, photograph: str, sigma: float, size: int, k: int
) -> dict[str, Any]:
    """The PSNR of the middle ``size`` × ``size`` pixels, in grey, under Gaussian noise.

    The dictionary sees only the noisy picture. Total variation gets the weight that brings it
    closest to the clean one.
    """
    clean = _grey(one_of("photograph", photograph, _PHOTOGRAPHS), size)
    noisy = clean + rng.normal(0, sigma, clean.shape)
    pictures = {
        "noisy": noisy,
        "total_variation": _best_total_variation(noisy, clean, sigma),
        "dictionary": denoised(rng, noisy, sigma, k),
    }
    return {
        **{name: _psnr(picture, clean) for name, picture in pictures.items()},
        **{
            f"{name}_picture": xr.DataArray(picture.astype(np.float32), dims=("row", "column"))
            for name, picture in pictures.items()
        },
    }


def denoised(rng: np.random.Generator, noisy: np.ndarray, sigma: float, k: int) -> np.ndarray:
    """Code every patch less its mean, and average the overlaps. Sparser patches count for more."""
    windows = sliding_window_view(noisy.astype(np.float32), (_SIDE, _SIDE))
    (height, width), patches = windows.shape[:2], windows.reshape(-1, _SIDE**2, copy=True)
    means = patches.mean(axis=1, keepdims=True)
    patches -= means
    some = patches[rng.permutation(len(patches))[:_TRAINING_PATCHES]]
    found = learn_dictionary(some, k, alpha=_ALPHA_TO_LEARN * sigma, seed=int(rng.integers(2**31)))
    codes = sparse_codes(found, patches, alpha=_ALPHA_TO_CODE * sigma, refit=True)
    weights = 1 / (1 + np.diff(codes.indptr).reshape(height, width))
    estimates = (codes @ found["atom"].values + means).reshape(windows.shape)
    total, mass = np.zeros((2, *noisy.shape))
    for i, j in np.ndindex(_SIDE, _SIDE):
        total[i : i + height, j : j + width] += weights * estimates[..., i, j]
        mass[i : i + height, j : j + width] += weights
    return total / mass


def _grey(photograph: str, size: int) -> np.ndarray:
    try:
        from skimage import color, data
    except ImportError:
        raise InputError("The photographs need scikit-image. Install rmtdist[images].") from None
    picture = getattr(data, photograph)()
    picture = 255 * color.rgb2gray(picture) if picture.ndim == 3 else picture.astype(float)
    if not 2 * _SIDE <= size <= min(picture.shape):
        raise InputError(f"For {photograph}, give a size from {2 * _SIDE} to {min(picture.shape)}.")
    top, left = (np.array(picture.shape) - size) // 2
    return picture[top : top + size, left : left + size]


def _best_total_variation(noisy: np.ndarray, clean: np.ndarray, sigma: float) -> np.ndarray:
    from skimage.restoration import denoise_tv_chambolle

    def smoothed(share: float) -> np.ndarray:
        return denoise_tv_chambolle(noisy, share * sigma, eps=1e-5)

    best = minimize_scalar(
        lambda share: -_psnr(smoothed(share), clean), bounds=(0.3, 1.5), options={"xatol": 0.03}
    )
    return smoothed(best.x)


def _psnr(picture: np.ndarray, clean: np.ndarray) -> float:
    return 10 * np.log10(255**2 / np.mean((picture - clean) ** 2))
