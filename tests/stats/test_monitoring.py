"""Outliers and drift where the training rows hold faults, follow one another in time, or repeat."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import pcakit
from benchmarks.simulations import Planted, coverage, dependent_rates, population
from pcakit import stats
from pcakit._model.summaries.dependence import autocovariances, correlation_times, is_serial
from pcakit.stats import _calibration
from tests.helpers import FAULTS, SOLVERS, command

pytestmark = pytest.mark.filterwarnings("ignore::pcakit.DataWarning")


def with_faults(kind, n, d, share, seed=0):
    """The faults come first. And the population."""
    truth = Planted(d, [30, 20, 10], seed)
    x, count = truth.rows(n), round(share * n)
    if kind == "cluster":
        x[:count] += 5 * truth.rng.choice([-1, 1], d)
    elif kind == "scattered":
        x[:count] += 8 * truth.rng.standard_normal((count, d))
    else:
        x[:count, 3] += 10 * x[:, 3].std()
    return x, count, truth


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("share", [0.04, 0.15])
@pytest.mark.parametrize(
    ("kind", "n", "d"),
    [
        *[
            (kind, n, d)
            for kind in ("cluster", "scattered")
            for n, d in ((200, 12), (5000, 50), (800, 200), (100, 400))
        ],
        ("one sensor", 900, 40),
    ],
)
@pytest.mark.sampled
def test_gross_faults_among_the_training_rows_are_found(kind, n, d, share, scale):
    x, count, truth = with_faults(kind, n, d, share)
    model = pcakit.fit(x, 5, scale=scale)
    with pytest.warns(pcakit.DataWarning, match="far beyond the others"):
        flagged = stats.outliers(model, x, training=True).outlier
    assert flagged[:count].mean() > 0.9
    assert flagged[count:].mean() < 0.1
    assert 0.01 < stats.outliers(model, truth.rows(2000)).outlier.mean() < 0.1


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("d", [20, 200])
def test_the_bulk_is_the_same_from_every_solver_and_from_a_file(solver, d):
    x, count, _ = with_faults("cluster", 150, d, 0.1)
    expected = stats.outliers(pcakit.fit(x, 4, solver="svd"), x, training=True)
    model = pickle.loads(pickle.dumps(pcakit.fit(x, 4, solver=solver)))
    found = stats.outliers(model, x, training=True)
    assert_allclose(found[["t2", "q"]], expected[["t2", "q"]], rtol=1e-3)
    assert_allclose(found.p_value, expected.p_value, atol=0.005)  # Krylov only estimates the discarded spectrum
    assert_allclose(stats.contributions(model, x)["t2"].sum(axis=1), expected.t2, rtol=1e-3)
    assert stats.outliers(model.truncate(1), x, training=True).outlier[:count].all()


def test_the_bulk_is_a_fit_of_the_clean_rows():
    x, count, _ = with_faults("cluster", 400, 10, 0.1)
    found, clean = (stats.outliers(pcakit.fit(rows, 3, scale=True), x) for rows in (x, x[count:]))
    ratios = (found.iloc[:, :4] / clean.iloc[:, :4]).median()
    assert_allclose(ratios, 1, atol=0.04)  # the weights of the bulk are uneven


def test_a_reference_that_has_the_group_makes_it_normal():
    x, count, _ = with_faults("cluster", 1000, 10, 0.1)
    assert stats.outliers(pcakit.fit(x, 3), x, reference=x).outlier[:count].mean() < 0.5


def test_the_command_and_the_report_find_them(tmp_path):
    x, count, _ = with_faults("cluster", 600, 10, 0.1)
    pd.DataFrame(x).add_prefix("s").to_csv(tmp_path / "x.csv", index=False)
    flags = "--outliers", tmp_path / "o.csv", "--report", tmp_path / "r.html"
    assert f"{count} are too far out" in command("fit", tmp_path / "x.csv", "-k", 3, "--scale", *flags).stdout
    assert pd.read_csv(tmp_path / "o.csv").outlier[:count].all()
    page = (tmp_path / "r.html").read_text()
    assert ("Too far out to be chance" in page, "judged by the others alone" in page) == (True, True)


@pytest.mark.parametrize("kind", ["t 3", "lognormal", "flags", "topics"])
def test_a_heavy_tail_a_rare_level_and_a_topic_are_no_faults(kind):
    rng = np.random.default_rng(0)
    x = {
        "t 3": lambda: population("t 3", 1000, 0)[0],
        "lognormal": lambda: np.exp(1.5 * rng.standard_normal((1000, 8))),
        "flags": lambda: np.c_[rng.standard_normal((1000, 5)), rng.random((1000, 3)) < 0.08],
        "topics": lambda: rng.standard_normal((1000, 300)) + 0.4 * (np.arange(1000) % 10 == 0)[:, None],
    }[kind]()
    model = pcakit.fit(x, 3, scale=True)
    expected = np.square(model.transform(x, whiten=True)).sum(axis=1)
    assert_allclose(stats.outliers(model, x, training=True).t2, expected)


def test_a_repeated_fault_cannot_be_worked_out_from_the_two_means(tmp_path):
    x, count, _ = with_faults("scattered", 200, 8, 0.03)
    x[:count] = x[0]
    pcakit.fit(x, 2).save(tmp_path / "m")
    file = np.load(tmp_path / "m")
    guess = (200 * file["steps.center.mean"] - (200 - count) * file["bulk.steps.center.mean"]) / count
    assert 0.3 < np.sqrt(np.mean(np.square((guess - x[0]) / x[count:].std(axis=0)))) < 2


@pytest.mark.parametrize("options", [{"center": False}, {"missing": "iterative"}, {"scale": "pareto"}], ids=str)
def test_the_bulk_with_a_constant_and_gaps_is_saved_as_it_is(options):
    x = Planted(8, [9, 4], 0).rows(800) + 5
    x[:, 0] = 5
    x[:15] *= 30
    x[20:300:9, 3] = np.nan
    model = pcakit.fit(x[:300], 3, **options)
    found = stats.outliers(model, x)
    assert (found.outlier[:15].all(), found.outlier[300:].mean() < 0.12) == (True, True)
    pd.testing.assert_frame_equal(stats.outliers(pickle.loads(pickle.dumps(model)), x), found)


def test_to_lack_the_training_faults_is_no_drift_and_neither_is_to_have_them():
    x, _, truth = with_faults("cluster", 1000, 10, 0.1)
    model, clean = pcakit.fit(x, 3), truth.rows(300)
    assert [stats.drift(model, rows).drifted for rows in (clean, x[::3], clean + 0.5)] == [False, False, True]


def test_the_training_rows_of_a_long_series_with_faults():
    x = Planted(100, [30, 20, 10], 0).series(2500, 0.9)
    x[:250] += 8
    assert stats.outliers(pcakit.fit(x, 10), x, training=True).outlier[250:].mean() < 0.12


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_correlation_times(correlation):
    x = Planted(40, [], 0).series(5000, correlation)
    times = correlation_times(autocovariances(x), len(x))
    assert times.mean() == pytest.approx((1 + correlation) / (1 - correlation), rel=0.12)
    assert is_serial(x[:200, :6]) == (correlation > 0)


@pytest.mark.parametrize("order", ["by group", "by a variable", "by keys", "with a step", "with a trend"])
def test_a_sorted_table_is_no_series(order):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((600, 5))
    if order == "by keys":
        x = np.array(sorted(rng.integers(4, size=(600, 5)).tolist()), float)
    elif order == "by a variable":
        x = x[np.argsort(x[:, 0])]
    else:
        levels = {"by group": np.arange(600) // 200, "with a step": np.arange(600) > 400}
        x += 3 * levels.get(order, np.linspace(0, 2, 600))[:, None]
    assert not is_serial(x)
    assert stats.bootstrap(x, 2, n_resamples=20).n > 300


@pytest.mark.parametrize("kind", ["series 0.5", "series 0.9", "copies 0.15"])
@pytest.mark.parametrize(("n", "d"), [(1000, 12), (4000, 50), (1500, 150)])
@pytest.mark.sampled
def test_dependent_rows_alarm_at_about_alpha(kind, n, d):
    flagged, clean, moved = dependent_rates(kind, n, d, 10, 4)
    assert 0.03 < flagged < 0.08
    assert clean <= 0.125
    assert moved >= (0.35 if kind == "series 0.9" else 0.95)


def test_row_limits_after_a_short_series():
    assert 0.03 < dependent_rates("series 0.9", 400, 50, 12, 3)[0] < 0.075


@pytest.mark.parametrize("held", ["reference", "saved", "no sample"])
def test_a_series_is_allowed_for_whatever_holds_the_training_rows(held):
    n_drifted = 0
    for truth in (Planted(12, [9, 4], seed) for seed in range(20)):
        x = truth.series(1000, 0.7)
        model = pcakit.PCA(2).partial_fit(x).model_ if held == "no sample" else pcakit.fit(x, 2)
        model = pickle.loads(pickle.dumps(model)) if held == "saved" else model
        n_drifted += stats.drift(model, truth.series(300, 0.7), reference=x if held == "reference" else None).drifted
    assert n_drifted <= 3


@pytest.mark.parametrize("n", [800, 20_000])
@pytest.mark.parametrize("change", ["step", "ramp", "stuck"])
def test_a_change_within_a_batch_does_not_hide_itself(n, change):
    truth = Planted(12, [9, 4], 0)
    model, batch = pcakit.fit(truth.rows(n), 2), truth.rows(300)
    if change == "stuck":
        batch[150:] = batch[150]
    else:
        batch += np.outer(np.arange(300) > 200 if change == "step" else np.linspace(0, 0.7, 300), 5 * truth.axes[0])
    assert stats.drift(model, batch).p_value < 1e-3


def test_a_batch_in_random_order_is_tested_as_independent_rows():
    truth = Planted(8, [9, 4], 0)
    x = truth.series(1000, 0.95)
    model, batch = pcakit.fit(x, 2), truth.rng.permutation(x)[:200]
    assert not stats.drift(model, batch).drifted
    assert stats.drift(model, batch + 0.5 * model.explained_variance[0] ** 0.5 * model.components[0]).drifted


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["series 0.9", "copies 0.15"])
def test_the_bootstrap_covers_dependent_rows(kind):
    assert (coverage(600, 6, [16, 5], 40, 40, kind) > 0.85).all()


def test_the_bootstrap_counts_fewer_observations():
    truth = Planted(6, [16, 5], 0)
    found = [stats.bootstrap(truth.of_kind(1000, kind), 2, n_resamples=20).n for kind in ("series 0.9", "copies 0.15")]
    assert_allclose(found, [1000 / 9.5, 1000 / 1.33], rtol=0.3)


def vectors(n, seed):
    return Planted(24, [9, 4], 0).rows(n + 1000 * seed)[1000 * seed :] + 0.3


@pytest.mark.parametrize("n_null", [1, 30, 270, 300])
def test_null_vectors_are_an_alarm(tmp_path, n_null):
    pcakit.fit(vectors(1000, 0), 4).save(tmp_path / "m")
    cells = [None] * n_null + vectors(300, 1)[n_null:].tolist()
    np.save(tmp_path / "b.npy", np.array([cell or [np.nan] * 24 for cell in cells]))
    pd.DataFrame({"embedding": cells}).to_parquet(tmp_path / "b.parquet")
    for name in ["b.npy", "b.parquet"][: 1 + (n_null < 300)]:
        result = command("monitor", tmp_path / "m", tmp_path / name, "--fail")
        assert result.exit_code == (0 if n_null == 1 else 3)
        assert ("of the rows have no value" in result.stdout) == (n_null > 1)


def test_blank_rows_as_common_as_in_training_are_no_alarm():
    x, batch = vectors(1000, 0), vectors(300, 1)
    x[::10] = batch[::10] = np.nan
    assert not stats.drift(pcakit.fit(x, 4), batch).drifted


def test_a_variable_with_no_value_is_an_alarm():
    batch = vectors(300, 1)
    batch[:, 5] = np.nan
    x = np.where(np.random.default_rng(0).random((1000, 24)) < 0.06, np.nan, vectors(1000, 0))
    assert stats.drift(pcakit.fit(x, 4), batch).table.p_value["V6", "missing"] < 1e-9


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("normalize", ["l2", "snv", 100])
def test_a_row_with_nothing_to_normalise_is_an_alarm(normalize, center):
    model, batch = pcakit.fit(abs(vectors(1000, 0)), 4, normalize=normalize, center=center), abs(vectors(300, 1))
    batch[:15] = 0
    for rows in (batch, sp.csr_array(batch), batch.astype("f4"), batch[0]):
        table = stats.outliers(model, rows)[:15]
        assert (table.p_value.max(), set(table.drivers)) == (0, {"(empty row)"})
    assert stats.drift(model, batch).table.p_value["rows", "empty"] < 1e-3


def test_zero_vectors_as_common_as_in_training_are_no_alarm():
    x, batch = vectors(1000, 0), vectors(300, 1)
    x[::10] = batch[::10] = 0
    assert stats.drift(pcakit.fit(x, 4, normalize="l2"), batch).table.p_value["rows", "empty"] > 0.5


def test_a_row_of_zeros_is_only_empty_where_rows_are_normalised():
    x, batch = vectors(1000, 0), vectors(300, 1)
    batch[::10] = 0
    by_default, dropping = (stats.drift(pcakit.fit(x, 4, missing=rule), batch).table for rule in (None, "drop"))
    assert list(dropping.index) == list(by_default.index)
    assert ("rows", "empty") not in dropping.index


@pytest.mark.parametrize("unit", [1e-6, 1, 1000])
@pytest.mark.parametrize("scale", [True, False])
def test_a_constant_that_moves_is_an_alarm_in_any_unit(tmp_path, unit, scale):
    old, new = (pd.read_csv(FAULTS / f"steady_sensor_{name}.csv") for name in ("train", "new"))
    old.leak *= unit
    new.leak *= unit
    (model := pcakit.fit(old, 1, scale=scale)).save(tmp_path / "m")
    table = stats.outliers(model, new)
    assert (table.outlier.all(), set(table.drivers)) == (True, {"leak"})
    assert stats.outliers(model, old.astype("f4")).outlier.mean() < 0.15
    new.to_csv(tmp_path / "new.csv", index=False)
    result = command("monitor", tmp_path / "m", tmp_path / "new.csv", "--fail")
    assert (result.exit_code, "'leak' was constant" in result.stdout) == (3, True)
    assert json.loads(command("monitor", tmp_path / "m", tmp_path / "new.csv", "--json").stdout)["drifted"]


@pytest.mark.parametrize("options", [{}, {"log1p": True, "scale": True, "clip": 10}], ids=str)
@pytest.mark.parametrize("background", [0, 255])
def test_a_column_that_is_constant_by_chance_is_not_watched(background, options):
    rng = np.random.default_rng(0)
    x = abs(background - rng.poisson(np.geomspace(1e-4, 5, 400), (1600, 400)))
    model = pcakit.fit(x[:600], 5, **options)
    assert stats.outliers(model, x[600:]).p_value.min() > 0
    assert "moved" not in stats.drift(model, x[600:]).table.index.get_level_values("statistic")


def test_the_training_rows_of_a_wide_table_do_not_drift():
    x = Planted(500, [90, 40], 0).rows(12)
    model = pcakit.fit(x, 2)
    assert not stats.drift(model, x).drifted
    assert stats.drift(model, x + 90 * np.linalg.svd(model.components)[2][-1]).drifted


@pytest.mark.parametrize("options", [{"scale": True}, {"normalize": "l2", "center": False}, {"normalize": "snv"}])
def test_one_row_is_judged_as_in_a_table_by_limits_worked_out_once(monkeypatch, options):
    frame = pd.DataFrame(vectors(1000, 0)).add_prefix("v")
    model = pcakit.fit(frame, 3, **options)
    frame.iloc[7, 2] += 9
    expected = stats.outliers(model, frame)
    monkeypatch.setattr(_calibration, "distributions", None)
    row = frame.iloc[7]
    for rows in (frame[7:8], row, row.to_dict(), row.to_numpy(), frame.iloc[7:8, ::-1], row.tolist()):
        pd.testing.assert_frame_equal(stats.outliers(model, rows).set_axis([7]), expected[7:8], check_index_type=False)
    assert stats.outliers(model, row).index.tolist() == [7]


@pytest.mark.parametrize("missing", [None, "mean"])
def test_faults_are_found_among_gaps(missing):
    x, count, truth = with_faults("one sensor", 900, 30, 0.1)
    x[:, 4:][truth.rng.random((900, 26)) < 0.15] = np.nan
    flagged = stats.outliers(pcakit.fit(x, 5, scale=True, missing=missing), x, training=True).outlier
    assert (flagged[:count].mean() > 0.9, 0.02 < flagged[count:].mean() < 0.08) == (True, True)


def test_a_batch_of_the_training_rows_faults_drifts():
    truth = Planted(12, [9, 4], 0)
    x, batch = truth.series(1000, 0.8), truth.series(300, 0.8)
    x[900:] += 9
    assert stats.drift(pcakit.fit(x, 3, scale=True), batch + 9).p_value < 1e-6


def test_one_failed_run_among_twelve():
    x = Planted(2000, [900, 400], 0).rows(12)
    assert not stats.outliers(pcakit.fit(x, 4), x, training=True).outlier.any()
    x[5, :1400] -= 6
    assert stats.outliers(pcakit.fit(x, 4), x, training=True).p_value.idxmin() == 5
    assert stats.outliers(pcakit.fit(x, 4), x, training=True).p_value[5] < 1e-4


def test_one_slow_sensor_among_fast_ones_makes_a_series():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((1000, 8))
    x[:, 0] = np.linspace(0, 20, 1000) + 0.5 * x[:, 0]
    assert not stats.drift(pcakit.fit(x, 4, scale=True), x[300:500]).drifted
    with pytest.warns(pcakit.DataWarning, match="drawn in blocks"):
        assert stats.bootstrap(x, 1, n_resamples=20).n < 100


def test_a_batch_may_hold_fitted_rows():
    x = Planted(200, [30, 20, 10], 0).rows(900)
    model = pcakit.fit(x[:500], 60)
    assert [stats.drift(model, rows).drifted for rows in (x[:300], x[350:650], 1.25 * x[600:])] == [False, False, True]


def test_null_vectors_do_not_count_as_zero_vectors():
    x = vectors(300, 0)
    x[:7], x[7:10] = np.nan, 0
    assert any("3 rows with only zeros" in note for note in pcakit.fit(x, 2, normalize="l2").notes)


def test_a_flag_that_only_the_faults_have_is_no_constant_of_the_bulk():
    x, count, truth = with_faults("cluster", 600, 10, 0.05)
    model = pcakit.fit(np.c_[x, 0.3 * (np.arange(600) < count)], 3, scale=True)
    clean = np.c_[truth.rows(1000), np.zeros(1000)]
    assert stats.outliers(model, clean).outlier.mean() < 0.09
    assert "V11" not in stats.drift(model, clean).table.index.get_level_values("part")


def test_a_bulk_with_fewer_components_than_the_model():
    truth = Planted(4, [9, 4], 0)
    x = np.c_[truth.series(800, 0.7), np.zeros((800, 4))]
    x[:40] += 30 * truth.rng.standard_normal((40, 8))
    model = pickle.loads(pickle.dumps(pcakit.fit(x, 6)))
    assert stats.outliers(model, x).attrs["n_components"] == 3
    assert stats.drift(model, x[400:] + 40).drifted
