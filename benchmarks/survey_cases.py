"""Each feature beside the peer that a user would pick, and a check of both answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import cluster, covariance, decomposition, linear_model, metrics
from sklearn.kernel_approximation import RBFSampler
from sklearn.kernel_ridge import KernelRidge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC, l1_min_c

import rmtdist as rd
from benchmarks.survey_inputs import Input
from rmtdist import estimators as ours

_ALPHAS = np.logspace(-3, 3, 13)
_STEPS = 1000


class Feature(NamedTuple):
    name: str
    interface: str
    inputs: str
    ours: Callable[[Any], Any]
    peer_name: str
    peer: Callable[[Any], Any]
    quality: Callable[[Input, Any], str]
    prepare: Callable[[Input], Any] = lambda data: data
    """What both sides start from. It is not timed."""


def ari(data, labels):
    return f"ARI {metrics.adjusted_rand_score(data.classes, labels):.2f}"


def _new_ari(data, labels):
    return f"ARI {metrics.adjusted_rand_score(data.new_classes, labels):.2f}"


def _variance(data, scores):
    return f"variance {np.var(scores, axis=0, dtype=float).sum():.5g}"


def _largest(data, values):
    return f"largest {np.max(values):.5g}"


def _squared_error(data, predictions):
    return f"MSE {np.mean((np.asarray(predictions) - data.new_y) ** 2):.3g}"


def _wrong(data, labels):
    return f"{np.mean(labels != data.new_classes):.1%} wrong"


def _wrong_unlabelled(data, labels):
    return f"{np.mean((labels != data.classes)[data.known < 0]):.1%} wrong"


def _likelihood(data, model):
    return f"log-likelihood {model.score(data.new):.1f}"


def _used(data, coefficients):
    return f"l1 norm {abs(coefficients).sum():.3g}"


def _support(data, loading):
    return f"{np.count_nonzero(loading[:20])} of 20, {np.count_nonzero(loading[20:])} false"


def _divergence(data, product):
    ratios = data.X / product
    return f"divergence {np.mean(ratios - np.log(ratios) - 1):.3f}"


def _coding_objective(data, atoms):
    rows = data.new[:200]
    codes = decomposition.sparse_encode(rows, atoms, algorithm="lasso_cd", alpha=1)
    return f"objective {(((rows - codes @ atoms) ** 2).sum() / 2 + abs(codes).sum()) / 200:.4g}"


def _components(data):
    return min(max(data.k, 10), data.X.shape[1] - 1)


def _scikit_clusters(data, affinity):
    solver = "lobpcg" if data.X.shape[0] > 2000 else None
    options = {"gamma": data.gamma} if affinity == "rbf" else {}
    model = cluster.SpectralClustering(
        data.k, affinity=affinity, eigen_solver=solver, random_state=0, **options
    )
    return model.fit_predict(data.X)


def _scikit_network(data):
    from sknetwork.embedding import Spectral

    return cluster.KMeans(data.k, random_state=0).fit_predict(
        Spectral(data.k - 1).fit_transform(data.X)
    )


def _lasso_path(data):
    """Its own grid is ours on tall data. It fits no intercept, so the data are centred first."""
    ratio = 1e-3 if data.X.shape[0] > data.X.shape[1] else 1e-2
    X, y = data.X - data.X.mean(axis=0), data.y - data.y.mean()
    return linear_model.lasso_path(X, y, eps=ratio)[1][:, -1]


def _logistic_path(data):
    odd, X = data.classes % 2, data.X
    for C in l1_min_c(X, odd, loss="log") * np.geomspace(1, 100, 20):
        model = linear_model.LogisticRegression(C=C, l1_ratio=1, solver="liblinear").fit(X, odd)
    return model.coef_


def _our_logistic_path(data):
    options = {"loss": "logistic", "alphas": 20, "alpha_ratio": 0.01}
    return rd.regularization_path(data.X, data.classes % 2, **options).coefficient.values[-1]


def _our_nmf(data):
    result = rd.nmf(data.X, 8, max_passes=50, tol=1e-9)
    return result.code.values @ result.atom.values


def _scikit_nmf(data):
    """Its steps are half as long, so it gets twice as many."""
    options = {"solver": "mu", "beta_loss": "itakura-saito", "init": "random", "random_state": 0}
    model = decomposition.NMF(8, max_iter=100, tol=0, **options)
    return model.fit_transform(data.X) @ model.components_


def _step(data):
    return 1 / float(np.vecdot(data.X[:100], data.X[:100]).mean())


def _descent(data):
    """Training itself, on the Gram matrix where that is the smaller."""
    (n, p), step = data.X.shape, _step(data)
    X, y, weights = data.X, data.y, np.zeros(p)
    gram, pull = X.T @ X / n if p < n else None, y @ X / n
    for _ in range(_STEPS):
        weights -= step * ((X @ weights @ X / n if gram is None else gram @ weights) - pull)
    return np.mean((X @ weights - y) ** 2) / 2


def _scikit_features(data):
    features = RBFSampler(gamma=data.gamma, n_components=500, random_state=0)
    return make_pipeline(features, linear_model.RidgeCV(_ALPHAS)).fit(data.X, data.y)


FEATURES = [
    Feature(
        "spectrum",
        "function",
        "small tall wide integers square",
        lambda d: rd.spectrum(d.X).eigenvalue.values,
        "`PCA()` with every component",
        lambda d: np.var(decomposition.PCA().fit_transform(d.X)[:, 0], ddof=1),
        _largest,
    ),
    Feature(
        "pca",
        "estimator",
        "small million tall integers float32 square wide k=100 sparse sparse-tall",
        lambda d: ours.PCA(_components(d)).fit_transform(d.X),
        "`PCA`",
        lambda d: decomposition.PCA(_components(d), random_state=0).fit_transform(d.X),
        _variance,
    ),
    Feature(
        "pca-transform",
        "estimator",
        "small tall float32",
        lambda given: given[1].transform(given[0]),
        "`PCA.transform`",
        lambda given: given[2].transform(given[0]),
        _variance,
        lambda d: (d.X, ours.PCA(10).fit(d.X), decomposition.PCA(10).fit(d.X)),
    ),
    Feature(
        "cluster",
        "function",
        "small digits p=3 wide k=100 sparse",
        lambda d: rd.cluster(d.X, d.k).label.values,
        "`SpectralClustering`, neighbours",
        lambda d: _scikit_clusters(d, "nearest_neighbors"),
        ari,
    ),
    Feature(
        "cluster-rbf",
        "estimator",
        "small medium",
        lambda d: ours.SpectralClustering(d.k, affinity="rbf", gamma=d.gamma).fit_predict(d.X),
        "`SpectralClustering`",
        lambda d: _scikit_clusters(d, "rbf"),
        ari,
    ),
    Feature(
        "assign",
        "function",
        "small long p=3",
        lambda given: rd.assign(given[1], given[0].X, given[0].new).label.values,
        "`KNeighborsClassifier` on the labels",
        lambda given: KNeighborsClassifier(10).fit(given[0].X, given[2]).predict(given[0].new),
        _new_ari,
        lambda d: (d, result := rd.cluster(d.X, d.k), result.label.values),
    ),
    Feature(
        "communities",
        "function",
        "graph-small graph graph-k=30",
        lambda d: rd.communities(d.X, d.k).label.values,
        "scikit-network `Spectral`, k-means",
        _scikit_network,
        ari,
    ),
    Feature(
        "kernel-pca",
        "estimator",
        "small medium long wide",
        lambda d: ours.KernelPCA(5, kernel="rbf", gamma=d.gamma).fit_transform(d.X),
        "`KernelPCA`",
        lambda d: decomposition.KernelPCA(5, kernel="rbf", gamma=d.gamma).fit_transform(d.X),
        _variance,
    ),
    Feature(
        "ridge",
        "function",
        "diabetes million tall integers wide sparse-tall",
        lambda d: rd.predict(rd.ridge(d.X, d.y, alpha=_ALPHAS), d.new),
        "`RidgeCV`",
        lambda d: linear_model.RidgeCV(_ALPHAS).fit(d.X, d.y).predict(d.new),
        _squared_error,
    ),
    Feature(
        "kernel-ridge",
        "estimator",
        "small medium long wide",
        lambda d: ours.KernelRidge(1, kernel="rbf", gamma=d.gamma).fit(d.X, d.y).predict(d.new),
        "`KernelRidge`",
        lambda d: KernelRidge(1, kernel="rbf", gamma=d.gamma).fit(d.X, d.y).predict(d.new),
        _squared_error,
    ),
    Feature(
        "lssvm",
        "estimator",
        "small digits long k=100",
        lambda d: ours.LSSVC(C=1).fit(d.X, d.classes).predict(d.new),
        "`SVC`",
        lambda d: SVC().fit(d.X, d.classes).predict(d.new),
        _wrong,
    ),
    Feature(
        "semi-supervised",
        "estimator",
        "digits long p=3",
        lambda d: ours.SemiSupervisedClassifier().fit(d.X, d.known).transduction_,
        "`LabelSpreading`, neighbours",
        lambda d: LabelSpreading("knn", n_neighbors=10, alpha=0.9).fit(d.X, d.known).transduction_,
        _wrong_unlabelled,
    ),
    Feature(
        "covariance",
        "estimator",
        "small million tall integers p>n",
        lambda d: ours.ShrunkCovariance().fit(d.X),
        "`LedoitWolf`",
        lambda d: covariance.LedoitWolf().fit(d.X),
        _likelihood,
    ),
    Feature(
        "robust-covariance",
        "estimator",
        "small",
        lambda d: ours.RobustCovariance().fit(d.X),
        "`MinCovDet`",
        lambda d: covariance.MinCovDet(random_state=0).fit(d.X),
        _likelihood,
    ),
    Feature(
        "sparse-pca",
        "estimator",
        "loud-small loud-wide",
        lambda d: ours.SparsePCA(1).fit(d.X).components_[0],
        "`SparsePCA`",
        lambda d: decomposition.SparsePCA(1, alpha=4, random_state=0).fit(d.X).components_[0],
        _support,
    ),
    Feature(
        "lasso",
        "function",
        "diabetes tall wide",
        lambda d: rd.regularization_path(d.X, d.y).coefficient.values[-1],
        "`lasso_path`",
        _lasso_path,
        _used,
    ),
    Feature(
        "logistic",
        "function",
        "diabetes long sparse",
        _our_logistic_path,
        "liblinear at each penalty",
        _logistic_path,
        _used,
    ),
    Feature(
        "nmf", "function", "powers-small powers-tall", _our_nmf, "`NMF`", _scikit_nmf, _divergence
    ),
    Feature(
        "dictionary",
        "function",
        "small medium",
        lambda d: rd.learn_dictionary(d.X, 20, alpha=1).atom.values,
        "`MiniBatchDictionaryLearning`",
        lambda d: (
            decomposition.MiniBatchDictionaryLearning(20, fit_algorithm="cd", random_state=0)
            .fit(d.X)
            .components_
        ),
        _coding_objective,
    ),
    Feature(
        "forecast",
        "function",
        "small tall p>n",
        lambda d: rd.forecast(d.X, d.y, step=_step(d), steps=_STEPS).predicted_loss.values[-1],
        "training in NumPy",
        _descent,
        lambda data, loss: f"last loss {loss:.4g}",
    ),
    Feature(
        "random-features",
        "estimator",
        "small p=3",
        lambda d: ours.RandomFeatureRidge(500).fit(d.X, d.y).predict(d.new),
        "`RBFSampler`, `RidgeCV`",
        lambda d: _scikit_features(d).predict(d.new),
        _squared_error,
    ),
]
