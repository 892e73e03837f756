"""The dial's claims against the true overlap: python -m benchmarks.accuracy_table [FEATURES]."""

import os
import sys
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_blobs, make_circles, make_moons

import rmtdist as rd
from rmtdist.experiments.approximation import overlap

N = 10_000


def data_sets():
    for name in ("mnist", "fashion-mnist"):
        path = Path(os.environ["RMTDIST_DATA"], name, "train-images-idx3-ubyte.gz")
        yield name, rd.open_samples(path, limit=N).to_numpy(), 10
    for store in sys.argv[1:]:
        yield "deep features", rd.open_samples(store).to_numpy(), 10
    mixture = rd.data.gaussian_mixture
    yield "weak mixture", mixture(N, 1024, strength=1).to_numpy(), 2
    yield "five weak classes", mixture(N, 512, strength=4, n_classes=5).to_numpy(), 5
    shares = [0.9, 0.09, 0.01]
    yield "unbalanced", mixture(N, 256, strength=25, n_classes=3, proportions=shares).to_numpy(), 3
    yield "no gap", mixture(N, 128, strength=4).to_numpy(), 4
    yield "moons", make_moons(N, noise=0.06, random_state=0)[0], 2
    yield "circles", make_circles(N, noise=0.05, factor=0.5, random_state=0)[0], 4
    yield "unbalanced blobs", make_blobs([9000, 900, 80, 20], 3, random_state=0)[0], 4


def runs():
    for (name, rows, k), width in product(data_sets(), (1 / 3, 1, 3, 10)):
        gamma = width / (2 * rows.var(axis=0).sum())
        options = {"gamma": gamma, "normalize": "degree" if width == 3 else "center"}
        exact = rd.cluster(rows, k, **options).eigenvector.values
        for seed, target in enumerate((0.9, 0.98)):
            result = rd.cluster(rows, k, accuracy=target, seed=seed, **options)
            true, share = overlap(result.eigenvector.values, exact), result.evaluated_share.item()
            print(
                name, width, target, true, result.estimated_accuracy.item(), share, file=sys.stderr
            )
            yield {"data": name, "met": true >= target - 0.01, "true": true, "share": share}


def main():
    table = pd.DataFrame(runs())
    print("| Data | Target met | Lowest overlap | Under 10% of entries | Went exact |")
    print("|---|---|---|---|---|")
    for name, own in [*table.groupby("data", sort=False), ("**all**", table)]:
        cheap, exact = (own.share < 0.1).sum(), (own.share == 1).sum()
        print(
            f"| {name} | {own.met.sum()} of {len(own)} | {own.true.min():.3f} | {cheap} | {exact} |"
        )


if __name__ == "__main__":
    main()
