"""How well labels agree with known classes."""

import numpy as np
import pandas as pd

_LARGEST_TABLE = 4_000_000


def scores(labels: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Normalised mutual information, the adjusted Rand index, and the share misplaced.

    The last is under the best one-to-one matching of clusters to classes. The label -1 matches
    none.
    """
    from scipy.optimize import linear_sum_assignment
    from sklearn import metrics

    classes, names = pd.factorize(truth, use_na_sentinel=False)
    error = np.nan
    if len(names) * (labels.max() + 2) <= _LARGEST_TABLE:
        table = metrics.cluster.contingency_matrix(classes, labels)
        table = table[:, np.unique(labels) >= 0]
        error = 1 - table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)
    return {
        "nmi": float(metrics.normalized_mutual_info_score(classes, labels)),
        "ari": float(metrics.adjusted_rand_score(classes, labels)),
        "error": float(error),
    }


def describe_scores(found: dict[str, float], count: int | None = None) -> str:
    agreement = f"Against the labels: NMI {found['nmi']:.3f}, ARI {found['ari']:.3f}"
    if np.isnan(error := found["error"]):
        return f"{agreement}."
    exactly = f" ({round(error * count):,} of {count:,})" if count else ""
    return f"{agreement}, {error:.1%} misplaced{exactly}."
