"""What methods share: unknown options, earlier results, and values given by feature."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import coo_array, save_npz

import rmtdist as rd
from rmtdist.methods.scoring import scores

TABLE = pd.DataFrame(
    np.random.default_rng(0).gamma(2, size=(60, 4)) * [1, 10, 100, 1], columns=list("abcd")
)
SHUFFLED = TABLE[list("cadb")]
TARGET = np.sin(np.arange(60))


@pytest.mark.parametrize(
    "call",
    [
        lambda **options: rd.nmf(TABLE, 2, **options),
        lambda **options: rd.learn_dictionary(TABLE, 2, **options),
        lambda **options: rd.forecast(TABLE, TARGET, **options),
        lambda **options: rd.covariance(TABLE, **options),
        lambda **options: rd.sparse_pca(TABLE, **options),
        lambda **options: rd.random_feature_ridge(TABLE, TARGET, **options),
        lambda **options: rd.minimum_variance(TABLE, **options),
        lambda **options: rd.random_feature_errors(TABLE, TARGET, **options),
        lambda **options: rd.predict(rd.ridge(TABLE, TARGET), TABLE, **options),
        lambda **options: rd.transform(rd.pca(TABLE, 1), TABLE, **options),
    ],
)
@pytest.mark.parametrize(("wrong", "right"), [("memmory", "memory"), ("limt", "limit")])
def test_a_misspelt_option_is_named_with_its_spelling(call, wrong, right):
    with pytest.raises(rd.InputError, match=f"'{wrong}'. Did you mean '{right}'"):
        call(**{wrong: 1})


def test_fixed_atoms_are_matched_by_name():
    atoms = rd.nmf(TABLE, 2).atom
    expected = rd.nmf(TABLE, atoms=atoms.values).code.values
    for named in (atoms, atoms.T, atoms.to_pandas()):
        np.testing.assert_allclose(rd.nmf(SHUFFLED, atoms=named).code, expected, rtol=1e-3)
    with pytest.raises(rd.InputError, match="same columns"):
        rd.nmf(TABLE.rename(columns={"a": "e"}), atoms=atoms)


def test_a_direction_is_matched_by_name():
    named = rd.detect(TABLE, pd.Series([3, 1, 4, 2], list("cadb")), noise=TABLE)
    np.testing.assert_allclose(named.pvalue, rd.detect(TABLE, [1, 2, 3, 4], noise=TABLE).pvalue)


def test_rows_are_shaped_for_a_stored_dictionary_as_its_own_were(tmp_path):
    shaped = np.log(TABLE.drop(columns="b").to_numpy())
    expected = rd.sparse_codes(rd.learn_dictionary(shaped, 2), shaped).toarray()
    rd.save_results(rd.learn_dictionary(TABLE, 2, drop="b", transform="log"), tmp_path / "d.zarr")
    found = rd.sparse_codes(tmp_path / "d.zarr", SHUFFLED).toarray()
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_result_stored_before_an_option_existed_assigns_new_rows():
    result = rd.cluster(TABLE, 2, kernel="rbf")
    expected = rd.assign(result, TABLE, TABLE + 0.1).label
    del result.attrs["parameters"]["form"]
    assert rd.assign(result, TABLE, TABLE + 0.1).label.equals(expected)


def test_rows_without_a_label_count_as_misplaced():
    assert scores(np.array([0, 0, -1, -1]), np.array([1, 1, 2, 2]))["error"] == 0.5
    assert scores(np.array([-1, -1]), np.array([1, 1]))["error"] == 1


def test_a_name_that_starts_with_a_tilde_is_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("~no such user.npy", TABLE)
    np.testing.assert_array_equal(rd.open_samples("~no such user.npy"), TABLE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rd.open_results(None), "path or a URL"),
        (lambda: rd.sparse_codes(rd.pca(TABLE, 1), TABLE), "must be a dictionary result"),
        (lambda: rd.line_array([0.1], -1), "sensors must be"),
        (lambda: rd.find_directions(TABLE, steering=np.eye(4)), "must be a function"),
        (lambda: rd.lovasz_extension([1, 2], [1, 2]), "boolean mask"),
        (lambda: rd.minimize_submodular(np.sum, 10**13), "memory budget"),
        (lambda: rd.theory.Mixture([3, 3], np.eye(2), 2.0), "one covariance for each"),
        (lambda: rd.theory.RegularizedTyler([1, 2], ratio=0.5, shrinkage=0.5), "symmetric"),
        (lambda: rd.theory.RegularizedTyler(np.tri(2), ratio=0.5, shrinkage=0.5), "symmetric"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    with pytest.raises(rd.InputError, match=message):
        call()


def test_one_eigenvalue_needs_no_list():
    (power,) = rd.theory.source_estimates(rd.theory.spike_location(4, ratio=0.5), ratio=0.5).powers
    assert power == pytest.approx(4)


@pytest.mark.parametrize("method", ["spectrum", "cluster", "covariance", "pca", "kernel_matrix"])
def test_a_memory_cap_holds_while_the_file_is_read(tmp_path, method):
    empty = coo_array(([1.0], ([0], [0])), shape=(10**8, 3))
    save_npz(tmp_path / "long.npz", empty)
    with pytest.raises(rd.InputError, match=r"budget of 100 MB is too small.*converting"):
        getattr(rd, method)(tmp_path / "long.npz", memory="100MB")


def test_rows_with_gaps_leave_the_test_set_too():
    gaps = TABLE.copy()
    gaps.iloc[0, 0] = np.nan
    options = {"width": 20, "alpha": 1, "missing": "drop-rows"}
    dropped = rd.random_feature_errors(TABLE, TARGET, test=gaps, test_target=TARGET, **options)
    clean = rd.random_feature_errors(
        TABLE, TARGET, test=TABLE[1:], test_target=TARGET[1:], **options
    )
    assert dropped.equals(clean)
