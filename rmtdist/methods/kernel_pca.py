"""Principal components in a kernel's feature space."""

from typing import Any

import numpy as np
import xarray as xr
from scipy.linalg import eigh

from rmtdist.checks import whole_number
from rmtdist.data import open_samples, recorded_options, split_options
from rmtdist.methods.kernel_model import KernelModel
from rmtdist.methods.tridiagonal import largest_signs
from rmtdist.operators.options import KernelChoice
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.solvers import eigenpairs
from rmtdist.solvers.sizing import usual_vectors

_ROWS_QUICKER_WHOLE, _ROWS_PER_COMPONENT = 600, 15
_ROUNDING_UNITS = 100


def kernel_pca(
    data: Any,
    components: int | None = 10,
    *,
    kernel: KernelChoice = "rbf",
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """The centred kernel's leading ``eigenvalue`` and ``eigenvector``, and each row's ``score``.

    `transform` scores new rows, as ``K(new, training) @ coefficient + intercept``. Components
    beyond the kernel's rank score 0.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    components
        How many, up to the number of rows. None is all that have any variance.
    tol
        The bound on the eigenvectors' residuals, as for `eigenpairs`.
    kernel, memory, **options
        As for `kernel_ridge`.
    """
    selection, kernel_options = split_options(options)
    table = open_samples(data, memory=memory, **selection)
    model = KernelModel.of(table, kernel, kernel_options, memory, centered=True)
    asked = vars(model.options) | {"components": components, "tol": tol, "memory": memory}
    n = len(table)
    rank = table.shape[1] if model.options.kernel == "linear" else n
    k = min(rank if components is None else whole_number("components", components), n)
    quicker = n <= max(_ROWS_QUICKER_WHOLE, _ROWS_PER_COMPONENT * k)
    if quicker and model.fits_whole:
        model = model.in_float64()
        matrix = model.columns().astype(np.float64, copy=False)
        means = matrix.mean(axis=0)
        matrix -= means
        matrix -= (means - means.mean())[:, None]
        wanted = (n - k, n - 1) if k < n else None
        values, vectors = eigh(matrix.T, subset_by_index=wanted, overwrite_a=True)
        values, vectors = values[::-1], vectors[:, ::-1] * largest_signs(vectors.T)[::-1]
    else:
        operator = model.operator(usual_vectors(k))
        values, vectors, *_ = eigenpairs(operator.centered(), k, tol=tol, seed=model.options.seed)
        means = operator @ np.ones(n) / n
    size = max(values[0], abs(means).max())
    real = values > _ROUNDING_UNITS * np.finfo(model.dtype).eps * size
    if components is None:
        k = max(int(real.sum()), 1)
        values, vectors, real = values[:k], vectors[:, :k], real[:k]
    values = np.where(real, values, 0)
    coefficients = (vectors - vectors.mean(axis=0)) / np.where(real, np.sqrt(values), np.inf)
    variables = {
        "eigenvalue": ("component", values),
        "eigenvector": (("sample", "component"), vectors),
        "score": (("sample", "component"), vectors * np.sqrt(values)),
        "coefficient": (("sample", "component"), coefficients),
        "intercept": ("component", -means @ coefficients),
    }
    attrs = describe("kernel_pca", asked | recorded_options(selection))
    attrs["summary"] = f"The {k} largest eigenvalues run from {values[-1]:.4g} to {values[0]:.4g}."
    return model.record(variables, attrs)
