"""The main job, on MNIST and Fashion-MNIST."""

import json

import pytest

pytestmark = pytest.mark.full


@pytest.fixture
def cluster(measured_command, real_data):
    def run(name, options):
        images = real_data(f"{name}/train-images-idx3-ubyte.gz")
        labels = real_data(f"{name}/train-labels-idx1-ubyte.gz")
        done = measured_command("cluster", images, "--labels", labels, "--json", *options.split())
        return json.loads(done.stdout) | {"peak": done.peak}

    return run


def test_a_kernel_of_three_times_the_budget_is_clustered_within_it(cluster):
    small = cluster("fashion-mnist", "-k 10 --limit 24000 --kernel rbf --memory 750MB")
    assert small["form"] != "resident"
    assert small["peak"] < 750e6
    whole = cluster("fashion-mnist", "-k 10 --limit 24000 --kernel rbf --form resident")
    assert small["nmi"] == pytest.approx(whole["nmi"], abs=0.01)


def test_the_default_kernel_finds_the_digits(cluster):
    result = cluster("mnist", "-k 10 --limit 20000 --memory 1GB")
    assert result["nmi"] >= 0.70
    assert result["peak"] < 1e9


def test_trousers_and_pullovers(cluster):
    two = "--classes 1,2 -k 2"
    assert cluster("fashion-mnist", two)["error"] < 0.03
    whole = cluster("fashion-mnist", f"{two} --kernel linear")
    punctured = cluster("fashion-mnist", f"{two} --kernel linear --keep-kernel 0.1 --keep-data 0.5")
    assert punctured["error"] == pytest.approx(whole["error"], abs=0.01)
