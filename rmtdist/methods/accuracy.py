"""The accuracy dial: add landmarks until exact rows, held out of the fit, confirm the target."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rmtdist.checks import positive_number
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.operators.landmarks import LandmarkFactor
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.scaling import Scaling
from rmtdist.operators.sparse_samples import effective_columns
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.progress import stage
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers import Eigenpairs
from rmtdist.solvers.krylov import BlockLanczos
from rmtdist.solvers.overlap import Overlap, SampledRows, estimate_overlap

_FLOPS_OUT_OF_REACH = 2e14  # a quarter of an hour on two cores
_SHARE_WORTH_SAMPLING = 1 / 6  # the exact kernel takes half of the entries
_FEWEST_ROWS, _USUAL_ROWS, _MOST_ROWS = 96, 192, 8192
_ROWS_FOR_THE_NORM, _MOST_ROWS_FOR_THE_NORM = 256, 2048
_ROWS_FOR_A_START, _STEPS_FOR_A_START = 768, 4
_NOISE_IN_A_START = 0.1
_MOST_STEPS = 40
_SOLVER_SHARE = 0.1  # of the shortfall that is allowed
_NEGLIGIBLE = 1e-6


@dataclass(frozen=True)
class Accuracy:
    """What was asked for, what the check found, and the share of the entries that it took."""

    target: float
    estimate: float = 1.0
    share: float = 1.0
    obstacle: str = ""
    """Why the target needs the exact kernel, if it does."""

    @property
    def sentence(self) -> str:
        spent = f"{100 * self.share:.2g}% of the kernel's entries"
        if not self.obstacle:
            return f"Exact rows confirm an accuracy of {self.estimate:.3f}, from {spent}."
        if self.estimate >= self.target:
            return f"No saving is possible, as {self.obstacle}, so the kernel is exact."
        return (
            f"The accuracy of {self.target:g} was NOT reached, as {self.obstacle}, and the exact "
            f"kernel is out of reach. Exact rows confirm {self.estimate:.3f}, from {spent}."
        )


class Approximation(NamedTuple):
    factor: LandmarkFactor
    pairs: Eigenpairs
    degrees: np.ndarray | None


class _Fit(NamedTuple):
    """Ritz pairs of Q S F Fᵀ S Q, where S scales the rows and Q removes the trivial vector."""

    values: np.ndarray
    vectors: np.ndarray
    beyond: float
    scale: np.ndarray
    trivial: np.ndarray


def checked_accuracy(accuracy: Any, options: KernelOptions) -> float | None:
    if accuracy is None:
        return None
    if options.punctured or options.form:
        raise InputError(
            "accuracy chooses what to compute and how to keep it. Leave keep_kernel, keep_data "
            "and form out, or leave accuracy out."
        )
    return positive_number("accuracy", accuracy, most=1)


def exact_is_out_of_reach(samples: Samples) -> bool:
    return samples.n**2 * (effective_columns(samples) + 60) > _FLOPS_OUT_OF_REACH


def landmark_factor(
    samples: Samples,
    options: KernelOptions,
    scaling: Scaling,
    memory: Memory,
    target: float,
    k: int,
) -> LandmarkFactor | str:
    """The planned approximation, or why there can be none."""
    if options.kernel != "rbf":
        return "only the rbf kernel has an approximation"
    if samples.sparse and not exact_is_out_of_reach(samples):
        return "an approximation would fill the sparse rows out"
    if target == 1:
        return "the target is 1"
    if 2 * _first_rows(samples.n, k) > _SHARE_WORTH_SAMPLING * samples.n:
        return "there are too few rows"
    return LandmarkFactor(samples, scaling.preparation, Budget.of(memory), 9 * _width(k))


def approximate(
    factor: LandmarkFactor | str,
    k: int,
    target: float,
    normalize: str | None,
    seed: int,
    *,
    last_resort: bool,
) -> tuple[Approximation | None, Accuracy]:
    """The k leading pairs. With None, the exact kernel has to give them."""
    if isinstance(factor, str):
        return None, Accuracy(target, obstacle=factor)
    n, rng, rows = factor.n, np.random.default_rng(seed), _first_rows(factor.n, k)
    most = min(factor.most_columns, _MOST_ROWS, int(_SHARE_WORTH_SAMPLING * n))
    with single_threaded_blas(), stage("Approximating the kernel") as advance:
        norms = factor.squared_norms()
        fit, interest = None, _interest(norms, None)
        while len(factor.evaluated) < 3 * _width(k):  # the solver needs room for its blocks
            _draw(factor, interest, max(rows // 2, 4 * _width(k)), rng)
        while True:
            factor.admit()
            fit = _solve(factor, normalize, fit, k, 1 - target, rng)
            landmarks, interest = len(factor.evaluated), _interest(norms, fit)
            held_out = max(rows, landmarks // 4)
            overlap = _check(factor, fit, interest, held_out, k, normalize == "degree", rng)
            reached, spent = max(1 - overlap.shortfall, 0), len(factor.evaluated)
            advance(note=f"{reached:.3f} from {spent:,} rows")
            growth = np.clip((overlap.shortfall / (1 - target)) ** 0.75, 2, 4)
            wanted = int(min(growth * landmarks, 0.8 * most, most - rows))
            if reached >= target or wanted < 1.25 * landmarks:
                break
            _draw(factor, interest, wanted - spent, rng)
    obstacle = "" if reached >= target else _obstacle(fit, norms, k)
    if obstacle and not last_resort:
        return None, Accuracy(target, obstacle=obstacle)
    values, top = overlap.values, max(fit.values[0], normalize == "degree")
    vectors = fit.vectors[:, :k].astype(np.float64)
    vectors *= np.sign(vectors[abs(vectors).argmax(axis=0), np.arange(k)])
    pairs = Eigenpairs(values[:k], vectors, overlap.residuals[:k] / top, factor.passes, values[k])
    degrees = fit.scale**-2.0 if normalize == "degree" else None
    share = factor.entries / n**2
    return Approximation(factor, pairs, degrees), Accuracy(target, reached, share, obstacle)


def _width(k: int) -> int:
    """The wanted vectors and some spare ones, which show a near tie."""
    width = k + max(6, k // 4)
    return width + -width % 8


def _first_rows(n: int, k: int) -> int:
    return max(int(np.clip(n // 32, _FEWEST_ROWS, _USUAL_ROWS)), 5 * _width(k))


def _interest(norms: np.ndarray, fit: _Fit | None) -> np.ndarray:
    """A small group can matter if it lies far out, or if a vector found so far leans on it."""
    linear_share = np.exp(-2 * norms) * (1 + 2 * norms)
    unseen = 1 / linear_share.clip(1e-3) - 1
    parts = [unseen, *([] if fit is None else [np.vecdot(fit.vectors, fit.vectors)])]
    return 1 + np.sum([part / (part.mean() or 1) for part in parts], axis=0)


def _sample(
    factor: LandmarkFactor, interest: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About ``count`` rows that have not been evaluated, and the chance that each had."""
    chances = interest.copy()
    chances[factor.evaluated] = 0
    chances = np.minimum(count * chances / chances.sum(), 1)
    drawn = np.flatnonzero(rng.random(factor.n) < chances)
    return drawn, chances[drawn]


def _draw(
    factor: LandmarkFactor, interest: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Evaluate about ``count`` new rows. Returns the chance that each evaluated row had."""
    known, (drawn, chances) = len(factor.evaluated), _sample(factor, interest, count, rng)
    if len(drawn):
        factor.evaluate(drawn)
    return np.append(np.ones(known), chances)


def _solve(
    factor: LandmarkFactor,
    normalize: str | None,
    earlier: _Fit | None,
    k: int,
    allowed: float,
    rng: np.random.Generator,
) -> _Fit:
    """Iterate among F's columns, where the vectors are short, and only as far as is needed."""
    n, width, dtype = factor.n, _width(k), factor.dtype
    scale, trivial = np.ones(n), np.full(n, n**-0.5 if normalize else 0.0)
    if normalize == "degree":
        degrees = factor.times(factor.transposed_times(np.ones((n, 1)))).ravel()
        degrees = degrees.astype(np.float64).clip(1)
        scale, trivial = degrees**-0.5, np.sqrt(degrees / degrees.sum())
    squares, along = (scale**2).astype(dtype), (scale * trivial).astype(dtype)
    if earlier is None:
        axis = factor.transposed_times(along[:, None])[:, 0]
        block = _start_from_a_sample(factor, scale, trivial, axis, width, rng)
    else:
        scaled = earlier.vectors * scale.astype(dtype)[:, None]
        sums = factor.transposed_times(np.column_stack([along, scaled]))
        axis = sums[:, 0]
        block = sums[:, 1:] - np.outer(axis, trivial.astype(dtype) @ earlier.vectors)

    def product(weights: np.ndarray) -> np.ndarray:
        return factor.gram_times(weights, squares, along, axis @ weights)

    lanczos = BlockLanczos(product, block, min(_MOST_STEPS * width, factor.width - width), rng)
    while not lanczos.full:
        lanczos.step()
        if lanczos.size == width:
            continue
        values, coordinates, residuals = (each[..., ::-1] for each in lanczos.ritz())
        gaps = np.maximum(values[:k] - values[width], _NEGLIGIBLE * values[0])
        if ((residuals[:k] / gaps) ** 2).mean() < _SOLVER_SHARE * allowed:
            break
    values = values.clip(_NEGLIGIBLE**2 * abs(values[0]))
    weights = lanczos.vectors(coordinates[:, :width]) / np.sqrt(values[:width])
    vectors = factor.times(weights)
    vectors *= scale.astype(dtype)[:, None]
    vectors -= trivial.astype(dtype)[:, None] * (axis @ weights).astype(dtype)
    return _Fit(values[:width], vectors, values[width] + residuals[width], scale, trivial)


def _start_from_a_sample(
    factor: LandmarkFactor,
    scale: np.ndarray,
    trivial: np.ndarray,
    axis: np.ndarray,
    width: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The same problem on a few rows, and a little of every direction that they may lack."""
    count = min(max(_ROWS_FOR_A_START, 4 * width), factor.most_columns, factor.n)
    drawn = np.sort(rng.choice(factor.n, count, replace=False))
    rows = factor.rows_at(drawn) * scale[drawn, None] - np.outer(trivial[drawn], axis)
    block = noise = rng.standard_normal((factor.width, width))
    for _ in range(_STEPS_FOR_A_START):
        block = np.linalg.qr(rows.T @ (rows @ block)).Q
    return block + _NOISE_IN_A_START * noise / factor.width**0.5


def _check(
    factor: LandmarkFactor,
    fit: _Fit,
    interest: np.ndarray,
    count: int,
    k: int,
    by_degree: bool,
    rng: np.random.Generator,
) -> Overlap:
    """Evaluate about ``count`` new rows, and judge the fit by them."""
    chances = _draw(factor, interest, count, rng)
    rows, dtype = factor.evaluated, factor.dtype
    scale, trivial, vectors = fit.scale[rows], fit.trivial[rows], fit.vectors[rows].astype(float)
    scaled = fit.vectors * fit.scale.astype(dtype)[:, None]
    exact = factor.exact_rows_times(
        np.column_stack([scaled, np.ones((factor.n, int(by_degree)), dtype)])
    )
    # By degree, the exact problem is K y = λ D y, and the rows' true degrees are known here.
    excess = exact[:, -1] * scale**2 if by_degree else np.ones(len(rows))
    residuals = (
        scale[:, None] * exact[:, : len(fit.values)] - excess[:, None] * vectors * fit.values
    )
    sampled = SampledRows(chances, np.column_stack([vectors, trivial]), residuals, excess - 1)

    # A block's own noise inflates its norm, so larger ones are taken while that would matter.
    most = min(factor.n // 10, factor.most_columns // 2, _MOST_ROWS_FOR_THE_NORM)
    gap, size = fit.values[k - 1] - fit.beyond, _ROWS_FOR_THE_NORM
    norm = _error_norm(factor, fit, interest, size, rng)
    while gap / 2 < norm < gap * most / size and most > 2 * size:
        size = min(3 * size, most)
        norm = _error_norm(factor, fit, interest, size, rng)
    floor = max(fit.beyond + norm, _NEGLIGIBLE * fit.values[0])
    return estimate_overlap(sampled, fit.values, k, floor, rng)


def _error_norm(
    factor: LandmarkFactor, fit: _Fit, interest: np.ndarray, count: int, rng: np.random.Generator
) -> float:
    """How far an eigenvalue that the fit has missed could rise, from a block of the error."""
    rows, chances = _sample(factor, interest, count, rng)
    weights, axis = fit.scale[rows] / np.sqrt(chances), fit.trivial[rows] / np.sqrt(chances)
    error = factor.error_among(rows)
    error *= np.outer(weights, weights)
    error[np.diag_indices_from(error)] *= chances
    axis /= np.linalg.norm(axis) or 1
    image = error @ axis - (axis @ error @ axis) / 2 * axis
    error -= np.outer(axis, image) + np.outer(image, axis)
    lanczos = BlockLanczos(error.dot, rng.standard_normal((len(rows), 4)), 32, rng)
    while not lanczos.full:
        lanczos.step()
    values, _, residuals = lanczos.ritz()
    return float(values[-1] + residuals[-1])


def _obstacle(fit: _Fit, norms: np.ndarray, k: int) -> str:
    gap = 1 - fit.values[k] / fit.values[k - 1]
    if gap < 0.05 or fit.values[k - 1] < _NEGLIGIBLE * fit.values[0]:
        return f"eigenvalue {k} is not clear of the next"
    return "the kernel is too narrow" if np.median(norms) > 1 else "the target takes too many rows"
