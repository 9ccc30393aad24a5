"""NetCDF and Zarr grids, and their results as files."""

import json
import sys

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import pcakit
from pcakit import InputError
from pcakit._formats.grids import stored
from tests.helpers import command
from tests.samples.grids import by_svd, field, sea_matrix

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

SST = field()
SEA, COSINES = sea_matrix(SST)
VARIANCES, COMPONENTS, SCORES = by_svd(SEA, 3, COSINES)


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    done = command(*arguments)
    assert done.exit_code == 0, done.stderr
    return done


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("sst.nc", {"format": "NETCDF3_CLASSIC"}),
        ("sst.cdf", {"format": "NETCDF3_64BIT", "unlimited_dims": ["time"]}),
        ("sst.nc", {"encoding": {"sst": {"zlib": True, "chunksizes": (48, 2, 5), "_FillValue": 1e20}}}),
        ("sst.h5", {}),
        ("sst.zarr", {"zarr_format": 2}),
        ("sst.zarr", {}),
    ],
)
def test_each_format_gives_the_answer_and_writes_it_in_shape(name, how):
    (SST.to_dataset().to_zarr if name.endswith("zarr") else SST.to_netcdf)(name, **how)
    done = run("fit", name, "-k", 3, "--loadings", "eofs.nc", "--scores", "pcs.csv", "--model", "sst.pca")
    assert "weighted by area" in done.stdout
    assert "sst on lat (9) × lon (12)" in done.stdout
    scores = pd.read_csv("pcs.csv", index_col="time", parse_dates=True)
    assert list(scores.index) == list(SST.indexes["time"])
    assert_allclose(scores, SCORES, atol=1e-9)
    with xr.open_dataarray("eofs.nc") as loadings:
        assert loadings.lat.identical(SST.lat)
        assert_allclose(loadings.explained_variance, VARIANCES)
        assert_allclose(loadings.values[:, SST[0].notnull().values], COMPONENTS * VARIANCES[:, None] ** 0.5, atol=1e-9)
        assert int(loadings.isnull().sum()) == 27

    run("transform", "sst.pca", name, "-o", "pcs.nc")
    model = pcakit.load("sst.pca")
    for scores_file in "pcs.nc", "pcs.csv":
        run("reconstruct", "sst.pca", scores_file, "-o", "rebuilt.nc")
        with xr.open_dataarray("rebuilt.nc") as rebuilt:
            xr.testing.assert_allclose(rebuilt, model.inverse_transform(model.transform(name)))
            assert rebuilt.attrs == SST.attrs


def test_packed_values_are_decoded():
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 285.0, "_FillValue": -32767}
    SST.to_netcdf("sst.nc", encoding={"sst": packing})
    assert_allclose(pcakit.fit("sst.nc", 3).explained_variance, by_svd(SEA.round(2), 3, COSINES)[0])


@pytest.mark.parametrize("chunks", [(1, 40, 50), (200, 4, 5), (16, 16, 16)])
def test_a_file_far_beyond_the_budget_is_read_once_however_it_is_chunked(chunks, monkeypatch):
    grid = field(200, 40, 50).assign_coords(lat=np.linspace(-78, 78, 40))
    grid.to_netcdf("large.nc", encoding={"sst": {"chunksizes": chunks}})
    sizes = []
    read = stored.GuardedArray.__getitem__
    monkeypatch.setattr(stored.GuardedArray, "__getitem__", lambda *box: sizes.append(read(*box).size) or read(*box))
    model = pcakit.fit("large.nc", 3, memory="2MB")
    assert sum(sizes) == grid.size
    assert 8 * max(sizes) < 1e6
    variances, _, scores = by_svd(sea_matrix(grid)[0], 3, sea_matrix(grid)[1])
    assert_allclose(model.explained_variance, variances, rtol=1e-6)
    assert_allclose(model.transform("large.nc"), scores, atol=1e-3)


def test_files_are_joined_in_the_order_of_time_and_each_is_decoded_by_itself():
    rounded = SST.round(2)
    rounded[30:].to_netcdf("a.nc", encoding={"sst": {"dtype": "i4", "scale_factor": 0.01, "_FillValue": -1}})
    rounded[:10].to_netcdf("b.nc", format="NETCDF3_CLASSIC")
    rounded[10:29].to_netcdf("c.nc")
    rounded[29].to_netcdf("d.nc")
    scores = pcakit.fit("*.nc", 3).transform("*.nc")
    assert scores.time.equals(SST.time)
    assert_allclose(scores, by_svd(SEA.round(2), 3, COSINES)[2], atol=1e-9)


@pytest.mark.parametrize(
    ("second", "words"),
    [
        (SST[20:], "overlap in time"),
        (SST[24:, ::-1], "differ along 'lat'"),
        (SST[24:].assign_attrs(units="degC"), "is in 'degC'"),
        (SST[24:].rename("other"), "differ along 'time'"),
    ],
)
def test_files_that_do_not_go_together_are_refused(second, words):
    SST[:24].to_netcdf("a.nc")
    second.to_netcdf("b.nc")
    with pytest.raises(InputError, match=words):
        pcakit.fit("*.nc")


def test_several_grids_stop_the_fit_and_each_advice_works():
    SST.to_netcdf("sst.nc")
    field(seed=1).rename("error").to_netcdf("z.nc")
    xr.merge([SST, field(seed=1).rename("error")]).to_netcdf("both.nc")
    for files in ["both.nc"], ["sst.nc", "z.nc"]:
        assert "--columns sst" in command("fit", *files).stderr
        assert json.loads(run("fit", *files, "--scale", "--json").stdout)["n_features"] == 198
        run("fit", *files, "-k", 3, "--columns", "sst", "--loadings", "eofs.nc", "--model", "sst.pca")
        assert list(xr.load_dataset("eofs.nc").data_vars) == ["sst"]
        assert_allclose(pcakit.load("sst.pca").transform("sst.nc"), SCORES, atol=1e-9)
    assert_allclose(pcakit.fit(pcakit.scan("both.nc", sheet="sst"), 3).explained_variance, VARIANCES)


def test_the_advice_on_weights_and_codes_works():
    SST.fillna(-999).to_netcdf("sst.nc")
    assert "--na -999" in command("fit", "sst.nc").stderr
    assert "--column-weights none" in run("fit", "sst.nc", "--na", -999, "-k", 3, "--model", "sst.pca").stderr
    model = pcakit.load("sst.pca")
    assert_allclose(model.explained_variance, VARIANCES)
    gappy = SST.copy()
    gappy[0, 0, 0] = np.nan
    with pytest.warns(pcakit.DataWarning, match="1 missing value"):
        assert_allclose(model.transform(gappy.fillna(-999)), SCORES, atol=0.1)
    plain = json.loads(run("fit", "sst.nc", "--na", -999, "--column-weights", "none", "--json").stdout)
    assert_allclose(plain["explained_variance"][:3], by_svd(SEA, 3)[0])


def test_a_matrix_in_netcdf_3_and_times_that_are_no_dates():
    with netCDF4.Dataset("levels.nc", "w", format="NETCDF3_CLASSIC") as file:
        file.createDimension("site", 3)
        file.createDimension("t", 48)
        file.createVariable("level", "f8", ("site", "t"))[:] = SEA[:, :3].T
        file.createVariable("t", "f8", ("t",))[:] = np.arange(48)
        file["t"].axis = "T"
    assert_allclose(pcakit.fit("levels.nc", 2).explained_variance, by_svd(SEA[:, :3], 2)[0])
    detrended = pcakit.fit(SEA[:, :3], 2, regress_out=np.arange(48.0))
    assert_allclose(pcakit.fit("levels.nc", 2, regress_out="t").explained_variance, detrended.explained_variance)
    with pytest.raises(InputError, match="needs dates"):
        pcakit.fit("levels.nc", regress_out="t.month")


def test_groups_and_a_models_calendar():
    grid = SST.assign_coords(time=xr.date_range("0001", periods=48, freq="MS", calendar="360_day", use_cftime=True))
    grid.to_netcdf("run.nc", group="ocean")
    run("fit", "run.nc", "-k", 3, "--scores", "pcs.nc", "--rotate", "varimax", "--model", "run.pca")
    assert xr.load_dataarray("pcs.nc").time.equals(grid.time)
    assert "rotated scores" in command("reconstruct", "run.pca", "pcs.nc", "-o", "back.nc").stderr
    SST.to_netcdf("run.nc", mode="a", group="air")
    assert "--sheet" in command("fit", "run.nc").stderr
    assert_allclose(pcakit.fit(pcakit.scan("run.nc", sheet="air"), 3).explained_variance, VARIANCES)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_file_that_is_cut_short_is_refused(tmp_path, form, share):
    SST.to_netcdf("sst.nc", format=form)
    content = (tmp_path / "sst.nc").read_bytes()
    (tmp_path / "sst.nc").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="cut short"):
        pcakit.fit("sst.nc")


def test_outputs_and_options_that_do_not_suit_are_refused_before_the_fit(tmp_path):
    SST.to_netcdf("sst.nc")
    pd.DataFrame(SEA[:, :3]).add_prefix("v").to_csv("flat.csv", index=False)
    assert "flat table" in command("fit", "flat.csv", "--scores", "out.nc").stderr
    assert "flat table" in command("fit", "sst.nc", "--outliers", "out.nc").stderr
    assert "y × x pixels" in command("fit", "sst.nc", "--scores", "out.tif").stderr
    assert "--transpose is for a table" in command("fit", "sst.nc", "--transpose").stderr.replace(
        "does not apply", "is for a table"
    )
    assert "flat table" in command("fit", "sst.nc", "flat.csv").stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flat.csv", "sst.nc"]


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    SST.to_netcdf("sst.nc")
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    with pytest.raises(InputError, match="geo extra"):
        pcakit.fit("sst.nc")


def test_months_since_are_dates_in_every_file():
    for name, part, year in ("a.nc", SST[24:], 1992), ("b.nc", SST[:24], 1990):
        part.assign_coords(time=("time", np.arange(24.0), {"units": f"months since {year}-01-01"})).to_netcdf(name)
    model = pcakit.fit(["a.nc", "b.nc"], 2, regress_out=["time", "time.month"])
    assert_allclose(model.explained_variance, pcakit.fit(SST, 2, regress_out=["time", "time.month"]).explained_variance)
    assert (model.transform(["a.nc", "b.nc"]).time.values == SST.time.values).all()


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"level": 500}, {"level": 850}, "differ along 'level'"),
        ({"depth": (("lat", "lon"), np.ones((9, 12)))}, {"depth": (("lat", "lon"), np.eye(9, 12))}, "along 'depth'"),
        ({"time": ("time", range(24), {"units": "s"})}, {"time": ("time", range(24), {"units": "h"})}, "count time"),
    ],
)
def test_files_that_differ_in_any_coordinate_are_not_joined(first, second, words):
    SST[:24].assign_coords(first).to_netcdf("a.nc")
    SST[24:].assign_coords(second).to_netcdf("b.nc")
    with pytest.raises(InputError, match=words):
        pcakit.fit(["a.nc", "b.nc"], 2)


def test_what_was_never_written_is_missing():
    SST.to_netcdf("sst.nc", encoding={"sst": {"_FillValue": None}})
    with netCDF4.Dataset("sst.nc", "a") as file:
        file["sst"][7] = np.ma.masked
    expected = pcakit.fit(SST.drop_isel(time=7), 2).explained_variance
    with pytest.warns(pcakit.DataWarning, match="Wholly blank"):
        assert_allclose(pcakit.fit("sst.nc", 2).explained_variance, expected)


def test_dates_choose_rows_and_join_a_sample_sheet(tmp_path):
    SST.to_netcdf("sst.nc")
    dates = SST.time.to_index()
    (tmp_path / "early.txt").write_text("\n".join(map(str, dates[:20])))
    fitted = json.loads(run("fit", "sst.nc", "-k", 2, "--remove", "early.txt", "--json").stdout)
    assert_allclose(fitted["explained_variance"], pcakit.fit(SST[20:], 2).explained_variance)

    runs = np.where(np.arange(48) < 15, "a", "b")
    pd.DataFrame({"time": dates, "run": runs})[::-1].to_csv("runs.csv", index=False)
    model = pcakit.fit(pcakit.scan("sst.nc", labels="runs.csv"), 2, regress_out="run")
    assert_allclose(model.explained_variance, pcakit.fit(SST, 2, regress_out=runs).explained_variance)
