import numpy as np
import pandas as pd
import pytest

import rmtdist as rd
from rmtdist.data.targets import open_with_targets

X = np.random.default_rng(0).normal(size=(6, 2))
Y = np.array([0.5, 1.5, 2.5, 3.5, 4.5, 5.5])
FRAME = pd.DataFrame({"id": list("abcdef"), "u": X[:, 0], "price": Y, "v": X[:, 1]})


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz", None])
def test_a_named_target_is_not_a_feature(tmp_path, suffix):
    source = tmp_path / f"table.{suffix}" if suffix else FRAME
    if suffix == "npz":
        np.savez(source, x=X, price=Y)
    elif suffix:
        getattr(FRAME, f"to_{suffix}")(source, index=False)
    samples, targets = open_with_targets(source, "price")
    np.testing.assert_allclose(samples, X)
    np.testing.assert_array_equal(targets, Y)
    assert suffix == "npz" or samples.attrs["set_aside"]["price"] == "target"


def test_targets_are_joined_by_id(tmp_path):
    table = FRAME.drop(columns="price")
    FRAME[["id", "price"]][::-1].to_csv(tmp_path / "y.csv", index=False)
    np.testing.assert_array_equal(open_with_targets(table, str(tmp_path / "y.csv"))[1], Y)
    both = FRAME.set_index("id")[["price", "u"]]
    found = open_with_targets(table, both[::-1], several=True, limit=4)[1]
    np.testing.assert_array_equal(found, both[:4])


def test_rows_without_a_target_are_refused_or_dropped():
    gaps = np.where(Y == 2.5, np.nan, Y)
    with pytest.raises(rd.InputError, match=r"target is missing .* sample 2"):
        open_with_targets(X, gaps)
    samples, targets = open_with_targets(X, gaps, missing="drop-rows")
    np.testing.assert_array_equal(samples, X[Y != 2.5])
    np.testing.assert_array_equal(targets, Y[Y != 2.5])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (Y[:4], "4 targets for 6 samples"),
        ("cost", "neither a file nor a column"),
        ("id", "must be real numbers"),
        (X, "one target for each sample"),
        (None, "Give the target"),
    ],
)
def test_bad_targets(target, message):
    with pytest.raises(rd.InputError, match=message):
        open_with_targets(FRAME, target)
