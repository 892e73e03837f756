import itertools
import sys
import time

import fsspec
import numpy as np
import pytest
import xarray as xr

import rmtdist as rd
from rmtdist.redaction import identifying, without_secrets
from rmtdist.results import describe
from rmtdist.results.lease import Lease, leased
from rmtdist.storage import RemotePath, locate
from rmtdist.sweeps import sweep_status

MEMORY = fsspec.filesystem("memory")


def cell(rng, a):
    return {"u": rng.random() * (1j if a == 3 else 1)}


def result(value):
    return xr.Dataset({"x": ("i", [value] * 3)}, attrs=describe("spectrum", {"value": value}))


def everything():
    return {name: file.getvalue() for name, file in MEMORY.store.items()}


def test_a_sweep_is_extended(bucket):
    store = f"{bucket}/s.zarr"
    rd.sweep(cell, grid={"a": [1, 2]}, store=store)
    wider = {"grid": {"a": [1, 2, 3]}, "repeats": 2}
    xr.testing.assert_equal(rd.sweep(cell, **wider, store=store), rd.sweep(cell, **wider))
    status = sweep_status(store)
    assert (status.done, status.attrs["cost"]["cells"], status.running) == (6, 6, False)


def test_what_is_not_ours_is_never_replaced(bucket):
    MEMORY.pipe({f"{bucket}/mine.zarr/notes": b"x", f"{bucket}/mine.csv": b"x"})
    rd.save_results(result(1), f"{bucket}/r.zarr")
    MEMORY.pipe(f"{bucket}/r.zarr/x/notes", b"x")
    before = everything()
    for name, why in {"mine.zarr": "never", "mine.csv": "never", "r.zarr": "x/notes"}.items():
        with pytest.raises(rd.InputError, match=why):
            rd.save_results(result(2), f"{bucket}/{name}", overwrite=True)
    with pytest.raises(rd.InputError, match="already holds"):
        rd.save_results(result(2), f"{bucket}/r.zarr")
    with pytest.raises(rd.InputError, match="never written"):
        rd.sweep(cell, grid={"a": [1]}, store=f"{bucket}/mine.zarr")
    assert everything() == before


def test_a_save_may_stop_at_any_step(bucket, monkeypatch):
    class Stop(BaseException):
        pass

    seen = []
    for allowed in itertools.count():
        store, steps = f"{bucket}/{allowed}.zarr", itertools.count()
        rd.save_results(result(1), store)

        def dying(self, steps=steps, allowed=allowed):
            if next(steps) >= allowed:
                raise Stop

        with monkeypatch.context() as patch:
            patch.setattr(Lease, "check", dying)
            try:
                rd.save_results(result(2), store, overwrite=True)
                break
            except Stop:
                found = rd.open_results(store)
        seen.append(found.attrs["parameters"]["value"])
        xr.testing.assert_equal(found, result(seen[-1]))
        rd.save_results(result(3), store, overwrite=True)
        xr.testing.assert_equal(rd.open_results(store), result(3))
    assert seen == sorted(seen)
    assert set(seen) == {1, 2}


def test_a_lease_outlives_its_term_while_it_is_renewed(bucket, short_lease):
    with leased(locate(f"{bucket}/s")) as lease:
        time.sleep(1.5 * lease.term)
        with pytest.raises(rd.InputError, match="Another run"):
            rd.sweep(cell, grid={"a": [1]}, store=f"{bucket}/s")


@pytest.mark.parametrize("refusal", [FileExistsError(), OSError(22, "pre-conditions")])
@pytest.mark.parametrize("renewals", [0, 2])
def test_one_of_two_runs_gets_a_lapsed_lease(bucket, short_lease, monkeypatch, refusal, renewals):
    dead, fast, slow = (Lease(locate(f"{bucket}/s")) for _ in range(3))
    dead.take()
    put, overtaken = type(MEMORY).pipe_file, []

    def overtaking(self, path, value, mode="overwrite"):
        if not overtaken:
            overtaken.append(True)
            fast.take()
            for _ in range(renewals):
                fast.renew()
        if mode == "create" and self.exists(path):
            raise refusal
        put(self, path, value)

    monkeypatch.setattr(type(MEMORY), "pipe_file", overtaking)
    with pytest.raises(rd.InputError, match="Another run"):
        slow.take()
    with pytest.raises(rd.ComputationError, match="lost its lease"):
        dead.renew()
    fast.renew()


def test_a_writer_that_lost_its_lease_writes_nothing(bucket):
    store, then = f"{bucket}/s", {}

    def usurped(rng, a):
        (locate(bucket) / ".rmtdist-s/lease/99").create(b'{"term": 30, "time": 0}')
        then.update(locate(store).files())
        return {"u": a}

    with pytest.raises(rd.ComputationError, match="lost its lease"):
        rd.sweep(usurped, grid={"a": [1]}, store=store)
    assert locate(store).files() == then


def test_a_server_without_create_only_puts_is_refused(bucket, monkeypatch):
    monkeypatch.setattr(RemotePath, "create", lambda path, data: path.write_bytes(data) or True)
    with pytest.raises(rd.InputError, match="ignores create-only"):
        rd.sweep(cell, grid={"a": [1]}, store=f"{bucket}/s")


def test_a_workflow_from_a_bucket_to_a_bucket_keeps_no_secret(bucket, command, tmp_path):
    url = f"{bucket}/x.npy?sig=hunter2"
    with MEMORY.open(url, "wb") as file:
        np.save(file, np.random.default_rng(0).standard_normal((50, 4)))
    (tmp_path / "c.py").write_text(
        "import rmtdist as rd\ndef cell(rng, a, data):\n"
        "    if a == 2: raise OSError(data)\n"
        "    return {'n': len(rd.open_samples(data)), 'u': a}\n"
    )
    inputs = f'[inputs]\ndata = "{url}"\n'
    (tmp_path / "s.toml").write_text(
        f'cell = "c.py:cell"\nstore = "{bucket}/s.zarr"\ngrid.a = [1, 2]\n{inputs}'
    )
    (tmp_path / "m.toml").write_text(f'method = "spectrum"\nstore = "{bucket}/m.zarr"\n{inputs}')
    printed = command("run", "s.toml", "m.toml", "--set", f"inputs.data={url}").output
    assert "1 computed, 0 already stored, 1 failed" in printed
    printed += command("status", f"{bucket}/s.zarr").output
    assert f"Drew {bucket}/s.png" in command("plot", f"{bucket}/s.zarr").output
    printed += command("spectrum", url, "--json", "--out", f"{bucket}/r.zarr").output
    assert rd.open_results(f"{bucket}/r.zarr").attrs["source"] == f"{bucket}/x.npy"
    assert "Already stored" in command("run", "m.toml").output
    assert "hunter2" not in printed
    assert not any(b"hunter2" in content for content in everything().values())
    MEMORY.pipe(url, b"other")
    assert "The input data" in command("run", "s.toml").output


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("See https://me:p@ss@host/a.npy?sig=1&x=2.", "See https://host/a.npy."),
        ("'s3://KEY:ab/c+d@bucket/a'", "'s3://bucket/a'"),
        ("http://host:80/a@2.npy", "http://host:80/a@2.npy"),
    ],
)
def test_secrets_are_taken_out(text, shown):
    assert without_secrets(text) == shown


def test_a_new_signature_is_the_same_value_and_a_new_query_is_not():
    first, signed, other = (
        identifying(f"https://h/a?{query}") for query in ("id=1&sig=a", "id=1&sig=b", "id=2&sig=a")
    )
    assert first == signed != other


def test_a_missing_s3fs_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "s3fs", None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    with pytest.raises(rd.InputError, match=r"rmtdist\[s3\]"):
        rd.open_samples("s3://bucket/x.npy")


def test_cells_that_meet_an_outage_are_stored_by_the_next_run(bucket, short_lease, monkeypatch):
    calls = []

    def unreachable(*arguments, **options):
        raise ConnectionError("no route")

    def cut_off(rng, a):
        calls.append(a)
        monkeypatch.setattr(type(MEMORY), "pipe_file", unreachable)
        return {"u": a}

    options = {"grid": {"a": [7]}, "store": f"{bucket}/s"}
    with pytest.raises(rd.ComputationError, match=r"no route.*1 more kept"):
        rd.sweep(cut_off, **options)
    monkeypatch.undo()
    assert rd.sweep(cut_off, **options).u.item() == 7
    assert calls == [7]
