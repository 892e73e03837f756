"""Commands and workflows beside the script that a user would write, each in a fresh process."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import rmtdist as rd
from benchmarks.survey_cases import Feature, ari

_CELL = """
import numpy as np

def largest(rng, c, n):
    X = rng.standard_normal((n, round(c * n)))
    return {"edge": np.linalg.eigvalsh(X.T @ X)[-1] / n}
"""
_WORKFLOW = """
cell = "cell.py:largest"
store = "out.zarr"
repeats = 50
grid = { c = { linear = [0.1, 1], count = 10 }, n = [100, 200] }
"""
_SWEEP = """
import itertools, joblib, numpy as np, matplotlib.pyplot as plt
from cell import largest
cells = list(itertools.product(np.linspace(0.1, 1, 10), [100, 200], range(50)))
found = joblib.Parallel(-1)(
    joblib.delayed(largest)(np.random.default_rng(i), c, n) for i, (c, n, _) in enumerate(cells)
)
edges = np.reshape([each["edge"] for each in found], (10, 2, 50))
np.save("peer.npy", edges)
plt.plot(edges.mean(axis=2))
plt.savefig("peer.png")
"""
_SPECTRUM = """
import numpy as np, pandas as pd
from sklearn.decomposition import PCA
np.save("peer.npy", PCA().fit(pd.read_csv("table.csv")).explained_variance_)
"""
_CLUSTER = """
import numpy as np, pandas as pd
from sklearn.cluster import SpectralClustering
model = SpectralClustering(5, affinity="nearest_neighbors", eigen_solver="lobpcg", random_state=0)
np.save("peer.npy", model.fit_predict(pd.read_csv("table.csv")))
"""
_COMMUNITIES = """
import numpy as np, pandas as pd
from scipy.sparse import csr_matrix
from sklearn.cluster import KMeans
from sknetwork.embedding import Spectral
ends = pd.read_csv("edges.csv").to_numpy().T
links = csr_matrix((np.ones(ends.shape[1]), tuple(ends)), shape=(ends.max() + 1,) * 2)
embedding = Spectral(3).fit_transform(links + links.T)
np.save("peer.npy", KMeans(4, random_state=0).fit_predict(embedding))
"""


def _saved(data):
    """A folder with the input as a CSV file. It goes when the last reference to it does."""
    folder = tempfile.TemporaryDirectory()
    if isinstance(data.X, np.ndarray):
        table = pd.DataFrame(data.X).add_prefix("x").round(4)
        table.to_csv(Path(folder.name, "table.csv"), index=False)
    elif data.X is not None:
        edges = pd.DataFrame(dict(zip(("source", "target"), data.X.nonzero(), strict=True)))
        edges[edges.source < edges.target].to_csv(Path(folder.name, "edges.csv"), index=False)
    Path(folder.name, "cell.py").write_text(_CELL)
    Path(folder.name, "sweep.toml").write_text(_WORKFLOW)
    return folder


def _python(folder, *arguments):
    """In a folder of its own, with the same rmtdist as this process."""
    env = os.environ | {"PYTHONPATH": str(Path(rd.__file__).parents[1])}
    line = [sys.executable, *arguments]
    subprocess.run(line, cwd=folder.name, env=env, check=True, capture_output=True)


def _command(line, read, folder):
    store = Path(folder.name, "out.zarr")
    if store.exists():  # or a workflow would only resume
        store.rename(Path(tempfile.mkdtemp(dir=folder.name), store.name))
    _python(folder, "-m", "rmtdist", *line.split())
    return lambda: read(rd.open_results(store))


def _script(source, folder):
    _python(folder, "-c", source)
    return partial(np.load, Path(folder.name, "peer.npy"))


def _by_node(result):
    return result.label.to_series().rename(index=int)


def _linked_ari(data, read):
    linked = np.unique(data.X.indices)
    return ari(type(data)(data.X, data.classes[linked]), np.asarray(read()[linked]))


def _feature(name, inputs, line, read, source, quality):
    interface = "workflow" if line.startswith("run") else "command"
    sides = partial(_command, line, read), "a script", partial(_script, source)
    return Feature(name, interface, inputs, *sides, quality, _saved)


COMMANDS = [
    _feature(
        "spectrum",
        "small integers",
        "spectrum table.csv --out out.zarr",
        lambda result: result.eigenvalue.values,
        _SPECTRUM,
        lambda data, read: f"largest {read().max():.5g}",
    ),
    _feature(
        "cluster",
        "long",
        "cluster table.csv -k 5 --out out.zarr",
        lambda result: result.label.values,
        _CLUSTER,
        lambda data, read: ari(data, read()),
    ),
    _feature(
        "communities",
        "graph",
        "communities edges.csv -k 4 --out out.zarr",
        _by_node,
        _COMMUNITIES,
        _linked_ari,
    ),
    _feature(
        "sweep",
        "cells",
        "run sweep.toml",
        lambda result: result.edge.values,
        _SWEEP,
        lambda data, read: f"mean {read().mean():.2f}",
    ),
]
