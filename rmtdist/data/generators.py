"""Seeded random models. Noise comes in fixed tiles, so chunks and workers never change a bit."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, DTypeLike

from rmtdist.checks import whole_number
from rmtdist.data.chunks import chunk_rows, lazy_blocks, lazy_rows, row_edges
from rmtdist.data.opening import open_samples
from rmtdist.data.table import Table, as_data_array, listing
from rmtdist.errors import InputError
from rmtdist.runtime.threads import single_threaded_blas

Seed = int | np.random.Generator

MODELS = ("covariance", "additive", "gram", "signal")
# Changing either of these changes what a seed gives.
_TILE_VALUES = 2**16
_BLOCK_SIDE = 2048


def gaussian_mixture(
    n: int,
    p: int,
    *,
    strength: float | None = None,
    n_classes: int | None = None,
    means: ArrayLike | None = None,
    proportions: ArrayLike | None = None,
    shuffle: bool = True,
    seed: Seed = 0,
    chunks: int | None = None,
    dtype: DTypeLike = np.float64,
) -> xr.DataArray:
    """``n`` lazy samples, each its class's mean plus standard noise, with the classes as ``truth``.

    The means are the corners of a regular simplex centred on zero, each of squared length
    ``strength`` (4 unless given) and spread over all ``p`` coordinates. For two classes, the
    default, they are ``+mu`` (class 0) and ``-mu``, and every entry of ``mu`` has the same size.
    Or give ``means``, one row a class. Class sizes follow ``proportions`` as closely as whole
    numbers can. ``chunks`` is the number of rows in a chunk.
    """
    _check_sizes(n=n, p=p, chunks=chunks, n_classes=n_classes)
    if np.dtype(dtype).kind != "f":
        raise InputError(f"dtype must be a floating-point type, not {np.dtype(dtype)}.")
    noise, rng = _streams(seed, n, p)
    if means is None:
        centres = _simplex(rng, n_classes or 2, p, 4.0 if strength is None else strength)
    else:
        centres = np.array(means, dtype=np.float64)
        if strength is not None or centres.shape != (n_classes or len(np.atleast_2d(centres)), p):
            raise InputError(
                f"means must have one row a class and p={p} columns (its shape is "
                f"{centres.shape}), and comes without strength."
            )
    truth = np.repeat(np.arange(len(centres)), class_sizes(n, len(centres), proportions))
    if shuffle:
        rng.shuffle(truth)
    values = _Mixture(noise, centres, truth.astype(np.min_scalar_type(len(centres)))).lazy(
        chunks, np.dtype(dtype)
    )
    return open_samples(as_data_array(Table(values, coordinates={"truth": truth})))


def spiked_model(
    model: str,
    n: int,
    p: int,
    *,
    strength: float | Sequence[float],
    seed: Seed = 0,
    chunks: int | None = None,
) -> xr.Dataset:
    """A draw of one of the four spiked models, with one spike for each ``strength``.

    With ``Z`` standard ``n × p`` noise, unit vectors ``u`` and ``v``, and strength ``w``:

    ============== ============================= =============== ============
    model          ``samples``, X                ``matrix``      ``planted``
    ============== ============================= =============== ============
    "covariance"   Z (I + w uuᵀ)^½               XᵀX/n           u
    "additive"     Z                             XᵀX/n + w uuᵀ   u
    "gram"         Z (I + w uuᵀ)^½               XXᵀ/n           Zu/‖Zu‖
    "signal"       Z + √(nw) vuᵀ                 XᵀX/n           u
    ============== ============================= =============== ============

    ``matrix(row, column)`` and ``samples(sample, feature)`` are lazy, with ``chunks`` rows in a
    chunk. ``planted(row, spike)`` is what the outlying eigenvectors align with. ``u(feature,
    spike)`` is there too, and for "signal" ``v(sample, spike)``; each has orthonormal columns.
    """
    if model not in MODELS:
        raise InputError(f"There is no spiked model {model!r}. The models are {listing(MODELS)}.")
    _check_sizes(n=n, p=p, chunks=chunks)
    strengths = _checked_strengths(model, strength, min(n, p) if model == "signal" else p)
    noise, rng = _streams(seed, n, p)
    u = _orthonormal(rng, p, len(strengths))
    vectors = {"u": (("feature", "spike"), u), "planted": (("row", "spike"), u)}
    rows: _Rows = noise
    if model == "signal":
        v = _orthonormal(rng, n, len(strengths))
        vectors["v"] = ("sample", "spike"), v
        rows = _Signal(noise, v * np.sqrt(n * strengths), u)
    elif model != "additive":
        rows = _Stretched(noise, u, np.sqrt(1 + strengths) - 1)
    if model == "gram":
        along = _Projected(noise, u).lazy(None, np.dtype(float))
        vectors["planted"] = ("row", "spike"), along / (along**2).sum(0, split_every=8) ** 0.5
        # Two slices of the samples are in memory at once, however wide they are.
        side = min(_BLOCK_SIDE, 8 * chunk_rows(8 * p))
        matrix = lazy_blocks(_GramBlocks(rows), row_edges(n, side))
    else:
        added = strengths if model == "additive" else None
        matrix = lazy_blocks(_CovarianceBlocks(rows, u, added), row_edges(p, _BLOCK_SIDE))
    return xr.Dataset(
        {
            "matrix": (("row", "column"), matrix.rechunk(chunks) if chunks else matrix),
            "samples": (("sample", "feature"), rows.lazy(chunks, np.dtype(float))),
            **vectors,
        },
        coords={"strength": ("spike", strengths)},
        attrs={"model": model},
    )


class _Rows:
    """A random matrix made of whole tiles of rows, so that rounding never follows the chunks."""

    shape: tuple[int, int]
    tile_rows: int

    def tile(self, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def __call__(self, start: int, stop: int) -> np.ndarray:
        out = np.empty((stop - start, self.shape[1]))
        for first in range(start - start % self.tile_rows, stop, self.tile_rows):
            tile = self.tile(first, min(first + self.tile_rows, self.shape[0]))
            wanted = tile[max(start - first, 0) : stop - first]
            out[max(first - start, 0) :][: len(wanted)] = wanted
        return out

    def lazy(self, chunks: int | None, dtype: np.dtype) -> Any:
        edges = row_edges(self.shape[0], chunks) if chunks else None
        return lazy_rows(self, self.shape, dtype, multiple=self.tile_rows, edges=edges)


class _Noise(_Rows):
    def __init__(self, entropy: int, n: int, p: int) -> None:
        self.entropy, self.shape, self.tile_rows = entropy, (n, p), max(1, _TILE_VALUES // p)

    def tile(self, start: int, stop: int) -> np.ndarray:
        seed = np.random.SeedSequence(self.entropy, spawn_key=(1, start))
        return np.random.default_rng(seed).standard_normal((stop - start, self.shape[1]))


@dataclass(eq=False)
class _FromNoise(_Rows):
    noise: _Noise

    def __post_init__(self) -> None:
        self.shape, self.tile_rows = self.noise.shape, self.noise.tile_rows


@dataclass(eq=False)
class _Mixture(_FromNoise):
    means: np.ndarray
    classes: np.ndarray

    def tile(self, start: int, stop: int) -> np.ndarray:
        return self.noise.tile(start, stop) + self.means[self.classes[start:stop]]


@dataclass(eq=False)
class _Signal(_FromNoise):
    left: np.ndarray
    u: np.ndarray

    def tile(self, start: int, stop: int) -> np.ndarray:
        return self.noise.tile(start, stop) + _product(self.left[start:stop], self.u.T)


@dataclass(eq=False)
class _Stretched(_FromNoise):
    u: np.ndarray
    stretch: np.ndarray

    def tile(self, start: int, stop: int) -> np.ndarray:
        noise = self.noise.tile(start, stop)
        return noise + _product(_product(noise, self.u) * self.stretch, self.u.T)


@dataclass(eq=False)
class _Projected(_FromNoise):
    u: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.tile_rows = (self.noise.shape[0], self.u.shape[1]), self.noise.tile_rows

    def tile(self, start: int, stop: int) -> np.ndarray:
        return _product(self.noise.tile(start, stop), self.u)


@dataclass(eq=False)
class _GramBlocks:
    rows: _Rows

    def __call__(self, first: slice, second: slice) -> np.ndarray:
        left = self.rows(first.start, first.stop)
        right = left if first == second else self.rows(second.start, second.stop)
        return _product(left, right.T) / self.rows.shape[0]


@dataclass(eq=False)
class _CovarianceBlocks:
    rows: _Rows
    u: np.ndarray
    added: np.ndarray | None

    def __call__(self, first: slice, second: slice) -> np.ndarray:
        n = self.rows.shape[0]
        block = np.zeros((first.stop - first.start, second.stop - second.start))
        for start, stop in itertools.pairwise(row_edges(n, 64 * self.rows.tile_rows)):
            rows = self.rows(start, stop)
            block += _product(rows[:, first].T, rows[:, second])
        block /= n
        if self.added is not None:
            for strength, u in zip(self.added, self.u.T, strict=True):
                block += strength * np.outer(u[first], u[second])
        return block


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    with single_threaded_blas():  # the number of threads changes the rounding
        return left @ right


def seed_entropy(seed: Seed) -> int:
    if isinstance(seed, np.random.Generator):
        return int.from_bytes(seed.bytes(16), "little")
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up or a Generator, not {seed!r}.")
    return int(seed)


def _streams(seed: Seed, n: int, p: int) -> tuple[_Noise, np.random.Generator]:
    """The noise, and an independent generator for everything else."""
    entropy = seed_entropy(seed)
    others = np.random.default_rng(np.random.SeedSequence(entropy, spawn_key=(0,)))
    return _Noise(entropy, n, p), others


def _orthonormal(rng: np.random.Generator, length: int, count: int) -> np.ndarray:
    with single_threaded_blas():
        return np.linalg.qr(rng.standard_normal((length, count))).Q


def _simplex(rng: np.random.Generator, k: int, p: int, strength: float) -> np.ndarray:
    if not 0 <= strength < np.inf:
        raise InputError(f"strength is a squared length, so it cannot be {strength}.")
    if k > p + 1:
        raise InputError(f"{k} equidistant means need p of at least {k - 1}. Or give means.")
    if k == 1:
        return np.zeros((1, p))
    if k == 2:
        return np.outer([1, -1], rng.choice([-1.0, 1.0], p)) * np.sqrt(strength / p)
    from scipy.linalg import helmert

    return _product(helmert(k).T, _orthonormal(rng, p, k - 1).T) * np.sqrt(strength * k / (k - 1))


def class_sizes(n: int, k: int, proportions: ArrayLike | None) -> np.ndarray:
    shares = np.ones(k) if proportions is None else np.asarray(proportions, dtype=np.float64)
    if shares.shape != (k,) or not ((shares >= 0).all() and 0 < shares.sum() < np.inf):
        raise InputError(f"proportions must be {k} numbers from 0 up, one a class.")
    exact = n * shares / shares.sum()
    sizes = exact.astype(np.int64)
    sizes[np.argsort(sizes - exact, kind="stable")[: n - sizes.sum()]] += 1
    return sizes


def _checked_strengths(model: str, strength: float | Sequence[float], most: int) -> np.ndarray:
    strengths = np.array(strength, dtype=np.float64).reshape(-1)
    if not 1 <= len(strengths) <= most:
        raise InputError(f"Give between 1 and {most} strengths, not {len(strengths)}.")
    lowest = {"additive": -np.inf, "signal": 0.0}.get(model, -1.0)
    if not (np.isfinite(strengths) & (strengths >= lowest)).all():
        raise InputError(
            f"In the {model} model a strength is finite and at least {lowest:g}, not {strength}."
        )
    return strengths


def _check_sizes(**sizes: int | None) -> None:
    for name, size in sizes.items():
        if size is not None:
            whole_number(name, size)
