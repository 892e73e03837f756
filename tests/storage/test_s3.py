import subprocess
import sys
import time
from contextlib import suppress

import fsspec
import numpy as np
import pytest
import xarray as xr
from moto import settings

import rmtdist as rd
from rmtdist.sweeps import run_workflow, sweep_status

pytestmark = pytest.mark.full

CELL = """
import os, time
def cell(rng, a):
    if "SLOW" in os.environ:
        time.sleep(0.3 if a < 6 else 600)
    return {"u": rng.random()}
"""


def test_a_second_writer_is_refused_and_a_killed_sweep_resumes(s3, tmp_path, monkeypatch):
    store, file = f"{s3}/s.zarr", tmp_path / "w.toml"
    (tmp_path / "c.py").write_text(CELL)
    file.write_text(
        f'cell = "c.py:cell"\nstore = "{store}"\nformats = []\ngrid.a = {list(range(12))}'
    )
    with monkeypatch.context() as patch:
        patch.setenv("SLOW", "1")
        patch.setenv("DASK_RMTDIST__LEASE_SECONDS", "4")
        first = subprocess.Popen([sys.executable, "-m", "rmtdist", "run", file])
    try:
        done = 0
        while not done:
            assert first.poll() is None
            time.sleep(0.3)
            with suppress(rd.InputError):
                done = sweep_status(store).done
        with pytest.raises(rd.InputError, match="Another run is writing"):
            run_workflow(file)
        assert sweep_status(store).running
    finally:
        first.kill()
        first.wait()
    kept = sweep_status(store).done
    resumed = run_workflow(file)
    assert 0 < resumed.computed == 12 - kept < 12
    local = run_workflow(file, overrides={"store": str(tmp_path / "local.zarr")})
    xr.testing.assert_equal(rd.open_results(store), local.result)
    assert not sweep_status(store).running


@pytest.mark.parametrize("where", ["threads", "2"])
def test_spectrum_reads_from_a_bucket_and_writes_to_it(s3, command, where):
    X = np.random.default_rng(0).standard_normal((30_000, 80))
    with fsspec.open(f"{s3}/x.npy", "wb") as file:
        np.save(file, X)
    done = command("spectrum", f"{s3}/x.npy", "--out", f"{s3}/r.zarr", "--scheduler", where)
    assert done.exit_code == 0, done.output
    expected = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    np.testing.assert_allclose(rd.open_results(f"{s3}/r.zarr").eigenvalue, expected, rtol=1e-5)


def test_a_missing_bucket_and_refused_credentials_are_named(s3, command, monkeypatch):
    for words in (["spectrum", "s3://absent/x.npy"], ["status", "s3://absent/s.zarr"]):
        done = command(*words)
        assert done.exit_code == 2
        assert "there is no bucket 'absent'" in done.output
    done = command("spectrum", "s3://key:hunter/2@absent/x.npy")
    assert "holds a password" in done.output
    assert "hunter" not in done.output
    monkeypatch.setattr(settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)  # moto now checks keys
    with pytest.raises(rd.InputError, match=r"access was refused\. Check the credentials"):
        rd.open_results(f"{s3}/r.zarr")


def test_a_signed_url_is_read_and_never_shown(s3):
    X, system = np.random.default_rng(0).standard_normal((9000, 3)), fsspec.filesystem("s3")
    with system.open(f"{s3}/x.npy", "wb") as file:
        np.save(file, X)
    url = system.sign(f"{s3}/x.npy")
    assert url.startswith("http://127.0.0.1:")
    samples = rd.open_samples(url)
    np.testing.assert_array_equal(samples, X)
    assert samples.attrs["source"] == url.partition("?")[0] != url
    with pytest.raises(rd.InputError, match=r"/y\.npy does not exist"):
        rd.open_samples(system.sign(f"{s3}/y.npy"))
