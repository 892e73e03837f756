import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import chi, chi2, halfnorm

from rmtdist import InputError
from rmtdist.theory.concentration import uniform_deviation


@pytest.mark.parametrize(("n", "p"), [(1, 1), (400, 100), (30, 10**6)])
def test_exact_cases_equal_their_integrals(n, p):
    expected = {
        "linear": chi(p).mean() / np.sqrt(n),
        "sparse": quad(lambda t: 1 - halfnorm.cdf(t) ** p, 0, 12)[0] / np.sqrt(n),
        "fixed": 2 * quad(chi2(n, scale=1 / n).cdf, 0, 1)[0],
    }
    for case, value in expected.items():
        assert uniform_deviation(case, n_samples=n, n_features=p) == pytest.approx(value, rel=1e-5)


def test_sizes_broadcast():
    sizes = {"n_samples": [400, 1500], "n_features": [100, 15]}
    assert uniform_deviation("quadratic", **sizes) == pytest.approx([1.25, 0.21])
    assert uniform_deviation("sparse", **sizes) == pytest.approx([0.1373, 0.0530], abs=1e-4)


def test_an_unknown_case_lists_the_cases():
    with pytest.raises(InputError, match="quadratic, linear, sparse, fixed"):
        uniform_deviation("cubic", n_samples=1, n_features=1)
