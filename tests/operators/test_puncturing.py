import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rmtdist as rd
from rmtdist.tiles.masks import BernoulliMask, TileMask


def dense(operator):
    return operator @ np.eye(operator.n, dtype=operator.dtype)


@pytest.mark.parametrize("mask", ["tiles", "bernoulli"])
def test_one_seed_gives_one_matrix_whatever_the_chunks_and_workers(mask, request):
    data = np.random.default_rng(0).integers(1, 9, (900, 16)).astype(float)  # exact in float32
    options = {"keep_kernel": 0.3, "keep_data": 0.8, "mask": mask, "seed": 5}

    def build(samples, **changes):
        return rd.kernel_matrix(samples, "linear", **options | changes).to_dask().compute()

    with dask.config.set(num_workers=1):
        reference = build(data)
    assert np.array_equal(reference, reference.T)
    assert not reference.diagonal().any()
    assert not np.array_equal(reference != 0, build(data, seed=6) != 0)
    for schedulers in range(2):
        if schedulers:
            request.getfixturevalue("workers")
        for chunks in [(900, 16), (37, 16), (500, 5)]:
            assert np.array_equal(build(da.from_array(data, chunks)), reference)


@given(n=st.integers(2, 900), keep=st.floats(0.005, 0.99), seed=st.integers(0, 2**40))
def test_tile_masks_are_symmetric_and_regular(n, keep, seed):
    mask = TileMask.draw(n, keep, seed)
    kept = np.zeros((len(mask.partners),) * 2, int)
    np.add.at(kept, (np.arange(len(kept))[:, None], mask.partners), 1)
    assert np.array_equal(kept, kept.T)
    assert kept.max() == kept.diagonal().min() == 1
    assert mask.side == 1 or mask.partners.shape[1] >= 49
    assert abs(mask.partners.shape[1] * mask.side - 1 - keep * (n - 1)) <= 2 * mask.side


def test_the_tile_graph_mixes_as_a_random_regular_one_does():
    mask = TileMask.draw(20_000, 0.05, 0)
    graph = np.zeros((len(mask.partners),) * 2)
    np.put_along_axis(graph, mask.partners, 1, axis=1)
    values = np.linalg.eigvalsh(graph - np.eye(len(graph)))
    assert abs(values[:-1]).max() < 1.05 * 2 * np.sqrt(values[-1] - 1)


@given(st.lists(st.integers(0, 1500), min_size=4, max_size=4, unique=True))
def test_any_window_of_a_bernoulli_mask_is_that_part_of_the_whole(cuts):
    def window(rows, columns):
        offsets, kept = BernoulliMask(0.1, 7).pattern(rows, columns)
        marks = np.zeros((len(rows), len(columns)), bool)
        marks[np.repeat(np.arange(len(rows)), np.diff(offsets)), kept] = True
        return marks

    (top, bottom), (left, right) = sorted(cuts[:2]), sorted(cuts[2:])
    whole = window(range(1500), range(1500))
    assert np.array_equal(
        window(range(top, bottom), range(left, right)), whole[top:bottom, left:right]
    )


@pytest.mark.parametrize("keep", [0.01, 0.3, 0.9])
def test_bernoulli_entries_are_kept_independently(keep):
    n = 1200
    kept = dense(rd.kernel_matrix(np.ones((n, 1)), "linear", keep_kernel=keep, mask="bernoulli"))
    variance = keep * (1 - keep)
    assert kept.sum() / (n * (n - 1)) == pytest.approx(keep, abs=4 * np.sqrt(2 * variance) / n)
    assert kept.sum(axis=1).var() == pytest.approx(n * variance, rel=4 * np.sqrt(2 / n))


@pytest.mark.parametrize("form", ["factored", "resident"])
def test_the_data_mask_keeps_its_share_and_drops_the_diagonal(form):
    n, p = 300, 400
    shared = dense(rd.kernel_matrix(np.ones((n, p)), "linear", keep_data=0.3, form=form))
    assert abs(shared.diagonal()).max() < 1e-6
    assert shared.sum() / (n * (n - 1)) == pytest.approx(0.09, rel=0.04)
    assert shared[np.triu_indices(n, 1)].var() == pytest.approx(0.09 * 0.91 / p, rel=0.1)


@pytest.mark.full
@pytest.mark.parametrize("mask", ["tiles", "bernoulli"])
@pytest.mark.parametrize(
    ("strength", "keep_data", "keep_kernel"), [(4, 1, 0.1), (6, 0.5, 0.2), (10, 0.2, 1)]
)
def test_alignment_and_eigenvalue_match_the_limit(mask, strength, keep_data, keep_kernel):
    """In the safe range the alignment is at most 0.02 low, and the eigenvalue about 1% high."""
    n, p, runs = 3000, 1500, 8
    rates = {"keep_data": keep_data, "keep_kernel": keep_kernel}
    found = []
    for seed in range(runs):
        data = rd.data.gaussian_mixture(n, p, strength=strength, seed=seed, shuffle=False)
        pairs = rd.eigenpairs(rd.kernel_matrix(data, "linear", mask=mask, seed=seed, **rates), 1)
        found.append(
            ((pairs.vectors[:, 0] @ (2 * data.truth.values - 1)) ** 2 / n, pairs.values[0])
        )
    (alignment, value), errors = np.mean(found, axis=0), np.std(found, axis=0) / np.sqrt(runs)
    predicted = rd.theory.punctured_alignment(strength, ratio=p / n, **rates)
    assert predicted - 0.02 - 2 * errors[0] < alignment < predicted + 3 * errors[0]
    predicted = rd.theory.punctured_eigenvalue(strength, ratio=p / n, **rates)
    assert value == pytest.approx(predicted, abs=0.01 * predicted + 2 * errors[1])
