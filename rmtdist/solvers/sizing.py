"""How wide a Lanczos block and how long its basis should be, given the plan and the budget."""

from dataclasses import dataclass

from rmtdist.errors import InputError
from rmtdist.operators import Operator
from rmtdist.operators.planning import FACTORED, ON_DISK, RECOMPUTED
from rmtdist.runtime.memory import Budget, format_size
from rmtdist.tiles.products import VECTOR_MULTIPLE

# A wider block needs fewer passes, but more arithmetic in all. It pays when a pass is dear.
_WIDTHS = {FACTORED: 16, ON_DISK: 16, RECOMPUTED: 32}
_RESIDENT_WIDTH = 8
_BLOCKS_IN_FLIGHT = 10  # copies of a block that a product and its orthogonalisation hold
_BLOCKS_BETWEEN_RESTARTS = 8
_SIDE_WORTH_ITERATING = 64
_GUARD_VECTORS = 3
_BLOCKS_OF_A_POLYNOMIAL = 4


@dataclass(frozen=True)
class Sizes:
    width: int
    kept: int
    """Vectors that survive a restart."""
    capacity: int
    n: int

    def checks_at(self, size: int) -> bool:
        """Whether looking at the Ritz values now costs little beside a step."""
        return size**2 <= 10 * self.n or size // self.width % 3 == 0


def usual_vectors(k: int) -> int:
    """How many float64 vectors to set aside for finding ``k`` eigenpairs."""
    return 8 * k + 20 * _RESIDENT_WIDTH


def _chebyshev_width(k: int) -> int:
    width = k + max(_GUARD_VECTORS, k // 4)
    return width + -width % (VECTOR_MULTIPLE if width <= VECTOR_MULTIPLE else 2 * VECTOR_MULTIPLE)


def chebyshev_bytes(k: int, itemsize: int) -> int:
    """What finding ``k`` eigenpairs of a sparse operator takes, for each of its rows."""
    block = _chebyshev_width(k) * itemsize
    return max(_BLOCKS_OF_A_POLYNOMIAL * block, 2 * block + 8 * k)


def solver_sizes(operator: Operator, k: int, which: str = "largest") -> Sizes | int | None:
    """The width of a Chebyshev block if products are cheap, else the sizes for Lanczos."""
    width = _chebyshev_width(k)
    if (
        not operator.sparse
        or which == "magnitude"
        or operator.n < max(4 * width, _SIDE_WORTH_ITERATING)
    ):
        return lanczos_sizes(operator, k)
    need = operator.n * chebyshev_bytes(k, operator.dtype.itemsize)
    if need > _workspace(operator):
        raise _too_large(operator, k, need)
    return width


def lanczos_sizes(
    operator: Operator, k: int, *, least_width: int = VECTOR_MULTIPLE
) -> Sizes | None:
    """None if the matrix is better diagonalised whole."""
    n, plan = operator.n, operator.plan
    room = _workspace(operator) // (8 * n)
    width = _WIDTHS.get(plan.form if plan else "", _RESIDENT_WIDTH if k > 2 else VECTOR_MULTIPLE)
    if plan and plan.form == FACTORED and k <= 2:
        width = _RESIDENT_WIDTH
    width = max(width, least_width, VECTOR_MULTIPLE * (k // 16))
    while True:
        kept = k + max(width, k // 4)
        if n < max(kept + 4 * width, _SIDE_WORTH_ITERATING) and room >= 6 * n:
            return None
        # The results and the products that check them are alive beside the basis.
        beside = width + max(_BLOCKS_IN_FLIGHT * width, 6 * k)
        capacity = min(kept + _BLOCKS_BETWEEN_RESTARTS * width, n - width, room - beside)
        if capacity >= kept + 2 * width:
            return Sizes(width, kept, capacity, n)
        if width <= least_width:
            raise _too_large(operator, k, 8 * n * (kept + 2 * width + beside))
        width -= VECTOR_MULTIPLE


def _workspace(operator: Operator) -> int:
    return operator.plan.workspace if operator.plan else Budget.of().spare


def _too_large(operator: Operator, k: int, need: int) -> InputError:
    return InputError(
        f"{k} eigenpairs of a {operator.n:,} × {operator.n:,} matrix need {format_size(need)} for "
        f"the solver, and the memory budget leaves {format_size(max(_workspace(operator), 0))}. "
        "Raise it, or lower k."
    )
