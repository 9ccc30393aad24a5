"""New data, weights and other models are matched to a shaped model by their coordinates, and never by chance."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import pcakit
from pcakit import InputError, stats
from tests.samples.grids import bands, field

SST = field()
MODEL = pcakit.fit(SST, 3)
MOVED = SST.isel(lat=slice(None, None, -1)).roll(lon=5, roll_coords=True)
X = np.random.default_rng(0).normal(size=(50, 4)) * [4, 3, 2, 1]
FRAME = pd.DataFrame(X, columns=list("abcd"))


@pytest.mark.parametrize("grid", [MOVED, SST.transpose("time", "lon", "lat")])
def test_signs_and_alignment_go_by_the_cells(grid):
    turned = pcakit.fit(grid, 3, signs_like=MODEL)
    assert_allclose(turned.transform(SST), MODEL.transform(SST), atol=1e-9)
    assert_allclose(stats.align(pcakit.fit(grid, 3), MODEL).transform(SST), MODEL.transform(SST), atol=1e-9)


def test_the_statistics_match_each_batch_too():
    batches = [MOVED[:20], MOVED[20:]]
    assert_allclose(MODEL.reconstruction_error(batches), MODEL.reconstruction_error(SST))
    assert_allclose(stats.outliers(MODEL, batches)[["t2", "q"]], stats.outliers(MODEL, SST)[["t2", "q"]])
    assert_allclose(stats.contributions(MODEL, batches), stats.contributions(MODEL, SST), atol=1e-9)


def test_batches_of_scenes_are_joined_along_their_lines():
    scenes = [bands(seed=seed, dtype="f8") for seed in range(2)]
    model = pcakit.fit(scenes, 5, dim=(1, 2))
    assert_allclose(model.inverse_transform(model.transform(scenes)), np.concatenate(scenes, axis=1))


@pytest.mark.parametrize("data", [xr.DataArray(X, {"v": list("abcd")}, ("row", "v")), FRAME.to_xarray()])
def test_frames_and_series_go_by_name(data):
    model = pcakit.fit(data, 4)
    assert_allclose(model.transform(FRAME[list("dcba")]), pcakit.fit(X, 4).transform(X))
    assert_allclose(model.variance_along(pd.Series([0, 0, 0, 1], list("dcba"))), FRAME.a.var())
    with pytest.raises(InputError, match="lack 1 column of the model: 'a'") as error:
        model.transform(FRAME.rename(columns={"a": "z"}))
    assert "partial" not in str(error.value)
    with pytest.raises(InputError, match="lack 4 columns"):
        pcakit.fit(FRAME.add_prefix("other_"), 2).transform(data)


@pytest.mark.parametrize(
    ("coords", "words"),
    [
        ({"name": ("v", list("abcd"))}, "'name' is not the model's"),
        ({"v": list("aabc")}, "has repeats"),
        ({"v": [1, 1, 2, 3]}, "has repeats"),
    ],
)
def test_an_order_that_cannot_be_undone_is_refused(coords, words):
    data = xr.DataArray(X, coords, ("time", "v"))
    model = pcakit.fit(data, 2)
    assert_allclose(model.transform(data), pcakit.fit(X, 2).transform(X))
    with pytest.raises(InputError, match=words):
        model.transform(data[:, ::-1])


def test_bands_go_by_their_order_only_if_both_sides_number_them():
    scene = xr.DataArray(bands(dtype="f8"), {"band": ["B1", "B2", "B3", "B4", "B7"]}, ("band", "y", "x"))
    model = pcakit.fit(scene, 2)
    scores = model.transform(scene)
    assert_allclose(model.transform(scene.assign_coords(band=[1, 2, 3, 4, 5])), scores)
    as_rioxarray = (
        scene[::-1].assign_coords(band=[1, 2, 3, 4, 5]).assign_attrs(long_name=tuple(scene.band.values[::-1]))
    )
    assert_allclose(model.transform(as_rioxarray), scores)
    with pytest.raises(InputError, match="The data's bands are 'blue'"):
        model.transform(scene.assign_coords(band=["blue", "green", "nir", "red", "swir"]))


def test_values_beside_the_rows_go_by_their_dates():
    values = xr.DataArray(np.random.default_rng(0).uniform(1, 2, 48), {"time": SST.time})
    weighted = pcakit.fit(SST, 3, weights=values.values)
    assert_allclose(pcakit.fit(SST, 3, weights=values[::-1]).explained_variance, weighted.explained_variance)
    for options in {"weights": values.to_series()[::-1]}, {"regress_out": values[::-1]}:
        with pytest.raises(InputError, match="differs from the data's"):
            pcakit.fit(SST, 3, **options)


def test_longitudes_in_any_order_have_the_same_areas():
    region = SST.assign_coords(lon=np.arange(-30, 30, 5.0))
    expected = pcakit.fit(region, 3).explained_variance
    for grid in (
        region.assign_coords(lon=region.lon % 360).sortby("lon"),
        region[..., [3, 0, 7, 1, 11, 2, 4, 10, 5, 9, 6, 8]],
    ):
        assert_allclose(pcakit.fit(grid, 3).explained_variance, expected)


@pytest.mark.parametrize("keys", ["time", "time.month"])
def test_one_map_has_its_own_date_removed(keys):
    model = pcakit.fit(SST, 3, regress_out=keys)
    assert_allclose(model.transform(SST[5]), model.transform(SST)[5])


def test_a_model_of_a_table_takes_a_matrix_with_time_last_as_it_lies():
    square = np.random.default_rng(0).normal(size=(12, 12))
    model = pcakit.fit(square, 2)
    assert_allclose(model.transform(xr.DataArray(square, dims=("subject", "time"))), model.transform(square))


def test_windows_of_a_grid_keep_its_areas():
    grid = field(120)
    windows = stats.rolling(grid, 2, window=30, step=30, regress_out="time")
    assert_allclose(windows.variances.iloc[1], pcakit.fit(grid[30:60], 2, regress_out="time").explained_variance)
