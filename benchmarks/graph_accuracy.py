"""NMI on the giant component of each labelled graph in ``$RMTDIST_DATA/graphs``, as a table."""

import os
import warnings
from pathlib import Path

import igraph
import leidenalg
import numpy as np
from scipy.sparse import csr_matrix
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import normalized_mutual_info_score
from sknetwork.embedding import Spectral

import rmtdist as rd

GRAPHS = {
    "karate.mtx": "karate_labels.csv",
    "dolphins.gml": "gt",
    "football.gml": "value",
    "polblogs.gml": "value",
    "email-Eu-core.txt": "email-Eu-core-department-labels.txt",
    "cora.cites": "cora_labels.csv",
    "facebook_edges.csv": "facebook_target.csv",
}
SEEDS = range(3)


def scikit_learn(matrix, k, seed):
    solver = "arpack" if matrix.shape[0] < 5000 else "lobpcg"
    model = SpectralClustering(k, affinity="precomputed", eigen_solver=solver, random_state=seed)
    return model.fit_predict(matrix)


def scikit_network(matrix, k, seed):
    return KMeans(k, n_init=10, random_state=seed).fit_predict(Spectral(k).fit_transform(matrix))


def leiden(matrix, k, seed):
    graph = igraph.Graph.Adjacency(matrix.astype(int), mode="undirected")
    return leidenalg.find_partition(
        graph, leidenalg.ModularityVertexPartition, seed=seed
    ).membership


METHODS = {
    "rmtdist": lambda matrix, k, seed: rd.communities(matrix, k, seed=seed).label,
    "scikit-learn": scikit_learn,
    "scikit-network": scikit_network,
    "Leiden": leiden,
}


def main():
    warnings.simplefilter("ignore")
    folder, rows = Path(os.environ["RMTDIST_DATA"], "graphs"), []
    print(f"| Graph | Nodes | k | {' | '.join(METHODS)} | Estimated k |\n|{'---|' * 8}")
    for name, labels in GRAPHS.items():
        graph = rd.open_graph(folder / name, labels=folder / labels if "." in labels else labels)
        giant = graph.component == 0
        matrix, truth = csr_matrix(graph.to_scipy()[giant][:, giant]), graph.truth[giant]
        k = len(set(truth))
        rows.append(
            [
                np.mean(
                    [normalized_mutual_info_score(truth, method(matrix, k, seed)) for seed in SEEDS]
                )
                for method in METHODS.values()
            ]
        )
        cells = " | ".join(f"{score:.3f}" for score in rows[-1])
        estimate = int(rd.communities(matrix).n_communities)
        print(f"| {Path(name).stem} | {len(truth):,} | {k} | {cells} | {estimate} |")
    print(f"| Mean | | | {' | '.join(f'{score:.3f}' for score in np.mean(rows, axis=0))} | |")


if __name__ == "__main__":
    main()
