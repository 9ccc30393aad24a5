"""A saved or pickled model holds no row's values or scores."""

import io
import pickle

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import stats
from pcakit._model import result_of
from tests.helpers import RELEASES

RELEASED = RELEASES / "1a94ab1"


def numbers_in(thing):
    """All those of a pickle's state, and of any model file within it."""
    if isinstance(thing, pcakit.PCA | pcakit.Model):
        return numbers_in(thing.__reduce_ex__(4)[2])
    if isinstance(thing, bytes):
        return numbers_in(dict(np.load(io.BytesIO(thing))))
    if isinstance(thing, dict | list | tuple):
        return np.concatenate([[], *map(numbers_in, thing.values() if isinstance(thing, dict) else thing)])
    return np.ravel(thing) if np.asarray(thing).dtype.kind == "f" else np.zeros(0)


def count_found(values, among):
    among, values = np.sort(np.abs(among[np.isfinite(among)])), np.abs(np.ravel(values))
    values = values[values > 1e-6]
    return np.count_nonzero(np.searchsorted(among, values * (1 + 1e-11)) - np.searchsorted(among, values * (1 - 1e-11)))


def rows_of(kind, n, d):
    rng = np.random.default_rng(0)
    x = rng.standard_t(4, (n, d)) * np.geomspace(5, 1, d) + 3
    if kind == "constant columns":
        x[:, : d // 2] = 0
    return np.tile(x[: n // 2], (2, 1)) if kind == "twins" else x


FITS = {
    "batches": lambda x: pcakit.PCA(3).partial_fit(x[:20]).partial_fit(x[20:]),
    "one row first": lambda x: pcakit.PCA(3).partial_fit(x[:1]).partial_fit(x[1:]),
    "batch_size": lambda x: pcakit.PCA(3, batch_size=16).fit(x),
    "weights": lambda x: pcakit.PCA(3).partial_fit(x, sample_weight=np.abs(x[:, -1])),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
@pytest.mark.parametrize("kind", ["plain", "constant columns"])
@pytest.mark.parametrize("shape", [(40, 60), (41, 40), (100, 40), (300, 12)], ids=str)
def test_a_pickled_summary_follows_from_the_sums_alone(fit, kind, shape):
    x = rows_of(kind, *shape)
    stored = numbers_in(fit(x))
    assert count_found(x, stored) == count_found(x[1:] - x[0], stored) == count_found(x - x.mean(axis=0), stored) == 0
    if fit is not FITS["weights"]:
        # Other rows with the same sums and sums of products.
        basis = np.linalg.qr(np.column_stack([np.ones(len(x)), rows_of("plain", len(x), len(x) - 1)]))[0][:, 1:]
        others = x.mean(axis=0) + basis[:, ::-1] @ basis.T @ x
        (ours,), (theirs,) = (fit(rows).__getstate__()["_running"]["strips"] for rows in (x, others))
        assert_allclose(ours, theirs, atol=1e-9)


@pytest.mark.parametrize("shape", [(30, 60), (41, 40), (400, 12)], ids=str)
@pytest.mark.parametrize("gaps", [0, 0.05])
def test_partial_fit_goes_on_from_a_pickle(shape, gaps):
    x = rows_of("constant columns", *shape) + 1e8
    x[np.random.default_rng(1).random(shape) < gaps] = np.nan
    x[:10, -1] = np.nan if gaps else x[:10, -1]
    pca = pcakit.PCA(3, missing="mean")
    for batch in (x[:1], x[1:10], x[10:]):
        pca = pickle.loads(pickle.dumps(pca.partial_fit(batch)))
    whole = pcakit.PCA(3, missing="mean").fit(x)
    assert_allclose(pca.explained_variance_, whole.explained_variance_, rtol=1e-9)
    assert_allclose(pca.components_, whole.components_, atol=1e-8)
    assert_allclose(pca.mean_, whole.mean_, rtol=1e-15)
    assert result_of(pca.model_).spectrum.rows is None


def test_a_pickle_keeps_the_limits_of_wide_batches():
    x = rows_of("plain", 40, 200)
    found = [
        stats.outliers(pca.model_, x[:9] + 1)
        for pca in (pickle.loads(pickle.dumps(FITS["batches"](x))), FITS["batches"](x))
    ]
    pd.testing.assert_frame_equal(*found)


def sizes_of(model, x):
    """Each row's squared scores, and its T² and Q with each number of components, in all the units of a file."""
    z = (x - model.mean) / model.scale
    squares = (z @ model.components.T) ** 2
    t2, q = np.cumsum(squares / model.explained_variance, axis=1), (z**2).sum(axis=1)[:, None] - squares.cumsum(axis=1)
    sizes = np.hstack([squares, t2, q, squares / model.total_variance, q / model.total_variance])
    return np.hstack([sizes, np.log(sizes)])


@pytest.mark.parametrize("kind", ["plain", "twins"])
@pytest.mark.parametrize("shape", [(600, 12), (62, 200), (502, 300)], ids=str)
def test_a_model_holds_no_rows_scores(kind, shape):
    model = pcakit.fit(x := rows_of(kind, *shape), 5)
    assert result_of(model).spectrum.rows.n_rows == len(x)
    assert count_found(sizes_of(model, x), numbers_in(model)) == 0


@pytest.mark.parametrize(("name", "data"), [("rows-heavy", "heavy"), ("rows-wide", "broad")])
def test_an_earlier_file_is_summarised(name, data):
    model, x = pcakit.load(RELEASED / f"{name}.pca"), np.load(RELEASED / f"{data}.npy")
    assert count_found(sizes_of(model, x), numbers_in((RELEASED / f"{name}.pca").read_bytes())) >= len(x)
    assert count_found(sizes_of(model, x), numbers_in(model)) == 0


def test_the_knots_are_no_nearer_to_members_than_to_other_rows():
    x = rows_of("plain", 2000, 30)
    model = pcakit.fit(x[:1000], 20)
    logs, hits = sizes_of(model, x)[:, -20:], np.zeros(len(x))  # of Q
    for k in range(1, 21):
        knots = result_of(model.truncate(k)).row_summary.quantiles.training.q.logs
        hits[np.abs(logs[:, k - 1, None] - knots).argmin(axis=0)] += 1
    assert hits[:1000].sum() / hits.sum() == pytest.approx(0.5, abs=0.1)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@pytest.mark.parametrize(
    ("kind", "shape"), [("plain", (600, 12)), ("twins", (600, 12)), ("plain", (502, 300))], ids=str
)
def test_a_saved_model_has_the_same_limits_and_drift_with_any_count(tmp_path, kind, shape):
    model, new = pcakit.fit(x := rows_of(kind, *shape), 4), x[:50] * 1.2
    new[::7, 2] = np.nan
    model.save(tmp_path / "m")
    loaded = pcakit.load(tmp_path / "m")
    for k in range(1, 5):
        fresh, stored = model.truncate(k), pickle.loads(pickle.dumps(loaded.truncate(k)))
        for training in (False, True):
            pd.testing.assert_frame_equal(*(stats.outliers(one, new, training=training) for one in (fresh, stored)))
        assert_array_equal(stats.drift(fresh, new).table, stats.drift(stored, new).table)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(900, 150), (150, 400)], ids=str)
def test_limits_between_the_stored_counts_are_those_of_a_fit(shape):
    x = np.random.default_rng(0).standard_normal(shape) * np.geomspace(3, 1, shape[1])
    model = pcakit.fit(x, 120)
    for k in sorted(set(range(120)) - set(result_of(model).spectrum.rows.counts))[1::12]:
        cut = model.truncate(k)
        fresh, stored, refit = (
            stats.outliers(one, x[:3] * 2) for one in (cut, pickle.loads(pickle.dumps(cut)), pcakit.fit(x, k))
        )
        pd.testing.assert_frame_equal(fresh, stored)
        assert_allclose(stored[["t2_limit", "q_limit"]], refit[["t2_limit", "q_limit"]], rtol=0.03)


def test_the_marks_of_a_robust_fit_change_wholly_with_any_other_row():
    x = rows_of("plain", 200, 6)
    x[:5] += 300
    other = x.copy()
    other[100, 0] += 1e-3
    first, second = (pcakit.fit(rows, 2, robust=True) for rows in (x, other))
    assert_array_equal(first.set_aside, second.set_aside)
    assert not np.intersect1d(result_of(first).training.marks, result_of(second).training.marks).size


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
@given(
    shape=st.sampled_from([(2, 3), (3, 3), (4, 9), (7, 5), (12, 30), (500, 2), (520, 4)]),
    values=st.sampled_from([[0, 1], [0] * 9 + [1], [0] * 300 + [5], [1, 2, 1e6], [1e-140, 3e-140], [-1e140, 0, 1e140]]),
    options=st.sampled_from([{}, {"center": False}, {"scale": True, "ddof": 0}, {"solver": "svd"}]),
    weights=st.sampled_from([None, [1, 1, 0, 5], [1, 1e9, 1, 1], [1e6] + [1e-3] * 600, [300.5] + [0.01] * 600]),
    kind=st.sampled_from(["counts", "relative"]),
    seed=st.integers(0, 99),
)
def test_any_sample_can_be_summarised_and_read_back(shape, values, options, weights, kind, seed):
    x = np.random.default_rng(seed).choice(np.array(values, float), shape)
    if weights:
        weights = np.resize(weights, len(x))
        options = options | {"weights": weights, "weight_kind": kind}
        if kind == "relative" and "ddof" not in options and weights.max() > (1 - 1e-6) * weights.sum():
            with pytest.raises(pcakit.InputError, match="nearly all the weight"):
                pcakit.fit(x, **options)
            return
    model = pcakit.fit(x, **options)
    assert pickle.loads(pickle.dumps(model)).n_components == model.n_components


def share_in(pickled, values):
    return np.mean([value.tobytes() in pickled for value in np.ravel(values)])


@pytest.mark.parametrize("shape", [(200, 6), (2000, 6), (100, 400)], ids=str)
def test_a_rotation_that_has_been_used_pickles_without_its_rows(shape):
    x = np.random.default_rng(0).normal(size=shape)
    model = pcakit.fit(x, 3)
    rotation = pcakit.stats.rotate(model)
    before = pickle.dumps(rotation)
    scores = rotation.transform(x)
    assert len(rotation.loadings) == shape[1]
    pickled = pickle.dumps(rotation)
    assert len(pickled) == len(before)
    assert share_in(pickled, model.transform(x[:20])) == share_in(pickled, x[:20] - model.mean) == 0
    np.testing.assert_allclose(pickle.loads(pickled).transform(x), scores)


@pytest.mark.parametrize("method", ["transform", "inverse_transform", "rotated"])
def test_a_dask_graph_holds_no_training_rows(method):
    x = np.random.default_rng(0).normal(size=(600, 6))
    model = pcakit.fit(x, 6)
    apply = pcakit.stats.rotate(model).transform if method == "rotated" else getattr(model, method)
    graph = cloudpickle.dumps(dict(apply(da.zeros((4, 6))).dask))
    assert share_in(graph, x[:20] - model.mean) == share_in(graph, model.transform(x)[:20]) == 0
