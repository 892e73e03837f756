"""Principal components on few columns, found where plain PCA sees only noise."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rmtdist.checks import one_of, positive_number, refuse_unknown_options, whole_number
from rmtdist.data import open_samples, recorded_options
from rmtdist.data.table import listing
from rmtdist.errors import InputError
from rmtdist.methods.column_covariance import Covariance
from rmtdist.methods.sparse_search import AnyColumns, GivenGroups, Runs, Search, usual_threshold
from rmtdist.methods.sparse_support import Finding, PermutationTest, findings
from rmtdist.operators.columns import Columns
from rmtdist.operators.correlations import Entrywise
from rmtdist.operators.kernel import samples_within
from rmtdist.results import describe
from rmtdist.runtime.memory import Memory
from rmtdist.runtime.threads import single_threaded_blas

FEWEST_SAMPLES = 4

_MOST_UNASKED = 10
_MOST_READABLE = 30
_ROUNDING = 1e-5  # of a float32 column of length 1


def sparse_pca(
    data: Any,
    components: int | None = None,
    *,
    support: Any = "any",
    size: int | None = None,
    threshold: float | Entrywise | None = None,
    level: float | None = 0.05,
    scale: bool = False,
    memory: Memory = None,
    seed: int = 0,
    **table_options: Any,
) -> xr.Dataset:
    """Each sparse component's ``loading``, ``score``, ``size``, ``eigenvalue`` and ``p_value``.

    The top eigenvector of the soft-thresholded correlation matrix points to a few columns, and
    plain PCA on those gives the loading. `transform` scores new rows.

    Parameters
    ----------
    data
        Anything that `open_samples` takes.
    components
        How many. By default those that are significant: at most 10, and at least one.
    support
        ``"any"`` columns, a ``"run"`` of neighbouring ones, or one of some groups, given as a
        label for each column or as a mapping from each group's name to its columns.
    size
        The number of columns in each component. By default the data choose.
    threshold
        In standard errors of a correlation; by default it grows with p. A function that keeps 0
        at 0 is applied to the correlations, in those units, in place of the soft threshold.
    level
        The false-alarm rate of the permutation test. None skips it.
    scale
        Give each column unit variance for the loadings too, as the search always does.
    """
    refuse_unknown_options(table_options, sparse_pca, open_samples)
    _check(components, support, size, threshold, level)
    whole_number("seed", seed, least=0)
    samples = samples_within(open_samples(data, memory=memory, **table_options), memory)
    n, p, varying = samples.n, samples.p, samples.moments.variance > 0
    if n < FEWEST_SAMPLES or varying.sum() < 2:
        raise InputError(
            f"These data have {n:,} sample(s) and {varying.sum():,} feature(s) that vary, and "
            f"sparse PCA needs at least {FEWEST_SAMPLES} and 2."
        )
    groups = None if isinstance(support, str) else _groups(support, samples.table, varying)
    most = min(n - 1, int(varying.sum()) if groups is None else len(groups))
    if (components or 0) > most or (size or 0) > p:
        raise InputError(
            f"These data have at most {most:,} components, of {p:,} columns. Ask for fewer."
        )
    asked: dict[str, Any] = {"components": components, "support": "groups" if groups else support}
    asked |= {"size": size, "threshold": threshold, "level": level, "scale": scale}
    asked |= {"memory": memory, "seed": seed} | recorded_options(table_options)
    columns, recorded = Columns(samples, memory), {}
    if groups:
        search: Search = GivenGroups(columns, list(groups.values()))
    elif support.lower() == "run":
        search = Runs(columns, size)
    else:
        recorded["threshold"] = threshold = threshold or usual_threshold(n, int(varying.sum()))
        search = AnyColumns(columns, size, threshold)
    test = PermutationTest(search, level, seed) if level else None
    deviation = np.sqrt(samples.moments.variance * n / (n - 1))
    with single_threaded_blas():
        found: list[Finding] = []
        for each in islice(findings(search, test, varying), components or min(most, _MOST_UNASKED)):
            if not (components or each.p_value <= (level or 0)):
                found = found or [each]
                break
            found.append(each)
        result = _fitted(columns, found, np.where(varying, 1.0, 0) if scale else deviation)
    result["mean"] = "feature", samples.moments.mean
    result["deviation"] = "feature", np.where(scale & varying, deviation, 1)
    if test and level:
        result["significant"] = result["p_value"] <= level
        result["null_statistic"] = "permutation", np.array(test.draws)
    if groups:
        names = np.array([str(name) for name in groups])
        result.coords["group"] = "component", names[[each.lead.group for each in found]]
    untested = "earlier components left no columns to search" if test else "the test was skipped"
    return result.assign_coords(samples.table.coords).assign_attrs(
        describe("sparse_pca", asked),
        **samples.description,
        **{name: value for name, value in recorded.items() if not callable(value)},
        withheld={"p_value": untested} if result["p_value"].isnull().any() else {},
        summary=_summary(result, level, limited=not components),
    )


def _check(components: Any, support: Any, size: Any, threshold: Any, level: Any) -> None:
    variant = one_of("support", support, ("any", "run")) if isinstance(support, str) else "groups"
    if components is not None:
        whole_number("components", components)
    if size is not None and whole_number("size", size, least=2) and variant == "groups":
        raise InputError("A component on a given group has that group's size. Leave size out.")
    if level is not None:
        positive_number("level", level, most=0.5)
    elif components is None:
        raise InputError("The test counts the components. With level=None, say how many to find.")
    if threshold is not None and variant != "any":
        raise InputError("Runs and groups are scanned without a threshold. Leave threshold out.")
    if callable(threshold):
        if np.any(threshold(np.zeros(1, np.float32))):
            raise InputError("The threshold function must map 0 to 0. Subtract its value there.")
    elif threshold is not None:
        positive_number("threshold", threshold)


def _groups(support: Any, table: xr.DataArray, varying: np.ndarray) -> dict[Any, np.ndarray]:
    """The positions of the columns that vary, in each group that has at least two."""
    names = table.indexes["feature"]
    if isinstance(support, Mapping):
        members = {}
        for group, own in support.items():
            own = [own] if np.isscalar(own) else list(own)
            positions, missing = names.get_indexer_non_unique(pd.Index(own))
            if len(missing):
                raise InputError(
                    f"The group {group!r} names columns that the data lack: "
                    f"{listing([own[index] for index in missing])}. Theirs are {listing(names, 3)}."
                )
            members[group] = np.unique(positions)
    else:
        if isinstance(support, pd.Series) and names.isin(support.index).all():
            support = support if support.index.equals(names) else support.loc[names]
        if np.shape(support) != names.shape:
            raise InputError(
                f"support must be 'any', 'run', a mapping of groups, or {len(names):,} labels, one "
                f"for each column; got shape {np.shape(support)}."
            )
        labels = pd.Series(np.asarray(support, object))
        members = dict(labels.groupby(labels, sort=False).indices)
    usable = {name: own[varying[own]] for name, own in members.items() if varying[own].sum() > 1}
    if not usable:
        raise InputError("No group has two columns that vary. Give larger groups.")
    return usable


def _fitted(columns: Columns, found: list[Finding], spread: np.ndarray) -> xr.Dataset:
    """Plain PCA on each support, for what the earlier scores leave. ``spread`` is by column."""
    n, earlier = columns.n, np.empty((0, columns.n))
    loadings, scores = np.zeros((columns.p, len(found))), np.zeros((n, len(found)))
    eigenvalues = np.zeros(len(found))
    for index, each in enumerate(found):
        support = each.lead.support
        unit = spread[support].max() or 1.0
        covariance = Covariance(columns, support, None, spread[support] / unit, earlier)
        loading = covariance.leading() * (spread[support] > 0)
        loading *= np.sign(loading[abs(loading).argmax()])
        loadings[support, index] = loading
        scores[:, index] = unit * np.sqrt(n - 1) * covariance.score(loading)
        residual = covariance.residual(loading)
        if (length := np.linalg.norm(residual)) > _ROUNDING:
            earlier = np.vstack([earlier, residual / length])
            eigenvalues[index] = (unit * length) ** 2
    return xr.Dataset(
        {
            "loading": (("feature", "component"), loadings),
            "score": (("sample", "component"), scores),
            "size": ("component", np.count_nonzero(loadings, axis=0)),
            "eigenvalue": ("component", eigenvalues),
            "variance_share": ("component", eigenvalues / (spread @ spread)),
            "statistic": ("component", [each.lead.statistic for each in found]),
            "p_value": ("component", [each.p_value for each in found]),
        }
    )


def _summary(result: xr.Dataset, level: float | None, *, limited: bool) -> str:
    count, sizes = result.sizes["component"], result["size"].values
    span = f"{sizes.min():,}" + f" to {sizes.max():,}" * bool(np.ptp(sizes))
    text = (
        f"{result.sizes['sample']:,} samples of {result.sizes['feature']:,} features. {count} "
        f"sparse component{'s' * (count > 1)} of {span} columns, with "
        f"{100 * result['variance_share'].sum():.2g}% of the variance."
    )
    if sizes.max() > max(result.sizes["feature"] / 2, _MOST_READABLE):
        text += " Most columns take part in one; give size= to keep only the strongest."
    if level is None:
        return text
    if not (passed := int(result["significant"].sum())):
        return f"{text} Nothing stands out of the noise at the {100 * level:g}% level."
    text += f" {passed} {'is' if passed == 1 else 'are'} significant at the {100 * level:g}% level."
    return text + " There may be more: ask for them." * (limited and passed == _MOST_UNASKED)
