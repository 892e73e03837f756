"""Every file in workflows/, at its quick size, against its theory.

A new workflow joins with one ``@check`` function, named as its file, in a ``checks_*.py`` here.
"""

import tomllib
from importlib import import_module
from pathlib import Path

import pytest

from rmtdist import InputError
from rmtdist.sweeps import DONE, run_workflow
from tests.experiments.agreement import CHECKS

WORKFLOWS = Path(__file__).parents[2] / "workflows"

for _path in Path(__file__).parent.glob("checks_*.py"):
    import_module(f"tests.experiments.{_path.stem}")


@pytest.mark.full
@pytest.mark.parametrize("path", sorted(WORKFLOWS.glob("*.toml")), ids=lambda path: path.stem)
def test_simulation_meets_theory(path, tmp_path, monkeypatch, real_data):
    if path.stem == "deep_features":
        pytest.importorskip("timm")
    for entry in tomllib.loads(path.read_text("utf-8")).get("inputs", {}).values():
        name = entry["path"].removeprefix("$RMTDIST_DATA/")
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).symlink_to(real_data(name))
    monkeypatch.setenv("RMTDIST_DATA", str(tmp_path))
    run = run_workflow(path, quick=True, overrides={"store": str(tmp_path / "result.zarr")})
    assert (run.result.status == DONE).all()
    assert run.figures
    assert all(Path(figure).stat().st_size for figure in run.figures)
    CHECKS[path.stem](run.result)


def test_every_workflow_has_a_check_and_a_place_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in WORKFLOWS.parent.glob("docs/*.md"))
    names = {path.stem for path in WORKFLOWS.glob("*.toml")}
    assert names == set(CHECKS)
    assert [name for name in names if f"rmtdist run workflows/{name}.toml" not in manual] == []


@pytest.mark.parametrize(
    ("name", "advice"), [("fashion_mnist", "dataset-fashion-mnist"), ("mnist_spectrum", "Download")]
)
def test_missing_data_says_how_to_get_it(name, advice, tmp_path, monkeypatch):
    monkeypatch.setenv("RMTDIST_DATA", str(tmp_path))
    with pytest.raises(InputError, match=advice):
        run_workflow(WORKFLOWS / f"{name}.toml", overrides={"store": str(tmp_path / "out.zarr")})
