import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.optimize import minimize
from sklearn.decomposition import NMF

import rmtdist as rd


def divergence(data, fit):
    ratios = data / np.asarray(fit)
    return np.mean(ratios - np.log(ratios) - 1)


def fit_of(result):
    return result.code.values @ result.atom.values


def powers(n=300, p=40, k=3, seed=0):
    """Exponential noise on a product of sparse factors, whose rows differ by 60 dB."""
    rng = np.random.default_rng(seed)
    atoms = rng.gamma(0.3, size=(k, p)) + 1e-3
    codes = (rng.gamma(0.3, size=(n, k)) + 1e-3) * 10 ** rng.uniform(-3, 3, (n, 1))
    return codes @ atoms * rng.standard_exponential((n, p)), codes, atoms


def test_every_pass_descends_and_the_true_atoms_are_found():
    data, codes, atoms = powers(2000)
    result = rd.nmf(data, 3)
    assert result.converged
    assert np.diff(result.history).max() < 1e-6
    assert result.divergence == pytest.approx(divergence(data, fit_of(result)), rel=1e-5)
    assert result.divergence < divergence(data, codes @ atoms)
    truth = atoms / atoms.sum(axis=1, keepdims=True)
    assert abs(result.atom.values[:, None] - truth).sum(axis=2).min(axis=0).max() < 0.15
    assert (np.diff(result.power_share) <= 0).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_half_the_passes_fit_as_well_as_scikit_learn():
    data = np.random.default_rng(0).gamma(4, size=(200, 30))
    model = NMF(4, solver="mu", beta_loss="itakura-saito", init="random", tol=0, random_state=0)
    theirs = divergence(data, model.fit_transform(data) @ model.components_)
    result = rd.nmf(data, 4, max_passes=100, tol=1e-9)
    assert result.divergence < 1.01 * theirs
    assert not result.converged
    assert "raise max_passes" in result.summary


def test_codes_on_fixed_atoms_equal_a_general_minimiser():
    data, codes, atoms = powers(5)
    result = rd.nmf(data, atoms=atoms, tol=1e-8)
    best = minimize(
        lambda logs: divergence(data, np.exp(logs).reshape(5, 3) @ atoms), np.log(codes).ravel()
    )
    np.testing.assert_array_equal(result.atom, atoms)
    assert divergence(data, fit_of(result)) == pytest.approx(best.fun, rel=1e-3)


@pytest.mark.parametrize("unit", [1e-60, 1e6, 1e60])
def test_the_unit_does_not_matter(unit):
    data = powers()[0]
    usual, scaled = (rd.nmf(each, 3, max_passes=30) for each in (data, unit * data))
    np.testing.assert_allclose(fit_of(scaled) / unit, fit_of(usual), rtol=1e-2)


def test_chunks_files_and_names(tmp_path):
    data = powers()[0]
    np.save(tmp_path / "powers.npy", data)
    frame = pd.DataFrame(data).rename(columns="band {}".format, index="frame {}".format)
    named = rd.nmf(frame, 3, max_passes=8)
    for source in (da.from_array(data, (70, 40)), tmp_path / "powers.npy", data.copy("F")):
        result = rd.nmf(source, 3, max_passes=8)
        np.testing.assert_allclose(fit_of(result), fit_of(named), rtol=1e-3)
    rd.save_results(named, tmp_path / "nmf.zarr")
    stored = rd.open_results(tmp_path / "nmf.zarr")
    assert stored.code.sel(sample="frame 7").size == stored.atom.sel(feature="band 2").size == 3
    assert rd.nmf(frame, atoms=stored.atom).divergence < named.divergence


@pytest.mark.full
def test_workers_give_the_same_factors(workers):
    data = da.from_array(powers()[0], (100, 40))
    there = rd.nmf(data, 3, max_passes=4)
    assert there.divergence == pytest.approx(divergence(data.compute(), fit_of(there)), rel=1e-5)


def test_an_exact_product_stops_early():
    result = rd.nmf(np.outer([1, 2, 3], [4, 5, 6, 7]), 2)
    assert result.divergence < 1e-5
    assert result.converged


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([[1.0, 2], [3, 0]], {"components": 1}, "feature 1 holds 0"),
        (scipy.sparse.eye_array(3, format="csr"), {"components": 1}, "noise floor"),
        ([[1.0, 2], [3, np.nan]], {"components": 1}, "missing"),
        (np.ones((3, 2)), {}, "Give either"),
        (np.ones((3, 2)), {"atoms": np.ones((2, 3))}, "rows of 2 numbers"),
        (np.ones((3, 2)), {"atoms": [[1, -1]]}, "negative"),
        (np.ones((3, 2)), {"atoms": [[1, 0]]}, "0 in every atom"),
        (np.ones((3, 2)), {"components": 10**12}, "memory budget"),
    ],
)
def test_bad_input_is_refused(data, options, message):
    with pytest.raises(rd.InputError, match=message):
        rd.nmf(data, **options)
