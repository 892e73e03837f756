import numpy as np
import pytest

from rmtdist import InputError
from rmtdist.tiles.proximal import L1, L2, GroupNorm


def random_tree(rng, size):
    """Parents in no particular order, and the group that each entry heads."""
    names = rng.permutation(size)
    parents = np.full(size, -1)
    for rank in range(2, size):
        parents[names[rank]] = names[rng.integers(rank)]
    groups = [[entry] for entry in range(size)]
    for entry in names[:1:-1]:
        groups[parents[entry]] += groups[entry]
    return parents, groups


def penalties():
    rng = np.random.default_rng(0)
    parents, groups = random_tree(rng, 12)
    weights = rng.uniform(0.2, 1, 12)
    return {
        "l1": L1(),
        "disjoint": GroupNorm.from_groups([[0, 3, 6, 7], [1, 4], [2, 5], [8, 9]], 12, [2, 1, 3, 1]),
        "parents": GroupNorm.from_parents(parents),
        "groups": GroupNorm.from_groups(groups[:7], 12, weights[:7]),
    }


def test_children_shrink_before_their_parent():
    tree = GroupNorm.from_groups([[0, 1, 2], [1], [2]], 3)
    shrunk = tree.prox(np.array([1, 4, -0.5]), 1)
    np.testing.assert_allclose(shrunk, [0.683772, 2.051317, 0], atol=1e-6)


@pytest.mark.parametrize("name", penalties())
def test_prox_meets_the_conditions_of_optimality(name):
    penalty, rng = penalties()[name], np.random.default_rng(1)
    vectors = rng.normal(size=(40, 12))
    shrunk = penalty.prox(vectors, 0.8)
    assert (shrunk == 0).any()
    # z - w is a subgradient: it attains Ω at w, and exceeds it nowhere.
    pull, others = (vectors - shrunk) / 0.8, rng.normal(size=(500, 12)) ** 5
    np.testing.assert_allclose((pull * shrunk).sum(1), penalty.value(shrunk), atol=1e-12)
    assert (pull @ others.T <= penalty.value(others) + 1e-12).all()


@pytest.mark.parametrize("name", penalties())
def test_the_largest_threshold_is_the_least_step_that_clears_a_vector(name):
    penalty = penalties()[name]
    for vector in np.random.default_rng(2).normal(size=(20, 12)):
        step = penalty.thresholds(vector).max()
        assert not penalty.prox(vector, step * (1 + 1e-10)).any()
        assert penalty.prox(vector, step * (1 - 1e-10)).any()


def test_a_tree_by_parents_equals_its_groups_and_keeps_ancestors():
    rng = np.random.default_rng(3)
    parents, groups = random_tree(rng, 30)
    tree, vectors = GroupNorm.from_parents(parents), rng.normal(size=(2, 5, 30))
    norms = sum(np.linalg.norm(vectors[..., group], axis=-1) for group in groups)
    np.testing.assert_allclose(tree.value(vectors), norms)
    shrunk = tree.prox(vectors, 0.7)
    np.testing.assert_allclose(shrunk, GroupNorm.from_groups(groups, 30).prox(vectors, 0.7))
    assert not ((shrunk != 0) & (shrunk[..., parents] == 0) & (parents >= 0)).any()


def test_the_prox_of_the_squared_norm_is_stationary():
    vector = np.arange(4.0)
    shrunk = L2().prox(vector, 3)
    np.testing.assert_allclose(shrunk - vector + 3 * shrunk, 0)
    assert L2().value(vector) == 7


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: GroupNorm.from_parents([1, 2, 0, -1]), "loop"),
        (lambda: GroupNorm.from_parents([-1, 5]), "position of each entry's parent"),
        (lambda: GroupNorm.from_groups([[0, 1], [1, 2]], 3), "overlap"),
        (lambda: GroupNorm.from_groups([[0, 3]], 3), "from 0 to 2"),
        (lambda: GroupNorm.from_groups([[0, 1]], 3, [-1]), "weight"),
        (lambda: GroupNorm.from_groups([[0, 1]], 2).prox(np.ones(3), 1), "cover 2 entries"),
    ],
)
def test_structures_that_are_no_tree_are_refused(build, message):
    with pytest.raises(InputError, match=message):
        build()
