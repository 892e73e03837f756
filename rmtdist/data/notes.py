"""What a summary should say about the table itself."""

import numpy as np

from rmtdist.data.samples import Samples

_MOST_DOMINANT_COLUMNS = 3
_DOMINANT_SHARE = 0.9


def table_notes(samples: Samples, *, scale: bool) -> str:
    """A sentence if one row, or a few of many columns, all but decide the distances."""
    moments, indexes = samples.moments, samples.table.indexes
    if scale or samples.n < 20:
        return ""
    shares = moments.variance / moments.variance.sum()
    extreme = float((moments.reach**2).sum() / (samples.n * moments.variance.sum()))
    if extreme > _DOMINANT_SHARE and samples.n > 50:
        return (
            "A few extreme values carry most of the variance. Look for a placeholder such as 9999."
        )
    leading = np.argsort(-shares)[: min(_MOST_DOMINANT_COLUMNS, samples.p // 4)]
    enough = np.flatnonzero(np.cumsum(shares[leading]) > _DOMINANT_SHARE)
    if not len(enough):
        return ""
    leading = leading[: enough[0] + 1]
    names = ", ".join(str(name) for name in indexes["feature"][leading])
    return (
        f"{shares[leading].sum():.0%} of the variance is in column{'s' * (len(leading) > 1)} "
        f"{names}. If the columns' units differ, use the scale option."
    )
