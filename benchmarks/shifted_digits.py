"""Write shifted MNIST digits and their labels: python -m benchmarks.shifted_digits ROWS FILE.npy"""

import os
import sys
from itertools import product
from pathlib import Path

import numpy as np

import rmtdist as rd


def main(rows, path):
    folder = Path(os.environ["RMTDIST_DATA"], "mnist")
    table = rd.open_samples(
        folder / "train-images-idx3-ubyte.gz", labels=folder / "train-labels-idx1-ubyte.gz"
    )
    images = table.to_numpy().reshape(-1, 28, 28)
    shifts = sorted(product(range(-3, 4), repeat=2), key=np.linalg.norm)
    out = np.lib.format.open_memmap(path, "w+", np.float32, (rows, 784))
    for start, shift in zip(range(0, rows, len(images)), shifts, strict=False):
        part = out[start : start + len(images)]
        part[:] = np.roll(images[: len(part)], shift, (1, 2)).reshape(-1, 784)
    np.save(path.with_suffix(".labels.npy"), np.resize(table.truth.values, rows))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
