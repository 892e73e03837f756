"""Communities as a dataset, with the evidence for them and a few sentences."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from rmtdist.data.graphs import Graph
from rmtdist.methods.graph_counting import MOST_COUNTED
from rmtdist.methods.graph_matrices import Network
from rmtdist.methods.graph_partition import Partition, modularity_of, weights_between
from rmtdist.methods.histogram import histogram
from rmtdist.methods.kmeans import by_first_appearance
from rmtdist.methods.scoring import describe_scores, scores

_MOST_NODES_TO_DIAGONALISE = 4000
_BINS_OF_THE_ADJACENCY = 160
_CLEANED = {
    "loops": "loop(s) dropped",
    "zero_weights": "edge(s) of weight zero dropped",
    "repeats": "repeat(s) merged",
    "reciprocal_arcs": "reciprocal arc(s) merged",
}


class Found(NamedTuple):
    graph: Graph
    """As it was clustered, after any puncturing."""
    labels: np.ndarray
    network: Network
    """The largest component, whose partition follows."""
    partition: Partition
    components: int
    strengths: np.ndarray | None
    """The evidence for the number of communities, if that was estimated."""


def community_dataset(whole: Graph, found: Found, method: str, *, density: bool) -> xr.Dataset:
    labels, placed = found.labels, found.labels >= 0
    labels[placed] = by_first_appearance(labels[placed])
    sizes = np.bincount(labels[placed])
    matrix, directions = found.partition.matrix, found.partition.directions
    embedding = np.full((whole.n, len(directions.values)), np.nan, np.float32)
    embedding[found.graph.component == 0] = matrix.embedding(directions)
    links, modularity = _links(whole, labels, sizes)
    scored = {} if whole.truth is None else scores(labels[placed], whole.truth[placed])
    variables = {
        "label": ("node", labels),
        "degree": ("node", whole.degrees),
        "embedding": (("node", "component"), embedding),
        "eigenvalue": ("component", directions.values),
        "residual": ("component", directions.residuals),
        "next_eigenvalue": directions.next_value,
        "noise_edge": matrix.edge,
        "n_communities": len(sizes),
        "size": ("community", sizes),
        "modularity": modularity,
    }
    if found.strengths is not None:
        variables["strength"] = "direction", found.strengths
    coords = {"node": whole.nodes.rename("node")}
    if whole.truth is not None:
        coords["truth"] = "node", whole.truth
    sentences = [
        *_describe(whole, found, sizes, modularity),
        scored and describe_scores(scored, int(placed.sum())),
    ]
    attrs = {
        "source": whole.source or "",
        "n_nodes": whole.n,
        "n_edges": whole.n_edges,
        "cleaning": whole.cleaning,
        "set_aside": whole.set_aside,
        "unassigned": int((~placed).sum()),
        "method": method,
        "matrix": matrix.name,
        **matrix.parameters,
        "trivial_components": matrix.trivial,
        "form": found.network.operator.plan and found.network.operator.plan.form,
        "summary": " ".join(str(sentence) for sentence in sentences if sentence),
    }
    return xr.Dataset(variables | links | scored, coords, attrs).merge(
        _bulk(found, density=density), combine_attrs="override"
    )


def _links(graph: Graph, labels: np.ndarray, sizes: np.ndarray) -> tuple[dict, float]:
    """The adjacency sorted by community, in bins that never straddle two, and the modularity."""
    placed, ends = int(sizes.sum()), np.cumsum(sizes)
    even = np.linspace(0, placed, _BINS_OF_THE_ADJACENCY + 1).astype(int)
    edges = np.union1d(even, ends)
    order = np.argsort(np.where(labels < 0, len(sizes), labels).astype(np.uint16), kind="stable")
    bins = np.empty(graph.n, np.int32)
    bins[order] = np.repeat(np.arange(len(edges)), np.diff(edges, append=graph.n))
    between = weights_between(graph, bins)[: len(edges) - 1, : len(edges) - 1]
    firsts = np.searchsorted(edges, ends - sizes)
    by_community = np.add.reduceat(np.add.reduceat(between, firsts, axis=0), firsts, axis=1)
    widths = np.diff(edges)
    links = {
        "link_density": (("row_bin", "column_bin"), between / np.outer(widths, widths)),
        "bin_size": ("row_bin", widths),
    }
    return links, modularity_of(by_community, between.sum())


def _bulk(found: Found, *, density: bool) -> xr.Dataset:
    matrix, values = found.partition.matrix, np.empty(0)
    if density and found.network.graph.n <= _MOST_NODES_TO_DIAGONALISE:
        values = np.linalg.eigvalsh(matrix.operator @ np.eye(matrix.operator.n, dtype=np.float32))
    span = (-1.25 * matrix.edge, 1.25 * matrix.edge) if matrix.noise else None
    return histogram(values, matrix.noise, span=span)


def _count(number: int, phrase: str) -> str:
    return f"{number:,} {phrase.replace('(s)', 's' * (number != 1))}"


def _describe(whole: Graph, found: Found, sizes: np.ndarray, modularity: float) -> list[str]:
    cleaning, k = whole.cleaning, len(sizes)
    cleaned = ", ".join(
        _count(cleaning[key], text) for key, text in _CLEANED.items() if cleaning[key]
    )
    edges = _count(whole.n_edges, "weighted " * whole.weighted + "edge(s)")
    sentences = [f"{whole.n:,} nodes and {edges}{f' ({cleaned})' if cleaned else ''}."]
    if found.graph is not whole:
        sentences.append(f"{found.graph.n_edges:,} of the edges were used.")
    estimated = found.strengths is not None
    if k > 1:
        where = f", in {found.components} separate components" if found.components > 1 else ""
        ends = " to ".join(f"{size:,}" for size in sorted({sizes.min(), sizes.max()}))
        sentences.append(
            f"{k} communities of {ends} nodes"
            f"{' stand out of the noise' if estimated else ''}{where}, "
            f"with modularity {modularity:.3f}."
        )
    else:
        sentences.append(
            "One community: nothing stands out of the noise." if estimated else "One community."
        )
    if estimated and k > MOST_COUNTED:
        sentences.append("Counting stopped there: give k to choose the level of detail.")
    if not estimated and (weak := found.partition.in_the_noise):
        clear = len(np.unique(found.partition.labels)) - weak
        sentences.append(
            f"The graph supports only {clear} in its largest component: the rest may be arbitrary."
            if clear > 1
            else "Nothing stands out of the noise, so this split may be arbitrary."
        )
    if left := int(np.sum(found.labels < 0)):
        isolated = int(np.sum(found.graph.degrees == 0))
        kinds = {"isolated": isolated, "in smaller components": left - isolated}
        where = " and ".join(f"{count:,} {kind}" for kind, count in kinds.items() if count)
        sentences.append(f"Label -1 marks {_count(left, 'node(s)')}: {where}.")
    return sentences
