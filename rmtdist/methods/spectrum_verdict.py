"""What a spectrum says: how many spikes, whether the rest is noise, and in which words."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from rmtdist.methods.spike_count import (
    Bulk,
    Components,
    count_spikes,
    spike_cap,
    whole_bulk,
)
from rmtdist.theory import GeneralCovariance


class Scalable(Protocol):
    def scaled(self) -> Components: ...
    def rescaled(self, bulk: Bulk) -> Components: ...


@dataclass(frozen=True)
class Verdict:
    bulk: Bulk
    """The spectrum and the noise that it is compared with."""
    spikes: int
    share: float
    """The spikes' part of the standardised variance."""
    width: float
    misfit: str | None
    """Why the rest is not independent noise, or None if it is."""
    doubt: int = 0
    """How far off ``spikes`` may be, if it was read from a density and not counted."""

    @property
    def sentences(self) -> str:
        if not self.spikes and not self.misfit:
            return "Nothing stands out: the spectrum is that of independent noise."
        share = f"({_percent(self.share)} of the standardised variance)"
        one = self.spikes == 1
        if self.doubt:
            about = f"About {self.spikes:,} ± {self.doubt:,} components"
            return f"{about} exceed independent noise {share}. {self.misfit}"
        if not self.misfit:
            subject = "1 spike stands" if one else f"{self.spikes:,} spikes stand"
            return f"{subject} out of the noise {share}. The rest fits independent noise."
        if not self.spikes:
            return f"No component exceeds independent noise. {self.misfit}"
        subject = "1 component exceeds" if one else f"{self.spikes:,} components exceed"
        return f"{subject} independent noise {share}. {self.misfit}"

    def alignments(self, law: GeneralCovariance) -> np.ndarray:
        """The squared cosine between each spike's eigenvector and the direction behind it."""
        if self.misfit or not self.spikes:
            return np.full(0 if self.doubt else self.spikes, np.nan)
        seen, c = self.bulk.spectrum[: self.spikes], law.ratio
        # A population eigenvalue τ is seen at z where τ = -1/m(z), for the transform m of the
        # n × n companion matrix.
        companion = c * law.stieltjes(seen).real - (1 - c) / seen
        return law.outlier_alignment(-1 / companion)


def judge(table: Scalable, n: int) -> Verdict:
    """Count the spikes, again with each column in units of its noise, and test what is left."""
    components = table.scaled()
    whole, bulk = whole_bulk(components, n), count_spikes(components, n)
    del components  # it holds a Gram matrix
    if bulk.spikes and not bulk.exhausted:
        bulk = count_spikes(table.rescaled(bulk), n)
    misfit = misfit_of(bulk, bulk.width, n)
    # Where the model fails, taking spikes out never ends: all are held to the first threshold.
    spikes = int((whole.spectrum > whole.threshold).sum()) if misfit else bulk.spikes
    share = whole.spectrum[:spikes].sum() / whole.spectrum.sum()
    return Verdict(whole if misfit else bulk, spikes, share, bulk.width, misfit)


def misfit_of(bulk: Bulk, width: float, n: int) -> str | None:
    p = len(bulk.variances)
    if min(n - 1, p) < 4:
        few = "varying columns" if p < n else "rows"
        return f"There are too few {few} to compare the rest with noise."
    if np.isnan(width):
        return f"The data have rank {bulk.spikes}, which leaves no noise to measure."
    if width > 1.02 + 5 / min(n, p):
        times = f"{width:.{1 if width >= 1.15 else 2}f}"
        return (
            f"The rest is {times} times wider than noise, so there is no sharp cut-off and the "
            "count grows with n."
        )
    if bulk.exhausted:
        return (
            f"Components still stood out after {spike_cap(n, p)} were taken out, the most that "
            "are tested, so the count is rough."
        )
    return None


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0995 else f"{100 * share:.2g}%"
