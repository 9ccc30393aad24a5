"""Embeddings in production: limits that hold, drift, recall, alignment and batches."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.neighbors import NearestNeighbors

import pcakit
from benchmarks.simulations import Planted, held_out_rates, population
from pcakit import stats
from pcakit._sources.reservoir import Reservoir
from tests.helpers import SOLVERS, aligned, assert_promises, command, counts


def embeddings(n, seed=0, d=48):
    """Clusters of unequal spread, on a sphere, about a common direction."""
    fixed, rng = np.random.default_rng(99), np.random.default_rng(seed)
    centres = fixed.normal(size=(40, d)) / np.arange(1, d + 1) ** 0.6 + 0.25
    group = rng.integers(40, size=n)
    x = centres[group] + rng.normal(size=(n, d)) / np.arange(1, d + 1) ** 0.6 * fixed.uniform(0.2, 0.9, (40, 1))[group]
    return x / np.linalg.norm(x, axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["gaussian", "t 3", "gaps 0.02", "gaps 0.2", "counts"])
@pytest.mark.sampled
def test_false_alarms_beyond_gaussian_rows(kind):
    rates = np.mean([held_out_rates(*population(kind, 4500, seed), 1500, 10) for seed in range(3)], axis=0)
    assert ((rates[:3] > 0.03) & (rates[:3] < 0.08)).all(), rates
    assert rates[3] <= 0.2


@pytest.mark.parametrize("options", [{}, {"center": False}, {"scale": True}, {"solver": "krylov"}], ids=str)
def test_false_alarms_on_clusters(options):
    assert 0.03 < held_out_rates(embeddings(6000), 12, 2000, **options)[2] < 0.08


def test_unit_vectors_that_the_fit_follows_closely():
    assert 0.03 < held_out_rates(embeddings(4000, d=250), 80, 800, center=False)[2] < 0.08


@pytest.mark.parametrize("kind", ["t 8", "gaps 0.02"])
def test_planted_outliers_do_not_set_the_limits(kind):
    x, k = population(kind, 3000, 0)
    x[:120] += 8 * np.random.default_rng(1).normal(size=(120, 50))
    with pytest.warns(pcakit.DataWarning, match="far beyond the others"):
        table = stats.outliers(pcakit.fit(x, k, missing="mean"), x, training=True)
    assert (table.outlier[:120].all(), 0.02 < table.outlier[120:].mean() < 0.08) == (True, True)
    assert (table.p_value[120:] < 0.05 / 3000).sum() <= 2


@pytest.mark.parametrize("seed", range(4))
def test_a_common_level_is_no_outlier(seed):
    rng = np.random.default_rng(seed)
    for x, k in ((rng.random((4000, 3)) < [0.5, 0.4, 0.3], 1), (np.eye(6)[rng.integers(6, size=4000)], 3)):
        model = pcakit.fit(x[:2000], k)
        assert stats.outliers(model, x[2100:]).outlier.mean() < 0.08
        assert stats.outliers(model, 5 * x[x.any(axis=1)][:9]).outlier.all()


def test_a_reference_keeps_its_heavy_tail():
    x, k = population("gaussian", 9000, 0)
    x[::12] *= 10
    assert 0.03 < stats.outliers(pcakit.fit(x[:2000], k), x[6000:], reference=x[2000:6000]).outlier.mean() < 0.08


@pytest.mark.parametrize("n", [100, 2000])
def test_no_drift_far_from_zero(n):
    cases = (Planted(10, [9, 4], seed) for seed in range(12))
    found = [stats.drift(pcakit.fit(own.rows(n) + 1000, 3, center=False), own.rows(1000) + 1000) for own in cases]
    assert sum(own.drifted for own in found) <= 2


def test_a_gap_is_no_reason_to_flag_a_row():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(8000, 2)) @ rng.normal(size=(2, 10)) * 10 + rng.normal(size=(8000, 10))
    x[rng.random(x.shape) < 0.02] = np.nan
    table = stats.outliers(pcakit.fit(x, 2, missing="mean"), x, training=True)
    has_gaps = np.isnan(x).any(axis=1)
    assert_allclose([table.outlier[has_gaps].mean(), table.outlier[~has_gaps].mean()], 0.05, atol=0.025)
    assert np.isnan(stats.outliers(pcakit.fit(x, 2, missing="mean"), np.full((1, 10), np.nan)).p_value[0])


def test_a_stream_keeps_a_sample_and_a_model_without_one_says_so(tmp_path, streamed):
    x, k = population("t 3", 6000, 0)
    frame = pd.DataFrame(x[:, :12]).add_prefix("c")
    for name, rows in {"fit": frame[:2000], "clean": frame[2000:4000], "new": frame[4000:]}.items():
        rows.to_parquet(tmp_path / f"{name}.parquet")
    assert 0.03 < stats.outliers(pcakit.fit(tmp_path / "fit.parquet", k), frame[4000:]).outlier.mean() < 0.08
    pcakit.PCA(k).partial_fit(frame[:2000]).model_.save(tmp_path / "m")
    flags = "transform", tmp_path / "m", tmp_path / "new.parquet", "--outliers", tmp_path / "o.csv"
    assert "holds no sample of its rows" in command(*flags).stderr
    assert not command(*flags, "--reference", tmp_path / "clean.parquet").stderr
    assert 0.03 < pd.read_csv(tmp_path / "o.csv").outlier.mean() < 0.08
    with pytest.raises(pcakit.InputError, match="at least 100 rows"):
        stats.outliers(pcakit.load(tmp_path / "m"), frame, reference=frame[:50])


def test_the_reservoir_is_even():
    kept = Reservoir(1000)
    for run in np.array_split(np.arange(50_000), 37):
        kept.add(run)
    rows = kept.rows()
    assert (len(rows), (np.diff(rows) > 0).all()) == (1000, True)
    assert_allclose(np.bincount(rows // 10_000), 200, atol=45)


@pytest.mark.parametrize("reference", [None, embeddings(1500, 7)], ids=["model", "reference"])
@pytest.mark.parametrize("center", [True, False])
@pytest.mark.sampled
def test_drift_says_what_moved(reference, center):
    model, new = pcakit.fit(embeddings(2400), 12, center=center), embeddings(300, 1)

    def worst(rows):
        found = stats.drift(model, rows, reference=reference)
        assert found.drifted
        return found.table

    deviation = model.transform(embeddings(2400))[:, 1].std()
    moved = worst(new + deviation * model.components[1])
    assert (moved.p_value.idxmin(), moved.change["PC2", "mean"]) == (("PC2", "mean"), pytest.approx(1, abs=0.2))
    collapsed = worst(new.mean(axis=0) + 0.1 * (new - new.mean(axis=0)))
    assert_allclose(collapsed.change.xs("spread", level=1), 0.1, rtol=0.25)
    assert worst(new + 0.05 * np.linalg.svd(model.components)[2][-1]).p_value.idxmin() == ("residual", "mean")
    clean = [stats.drift(model, embeddings(300, seed), reference=reference).drifted for seed in range(10, 40)]
    assert sum(clean) <= 4


def test_monitor(tmp_path):
    truth = Planted(8, [9, 4], 0)
    (model := pcakit.fit(truth.rows(1000), 2)).save(tmp_path / "m")
    np.save(tmp_path / "clean.npy", truth.rows(300))
    np.save(tmp_path / "moved.npy", truth.rows(300) + 3 * model.components[0])
    assert "No drift" in command("monitor", tmp_path / "m", tmp_path / "clean.npy", "--fail").stdout
    result = command("monitor", tmp_path / "m", tmp_path / "moved.npy", "--fail")
    assert (result.exit_code, "The mean along PC1 moved by +" in result.stdout) == (3, True)
    result = command("monitor", tmp_path / "m", tmp_path / "moved.npy", "--json", "--reference", tmp_path / "moved.npy")
    assert (result.exit_code, json.loads(result.stdout)["drifted"]) == (0, False)
    with pytest.raises(pcakit.InputError, match="10 are needed"):
        stats.drift(model, truth.rows(3))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("held", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
def test_unit_length(tmp_path, held, solver):
    x = counts(120, 15) * np.where(np.arange(15) % 2, -1.0, 1.0)
    x[3] = 0
    unit = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1)
    pcakit.fit(held(x), 3, normalize="l2", solver=solver).save(tmp_path / "m")
    assert_promises(model := pcakit.load(tmp_path / "m"), unit)
    with pytest.raises(pcakit.InputError, match=r"rows at unit length\), and use as_affine"):
        model.as_affine()
    for own in (model, stats.align(model, model)):
        weights, offset = own.as_affine(prepared=True)
        assert_allclose(own.transform(held(7 * x)), unit @ weights + offset, atol=1e-12)


def overlap(truth, found):
    return np.mean([len(set(a) & set(b)) for a, b in zip(truth, found, strict=True)]) / truth.shape[1]


@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_recall_is_that_of_a_search(metric):
    x = embeddings(400)
    model = pcakit.fit(x, 20, center=False)
    table = stats.recall(model, x, neighbours=5, metric=metric)
    search = NearestNeighbors(n_neighbors=5, metric=metric)
    for k in (3, 20):
        found = search.fit(model.transform(x)[:, :k]).kneighbors()[1]
        assert table.recall[k] == pytest.approx(overlap(search.fit(x).kneighbors()[1], found), abs=0.003)
    assert table.recall[1] < 0.2
    copies = np.repeat(x[:30], 30, axis=0)
    assert stats.recall(pcakit.fit(copies, 30, center=False), copies, metric=metric).recall[30] == 1


def test_choosing_by_recall_and_the_advice_not_to_centre(tmp_path):
    np.save(path := tmp_path / "a.npy", x := embeddings(600))
    with pytest.warns(pcakit.DataWarning, match="center=False"):
        stats.recall(pcakit.fit(x, 48), x)
    assert "--no-center" in command("fit", path, "-k", "recall:0.99").stderr
    k = json.loads(command("fit", path, "-k", "recall:0.9", "--no-center", "--json").stdout)["n_components"]
    found = stats.recall(pcakit.fit(x, k, center=False), embeddings(600, 1)).recall
    assert found[k - 6] < 0.9 <= found[k]
    assert command("fit", path, "-k", "recall:95").exit_code == 2


@pytest.mark.parametrize("whiten", [False, True])
def test_alignment_is_the_least_squares_map(tmp_path, whiten):
    first, later = (pd.DataFrame(own).add_prefix("e") for own in (embeddings(900), embeddings(900, 1) + 0.1))
    old, new = pcakit.fit(first, 8, scale=True), pcakit.fit(later.iloc[:, ::-1], 30, scale=True)
    stats.align(new, old).save(tmp_path / "m")
    turned, design = pcakit.load(tmp_path / "m"), np.c_[new.transform(later), np.ones(900)]
    best = design @ np.linalg.lstsq(design, old.transform(later, whiten=whiten))[0]
    assert_allclose(scores := turned.transform(later, whiten=whiten), best, atol=1e-6)
    assert list(scores) == list(old.loadings)
    weights, offset = pickle.loads(pickle.dumps(turned)).as_affine(whiten)
    assert_allclose(later.iloc[:, ::-1] @ weights + offset, scores, atol=1e-9)
    assert_allclose(stats.align(old, turned).transform(first).mean(), turned.transform(first).mean(), atol=1e-9)
    with pytest.raises(pcakit.InputError, match="normalise their rows alike"):
        stats.align(pcakit.fit(later, 8, normalize="l2"), old)
    with pytest.raises(pcakit.InputError, match="Keep more components"):
        stats.align(new.truncate(1), old)


def test_alignment_on_the_command(tmp_path):
    np.save(path := tmp_path / "a.npy", x := embeddings(500, 1))
    (old := pcakit.fit(embeddings(500), 6)).save(tmp_path / "old")
    outputs = "--model", tmp_path / "new", "--scores", tmp_path / "s.npy"
    assert command("fit", path, "-k", 48, "--align-to", tmp_path / "old", *outputs).exit_code == 0
    assert command("transform", tmp_path / "new", path, "-o", tmp_path / "t.npy").exit_code == 0
    for name in ("s.npy", "t.npy"):
        assert_allclose(np.load(tmp_path / name), old.transform(x), atol=1e-9)
    assert "aligned model" in command("reconstruct", tmp_path / "new", tmp_path / "s.npy", "-o", "-").stderr


FRAME = pd.DataFrame(counts(90, 6) * 1.0).add_prefix("c").assign(group=list("abc") * 30)
PIECES = [FRAME[:40], FRAME[40:40], FRAME[40:41], FRAME[41:]]
BATCHES = {
    "generator": lambda: (own.iloc[:, :6].to_numpy() for own in PIECES),
    "list": lambda: [own.iloc[:, :6].to_numpy() for own in PIECES],
    "rows": lambda: iter(FRAME.iloc[:, :6].to_numpy()),
    "sparse": lambda: (sp.csr_matrix(own.iloc[:, :6]) for own in PIECES),
    "frames": lambda: iter(PIECES),
    "reader": lambda: pa.table(FRAME).to_reader(25),
    "dataset": lambda: pyarrow.dataset.dataset(pa.table(FRAME).to_batches(25)),
    "scanner": lambda: pyarrow.dataset.dataset(pa.table(FRAME)).scanner(batch_size=25),
    "lazy": lambda: pl.from_pandas(FRAME).lazy(),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", BATCHES)
def test_batches(streamed, tune, name, solver):
    tune(spooled_bytes=100)
    x = FRAME.iloc[:, :6].to_numpy()
    assert_promises(model := pcakit.fit(BATCHES[name](), 3, solver=solver), x)
    assert_allclose(model.transform(BATCHES[name]()), model.transform(x), atol=1e-10)


def test_batches_with_labels_and_bad_batches():
    model, expected = (pcakit.fit(own, 2, regress_out="group") for own in (iter(PIECES), FRAME))
    assert_allclose(aligned(model.components.T, expected.components.T), expected.components.T, atol=1e-9)
    assert model.transform(iter(PIECES[::-1])).index[0] == 41
    numbers = FRAME.iloc[:, :6]
    plain = pcakit.fit(numbers, 2)
    assert_allclose(plain.transform(row[::-1] for _, row in numbers.iterrows()), plain.transform(numbers))
    mixed = [np.full((9, 6), 1e9, "f4"), numbers.to_numpy() * 1e-3 + 1e9]
    assert_allclose(pcakit.fit(iter(mixed), 2).explained_variance, pcakit.fit(np.vstack(mixed), 2).explained_variance)
    with pytest.raises(pcakit.InputError, match="'c0' holds numbers in batch 2"):
        pcakit.fit([FRAME[:2].assign(c0=None), FRAME])
    with pytest.raises(pcakit.InputError, match="Batch 2 has 7 columns"):
        pcakit.fit([FRAME, FRAME.iloc[:, ::-1]])
    with pytest.raises(pcakit.InputError, match="may have been used up"):
        pcakit.fit(iter([]))
    with pytest.raises(pcakit.InputError, match="for x, y in loader"):
        pcakit.fit(iter([(np.ones((3, 2)), np.ones(3))]))


def test_dicts_and_whiten_by_name():
    model, rows = pcakit.fit(FRAME, 2, missing="mean"), FRAME[:3].iloc[:, ::-1]
    expected = model.transform(rows).to_numpy()
    assert_allclose(model.transform(rows.to_dict("records")), expected)
    assert_allclose(model.transform(rows.to_dict("list")), expected)
    assert_allclose(model.transform(row := rows.to_dict("records")[0]), expected[0])
    assert_allclose(model.transform(row | {"c1": None}), model.transform(row | {"c1": model.mean[1]}))
    of_vectors = pcakit.fit(pd.DataFrame({"e": list(x := embeddings(50))}), 2)
    for request in ({"e": x[0]}, {"e": x[0].tolist(), "id": 7}):
        assert_allclose(of_vectors.transform(request), of_vectors.transform(x[0]))
    with pytest.raises(pcakit.InputError, match="For ZCA"):
        model.transform(rows, whiten="zca")


def test_dead_entries_that_scaling_magnifies_are_named():
    x = embeddings(200) * np.where(np.arange(48) == 7, 1e-30, 1)
    with pytest.warns(pcakit.DataWarning, match="barely vary beside the others: 'V8'"):
        pcakit.fit(x, 2, scale=True)
