"""Whatever holds values for each row keeps to the memory budget, and gives the result that it gives with room."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import stats
from pcakit._base.memory import using_budget
from pcakit._formats.tables.text import TextTable
from pcakit._model import result_of
from pcakit._sources.row_values import RowFile, collected, ranked

MEMORY = 2e6


def within(model, memory):
    return pcakit.Model(result_of(model).within(memory))


def traced(run, memory=MEMORY):
    """The result with room, the one within the budget, and the latter's peak. The first run does the imports."""
    roomy = run(None)
    tracemalloc.start()
    try:
        return roomy, run(memory), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def table(n_rows, n_levels=100):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=n_rows)
    x = rng.normal(size=(n_rows, 4)) * [4, 3, 2, 1] + rng.normal(size=(n_levels, 4))[codes]
    x[::1000] += 40
    levels = np.array([f"s{code}" for code in range(n_levels)], object)
    return pd.DataFrame(x, columns=list("abcd")).assign(w=rng.integers(3, size=n_rows) * 1.0, group=levels[codes])


def saved(frame, path):
    if path.suffix == ".npy":
        np.save(path, np.ascontiguousarray(frame[list("abcd")]))
    else:
        getattr(pl.from_pandas(frame), f"write_{path.suffix[1:]}")(path)
    return path


def assert_same_fit(first, second):
    assert_allclose(second.explained_variance, first.explained_variance, rtol=1e-10)
    assert_allclose(second.components, first.components, atol=1e-8)
    assert second.notes == first.notes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.npy", {}),
        ("x.parquet", {}),
        ("x.parquet", {"weights": "w"}),
        pytest.param("x.csv", {}, marks=pytest.mark.slow),
    ],
)
def test_a_robust_fit(tmp_path, tune, name, options):
    tune(mapped_whole_bytes=0, mapped_bytes=100_000, sample_characters=10_000)
    data = pcakit.scan(saved(table(300_000), tmp_path / name))  # one float64 for each row is over the budget
    roomy, tight, peak = traced(lambda memory: pcakit.fit(data, 2, robust=True, memory=memory, **options))
    assert peak < MEMORY
    assert len(roomy.set_aside) > 150
    assert_array_equal(tight.set_aside, roomy.set_aside)
    assert_same_fit(roomy, tight)


@pytest.mark.slow
@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"categorical": "group"},
        {"regress_out": "group"},
        {"regress_out": "group", "protect": "w", "scale": True, "clip": 3},
        {"regress_out": "group", "weights": "w"},
        {"batch": ["group", "w"], "top_variable": 3},
    ],
    ids=str,
)
def test_labels_of_many_rows(tmp_path, tune, in_file, options):
    tune(mapped_whole_bytes=0, mapped_bytes=100_000, whole_frame_cells=0, frame_block_cells=0)
    frame = table(300_000, 2 if "batch" in options else 30)
    data = saved(frame, tmp_path / "x.parquet") if in_file else frame
    roomy, tight, peak = traced(lambda memory: pcakit.fit(data, 2, memory=memory, **options))
    held_whole = 0 if in_file or "weights" not in options else 3 * frame.w.nbytes  # as in a plain fit of a frame
    assert peak < MEMORY + held_whole
    assert_same_fit(roomy, tight)


@pytest.mark.parametrize("missing", ["mean", "drop", pytest.param("iterative", marks=pytest.mark.slow)])
def test_a_basis_too_large_to_hold_gives_the_same_fit_and_scores(missing):
    frame = table(3000, 40)
    frame.loc[::50, "b"] = np.nan
    options = {"regress_out": "group", "protect": "w", "missing": missing, "tol": 1e-4}
    roomy, tight = (pcakit.fit(frame, 1, memory=memory, **options) for memory in (None, 1e6))
    assert_same_fit(roomy, tight)
    assert_allclose(tight.transform(frame.fillna(0)), roomy.transform(frame.fillna(0)), atol=1e-7)


def test_new_rows_never_have_all_their_indicators_formed():
    frame = table(60_000)
    model = pcakit.fit(frame[:2000], 2, regress_out="group")
    roomy, tight, peak = traced(lambda memory: model.transform(frame, memory=memory), 16e6)
    assert peak < 16e6  # the indicators take 48 MB
    assert_allclose(tight, roomy, atol=1e-10)


def test_what_cannot_fit_is_refused_with_its_size():
    frame = table(20_000, 500)
    with pytest.raises(pcakit.InputError, match="500 levels and numbers, which need about 20 MB"):
        pcakit.fit(frame, 2, regress_out="group", memory=MEMORY)
    by_columns = sp.random_array((20_000, 50), density=0.01, format="csc", rng=0)
    with pytest.raises(pcakit.InputError, match="20 levels and numbers, which need about 16 MB"):
        pcakit.fit(by_columns, 2, regress_out=table(20_000, 20).group, memory=MEMORY)
    for option in ("categorical", "regress_out"):
        with pytest.raises(pcakit.InputError, match=r"'id' has at least 1\d,\d+ different values, which need over"):
            pcakit.fit(frame.assign(id=frame.a.astype(str)), 2, memory=MEMORY, **{option: "id"})


@pytest.mark.parametrize("options", [{"categorical": "group"}, {"regress_out": "group"}, {"robust": True}], ids=str)
def test_every_pass_over_a_file_takes_chunks_within_the_budget(tmp_path, monkeypatch, options):
    """What Polars allocates is not traced, but follows from these sizes."""
    sizes, chunks = [], TextTable.chunks

    def spied(self, variables, labels, size):
        sizes.append(size)
        return chunks(self, variables, labels, size)

    data = pcakit.scan(saved(table(5000, 5), tmp_path / "x.csv"))
    monkeypatch.setattr(TextTable, "chunks", spied)
    pcakit.fit(data, 2, memory=MEMORY, **options)
    assert len(sizes) > 1
    assert max(sizes) < MEMORY / 16


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
@pytest.mark.parametrize("in_file", [False, True])
def test_recall(tmp_path, tune, metric, in_file):
    tune(mapped_whole_bytes=0, mapped_bytes=100_000)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 6)) @ rng.normal(size=(6, 400)) + rng.normal(size=(1500, 400))  # 4.8 MB
    x[5] = x[9]
    np.save(tmp_path / "x.npy", x)
    model, data = pcakit.fit(x, 4), tmp_path / "x.npy" if in_file else x
    roomy, tight, peak = traced(lambda memory: stats.recall(within(model, memory), data, metric=metric))
    assert peak < MEMORY
    assert tight.attrs == roomy.attrs == {"n_rows": 1499}
    assert_allclose(tight, roomy, atol=1 / 4000)  # one neighbour of one query, for float32's rounding


def test_recall_samples_the_same_rows_within_a_budget():
    x = np.random.default_rng(0).normal(size=(25_000, 12))
    model = pcakit.fit(x, 3)
    assert_allclose(stats.recall(within(model, 1e6), x), stats.recall(model, x), atol=1 / 4000)


@pytest.mark.parametrize("kind", ["spread", "close", "tied"])
def test_ranks_in_a_file_are_exact(kind):
    rng = np.random.default_rng(0)
    values = {"spread": np.exp(50 * rng.normal(size=20_000)), "close": 1 + 1e-13 * rng.random(20_000)}
    values = values.get(kind, rng.integers(2, size=20_000) * 0.1)
    values[:3] = 0, np.inf, np.nan
    with using_budget(1e6):
        stored = collected(np.array_split(values, 7), 1000)
        assert isinstance(stored, RowFile)
        ranks = [0, 1, 10_000, 16_800, 19_998, 19_999]
        assert_array_equal([ranked(stored, rank) for rank in ranks], np.sort(values)[ranks])


@pytest.mark.parametrize("rows", [slice(None), slice(3, 3), slice(2, 99, 3), np.array([7, 1, 2, 3, 9]), np.arange(0)])
def test_a_file_of_rows_is_indexed_like_an_array(rows):
    array = np.arange(30.0).reshape(10, 3)
    stored = collected([array[:4], array[4:]], 0)
    assert_array_equal(stored[rows], array[rows])
    stored[rows] = array[rows] = -array[rows]
    assert_array_equal(stored, array)
