"""The CF conventions in HDF5 and Zarr. The stores are laid out as xarray writes them."""

import base64
import pickle
import struct
from contextlib import nullcontext

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit._formats.arrays.zarr_store import lazy_zarr
from pcakit._formats.cells import hdf5
from pcakit._sources import as_table
from pcakit._sources.encoding import encoding_of
from tests.helpers import assert_promises, command, counts

HAS_FORMAT_3 = int(zarr.__version__.partition(".")[0]) >= 3
ZARRS = ["zarr2", pytest.param("zarr3", marks=pytest.mark.skipif(not HAS_FORMAT_3, reason="needs zarr 3"))]
KINDS = ["hdf5", "chunked hdf5", *ZARRS]
CELLS = counts(40, 5) % 50
GAPS = np.random.default_rng(0).random(CELLS.shape) < 0.1


@pytest.fixture(autouse=True)
def no_trial(monkeypatch):
    """It starts a process for each file."""
    monkeypatch.setattr(hdf5, "try_apart", lambda *given: None)


@pytest.fixture(params=["small", "large"])
def size(request, tune):
    if request.param == "large":
        request.getfixturevalue("streamed")
        tune(hdf5_bytes=0, mapped_bytes=200)


def write(path, kind, variables, group_attributes=(), is_cf=True):
    """Each variable is its cells and its attributes."""
    if kind.endswith("hdf5"):
        with h5py.File(path, "w") as file:
            file.attrs.update(group_attributes)
            for key, (cells, attributes) in variables.items():
                dataset = file.create_dataset(key, data=cells, compression="gzip" if "chunked" in kind else None)
                dataset.attrs.update(attributes)
                if is_cf:
                    dataset.dims[0].attach_scale(file.create_dataset(f"{key}_rows", (len(cells),), "f4"))
        return path
    group = zarr.open_group(str(path), mode="w", **({"zarr_format": int(kind[-1])} if HAS_FORMAT_3 else {}))
    group.attrs.update(dict(group_attributes))
    for key, (cells, attributes) in variables.items():
        attributes = {name: np.asarray(value).tolist() for name, value in attributes.items()}
        dimensions, options = [f"n{length}" for length in cells.shape], {"fill_value": 0}
        if kind == "zarr2" and is_cf:
            options["fill_value"] = attributes.pop("_FillValue", None)
            attributes["_ARRAY_DIMENSIONS"] = dimensions
        elif is_cf:
            options["dimension_names"] = dimensions
            if "_FillValue" in attributes and cells.dtype.kind == "f":
                attributes["_FillValue"] = base64.b64encode(struct.pack("<d", attributes["_FillValue"])).decode()
        create = group.create_array if HAS_FORMAT_3 else group.create_dataset
        array = create(key, shape=cells.shape, dtype=cells.dtype, chunks=(16, *cells.shape[1:]), **options)
        array[...] = cells
        array.attrs.update(attributes)
    if HAS_FORMAT_3 and kind == "zarr2":
        zarr.consolidate_metadata(str(path))
    return path


def coded(code, dtype, cells=CELLS):
    return np.where(GAPS, code, cells).astype(dtype)


def numbers(table):
    return np.concatenate([part.to_array() for part in table.parts(np.arange(table.n_columns))])


GAPPY = coded(np.nan, float)
#: The stored cells, their attributes, and the values that they stand for.
ENCODINGS = {
    "fill value": (coded(-9999, "f8"), {"_FillValue": -9999.0}, GAPPY),
    "zero as the code": (coded(0, "u2", CELLS + 1), {"_FillValue": 0}, GAPPY + 1),
    "float32 code": (coded(1e20, "f4"), {"_FillValue": np.float32(1e20)}, GAPPY),
    "float64 code of float32": (coded(-999.9, "f4"), {"missing_value": -999.9}, GAPPY),
    "several codes": (
        coded(-1 - np.arange(200).reshape(40, 5) % 3, "i2"),
        {"_FillValue": -1, "missing_value": [-2, -3]},
        GAPPY,
    ),
    "code as text": (coded(-99, "i4"), {"missing_value": "-99"}, GAPPY),
    "codes that no cell can hold": (CELLS.astype("u1"), {"missing_value": [256, 1.5, np.nan, -255]}, CELLS),
    "neighbours in int64": (
        coded(2**62 + 1, "i8", np.full(CELLS.shape, 2**62)),
        {"_FillValue": 2**62 + 1},
        coded(np.nan, float, 2.0**62),
    ),
    "packed": (
        coded(-32767, ">i2"),
        {"_FillValue": -32767, "scale_factor": [0.01], "add_offset": 273.15},
        GAPPY * 0.01 + 273.15,
    ),
    "scaled": (CELLS.astype("i2"), {"scale_factor": 0.5}, CELLS / 2),
    "offset": (CELLS.astype("i2"), {"add_offset": 7}, CELLS + 7),
    "unsigned": (coded(255, "u1", CELLS + 150).view("i1"), {"_Unsigned": "true", "_FillValue": -1}, GAPPY + 150),
    "signed": (coded(-128, "i1", -CELLS).view("u1"), {"_Unsigned": "false", "_FillValue": 128}, -GAPPY),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_reader_decodes(tmp_path, size, kind, encoding):
    cells, attributes, values = ENCODINGS[encoding]
    path = write(tmp_path / "store", kind, {"v": (cells, attributes)})
    assert_array_equal(numbers(pcakit.scan(path)), values)
    assert_array_equal(numbers(pcakit.scan(path, transpose=True)), values.T)
    if kind.startswith("zarr"):
        assert_array_equal(numbers(as_table(zarr.open(str(path))["v"])), values)
        assert_array_equal(lazy_zarr(str(path), "store", None).compute(), values)
    else:
        with h5py.File(path) as file:
            assert_array_equal(numbers(as_table(file["v"])), values)


@pytest.mark.parametrize("kind", KINDS)
def test_each_file_has_its_own_encoding_under_any_option(tmp_path, size, kind):
    """The first file's code is a value in the second."""
    first = write(tmp_path / "a", kind, {"v": (coded(99, "i2"), {"_FillValue": 99, "scale_factor": 0.5})})
    second = write(tmp_path / "b", kind, {"v": (coded(-1, "i2", 99 - CELLS), {"missing_value": -1, "add_offset": 2.0})})
    values = np.vstack([GAPPY / 2, 101 - GAPPY])
    assert (values == 101).any()
    assert_promises(pcakit.fit([first, second], 3, missing="mean"), values, missing="mean")
    assert_array_equal(numbers(pcakit.scan([first, second], take=[1, 3], n_rows=50)), values[:50, [1, 3]])
    assert_array_equal(numbers(pcakit.scan([first, second], transpose=True)), values.T)
    for solver in ("gram", "krylov"):
        assert_promises(pcakit.fit(first, 2, missing="mean", solver=solver), values[:40], missing="mean")


@pytest.mark.parametrize("kind", KINDS)
def test_the_estimator_decodes(tmp_path, kind):
    path = write(tmp_path / "t", kind, {"x": (coded(-9, "i2"), {"_FillValue": -9, "scale_factor": 0.5})})
    with h5py.File(path) if "hdf5" in kind else nullcontext(zarr.open(str(path))) as store:
        scores = pcakit.PCA(2, missing="mean").fit_transform(store["x"])
    assert_allclose(scores, pcakit.PCA(2, missing="mean").fit_transform(GAPPY / 2), atol=1e-10)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_keeps_no_code(tmp_path, kind):
    model = pcakit.fit(write(tmp_path / "a", kind, {"v": (coded(99, "i2"), {"_FillValue": 99})}), 2, missing="mean")
    assert_allclose(model.mean, np.nanmean(GAPPY, axis=0))
    new = coded(99, float)
    assert_allclose(model.transform(write(tmp_path / "b", kind, {"v": (new, {})})), model.transform(new), atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("is_cf", [False, True])
def test_zeros_stay_where_no_code_is_declared(tmp_path, kind, is_cf):
    assert (CELLS == 0).any()
    path = write(tmp_path / "store", kind, {"v": (CELLS.astype("i4"), {"scale_factor": 2.0})}, is_cf=is_cf)
    assert_array_equal(numbers(table := pcakit.scan(path)), 2 * CELLS)
    assert not table.notes


def test_zeros_that_become_gaps_get_a_note(tmp_path):
    path = write(tmp_path / "store", "zarr2", {"v": (CELLS, {"_FillValue": 0})})
    assert any("Zeros were read as missing" in note for note in pcakit.fit(path, missing="mean").notes)


@pytest.mark.parametrize(
    ("stored", "attributes", "decoded"),
    [
        ("f4", {"_FillValue": np.nan}, None),
        ("i2", {"missing_value": "none", "units": "K"}, None),
        ("f4", {"_FillValue": 1e20}, "f4"),
        ("i2", {"_FillValue": -1}, "f8"),
        ("i2", {"scale_factor": np.float32(0.1), "add_offset": np.float32(5)}, "f4"),
        ("i2", {"scale_factor": 0.1, "add_offset": 5.0}, "f8"),
        ("i4", {"scale_factor": np.float32(0.1), "add_offset": np.float32(5)}, "f8"),
    ],
)
def test_the_decoded_type(tmp_path, stored, attributes, decoded):
    with h5py.File(write(tmp_path / "t.h5", "hdf5", {"v": (CELLS.astype(stored), attributes)})) as file:
        encoding = encoding_of(file["v"])
    if decoded is None:
        assert encoding is None
    else:
        assert encoding.decoded == decoded


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [[1.0, 2.0], "tenths"], ids=str)
def test_a_scale_must_be_one_number(tmp_path, kind, scale):
    with pytest.raises(pcakit.InputError, match=r"scale_factor of the array '/v' .* one finite number"):
        pcakit.fit(write(tmp_path / "store", kind, {"v": (CELLS, {"scale_factor": scale})}))


@pytest.mark.parametrize("kind", ZARRS)
def test_workers_decode_a_store_at_a_url(tmp_path, store, kind):
    cells, attributes, values = ENCODINGS["packed"]
    write(tmp_path / "x.zarr", kind, {"v": (cells, attributes)})
    lazy = pickle.loads(pickle.dumps(lazy_zarr(f"{store}/x.zarr", "x.zarr", "v")))
    assert (lazy.dtype, lazy.numblocks) == (float, (3, 1))
    assert_array_equal(lazy.compute(), values)
    assert_allclose(pcakit.fit(lazy, 2, missing="mean").mean, np.nanmean(values, axis=0), rtol=1e-14)


BESIDE = {
    "time": (np.arange(40.0), {"bounds": "edges"}),
    "edges": (np.arange(80.0).reshape(40, 2) ** 2, {}),
    "depth_bnds": (np.ones((7, 2)), {}),
    "phi": (np.ones((4, 5)), {"units": "degrees_north"}),
    "lambda": (np.ones((4, 5)), {"standard_name": "longitude"}),
    "lat": (np.ones((4, 5)), {"bounds": "corners"}),
    "corners": (np.ones((4, 5, 4)), {}),
}
GRID = counts(40, 20).reshape(40, 4, 5).astype(float)


@pytest.mark.parametrize("kind", KINDS)
def test_the_data_are_found_among_their_coordinates(tmp_path, kind):
    references = {"coordinates": "height", "cell_measures": "area: cell", "ancillary_variables": "flags"}
    others = {key: (np.ones((40, 5)), {}) for key in ("height", "cell", "flags", "shared")}
    variables = BESIDE | others | {"area": (CELLS, references)}
    path = write(tmp_path / "store", kind, variables, {"coordinates": "shared"})
    assert_array_equal(numbers(pcakit.scan(path)), CELLS)
    assert_array_equal(numbers(pcakit.scan(path, sheet="edges")), BESIDE["edges"][0])


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_alone_are_no_data(tmp_path, kind):
    path = write(tmp_path / "store", kind, {key: BESIDE[key] for key in ("time", "edges")})
    with pytest.raises(pcakit.InputError, match=r"no matrix of data.*sheet='edges'"):
        pcakit.fit(path)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sheet", [None, "sst"])
@pytest.mark.parametrize("beside", [BESIDE, {"land": (np.eye(4, 5), {})}], ids=["bounds", "mask"])
def test_a_grid_is_found_among_its_coordinates(tmp_path, kind, sheet, beside):
    path = write(tmp_path / "store", kind, beside | {"sst": (GRID, {})})
    assert_promises(pcakit.fit(pcakit.scan(path, sheet=sheet), 2, dim=0, column_weights=False), GRID.reshape(40, 20))


@pytest.mark.parametrize("kind", KINDS)
def test_the_remedy_for_a_plain_grid_works(tmp_path, kind):
    grid = GRID.copy()
    grid[:, 0, 0] = np.nan
    path = write(tmp_path / "store", kind, {"images": (grid, {})}, is_cf=False)
    with pytest.raises(pcakit.InputError, match="dim=0"):
        pcakit.fit(path)
    assert_promises(pcakit.fit(path, 2, dim=0), GRID.reshape(40, 20)[:, 1:])


@pytest.mark.parametrize("kind", KINDS)
def test_a_plain_matrix_beside_images_is_read_with_a_note(tmp_path, kind):
    path = write(tmp_path / "store", kind, {"images": (GRID, {}), "features": (CELLS, {})}, is_cf=False)
    result = command("fit", path)
    assert result.exit_code == 0
    assert "'features', and not 'images'" in result.output
