"""The command that turns images into samples."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from rmtdist.cli import options as o

_MOST_LISTED = 10


def features(
    images: Annotated[
        str,
        Argument(metavar="IMAGES", help="A folder, with a subfolder a class, or an IDX file."),
    ],
    out: Annotated[
        str, Option(metavar="STORE", help="The .zarr store to write or to resume.")
    ] = "features.zarr",
    model: Annotated[
        str | None, Option(metavar="NAME", help="Any timm model. [default: vgg16.tv_in1k]")
    ] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="Its weights, as .safetensors or .pth.")
    ] = None,
    size: Annotated[
        int | None, Option(metavar="PIXELS", help="What it sees. [default: as in training]")
    ] = None,
    labels: o.Labels = None,
    classes: o.Classes = None,
    limit: o.Limit = None,
    scheduler: o.Scheduler = "threads",
    as_json: o.Json = False,
) -> None:
    """Turn images into a network's features, for spectrum and cluster."""
    from rmtdist.data.features import DEFAULT_MODEL, extract_features
    from rmtdist.runtime.scheduler import using_scheduler

    selection: dict[str, Any] = {"labels": labels, "classes": classes, "limit": limit}
    with using_scheduler(scheduler):
        done = extract_features(
            images, out, model=model or DEFAULT_MODEL, weights=weights, size=size, **selection
        )
    if as_json:
        print(json.dumps(asdict(done), default=str))
        return
    print(
        f"{done.store} holds {done.n_features:,} features of {done.model} for each of "
        f"{done.n_samples:,} images, {'with' if done.labelled else 'without'} labels."
    )
    if done.resumed:
        print(f"Images done in an earlier run: {done.resumed:,}.")
    if done.other_files:
        print(f"Files passed over, since they are not named as images: {done.other_files:,}.")
    if done.unreadable:
        print(f"Unreadable images left out: {len(done.unreadable):,}.", file=sys.stderr)
        for name, reason in list(done.unreadable.items())[:_MOST_LISTED]:
            print(f"  {name!r}: {reason}", file=sys.stderr)
        if len(done.unreadable) > _MOST_LISTED:
            print("  Run again with --json for all of them.", file=sys.stderr)
