"""How well two clusters from a linear kernel should match the truth, told without labels."""

from typing import NamedTuple

import numpy as np

from rmtdist import theory
from rmtdist.data.samples import Samples
from rmtdist.operators.options import KernelOptions
from rmtdist.operators.scaling import Scaling
from rmtdist.solvers import Eigenpairs

_NAMES = "predicted_alignment", "predicted_error"
_FEWEST_ENTRIES_IN_A_ROW = 100
_FEWEST_FEATURES = 30
_ROWS_TO_TEST_NOISE = 300
_MARGIN_FOR_A_MASK = 0.03  # tiles round the share that is kept, and widen the noise's edge


class Prediction(NamedTuple):
    variables: dict[str, float]
    withheld: dict[str, str]
    sentence: str = ""


def _withheld(reason: str, *, say: bool = True) -> Prediction:
    sentence = f"No error is predicted: {reason}." if say else ""
    return Prediction(dict.fromkeys(_NAMES, np.nan), dict.fromkeys(_NAMES, reason), sentence)


NOTHING_TO_PREDICT = _withheld("there is one cluster", say=False)


def predict(
    samples: Samples,
    options: KernelOptions,
    scaling: Scaling,
    normalize: str,
    pairs: Eigenpairs,
    sizes: np.ndarray,
) -> Prediction:
    """The model is two classes in noise that is independent, and of one size in every column."""
    n, p = samples.n, samples.p
    if (options.kernel, normalize, len(sizes)) != ("linear", "center", 2):
        return _withheld("the theory covers two clusters under a centred linear kernel", say=False)
    if n * options.keep_kernel < _FEWEST_ENTRIES_IN_A_ROW or p < _FEWEST_FEATURES:
        return _withheld(
            f"the theory needs {_FEWEST_ENTRIES_IN_A_ROW} kernel entries a row and "
            f"{_FEWEST_FEATURES} features"
        )
    width, allowed = _noise_width(samples, scaling)
    if width > allowed:
        return _withheld(
            f"the spectrum is {width:.2f} times as wide as that of equal, independent noise"
        )
    model = {
        "ratio": p / n,
        "keep_data": options.keep_data,
        "keep_kernel": options.keep_kernel,
        "diagonal": int(not options.punctured),
    }
    # Noise alone passes the limit's edge about half the time, by a margin that falls as n^(-2/3).
    margin = 3 * min(n, p) ** (-2 / 3) + _MARGIN_FOR_A_MASK * (options.keep_kernel < 1)
    edge = scaling.mean_norm * theory.punctured_edge(**model) * (1 + margin)
    if pairs.values[0] <= edge:
        return _withheld(
            "no eigenvalue stands clear of the noise, so the clusters may be arbitrary"
        )
    if pairs.next_value > edge:
        return _withheld("more than one direction stands out of the noise")
    alignment = float(
        theory.punctured_estimate(
            pairs.values[0], mean_square=scaling.mean_norm, n_features=p, **model
        ).alignment
    )
    error = float(theory.two_class_error(alignment, proportion=sizes[0] / n))
    sentence = (
        f"If the data are two classes in noise, about {error:.1%} of the samples are misplaced."
    )
    return Prediction(dict(zip(_NAMES, (alignment, error), strict=True)), {}, sentence)


def _noise_width(samples: Samples, scaling: Scaling) -> tuple[float, float]:
    """The spread of the bulk over that of white noise, on some rows, and the most that fits."""
    count = min(samples.n, _ROWS_TO_TEST_NOISE)
    block = samples.read(np.linspace(0, samples.n - 1, count).astype(int))
    rows = (block - block.mean(axis=0, dtype=np.float64)) * scaling.preparation.scale
    rank = min(count - 1, samples.p)
    bulk = np.linalg.eigvalsh(rows @ rows.T if count < samples.p else rows.T @ rows)[-rank:-1]
    white = len(bulk) * (1 / (count - 2) + 1 / (samples.p - 1)) - 1
    width = np.sqrt(bulk.var() / (bulk.mean() ** 2 or 1) / white)
    return float(width), 1.02 + 5 / rank
