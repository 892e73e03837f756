import copy
import hashlib

import numpy as np
import pytest
import xarray as xr

import rmtdist as rd
from rmtdist.errors import InputError


def draw(rng, **point):
    return {"u": rng.random()}


def test_each_value_lands_under_its_own_labels(scheduler):
    def cell(rng, a, word, flag, offset):
        return {"y": a * len(word) * (-1 if flag else 1) + offset}

    grid = {"a": [3, 1.5, 2], "word": ["wishart", "goe"], "flag": [True, False]}
    result = rd.sweep(cell, grid=grid, fixed={"offset": 100}, repeats=2)
    assert result.y.dims == ("a", "word", "flag", "repeat")
    assert {name: result[name].values.tolist() for name in grid} == grid
    expected = np.einsum("i,j,k,l->ijkl", [3, 1.5, 2], [7, 3], [-1, 1], [1, 1]) + 100
    np.testing.assert_array_equal(result.y, expected)
    assert result.y.sel(a=2, word="goe", flag=True, repeat=1) == 94
    assert (result.status == 1).all()
    assert result.attrs["parameters"]["fixed"] == {"offset": 100}


def test_a_stream_depends_on_seed_values_and_repeat_alone(scheduler):
    whole = rd.sweep(draw, grid={"a": range(40), "b": ["x", "y"]}, repeats=30, seed=5)
    part = rd.sweep(draw, grid={"b": ["y"], "a": [7.0, 2.0]}, fixed={"n": 1}, repeats=3, seed=5)
    np.testing.assert_array_equal(part.u[0], whole.u[[7, 2], 1, :3])
    other = rd.sweep(draw, grid={"a": range(40), "b": ["x", "y"]}, repeats=30, seed=6)
    assert len(np.unique([whole.u, other.u])) == 2 * whole.u.size
    address = hashlib.blake2b(b'5;a=7;b="y";repeat=2;', digest_size=32).digest()

    class Words(np.random.bit_generator.ISeedSequence):
        def generate_state(self, n_words, dtype):
            return np.frombuffer(address, "<u8")

    assert whole.u[7, 1, 2] == np.random.Generator(np.random.PCG64(Words())).random()


def test_neighbouring_streams_are_uniform_and_uncorrelated():
    u = rd.sweep(draw, grid={"a": range(200)}, repeats=200).u.values - 0.5
    standard_error = 1 / 12 / 200
    assert abs(np.mean(u[1:] * u[:-1])) < 4 * standard_error
    assert abs(np.mean(u[:, 1:] * u[:, :-1])) < 4 * standard_error
    counts = np.histogram(u, bins=10, range=(-0.5, 0.5))[0]
    assert abs(counts - 4000).max() < 4 * 60


def test_the_generator_spawns_and_copies_like_any_other():
    def cell(rng):
        twin = copy.deepcopy(rng)
        return {"children": [c.random() for c in rng.spawn(2)], "gap": twin.random() - rng.random()}

    result = rd.sweep(cell, grid={}, repeats=3)
    assert len(np.unique(result.children)) == 6
    assert (result.gap == 0).all()
    xr.testing.assert_equal(result, rd.sweep(cell, grid={}, repeats=3))


@pytest.mark.parametrize(
    ("first", "again"),
    [
        ([1, 2], [1.0, 2.0]),
        ([0.1, 0.2, 0.3], np.linspace(0.1, 0.3, 3) + 0.1 - 0.1),
        ([0.1, 0.7], np.array([0.1, 0.7], np.float32)),
        (np.linspace(-1, 1, 21), np.arange(-1, 1.05, 0.1)),
        ([1001 / 8192], [np.nextafter(1001 / 8192, 1)]),
        ([2, 1], [1, 2, 2.0, 1]),
    ],
)
def test_the_same_values_spelt_differently_are_the_same_cells(tmp_path, first, again):
    calls = []

    def cell(rng, a):
        calls.append(a)
        return {"u": rng.random()}

    before = rd.sweep(cell, grid={"a": first}, store=tmp_path / "s")
    after = rd.sweep(cell, grid={"a": again}, store=tmp_path / "s")
    assert len(calls) == len(first)
    np.testing.assert_array_equal(before.u.sortby("a"), after.u)


def test_values_that_differ_stay_apart_and_keep_their_type():
    values = [0, 1e-300, 1e-20, 1 - 1e-9, 1, 10**15, 10**15 + 1, np.inf]
    result = rd.sweep(lambda rng, a: {"whole": isinstance(a, int)}, grid={"a": values})
    assert result.a.values.tolist() == values
    assert result.whole.values.ravel().tolist() == [isinstance(a, int) for a in values]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"a": [True, 1]}}, "mix booleans and numbers"),
        ({"grid": {"a": ["auto", 1]}}, "mix numbers and strings"),
        ({"grid": {"a": [np.nan]}}, "NaN"),
        ({"grid": {"a": [None]}}, "NoneType"),
        ({"grid": {"a": [0.5, 2**60]}}, "exactly"),
        ({"grid": {"a": []}}, "no value"),
        ({"grid": {"a": "goe"}}, "list of values"),
        ({"grid": {"a": 3}}, "list of values"),
        ({"grid": {"a/b": [1]}}, "cannot name"),
        ({"grid": {"repeat": [1]}}, "itself"),
        ({"grid": [1, 2]}, "must be a dict"),
        ({"grid": {"a": [1]}, "fixed": {"a": 1}}, "both"),
        ({"grid": {}, "repeats": 0}, "repeats"),
        ({"grid": {}, "seed": None}, "seed"),
        ({"grid": {}, "memory": "lots"}, "amount of memory"),
        ({"grid": {}, "memory": "10MB"}, "too small"),
        ({"grid": {}, "attrs": {"kind": "x"}}, "itself"),
        ({"grid": {"a": range(10**12)}}, "1,000,000,000,000 cells"),
        ({"grid": dict.fromkeys("abcd", range(1000))}, "1,000,000,000,000 cells"),
        ({"grid": {}, "repeats": 10**7}, "a dimension holds"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        rd.sweep(draw, store=tmp_path / "s", **options)
    assert not list(tmp_path.iterdir())


def test_a_cell_that_cannot_be_called_is_refused():
    def cell(rng, strength, n):
        raise AssertionError

    with pytest.raises(InputError, match="Did you mean 'strength'"):
        rd.sweep(cell, grid={"strenght": [1]}, fixed={"n": 1})
    with pytest.raises(InputError, match=r"missing.*'n'"):
        rd.sweep(cell, grid={"strength": [1]})
    with pytest.raises(InputError, match="random generator first"):
        rd.sweep(lambda a: {}, grid={"a": [1]})
