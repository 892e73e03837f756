"""Spectral clustering of samples."""

from dataclasses import replace
from typing import Any

import xarray as xr

from rmtdist.checks import one_of, positive_number, whole_number
from rmtdist.data import open_samples, recorded_options, split_options
from rmtdist.errors import InputError
from rmtdist.methods.accuracy import checked_accuracy
from rmtdist.methods.cluster_checks import refuse_too_few_rows
from rmtdist.methods.cluster_count import count_clusters
from rmtdist.methods.cluster_job import Job, choose_kernel, match_count
from rmtdist.methods.cluster_result import cluster_dataset
from rmtdist.operators.kernel import samples_within
from rmtdist.operators.options import KernelChoice, KernelOptions, checked_kernel
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.plan import Plan


def cluster(
    data: Any,
    k: int | None = None,
    *,
    kernel: KernelChoice = "auto",
    normalize: str | None = None,
    accuracy: float | None = None,
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """Group the rows of ``data`` into ``k`` clusters by the eigenvectors of their kernel.

    The result has ``label(sample)``, numbered by first appearance, with its ``confidence``, each
    cluster's ``cluster_size`` and ``marker`` features, and the ``eigenvalue``, ``eigenvector``
    and ``residual`` of k - 1 components. ``attrs["summary"]`` says what was done.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    k
        Left out, it is estimated. It is 1 if the rows fall into no separate groups.
    kernel
        ``"auto"`` uses the nearest-neighbour graph if it separates k groups, and else ``"rbf"``,
        which ``gamma``, ``accuracy`` or puncturing also imply. Or any of `kernel_matrix`, such
        as ``"shape"`` for groups that differ only in covariance.
    normalize
        ``"center"`` for P K P, the default for dense kernels, or ``"degree"`` for D^-½ K D^-½,
        the default for ``"knn"``.
    accuracy
        Approximate the kernel, as cheaply as keeps the overlap |VᵀU|²/(k - 1) of its eigenvectors
        with the exact ones above this. Adds ``estimated_accuracy`` and ``evaluated_share``.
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
    job = _checked_job(data, k, kernel, normalize, accuracy, tol, memory, selection, kernel_options)
    free_neighbors, count = "neighbors" not in kernel_options, None
    if k is None:
        count = count_clusters(job.samples, job.options, memory)
        job = replace(job, k=count.k)
    if job.automatic and free_neighbors:
        # A neighbourhood larger than a cluster would join the clusters up.
        job = job.using(neighbors=min(job.options.neighbors, max(job.samples.n // job.k, 2)))
    if job.k == 1:
        found, reason = None, "one cluster needs no kernel"
    elif not job.automatic:
        found, reason = job.solve(), "as asked"
    elif count:
        job, found, reason = match_count(job, count, free_neighbors=free_neighbors)
    else:
        job, found, reason = choose_kernel(job)
    result = cluster_dataset(job, found, reason, count)
    asked = {"k": k, "kernel": kernel, "normalize": normalize, "tol": tol, "memory": memory}
    asked |= {"accuracy": accuracy} | recorded_options(selection)
    result.attrs |= describe("cluster", vars(job.options) | asked)
    return result


def plan_cluster(
    data: Any,
    k: int | None = None,
    *,
    kernel: KernelChoice = "auto",
    normalize: str | None = None,
    accuracy: float | None = None,
    tol: float | None = None,
    memory: Memory = None,
    **options: Any,
) -> list[Plan]:
    """The plan of `cluster`, and for ``kernel="auto"`` also the one it may fall back to."""
    selection, kernel_options = split_options(options)
    job = _checked_job(data, k, kernel, normalize, accuracy, tol, memory, selection, kernel_options)
    if job.automatic:
        job = job.using(neighbors=min(job.options.neighbors, max(job.samples.n, 2)))
    jobs = [job, job.using(kernel="rbf")] if job.automatic else [job]
    return [plan for each in jobs if (plan := each.plan())]


def _checked_job(
    data: Any,
    k: int | None,
    kernel: KernelChoice,
    normalize: str | None,
    accuracy: float | None,
    tol: float | None,
    memory: Memory,
    selection: dict[str, Any],
    kernel_options: dict[str, Any],
) -> Job:
    """Until k is estimated, the job is for two clusters."""
    estimated = k is None
    k = 2 if k is None else whole_number("k, the number of clusters,", k)
    automatic = False
    if checked_kernel(kernel, "auto") == "auto":
        dense = KernelOptions.of("rbf", kernel_options)
        automatic = not (dense.gamma or dense.punctured or dense.form or accuracy is not None)
        kernel = "knn" if automatic else "rbf"
    options = KernelOptions.of(kernel, kernel_options)
    if estimated and options.flat:
        raise InputError(
            f"The {options.name} kernel finds groups that differ in covariance, and k is estimated "
            "from groups that differ in mean. Give k."
        )
    if options.keep_kernel < 1 and options.name not in ("rbf", "linear"):
        raise InputError(
            f"Masking a {options.name} kernel would bury its clusters under the noise of its "
            "own mean. Use keep_kernel with the rbf or the linear kernel."
        )
    normalize = normalize and one_of("normalize", normalize, ("center", "degree"))
    tol = None if tol is None else positive_number("tol", tol)
    accuracy = checked_accuracy(accuracy, options)
    samples = samples_within(open_samples(data, memory=memory, **selection), memory)
    refuse_too_few_rows(samples, k)
    return Job(samples, k, options, normalize, tol, memory, automatic, accuracy)
