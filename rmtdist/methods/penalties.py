"""A penalty from a user's description of it, which may call the features by name."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rmtdist.checks import one_of
from rmtdist.data.table import listing
from rmtdist.errors import InputError
from rmtdist.tiles.proximal import L1, L2, GroupNorm, Penalty


def penalty_of(name: str, groups: Any, parents: Any, features: pd.Index) -> Penalty:
    name = one_of("penalty", name, ("l1", "l2", "group", "tree"))
    if parents is not None and (name != "tree" or groups is not None):
        raise InputError("parents describes a tree. Give it with penalty='tree', and no groups.")
    if name in ("l1", "l2"):
        if groups is not None:
            raise InputError("groups goes with penalty='group' or 'tree'. Choose one of them.")
        return L1() if name == "l1" else L2()
    if parents is not None:
        return GroupNorm.from_parents(_parent_positions(parents, features))
    if not _is_collection(groups):
        raise InputError(
            f"penalty={name!r} needs groups: a label for each feature, or lists of features."
            + " Or give parents." * (name == "tree")
        )
    entries = list(groups.values() if isinstance(groups, Mapping) else groups)
    if all(map(_is_collection, entries)):
        members = [_positions(group, features) for group in entries]
    else:
        members = _members_by_label(groups, features)
    weights = np.sqrt([len(np.unique(group)) for group in members]) if name == "group" else 1.0
    return GroupNorm.from_groups(members, len(features), weights)


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _positions(names: Iterable[Any], features: pd.Index) -> np.ndarray:
    names = list(names)
    if not features.is_unique:
        raise InputError("Some features share a name, so a name cannot pick one. Rename them.")
    positions = features.get_indexer(pd.Index(names, tupleize_cols=False))
    if unknown := [name for name, at in zip(names, positions, strict=True) if at < 0]:
        raise InputError(
            f"The data have no features {listing(unknown)}. Theirs are {listing(features)}."
        )
    return positions


def _by_position(values: Any, features: pd.Index, name: str) -> pd.Series:
    """A mapping's values are placed by its keys, and a sequence's in order."""
    if isinstance(values, Mapping | pd.Series):
        values = pd.Series(values, dtype=object)
        return values.set_axis(_positions(values.index, features)).dropna()
    if not _is_collection(values) or len(values := list(values)) != len(features):
        raise InputError(
            f"{name} must have an entry for each of the {len(features):,} features, or be a "
            "mapping from their names."
        )
    return pd.Series(values).dropna()


def _members_by_label(labels: Any, features: pd.Index) -> list[np.ndarray]:
    placed = _by_position(labels, features, "groups")
    groups = placed.groupby(placed.to_numpy(), sort=False).indices
    return [placed.index.to_numpy()[rows] for rows in groups.values()]


def _parent_positions(parents: Any, features: pd.Index) -> np.ndarray:
    placed = _by_position(parents, features, "parents")
    if not isinstance(parents, Mapping | pd.Series):
        return np.asarray(parents)
    positions = np.full(len(features), -1)
    positions[placed.index] = _positions(placed, features)
    return positions
