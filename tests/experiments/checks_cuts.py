"""What the workflows that part voices and find flowers must show."""

from tests.experiments.agreement import check


@check
def separation(result):
    gain = result.gain.mean(["level", "repeat"]).to_series()
    assert gain.idxmax() == "ideal"
    assert gain["ideal"] > 10
    assert gain["segmentation"] > 4.5
    assert gain["trained"] > 2.5


@check
def cosegmentation(result):
    overlap = result.overlap.mean(["flower", "pictures", "repeat"]).to_series()
    assert overlap[["eigenvector", "graph cut"]].min() > overlap["k-means"] + 0.1
    assert overlap["k-means"] > overlap["everything"]
