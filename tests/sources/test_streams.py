"""Batches that come only once, and are too many to keep."""

import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit._sources.batches import Spool
from pcakit._sources.one_pass import OnePassSource
from pcakit._sources.reservoir import Reservoir
from tests.helpers import assert_promises, counts, with_spectrum

N_ROWS, BATCH_ROWS = 6000, 200
X = with_spectrum(N_ROWS, 8, 0.7 ** np.arange(8)) * 50 + 20
FRAME = pd.DataFrame(X).add_prefix("c").assign(group=list("abc") * 2000)


def batches(rows):
    return (rows[first : first + BATCH_ROWS] for first in range(0, len(rows), BATCH_ROWS))


def changed(rows, where, value):
    rows = rows.copy()
    rows[where] = value
    return rows


@pytest.fixture(autouse=True)
def kept(monkeypatch, tune, as_if_large):
    """Lowers the bound to a few batches, and records the rows of each batch that is kept."""
    tune(kept_batch_bytes=50_000, spooled_bytes=10_000, chunk_bytes=(3000, 3000))
    sizes, add = [], Spool.add
    monkeypatch.setattr(Spool, "add", lambda self, batch: sizes.append(batch.shape[0]) or add(self, batch))
    return sizes


def assert_same(model, expected):
    assert model.n_samples == expected.n_samples
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-9)
    assert_allclose(model.components, expected.components, atol=1e-8)


STREAMS = {
    "arrays": lambda: batches(X),
    "rows": lambda: iter(X),
    "pandas": lambda: batches(FRAME),
    "polars": lambda: batches(pl.from_pandas(FRAME)),
    "reader": lambda: pa.table(FRAME).to_reader(BATCH_ROWS),
    "vectors": lambda: batches(pd.DataFrame({"e": list(X)})),
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_long_stream_is_not_kept(kept, name):
    model = pcakit.fit(STREAMS[name](), 3)
    assert sum(kept) <= 1000
    assert (model.accuracy.n_passes, model.n_samples) == (1, N_ROWS)
    assert "not kept" in model.notes[0]
    assert_promises(model, X)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": True},
        {"center": False},
        {"weights": np.arange(N_ROWS) % 4},
        {"normalize": 100, "log1p": True},
        {"normalize": "l2", "columns": [5, 1, 2, 7]},
        {"n_components": 0.9},
        {"missing": "error", "solver": "covariance", "max_passes": 1, "threads": 3},
    ],
    ids=lambda options: "-".join(options),
)
def test_options_that_take_one_pass(kept, options):
    x, options = counts(N_ROWS, 8) + 1.0, {"n_components": 3} | options
    assert_same(pcakit.fit(batches(x), **options), pcakit.fit(x, **options))
    assert sum(kept) <= 1000


def test_labels_and_a_column_of_weights(kept):
    frame = FRAME.assign(w=np.arange(N_ROWS) % 3, Id=np.arange(N_ROWS))
    with pytest.warns(pcakit.DataWarning, match="'Id'"):
        model, expected = (pcakit.fit(data, 3, weights="w") for data in (batches(frame), frame))
    assert sum(kept) <= 1000
    assert_same(model, expected)
    assert_allclose(model.transform(frame), expected.transform(frame), atol=1e-7)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"solver": "krylov"},
        {"max_passes": 100},
        {"missing": "mean"},
        {"clip": 2, "scale": True},
        {"top_variable": 5},
        {"regress_out": "group"},
        {"categorical": True},
        {"robust": True},
        {"min_observed": 0.5},
    ],
    ids=lambda options: "-".join(options),
)
def test_options_that_need_more_passes_keep_the_batches(kept, tune, options):
    model = pcakit.fit(batches(FRAME), 3, **options)
    assert sum(kept) == N_ROWS
    tune(kept_batch_bytes=np.inf)
    assert_array_equal(model.components, pcakit.fit(batches(FRAME), 3, **options).components)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (changed(X, (300, 2), np.nan), {}),
        (changed(X, 300, np.nan), {}),
        (np.column_stack([X, X.sum(axis=1)]), {}),
        (with_spectrum(N_ROWS, 8, 0.04 ** np.arange(8)), {}),
        (X, {"weights": np.arange(N_ROWS) // 2000}),
        (with_spectrum(N_ROWS, 300, 0.5 ** np.arange(20)), {"n_components": 2, "memory": "1MB"}),
    ],
    ids=["gap", "blank row", "null component", "tiny variances", "no weight at first", "too wide"],
)
def test_first_batches_that_need_more_passes_keep_the_others(kept, tune, rows, options):
    tune(viewed_cells=100 * rows.shape[1], copied_cells=100 * rows.shape[1])
    model = pcakit.fit(batches(rows), **options)
    assert sum(kept) == N_ROWS
    tune(kept_batch_bytes=np.inf)
    expected = pcakit.fit(batches(rows), **options)
    assert_array_equal(model.components, expected.components)
    assert (model.notes, model.accuracy.converged) == (expected.notes, True)


def test_a_wide_stream_takes_one_pass_too(kept, tune):
    tune(viewed_cells=1 << 20, copied_cells=1 << 18)
    x = with_spectrum(N_ROWS, 400, 0.9 ** np.arange(400))
    assert_promises(pcakit.fit(batches(x), 2), x)
    assert sum(kept) == 1000


def test_one_pass_may_be_forced_and_says_what_it_missed(kept):
    x = with_spectrum(N_ROWS, 8, 0.04 ** np.arange(8))
    with pytest.warns(pcakit.AccuracyWarning, match="Raise max_passes"):
        assert not pcakit.fit(batches(x), max_passes=1).accuracy.converged
    assert sum(kept) <= 1000


def test_variances_that_turn_tiny_later_are_reported_honestly():
    x = X.copy()
    x[3000:] += 1e8 * np.random.default_rng(0).standard_normal((3000, 1))
    with pytest.warns(pcakit.AccuracyWarning, match="Raise max_passes"):
        assert not pcakit.fit(batches(x), 3).accuracy.converged
    assert pcakit.fit(batches(x), 3, max_passes=100).accuracy.converged


def test_float32_is_summed_in_float64(kept):
    x = X.astype("f4")
    model = pcakit.fit(batches(x), 3)
    assert sum(kept) <= 2000
    assert_same(model, pcakit.fit(x.astype(float), 3))
    assert (model.accuracy.tol, model.transform(x).dtype) == (1e-4, np.float32)
    with pytest.warns(pcakit.DataWarning, match=r"more digits.*max_passes=100"):
        assert_same(pcakit.fit(iter([*batches(x), X]), 3), pcakit.fit(np.vstack([x, X]), 3))
    assert pcakit.fit(iter([*batches(x), X]), 3, max_passes=100).accuracy.tol == 1e-6


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": True}, {"center": False}, {"weights": np.arange(N_ROWS) % 3}],
    ids=lambda options: "-".join(options),
)
def test_late_gaps_are_estimated_around(kept, options):
    x = np.column_stack([X + np.arange(N_ROWS)[:, None] / 1000, np.full(N_ROWS, 0.1)])
    x[3000::2, 2] = x[4000:4400, 8] = np.nan
    with pytest.warns(pcakit.DataWarning, match=r"missing values in 2 variables .* filled.*'drop'.*max_passes=100"):
        model = pcakit.fit(batches(x), 3, **options)
    assert sum(kept) < 4000

    weights = options.get("weights", np.ones(N_ROWS))
    observed = ~np.isnan(x) * 1.0
    mean = weights @ np.nan_to_num(x) / (weights @ observed)
    z = np.nan_to_num(x - mean)
    moments = (z.T * weights) @ z / ((observed.T * weights) @ observed)
    if not options.get("center", True):
        moments += np.outer(mean, mean)
    moments *= weights.sum() / (weights.sum() - 1)
    scale = np.append(np.sqrt(moments.diagonal()[:8]), 1) if "scale" in options else np.ones(9)
    variances, vectors = np.linalg.eigh(moments / np.outer(scale, scale))
    assert model.n_samples == pcakit.fit(x, 3, missing="mean", **options).n_samples
    assert_allclose(model.explained_variance, variances[::-1][:3], rtol=1e-9)
    assert_allclose(np.abs(model.components), np.abs(vectors.T[::-1][:3]), atol=1e-8)
    assert_allclose(model.scale, scale)
    assert model._result.training.n_rows == N_ROWS


def test_late_gaps_give_the_variances_of_a_stream_that_is_kept(tune):
    tune(correlated_cells=0)  # which so long a stream would pass
    x = X.copy()
    x[1500:][np.random.default_rng(0).random((N_ROWS - 1500, 8)) < 0.2] = np.nan
    with pytest.warns(pcakit.DataWarning, match="missing values"):
        model, expected = pcakit.fit(batches(x), 3), pcakit.fit(x, 3)
    assert model.accuracy.converged
    assert_allclose(model.explained_variance, expected.explained_variance, rtol=1e-4)
    assert_allclose(model.total_variance, expected.total_variance, rtol=1e-4)


def test_the_advice_on_late_gaps_works():
    x = changed(X, (slice(3000, None, 2), 2), np.nan)
    with pytest.warns(pcakit.DataWarning, match="1,500 missing values"):
        assert_same(pcakit.fit(batches(x), 3, max_passes=100), pcakit.fit(x, 3))
    with pytest.raises(pcakit.InputError, match="Row 3000 "):
        pcakit.fit(batches(x), 3, missing="error")


@pytest.mark.parametrize(("columns", "options"), [(slice(None), {}), (2, {"normalize": "l2"})], ids=["blank", "l2"])
def test_late_rows_that_cannot_be_filled_are_left_out(columns, options):
    x = changed(X, (slice(3000, 3500), columns), np.nan)
    with pytest.warns(pcakit.DataWarning, match="Left out 500 of 6,000 rows for missing values"):
        assert_same(pcakit.fit(batches(x), 3, **options), pcakit.fit(x, 3, missing="drop", **options))


@pytest.mark.parametrize("weights", [None, np.arange(N_ROWS) != 5010], ids=["unweighted", "weightless"])
def test_an_infinity_among_late_gaps_is_named(weights):
    x = changed(changed(X, (slice(3000, None, 2), 1), np.nan), (5010, 2), np.inf)
    with pytest.raises(pcakit.InputError, match=r"Row 5010 .* 'V3' is infinity"):
        pcakit.fit(batches(x), 3, weights=weights)


@pytest.mark.parametrize("weights", [None, np.arange(N_ROWS) % 3], ids=["unweighted", "weighted"])
def test_dropping_rows_takes_one_pass(kept, weights):
    x = changed(changed(X, (slice(0, None, 7), 2), np.nan), slice(4000, 4400), np.nan)
    model, expected = (pcakit.fit(data, 3, missing="drop", weights=weights) for data in (batches(x), x))
    assert sum(kept) <= 1000
    assert_same(model, expected)
    assert model.notes[0] == expected.notes[0]
    assert model._result.training.n_gaps == expected._result.training.n_gaps
    assert_array_equal(model._result.training.gaps_by_variable, expected._result.training.gaps_by_variable)
    assert_allclose(model.transform(X), expected.transform(X), atol=1e-7)


def test_faults_in_the_first_batches_stop_the_fit_there():
    frame = FRAME.assign(c2=changed(X[:, 2], slice(0, None, 20), -999))
    for stream, message in (batches(frame), "-999"), (batches(changed(X, (5, 2), np.inf)), "Row 5 "):
        with pytest.raises(pcakit.InputError, match=message):
            pcakit.fit(stream, 3)
        assert len(list(stream)) > 20


@pytest.mark.parametrize(
    "rows", [X, X.astype("f4"), FRAME, counts(N_ROWS, 8).astype("u1")], ids=["f8", "f4", "frame", "u1"]
)
def test_the_trial_fits_only_the_earliest_of_like_batches(monkeypatch, tune, rows):
    tune(kept_batch_bytes=20_000)
    n_read, read = [], OnePassSource._read_runs

    def counting(source):
        yield from read(source)
        n_read.append(source.n_rows)

    monkeypatch.setattr(OnePassSource, "_read_runs", counting)
    model = pcakit.fit((rows[:BATCH_ROWS] for _ in range(30)), 3)
    assert n_read == [BATCH_ROWS, N_ROWS]
    first = np.asarray(rows)[:BATCH_ROWS, :8].astype(float)
    assert_same(model, pcakit.fit(np.tile(first, (30, 1)), 3))


def test_the_trial_still_sees_all_the_first_batches(kept):
    frame = FRAME.assign(c2=changed(X[:, 2], slice(400, None, 10), -999))
    for stream, message in (batches(frame), "-999"), (batches(changed(X, (605, 2), np.inf)), "Row 605 "):
        with pytest.raises(pcakit.InputError, match=message):
            pcakit.fit(stream, 3)
        assert len(list(stream)) > 20
    x = X.copy()
    x[400:] += 1e8 * np.random.default_rng(0).standard_normal((N_ROWS - 400, 1))
    assert pcakit.fit(batches(x), 3).accuracy.converged


@pytest.mark.parametrize("order", ["C", "F"])
def test_late_gaps_in_float32_get_float64_means(order):
    x = changed((X + 1e4).astype("f4"), (slice(5000, None, 2), 2), np.nan)
    with pytest.warns(pcakit.DataWarning, match="filled"):
        model = pcakit.fit((np.asarray(batch, order=order) for batch in batches(x)), 3)
    assert_allclose(model.mean, np.nanmean(x.astype(float), axis=0), rtol=1e-13)


def test_late_faults_are_warned_of():
    frame = FRAME.assign(c2=changed(X[:, 2], slice(2000, None, 20), -999))
    with pytest.warns(pcakit.DataWarning, match="-999 lies far .* 'c2'"):
        pcakit.fit(batches(frame), 3)
    with pytest.warns(pcakit.DataWarning, match="Very few rows hold about 100% of the variance"):
        pcakit.fit(batches(np.vstack([X, X.sum(axis=0)])), 1)


def test_late_bad_input_is_named():
    with pytest.raises(pcakit.InputError, match=r"Row 5000 .* 'V3' is infinity"):
        pcakit.fit(batches(changed(X, (5000, 2), np.inf)), 3)
    with pytest.raises(pcakit.InputError, match="Batch 31 has 7 columns"):
        pcakit.fit(iter([*batches(X), X[:, 1:]]), 3)
    with pytest.raises(pcakit.InputError, match="5,000 weights, and the batches have more"):
        pcakit.fit(batches(X), 3, weights=np.ones(5000))
    with pytest.raises(pcakit.InputError, match="7,000 weights for 6,000 rows"):
        pcakit.fit(batches(X), 3, weights=np.ones(7000))


def test_the_stream_is_read_on_the_calling_thread_and_may_reuse_its_buffer():
    threads = set()

    def reusing():
        buffer = np.empty((BATCH_ROWS, 8))
        for batch in batches(X):
            threads.add(threading.current_thread())
            buffer[:] = batch
            yield buffer

    assert_promises(pcakit.fit(reusing(), 3, threads=2), X)
    assert threads == {threading.current_thread()}


def test_the_model_is_like_that_of_a_kept_stream(tune, tmp_path):
    model = pcakit.fit(batches(X), 3)
    model.save(tmp_path / "m.pca")
    tune(kept_batch_bytes=np.inf)
    expected = pcakit.stats.outliers(pcakit.fit(batches(X), 3), X)
    for copy in model, pcakit.load(tmp_path / "m.pca"), pickle.loads(pickle.dumps(model)):
        assert copy.notes == model.notes
        assert_allclose(pcakit.stats.outliers(copy, X).q_limit, expected.q_limit)


def test_the_sample_does_not_grow_with_the_number_of_batches():
    sample = Reservoir(5)
    for row in X:
        sample.add(row[None])
    assert len(sample._rows) <= 11
    assert sample.rows().shape == (5, 8)
