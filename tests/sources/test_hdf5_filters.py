"""Compressed HDF5: plugins' filters, unknown ones, and very high ratios."""

import subprocess
import sys
import zlib

import anndata
import h5py
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from pcakit._formats.cells import hdf5
from pcakit._sources import hdf5_filters
from tests.helpers import assert_promises, counts

X = counts(60, 8).astype(float)


def run_python(code, *arguments):
    """Apart, since a plugin that wrote a file stays registered in its process."""
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def plugins():
    hdf5_filters.load_plugins()
    return pytest.importorskip("hdf5plugin")


@pytest.mark.slow
@pytest.mark.starts_python
@pytest.mark.parametrize("opened", ["path", "h5py.File(path)['x']"])
@pytest.mark.parametrize("plugin", ["Blosc", "Zstd", "LZ4"])
def test_a_plugins_filter_is_read(tmp_path, plugins, plugin, opened):
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        dataset = file.create_dataset("x", data=X, **getattr(plugins, plugin)())
        assert dataset.id.get_storage_size() < X.nbytes  # or the filter was skipped
    code = f"import sys, h5py, pcakit; path = sys.argv[1]; print(*pcakit.fit({opened}, 2).explained_variance)"
    assert_allclose(np.array(run_python(code, path).split(), float), pcakit.fit(X, 2).explained_variance)


@pytest.mark.slow
@pytest.mark.starts_python
def test_an_h5ad_with_a_plugins_filter(tmp_path, plugins):
    anndata.AnnData(sp.csr_matrix(X)).write_h5ad(path := tmp_path / "a.h5ad", compression=plugins.FILTERS["zstd"])
    code = "import sys, netCDF4, pcakit; print(*pcakit.fit(sys.argv[1], 2).explained_variance)"
    assert_allclose(np.array(run_python(code, path).split(), float), pcakit.fit(X, 2).explained_variance)


@pytest.mark.starts_python
def test_the_trial_has_the_plugins(tmp_path, plugins):
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        file.create_dataset("x", data=X, **plugins.Zstd())
    code = f"import sys; path = sys.argv[1]\n{hdf5._TRIAL}\nprint(h5py.File(path)['x'][:].sum())"
    assert float(run_python(code, path)) == X.sum()


def with_unknown_filter(group, key, shape):
    """Filters 256 to 511 are set aside for tests."""
    dataset = group.create_dataset(key, shape, float, chunks=shape, compression=300, allow_unknown_filter=True)
    dataset.id.write_direct_chunk((0,) * len(shape), b"packed")
    return dataset


@pytest.mark.parametrize(("spec", "remedy"), [(None, "pip install hdf5plugin"), (object(), "HDF5_PLUGIN_PATH")])
def test_an_unknown_filter_is_named(tmp_path, monkeypatch, spec, remedy):
    monkeypatch.setattr(hdf5_filters, "find_spec", lambda name: spec)
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        with_unknown_filter(file, "x", X.shape)
        file["sound"] = X
    message = rf"t\.h5' is compressed with HDF5's filter 300, .*{remedy}"
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.scan(path, sheet="x")
    with h5py.File(path) as file, pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(file["x"])
    assert_promises(pcakit.fit(pcakit.scan(path, sheet="sound"), 2), X)


def test_an_unknown_filter_among_the_labels(tmp_path):
    anndata.AnnData(X, obs={"depth": X[:, 0]}).write_h5ad(path := tmp_path / "a.h5ad")
    with h5py.File(path, "a") as file:
        attributes = dict(file["obs/depth"].attrs)
        del file["obs/depth"]
        with_unknown_filter(file["obs"], "depth", (60,)).attrs.update(attributes)
    with pytest.raises(pcakit.InputError, match="filter 300"):
        pcakit.fit(path)


@pytest.mark.filterwarnings("ignore:.*may swamp")
def test_any_ratio_of_compression_is_sound(tmp_path, tune):
    tune(hdf5_bytes=0)
    cells = np.zeros((2_000_000, 2))
    cells[0, 0] = 2_000_000
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_chunk(cells.shape)
    packed = cells.tobytes()
    for _ in range(2):  # which packs as tightly as bzip2, and needs no plugin
        properties.set_filter(h5py.h5z.FILTER_DEFLATE, h5py.h5z.FLAG_OPTIONAL, (9,))
        packed = zlib.compress(packed, 9)
    assert cells.nbytes > 1e5 * len(packed)
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        dataset = h5py.h5d.create(
            file.id, b"x", h5py.h5t.NATIVE_DOUBLE, h5py.h5s.create_simple(cells.shape), properties
        )
        dataset.write_direct_chunk((0, 0), packed)
    assert_allclose(pcakit.fit(path, 1).mean, [1, 0])


@pytest.mark.parametrize("chunks", [None, (10, 10)])
def test_a_matrix_that_was_hardly_written_is_refused(tmp_path, chunks):
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        dataset = file.create_dataset("x", (10**9, 1000), float, chunks=chunks)
        if chunks:
            dataset[0, 0] = 1
    with pytest.raises(pcakit.InputError, match="almost none"):
        pcakit.scan(path)
