"""Tables of pixels or counts, whose distances come exactly, and sooner, from 16-bit products."""

from dataclasses import replace
from functools import partial

import numpy as np

from rmtdist.data.samples import Samples
from rmtdist.tiles.lanes import LANE_BYTES, QUICK_WHOLE_NUMBERS
from rmtdist.tiles.rows import Preparation, off_the_grid

_STEPS_IN_A_UNIT = 1, 255  # 8-bit images are often scaled to [0, 1]
_FEWEST_ROWS, _FEWEST_COLUMNS = 2000, 64  # under these the products are not what takes the time


def in_whole_steps(samples: Samples, preparation: Preparation) -> Preparation:
    """The same distances from rows stored as int16, if nothing is lost; else ``preparation``.

    The rows are then centred only to the nearest step, which no distance can tell.
    """
    scale = preparation.scale[0]
    large = samples.n >= _FEWEST_ROWS and samples.p >= _FEWEST_COLUMNS
    plain = preparation.keep_data == 1 and not np.ptp(preparation.scale) and not samples.sparse
    if not (QUICK_WHOLE_NUMBERS and large and plain and preparation.dtype == np.float32):
        return preparation
    extremes = np.array([samples.moments.minimum, samples.moments.maximum])
    for steps in _STEPS_IN_A_UNIT:
        shift = np.rint(preparation.shift * steps) / steps
        reach = steps * abs(extremes - shift).max(axis=0)
        fits = reach.max() < 2**15 - 1 and reach @ reach < 2**31 - 2**16
        off = partial(off_the_grid, steps)
        faint = steps**2 * samples.moments.variance.sum() < 1  # all of it could pass for rounding
        if faint or not fits or off(extremes):
            continue
        whole = samples.values.dtype.kind in "biu"
        if whole or not any(samples.map_stored(off, title="Reading the data")):
            return replace(preparation, shift=shift, step=scale / steps, multiple=LANE_BYTES // 2)
    return preparation
