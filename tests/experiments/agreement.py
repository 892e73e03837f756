"""How a workflow's result is held to its theory.

A mean may differ from its prediction by four standard errors, plus the stated bias of a finite
matrix against the limit.
"""

import numpy as np

CHECKS = {}


def check(function):
    CHECKS[function.__name__] = function
    return function


def assert_agrees(result, name, *, bias=0.0, share=0.0, where=None):
    """At each point ``where`` theory applies, allow ``bias`` plus a ``share`` of the prediction."""
    predicted = result[f"predicted_{name}"]
    gap = result[name] - predicted
    error = gap.std("repeat", ddof=1) / np.sqrt(result.sizes["repeat"])
    room = 4 * error + bias + share * abs(predicted.mean("repeat"))
    table = result[[name, predicted.name]].mean("repeat")
    table = table.assign(
        excess=abs(gap.mean("repeat")) - room, used=True if where is None else where
    )
    table = table.to_dataframe()
    assert table.used.mean() > 0.25
    outside = table[table.used & ~(table.excess <= 0)]
    assert outside.empty, f"{name} is off its prediction:\n{outside}"


def misplaced_mass(result):
    """The share of the mean histogram that would have to move for it to match the law."""
    width = result.level.isel(bin=1) - result.level.isel(bin=0)
    return abs(((result.density - result.predicted_density) * width).mean("repeat")).sum("bin") / 2
