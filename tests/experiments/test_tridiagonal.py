import numpy as np
import pytest
from scipy.stats import ks_2samp

from rmtdist import InputError, theory
from rmtdist.data import tridiagonal
from rmtdist.data.tridiagonal import noise_eigenvalues, spiked_top_pair

MODELS = ["covariance", "additive", "gram", "signal"]
DRAWS = 3000
# Some fifty comparisons are made, so a true sampler fails one with probability under 1%.
LEVEL = 1e-4


def dense_top_pairs(rng, model, n, p, strength):
    """The four models from their definitions, with the spike in a random direction."""
    u, v = (x / np.linalg.norm(x) for x in (rng.standard_normal(p), rng.standard_normal(n)))
    noise = rng.standard_normal((DRAWS, n, p))
    X = noise
    if model == "signal":
        X = noise + np.sqrt(n * strength) * np.outer(v, u)
    elif model != "additive":
        X = noise + (np.sqrt(1 + strength) - 1) * (noise @ u)[..., None] * u
    matrix = X @ X.mT / n if model == "gram" else X.mT @ X / n
    if model == "additive":
        matrix += strength * np.outer(u, u)
    values, vectors = np.linalg.eigh(matrix)
    top = vectors[..., -1]
    planted = noise @ u if model == "gram" else u
    columns = [values[:, -1], np.vecdot(top, planted) ** 2 / np.vecdot(planted, planted)]
    if model == "signal":
        columns.append((np.linalg.svd(X, full_matrices=False).U[..., 0] @ v) ** 2)
    return np.array(columns)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("n", "p", "strength"), [(20, 6, 1.5), (4, 11, 3), (2, 2, 0.5)])
def test_top_pair_has_the_law_of_the_dense_model(model, n, p, strength):
    rng = np.random.default_rng(0)
    dense = dense_top_pairs(rng, model, n, p, strength)
    ours = [spiked_top_pair(model, n, p, strength=strength, seed=rng) for _ in range(DRAWS)]
    ours = np.array(ours).T[: len(dense)]
    # The product tests that the values are drawn jointly, not merely each with its own law.
    for mine, theirs in zip([*ours, ours.prod(0)], [*dense, dense.prod(0)], strict=True):
        assert ks_2samp(mine, theirs).pvalue > LEVEL


@pytest.mark.parametrize(("n", "p"), [(9, 4), (4, 9), (5, 5), (1, 3)])
def test_noise_eigenvalues_have_the_law_of_the_dense_model(n, p):
    rng = np.random.default_rng(0)
    dense = np.linalg.svd(rng.standard_normal((DRAWS, n, p)), compute_uv=False) ** 2 / n
    ours = np.array([noise_eigenvalues(n, p, seed=rng) for _ in range(DRAWS)])
    assert ours.shape == dense.shape
    assert ks_2samp(ours, dense).pvalue.min() > LEVEL


@pytest.mark.parametrize("strength", [0, 0.5, 3])
@pytest.mark.parametrize(("n", "p"), [(4000, 1000), (1000, 1000), (500, 50_000), (10**6, 400)])
def test_the_leading_rows_hold_the_top_pair(monkeypatch, n, p, strength):
    on, beside = tridiagonal._bidiagonal(np.random.default_rng(0), n, p, min(p, n + 1))
    monkeypatch.setattr(
        tridiagonal, "_bidiagonal", lambda rng, n, p, side: (on[:side].copy(), beside[: side - 1])
    )
    cut = spiked_top_pair("covariance", n, p, strength=strength)
    monkeypatch.setattr(tridiagonal, "_REACH", 10**6)
    whole = spiked_top_pair("covariance", n, p, strength=strength)
    assert cut[:2] == pytest.approx(whole[:2], rel=1e-9)


@pytest.mark.parametrize("model", MODELS)
def test_a_billion_samples_reach_the_limit(model):
    top = spiked_top_pair(model, 10**9, 5 * 10**8, strength=2)
    limit = {"ratio": 0.5, "model": model}
    assert top.eigenvalue == pytest.approx(theory.spike_location(2, **limit), abs=1e-3)
    assert top.alignment == pytest.approx(theory.spike_alignment(2, **limit), abs=1e-3)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("n", "p"), [(1, 1), (1, 4), (4, 1)])
def test_a_single_row_or_column(model, n, p):
    top = spiked_top_pair(model, n, p, strength=1)
    assert top.eigenvalue > 0
    assert 0 <= top.alignment <= 1 + 1e-12


@pytest.mark.parametrize(
    ("arguments", "strength", "message"),
    [
        (("wigner", 9, 3), 1, "model must be one of"),
        (("gram", 0, 3), 1, "n must be a whole number"),
        (("gram", 9, 3), -0.5, "Draw a negative one with spiked_model"),
        (("gram", 9, 3), np.nan, "finite strength"),
    ],
)
def test_bad_arguments_are_named(arguments, strength, message):
    with pytest.raises(InputError, match=message):
        spiked_top_pair(*arguments, strength=strength)
