"""A tree of topics in SciPy's docstrings, scored against the subpackages that they come from."""

import re
from collections import Counter
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import xarray as xr
from scipy.sparse import csr_array
from sklearn.cluster import KMeans
from sklearn.decomposition import NMF
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_mutual_info_score

from rmtdist.checks import one_of
from rmtdist.methods.dictionary import learn_dictionary, sparse_codes

_SUBPACKAGES = ("linalg", "ndimage", "optimize", "signal", "special", "stats")
_WORDS, _WORDS_SHOWN = 1000, 5
_MOST_REPEATS = 5  # a line in more docstrings than this comes from a template
_ALPHA_OF_A_TREE, _ALPHA_OF_A_LIST = 0.08, 0.05


def docstring_topics(
    rng: np.random.Generator, model: str, branches: int, leaves: int
) -> dict[str, Any]:
    """A ``"tree"`` has ``branches`` broad topics, and ``leaves`` narrow ones under each.

    A docstring goes to the branch with most of its code. The baselines have ``branches`` topics
    and no tree: an l1 ``"dictionary"``, ``"nmf"`` and ``"k-means"``. ``agreement`` is the adjusted
    mutual information with the subpackages, and ``topic_words`` lists a parent before its leaves.
    """
    rows, words, subpackages = _corpus()
    seed = int(rng.integers(2**31))
    match one_of("model", model, ("tree", "dictionary", "nmf", "k-means")):
        case "tree":
            weights, topics = _tree(rows, branches, leaves, seed)
        case "dictionary":
            weights, topics = _coded(rows, k=branches, alpha=_ALPHA_OF_A_LIST, seed=seed)
        case "nmf":
            factors = NMF(branches, init="nndsvdar", max_iter=1000, random_state=seed)
            weights, topics = factors.fit_transform(rows), factors.components_
            weights = weights * np.linalg.norm(topics, axis=1)
        case _:
            means = KMeans(branches, n_init=10, random_state=seed)
            weights, topics = -means.fit_transform(rows), means.cluster_centers_
    names = [" ".join(words[np.argsort(-topic)[:_WORDS_SHOWN]]) for topic in topics]
    names += [""] * (branches * (1 + leaves) - len(names))
    return {
        "agreement": adjusted_mutual_info_score(subpackages, weights.argmax(axis=1)),
        "documents": rows.shape[0],
        "topic_words": xr.DataArray(names, dims="topic"),
    }


def _tree(rows: csr_array, branches: int, leaves: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The length of each docstring's code within each branch, and the topics."""
    heads = (1 + leaves) * np.arange(branches)
    parents = np.repeat(heads, 1 + leaves)
    parents[heads] = -1
    codes, topics = _coded(rows, parents=parents, alpha=_ALPHA_OF_A_TREE, seed=seed)
    return np.linalg.norm(codes.reshape(-1, branches, 1 + leaves), axis=2), topics


def _coded(rows: csr_array, **settings: Any) -> tuple[np.ndarray, np.ndarray]:
    found = learn_dictionary(rows, positive=True, **settings)
    return sparse_codes(found, rows).toarray(), found["atom"].values


@cache
def _corpus() -> tuple[csr_array, np.ndarray, list[str]]:
    """Tf-idf rows of the prose before each docstring's first section, the words, the labels."""
    texts = {}
    for name in _SUBPACKAGES:
        module = import_module(f"scipy.{name}")
        for member in (vars(module).get(public) for public in module.__all__):
            if callable(member) and member.__doc__:
                prose = re.split(r"\n\s*\w[\w ]*\n\s*-{3,}", member.__doc__)[0]
                texts[re.sub(rf"scipy|{name}", "", prose)] = name
    repeats = Counter(line for text in texts for line in text.splitlines())
    own = [
        " ".join(line for line in text.splitlines() if repeats[line] <= _MOST_REPEATS)
        for text in texts
    ]
    vectorizer = TfidfVectorizer(
        stop_words="english", token_pattern=r"\b[a-z]{3,}\b", max_features=_WORDS, sublinear_tf=True
    )
    rows = csr_array(vectorizer.fit_transform(own))
    return rows, vectorizer.get_feature_names_out(), list(texts.values())
