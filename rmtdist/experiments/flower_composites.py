"""Pictures whose masks are known: the middle of one photograph, pasted on a corner of another."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rmtdist.errors import InputError

_PHOTOGRAPHS_IN_BLOOM = 24
_LEVELS = 4  # of each channel
_RARE_SHARE = 0.01


class Photograph(NamedTuple):
    name: str
    middle: np.ndarray
    corners: list[np.ndarray]


class Composites(NamedTuple):
    images: np.ndarray
    """(picture, row, column, RGB), from 0 to 1."""
    masks: np.ndarray
    sources: list[tuple[str, str]]
    """The files of each picture's flower and of its background."""


def composites(
    rng: np.random.Generator, folder: str, flower: str, count: int, side: int
) -> Composites:
    """``count`` pictures of one kind of flower, each in a wavy outline, on those of other kinds."""
    kinds = _photographs(folder, side)
    others = [each for kind, own in kinds.items() if kind != flower for each in own]
    if min(len(kinds.get(flower, [])), len(others), _PHOTOGRAPHS_IN_BLOOM) < count:
        raise InputError(
            f"{count} pictures need that many JPEG files in {folder}/{flower}, and in the folders "
            f"beside it. At most {_PHOTOGRAPHS_IN_BLOOM} can be made."
        )
    flowers = _in_bloom(kinds[flower])
    rows, columns = np.indices((side, side)) - side / 2
    images, masks, sources = [], [], []
    for i, j in zip(
        rng.permutation(len(flowers))[:count], rng.permutation(len(others)), strict=False
    ):
        angles = rng.integers(3, 8) * np.arctan2(rows, columns) + rng.uniform(0, 2 * np.pi)
        outline = side * rng.uniform(0.28, 0.36) * (1 + 0.1 * np.sin(angles))
        shift = rng.integers(-side // 10, side // 10, 2, endpoint=True)
        mask = np.roll(np.hypot(rows, columns) < outline, shift, (0, 1))
        middle = np.roll(flowers[i].middle, shift, (0, 1))
        images.append(np.where(mask[..., None], middle, others[j].corners[rng.integers(4)]))
        masks.append(mask)
        sources.append((flowers[i].name, others[j].name))
    return Composites(np.array(images) / 255, np.array(masks), sources)


def _in_bloom(photographs: list[Photograph]) -> list[Photograph]:
    """Those whose middles have the colours that middles of their kind have more of than corners.

    Many photographs show no flower in the middle, and their masks would mark nothing in common.
    """
    middles = np.array([_colours(each.middle) for each in photographs])
    corners = np.mean([_colours(np.array(each.corners)) for each in photographs], axis=0)
    usual = middles.mean(axis=0)
    scores = middles @ ((usual - corners) / (usual + corners + _RARE_SHARE))
    return [photographs[i] for i in np.argsort(-scores, kind="stable")[:_PHOTOGRAPHS_IN_BLOOM]]


def _colours(pixels: np.ndarray) -> np.ndarray:
    """The share of the pixels in each cell of a coarse cube of colours."""
    cells = pixels.reshape(-1, 3) // (256 // _LEVELS) @ _LEVELS ** np.arange(3)
    return np.bincount(cells, minlength=_LEVELS**3) / len(cells)


@lru_cache(maxsize=1)
def _photographs(folder: str, side: int) -> dict[str, list[Photograph]]:
    from PIL import Image

    kinds: dict[str, list[Photograph]] = {}
    for path in sorted(Path(folder).glob("*/*.jpg")):
        with Image.open(path) as file:
            file.draft("RGB", (2 * side, 2 * side))
            image = file.convert("RGB")
        length = min(image.size) // 2
        right, bottom = image.width - length, image.height - length
        starts = [(right // 2, bottom // 2), (0, 0), (right, 0), (0, bottom), (right, bottom)]
        middle, *corners = (
            np.asarray(
                image.resize((side, side), Image.Resampling.BOX, (x, y, x + length, y + length))
            )
            for x, y in starts
        )
        photograph = Photograph(f"{path.parent.name}/{path.name}", middle, corners)
        kinds.setdefault(path.parent.name, []).append(photograph)
    return kinds
