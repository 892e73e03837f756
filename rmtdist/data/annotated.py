"""Samples from an AnnData file. The matrix, dense or sparse, is read a block at a time."""

from dataclasses import dataclass
from typing import Any

from rmtdist.data.chunks import lazy_rows
from rmtdist.data.limits import require_room_to_open
from rmtdist.data.sparse import SparseRows, checked
from rmtdist.data.table import Table, listing
from rmtdist.data.transposing import transposed_values
from rmtdist.errors import ComputationError, InputError
from rmtdist.storage import Location, opened


def read_anndata(path: Location, *, variable: str | None, label: str | None) -> Table:
    try:
        from anndata.io import read_elem, sparse_dataset
    except ImportError:
        raise InputError(
            f"Reading {path} needs an optional library: pip install 'rmtdist[anndata]'."
        ) from None
    import h5py

    with opened(path) as source, h5py.File(source, "r") as file:
        if not all(isinstance(file.get(part), h5py.Group) for part in ("obs", "var")):
            raise InputError(f"{path} is not a current AnnData file. Save it again with anndata.")
        name = _matrix_name(file, variable, path)
        matrix = file[name] if isinstance(file[name], h5py.Dataset) else sparse_dataset(file[name])
        by_columns = getattr(matrix, "format", "") == "csc"
        shape = matrix.shape[::-1] if by_columns else matrix.shape
        require_room_to_open(shape, matrix.dtype)
        lines = _Lines(path.resolve(), name, shape[1])
        if isinstance(matrix, h5py.Dataset):
            values = lazy_rows(lines, shape, matrix.dtype)
        else:
            values = SparseRows(lines, shape, matrix.dtype, file[name]["indptr"][:]).lazy()
        cells: Any = read_elem(file["obs"])
        genes: Any = read_elem(file["raw/var" if name == "raw/X" else "var"])
    return Table(
        transposed_values(values) if by_columns else values,
        cells.index,
        None if name.startswith("obsm/") else genes.index,
        {label: "labels"} if label is not None and label in cells else {},
        {str(name): column.array for name, column in cells.items()},
    )


def _matrix_name(file: Any, variable: str | None, path: Location) -> str:
    inner = [f"{group}/{name}" for group in ("layers", "obsm") for name in file.get(group, ())]
    names = [
        name
        for name in ("X", "raw/X", *inner)
        if name in file and file[name].attrs.get("encoding-type") not in ("dataframe", "null")
    ]
    wanted = variable or "X"
    for name in names:
        if wanted in (name, name.split("/")[-1]):
            return name
    raise InputError(
        f"{path} has no matrix {wanted!r}. Pick one of {listing(names, 20)} with --variable."
    )


@dataclass(frozen=True)
class _Lines:
    """Rows, or the columns of a matrix that is stored by columns."""

    path: Location
    name: str
    width: int

    def __call__(self, start: int, stop: int) -> Any:
        import h5py

        try:
            with opened(self.path) as source, h5py.File(source, "r") as file:
                if isinstance(file[self.name], h5py.Dataset):
                    return file[self.name][start:stop]
                return _sparse_lines(file[self.name], start, stop, self.width)
        except OSError as error:
            raise ComputationError(
                f"{self.path} can no longer be read ({error}). It must stay unchanged while in "
                "use, and every worker must see it at this path."
            ) from error


def _sparse_lines(group: Any, start: int, stop: int, width: int) -> Any:
    # anndata's own slicing leans on SciPy's private names, and fails with some of its versions.
    from scipy.sparse import csr_array

    ends = group["indptr"][start : stop + 1]
    entries = slice(ends[0], ends[-1])
    parts = group["data"][entries], group["indices"][entries], ends - ends[0]
    return checked(csr_array(parts, shape=(stop - start, width)))
