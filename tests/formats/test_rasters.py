"""GeoTIFF rasters, whose pixels are the rows."""

import json

import numpy as np
import pytest
import rasterio
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint

import pcakit
from pcakit import InputError
from tests.helpers import command
from tests.samples.grids import TRANSFORM, bands, by_svd, field, placed, save_raster

SCENE = bands()
IS_VALID = np.add.outer(np.arange(37), np.arange(41)) > 12
VARIANCES, _, SCORES = by_svd(SCENE[:, IS_VALID].T, 3)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["whole", "by windows"])
def either_way(request, tune):
    if request.param == "by windows":
        tune(HDF5_BYTES=0, MAPPED_BYTES=3000, STRIP_BYTES=8000, CHUNK_BYTES=(1000, 5000))


def run(*arguments):
    done = command(*arguments)
    assert done.exit_code == 0, done.stderr
    return done


def assert_scores_in(path):
    with rasterio.open(path) as file:
        assert (file.crs, file.transform) == ("EPSG:31985", TRANSFORM)
        assert file.descriptions == ("PC1", "PC2", "PC3")
        scores = file.read(masked=True)
    assert_array_equal(scores.mask, np.broadcast_to(~IS_VALID, scores.shape))
    assert_allclose(scores.data[:, IS_VALID].T, SCORES, atol=1e-4)


@pytest.mark.parametrize(
    "profile",
    [
        {},
        {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"},
        {"interleave": "band", "bigtiff": "yes"},
    ],
)
@pytest.mark.parametrize(
    ("dtype", "no_data"), [("uint8", 0), ("int16", -9999), ("float32", np.nan), ("float32", -3.4e38)]
)
def test_no_data_stay_out_and_stay_no_data(either_way, profile, dtype, no_data):
    save_raster("scene.tif", np.where(IS_VALID, SCENE.astype(float), no_data).astype(dtype), nodata=no_data, **profile)
    done = run("fit", "scene.tif", "-k", 3, "--scores", "pcs.tif", "--model", "scene.pca", "--json")
    assert_allclose(json.loads(done.stdout)["explained_variance"], VARIANCES, rtol=1e-6)
    assert_scores_in("pcs.tif")
    assert "NaN" not in run("transform", "scene.pca", "scene.tif", "-o", "again.tif").stderr
    assert_scores_in("again.tif")


def test_no_data_in_one_band_a_mask_or_an_alpha_band(either_way):
    in_one = SCENE.copy()
    in_one[2, ~IS_VALID] = 0
    save_raster("one.tif", in_one, nodata=0)
    save_raster("mask.tif", SCENE)
    with rasterio.open("mask.tif", "r+") as file:
        file.write_mask(IS_VALID)
    for name in "one.tif", "mask.tif":
        run("fit", name, "-k", 3, "--scores", "pcs.tif")
        assert_scores_in("pcs.tif")
    rgba = np.concatenate([SCENE[:3], 255 * IS_VALID[None]]).astype("u1")
    save_raster("rgba.tif", rgba, photometric="rgb", alpha="yes")
    assert_allclose(pcakit.fit("rgba.tif", 2).explained_variance, by_svd(SCENE[:3, IS_VALID].T, 2)[0])


def test_a_fourth_band_of_bytes_that_is_only_called_alpha_is_analysed():
    save_raster("rgbn.tif", SCENE[:4].astype("u1"), photometric="rgb", alpha="yes")
    assert_allclose(pcakit.fit("rgbn.tif", 2).explained_variance, by_svd(SCENE[:4].reshape(4, -1).T, 2)[0])


def test_a_border_that_is_not_declared_stops_the_fit():
    save_raster("scene.tif", SCENE * IS_VALID)
    advice = command("fit", "scene.tif").stderr
    assert "--na 0" in advice
    assert "--as-is" in advice
    run("fit", "scene.tif", "-k", 3, "--na", 0, "--model", "scene.pca")
    run("transform", "scene.pca", "scene.tif", "-o", "pcs.tif")
    assert_scores_in("pcs.tif")
    assert pcakit.fit("scene.tif", as_is=True).n_samples == IS_VALID.size


def test_a_file_for_each_band_or_their_folder(either_way, tmp_path):
    for scene in "LC08_2020", "LC09_2024":
        (tmp_path / scene).mkdir()
        for number, band in zip([2, 3, 4, 5, 10], SCENE * IS_VALID, strict=True):
            save_raster(f"{scene}/{scene}_B{number}.TIF", band, nodata=0)
    for files in "LC08_2020/*.TIF", "LC08_2020":
        run("fit", files, "-k", 3, "--scores", "pcs.tif", "--model", "scene.pca")
        assert_scores_in("pcs.tif")
    model = pcakit.load("scene.pca")
    assert model.feature_names == ("B2", "B3", "B4", "B5", "B10")
    model.transform(sorted((tmp_path / "LC09_2024").iterdir()), out="later.tif")  # with B10 first
    assert_scores_in("later.tif")
    save_raster("LC08_2020/LC08_2020_B8.TIF", np.ones((74, 82), "u2"), transform=placed(size=14.25))
    assert "not on one grid" in command("fit", "LC08_2020").stderr
    assert "one band" in command("fit", "LC08_2020/LC08_2020_B2.TIF").stderr


def test_tiles_of_different_places_are_still_images(tmp_path):
    (tmp_path / "tiles").mkdir()
    for seed in range(4):
        place = placed(east=1200 * seed)
        save_raster(f"tiles/{seed}.tif", bands(3, seed=seed, dtype="u1"), transform=place, photometric="rgb")
    model = pcakit.fit("tiles", 2)
    assert model.n_samples == 4
    assert_allclose(model.transform("tiles/2.tif"), model.transform("tiles").iloc[[2]])


def test_scales_names_and_bands_that_hold_nothing():
    scene = SCENE.copy()
    scene[1] = 0
    save_raster("scene.tif", scene, ("blue", "dead", "red", "nir", "heat"), nodata=0)
    with rasterio.open("scene.tif", "r+") as file:
        file.scales, file.offsets = [1, 1, 0.5, 2, 1], [0, 0, -3, 0, 0]
    model = pcakit.fit("scene.tif", 2, exclude="heat")
    assert model.feature_names == ("blue", "red", "nir")
    assert_allclose(model.explained_variance, by_svd(SCENE[[0, 2, 3]].reshape(3, -1).T * [1, 0.5, 2], 2)[0])


def test_python_gets_the_rasters_shape_and_reconstruct_undoes_it():
    save_raster("scene.tif", SCENE * IS_VALID, nodata=0)
    run("fit", "scene.tif", "--scores", "pcs.tif", "--model", "scene.pca")
    scores = pcakit.load("scene.pca").transform("scene.tif")
    assert scores.dims == ("component", "y", "x")
    assert_allclose([scores.x[0], scores.y[0]], [TRANSFORM.c + 14.25, TRANSFORM.f - 14.25])
    assert_allclose(scores.values[:3, IS_VALID].T, SCORES, atol=1e-9)
    run("reconstruct", "scene.pca", "pcs.tif", "-o", "back.tif")
    with rasterio.open("back.tif") as file:
        assert file.transform == TRANSFORM
        assert_allclose(file.read(), np.where(IS_VALID, SCENE, np.nan), atol=1e-3)


def test_a_raster_in_xarray_has_its_pixels_as_rows():
    coords = {"band": [1, 2, 3, 4, 5], "y": -np.arange(37.0), "x": np.arange(41.0)}
    attrs = {"_FillValue": 0, "scale_factor": 1.0, "add_offset": 0.0}  # as rioxarray leaves them
    scene = xr.DataArray(SCENE * IS_VALID, coords, ("band", "y", "x"), attrs=attrs)
    as_layers = scene.where(IS_VALID).assign_coords(band=list("abcde")).to_dataset("band")
    for data in scene, scene.transpose("y", "x", "band"), scene.expand_dims(time=[0]), as_layers:
        model = pcakit.fit(data, 3)
        assert_allclose(model.explained_variance, VARIANCES, rtol=1e-6)
        scores = model.transform(data).squeeze().transpose("y", "x", "component")
        assert_array_equal(scores.notnull().all("component"), IS_VALID)
    save_raster("scene.tif", SCENE * IS_VALID, nodata=0)
    pcakit.fit(scene, 3).transform("scene.tif", out="pcs.tif")
    assert_scores_in("pcs.tif")


def test_control_points_and_a_turned_grid_are_kept():
    points = [GroundControlPoint(row, col, col / 10, -row / 10) for row, col in [(0, 0), (0, 40), (36, 0)]]
    save_raster("raw.tif", SCENE, transform=None, gcps=points, crs="EPSG:4326")
    turned = placed(shear=5)
    save_raster("turned.tif", SCENE, transform=turned)
    for name in "raw", "turned":
        run("fit", f"{name}.tif", "-k", 2, "--scores", f"{name}-pcs.tif")
    with rasterio.open("raw-pcs.tif") as raw, rasterio.open("turned-pcs.tif") as other:
        assert [(point.col, point.x) for point in raw.gcps[0]] == [(0, 0), (40, 4), (0, 0)]
        assert other.transform == turned


def test_maps_as_rows_give_a_geotiff_of_loadings():
    save_raster("dates.tif", SCENE * IS_VALID, nodata=0)
    run("fit", "dates.tif", "-k", 2, "--dim", "band", "--loadings", "maps.tif")
    variances, components, _ = by_svd(SCENE[:, IS_VALID].astype(float), 2)
    with rasterio.open("maps.tif") as file:
        assert file.transform == TRANSFORM
        assert_allclose(file.read()[:, IS_VALID], components * variances[:, None] ** 0.5, atol=1e-4)
    field().to_netcdf("sst.nc")
    run("fit", "sst.nc", "-k", 2, "--loadings", "eofs.tif")
    with rasterio.open("eofs.tif") as file:
        assert (file.crs, file.xy(0, 1)) == ("EPSG:4326", (30, -80))


def test_a_raster_that_is_cut_short_is_refused(tmp_path):
    content = save_raster(tmp_path / "scene.tif", SCENE).read_bytes()
    (tmp_path / "scene.tif").write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match="cut short"):
        pcakit.fit("scene.tif")


def test_a_hole_that_is_not_declared_stops_the_fit_and_warns_in_new_scenes():
    scene = SCENE.copy()
    scene[:, 10:25, 10:25] = 0
    save_raster("cloudy.tif", scene)
    with pytest.raises(InputError, match="0 in every band"):
        pcakit.fit("cloudy.tif")
    with pytest.warns(pcakit.DataWarning, match="0 in every band"):
        pcakit.fit(save_raster("clear.tif", SCENE), 2).transform("cloudy.tif")


def test_bands_in_two_projections_are_refused():
    paths = [save_raster("B1.tif", SCENE[0]), save_raster("B2.tif", SCENE[1], crs="EPSG:31984")]
    with pytest.raises(InputError, match="differ in projection"):
        pcakit.fit(paths)
