"""What the workflow on approximate kernels must show."""

from tests.experiments.agreement import check


@check
def accuracy_cost(result):
    dial = result.sel({"method": "dial"})
    assert (dial.shortfall <= dial.claimed + 1e-5).all()
    weak = result.shortfall.sel(data="mixture").mean("repeat").to_pandas()
    assert (weak.loc["tiles"] < weak.loc["nystrom"]).all()
    assert (weak.loc["nystrom"] < weak.loc["subsample"]).all()
