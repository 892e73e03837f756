"""Kernel matrices of samples, whole or punctured."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from rmtdist.data import open_samples
from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.operators.algebra import Deferred, Operator, Reordered, diagonal, low_rank
from rmtdist.operators.factored import FactoredOperator
from rmtdist.operators.groups import Group, Groups
from rmtdist.operators.layout import Block
from rmtdist.operators.neighbors import neighbor_graph
from rmtdist.operators.options import KernelChoice, KernelOptions
from rmtdist.operators.panels import PanelOperator, Recipe, Tile, dense_tiles
from rmtdist.operators.planning import (
    FACTORED,
    USUAL_VECTORS,
    Demand,
    plan_panels,
    plan_without_panels,
)
from rmtdist.operators.scaling import Scaling, scaling_for
from rmtdist.operators.sparse_samples import SparseLinearKernel, effective_columns, groups_of
from rmtdist.operators.whole_numbers import in_whole_steps
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.relay import PIECES_AT_ONCE
from rmtdist.tiles import kernels
from rmtdist.tiles.building import dense_tile, masked_tile
from rmtdist.tiles.masks import BernoulliMask, Mask, TileMask
from rmtdist.tiles.products import DENSE_MULTIPLE

_DENSE_SPAN = 1024
_WIDEST_MASKED_SPAN = 1024
_FLOPS_AFTER_THE_INNER_PRODUCT = 120


def kernel_matrix(
    data: Any,
    kernel: KernelChoice = "rbf",
    *,
    gamma: float | None = None,
    degree: int = 3,
    coef0: float = 1.0,
    neighbors: int = 10,
    keep_kernel: float = 1.0,
    keep_data: float = 1.0,
    mask: str = "tiles",
    seed: int = 0,
    scale: bool = False,
    dtype: Any = None,
    memory: Memory = None,
    form: str | None = None,
) -> Operator:
    """The n × n kernel of the rows of ``data``, as an operator that is built on first use.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    kernel
        ``"rbf"`` is exp(-gamma |x - y|²), ``"linear"`` is x·y / p, and ``"polynomial"`` is
        (gamma x·y + coef0) ** degree. ``"knn"`` is (A + Aᵀ) / 2, where row i of A marks the
        ``neighbors`` rows nearest to i, itself included. ``"shape"`` is 4 cos² of the angle
        between centred rows, which tells covariances apart. ``"quadratic:4,-1,2"`` has that
        value, slope and curvature at the mean distance: see `theory.QuadraticKernel`. A function
        is applied to arrays of squared distances, entry by entry.
    gamma
        Defaults to 1 / (2 × total variance) for ``rbf``, and 1 / mean |x|² for ``polynomial``.
    keep_kernel, keep_data
        The shares of the kernel's and the data's entries that are kept; the rest, and the
        diagonal, become 0. Nothing is rescaled for the linear kernel. For the others, inner
        products of masked rows are divided by ``keep_data ** 2``, so that they stay unbiased.
    mask
        ``"tiles"`` keeps small squares at BLAS speed; ``"bernoulli"`` keeps single entries.
    scale
        Divide each column by its standard deviation first.
    dtype
        float32, unless that would be wrong for these data.
    memory
        A cap on each process's peak, such as ``"2GB"``. Defaults to what is available.
    form
        ``"factored"``, ``"resident"``, ``"on disk"`` or ``"recomputed"``, to overrule the plan.
    """
    options = KernelOptions(
        kernel,
        gamma,
        degree,
        coef0,
        neighbors,
        keep_kernel,
        keep_data,
        mask,
        seed,
        scale,
        dtype,
        form,
    )
    samples = samples_within(open_samples(data, memory=memory), memory)
    return kernel_operator(samples, options, scaling_for(samples, options, center=False), memory)


def samples_within(table: Any, memory: Memory) -> Samples:
    """Samples that are small beside the budget are read once, not once for each step."""
    budget = Budget.of(memory)
    samples = Samples(table)
    sharing = math.ceil(budget.crew.threads / budget.crew.processes)
    budget.require(samples.read_bytes * sharing, "reading the data", on_workers=True)
    if samples.relayed:  # sending a block copies it as often as reading it does
        budget.require(2 * PIECES_AT_ONCE * samples.read_bytes, "sending the data to workers")
    return samples.loaded_if_under(0.1 * budget.spare)


def kernel_operator(
    samples: Samples,
    options: KernelOptions,
    scaling: Scaling,
    memory: Memory,
    *,
    vectors: int = USUAL_VECTORS,
    unbiased: bool = False,
) -> Operator:
    """Plan a kernel beside a solver's ``vectors``.

    With ``unbiased``, a punctured RBF kernel estimates the whole one: its linear part is applied
    exactly, and only the small remainder is masked, and weighted to make up for it.
    """
    budget = Budget.of(memory)
    if options.kernel == "knn":
        return neighbor_graph(samples, options, scaling.preparation, budget, vectors)
    n, dtype, keep = samples.n, scaling.preparation.dtype, options.keep_kernel
    mask = _draw_mask(n, options)
    order = mask.order() if mask else None
    # Two thin products a pass beat forming the kernel, unless there are few rows.
    thin = options.kernel == "linear" and not mask
    thin = thin and (options.form == FACTORED or (options.form is None and n > 2 * _DENSE_SPAN))
    if thin and samples.sparse and not options.punctured:
        return SparseLinearKernel(samples, scaling.preparation, budget, vectors)
    split = unbiased and options.kernel == "rbf" and mask is not None
    of_distances = options.kernel == "rbf" or callable(options.kernel)
    stored_as = scaling.preparation
    if of_distances and not split:
        stored_as = in_whole_steps(samples, stored_as)
    groups = groups_of(
        samples,
        stored_as,
        budget,
        multiple=mask.side if mask else DENSE_MULTIPLE,
        span=min(int(_DENSE_SPAN / math.sqrt(keep)), _WIDEST_MASKED_SPAN),
        order=order,
        punctured=options.punctured,
    )
    demand = _demand(samples, options, groups, mask, dtype, vectors)
    kernel = kernels.rbf_remainder if split else tile_kernel(options)

    storage = None
    if thin:
        reason = "a linear kernel is applied as X(XᵀV), and never formed"
        plan = plan_without_panels(demand, budget, FACTORED, reason, 2000 * n * samples.p)
    else:
        storage = plan_panels(demand, budget, options.form)
        plan = storage.plan

    def make() -> Operator:
        norms, masked_norms = groups.squared_norms()
        own = kernel(norms.reshape(n, 1, 1).copy(), norms[:, None], norms[:, None]).ravel()
        if options.punctured and not (unbiased and options.kernel == "rbf"):
            own = np.zeros(n)
        inner_products = FactoredOperator(groups, scaling.preparation.length, dtype, plan)
        if storage is None:
            return (
                inner_products + diagonal(own - masked_norms)
                if options.punctured
                else inner_products
            )
        stored, offset = (kernel, 0.0) if mask else _less_its_usual_value(options, scaling)
        weight = mask.weight if mask and split else 1.0
        source = partial(_source, groups, stored, mask, weight)
        operator: Operator = PanelOperator(groups.layout, source, storage, dtype)
        if offset:
            operator += low_rank(np.ones(n), offset)
        if split:
            heights = np.exp(-norms)
            operator += (2 * inner_products + low_rank(np.ones(n))).scaled(heights)
            own = 1 - heights**2 * (1 + 2 * masked_norms)
        if not np.isfinite(own).all():
            raise InputError("The kernel is not finite where a row meets itself.")
        operator += diagonal(own - offset)
        return operator if order is None else Reordered(operator, order)

    return Deferred(n, dtype, plan, make)


def _draw_mask(n: int, options: KernelOptions) -> Mask | None:
    if options.keep_kernel == 1:
        return None
    if options.mask == "bernoulli":
        return BernoulliMask(options.keep_kernel, options.seed)
    return TileMask.draw(n, options.keep_kernel, options.seed)


def tile_kernel(options: KernelOptions) -> kernels.Kernel:
    if callable(options.kernel):
        return partial(kernels.of_distance, function=options.kernel)
    if options.kernel == "polynomial":
        return partial(kernels.polynomial, degree=options.degree, coef0=options.coef0)
    return {"rbf": kernels.rbf, "linear": kernels.linear, "shape": kernels.shape}[options.kernel]


def _less_its_usual_value(options: KernelOptions, scaling: Scaling) -> tuple[kernels.Kernel, float]:
    """Entries near one value would lose their differences in float32 sums, so it is taken out."""
    kernel, dtype = tile_kernel(options), scaling.preparation.dtype
    if options.kernel != "rbf" and not callable(options.kernel):
        return kernel, 0
    norms = np.full((1, 1), scaling.mean_norm, dtype)  # of two rows at right angles
    usual = kernel(np.zeros((1, 1, 1), dtype), norms, norms).item()
    return (partial(kernel, offset=usual), usual) if math.isfinite(usual) else (kernel, 0)  # type: ignore[call-arg]


def _demand(
    samples: Samples,
    options: KernelOptions,
    groups: Groups,
    mask: Mask | None,
    dtype: np.dtype,
    vectors: int,
) -> Demand:
    keep = options.keep_kernel
    entry_bytes = dtype.itemsize + (4 / mask.side**2 if mask else 0)
    slowness = (1.3 if mask.side > 1 else 4) if mask else 1
    columns = samples.p if options.punctured else effective_columns(samples)
    flops = (2 * columns + _FLOPS_AFTER_THE_INNER_PRODUCT) * slowness * dtype.itemsize / 4
    thinned = f", keeping {100 * keep:.3g}% of it" if mask else ""
    return Demand(
        f"{samples.n:,} × {samples.n:,} {options.name} kernel in {dtype}{thinned}",
        groups.layout,
        bytes_per_entry=keep * entry_bytes,
        flops_per_entry=keep * flops,
        kept=keep,
        held=groups.held,
        # A tile, its mapped copy, and the temporaries of the kernel's formula.
        per_thread=groups.per_thread + 5 * keep * entry_bytes * groups.layout.span**2,
        on_disk=groups.on_disk,
        vectors=vectors,
    )


def _source(
    groups: Groups,
    kernel: kernels.Kernel,
    mask: Mask | None,
    weight: float,
    block: Block,
) -> tuple[Recipe, tuple[Any, ...]]:
    inputs = tuple(groups[group] for group in block.groups)
    if mask is None:
        return partial(_dense_recipe, kernel, block), inputs
    return partial(_masked_recipe, kernel, mask.for_rows(block.rows), weight, block), inputs


def _dense_recipe(
    kernel: kernels.Kernel, block: Block, first: Group, second: Group, *, keep: bool
) -> Iterator[Tile]:
    rows, columns = first.open_with(second)
    for tile in dense_tiles(block, rows.norms.dtype, keep=keep):
        dense_tile(kernel, rows.at(tile.rows), columns.at(tile.columns), *tile.arrays)
        yield tile


def _masked_recipe(
    kernel: kernels.Kernel,
    mask: Mask,
    weight: float,
    block: Block,
    first: Group,
    second: Group,
    *,
    keep: bool,
) -> Iterator[Tile]:
    rows, columns = first.open_with(second)
    for top, left in block.tiles():
        yield Tile(top, left, masked_tile(kernel, mask, weight, rows.at(top), columns.at(left)))
