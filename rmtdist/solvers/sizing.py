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
_SIDE_WORTH_LANCZOS = 64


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


def sizes_for(operator: Operator, k: int, *, least_width: int = VECTOR_MULTIPLE) -> Sizes | None:
    """None if the matrix is better diagonalised whole."""
    n, plan = operator.n, operator.plan
    room = (plan.workspace if plan else Budget.of().spare) // (8 * n)
    width = _WIDTHS.get(plan.form if plan else "", _RESIDENT_WIDTH if k > 2 else VECTOR_MULTIPLE)
    width = max(width, least_width, VECTOR_MULTIPLE * (k // 16))
    while True:
        kept = k + max(width, k // 4)
        if n < max(kept + 4 * width, _SIDE_WORTH_LANCZOS) and room >= 6 * n:
            return None
        # The results and the products that check them are alive beside the basis.
        beside = width + max(_BLOCKS_IN_FLIGHT * width, 6 * k)
        capacity = min(kept + _BLOCKS_BETWEEN_RESTARTS * width, n - width, room - beside)
        if capacity >= kept + 2 * width:
            return Sizes(width, kept, capacity, n)
        if width <= least_width:
            raise InputError(
                f"{k} eigenpairs of a {n:,} × {n:,} matrix need "
                f"{format_size(8 * n * (kept + 2 * width + beside))} for the solver, and the "
                f"memory budget leaves {format_size(8 * n * max(room, 0))}. Raise it, or lower k."
            )
        width -= VECTOR_MULTIPLE
