"""The one table under a result's summary."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr

_MOST_ROWS = 20
_MOST_NAMES = 3
_LONGEST_NAME = 24


def result_table(result: xr.Dataset) -> str:
    """Empty for a result that has neither clusters nor principal components."""
    if "cluster_size" in result and "confidence" in result:
        return _laid_out(_clusters(result), result.sizes["cluster"])
    if "variance_share" in result:
        return _laid_out(_components(result), 0)
    return ""


def _clusters(result: xr.Dataset) -> dict[str, list[str]]:
    labels, confidence = result["label"].values, result["confidence"].values
    sizes = result["cluster_size"].values[:_MOST_ROWS]
    columns = {
        "Cluster": [str(cluster) for cluster in range(len(sizes))],
        "Samples": [f"{size:,}" for size in sizes],
        "Confidence": [
            f"{confidence[labels == cluster].mean():.2f}" if size else "-"
            for cluster, size in enumerate(sizes)
        ],
    }
    if result.sizes.get("rank"):
        each = zip(result["marker"].values, result["marker_effect"].values, sizes, strict=False)
        columns["Set apart by (standard deviations)"] = [
            _named(names, effects, "+.1f") for names, effects, _ in each
        ]
    return columns


def _components(result: xr.Dataset) -> dict[str, list[str]]:
    loadings, names = result["loading"].values.T, result["feature"].values
    shown = slice(min(len(loadings) or _MOST_NAMES, _MOST_ROWS))
    shares = result["variance_share"].values[shown]
    columns = {
        "Component": [str(rank + 1) for rank in range(len(shares))],
        "Eigenvalue": [f"{value:.4g}" for value in result["eigenvalue"].values[shown]],
        "Variance": [f"{share:.1%}" for share in shares],
        "So far": [f"{share:.1%}" for share in shares.cumsum()],
    }
    if len(loadings):
        orders = [(own, (-abs(own)).argsort()[:_MOST_NAMES]) for own in loadings[shown]]
        columns["Largest loadings"] = [_named(names[top], own[top], "+.2f") for own, top in orders]
    return columns


def _named(names: Any, values: Any, form: str) -> str:
    pairs = zip(names[:_MOST_NAMES], values, strict=False)
    return ", ".join(f"{_plain(name)} ({value:{form}})" for name, value in pairs)


def _plain(name: Any) -> str:
    """A file's text must not break a line of the table, or steer the terminal."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."


def _laid_out(columns: dict[str, list[str]], rows: int) -> str:
    aligned = []
    for index, (title, cells) in enumerate(columns.items()):
        is_text = index == len(columns) - 1 and "(" in cells[0]
        width = 0 if is_text else max(map(len, [title, *cells]))
        aligned.append([cell.rjust(width) for cell in (title, *cells)])
    lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
    return "\n".join(lines + [f"and {rows - _MOST_ROWS:,} more"] * (rows > _MOST_ROWS))
