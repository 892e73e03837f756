"""Images in, a store of deep features out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rmtdist.data.images import Content, open_images
from rmtdist.errors import ComputationError, InputError
from rmtdist.results.feature_store import feature_folder, open_feature_store
from rmtdist.runtime.progress import stage
from rmtdist.runtime.streaming import Feed

if TYPE_CHECKING:
    from rmtdist.data.image_network import Network

DEFAULT_MODEL = "vgg16.tv_in1k"
_BATCHES_AHEAD = 4  # for each thread: results wait in memory for the batches before them


@dataclass(frozen=True)
class Extraction:
    """What `extract_features` did. ``unreadable`` gives the reason for each id left out."""

    store: Path
    model: str
    n_samples: int
    n_features: int
    labelled: bool
    resumed: int
    unreadable: dict[str, str]
    other_files: int


def extract_features(
    images: str | os.PathLike[str],
    store: str | os.PathLike[str],
    *,
    model: str = DEFAULT_MODEL,
    weights: str | os.PathLike[str] | None = None,
    size: int | None = None,
    labels: Any = None,
    classes: Any = None,
    limit: int | None = None,
) -> Extraction:
    """Write a network's last hidden layer for each image to ``store``, or resume doing so.

    Parameters
    ----------
    images
        A folder, whose subfolders are the classes, or an IDX file.
    model, weights
        A timm model's name, and a file of weights to use in place of the published ones.
    size
        The side in pixels of what the network sees. By default, that of its training.
    labels, classes, limit
        As for `open_samples`.
    """
    path = feature_folder(store)
    source = open_images(images, labels=labels, classes=classes, limit=limit)
    from rmtdist.data.image_network import Network, keeping_torch_threads

    network = Network(model, weights=weights, size=size)
    opened = open_feature_store(
        path,
        coordinates=source.coordinates,
        width=network.width,
        parameters={"images": images, "model": model, "weights": weights, "size": network.size},
        fingerprints={"images or labels": source.fingerprint, "model or size": network.fingerprint},
    )
    with opened as writer, keeping_torch_threads():
        resumed = writer.done
        if resumed < len(source):
            with stage("Computing features", len(source) - resumed) as advance:
                for rows, unreadable in _in_order(network, source.contents(resumed)):
                    writer.append(rows, unreadable)
                    advance(len(rows) + len(unreadable))
        count = len(source) - len(writer.unreadable)
        if not count:
            name, reason = next(iter(writer.unreadable.items()))
            raise InputError(
                f"None of the images in {images} can be read ({name}: {reason}). Convert them to "
                f"JPEG or PNG, and delete {path}."
            )
        writer.finish()
    labelled = "truth" in source.coordinates
    found = resumed, writer.unreadable, source.other_files
    return Extraction(path, network.name, count, network.width, labelled, *found)


def _in_order(network: Network, contents: Iterator[Content]) -> Iterator[Any]:
    """The network's answer for each batch. Images are read here, so workers need no shared disk."""
    answers: dict[int, Any] = {}
    sent = given = 0
    with Feed(partial(_answer, network)) as feed:
        while True:
            running = feed.threads * (2 if feed.remote else 1)  # a spare hides the transfer
            while len(feed) < running and sent - given < _BATCHES_AHEAD * feed.threads:
                if not (batch := list(islice(contents, network.batch))):
                    break
                feed.submit((sent, batch), among=feed.threads)
                sent += 1
            if given in answers:
                yield answers.pop(given)
                given += 1
            elif given == sent:
                return
            elif arrival := feed.take(timeout=1):
                if arrival.lost:
                    raise ComputationError(
                        "One batch of images killed every worker that ran it, most likely by "
                        "exceeding its memory limit. Give the workers more, and run again."
                    )
                answers[arrival.argument[0]] = arrival.result


def _answer(network: Network, numbered: tuple[int, list[Content]]) -> Any:
    return network(numbered[1])
