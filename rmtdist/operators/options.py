"""A kernel as the user asked for it, checked before any data are read."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

import numpy as np

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.errors import InputError
from rmtdist.operators.planning import checked_form
from rmtdist.theory.kernel_expansion import QuadraticKernel

KERNELS = ("rbf", "linear", "polynomial", "knn", "shape", "quadratic")
MASKS = ("tiles", "bernoulli")

KernelChoice = str | Callable[[np.ndarray], np.ndarray]


@dataclass
class KernelOptions:
    """See `kernel_matrix` for the meaning of each."""

    kernel: KernelChoice = "rbf"
    gamma: float | None = None
    degree: int = 3
    coef0: float = 1.0
    neighbors: int = 10
    keep_kernel: float = 1.0
    keep_data: float = 1.0
    mask: str = "tiles"
    seed: int = 0
    scale: bool = False
    dtype: Any = None
    form: str | None = None

    @classmethod
    def of(cls, kernel: KernelChoice, options: dict[str, Any]) -> KernelOptions:
        known = [field.name for field in fields(cls)]
        for name in options.keys() - known:
            likely = get_close_matches(name, known, n=1) or known[1:]
            raise InputError(f"There is no option {name!r}. Did you mean {' or '.join(likely)}?")
        return cls(kernel, **options)

    def __post_init__(self) -> None:
        self.kernel = checked_kernel(self.kernel)
        if self.gamma is not None:
            self.gamma = positive_number("gamma", self.gamma)
            if self.kernel not in ("rbf", "polynomial"):
                raise InputError(f"The {self.name} kernel has no gamma. Leave gamma out.")
        self.degree = whole_number("degree", self.degree)
        self.neighbors = whole_number("neighbors", self.neighbors, least=2)
        self.keep_kernel = positive_number("keep_kernel", self.keep_kernel, most=1)
        self.keep_data = positive_number("keep_data", self.keep_data, most=1)
        self.mask = one_of("mask", self.mask, MASKS)
        self.seed = whole_number("seed", self.seed, least=0)
        self.dtype = checked_dtype(self.dtype)
        self.form = checked_form(self.form)
        if self.kernel == "knn" and (self.punctured or self.form not in (None, "resident")):
            raise InputError(
                "The knn graph is already sparse and always resident, so it takes no keep_kernel, "
                "keep_data or form. Leave those out, or use kernel='rbf'."
            )

    @property
    def name(self) -> str:
        """Every name but "custom" can be given again as the kernel."""
        return str(self.kernel) if isinstance(self.kernel, str | QuadraticKernel) else "custom"

    @property
    def flat(self) -> bool:
        """Whether its slope at the mean distance is 0, so that it is blind to the rows' means."""
        return self.kernel == "shape" or getattr(self.kernel, "slope", None) == 0

    @property
    def punctured(self) -> bool:
        return self.keep_kernel < 1 or self.keep_data < 1


def checked_kernel(kernel: KernelChoice, *others: str) -> KernelChoice:
    """A function, a `QuadraticKernel`, or one of the usual names or of ``others``."""
    if callable(kernel):
        return kernel
    if isinstance(kernel, str) and kernel.lower().startswith("quadratic"):
        return QuadraticKernel.named(kernel)
    return one_of("kernel", kernel, (*others, *KERNELS))


def checked_dtype(dtype: Any) -> str | None:
    if dtype is None:
        return None
    try:
        name = np.dtype(dtype).name
    except TypeError:
        name = dtype
    return one_of("dtype", name, ("float32", "float64"))
