"""One grid: containers × solvers × dtypes × options, against a float64 SVD."""

import decimal
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit._model import result_of
from tests.helpers import CONTAINERS, SOLVERS, assert_promises, counts, prepared

N, D = 70, 36
WEIGHTS = np.random.default_rng(1).integers(0, 4, N) * 0.75
OPTIONS = {
    "plain": {},
    "scaled": {"scale": True},
    "uncentred": {"center": False, "scale": "pareto", "ddof": 0},
    "weighted": {"weights": WEIGHTS, "scale": np.linspace(0.5, 2, D)},
    "counts": {"normalize": 100, "log1p": True, "top_variable": 20, "scale": True},
    "filled": {"missing": "mean", "scale": True, "weights": WEIGHTS, "top_variable": 30},
    "dropped": {"missing": "drop", "normalize": 1e4},
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.sampled
def test_grid(as_if_large, container, solver, dtype):
    for options in OPTIONS.values():
        x = counts(N, D).astype(dtype)
        if "missing" in options and dtype != "i2":
            x[np.random.default_rng(2).random(x.shape) < 0.01] = np.nan
        data = CONTAINERS[container](x)
        model = pcakit.fit(data, 10, solver=solver, threads=2, **options)
        assert_promises(model, x, **options)
        assert model.accuracy.solver == solver

        rows = ~np.isnan(x).any(axis=1) if options.get("missing") == "drop" else slice(None)
        expected = (prepared(x, **options)[0] @ model.components.T)[rows]
        scores = np.asarray(model.transform(CONTAINERS[container](x[rows])))
        assert scores.dtype == ("f4" if dtype == "f4" else "f8")
        assert_allclose(scores, expected, atol=(1e-5 if dtype == "f4" else 1e-12) * np.abs(expected).max())


@pytest.mark.parametrize("container", ["c", "fortran", "csr", "csc", "polars"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("shape", [(400, 30), (25, 300)])
@pytest.mark.parametrize("k", [0.8, 24])
def test_shapes_and_shares(as_if_large, container, solver, shape, k):
    x = counts(*shape) * (np.random.default_rng(0).random(shape) < 0.12) * 1.0
    model = pcakit.fit(CONTAINERS[container](x), k, solver=solver)
    assert_promises(model, x)
    if k < 1:
        assert model.explained_variance_ratio[:-1].sum() < k <= model.explained_variance_ratio.sum()


@pytest.mark.parametrize("container", ["csr", "csc", "csr-scrambled", "csc-scrambled"])
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
@pytest.mark.sampled
def test_mostly_empty_columns(as_if_large, tune, container, solver, dtype):
    tune(compact_width=0)
    x = np.zeros((N, 6 * D), dtype)
    x[:, 3::6] = counts(N, D)
    for options in ({}, OPTIONS["uncentred"], {"weights": WEIGHTS, "scale": True}, {"normalize": 100, "log1p": True}):
        model = pcakit.fit(CONTAINERS[container](x), 10, solver=solver, threads=2, **options)
        assert result_of(model).in_use is not None
        assert_promises(model, x, **options)
        expected = prepared(x, **options)[0] @ model.components.T
        scores = model.transform(CONTAINERS[container](x))
        assert_allclose(scores, expected, atol=(1e-5 if dtype == "f4" else 1e-12) * np.abs(expected).max())


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i4", "u8", "i8", "f2", ">f4", ">f8", ">i4", "g"])
def test_every_real_dtype(as_if_large, dtype):
    x = np.minimum(counts(N, D), 100).astype(dtype)
    assert_promises(pcakit.fit(x, 4), x.astype(x.dtype.newbyteorder("=")))


def test_odd_holders(tmp_path):
    x = counts(N, 5) * 1.0
    np.save(tmp_path / "x.npy", x)
    unaligned = np.zeros(x.nbytes + 1, "u1")[1:].view("f8").reshape(x.shape)
    unaligned[:] = x
    holders = [x.tolist(), x.astype(object), x.view(np.matrix), np.load(tmp_path / "x.npy", mmap_mode="r"), unaligned]
    holders += [tmp_path / "x.npy", sp.coo_array(x), sp.lil_array(x), pd.DataFrame(x), pd.DataFrame(x).astype(object)]
    holders += [pd.DataFrame(x).astype("Int64"), pd.DataFrame(x).astype("double[pyarrow]")]
    holders += [pd.DataFrame(x).astype(pd.SparseDtype(float, 0)), pd.DataFrame(x).map(decimal.Decimal)]
    holders += [pl.DataFrame(x).cast(pl.Decimal(10, 2)), pa.table(pl.DataFrame(x).cast(pl.UInt16))]
    for holder in holders:
        assert_promises(pcakit.fit(holder), x)


def test_gaps_in_every_spelling():
    x = counts(N, 5) * 1.0
    x[3, 1] = x[9, 4] = np.nan
    frame = pl.DataFrame(x).fill_nan(None).cast(pl.Int32)
    for holder in (
        np.ma.array(np.nan_to_num(x), mask=np.isnan(x)),
        pd.DataFrame(x).astype("Int64"),
        frame,
        pa.table(frame),
    ):
        with pytest.warns(pcakit.DataWarning, match="2 missing values"):
            pcakit.fit(holder)
        assert_promises(pcakit.fit(holder, missing="mean"), x)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_choosing_columns_by_position(as_if_large, container, solver):
    x = counts(N, 12) * 1.0
    x[:, 3] = np.inf if "scrambled" not in container else 1
    model = pcakit.fit(CONTAINERS[container](x), 3, columns=[9, 0, 3, 4, 5, -1], exclude=[3], solver=solver)
    chosen = x[:, [9, 0, 4, 5, 11]]
    assert_promises(model, chosen)
    assert_allclose(model.transform(CONTAINERS[container](x)), prepared(chosen)[0] @ model.components.T, atol=1e-11)


def test_weights_count_as_rows():
    x, weights = counts(N, 6), np.arange(N) % 4
    weighted, repeated = pcakit.fit(x, weights=weights, scale=True), pcakit.fit(x.repeat(weights, axis=0), scale=True)
    assert_allclose(weighted.explained_variance, repeated.explained_variance)
    assert_allclose(weighted.components, repeated.components, atol=1e-10)


def test_binomial_scaling():
    x = np.random.default_rng(0).binomial(2, np.linspace(0, 0.5, 8), (N, 8))
    p = x.mean(axis=0) / 2
    assert_promises(pcakit.fit(x, 4, scale="binomial"), x, scale=np.sqrt(2 * p * (1 - p)))


@pytest.mark.parametrize("container", ["c", "fortran", "csr-scrambled", "csc-scrambled"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_the_input_is_never_changed(container, solver):
    x = counts(N, D) * 1.0
    x[2, 2] = np.nan
    data = CONTAINERS[container](x)
    arrays = [data.data, data.indices, data.indptr] if sp.issparse(data) else [data]
    before = [array.copy() for array in arrays]
    pcakit.fit(data, 3, solver=solver, missing="mean", **OPTIONS["counts"]).transform(data)
    for array, copy in zip(arrays, before, strict=True):
        assert_array_equal(array, copy)


@pytest.mark.parametrize("kind", ["float32", "uint8", "fortran", "pandas", "sparse"])
def test_a_large_input_is_never_copied(kind):
    rng = np.random.default_rng(0)
    if kind == "sparse":
        data = sp.random_array((200_000, 5000), density=0.002, format="csr", rng=rng)
        data.data[data.indices < 3] *= 30
    else:
        data = rng.integers(0, 256, (400_000, 100), "u1")
        data = data if kind == "uint8" else data.astype("f4", order="F" if kind == "fortran" else "C")
        data = (
            pd.DataFrame(data, copy=False).assign(label=pd.Categorical(np.zeros(len(data))))
            if kind == "pandas"
            else data
        )
    tracemalloc.start()
    try:
        pcakit.fit(data, 2, scale=kind != "sparse", threads=2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 38e6  # the smallest dense input is 40 MB


def test_arrow_tables_of_many_rows_and_with_an_index(as_if_large):
    x = counts(2000, 12)
    table = pa.Table.from_pandas(pd.DataFrame(x, np.arange(2000) ** 2))
    for data in (table, table.to_batches()[0]):
        assert_promises(pcakit.fit(data, 3), x)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array])
def test_sparse_rows_stay_sparse_under_a_model_with_large_means(kind):
    rng = np.random.default_rng(0)
    model = pcakit.fit(rng.normal(1000, 1, (30, 2000)), 3)
    new = kind(sp.random_array((20_000, 2000), density=0.001, rng=0))
    scores, peak = with_peak(lambda: model.transform(new))
    assert peak < 8 * np.prod(new.shape) / 50
    assert_allclose(scores, new @ model.components.T - model.mean @ model.components.T, rtol=1e-12)


@pytest.mark.slow
def test_transform_keeps_to_the_budget(tmp_path):
    x = counts(40_000, 100).astype(float)
    pl.DataFrame(x).write_parquet(path := tmp_path / "x.parquet")
    options = {"log1p": True, "normalize": 100, "threads": 2}
    roomy, tight = pcakit.fit(x[:500], 2, **options), pcakit.fit(x[:500], 2, memory="2MB", **options)
    expected, unbounded = with_peak(lambda: roomy.transform(x))
    for run in (lambda: tight.transform(x), lambda: roomy.transform(x, memory="2MB")):
        scores, peak = with_peak(run)
        assert peak < 2e6 + 2 * scores.nbytes < unbounded
        assert_allclose(scores, expected, atol=1e-9)
    assert_allclose(tight.transform(path), expected, atol=1e-9)


def with_peak(run):
    tracemalloc.start()
    try:
        return run(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def _spoil(matrix):
    if matrix.format == "lil":
        matrix.data[3].extend([1.0] * 100_000)
    elif matrix.format == "dia":
        matrix.offsets = matrix.offsets[:1]
    else:
        matrix.indptr[2] = 10**8


@pytest.mark.parametrize("kind", [sp.bsr_array, sp.lil_array, sp.dia_array])
def test_a_layout_is_checked_before_scipy_converts_it(kind):
    x = counts(30, 6).astype(float)
    model, matrix = pcakit.fit(kind(x), 2), kind(x)
    assert_promises(model, x)
    _spoil(matrix)
    for use in (pcakit.fit, model.transform):
        with pytest.raises(pcakit.InputError, match="Rebuild the matrix"):
            use(matrix)


def test_a_batch_with_bad_indices_is_refused():
    batches = [sp.csc_array(np.ones((5, 3))) for _ in range(2)]
    batches[1].indices[:] = 10**9
    with pytest.raises(pcakit.InputError, match="sparse matrix"):
        pcakit.fit(batches)
