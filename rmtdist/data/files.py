"""Recognises a file by its first bytes, whatever its name, and hands it to that format's reader."""

import gzip
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rmtdist.data.binary import Header, is_binary_array, open_bytes
from rmtdist.data.choice import AS_FOUND, ColumnChoice
from rmtdist.data.objects import refuse_variable
from rmtdist.data.sparse_files import read_matrix_market
from rmtdist.data.table import Table
from rmtdist.errors import InputError, RmtdistError
from rmtdist.storage import Location, is_url

_SIGNATURES = {b"PK\x03\x04": "npz", b"PK\x05\x06": "npz", b"\x89HDF": "hdf5", b"PAR1": "parquet"}
_MATRIX_MARKET = b"%%MatrixMarket"
_ZARR_FILES = ("zarr.json", ".zarray", ".zgroup")
_BY_SUFFIX = {".h5ad": "anndata"} | dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook")
_UNREAD_SUFFIXES = (".mat", ".pkl", ".pickle", ".json", ".rds")
_FORMATS = ".npy, .npz, Zarr, HDF5, Parquet, CSV, TSV, Excel, AnnData, Matrix Market or IDX"


def read_file(
    path: Location, *, variable: str | None, label: str | None, choice: ColumnChoice = AS_FOUND
) -> Table:
    with reading(path):
        kind = file_format(path)
        if kind in ("npz", "hdf5", "zarr"):
            from rmtdist.data import containers

            return containers.READERS[kind](path, variable=variable, label=label)
        if kind == "anndata":
            from rmtdist.data.annotated import read_anndata

            return read_anndata(path, variable=variable, label=label)
        if kind != "workbook":
            refuse_variable(variable)
        if kind == "text" and _is_matrix_market(path):
            return read_matrix_market(path)
        if kind == "parquet":
            from rmtdist.data.parquet import read_parquet

            return read_parquet(path, label=label, choice=choice)
        if kind in ("text", "workbook"):
            from rmtdist.data.delimited import DelimitedFile
            from rmtdist.data.text_table import read_text_table
            from rmtdist.data.workbook import Sheet

            cells = DelimitedFile(path) if kind == "text" else Sheet(path, variable)
            return read_text_table(cells, label=label, choice=choice)
        with open_bytes(path) as file:
            header = Header.read(file)
            # Ranges of a column-major array would cost one request a column.
            if isinstance(file, gzip.GzipFile) or (header.fortran and is_url(path)):
                return Table(header.streamed(path, file))
            return Table(header.mapped(path, file.tell(), path.stat().st_size - file.tell()))


def read_label_file(path: Location) -> Any:
    """An array, or a DataFrame if the file has columns."""
    with reading(path):
        kind = file_format(path)
        if kind == "text":
            from rmtdist.data.delimited import DelimitedFile

            return DelimitedFile(path).frame()
        if kind == "workbook":
            from rmtdist.data.workbook import Sheet

            return Sheet(path).frame()
        if kind != "array":
            raise InputError(f"Labels cannot be read from {path}. Use .npy, IDX, CSV or text.")
        with open_bytes(path) as file:
            return Header.read(file).whole(path, file)


def file_format(path: Location, formats: str = _FORMATS) -> str:
    if path.is_dir():
        if any((path / name).exists() for name in _ZARR_FILES):
            return "zarr"
        if any(file.suffix.lower() in (".parquet", ".pq") for file in path.rglob("*")):
            return "parquet"
        raise InputError(f"{path} is a folder, but neither a Zarr store nor Parquet. Name a file.")
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save the data to a file first.")
    if path.suffix.lower() in _UNREAD_SUFFIXES:
        raise InputError(f"{path}: {path.suffix} files are not read. Save it as {formats}.")
    with open_bytes(path) as file:
        start = file.read(8)
    if not start:
        raise InputError(f"{path} is empty.")
    if is_binary_array(start):
        return "array"
    return _BY_SUFFIX.get(path.suffix.lower()) or _SIGNATURES.get(start[:4], "text")


def _is_matrix_market(path: Location) -> bool:
    with open_bytes(path) as file:
        return file.read(len(_MATRIX_MARKET)) == _MATRIX_MARKET


@contextmanager
def reading(path: Location, formats: str = _FORMATS) -> Iterator[None]:
    try:
        yield
    except RmtdistError:
        raise
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. If it is a table, save it as 'CSV UTF-8'; the formats "
            f"read are {formats}."
        ) from None
    except MemoryError:
        raise InputError(
            f"Reading {path} needs more memory than this process may use. Allow it more, or save "
            "the data as .npy or Zarr, which are read a block at a time."
        ) from None
    except PermissionError:
        raise InputError(f"{path} cannot be read: permission denied.") from None
    except (OSError, EOFError, ValueError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read ({error}). If it is damaged, copy or save it again."
        ) from error
