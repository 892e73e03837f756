"""Puncturing the linear kernel of two Gaussian classes."""

from functools import lru_cache
from typing import Any

import numpy as np

from rmtdist import theory
from rmtdist.checks import one_of
from rmtdist.experiments.bars import bars
from rmtdist.experiments.two_classes import (
    alignment,
    draw_classes,
    linear_kernel,
    sign_error,
    top_pair,
)


def two_way(
    rng: np.random.Generator,
    keep_data: float,
    keep_kernel: float,
    strength: float,
    n: int,
    p: int,
    mask: str = "tiles",
) -> dict[str, float]:
    """The top eigenpair under both masks. ``predicted_margin`` passes 1 at the transition."""
    samples, signs = draw_classes(rng, n, p, strength)
    value, vector = top_pair(
        linear_kernel(rng, samples, keep_data=keep_data, keep_kernel=keep_kernel, mask=mask)
    )
    return {
        "eigenvalue": value,
        "alignment": alignment(vector, signs),
        "error": sign_error(vector, signs),
        **_predictions(strength, ratio=p / n, keep_data=keep_data, keep_kernel=keep_kernel),
    }


@lru_cache(maxsize=64)  # the repeats of a point run together
def _predictions(strength: float, **model: float) -> dict[str, float]:
    return {
        "predicted_eigenvalue": float(
            theory.punctured_eigenvalue(strength, **_with_diagonal(model))
        ),
        "predicted_alignment": float(theory.punctured_alignment(strength, **model)),
        "predicted_error": float(theory.punctured_error(strength, **model)),
        "predicted_margin": float(strength / theory.punctured_threshold(**model)),
    }


def _with_diagonal(model: dict[str, Any]) -> dict[str, Any]:
    """`kernel_matrix` drops the diagonal under either mask, and keeps it under none."""
    return model | {"diagonal": int(model["keep_data"] == model["keep_kernel"] == 1)}


def punctured_spectrum(
    rng: np.random.Generator, keep_data: float, keep_kernel: float, strength: float, n: int, p: int
) -> dict[str, Any]:
    """Every eigenvalue of the punctured kernel: the bulk as a histogram, and the largest."""
    rates: dict[str, Any] = {"keep_data": keep_data, "keep_kernel": keep_kernel}
    kernel = linear_kernel(rng, draw_classes(rng, n, p, strength)[0], mask="bernoulli", **rates)
    values = np.linalg.eigvalsh(kernel.to_dask().compute())
    model = _with_diagonal({"ratio": p / n, **rates})
    law = theory.PuncturedLaw(**model)
    low, high = law.edges
    room = 0.03 * (high - low)
    return {
        "spike": values[-1],
        "predicted_spike": theory.punctured_eigenvalue(strength, **model),
        **bars(values[round(law.atom * n) : -1], law, (low - room, high + room)),
    }


def equal_cost(
    rng: np.random.Generator, method: str, cost: float, strength: float, n: int, p: int
) -> dict[str, float]:
    """One of the ways in `theory.Baselines` to spend a share ``cost`` of the multiplications."""
    method = one_of("method", method, theory.Baselines._fields)
    samples, signs = draw_classes(rng, n, p, strength)

    def eigenvector(part: np.ndarray, **puncturing: Any) -> np.ndarray:
        return top_pair(linear_kernel(rng, part, **puncturing))[1]

    if method == "puncture_kernel":
        vector = eigenvector(samples, keep_kernel=cost, mask="bernoulli")
    elif method == "puncture_data":
        vector = eigenvector(samples, keep_data=np.sqrt(cost))
    elif method == "keep_columns":
        vector = eigenvector(samples[:, : round(cost * p)])
    elif method == "project":
        some = samples[: round(np.sqrt(cost) * n)]
        vector = samples @ (eigenvector(some).astype(some.dtype) @ some)
    elif method == "sample_blocks":
        # Rows left over are not scored, and the labels settle each block's sign: both flatter it.
        size = round(cost * n)
        signs = signs[: n - n % size]
        blocks = np.array(
            [eigenvector(rows) for rows in samples[: len(signs)].reshape(-1, size, p)]
        )
        agreement = np.vecdot(blocks, signs.reshape(-1, size))
        vector = (blocks * np.where(agreement < 0, -1, 1)[:, None]).ravel()
    else:
        vector = eigenvector(samples)
    predicted = theory.equal_cost_alignments(strength, ratio=p / n, cost=cost)
    return {
        "alignment": alignment(vector, signs),
        "predicted_alignment": getattr(predicted, method),
    }
