"""What the workflows on regularisation paths and dictionaries must show."""

from tests.experiments.agreement import check


@check
def solver_race(result):
    result = result.isel(repeat=0)
    exact = result.sel(solver="newton")
    assert exact.last_gap < 1e-9
    assert exact.last_error < 0.2
    assert (abs(result.last_error - exact.last_error) < 0.01).all()
    assert result.first_error.sel(solver="proximal") > exact.last_error + 0.03
    assert result.test_error.notnull().any("seconds").all()


@check
def denoising(result):
    assert (result.total_variation > result.noisy + 5).all()
    assert (result.dictionary > result.total_variation).all()


@check
def topic_tree(result):
    assert (result.agreement > 0.25).all()  # chance is 0, and the corpus changes with SciPy
    assert (result.topic_words.sel(model="tree") != "").all()
