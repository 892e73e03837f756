"""Saving a result where the user asks, and never over anything that is not ours."""

import xarray as xr

from rmtdist.errors import InputError
from rmtdist.results.label_table import is_label_table, label_table
from rmtdist.results.provenance import describe
from rmtdist.results.replacing import check_folder, replacing, write_durably
from rmtdist.results.store import foreign_entry, store_files, stored_attributes
from rmtdist.results.uploading import whole_copy
from rmtdist.storage import Location, Place, is_taken, locate


def check_destination(path: Place, *, overwrite: bool = False) -> None:
    """Raise now what ``save_results`` would raise about this path after the work."""
    path = locate(path)
    if path.suffix.lower() not in (".zarr", ".csv"):
        raise InputError(
            f"Cannot tell how to save {path}. End the name in .zarr for the whole result, "
            "or in .csv for its labels."
        )
    check_folder(path)
    if not is_taken(whole_copy(path)):
        return
    if not (is_label_table(path) if _is_csv(path) else stored_attributes(whole_copy(path))):
        raise InputError(
            f"{path} exists and is not an rmtdist result, so it is never replaced. "
            "Choose another name."
        )
    if not overwrite:
        raise InputError(
            f"{path} already holds a result. Choose another name, or replace it with "
            "--overwrite (overwrite=True in Python)."
        )
    if path.is_dir() and (stranger := foreign_entry(path)):
        raise InputError(
            f"{path} holds {stranger}, which is no part of the result and "
            "would be lost. Move it out, or choose another name."
        )


def save_results(dataset: xr.Dataset, path: Place, *, overwrite: bool = False) -> None:
    """Store a result as ``.zarr``, or its ids and labels as ``.csv``.

    ``overwrite`` replaces an earlier result and nothing else. The earlier one stays whole until
    the new one is complete.
    """
    if not isinstance(dataset, xr.Dataset) or "kind" not in dataset.attrs:
        raise InputError(
            "This is not a result of rmtdist: give the dataset that a method returned, "
            "with its attributes, and then the path."
        )
    path = locate(path)
    check_destination(path, overwrite=overwrite)
    dataset = dataset.assign_attrs(describe(dataset.attrs["kind"], {}) | dataset.attrs)
    with replacing(path) as draft:
        if _is_csv(path):
            write_durably(draft, label_table(dataset))
        else:
            for name, content in store_files(dataset):
                write_durably(draft / name, content)
        check_destination(path, overwrite=overwrite)  # something may have appeared meanwhile


def _is_csv(path: Location) -> bool:
    return path.suffix.lower() == ".csv"
