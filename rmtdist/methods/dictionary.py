"""A dictionary of atoms on which every sample has a sparse code."""

from functools import partial, reduce
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from rmtdist.checks import positive_number, refuse_unknown_options, whole_number
from rmtdist.data import open_like, open_samples, recorded_options
from rmtdist.data.samples import Samples
from rmtdist.errors import ConvergenceError, InputError
from rmtdist.methods.arguments import earlier_result
from rmtdist.operators.design import DesignMatrix
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.solvers.atoms import CodeSums, block_sums, improved, rows_for_a_start, started
from rmtdist.storage import Place
from rmtdist.tiles.proximal import GroupNorm
from rmtdist.tiles.sparse_codes import Coder

_ALPHA_PER_ENTRY, _MOST_ALPHA_PER_ROW = 1.2, 0.2  # of their root mean squares
_STRIP_BYTES = 12_000_000
_BYTES_A_CODED_ENTRY = 24  # in its block, and again once the blocks are joined


def learn_dictionary(
    data: Any,
    k: int | None = None,
    *,
    alpha: float | None = None,
    parents: ArrayLike | None = None,
    positive: bool = False,
    tol: float = 1e-3,
    max_passes: int = 200,
    memory: Memory = None,
    seed: int = 0,
    **options: Any,
) -> xr.Dataset:
    """Find k atoms D, of length at most 1, that lower the mean of ``½‖x - aD‖² + alpha·Ω(a)``.

    The result has ``atom(component, feature)``, and `sparse_codes` gives the codes a of any rows.
    The problem is not convex, so the atoms depend on the seed.

    Parameters
    ----------
    data
        Anything that `open_samples` takes. It is not centred.
    alpha
        By default 1.2 times the root mean square of the entries.
    parents
        In place of ``k``, the position of each atom's parent, or -1 for a root. Ω then clears
        whole subtrees of a code at a time. Without it Ω is the l1 norm.
    positive
        Keep the atoms and the codes at or above 0.
    tol
        Stop when a pass lowers the objective by less than this share.
    **options
        Those of `open_samples`.
    """
    refuse_unknown_options(options, learn_dictionary, open_samples)
    tree = None if parents is None else GroupNorm.from_parents(parents)
    if tree and k not in (None, len(tree.owner)):
        raise InputError(f"parents has {len(tree.owner):,} atoms, and k is {k}. Leave k out.")
    k = whole_number("k", len(tree.owner) if tree else k)
    tol, most = positive_number("tol", tol, most=1), whole_number("max_passes", max_passes)
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    given = None if alpha is None else positive_number("alpha", alpha)
    design, room = _design(open_samples(data, memory=memory, **options), k, memory)
    (n, p), moments = design.shape, design.samples.moments
    energy = float(np.sum(moments.variance + moments.mean**2))
    if not (moments.maximum > 0).any() if positive else not energy:
        raise InputError(f"No value is {'above' if positive else 'other than'} 0. Check the data.")
    weight = given or energy**0.5 * min(_ALPHA_PER_ENTRY / p**0.5, _MOST_ALPHA_PER_ROW)
    with single_threaded_blas():
        count = int(np.clip(min(rows_for_a_start(k), room // (32 * p)), 1, n))
        sample = design.samples.read(np.sort(rng.choice(n, count, replace=False)))
        coder = Coder(np.zeros((k, p)), weight, tree, positive)
        above = np.full(k, -1) if parents is None else np.asarray(parents)
        coder = started(coder, above, sample.astype(float), rng)
        del sample
        coder, sums, objectives = _descended(design, coder, tol, most)
    asked = {"k": k, "alpha": alpha, "parents": parents, "positive": positive, "tol": tol}
    asked |= {"max_passes": max_passes, "memory": memory, "seed": seed}
    asked |= recorded_options(options)
    result = _result(design.samples, coder, sums, objectives, energy, asked)
    if not _settled(objectives, tol):
        raise ConvergenceError(
            f"The dictionary has not settled after {most:,} passes. Raise max_passes or tol.",
            result,
        )
    return result


def sparse_codes(
    dictionary: xr.Dataset | Place,
    data: Any,
    *,
    alpha: float | None = None,
    refit: bool = False,
    memory: Memory = None,
    **options: Any,
) -> csr_array:
    """The codes of rows on a result of `learn_dictionary`: ``codes @ atom`` approximates them.

    Parameters
    ----------
    dictionary
        That result, or the path where it is stored.
    data
        Rows, which are shaped as the training rows were.
    alpha
        By default the dictionary's own.
    refit
        Give the atoms that a code uses their least-squares weights, which undoes the shrinkage.
    **options
        Those of `open_like`.
    """
    refuse_unknown_options(options, sparse_codes, open_like)
    dictionary = earlier_result(dictionary, "dictionary")
    weight = dictionary["alpha"].item() if alpha is None else positive_number("alpha", alpha)
    positive = dictionary.attrs["parameters"]["positive"]
    if refit and positive:
        raise InputError("Least squares would make some positive codes negative. Leave refit out.")
    tree = GroupNorm.from_parents(dictionary["parent"].values) if "parent" in dictionary else None
    table = open_like(data, dictionary.attrs["shaping"], **options)
    coder = Coder(np.ascontiguousarray(dictionary["atom"]), weight, tree, positive)
    design, room = _design(table, len(coder.atoms), memory, reused=False)
    design.samples.refuse_missing()
    blocks, entries, budget = [], 0, design.budget
    code = partial(_block_codes, coder, refit)
    for rows, block in design.map_stored(code, title="Coding", wave=budget.crew.threads):
        blocks.append(block)
        entries += block.nnz
        expected = _BYTES_A_CODED_ENTRY * entries * design.n / rows.stop
        budget.require(budget.spare - room + expected, "holding the codes")
    return vstack(blocks, format="csr")


def _design(
    table: xr.DataArray, k: int, memory: Memory, *, reused: bool = True
) -> tuple[DesignMatrix, int]:
    """The rows, and the bytes that are left once every thread has its sums."""
    budget, exact = Budget.of(memory), np.result_type(table.dtype, np.float32)
    design = DesignMatrix(Samples(table), budget, dtype=exact, reused=reused)
    each = 8 * k * (4 * k + 3 * design.p) + _STRIP_BYTES
    room = design.plan.workspace - each * (budget.crew.threads + 2)
    budget.require(budget.spare - room, f"a dictionary of {k:,} atoms")
    return design, room


def _descended(
    design: DesignMatrix, coder: Coder, tol: float, most: int
) -> tuple[Coder, CodeSums, list[float]]:
    """The atoms of the last pass, their sums, and the objective at each pass."""
    objectives, wave = [], design.budget.crew.threads
    while True:
        parts = design.map_stored(partial(block_sums, coder), title="Coding", wave=wave)
        sums = reduce(CodeSums.add, (part for _, part in parts))
        if not sums.uses.any():
            raise InputError(f"With alpha={coder.alpha:.3g} every code is 0. Lower alpha.")
        objectives.append((sums.loss + sums.penalty) / design.n)
        if _settled(objectives, tol) or len(objectives) == most:
            return coder, sums, objectives
        coder = improved(coder, sums)


def _settled(objectives: list[float], tol: float) -> bool:
    return len(objectives) > 1 and objectives[-2] - objectives[-1] <= tol * objectives[-1]


def _block_codes(coder: Coder, refit: bool, block: Any) -> csr_array:
    return vstack([strip.codes for strip in coder.strips(block, refit=refit)], format="csr")


def _result(
    samples: Samples,
    coder: Coder,
    sums: CodeSums,
    objectives: list[float],
    energy: float,
    asked: dict[str, Any],
) -> xr.Dataset:
    k, usage = len(coder.atoms), sums.uses / samples.n
    order = np.arange(k) if coder.tree else np.argsort(-usage, kind="stable")
    explained = 1 - 2 * sums.loss / samples.n / energy
    variables: dict[str, Any] = {
        "atom": (("component", "feature"), coder.atoms[order]),
        "usage": ("component", usage[order]),
        "objective": ("step", objectives),
        "alpha": coder.alpha,
        "explained": explained,
    }
    if coder.tree:
        variables["parent"] = "component", np.asarray(asked["parents"])
    idle = f" No sample uses {np.sum(usage == 0):,} of the atoms." * (not usage.all())
    summary = (
        f"{k:,} atoms{' in a tree' * bool(coder.tree)} for {samples.n:,} samples of {samples.p:,} "
        f"features. At alpha = {coder.alpha:.3g} a sample uses {usage.sum():.3g} atoms on average, "
        f"and the codes explain {explained:.1%} of the sum of squares.{idle}"
    )
    coordinates = {"component": np.arange(k), "feature": samples.table["feature"]}
    attrs = describe("dictionary", asked) | samples.description | {"summary": summary}
    return xr.Dataset(variables, coordinates, attrs)
