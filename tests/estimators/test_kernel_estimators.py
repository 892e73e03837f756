import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from sklearn import cluster, decomposition, kernel_ridge
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel

import rmtdist as rd
from rmtdist.estimators import LSSVC, PCA, KernelPCA, KernelRidge, SpectralClustering
from tests.estimators.conformance import check_conformance

RNG = np.random.default_rng(0)
X, NEW = RNG.standard_normal((2, 80, 5)) * [3, 2, 1, 0.5, 0.2] + 1
Y = np.column_stack([np.sin(X[:, 0]), X[:, 1]]) + 0.1 * RNG.standard_normal((80, 2))
KERNELS = [{}, {"kernel": "rbf", "gamma": 0.1}, {"kernel": "poly", "gamma": 0.2, "degree": 2}]


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        pytest.param(KernelRidge(), {"alpha": [0.1, 1.0]}, marks=pytest.mark.full),
        (PCA(), {"n_components": [1, 2]}),
        pytest.param(LSSVC(), {"C": [0.1, 1.0]}, marks=pytest.mark.full),
        pytest.param(KernelPCA(2, kernel="rbf"), {"gamma": [0.1, 1.0]}, marks=pytest.mark.full),
        pytest.param(SpectralClustering(2), {"n_clusters": [2, 3]}, marks=pytest.mark.full),
    ],
    ids=lambda value: type(value).__name__,
)
def test_conformance(estimator, grid):
    check_conformance(estimator, grid)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_ridge_is_scikit_learns(kernel):
    ours, theirs = (
        each(alpha=0.3, **kernel).fit(X, Y) for each in (KernelRidge, kernel_ridge.KernelRidge)
    )
    np.testing.assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-8)
    np.testing.assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-8)


@pytest.mark.parametrize("kernel", KERNELS)
def test_kernel_pca_is_scikit_learns(kernel):
    ours, theirs = (each(3, **kernel).fit(X) for each in (KernelPCA, decomposition.KernelPCA))
    np.testing.assert_allclose(ours.eigenvalues_, theirs.eigenvalues_)
    np.testing.assert_allclose(ours.transform(NEW), theirs.transform(NEW), atol=1e-8)


@pytest.mark.parametrize("options", [{"n_components": 3, "whiten": True}, {"n_components": 0.9}])
def test_pca_is_scikit_learns(options):
    ours, theirs = (each(**options).fit(X) for each in (PCA, decomposition.PCA))
    for name in (
        "components_",
        "explained_variance_ratio_",
        "singular_values_",
        "mean_",
        "noise_variance_",
    ):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    scores = theirs.transform(NEW)
    np.testing.assert_allclose(ours.transform(NEW), scores, atol=1e-8)
    np.testing.assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
def test_spectral_clustering_is_scikit_learns_and_predicts():
    points, truth = make_moons(400, noise=0.04, random_state=0)
    options = {"n_clusters": 2, "affinity": "nearest_neighbors", "random_state": 0}
    ours = SpectralClustering(**options).fit(points[:300])
    theirs = cluster.SpectralClustering(**options).fit(points[:300])
    assert adjusted_rand_score(ours.labels_, theirs.labels_) == 1
    assert adjusted_rand_score(ours.predict(points[300:]), truth[300:]) == 1


def test_lssvc_keeps_the_users_classes():
    names = np.array(["low", "high"])[(X[:, 0] > 1).astype(int)]
    fitted = LSSVC().fit(X, names)
    assert fitted.score(NEW, np.array(["low", "high"])[(NEW[:, 0] > 1).astype(int)]) > 0.9
    assert list(fitted.classes_[(fitted.decision_function(X) > 0) * 1]) == list(fitted.predict(X))


def test_checking_a_dask_array_computes_nothing():
    ran = []
    with Callback(pretask=lambda key, *_: ran.append(key)):
        rows = PCA()._training_rows(da.from_array(X, chunks=(20, -1)) + 1)
    assert not ran
    assert rows.chunks is not None


def test_a_path_is_input_too(tmp_path):
    np.save(tmp_path / "x.npy", X)
    fitted = KernelRidge(1.0, kernel="rbf").fit(tmp_path / "x.npy", Y)
    expected = KernelRidge(1.0, kernel="rbf").fit(X, Y).predict(NEW)
    np.testing.assert_allclose(fitted.predict(NEW), expected)
    with pytest.raises(rd.InputError, match="has 4 features"):
        fitted.predict(NEW[:, :4])


@pytest.mark.parametrize("kernel", KERNELS[:2])
def test_kernel_pca_finds_its_rank_and_its_way_back(kernel):
    ours, theirs = (
        each(5 if kernel else None, fit_inverse_transform=True, alpha=0.1, **kernel).fit(X)
        for each in (KernelPCA, decomposition.KernelPCA)
    )
    assert len(ours.eigenvalues_) == 5
    np.testing.assert_allclose(
        *(each.inverse_transform(each.transform(NEW)) for each in (ours, theirs)), atol=1e-6
    )


def test_a_precomputed_affinity_is_cut():
    points, truth = make_moons(200, noise=0.04, random_state=0)
    fitted = SpectralClustering(2, affinity="precomputed").fit(rbf_kernel(points, gamma=30))
    assert adjusted_rand_score(fitted.labels_, truth) == 1
    assert not hasattr(fitted, "predict")


def test_gamma_has_the_names_of_svc():
    fitted = LSSVC(gamma="scale").fit(X, X[:, 0] > 1)
    assert fitted.result_.attrs["gamma"] == pytest.approx(1 / (5 * X.var()))


def test_a_kernel_of_two_rows_is_refused():
    with pytest.raises(rd.InputError, match="squared distances"):
        KernelRidge(kernel=lambda x, y: x @ y).fit(X, Y)


def test_no_clustering_option_that_would_change_the_labels_passes_in_silence():
    with pytest.warns(UserWarning, match="come from k-means"):
        SpectralClustering(2, assign_labels="discretize").fit(X)
    with pytest.raises(rd.InputError, match="Leave keep_kernel out"):
        SpectralClustering(2, affinity="precomputed", keep_kernel=0.5).fit(rbf_kernel(X))


@pytest.mark.parametrize("n", [80, 1100])
def test_an_indefinite_kernel_is_solved_whole(n):
    rows = np.random.default_rng(1).standard_normal((n, 3))
    options = {"kernel": "poly", "gamma": 1.0, "degree": 2, "coef0": -1}
    fitted = KernelRidge(0.5, **options).fit(rows, rows[:, 0])
    expected = np.linalg.solve((rows @ rows.T - 1) ** 2 + 0.5 * np.eye(n), rows[:, 0])
    np.testing.assert_allclose(fitted.dual_coef_, expected, atol=1e-7)
