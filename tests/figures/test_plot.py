import subprocess
import sys

import matplotlib
import numpy as np
import pytest
import xarray as xr
from matplotlib.image import imread

from rmtdist.errors import ComputationError, InputError
from rmtdist.figures import check_figure_path, plot
from rmtdist.methods.histogram import histogram
from rmtdist.methods.spectrum import spectrum
from rmtdist.results import describe, save_results

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def three_spikes():
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((400, 3)) * [3, 0.2, 0.17]
    return spectrum(rng.standard_normal((400, 100)) + factors @ rng.choice([-1, 1], (3, 100)))


def clusters(k, n=300, components=None):
    rng = np.random.default_rng(0)
    components = k - 1 if components is None else components
    label = np.arange(n) % k
    embedding = rng.standard_normal((k, components))[label] + rng.normal(0, 0.1, (n, components))
    variables = {
        "label": ("sample", label),
        "embedding": (("sample", "component"), embedding),
        "eigenvalue": ("component", np.linspace(1, 0.9, components)),
        "next_eigenvalue": 0.5,
    }
    return xr.Dataset(variables, attrs=describe("cluster", {}) | {"summary": "Some clusters."})


def drawn(result):
    figure = plot(result)
    figure.draw_without_rendering()
    return figure


def lines(axes):
    return {line.get_label(): line for line in axes.lines}


def test_a_spectrum_shows_its_bars_law_edge_and_spikes(three_spikes):
    figure = drawn(three_spikes)
    density, ranks = figure.axes
    values = three_spikes.scaled_eigenvalue.values
    assert figure.get_suptitle() == "Scaled spectrum"
    np.testing.assert_allclose([bar.get_height() for bar in density.patches], three_spikes.density)
    np.testing.assert_allclose(
        lines(density)["Noise law"].get_ydata(), three_spikes.predicted_curve
    )
    assert lines(density)["Noise edge"].get_xdata()[0] == three_spikes.noise_edge
    np.testing.assert_allclose(lines(density)["Spikes"].get_xdata(), values[1:3])
    assert "1 off the scale" in density.texts[0].get_text()
    np.testing.assert_allclose(lines(ranks)["Spikes (3)"].get_ydata(), values[:3])


@pytest.mark.parametrize("shape", [(2, 1), (3, 50), (50, 2), (60, 60)])
def test_small_and_square_spectra_draw(shape):
    result = spectrum(np.random.default_rng(0).standard_normal(shape))
    assert drawn(result).axes[0].get_ylim()[1] >= result.density.max()


@pytest.mark.parametrize("complete", [True, False])
@pytest.mark.parametrize("values", [np.r_[500, np.linspace(1, -2, 99)], np.zeros(5), np.ones(1)])
def test_kernel_spectra_need_no_law_and_show_negative_values(values, complete):
    result = histogram(values if complete else np.empty(0))
    result = result.assign(eigenvalue=("component", values), noise_edge=np.nan)
    figure = drawn(result.assign_attrs(kind="spectrum", complete=complete))
    assert len(figure.axes) == 1 + complete
    low, high = figure.axes[-1].get_ylim()
    assert low <= values.min() <= values.max() <= high


def test_two_clusters_are_a_histogram():
    axes = drawn(clusters(2)).axes[0]
    counts = [bars.get_data().values - bars.get_data().baseline for bars in axes.patches]
    assert np.sum(counts, axis=1).tolist() == [150, 150]


@pytest.mark.parametrize(("k", "panels"), [(1, 1), (3, 2), (30, 3), (100, 3)])
def test_any_number_of_clusters_shows_the_next_eigenvalue(k, panels):
    figure = drawn(clusters(k))
    assert len(figure.axes) == panels
    assert lines(figure.axes[-1])["Next"].get_xydata().tolist() == [[k, 0.5]]


def test_many_samples_are_thinned_but_a_small_cluster_is_kept():
    result = clusters(2, n=1_000_000, components=2)
    result.label[:7], result.embedding[:7] = 2, 50
    figure = plot(result)
    points = figure.axes[0].collections[0].get_offsets()
    assert len(points) < 25_000
    assert (points[:, 0] == 50).sum() == 7
    assert "of the 1,000,000 samples are drawn" in figure.get_supxlabel()


def test_known_classes_are_matched_and_users_text_stays_text(tmp_path):
    hard = r"$\nonsense_^$"
    result = clusters(3).assign(nmi=1.0).assign_attrs(source=f"{hard}.csv", summary=hard)
    result = result.assign_coords(truth=("sample", np.array(["z", hard, "_a"])[result.label]))
    axes = plot(result, tmp_path / "figure.png").axes[-1]
    assert [tick.get_text() for tick in axes.get_yticklabels()] == ["z", hard, "_a"]
    np.testing.assert_array_equal(axes.images[0].get_array(), np.eye(3))


@pytest.mark.parametrize(
    ("suffix", "start"), [("PNG", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_a_stored_result_is_drawn_to_a_file(three_spikes, tmp_path, suffix, start):
    settings = dict(matplotlib.rcParams.copy())
    save_results(three_spikes, tmp_path / "out.zarr")
    plot(tmp_path / "out.zarr", tmp_path / f"figure.{suffix}")
    assert (tmp_path / f"figure.{suffix}").read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == 2
    assert dict(matplotlib.rcParams.copy()) == settings


def test_a_notebook_gets_an_image(three_spikes, tmp_path):
    (tmp_path / "cell.png").write_bytes(plot(three_spikes)._repr_png_())
    assert imread(tmp_path / "cell.png").std() > 0


def test_a_full_disk_keeps_the_earlier_figure(three_spikes, tmp_path, monkeypatch):
    def fill(_, path, **__):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "figure.png").write_bytes(b"earlier")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fill)
    with pytest.raises(ComputationError, match="disk is full"):
        plot(three_spikes, tmp_path / "figure.png")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_bad_paths_and_other_objects_are_refused(tmp_path):
    (tmp_path / "folder.png").mkdir()
    for name, message in [("a.docx", "End the"), ("no/a.png", "no folder"), ("folder.png", "is a")]:
        with pytest.raises(InputError, match=message):
            check_figure_path(tmp_path / name)
    with pytest.raises(InputError, match="not a result"):
        plot(np.ones(3))
    with pytest.raises(InputError, match="no figure for a features"):
        plot(xr.Dataset(attrs={"kind": "features"}))


def test_checking_a_path_does_not_load_matplotlib_and_drawing_does_not_load_pyplot():
    script = """
import sys, rmtdist.figures
assert "matplotlib" not in sys.modules
import rmtdist.figures.cluster, rmtdist.figures.spectrum
assert "matplotlib.pyplot" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
