"""Sparse matrices in SciPy's ``.npz`` and in Matrix Market files. Both are read whole."""

from typing import Any

from rmtdist.data.binary import open_bytes
from rmtdist.data.limits import require_room, require_room_to_open
from rmtdist.data.lines import with_short_lines
from rmtdist.data.sparse import SparseRows
from rmtdist.data.table import Table, matrix_shape
from rmtdist.errors import InputError
from rmtdist.storage import Location, opened

_BYTES_A_LINE = 32  # two indices and a value, then their compressed copy


def sparse_table(matrix: Any) -> Table:
    if matrix.ndim != 2:
        matrix = matrix.reshape(matrix.shape[0], -1)
    matrix_shape(matrix.shape, matrix.dtype)
    require_room_to_open(matrix.shape, matrix.dtype)
    return Table(SparseRows.of(matrix).lazy())


def read_sparse_npz(path: Location, size: int) -> Table:
    """``size`` is the bytes that its arrays' headers promise."""
    require_room(size, f"reading {path}")
    return sparse_table(load_sparse_npz(path))


def load_sparse_npz(path: Location) -> Any:
    from scipy.sparse import load_npz

    with opened(path) as source:
        try:
            return load_npz(source)
        except (KeyError, NotImplementedError, TypeError) as error:
            raise InputError(
                f"{path} is not a whole sparse matrix ({error}). Write it with save_npz."
            ) from None


def read_matrix_market(path: Location) -> Table:
    from scipy.io import mminfo, mmread

    with with_short_lines(open_bytes(path), path) as file:
        rows, _, lines, layout, _, symmetry = mminfo(file)
    size = _BYTES_A_LINE * lines * (1 + (symmetry != "general")) + 16 * rows
    require_room(size, f"reading {path}")
    with with_short_lines(open_bytes(path), path) as file:
        matrix = mmread(file, spmatrix=False)
    return sparse_table(matrix) if layout == "coordinate" else Table(matrix)
