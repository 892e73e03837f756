import numpy as np
import pytest
import xarray as xr
from matplotlib.collections import QuadMesh
from matplotlib.contour import ContourSet
from matplotlib.text import Text

import rmtdist as rd
from rmtdist.errors import InputError

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore::rmtdist.sweeps.FailedCellsWarning"),
]

GRID = {"a": [1, 2, 4, 8], "b": [0.5, 1.0, 2.0], "model": ["plain", "_$odd^{$"]}


def cell(rng, a, b, model):
    if (a, b, model) == (2, 1, "plain"):
        raise ValueError("one point fails")
    level, fine = a * np.arange(1.0, 4 + a), a * np.linspace(1, 3 + a, 30)
    return {
        "y": a * b + rng.standard_normal(),
        "predicted_y": a * b,
        "gap": np.log(a * b / 3),
        "note": "text",
        "level": level,
        "density": b / level,
        "predicted_density": 2 * b / level,
        "curve": xr.DataArray(b / fine, dims="point", coords={"at": ("point", fine)}),
    }


@pytest.fixture(scope="module")
def result():
    with pytest.warns(UserWarning, match="3 of 72 cells failed"):
        return rd.sweep(cell, grid=GRID, repeats=3)


def draw(result, **spec):
    figure = rd.plot(result.assign_attrs(figures=[spec]))
    figure.draw_without_rendering()
    return figure


def words(figure):
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


@pytest.mark.parametrize("errors", ["sem", "sd"])
def test_lines_show_means_errors_and_the_prediction(result, errors):
    figure = draw(result, x="a", y="y", color="b", errors=errors, log="x")
    assert [axes.get_title("left") for axes in figure.axes] == GRID["model"]
    axes, samples = figure.axes[0], result.y.sel(model="plain", b=1).values
    points, _, (bars,) = axes.containers[1]
    np.testing.assert_allclose(points.get_ydata().astype(float), samples.mean(1))
    assert np.isnan(samples[1]).all()
    half = [np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments() if len(bar)]
    spread = samples[[0, 2, 3]].std(1, ddof=1)
    np.testing.assert_allclose(half, spread / np.sqrt(3) if errors == "sem" else spread)
    curve = axes.lines[2]
    np.testing.assert_array_equal(curve.get_ydata(), [1, np.nan, 4, 8])
    assert (curve.get_color(), axes.get_xscale()) == (points.get_color(), "log")
    assert "3 failed of 72 cells" in words(figure)


def test_x_values_place_the_points_and_any_word_may_name_an_axis():
    def cell(rng, tolerance, array, method, drop):
        return {"cost": array / tolerance + rng.random(), "y": tolerance}

    grid = {"tolerance": [0.1, 0.5], "array": [1, 3], "method": ["lu", "qr"], "drop": [True]}
    result = rd.sweep(cell, grid=grid, repeats=2)
    spec = {"x": "tolerance", "y": "y", "color": "array", "select": {"method": "qr"}}
    (axes,) = draw(result, **spec, x_values="cost").axes
    costs = result.cost.sel({"method": "qr", "drop": True, "array": 3}).mean("repeat")
    np.testing.assert_allclose(axes.containers[1][0].get_xydata(), np.c_[costs, [0.1, 0.5]])
    assert axes.get_xlabel() == "cost"


def test_values_of_cells_that_are_not_done_are_left_out(result):
    partial = result.copy(deep=True)
    partial.status[..., 0], partial.y[..., 0] = 0, 1e9
    figure = draw(partial, x="a", y="y", select={"b": 2, "model": "plain"})
    expected = result.y.sel(b=2, model="plain", repeat=[1, 2]).mean("repeat")
    np.testing.assert_allclose(figure.axes[0].containers[0][0].get_ydata().astype(float), expected)
    assert "4 missing" in words(figure)


def test_a_map_has_its_contour_where_the_variable_crosses(result):
    select = {"model": GRID["model"][1]}
    figure = draw(
        result, kind="map", x="a", y="b", color="y", contour="gap", log=["x", "y"], select=select
    )
    axes = figure.axes[0]
    (mesh,), (contour,) = axes.findobj(QuadMesh), axes.findobj(ContourSet)
    np.testing.assert_allclose(mesh.get_array(), result.y.sel(select).mean("repeat").T)
    np.testing.assert_allclose(axes.get_xlim(), [2**-0.5, 8 * 2**0.5])
    to_data = contour.get_transform() - axes.transData
    a, b = to_data.transform(contour.get_paths()[0].vertices).T
    np.testing.assert_allclose(a * b, 3)


def test_each_histogram_has_its_own_levels(result):
    select = {"b": 2, "model": "plain"}
    spec = {"kind": "histogram", "y": "density", "x": "level", "select": select}
    for axes, a in zip(draw(result, **spec, marks="predicted_y").axes, GRID["a"], strict=True):
        heights, edges, _ = axes.patches[0].get_data()
        level = a * np.arange(1.0, 4 + a)
        np.testing.assert_allclose((edges[1:] + edges[:-1]) / 2, level)
        np.testing.assert_allclose(heights, 2 / level)
        np.testing.assert_allclose(axes.lines[0].get_xydata().T, [level, 4 / level])
        assert axes.lines[1].get_xdata()[0] == 2 * a
    finer = draw(result, **spec, curve="curve", curve_x="at").axes[0].lines[0]
    np.testing.assert_allclose(finer.get_xdata(), np.linspace(1, 4, 30))


SPECS = [
    {"x": "model", "y": ["y", "gap"], "color": "b", "select": {"a": 1}, "log": "y"},
    {"kind": "map", "x": "a", "y": "model", "color": "y", "contour": "gap", "log": "color"},
    {"kind": "histogram", "y": "density", "select": {"a": 1, "b": 1}, "log": "y"},
]


@pytest.mark.parametrize("spec", SPECS)
def test_the_users_words_stay_text(result, spec):
    odd = r"_cost in $\frac{ and $"
    labels = dict.fromkeys(["a", "b", "y", "gap", "density"], odd)
    figure = draw(result, **spec, title=odd, caption=odd, labels=labels)
    found = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert len(found) >= 4
    assert not any(text.get_parse_math() for text in found)


@pytest.mark.parametrize("spec", SPECS)
def test_a_sweep_whose_every_cell_failed_is_still_drawn(spec):
    failed = rd.sweep(lambda rng, a, b, model: 1 / 0, grid=GRID)
    assert "No finished cell has returned" in words(draw(failed, **spec))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"x": "a", "y": "gaps"}, "no variable 'gaps'. Did you mean 'gap'"),
        ({"x": "modle", "y": "y"}, "no axis 'modle'. Did you mean 'model'"),
        ({"x": "a", "y": "note"}, "real numbers"),
        ({"x": "a", "y": "y", "select": {"b": 7}}, "no b = 7"),
        ({"kind": "histogram", "y": "y"}, "needs an array"),
        ({"kind": "histogram", "y": "density", "x": "curve"}, "differ in length"),
    ],
)
def test_what_cannot_be_drawn_is_explained(result, spec, message):
    with pytest.raises(InputError, match=message):
        draw(result.sel(a=[1, 4]), **spec)


def test_a_sweep_with_no_figure_gets_lines_of_its_outputs(result):
    figure = draw(result, x="a", y="y")
    assert figure.axes[0].get_xscale() == "linear"
    figure = rd.plot(result)
    assert [axes.get_ylabel() for axes in figure.axes] == ["y", "", "gap", ""]
    assert (figure.axes[-1].get_xlabel(), figure.axes[0].get_xscale()) == ("a", "log")


@pytest.mark.parametrize(
    ("output", "x"), [(1.5, "repeat"), ([1, 2, 3], "y_dim_0"), ("a", "repeat")]
)
def test_a_sweep_with_no_grid_has_a_default_too(output, x):
    figure = rd.plot(rd.sweep(lambda rng: {"y": output}, grid={}, repeats=4))
    figure.draw_without_rendering()
    assert figure.axes[0].get_xlabel() == x


def test_figures_are_chosen_by_name(result):
    figures = [{"name": name, "x": "a", "y": name} for name in ("y", "gap")]
    named = result.sel(b=2, model="plain").assign_attrs(figures=figures)
    assert rd.plot(named).axes[0].get_ylabel() == "y"
    assert rd.plot(named, figure="gap").axes[0].get_ylabel() == "gap"
    with pytest.raises(InputError, match="Did you mean 'gap'"):
        rd.plot(named, figure="gaps")
