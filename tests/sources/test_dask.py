import itertools
import json
import os
import pickle
import re
import runpy
import sys
from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import sparse
import zarr
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import stats
from pcakit._model import result_of
from tests.helpers import OPTIONS, SOLVERS, WINE, assert_promises, command, counts, gappy, with_spectrum
from tests.samples.grids import field


def uneven(n):
    return 0, n // 2, 1, 0, n - n // 2 - 1


def unknown(array):
    return array[da.ones(len(array), dtype=bool, chunks=array.chunks[0])]


def frame(x):
    table = pd.DataFrame(x).add_prefix("c").assign(kind=["a", "b"] * (len(x) // 2))
    ends = np.cumsum(uneven(len(x)))
    return dd.from_map(lambda rows: table.iloc[rows], list(map(slice, [0, *ends], ends)), meta=table.iloc[:0])


COLLECTIONS = {
    "rows": lambda x: da.from_array(x, (uneven(len(x)), -1)),
    "columns": lambda x: da.from_array(x, (-1, uneven(x.shape[1]))),
    "grid": lambda x: da.from_array(x, (len(x) // 3, x.shape[1] // 2 - 1)),
    "unknown": lambda x: unknown(da.from_array(x, (uneven(len(x)), x.shape[1] // 2))),
    "csr": lambda x: COLLECTIONS["rows"](x).map_blocks(sp.csr_matrix),
    "csc-grid": lambda x: COLLECTIONS["grid"](x).map_blocks(sp.csc_array),
    "coo": lambda x: COLLECTIONS["columns"](x).map_blocks(sparse.COO),
    "frame": frame,
}


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as own:
        yield own


@pytest.fixture
def client(cluster, in_this_thread):
    with Client(cluster, set_as_default=False) as own, dask.config.set(scheduler=own):
        own.wait_for_workers(1, timeout=60)
        yield own


@pytest.mark.parametrize("kind", COLLECTIONS)
@pytest.mark.parametrize("shape", [(90, 12), (16, 70)])
@pytest.mark.sampled
def test_every_chunking_and_solver(tune, kind, shape):
    tune(joined_bytes=6000)
    data = COLLECTIONS[kind](x := counts(*shape).astype(float))
    for solver in SOLVERS:
        assert_promises(model := pcakit.fit(data, 3, solver=solver, scale=True), x, scale=True)
    ours, local = result_of(model).spectrum.rows, result_of(pcakit.fit(x, 3, scale=True)).spectrum.rows
    assert (ours is None) == (local is None) == (shape == (90, 12))
    if local:
        assert_allclose(ours.squares * model.total_variance, local.squares * model.total_variance, atol=1e-8)
    scores = model.transform(data)
    assert dask.is_dask_collection(scores)
    assert_allclose(scores.compute(), model.transform(x), atol=1e-10)
    assert_allclose(model.inverse_transform(scores).compute(), model.inverse_transform(model.transform(x)), atol=1e-9)


@pytest.mark.slow
def test_a_grid_on_a_cluster(client):
    grid = field()
    model, local = pcakit.fit(grid.chunk(time=20, lat=5), 3), pcakit.fit(grid, 3)
    assert_allclose(model.explained_variance, local.explained_variance)
    assert_allclose(model.transform(grid.chunk(time=20)).compute(), local.transform(grid), atol=1e-9)


@pytest.mark.parametrize("options", OPTIONS, ids=lambda options: "-".join(options))
@pytest.mark.parametrize(("kind", "solver"), [("frame", "auto"), ("unknown", "gram"), ("csr", "krylov")])
@pytest.mark.sampled
def test_every_option_on_a_cluster(client, options, kind, solver):
    assert_promises(pcakit.fit(COLLECTIONS[kind](x := gappy()), 2, solver=solver, **options), x, **options)


def test_tall_data_take_one_pass_even_with_unknown_sizes_and_a_column_of_weights():
    table, reads = pd.DataFrame(counts(400, 6)).add_prefix("c"), []

    def read(first):
        reads.append(first)
        return table[first : first + 100]

    model = pcakit.fit(
        dd.from_map(read, range(0, 400, 100), meta=table[:0]), 2, weights="c0", columns=["c4", "c1", "c2"]
    )
    assert sorted(reads) == [0, 0, 100, 200, 300]  # the first rows are looked at for codes
    assert_promises(model, table[["c4", "c1", "c2"]].to_numpy(), weights=table.c0)
    model.transform(dd.from_map(read, [0], meta=table[:0]))
    assert len(reads) == 5


@pytest.mark.slow
def test_the_estimator_and_the_statistics_on_a_cluster(client):
    x = counts(120, 8).astype("f4")
    lazy, table = frame(x), frame(x).compute()
    pca = pcakit.PCA(2, whiten=True)
    scores = pca.fit_transform(COLLECTIONS["unknown"](x))
    assert (scores.dtype, pca.n_samples_) == (np.float32, 120)
    assert_allclose(scores.compute(), pcakit.PCA(2, whiten=True).fit_transform(x), atol=1e-5)
    assert list(pcakit.PCA().fit(lazy.drop(columns="kind")).feature_names_in_) == list(table)[:8]
    model = pcakit.fit(lazy, 2, exclude="c0")
    for result in (
        lambda data: stats.outliers(model, data),
        lambda data: stats.observations(model, data),
        lambda data: stats.supplementary(model, data).v_tests,
        lambda data: stats.supplementary(model, data).correlations,
        lambda data: stats.choose_k(data, "cv").evidence,
        lambda data: stats.bootstrap(data, 1, n_resamples=20).variances,
        lambda data: pcakit.fit(data.assign(c1=data.c1.mask(data.c2 > 4)), 1, missing="iterative", tol=1e-3).loadings,
    ):
        pd.testing.assert_frame_equal(result(lazy), result(table), rtol=1e-3, atol=1e-4)


def test_errors_name_the_row_of_the_whole(client):
    x = np.ones((40, 6))
    x[33, 1] = np.inf
    with pytest.raises(pcakit.InputError, match=r"Row 33 .* 'c1' is infinity"):
        pcakit.fit(frame(x))
    with pytest.raises(pcakit.InputError, match="no rows"):
        pcakit.fit(frame(x).query("c0 > 5"))
    with pytest.raises(pcakit.InputError, match="sizes that it declares"):
        pcakit.fit(da.ones((9, 3), chunks=3).map_blocks(lambda chunk: chunk[1:]))


@pytest.mark.parametrize("solver", ["covariance", "krylov"])
def test_no_block_reaches_the_client(client, solver):
    sizes = []
    with dask.config.set(scheduler=lambda *graph, **how: sizes.append(own := client.get(*graph, **how)) or own):
        pcakit.fit(da.random.default_rng(0).normal(size=(80_000, 10), chunks=(20_000, 10)), 2, solver=solver)
    assert 0 < max(len(pickle.dumps(own)) for own in sizes) < 10_000


@pytest.mark.parametrize("path", ["parts", "wine.parquet", "x.zarr"])
@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.sampled
def test_the_command_on_a_cluster(cluster, tmp_path, store, monkeypatch, path, is_remote):
    table = pd.read_csv(WINE)
    table.to_parquet(tmp_path / "wine.parquet", row_group_size=50)
    table.to_parquet(tmp_path / "parts", partition_cols=["cultivar"])
    zarr.array(table.select_dtypes("number").to_numpy(), chunks=(50, 5), store=str(tmp_path / "x.zarr"))
    monkeypatch.chdir(tmp_path)
    flags = "--scale", "-k", 3, "--scheduler", cluster.scheduler_address
    done = command("fit", f"{store}/{path}" if is_remote else path, *flags, "--scores", "s.csv", "--model", "m.pca")
    assert "on Dask): 178 rows, 13 variables" in done.stdout, done.output
    command("fit", path, *flags[:3], "--scores", "here.csv")
    command("transform", "m.pca", path, "-o", "later.csv")
    for other in ("here.csv", "later.csv"):
        pd.testing.assert_frame_equal(pd.read_csv("s.csv"), pd.read_csv(other), atol=1e-8)


def write_parts(folder, parts):
    for name, table in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table if isinstance(table, pa.Table) else pa.Table.from_pandas(table), folder / name, 7)


def _part(seed, **columns):
    rng = np.random.default_rng(seed)
    return pa.table({"a": rng.standard_normal(20), "b": rng.standard_normal(20)} | columns)


SOME, NULLS, NO_KEY = np.arange(20) % 7, pa.nulls(20), "__HIVE_DEFAULT_PARTITION__"
FRAME = pd.DataFrame(counts(40, 4), columns=list("abcd"))
FOLDERS = {
    "null first": {"0.parquet": _part(0, c=NULLS, tag=NULLS), "1.parquet": _part(1, c=SOME, tag=list("xy") * 10)},
    "null vectors first": {
        "0.parquet": _part(0, e=NULLS),
        "1.parquet": _part(1, e=counts(20, 3).astype(float).tolist()),
    },
    "other types": {
        "0.parquet": _part(0, c=SOME, d=[True, None] * 10, e=[Decimal("1.5"), Decimal("2.25")] * 10),
        "1.parquet": _part(1, e=[Decimal("10.5")] * 20, d=pa.nulls(20, pa.bool_()), c=SOME + 0.5),
    },
    "no key": {
        f"year={year}/site={site}/part-0.parquet": _part(seed)
        for seed, (year, site) in enumerate([(2020, NO_KEY), (2021, "a%2Fb"), (NO_KEY, "c")])
    },
    "odd names": {"[a].parquet": _part(0), "part-1-c000": _part(1), "2.parquet.gzip": _part(2), "3.pq": _part(3)[:0]},
    "range index": {"0.parquet": FRAME[:25], "1.parquet": FRAME[25:]},
    "named index": {"0.parquet": FRAME.rename("r{}".format)[:25], "1.parquet": FRAME.rename("r{}".format)[25:]},
    "two indexes": {"0.parquet": FRAME.set_index(["a", "b"])},
}


@pytest.mark.parametrize("parts", FOLDERS.values(), ids=FOLDERS)
@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.sampled
def test_a_cluster_reads_what_a_local_fit_reads(cluster, tmp_path, store, monkeypatch, tune, parts, is_remote):
    tune(joined_bytes=500)
    write_parts(tmp_path / "t", parts)
    monkeypatch.chdir(tmp_path)
    data, flags = f"{store}/t" if is_remote else "t", ("-k", 2, "--json", "--scores")
    here = command("fit", data, *flags, "here.csv")
    there = command("fit", data, *flags, "there.csv", "--scheduler", cluster.scheduler_address)
    assert (here.exit_code, there.exit_code) == (0, 0), here.stderr + there.stderr
    for key in ("n_samples", "n_gaps", "feature_names", "labels"):
        assert json.loads(there.stdout)[key] == json.loads(here.stdout)[key]
    pd.testing.assert_frame_equal(pd.read_csv("there.csv"), pd.read_csv("here.csv"), atol=1e-8)


def test_the_command_decodes_on_a_cluster(cluster, tmp_path):
    x = counts(40, 4)
    zarr.array(x, chunks=(20, 4), store=str(tmp_path / "x.zarr")).attrs.update(scale_factor=0.5, missing_value=0)
    done = command("fit", tmp_path / "x.zarr", "--json", "--scheduler", cluster.scheduler_address)
    with pytest.warns(pcakit.DataWarning, match="missing values"):
        expected = pcakit.fit(np.where(x, x / 2, np.nan))
    assert_allclose(json.loads(done.stdout)["explained_variance"], expected.explained_variance)


def test_a_chunk_with_bad_indices_is_refused():
    def spoilt(chunk):
        matrix = sp.csc_array(chunk)
        matrix.indices[:] = 10**9
        return matrix

    with pytest.raises(pcakit.InputError, match="sparse matrix"):
        pcakit.fit(da.ones((20, 4), chunks=(10, 2)).map_blocks(spoilt, meta=sp.csc_array((0, 0))))


@pytest.mark.parametrize("path", ["x.zarr", "t"])
def test_a_store_that_fails_a_worker_shows_no_secret(cluster, tmp_path, server, store, path):
    zarr.array(counts(40, 4), chunks=(20, 4), store=str(tmp_path / "x.zarr"))
    write_parts(tmp_path / "t", {"0.parquet": pa.table(dict(zip("ab", counts(9000, 2).T / 7, strict=True)))})

    def refuse_the_numbers(request):
        if re.search(r"/(c/)?1[./]0$", request.path) or re.match(r"bytes=\d\d?-", request.headers["Range"] or ""):
            request.send_error(403)
            raise ConnectionAbortedError

    server.before = refuse_the_numbers
    done = command("fit", f"{store}/{path}".replace("://", "://me:hunter2@"), "--scheduler", cluster.scheduler_address)
    assert (done.exit_code, "403" in done.stderr, "hunter2" in done.output) == (1, True, False)


def test_a_worker_killed_in_a_pass_changes_nothing(cluster, client, tmp_path, server, store):
    client.wait_for_workers(2, timeout=60)
    x = with_spectrum(600, 40, 1 / np.arange(1, 30))
    zarr.array(x, chunks=(50, 40), store=str(tmp_path / "x.zarr"))
    doomed, n_read = list(client.run(os.getpid).values())[:1], itertools.count()
    server.before = lambda request: next(n_read) == 24 and os.kill(doomed.pop(), 9)
    flags = "-k", 3, "--solver", "krylov", "--scheduler", cluster.scheduler_address, "--model", tmp_path / "m.pca"
    assert command("fit", f"{store}/x.zarr", *flags).exit_code == 0
    assert not doomed
    assert_promises(survived := pcakit.load(tmp_path / "m.pca"), x)
    with dask.config.set(scheduler="threads"):
        assert_array_equal(survived.components, pcakit.fit(da.from_array(x, (50, 40)), 3, solver="krylov").components)


def test_what_the_command_cannot_do_on_a_cluster(cluster, tmp_path):
    def said(*arguments):
        return command("fit", *arguments, "--scheduler", cluster.scheduler_address).stderr

    pd.read_csv(WINE).to_parquet(tmp_path / "a.parquet")
    assert "reads Parquet or Zarr" in said(WINE)
    for flag in ("transpose", "no-header", "no-totals"):
        assert f"--{flag} cannot go with --scheduler" in said(tmp_path, f"--{flag}")
    assert "--sheet does not apply" in said(tmp_path, "--sheet", "a")
    pd.read_csv(WINE).assign(more=1).to_parquet(second := tmp_path / "b.parquet")
    assert "has 'more'" in said(tmp_path)
    second.write_bytes(second.read_bytes()[:2000])
    assert "b.parquet' is not a whole Parquet" in said(tmp_path)
    second.unlink()
    (tmp_path / "_delta_log").mkdir()
    (tmp_path / "_delta_log" / "0.json").write_text("{}")
    assert "rows that were deleted" in said(tmp_path)
    assert "No Dask scheduler answers" in command("fit", tmp_path, "--scheduler", "nowhere://x").stderr


def test_the_example(cluster, tmp_path, monkeypatch, capsys):
    dd.from_pandas(pd.read_csv(WINE), 3).to_parquet(tmp_path / "wine")
    arguments = [tmp_path / "wine", "--scale", "--address", cluster.scheduler_address, "--scores", tmp_path / "out"]
    monkeypatch.setattr(sys, "argv", ["cluster.py", *map(str, arguments)])
    runpy.run_path(str(WINE.with_name("cluster.py")), run_name="__main__")
    assert "36.2%" in capsys.readouterr().out
    assert_allclose(pd.read_parquet(tmp_path / "out"), pcakit.fit(WINE, 10, scale=True).transform(WINE), atol=1e-9)


def test_parquet_whose_partitions_dask_would_fuse(tmp_path):
    table = pd.read_csv(WINE).rename_axis("row")
    dd.from_pandas(table, 12).to_parquet(tmp_path)
    lazy, table = dd.read_parquet(tmp_path).query("ash > 2.2"), table.query("ash > 2.2")
    options = {"columns": "alcohol:ash", "weights": np.arange(len(table)) % 4}
    for solver in SOLVERS:
        assert_promises(pcakit.fit(lazy, 2, solver=solver, **options), table.iloc[:, :3], weights=options["weights"])
    model = pcakit.fit(lazy, 2, columns="alcohol:hue")
    pd.testing.assert_frame_equal(stats.outliers(model, lazy), stats.outliers(model, table))
    assert list(stats.impute(model, lazy)) == list(table)


@pytest.mark.parametrize("solver", ["covariance", "gram"])
def test_a_frame_reads_only_the_columns_used(solver):
    table, asked = pd.DataFrame(counts(60, 6)).add_prefix("c"), set()

    def read(first, columns=None):
        asked.update(table if columns is None else columns)
        return table[first : first + 30][list(table) if columns is None else columns]

    lazy = dd.from_map(read, [0, 30], meta=table[:0])
    model = pcakit.fit(lazy, 2, columns=["c4", "c1", "c2"], weights="c5", solver=solver)
    assert_promises(model, table[["c4", "c1", "c2"]].to_numpy(), weights=table.c5)
    assert_allclose(model.transform(lazy).compute(), model.transform(table), atol=1e-12)
    assert_allclose(stats.outliers(model, lazy).q, stats.outliers(model, table).q)
    assert asked == {"c1", "c2", "c4", "c5"}


@pytest.mark.parametrize(
    "change",
    [
        lambda own: dd.concat([own[["c0", "c1", "c2"]], own[["c3", "c4"]]]).fillna(0),
        lambda own: own.assign(group=own.c3 + 7 * own.c4).groupby("group").mean(),
        lambda own: own.repartition(partition_size="1kB"),
        lambda own: own.nlargest(50, "c4"),
    ],
    ids=["concat", "groupby", "repartition", "nlargest"],
)
def test_a_choice_of_columns_changes_no_row(tmp_path, change):
    dd.from_pandas(pd.DataFrame(counts(200, 5) + 0.5).add_prefix("c"), 4).to_parquet(tmp_path)
    table = (lazy := change(dd.read_parquet(tmp_path))).compute()
    weights = np.arange(len(table)) % 9
    assert_promises(model := pcakit.fit(lazy, 2, columns="c0:c2", weights=weights), table.iloc[:, :3], weights=weights)
    assert_allclose(model.transform(lazy).compute(), model.transform(table), atol=1e-10)


def test_rows_that_change_their_order_are_never_matched_by_position():
    table = pd.DataFrame(counts(60, 5)).add_prefix("c")
    lazy = dd.from_map(lambda first: table[first : first + 30].sample(frac=1), [0, 30], meta=table[:0])
    for solver in ("auto", "krylov"):
        model = pcakit.fit(lazy, 2, weights="c0", solver=solver)
        assert_promises(model, table.iloc[:, 1:], weights=table.c0)
    for run in (lambda: stats.outliers(model, lazy), lambda: pcakit.fit(lazy, 2, weights="c0", solver="gram")):
        with pytest.raises(pcakit.InputError, match="persist"):
            run()
    with pytest.raises(pcakit.InputError, match="Name a column"):
        pcakit.fit(lazy, weights=table.c0)
