import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# The hub's HTTP client overflows on a timeout of more than 24 days, which some mirrors ask for.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT", 0)) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"

DEBIAN_DATA = Path("/usr/share/datasets")


@pytest.fixture(scope="session")
def real_data():
    """Find public data by its path under RMTDIST_DATA, or skip the test (in CI, fail it)."""

    def find(name):
        for root in (os.environ.get("RMTDIST_DATA"), DEBIAN_DATA):
            if root and (Path(root) / name).exists():
                return Path(root) / name
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        return give_up(f"{name} is not under RMTDIST_DATA")

    return find


@pytest.fixture(scope="session")
def _cluster_of_two():
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster


@pytest.fixture
def workers(_cluster_of_two):
    """A client of two worker processes, current for the length of the test."""
    from distributed import Client

    with Client(_cluster_of_two) as client:
        yield client


@pytest.fixture(params=["threads", "workers"])
def scheduler(request):
    if request.param == "workers":
        request.getfixturevalue("workers")
    return request.param
