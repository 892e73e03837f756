"""Spectral clustering of samples."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.data import open_samples, recorded_options, split_options
from rmtdist.data.notes import table_notes
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.cluster_checks import (
    checked_degrees,
    refuse_narrow_puncturing,
    refuse_too_few_rows,
    refuse_underflow,
)
from rmtdist.methods.cluster_prediction import predict
from rmtdist.methods.embedding import (
    Embedding,
    ShatteredGraphError,
    centered_embedding,
    degree_embedding,
)
from rmtdist.methods.kmeans import kmeans
from rmtdist.methods.scoring import describe_scores, scores
from rmtdist.operators import Operator
from rmtdist.operators.kernel import kernel_operator, samples_within
from rmtdist.operators.options import KERNELS, KernelChoice, KernelOptions
from rmtdist.operators.scaling import Scaling, scaling_for
from rmtdist.operators.sparse import SparseOperator
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.plan import Plan
from rmtdist.solvers.sizing import solver_sizes, usual_vectors

_GRAPH_SEPARATES_ABOVE = 0.8
_GAP_TOO_FINE_FOR_FLOAT32 = 1e-5
_GAP_OF_A_TIE = 1e-9


def cluster(
    data: Any,
    k: int,
    *,
    kernel: KernelChoice = "auto",
    normalize: str | None = None,
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Group the rows of ``data`` into ``k`` clusters by the eigenvectors of their kernel.

    The result has ``label(sample)``, numbered by first appearance, and the ``eigenvalue``,
    ``eigenvector`` and ``residual`` of k - 1 components. ``attrs["summary"]`` says what was done.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    kernel
        ``"auto"`` uses the nearest-neighbour graph if it separates k groups, and else ``"rbf"``,
        which ``gamma``, ``keep_kernel`` or ``keep_data`` also imply. Or any of `kernel_matrix`.
    normalize
        ``"center"`` for P K P, the default for dense kernels, or ``"degree"`` for D^-½ K D^-½,
        the default for ``"knn"``.
    tol
        The bound on the eigenvectors' residuals, as for `eigenpairs`.
    memory
        A cap on the peak size of each process, such as ``"2GB"``.
    **options
        Those of `open_samples`; with ``labels`` the result is scored. Also
        ``gamma``, ``keep_kernel``, ``keep_data``, ``mask``, ``neighbors``, ``scale``, ``seed``
        and the others of `kernel_matrix`.
    """
    selection, kernel_options = split_options(options)
    job = _Job.checked(data, k, kernel, normalize, tol, memory, selection, kernel_options)
    reason = "as asked"
    if job.automatic:
        job, found, reason = _choose_kernel(job)
    else:
        found = job.solve()
    result = _dataset(job, found, reason)
    asked = {"k": k, "kernel": kernel, "normalize": normalize, "tol": tol, "memory": memory}
    result.attrs |= describe("cluster", vars(job.options) | asked | recorded_options(selection))
    return result


def plan_cluster(
    data: Any,
    k: int,
    *,
    kernel: KernelChoice = "auto",
    normalize: str | None = None,
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> list[Plan]:
    """The plan of `cluster`, and for ``kernel="auto"`` also the one it may fall back to."""
    selection, kernel_options = split_options(options)
    job = _Job.checked(data, k, kernel, normalize, tol, memory, selection, kernel_options)
    jobs = [job, job.using(kernel="rbf")] if job.automatic else [job]
    return [plan for each in jobs if (plan := each.kernel()[0].plan)]


@dataclass(frozen=True)
class _Found:
    embedding: Embedding
    scaling: Scaling
    plan: Plan
    dtype: np.dtype


@dataclass(frozen=True)
class _Job:
    samples: Samples
    k: int
    options: KernelOptions
    asked_normalize: str | None
    tol: float | None
    memory: Memory
    automatic: bool

    @classmethod
    def checked(
        cls,
        data: Any,
        k: int,
        kernel: KernelChoice,
        normalize: str | None,
        tol: float | None,
        memory: Memory,
        selection: dict[str, Any],
        kernel_options: dict[str, Any],
    ) -> "_Job":
        k = whole_number("k, the number of clusters,", k, least=2)
        automatic = False
        if not callable(kernel) and one_of("kernel", kernel, ("auto", *KERNELS)) == "auto":
            dense = KernelOptions.of("rbf", kernel_options)
            automatic = not (dense.gamma or dense.punctured or dense.form)
            kernel = "knn" if automatic else "rbf"
        options = KernelOptions.of(kernel, kernel_options)
        if options.keep_kernel < 1 and options.name not in ("rbf", "linear"):
            raise InputError(
                f"Masking a {options.name} kernel would bury its clusters under the noise of its "
                "own mean. Use keep_kernel with the rbf or the linear kernel."
            )
        normalize = normalize and one_of("normalize", normalize, ("center", "degree"))
        tol = None if tol is None else positive_number("tol", tol)
        samples = samples_within(open_samples(data, **selection), memory)
        refuse_too_few_rows(samples, k)
        if automatic and "neighbors" not in kernel_options:
            # A neighbourhood larger than a cluster would join the clusters up.
            options = replace(options, neighbors=min(options.neighbors, max(samples.n // k, 2)))
        return cls(samples, k, options, normalize, tol, memory, automatic)

    @property
    def normalize(self) -> str:
        return self.asked_normalize or ("degree" if self.options.kernel == "knn" else "center")

    def using(self, **options: Any) -> "_Job":
        return replace(self, options=replace(self.options, **options))

    def kernel(self) -> tuple[Operator, Scaling]:
        # The rows of a centred linear kernel sum to zero, which leaves no degrees to divide by.
        center = (self.options.kernel, self.normalize) != ("linear", "degree")
        scaling = scaling_for(self.samples, self.options, center=center)
        refuse_narrow_puncturing(self.options, scaling)
        vectors = usual_vectors(self.k)
        kernel = kernel_operator(
            self.samples, self.options, scaling, self.memory, vectors=vectors, unbiased=True
        )
        solver_sizes(
            kernel, self.k - 1
        )  # refuses a basis that cannot fit, before the kernel is built
        return kernel, scaling

    def solve(self) -> _Found:
        kernel, scaling = self.kernel()
        embedding = self._embed(kernel, scaling)
        too_fine = kernel.dtype == np.float32 and embedding.gap < _GAP_TOO_FINE_FOR_FLOAT32
        if too_fine and self.options.dtype is None:
            if not isinstance(kernel, SparseOperator):
                del kernel
                return self.using(dtype="float64").solve()
            kernel = kernel.astype(np.float64)
            embedding = self._embed(kernel, scaling)
        assert kernel.plan is not None
        return _Found(embedding, scaling, kernel.plan, kernel.dtype)

    def _embed(self, kernel: Operator, scaling: Scaling) -> Embedding:
        refuse_underflow(kernel, self.options, scaling)
        if self.normalize == "center":
            return centered_embedding(kernel, self.k, self.tol, self.options.seed)
        degrees = checked_degrees(kernel, self.options, self.samples)
        return degree_embedding(kernel, degrees, self.k, self.tol, self.options.seed)


def _choose_kernel(job: _Job) -> tuple[_Job, _Found, str]:
    graph = replace(job, asked_normalize="degree")
    try:
        found = graph.solve()
    except ShatteredGraphError as error:
        reason = f"the neighbour graph falls into {error.pieces:,} pieces"
    else:
        last = found.embedding.pairs.values[-1]
        evidence = f"{job.k} groups (eigenvalue {last:.3f} against {_GRAPH_SEPARATES_ABOVE})"
        if last > _GRAPH_SEPARATES_ABOVE:
            return (
                job,
                found if job.normalize == "degree" else job.solve(),
                f"it separates {evidence}",
            )
        reason = f"the neighbour graph does not separate {evidence}"
    job = job.using(kernel="rbf")
    return job, job.solve(), reason


def _dataset(job: _Job, found: _Found, reason: str) -> xr.Dataset:
    samples, options, pairs = job.samples, job.options, found.embedding.pairs
    labels = kmeans(found.embedding.coordinates, job.k, options.seed)
    sizes = np.bincount(labels)
    if len(sizes) < job.k:
        raise InputError(
            f"Only {len(sizes)} of these rows differ under the {options.name} kernel, so there "
            f"cannot be {job.k} clusters. Lower k."
        )
    table = samples.table
    scored = scores(labels, table["truth"].values) if "truth" in table.coords else {}
    prediction = predict(samples, options, found.scaling, job.normalize, pairs, sizes)
    graph = f"the graph of {options.neighbors} nearest neighbours"
    used = graph if options.kernel == "knn" else f"the {options.name} kernel"
    gamma = found.scaling.gamma
    sentences = [
        f"{samples.n:,} samples of {samples.p:,} features, in {job.k} clusters of "
        f"{sizes.min():,} to {sizes.max():,}.",
        f"Used {used}{f' with gamma {gamma:.3g}' if gamma else ''}"
        + (f": {reason}." if job.automatic else "."),
        found.embedding.gap < _GAP_OF_A_TIE
        and f"Eigenvalues {job.k - 1} and {job.k} are equal, so other clusterings are as good.",
        table_notes(samples, scale=options.scale),
        prediction.sentence,
        scored and describe_scores(scored),
    ]
    variables = {
        "label": ("sample", labels),
        "eigenvalue": ("component", pairs.values),
        "residual": ("component", pairs.residuals),
        "eigenvector": (("sample", "component"), pairs.vectors),
        "embedding": (("sample", "component"), found.embedding.coordinates),
        "next_eigenvalue": pairs.next_value,
    }
    attrs = {
        **samples.description,
        "kernel": options.name,
        "kernel_reason": reason,
        "gamma": gamma,
        "normalize": job.normalize,
        "form": found.plan.form,
        "dtype": found.dtype.name,
        "passes": pairs.passes,
        "withheld": prediction.withheld,
        "summary": " ".join(str(sentence) for sentence in sentences if sentence),
    }
    by_sample = table.coords.to_dataset().drop_dims("feature", errors="ignore").coords
    return xr.Dataset(variables | prediction.variables | scored, by_sample, attrs)
