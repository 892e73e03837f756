"""The number of clusters, counted in the leading principal components of a sample of the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from rmtdist.data.samples import Samples
from rmtdist.errors import InputError
from rmtdist.methods.cluster_profile import centres_of
from rmtdist.methods.count_graph import CLEAR_GAP, Parts, count_parts
from rmtdist.methods.count_mixture import Bumps, count_bumps
from rmtdist.methods.gram_plan import plan_gram
from rmtdist.methods.kmeans import by_first_appearance
from rmtdist.operators.options import KernelOptions
from rmtdist.runtime.memory import Budget, Memory
from rmtdist.runtime.threads import single_threaded_blas
from rmtdist.tiles.profiles import nearest_centres

CLOSE_MATCH = 0.95
_MOST_ROWS = 3000
_FEWEST_ROWS = 100  # that a tight budget may cut the sample to
_FEW_ROWS = 50
_MOST_COMPONENTS = 20
_FEW_COLUMNS = 10
_SHARE_FOR_THE_SAMPLE = 0.15
_POOR_MATCH = 0.9


@dataclass(frozen=True)
class Count:
    rows: np.ndarray
    samples: Samples
    """Those rows alone."""
    spikes: int
    parts: Parts
    bumps: Bumps

    @property
    def by_graph(self) -> bool:
        """Bumps follow a curve badly, so they overrule the graph only where none were joined."""
        parts, groups = self.parts.groups.max() + 1, self.bumps.groups.max() + 1
        return bool(parts > 1 and not parts < groups == self.bumps.bic.argmin() + 1)

    @property
    def groups(self) -> np.ndarray:
        return self.parts.groups if self.by_graph else self.bumps.groups

    @property
    def k(self) -> int:
        return int(self.groups.max()) + 1

    @property
    def reason(self) -> str:
        if self.k > 1:
            return "graph" if self.by_graph else "valleys"
        return "no separate groups" if self.spikes else "noise"

    def match(self, labels: np.ndarray) -> float:
        """The share of the rows on which these labels and the groups agree, read both ways."""
        groups = self.groups
        table = np.zeros((self.k, labels.max() + 1))
        np.add.at(table, (groups[groups >= 0], labels[groups >= 0]), 1)
        return float(min(table.max(axis=0).sum(), table.max(axis=1).sum()) / table.sum())

    def steered(self, embedding: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """k-means favours equal sizes. Where it strays, go by the counted groups' own centres."""
        rows = self.rows if len(labels) > len(self.rows) else slice(None)
        if (match := self.match(labels[rows])) >= CLOSE_MATCH:
            return labels
        judged = self.groups >= 0
        centres = centres_of(embedding[rows][judged], self.groups[judged], self.k)
        nearest = nearest_centres(embedding, centres)[0]
        better = len(np.unique(nearest)) == self.k and self.match(nearest[rows]) > match
        return by_first_appearance(nearest) if better else labels

    def describe(self, labels: np.ndarray) -> tuple[dict[str, Any], str]:
        """The evidence as variables and as sentences, given the label of every row."""
        match, bic, leaks = self.match(labels[self.rows]), self.bumps.bic, self.parts.leaks
        variables = {
            "n_spikes": self.spikes,
            "count_rows": len(self.rows),
            "count_match": match,
            "valley_depth": self.bumps.valley,
            "mixture_bic": ("bumps", bic - bic.min()),
            "bumps": ("bumps", np.arange(1, len(bic) + 1)),
            "graph_leak": ("parts", leaks),
            "parts": ("parts", np.arange(1, len(leaks) + 1)),
        }
        sampled = f" from {len(self.rows):,} of the rows" * (len(self.rows) < len(labels))
        text = f"k was estimated{sampled}: {self._finding()}."
        if self.k == 1 and len(self.rows) < _FEW_ROWS:
            text += " With so few rows, groups can be missed."
        if match < _POOR_MATCH:
            text += (
                f" The clusters match those groups on only {match:.0%} of the rows, so try "
                "another kernel."
            )
        return variables, text

    def _finding(self) -> str:
        if self.reason == "noise":
            return "nothing stands out of the noise"
        if self.k == 1:
            stand = "1 direction stands" if self.spikes == 1 else f"{self.spikes} directions stand"
            return f"{stand} out of the noise, but there are no separate groups"
        if self.by_graph:
            leaks = self.parts.leaks
            joined = "few" if leaks[self.k - 1] > 1e-9 else "no"
            clear = f" (the next cut costs over {CLEAR_GAP:g} times as much)" * (joined == "few")
            return f"the neighbour graph has {self.k} parts that {joined} edges join{clear}"
        return (
            f"valleys in the density part {self.k} groups (the shallowest is "
            f"{self.bumps.valley:.1f} standard errors deep)"
        )


def count_clusters(samples: Samples, options: KernelOptions, memory: Memory) -> Count:
    from rmtdist.methods.spectrum import covariance_spectrum  # a given k needs none of this

    rng = np.random.default_rng(options.seed)
    rows = np.arange(samples.n)
    if (size := _affordable_rows(samples, Budget.of(memory))) < samples.n:
        rows = np.sort(rng.choice(samples.n, size, replace=False))
        sparse = samples.sparse and samples.sparse.take_rows(rows).loaded()
        samples = holding(samples, sparse.lazy() if sparse else samples.read(rows))
    if not samples.moments.variance.any():
        raise InputError(f"The {size:,} rows drawn to estimate k are all the same. Give k.")
    spectrum = covariance_spectrum(
        _dithered(samples, rng),
        scale=options.scale,
        components=_MOST_COMPONENTS,
        memory=memory,
        whole=True,
    )
    points = spectrum["score"].values[:, : _telling_components(spectrum, samples)]
    points = points / np.abs(points).max()
    with single_threaded_blas():
        parts, bumps = count_parts(points, options.seed), count_bumps(points, rng)
    return Count(rows, samples, int(spectrum["n_spikes"]), parts, bumps)


def _affordable_rows(samples: Samples, budget: Budget) -> int:
    size = min(samples.n, _MOST_ROWS)
    if size < samples.n and not samples.sparse:  # a sample is a copy
        room = _SHARE_FOR_THE_SAMPLE * budget.spare / (samples.p * samples.values.dtype.itemsize)
        size = int(np.clip(room, _FEWEST_ROWS, size))
    while size > _FEWEST_ROWS:
        stand_in = np.broadcast_to(np.zeros(1, samples.values.dtype), (size, samples.p))
        if samples.sparse:
            stand_in = samples.sparse.take_rows(np.arange(size) * samples.n // size).lazy()
        try:
            chosen = samples if size == samples.n else holding(samples, stand_in)
            plan_gram(chosen, budget, _MOST_COMPONENTS)
        except InputError:
            size = 2 * size // 3
        else:
            break
    return size


def holding(samples: Samples, values: np.ndarray) -> Samples:
    """Other rows under the same columns."""
    table = samples.table
    coords = {"sample": np.arange(len(values)), "feature": table["feature"].variable}
    return Samples(xr.DataArray(values, coords, table.dims, attrs=table.attrs))


def _dithered(samples: Samples, rng: np.random.Generator) -> Samples:
    """Spread whole numbers over their steps. In few columns each rating would be a group."""
    if samples.p > _FEW_COLUMNS:
        return samples
    values = samples.read(np.arange(samples.n)).astype(np.float64)
    whole = (values == values.round()).all(axis=0) & (samples.moments.variance > 0)
    return holding(samples, values + whole * rng.uniform(-0.5, 0.5, values.shape))


def _telling_components(spectrum: xr.Dataset, samples: Samples) -> int:
    """Every further component of noise makes a weak group harder to see."""
    if samples.p <= _FEW_COLUMNS:
        return samples.p
    # Spikes are counted on scaled columns, which hides a few large ones that are uncorrelated.
    values = spectrum["eigenvalue"].values
    ratio = min(samples.n, samples.p) / max(samples.n, samples.p)
    large = int((values > 2 * (1 + np.sqrt(ratio)) ** 2 * np.median(values)).sum())
    return max(int(spectrum["n_spikes"]), large, 1 if spectrum["bulk_fits"] else _FEW_COLUMNS)
