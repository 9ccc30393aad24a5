"""Grids in xarray's objects: EOF analysis."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import DataWarning, InputError, stats
from tests.samples.grids import by_svd, field, sea_matrix

SST = field()
SEA, COSINES = sea_matrix(SST)
VARIANCES, COMPONENTS, SCORES = by_svd(SEA, 3, COSINES)
# The bands at ±80° reach the poles exactly, so every cell's area is the cosine of its latitude.


def weights_of(grid, **options):
    return pcakit.fit(grid, 2, **options).scale ** -2.0


def test_the_bare_call_is_an_eof_analysis():
    model = pcakit.fit(SST, 3)
    assert_allclose(model.explained_variance, VARIANCES)
    assert "weighted by its area" in repr(model)
    assert "Left out 9 variables" in repr(model)

    maps = model.maps
    assert maps.dims == ("component", "lat", "lon")
    assert list(maps.component.values) == ["PC1", "PC2", "PC3"]
    assert_array_equal(maps.isnull().all("component"), SST.isnull().all("time"))
    assert_allclose(maps.values[:, SST[0].notnull().values], COMPONENTS, atol=1e-9)

    scores = model.transform(SST)
    assert scores.dims == ("time", "component")
    assert scores.time.equals(SST.time)
    assert scores.attrs == SST.attrs
    assert_allclose(scores, SCORES, atol=1e-9)
    assert model.feature_names[1] == "lat=-80 lon=30"


@pytest.mark.parametrize("dims", [("time", "lat", "lon"), ("lon", "time", "lat"), ("lat", "lon", "time")])
@pytest.mark.parametrize("chunks", [None, {"time": 20, "lon": 5}])
def test_all_the_components_rebuild_the_data_with_names_coordinates_and_attributes(dims, chunks, tmp_path):
    data = SST.transpose(*dims).copy(data=SST.transpose(*dims).values.copy()).assign_coords(depth=5.0)
    given = data if chunks is None else data.chunk(chunks)
    model = pcakit.fit(given, 47)
    assert_allclose(model.explained_variance[:3], VARIANCES)
    model.save(tmp_path / "sst.pca")
    for each in model, pcakit.load(tmp_path / "sst.pca"), pickle.loads(pickle.dumps(model)):
        rebuilt = each.inverse_transform(each.transform(given))
        assert (rebuilt.chunks is None) == (chunks is None)
        assert_allclose(rebuilt, data)
        xr.testing.assert_identical(rebuilt.copy(data=data.values), data)


def test_a_saved_model_has_no_dates_and_no_secret(tmp_path):
    data = SST.assign_attrs(history="from https://ann:hunter2@example.org/sst.nc", level=np.float32(0.1), odd={1})
    pcakit.fit(data, 2).save(tmp_path / "sst.pca")
    assert b"hunter2" not in (tmp_path / "sst.pca").read_bytes()
    maps = pcakit.load(tmp_path / "sst.pca").maps
    assert "time" not in maps.coords
    assert type(maps.attrs["level"]) is np.float32


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov", "svd"])
@pytest.mark.parametrize("memory", ["1MB", "1GB"])
def test_wide_grids_with_land_by_every_solver(solver, memory):
    grid = field(60, 27, 24).assign_coords(lat=np.linspace(-78, 78, 27))
    sea, cosines = sea_matrix(grid)
    model = pcakit.fit(grid, 3, solver=solver, memory=memory if solver == "krylov" else "1GB")
    assert_allclose(model.explained_variance, by_svd(sea, 3, cosines)[0], rtol=1e-6)


def test_the_weights_can_be_turned_off_or_given():
    assert_allclose(pcakit.fit(SST, 3, column_weights=False).explained_variance, by_svd(SEA, 3)[0])
    cosines = np.cos(np.radians(SST.lat))
    on_sea = (cosines * SST[0] / SST[0]).drop_vars("time")
    for weights in cosines, cosines[::-1], on_sea, on_sea.T, on_sea.values, cosines.values[:, None], "area":
        assert_allclose(pcakit.fit(SST, 3, column_weights=weights).explained_variance, VARIANCES)
    with pytest.raises(InputError, match="may vary only along"):
        pcakit.fit(SST, column_weights=SST)
    with pytest.raises(InputError, match="needs a grid"):
        pcakit.fit(SST.values, dim=0, column_weights="area")


def test_areas_add_up_to_the_sphere_with_its_poles():
    step = np.radians(10)
    grid = field(8, 19, 4, land=False).assign_coords(lat=np.linspace(90, -90, 19, dtype="f4"))
    weights = weights_of(grid).reshape(19, 4)[:, 0]
    assert_allclose(weights[1:-1], np.cos(np.radians(np.linspace(80, -80, 17))))
    assert_allclose(weights[[0, -1]] * 2 * np.sin(step / 2), 1 - np.cos(step / 2))
    assert_allclose(weights.sum() * 2 * np.sin(step / 2), 2)
    model = pcakit.fit(grid)
    assert_allclose(model.inverse_transform(model.transform(grid)), grid)


def test_uneven_steps_count_and_holes_do_not():
    grid = field(8, 4, 4, land=False)
    uneven = weights_of(grid.assign_coords(lat=[0, 1, 3, 5], lon=[350, 355, 0, 10])).reshape(4, 4)
    assert_allclose(uneven[:, 0] / uneven[0, 0], [1, 1.5, 2, 2], rtol=5e-3)
    assert_allclose(uneven[0] / uneven[0, 0], [1, 1, 1.5, 2])
    two_regions = weights_of(grid.assign_coords(lat=[-60, -55, 55, 60])).reshape(4, 4)[:, 0]
    assert_allclose(two_regions, np.cos(np.radians([60, 55, 55, 60])))


def test_a_curved_grid_is_weighted_by_its_own_cells():
    """Lambert's azimuthal grid about the pole has equal cells, at very different latitudes."""
    y, x = np.meshgrid(*[np.linspace(-0.5, 0.5, 20)] * 2, indexing="ij")
    coords = {
        "nav_lat": (("j", "i"), 90 - 2 * np.degrees(np.arcsin(np.hypot(x, y) / 2))),
        "nav_lon": (("j", "i"), np.degrees(np.arctan2(y, x))),
    }
    grid = xr.DataArray(np.random.default_rng(0).normal(size=(6, 20, 20)), coords, ("time", "j", "i"))
    assert_allclose(weights_of(grid), 1, atol=0.01)
    areas = np.random.default_rng(1).uniform(1, 2, (20, 20))
    measured = grid.assign_attrs(cell_measures="area: cell").to_dataset(name="ice").assign(cell=(("j", "i"), areas))
    assert_allclose(weights_of(measured), (areas / areas.max()).ravel())
    with pytest.raises(InputError, match="'nav_lon' is not the model's"):
        pcakit.fit(grid, 2).transform(grid.assign_coords(nav_lon=grid.nav_lon + 40))


def test_stations_have_equal_weights():
    coords = {"lat": ("station", [10.0, 50, 80]), "lon": ("station", [0.0, 5, 9])}
    stations = xr.DataArray(SEA[:, :3].T, coords, ("station", "time"))
    model = pcakit.fit(stations, 2)
    assert_allclose(model.explained_variance, by_svd(SEA[:, :3], 2)[0])
    assert "equal weights" in repr(model)


def test_without_time_it_stops_and_each_reading_works():
    data = SST.rename(time="member").drop_vars("member")
    with pytest.raises(InputError, match=r"For 48 rows × 108 variables, use dim='member'.*dim=\('member', 'lat'\)"):
        pcakit.fit(data)
    assert_allclose(pcakit.fit(data, 3, dim="member").explained_variance, VARIANCES)
    with pytest.raises(InputError, match="no dimension 'tim'"):
        pcakit.fit(SST, dim="tim")
    with pytest.raises(InputError, match="not plain which"):
        pcakit.fit(SST[0])


def test_members_and_times_together_count_the_rows():
    ensemble = xr.concat([SST, field(seed=1)], pd.Index(["a", "b"], name="member"))
    rows = np.vstack([SEA, sea_matrix(field(seed=1))[0]])
    model = pcakit.fit(ensemble, 3, dim=("member", "time"))
    assert_allclose(model.transform(ensemble), by_svd(rows, 3, COSINES)[2].reshape(2, 48, 3), atol=1e-9)
    weights = xr.DataArray([0, 1], {"member": ["b", "a"]})
    assert_allclose(pcakit.fit(ensemble, 3, dim=("member", "time"), weights=weights).explained_variance, VARIANCES)
    assert_allclose(pcakit.fit(SST, 3).transform(ensemble).sel(member="a"), SCORES, atol=1e-9)
    by_month = pcakit.fit(ensemble, 3, dim=("member", "time"), regress_out="time.month")
    anomalies = rows.reshape(8, 12, -1) - rows.reshape(8, 12, -1).mean(axis=0)
    assert_allclose(by_month.explained_variance, by_svd(anomalies.reshape(96, -1), 3, COSINES)[0])


def test_new_grids_are_matched_by_their_coordinates():
    model = pcakit.fit(SST.isel(lat=slice(1, 8)), 3)
    expected = model.transform(SST.isel(lat=slice(1, 8))).values
    about_greenwich = SST.assign_coords(lon=(SST.lon + 180) % 360 - 180).sortby("lon")
    in_float32 = SST.assign_coords(lat=SST.lat.astype("f4") + 1e-5)
    for other in SST, SST[:, ::-1], SST.transpose("time", "lon", "lat"), about_greenwich, in_float32, SST.rename("t"):
        assert_allclose(model.transform(other), expected, atol=1e-9)
    assert_allclose(model.transform(SST[5]), expected[5], atol=1e-9)
    assert_allclose(model.transform(SST.values[:, 1:8]), expected, atol=1e-9)
    with pytest.raises(InputError, match="lack 75 of the model's 75 variables"):
        model.transform(SST.assign_coords(lon=SST.lon + 15))
    with pytest.raises(InputError, match="lack the model's dimension 'lat'"):
        model.transform(SST.rename(lat="y"))
    with pytest.warns(DataWarning, match="in 'degC', and the model's were in 'K'"):
        model.transform(SST.assign_attrs(units="degC"))


def test_a_dataset_is_analysed_whole_and_comes_back_whole():
    wind = xr.Dataset({"u": SST, "v": field(seed=1, land=False)}, attrs={"title": "wind"})
    model = pcakit.fit(wind, 47)
    other, other_cosines = sea_matrix(wind.v)
    expected = by_svd(np.hstack([SEA, other]), 3, np.append(COSINES, other_cosines))[0]
    assert_allclose(model.explained_variance[:3], expected)
    assert set(model.maps.data_vars) == {"u", "v"}
    rebuilt = model.inverse_transform(model.transform(wind[["v", "u"]]))
    xr.testing.assert_allclose(rebuilt, wind)
    assert rebuilt.attrs == wind.attrs
    only_u = pcakit.fit(wind, 3, columns="u")
    assert_allclose(only_u.transform(wind[["u"]]), SCORES, atol=1e-9)
    assert set(only_u.maps.data_vars) == {"u"}
    with pytest.raises(InputError, match="lack the model's array 'v'"):
        model.transform(wind[["u"]])
    with pytest.warns(DataWarning, match="units differ: 'K' and 'Pa'|units differ: 'K', 'Pa'"):
        pcakit.fit(wind.assign(v=wind.v.assign_attrs(units="Pa")), 2)


def test_bounds_masks_and_indices_are_no_variables():
    index = np.random.default_rng(0).normal(size=48)
    dataset = SST.to_dataset().assign(
        time_bnds=(("time", "nv"), np.zeros((48, 2))), mask=SST[0].isnull().drop_vars("time"), nino=("time", index)
    )
    assert_allclose(pcakit.fit(dataset, 3).explained_variance, VARIANCES)
    without = pcakit.fit(SEA, 3, regress_out=index, column_weights=COSINES)
    assert_allclose(pcakit.fit(dataset, 3, regress_out="nino").explained_variance, without.explained_variance)


def residuals(matrix, design):
    return matrix - design @ np.linalg.lstsq(design, matrix)[0]


@pytest.mark.parametrize("calendar", [None, "noleap", "360_day"])
@pytest.mark.parametrize("keys", ["time", "time.month", ["time", "time.month"], "time.season"])
def test_trends_and_cycles_are_removed_from_new_times_too(calendar, keys, tmp_path):
    grid = field(72)
    if calendar:
        grid["time"] = xr.date_range("1990-01-01", periods=72, freq="MS", calendar=calendar, use_cftime=True)
    times = grid.indexes["time"]
    days = np.array([(time - times[0]).days for time in times], float)
    grid = grid + xr.DataArray(days / 100 + 9 * np.sin(np.arange(72) * np.pi / 6), dims="time")
    columns = {"time": days[:, None], "time.month": np.eye(12)[times.month - 1]}
    columns["time.season"] = np.eye(4)[times.month % 12 // 3]
    design = np.hstack([np.ones((72, 1)), *(columns[key] for key in np.atleast_1d(keys))])
    sea = sea_matrix(grid)[0]
    anomalies = sea - design @ np.linalg.lstsq(design[:60], sea[:60])[0]
    variances, components, _ = by_svd(anomalies[:60], 3, COSINES)

    model = pcakit.fit(grid[:60], 3, regress_out=keys)
    assert_allclose(model.explained_variance, variances)
    model.save(tmp_path / "model.pca")
    expected = anomalies * np.sqrt(COSINES) @ components.T
    assert_allclose(pcakit.load(tmp_path / "model.pca").transform(grid[61:]), expected[61:], atol=1e-7)


def test_a_frame_or_a_file_with_dates_has_them_too(tmp_path):
    frame = pd.DataFrame(SEA[:, :5], SST.indexes["time"].rename("day"), list("abcde"))
    frame.to_csv(tmp_path / "days.csv")
    days = (frame.index - frame.index[0]).days.to_numpy()
    design = np.column_stack([days, np.eye(12)[frame.index.month - 1]])
    expected = by_svd(residuals(SEA[:, :5], design), 2)[0]
    for data in frame, tmp_path / "days.csv":
        for name in "time", "day":
            model = pcakit.fit(data, 2, regress_out=[name, f"{name}.month"], scale=False)
            assert_allclose(model.explained_variance, expected)
            assert_allclose(model.transform(data).var(), expected)
    with pytest.raises(InputError, match=r"no column 'time\.month'"):
        pcakit.fit(frame.reset_index(drop=True), regress_out="time.month")


def test_rotation_the_choice_of_k_and_norths_rule():
    assert stats.choose_k(SST, "gavish-donoho").k == stats.choose_k(SST, "cv").k == 3
    assert_allclose(stats.choose_k(SST).evidence, stats.choose_k(SEA * np.sqrt(COSINES)).evidence, atol=1e-9)
    rotation = stats.rotate(pcakit.fit(SST, 3))
    flat = stats.rotate(pcakit.fit(SEA * np.sqrt(COSINES), 3))
    assert_allclose(rotation.transform(SST), flat.transform(SEA * np.sqrt(COSINES)), atol=1e-7)
    assert list(rotation.maps.component.values) == ["RC1", "RC2", "RC3"]
    directions = flat.loadings.to_numpy() / np.linalg.norm(flat.loadings, axis=0)
    assert_allclose(rotation.maps.values[:, SST[0].notnull().values], directions.T, atol=1e-7)
    with pytest.raises(InputError, match="rotated scores"):
        pcakit.fit(SST, 3).inverse_transform(rotation.transform(SST))
    assert any("PC4–PC7" in note for note in pcakit.fit(SST, 6, regress_out="time").notes)
    assert any("PC4–PC5" in note for note in pcakit.fit(SST, 4).notes)  # of which the second was left out
    assert not any("Too close" in note for note in pcakit.fit(SST, 3).notes)


def test_the_statistics_take_grids():
    model, flat = pcakit.fit(SST, 2), pcakit.fit(SEA, 2, column_weights=COSINES)
    outliers = stats.outliers(model, SST)
    assert outliers.index.equals(SST.indexes["time"])
    assert_allclose(outliers[["t2", "q"]], stats.outliers(flat, SEA)[["t2", "q"]])
    assert_allclose(stats.contributions(model, SST), stats.contributions(flat, SEA), atol=1e-9)
    assert_allclose(stats.observations(model, SST), stats.observations(flat, SEA))
    assert stats.drift(model, SST + 3).drifted
    errors = model.reconstruction_error(SST)
    assert errors.time.equals(SST.time)
    assert_allclose(errors, flat.reconstruction_error(SEA))


def test_cells_that_are_missing_at_times_are_estimated():
    gappy = SST.copy()
    gappy[:20, 0, :4] = np.nan
    with pytest.warns(DataWarning, match="80 missing values"):
        model = pcakit.fit(gappy, 3)
    with pytest.warns(DataWarning, match="80 missing values"):
        flat = pcakit.fit(sea_matrix(gappy)[0] * np.sqrt(COSINES), 3)
    assert_allclose(model.explained_variance, flat.explained_variance)
    assert int(model.maps[0].isnull().sum()) == 9
    filled = stats.impute(model, gappy)
    assert filled.dims == SST.dims
    assert_allclose(filled[20:], SST[20:])
    assert float(abs(filled - SST)[:20, 0, :4].mean()) < 0.4 * float(SST[:, 0, :4].std("time").mean())


def test_a_code_for_missing_values_stops_the_fit_until_it_is_declared():
    with pytest.raises(InputError, match=r"data.where\(data != -9999\).*as_is=True"):
        pcakit.fit(SST.fillna(-9999))
    assert pcakit.fit(SST.fillna(-9999), 3, as_is=True).components.shape == (3, 108)
    declared = SST.fillna(-9999).assign_attrs(_FillValue=-9999)
    assert_allclose(pcakit.fit(declared, 3).explained_variance, VARIANCES)
    pcakit.fit(SST * 400, 2)  # pressures, say


def test_rows_are_held_out_by_their_dates():
    model = pcakit.fit(SST, 3, hold_out=["1990-01-01", "1990-02-01"])
    assert_allclose(model.explained_variance, by_svd(SEA[2:], 3, COSINES)[0])
    assert_allclose(pcakit.fit(SST, 3, hold_out="1993").explained_variance, by_svd(SEA[:36], 3, COSINES)[0])


def test_a_code_in_a_single_map_is_found_too():
    grid = field(200, land=False)
    grid[77] = -9999
    with pytest.raises(InputError, match=r"-9999 repeats.*data\.where\(data != -9999\)"):
        pcakit.fit(grid, 2)
    with pytest.warns(DataWarning, match="Wholly blank"):
        masked = pcakit.fit(grid.where(grid != -9999), 2)
    assert_allclose(masked.explained_variance, pcakit.fit(grid.drop_isel(time=77), 2).explained_variance)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("1990", periods=48, freq="MS"),
        pd.period_range("1990-01", periods=48, freq="M"),
        xr.date_range("0001", periods=48, freq="MS", calendar="noleap", use_cftime=True),
    ],
)
def test_a_first_component_that_is_the_seasons_is_called_so(times):
    cycle = xr.DataArray(40 * np.sin(np.arange(48) * np.pi / 6), dims="time")
    grid = SST.assign_coords(time=times)
    assert "regress_out='time.month'" in repr(pcakit.fit(grid + cycle, 2))
    assert "seasonal" not in repr(pcakit.fit(grid + cycle, 2, regress_out="time.month"))
    assert "seasonal" not in repr(pcakit.fit(grid, 2))


def test_rows_that_may_be_meant_otherwise_get_a_note():
    assert "dim=('member', 'time')" in repr(pcakit.fit(xr.concat([SST, field(seed=1)], "member"), 2))
    assert "dim='subject'" in repr(pcakit.fit(xr.DataArray(SEA, dims=("subject", "time")), 2))


def test_a_secret_in_a_coordinate_is_not_stored(tmp_path):
    grid = SST.assign_coords(url="https://user:hush@example.invalid/a.nc?token=hush")
    model = pcakit.fit(grid, 2)
    assert pickle.loads(pickle.dumps(model)).maps.url == "https://example.invalid/a.nc"
    model.transform(grid, out=tmp_path / "pcs.nc")
    assert b"hush" not in (tmp_path / "pcs.nc").read_bytes()


@pytest.mark.parametrize(
    "spelling", ["%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%b %d, %Y", "%d %B %Y", "%d-%b-%y", "%Y%m%d"]
)
@pytest.mark.parametrize("keys", ["time", ["time", "time.month"]])
@pytest.mark.filterwarnings("ignore:Kept as a label")
def test_dates_may_be_spelled_in_the_usual_ways(tmp_path, spelling, keys):
    frame = pd.DataFrame(SEA[:, :4], pd.date_range("1990-01-01", periods=48, freq="11D")).add_prefix("site_")
    expected = pcakit.fit(frame, 2, regress_out=keys).transform(frame).to_numpy()
    frame.to_csv(path := tmp_path / "sites.csv", index_label="Date", date_format=spelling)
    assert_allclose(pcakit.fit(path, 2, regress_out=keys).transform(path)[["PC1", "PC2"]], expected, atol=1e-9)
    beside = frame.reset_index(names="day")
    assert_allclose(pcakit.fit(beside, 2, regress_out=keys).transform(beside)[["PC1", "PC2"]], expected, atol=1e-9)


def test_dates_that_can_be_read_in_two_ways_remove_nothing():
    frame = pd.DataFrame(SEA[:, :4], SST.time.to_index().strftime("%d/%m/%Y"))
    with pytest.raises(InputError, match="only one way"):
        pcakit.fit(frame, 2, regress_out="time")
