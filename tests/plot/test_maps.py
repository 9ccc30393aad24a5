"""`plot.maps`, and the maps of the overview and the report."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import InputError, plot, stats
from pcakit._model import scorer_of
from pcakit._report.panels import panels_of
from pcakit._report.study import Study
from pcakit.plot import _pixel_maps
from tests.helpers import command
from tests.samples.grids import bands, field, save_raster

SST = field()


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def drawn(ax):
    return np.ma.filled(ax.collections[0].get_array(), np.nan)


def stretched(scores):
    low, high = np.nanquantile(scores.reshape(-1, 3), [0.02, 0.98], axis=0)
    return ((scores - low) / (high - low)).clip(0, 1)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("grid", [SST, SST[:, ::-1], SST.transpose("lon", "time", "lat")])
def test_a_map_is_the_regression_on_the_standardised_score_with_north_up(grid, scale):
    model = pcakit.fit(grid, 2, scale=scale)
    scores = model.transform(grid, whiten=True)
    first = plot.maps(model)
    assert [ax.get_title()[:3] for ax in first.figure.axes] == ["PC1", "PC2"]
    for ax, name in zip(first.figure.axes, ["PC1", "PC2"], strict=True):
        assert_allclose(drawn(ax), xr.cov(SST, scores.sel(component=name), "time"), atol=1e-9)
        assert not ax.yaxis_inverted()
    assert first.xaxis.get_major_formatter()(210, 0) == "150°W"


def test_rotations_levels_layers_and_stations():
    rotation = stats.rotate(pcakit.fit(SST, 3))
    expected = xr.cov(SST, rotation.transform(SST).sel(component="RC2"), "time")
    assert_allclose(drawn(plot.maps(rotation, components=2)), expected, atol=1e-9)

    levels = xr.concat([SST * size for size in (3, 1, 2, 4)], xr.DataArray([850, 500, 200, 50], dims="hPa"))
    figure = plot.maps(pcakit.fit(levels, 1)).figure
    assert [ax.get_title().split()[-1] for ax in figure.axes] == ["hPa=50", "hPa=850", "hPa=200"]
    assert "3 of 4 planes that change most" in figure.axes[-1].texts[0].get_text()
    figure = plot.maps(pcakit.fit(xr.Dataset({"$u": SST, "v$": field(seed=1)}), 1)).figure
    assert [ax.get_title().split()[-1] for ax in figure.axes] == ["$u", "v$"]

    stations = SST.stack(station=("lat", "lon")).reset_index("station")[:, :7]
    assert_array_equal(plot.maps(pcakit.fit(stations, 1)).collections[0].get_offsets()[:, 0], stations.lon)


def test_a_raster_is_one_colour_picture_with_clear_no_data(tmp_path, monkeypatch):
    scene = bands()
    scene[:, :5, :9] = 0
    path = save_raster(tmp_path / "scene.tif", scene, nodata=0)
    model = pcakit.fit(path, 4)
    scores = model.transform(path).transpose("y", "x", "component").values[..., :3]
    picture = plot.maps(model, path).images[0].get_array()
    assert_array_equal(picture[..., 3], scene[0] > 0)
    assert_allclose(picture[..., :3], np.nan_to_num(stretched(scores)), atol=1e-6)
    assert_allclose(
        plot.maps(model, path, components=2).images[0].get_array().filled(np.nan), scores[..., 1], atol=1e-4
    )
    monkeypatch.setattr(_pixel_maps, "_MAX_SIDE", 15)
    thinned = plot.maps(model, path).images[0].get_array()
    assert_allclose(thinned[..., :3], np.nan_to_num(stretched(scores[::3, ::3])), atol=1e-6)
    with pytest.raises(InputError, match="give the data as well"):
        plot.maps(model)
    assert [label.get_text() for label in plot.loadings(model).get_xticklabels()] == list(model.feature_names)


@pytest.mark.parametrize("n_leading", [0, 1, 5])
def test_patch_features_as_a_grid_or_as_tokens(n_leading):
    patches = np.random.default_rng(0).normal(size=(2, 6, 6, 10))
    model = pcakit.fit(patches, 3, dim=(0, 1, 2))
    expected = stretched(model.transform(patches))
    tokens = np.concatenate([np.full((2, n_leading, 10), 50), patches.reshape(2, 36, 10)], axis=1)
    for data in patches, tokens:
        pictures = [ax.images[0].get_array()[..., :3] for ax in plot.maps(model, data).figure.axes]
        assert_allclose(pictures, expected, atol=1e-6)
    with pytest.raises(InputError, match="no picture"):
        plot.maps(model, tokens[0, :13])


def test_the_overview_and_the_report_show_maps_where_they_apply(tmp_path):
    SST.to_netcdf(tmp_path / "sst.nc")
    save_raster(tmp_path / "scene.tif", bands())
    np.save(tmp_path / "table.npy", bands()[0])
    for name, panels in ("sst.nc", ["maps", "series"]), ("scene.tif", ["maps"]), ("table.npy", []):
        table = pcakit.scan(tmp_path / name)
        study = Study.of(scorer_of(pcakit.fit(table, 3)), table, color=None, alpha=0.05)
        assert [panel.name for panel in panels_of(study)] == panels
        for k in 1, 3:
            done = command(
                "fit", tmp_path / name, "-k", k, "--plot", tmp_path / "a.svg", "--report", tmp_path / "a.html"
            )
            assert done.exit_code == 0, done.stderr
        assert ('id="maps"' in (tmp_path / "a.html").read_text()) == bool(panels)


def test_a_hole_in_the_grid_is_drawn_as_one():
    sides = field(land=False)[..., [0, 1, 2, 3, 8, 9, 10, 11]].assign_coords(lon=[0, 10, 20, 30, 80, 90, 100, 110])
    ax = plot.maps(pcakit.fit(sides, 1))
    assert_array_equal(ax.collections[0].get_coordinates()[0, :, 0], [-5, 5, 15, 25, 35, 75, 85, 95, 105, 115])
    assert_array_equal(np.isnan(drawn(ax)).all(axis=0), np.arange(9) == 4)


def test_a_spectrum_is_drawn_along_its_coordinate():
    wavelengths = np.arange(400, 700, 5)
    spectra = xr.DataArray(np.random.default_rng(0).normal(size=(30, 60)), {"nm": wavelengths}, ("sample", "nm"))
    ax = plot.loadings(pcakit.fit(spectra, 2))
    assert_array_equal(ax.lines[-1].get_xdata(), wavelengths)
    assert ax.get_xlabel() == "nm"
