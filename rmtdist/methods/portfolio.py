"""The portfolio of least variance, and the risk that it will have on new returns."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from rmtdist.checks import positive_number, refuse_unknown_options
from rmtdist.data import open_samples, recorded_options
from rmtdist.errors import InputError
from rmtdist.methods import scatter
from rmtdist.methods.covariance_rows import Rows
from rmtdist.methods.covariance_table import Table
from rmtdist.results.provenance import describe
from rmtdist.runtime.memory import Memory

_SHARES = np.geomspace(1e-3, 1, 61)
_LEAST_SLACK = 0.25  # the estimate divides by its square, and under this it is too noisy to rank


class _Portfolio(NamedTuple):
    allocation: np.ndarray
    risk: float
    slack: float


def minimum_variance(
    returns: Any,
    *,
    shrinkage: float | None = None,
    center: bool = True,
    memory: Memory = None,
    **options: Any,
) -> xr.Dataset:
    """The minimum-variance portfolio of a table with a row a period and a column an asset.

    ``allocation`` sums to 1, and may be negative. It comes from the regularised Tyler estimator,
    by default at the ``shrinkage`` of least predicted risk (Yang, Couillet and McKay).
    ``predicted_risk`` is the variance of its return in a new period, and ``in_sample_risk`` the
    too hopeful one of the given periods. The other arguments are those of `covariance`.
    """
    refuse_unknown_options(options, minimum_variance, open_samples)
    if shrinkage is not None:
        positive_number("shrinkage", shrinkage, most=1)
    table = Table(returns, memory, **options)
    if table.is_complex:
        raise InputError("These returns are complex. Give real numbers.")
    rows = Rows(table, center=center, own_units=False, history=scatter.HISTORY)
    rows.refuse_constant_columns("An asset without risk would take the whole portfolio")
    rows.settle_ties(rows.moments().distances, leave_out=True)
    share = 1.0
    if shrinkage is None:
        # The weights hardly depend on the share, so one rough fit ranks them all.
        choices = _Portfolios(rows, scatter.reweighted(rows))
        share = min(_SHARES, key=choices.ranking)
    fit = scatter.regularized_tyler(rows, shrinkage=shrinkage, share=share)
    choices = _Portfolios(rows, fit)
    allocation, risk, _ = choices.at(fit.identity_share)
    past = rows.design @ allocation
    in_sample = past.var(ddof=1) if center else np.mean(past**2)
    variables = {
        "allocation": ("feature", allocation),
        "predicted_risk": risk,
        "in_sample_risk": in_sample,
        "shrinkage": scatter.shrinkage_of(choices.values, fit.identity_share),
    }
    asked = {"shrinkage": shrinkage, "center": center, "memory": memory}
    attrs = describe("minimum_variance", asked | recorded_options(options)) | {
        **table.description,
        "summary": f"{table.n:,} periods of {table.p:,} assets. The portfolio's return should have "
        f"a standard deviation of {np.sqrt(risk):.3g} in a new period, against "
        f"{np.sqrt(in_sample):.3g} in these. Its short positions add up to "
        f"{abs(allocation.clip(max=0).sum()):.0%}.",
    }
    return xr.Dataset(variables, {"feature": table.features}, attrs)


class _Portfolios:
    """Those of one scatter matrix, for each share of the identity."""

    def __init__(self, rows: Rows, fit: scatter.Fit) -> None:
        self._rows = rows
        # The units come from the distances. The rows' lengths would overstate the risk whenever a
        # market factor makes them vary.
        q, weights = fit.distances[rows.kept], fit.weights[rows.kept]
        self.values, self._vectors = rows.eigenpairs(fit.scatter * q.mean() / np.mean(weights * q))

    def at(self, share: float) -> _Portfolio:
        rows, values, n = self._rows, self.values, self._rows.kept.sum()
        shrunk = scatter.toward_identity(values, share)
        allocation = scatter.solve(shrunk, self._vectors, np.ones(rows.p))
        allocation /= allocation.sum()
        # Every row has the same leverage, so its return when left out is its return over `slack`.
        slack = (rows.freedom - (1 - share) * np.sum(values / shrunk)) / n
        seen = values[: rows.size] @ (allocation @ self._vectors) ** 2
        return _Portfolio(allocation, seen / slack**2, slack)

    def ranking(self, share: float) -> tuple[bool, float]:
        _, risk, slack = self.at(share)
        return slack < _LEAST_SLACK, risk
