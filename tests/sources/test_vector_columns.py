"""Tables of embeddings give the same answer from a path or from any frame, and their ids survive."""

import dask.dataframe as dd
import h5py
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from numpy.testing import assert_allclose

import pcakit
from tests.helpers import SOLVERS, assert_promises, command, with_spectrum

X = with_spectrum(90, 6, [5, 3, 2, 1, 1, 0.5]).astype("f4")
IDS = 2**60 + 3 * np.arange(90)
VECTORS = {
    "list": lambda x: pa.array(list(x)),
    "large": lambda x: pa.array(list(x), pa.large_list(pa.float32())),
    "fixed": lambda x: pa.array(list(x), pa.list_(pa.float32(), 6)),
    "nested": lambda x: pa.array(x.reshape(-1, 2, 3).tolist(), pa.list_(pa.list_(pa.float32(), 3), 2)),
    "tensor": lambda x: pa.FixedShapeTensorArray.from_numpy_ndarray(x.reshape(-1, 2, 3)),
}
HOLDERS = {
    "path": lambda path: path,
    "arrow": pq.read_table,
    "polars": pl.read_parquet,
    "pandas": pd.read_parquet,
    "pandas with arrow types": lambda path: pd.read_parquet(path, dtype_backend="pyarrow"),
    "dask": lambda path: dd.read_parquet(path, split_row_groups=True),
}


def write(path, vectors, **more):
    tokens = [list(range(1 + i % 4)) for i in range(len(vectors))]
    pq.write_table(pa.table({"id": IDS[: len(vectors)], "tokens": tokens, "embedding": vectors, **more}), path, 40)
    return path


def computed(scores):
    return np.asarray(scores.compute() if hasattr(scores, "compute") else scores)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", VECTORS)
def test_a_column_of_vectors(tmp_path, as_if_large, kind, holder):
    if (kind, holder) == ("tensor", "dask"):
        pytest.skip("Dask cannot read a tensor column")
    data = HOLDERS[holder](path := write(tmp_path / "t.parquet", VECTORS[kind](X)))
    model = pcakit.fit(data, 3, columns="embedding")
    assert_promises(model, X)
    assert model.feature_names == tuple(f"embedding_{j}" for j in range(6))
    assert pcakit.fit(data, 3, exclude="id").feature_names == model.feature_names
    for new in (data, path):
        assert_allclose(computed(model.transform(new)), model.transform(X), atol=1e-5)


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_null_vector_is_a_missing_row_and_a_short_one_an_error(tmp_path, holder):
    rows = [None, *X[1:50], None, *X[51:]]
    data = HOLDERS[holder](write(tmp_path / "t.parquet", pa.array(rows)))
    model = pcakit.fit(data, 3, columns="embedding", missing="drop")
    assert_promises(model, np.delete(X, [0, 50], axis=0))
    with pytest.warns(pcakit.DataWarning, match="NaN for"):
        assert np.flatnonzero(np.isnan(computed(model.transform(data))[:, 0])).tolist() == [0, 50]
    rows[7] = X[7, :4]
    with pytest.raises(pcakit.InputError, match=r"row 7 .* has 4 numbers in 'embedding'"):
        pcakit.fit(HOLDERS[holder](write(tmp_path / "u.parquet", pa.array(rows))), columns="embedding")


def test_scores_go_back_as_one_column_beside_typed_ids(tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.parquet", VECTORS["list"](X))
    out, model = tmp_path / "out" / "scores.parquet", tmp_path / "model.pca"
    out.parent.mkdir()
    flags = "--columns", "embedding", "-k", 2, "--scores", out, "--vector-column", "small", "--model", model
    for data, times in (tmp_path / "a.parquet", 1), (tmp_path / "?.parquet", 2):
        assert command("fit", data, *flags).exit_code == 0
        scores, expected = pl.read_parquet(out), np.tile(pcakit.load(model).transform(X), (times, 1))
        assert scores.schema == {"small": pl.Array(pl.Float32, 2), "id": pl.Int64, "tokens": pl.List(pl.Int64)}
        assert scores["id"].to_list() == IDS.tolist() * times
        assert_allclose(scores["small"].to_numpy(), expected, atol=1e-5)
    fitted = pcakit.load(model)
    assert_allclose(fitted.inverse_transform(out), fitted.inverse_transform(expected), atol=1e-5)
    assert_allclose(np.stack(fitted.transform(X, vector_column="v")["v"]), expected[:90], atol=1e-5)
    lazy = fitted.transform(dd.read_parquet(tmp_path / "a.parquet"), vector_column="v")
    assert_allclose(np.stack(lazy.compute()["v"]), expected[:90], atol=1e-5)
    with pytest.raises(pcakit.InputError, match=r"Write \.parquet"):
        fitted.transform(X, out=tmp_path / "s.csv", vector_column="v")


@pytest.mark.parametrize("index", [pd.RangeIndex(50, 140), pd.Index(IDS), pd.Index(IDS, name="key")], ids=range(3))
@pytest.mark.parametrize("holder", ["path", "arrow", "pandas", "dask", "written by dask", "two files"])
def test_a_pandas_index_is_no_variable_and_is_kept(tmp_path, index, holder):
    frame = pd.DataFrame(X, index, list("abcdef"))
    frame.to_parquet(path := tmp_path / "t.parquet")
    if holder == "written by dask":
        dd.from_pandas(frame, 3).to_parquet(data := tmp_path / "parts")
    elif holder == "two files":
        frame[:30].to_parquet(path)
        frame[30:].to_parquet(tmp_path / "u.parquet")
        data = tmp_path / "*.parquet"
    else:
        data = HOLDERS[holder](path) if holder != "dask" else dd.from_pandas(frame, 3)
    model = pcakit.fit(data, 2)
    assert model.feature_names == tuple("abcdef")
    model.transform(data, out=(out := tmp_path / "s.parquet"))
    assert pl.read_parquet(out)[:, 0].to_list() == index.to_list()


def test_a_hive_folder(tmp_path):
    table = pa.table({"e": VECTORS["list"](X), "year": 2020 + np.arange(90) // 45, "site": ["a/b", None, "c"] * 30})
    pq.write_to_dataset(table, folder := tmp_path / "set", partition_cols=["year", "site"])
    (folder / "_SUCCESS").touch()
    (folder / "year=2020" / ".part.crc").write_bytes(b"crc")
    pq.write_table(table.select(["e"])[:0], folder / "empty.parquet")
    model = pcakit.fit(folder, 3)
    assert_promises(model, X)
    model.transform(folder, out=tmp_path / "scores.parquet")
    found = pl.read_parquet(tmp_path / "scores.parquet").sort("PC1")
    expected = pl.from_arrow(table)[model.transform(X)[:, 0].argsort()]
    assert found["year", "site"].equals(expected["year", "site"])
    (folder / "_delta_log").mkdir()
    with pytest.raises(pcakit.InputError, match="Delta"):
        pcakit.fit(folder)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("library", ["h5py", "zarr"])
def test_stored_arrays_are_read_by_blocks(tmp_path, as_if_large, monkeypatch, library, solver):
    x, sizes = with_spectrum(600, 6, [5, 3, 2, 1, 1, 0.5]), []
    with h5py.File(tmp_path / "t.h5", "w") as file:
        store = file.create_dataset("x", data=x, chunks=(50, 3)) if library == "h5py" else zarr.array(x, chunks=(50, 3))
        read = type(store).__getitem__
        monkeypatch.setattr(type(store), "__getitem__", lambda *given: sizes.append(read(*given).size) or read(*given))
        monkeypatch.delattr(type(store), "__array__")
        model = pcakit.fit(store, 2, columns=[0, 1, 2, 5], solver=solver)
        assert max(sizes) < x.size or solver == "gram"
        assert_promises(model, x[:, [0, 1, 2, 5]])
        assert_allclose(model.transform(store), model.transform(x), atol=1e-12)


def test_masked_rows_and_bfloat16():
    masked = np.ma.masked_greater(X, np.quantile(X, 0.95))
    assert masked.mask.any()
    assert_allclose(pcakit.fit(list(masked), missing="mean").mean, masked.mean(axis=0), atol=1e-6)
    small = X.astype(ml_dtypes.bfloat16)
    model = pcakit.fit(small, 2)
    assert_promises(model, small.astype("f4"))
    assert model.transform(small).dtype == np.float32


def test_what_only_resembles_vectors_stays_a_label():
    frame = pd.DataFrame(X).assign(
        tags=[[i, 1] if i != 3 else [] for i in range(90)], sets=[{i, -1} for i in range(90)]
    )
    assert_promises(pcakit.fit(frame), X)


def test_a_part_with_only_null_vectors(tmp_path):
    for name, vectors in {"0": [None] * 5, "1": list(X), "2": pa.nulls(3, pa.list_(pa.float32()))}.items():
        pq.write_table(pa.table({"e": vectors}), tmp_path / f"{name}.parquet")
    assert_promises(pcakit.fit(tmp_path, missing="drop"), X)


def test_an_index_can_be_asked_for_and_a_stale_range_is_not_used(tmp_path):
    frame = pd.DataFrame(X, range(50, 140), list("abcdef"))
    assert_promises(pcakit.fit(pa.Table.from_pandas(frame.set_index("a")), columns=list("abc")), X[:, :3])
    rows = pa.Table.from_pandas(frame).slice(10)
    with pa.ipc.new_file(path := tmp_path / "t.arrow", rows.schema) as writer:
        writer.write(rows)
    assert pcakit.fit(path).transform(path).index[0] == 0


def test_a_column_of_objects_that_holds_nothing_is_a_label():
    assert_promises(pcakit.fit(pd.DataFrame(X).assign(note=pd.Series([None] * 90, dtype=object))), X)
