"""From a large CSV file to the spectrum of its covariance."""

import tempfile
from pathlib import Path

import numpy as np

import rmtdist as rd
from benchmarks.harness import Benchmark, Side

_COLUMNS, _ROWS, _BLOCK = 200, 1_050_000, 10_000


def csv_file(small):
    """Three spikes in noise, to six decimals, with a column of ids. Written once."""
    rows = _BLOCK if small else _ROWS
    path = Path(tempfile.gettempdir(), "rmtdist-benchmarks", f"spiked-{rows}x{_COLUMNS}.csv")
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        _write(path.with_suffix(".partial"), rows).rename(path)
    return path


def _write(path, rows):
    import pyarrow as pa
    from pyarrow import csv

    generator = np.random.default_rng(0)
    spikes = generator.normal(size=(3, _COLUMNS)) / 5
    names = ["id", *(f"x{j}" for j in range(_COLUMNS))]
    with path.open("wb") as file:
        file.write(",".join(names).encode() + b"\n")
        for start in range(0, rows, _BLOCK):
            values = spikes.T @ generator.normal(size=(3, _BLOCK))
            values += generator.normal(size=values.shape)
            table = pa.table([np.arange(start, start + _BLOCK), *values.round(6)], names)
            csv.write_csv(table, file, csv.WriteOptions(include_header=False))
    return path


def spectrum(path):
    return rd.spectrum(path, memory="1GB").eigenvalue.values


def pandas_and_pca(path):
    import pandas as pd
    from sklearn.decomposition import PCA

    return PCA().fit(pd.read_csv(path, index_col="id")).explained_variance_


BENCHMARKS = {
    "csv": Benchmark(
        f"Every eigenvalue of the covariance of a 2 GB CSV file, {_ROWS:,} × {_COLUMNS}.",
        csv_file,
        lambda path, values: f"λ₁ {values[0]:.8g}",
        {
            "rmtdist, in 1 GB": Side(spectrum, gigabytes=4.5),
            "`read_csv` + `PCA`": Side(pandas_and_pca, 1, gigabytes=6),
        },
    )
}
