"""`stats.rolling` gives what separate fits of its windows give, with signs that hold."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pcakit
from pcakit import AccuracyWarning, DataWarning, InputError, stats
from pcakit.stats._rolling.series import Series

#: A window that is solved from its own rows, and one that is solved from updated sums.
WINDOWS = (20, 60)


def series(n_rows=200, n_columns=6, seed=0):
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((n_rows, 3)) * [4, 2, 1]
    return factors @ rng.standard_normal((3, n_columns)) + 0.3 * rng.standard_normal((n_rows, n_columns))


def dated(n_rows=120):
    days = pd.bdate_range("2021-01-04", periods=n_rows, name="Date")
    return pd.DataFrame(series(n_rows, 4), days, ["3M", "2Y", "10Y", "30Y"])


@pytest.fixture
def fitted(monkeypatch):
    """The first rows of the windows that got a fit of their own."""
    starts = []
    fit = Series.fit

    def recording(self, rows, k):
        starts.append(rows.start)
        return fit(self, rows, k)

    monkeypatch.setattr(Series, "fit", recording)
    return starts


def loadings_of(found):
    return found.loadings.to_numpy().reshape(len(found.variances), -1, found.variances.shape[1])


def assert_like_fits(data, k, window, step=1, rtol=1e-9, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        found = stats.rolling(data, k, window=window, step=step, **options)
        starts = range(0, data.shape[0] - window + 1, step)
        assert len(found.variances) == len(starts)
        for position, start in enumerate(starts):
            rows = slice(start, start + window)
            own = dict(options)
            if isinstance(own.get("weights"), np.ndarray):
                own["weights"] = own["weights"][rows]
            model = pcakit.fit(data[rows], k, **own)
            assert_allclose(found.variances.iloc[position], model.explained_variance, rtol=rtol)
            assert_allclose(found.shares.iloc[position], model.explained_variance_ratio, rtol=rtol)
            ours = found.loadings.loc[found.variances.index[position]].dropna()
            assert list(ours.index) == list(model.loadings.index)
            signs = np.where((ours * model.loadings).sum() < 0, -1, 1)
            misses = (ours * signs - model.loadings).abs().max()
            assert (misses <= 100 * rtol * np.sqrt(model.explained_variance)).all()
    return found


def assert_same(found, expected):
    assert_allclose(found.variances, expected.variances, rtol=1e-11)
    assert_allclose(found.loadings, expected.loadings, atol=1e-10)


# Equal to separate fits


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scale": True},
        {"scale": "pareto", "ddof": 0},
        {"scale": [1, 2, 3, 4, 5, 6]},
        {"center": False},
        {"center": False, "scale": True},
        {"weights": np.arange(120.0) % 4, "scale": True},
        {"weights": np.arange(120.0) % 4 + 1, "weight_kind": "relative"},
        {"weights": 1.01 ** np.arange(1, 121), "center": False, "ddof": 2},
        {"columns": [4, 0, 2, 3]},
        {"exclude": [1], "missing": "drop"},
    ],
    ids=" ".join,
)
def test_sums_equal_separate_fits(window, options, fitted):
    assert_like_fits(series(120) + 3, 3, window, **options)
    assert not fitted


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("step", [2, 7, 31, 70, 500])
def test_steps(window, step, fitted):
    found = assert_like_fits(series(), 2, window, step)
    assert list(found.variances.index) == list(range(window - 1, 200, step))
    assert not fitted


@pytest.mark.parametrize(("n_columns", "k"), [(1, 1), (30, 3), (30, 30), (120, 2), (120, 100)])
def test_each_way_to_the_eigenpairs(n_columns, k, fitted):
    assert_like_fits(series(170, n_columns), k, 150, step=4, threads=2)
    assert not fitted


@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}, {"weights": np.arange(50.0) % 3 + 1}])
@pytest.mark.parametrize("k", [2, 12])
def test_wide_windows(k, options, fitted):
    assert_like_fits(series(50, 300), k, 12, **options)
    assert not fitted


def test_tied_variances_get_orthogonal_loadings():
    axes = np.vstack([np.eye(24), -np.eye(24)])
    found = stats.rolling(np.tile(axes, (2, 1)), 3, window=48)
    assert_allclose(found.variances, 2 / 47, rtol=1e-13)
    for loadings in loadings_of(found):
        assert_allclose(loadings.T @ loadings, np.eye(3) * 2 / 47, atol=1e-14)


@pytest.mark.parametrize(
    "options",
    [
        {"robust": True},
        {"normalize": "l2"},
        {"log1p": True},
        {"top_variable": 4},
        {"scale": True, "clip": 1.5},
        {"solver": "svd"},
        {"derivative": (1, 5)},
        {"column_weights": np.arange(1.0, 7)},
        {"regress_out": "f"},
    ],
    ids=" ".join,
)
def test_other_options_get_real_fits(options, fitted):
    frame = pd.DataFrame(series(100) + 60, columns=list("abcdef"))
    frame.iloc[50, 0] += 25
    assert_like_fits(frame, 2, 60, step=8, **options)
    assert fitted == [0, 8, 16, 24, 32, 40]


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("missing", [None, "drop", "mean", "pairwise"])
def test_only_the_windows_with_a_gap_get_real_fits(window, missing, fitted):
    data = series(150)
    data[70, 2] = np.nan
    assert_like_fits(data, 2, window, missing=missing)
    assert fitted == list(range(71 - window, 71))


def test_an_array_of_any_rank():
    assert_like_fits(series(80).reshape(80, 2, 3), 2, 60, step=5, dim=0)


def test_a_grid_is_weighted_by_area_in_each_window():
    xr = pytest.importorskip("xarray")
    axes = {"time": pd.date_range("2000", periods=80), "lat": [0.0, 60.0], "lon": [0.0, 10.0, 20.0]}
    found = assert_like_fits(xr.DataArray(series(80).reshape(80, 2, 3), axes), 2, 60, step=5)
    assert list(found.variances.index) == list(axes["time"][59::5])


def test_a_label_is_regressed_out_within_each_window():
    frame = dated().assign(regime=np.repeat(["calm", "crisis", "recovery"], 40))
    assert_like_fits(frame, 2, 50, step=10, regress_out="regime")


def test_a_variable_that_starts_late_has_no_loadings_until_then():
    data = pd.DataFrame(series(100), columns=list("abcdef"))
    data.iloc[:50, 1] = np.nan
    found = assert_like_fits(data, 2, 30, min_observed=1)
    late = found.loadings["PC1"].unstack()["b"]
    assert list(late.index[late.isna()]) == list(range(29, 79))
    with pytest.raises(InputError, match=r"window that ends at row 29 cannot be fitted.*'b'.*min_observed"):
        stats.rolling(data, 2, window=30)


# No digits are lost


def hard_series(name):
    data = series(240)
    if name == "offset":
        data += 1e9
    elif name == "level shift":
        data[120:] += 1e9 * np.arange(1, 7)
    elif name == "spike":
        data[100, 1] = 1e12
    elif name == "trend":
        data = 1e4 + np.cumsum(data + 5, axis=0)
    elif name == "constant":
        data[60:170, 2] = 7.1
    return data


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize(
    ("name", "event"), [("offset", None), ("level shift", 120), ("spike", 100), ("trend", None), ("constant", None)]
)
def test_no_digits_are_lost(name, event, scale, window, fitted):
    data = hard_series(name)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        found = stats.rolling(data, 2, window=window, scale=scale)
    by_sums = sorted(set(range(241 - window)) - set(fitted))
    assert all(event is not None and start <= event < start + window for start in fitted)
    for start in by_sums:
        rows = data[start : start + window]
        rows = rows - rows[0]
        rows -= rows.mean(axis=0)
        if scale:
            deviation = rows.std(axis=0, ddof=1)
            rows /= np.where(deviation > 0, deviation, 1)
        expected = np.linalg.svd(rows, compute_uv=False)[:2] ** 2 / (window - 1)
        assert_allclose(found.variances.iloc[start], expected, rtol=0, atol=2e-14 * expected[0])


@pytest.mark.parametrize("name", ["level shift", "spike"])
def test_windows_with_a_huge_event_equal_separate_fits(name):
    assert_like_fits(hard_series(name), 3, 60, step=3, rtol=1e-6)


@pytest.mark.parametrize("window", WINDOWS)
@pytest.mark.parametrize("scale", [False, True])
def test_a_constant_has_no_loading_and_leaves_a_null_component(window, scale, fitted):
    found = assert_like_fits(hard_series("constant"), 6, window, step=3, scale=scale)
    inside = found.variances.index[(found.variances.index >= 59 + window) & (found.variances.index < 170)]
    assert list(found.variances.index[found.variances["PC6"] == 0]) == list(inside)
    assert not found.loadings.xs("V3", level="variable").loc[inside].to_numpy().any()
    assert not fitted


def test_rounding_is_not_scaled_up_into_a_variable():
    data = series(100)
    data[:, 0] = np.where(np.arange(100) % 2, 0.3, 0.1 + 0.2)
    found = assert_like_fits(data, 2, 60, step=5, scale=True)
    assert not found.loadings.xs("V1", level="variable").to_numpy().any()


@pytest.mark.parametrize("window", WINDOWS)
def test_tiny_variances_get_real_fits(window, fitted):
    data = series(80, 3)
    data[:, 2] = data[:, 0] - data[:, 1] + 1e-4 * data[:, 2]
    assert_like_fits(data, 3, window, rtol=1e-6)
    assert len(fitted) == 81 - window


@pytest.mark.parametrize("window", WINDOWS)
def test_weights_that_leave_the_middle_of_a_window_out(window):
    data = series(150)
    weights = np.where(np.arange(150) % 45 < 32, 1e-30, 1.5) if window > 40 else np.arange(150) % 15 // 10 * 1.5
    data[weights < 1] += 1e7
    assert_like_fits(data, 2, window, weights=weights)


def test_data_without_variance():
    found = stats.rolling(np.ones((70, 3)), 2, window=60)
    for table in (found.variances, found.shares, found.loadings):
        assert not table.to_numpy().any()


# Signs


@pytest.mark.parametrize("options", [{}, {"solver": "svd"}])
def test_signs_hold_while_a_component_turns_all_the_way_round(options):
    rng = np.random.default_rng(1)
    angles = np.linspace(0, 2 * np.pi, 600)
    data = rng.standard_normal((600, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
    found = stats.rolling(data, 1, window=50, step=2, **options)
    loadings = loadings_of(found)[:, :, 0]
    assert_allclose(loadings[0], pcakit.fit(data[:50], 1).loadings["PC1"])
    turned = np.unwrap(np.arctan2(loadings[:, 1], loadings[:, 0]))
    assert np.abs(turned - angles[found.variances.index - 25]).max() < 0.2


def swapping(spreads):
    """Runs of four rows, whose spreads along two directions are these. The usual signs of both flip on the way."""
    runs = []
    for number, (first, second) in enumerate(spreads):
        angle = np.pi / 4 + (0.05 if number else -0.05)
        along, across = np.array([np.cos(angle), -np.sin(angle)]), np.array([np.sin(angle), np.cos(angle)])
        runs += [first * along, -first * along, second * across, -second * across]
    return np.array(runs)


def test_components_that_swap_take_their_signs_along():
    loadings = loadings_of(stats.rolling(swapping([(3, 1), (1, 3), (3, 1)]), 2, window=4, step=4))
    assert_array_equal(np.sign(loadings[0].T), [[1, -1], [1, 1]])
    assert_array_equal(np.sign(loadings[1].T), [[1, 1], [1, -1]])
    assert_array_equal(np.sign(loadings[2].T), [[1, -1], [1, 1]])


@pytest.mark.parametrize("between", [(1, 3), (0, 0)])
def test_a_component_that_drops_out_comes_back_with_its_sign(between):
    data = swapping([(3, 1), between, between, (3, 1)])
    loadings = loadings_of(stats.rolling(data, 1, window=4, step=4))[:, :, 0]
    assert_array_equal(np.sign(loadings[[0, 3]]), [[1, -1], [1, -1]])
    assert_array_equal(np.sign(pcakit.fit(data[12:], 1).components), [[-1, 1]])


# Tables and dates


def test_the_tables_of_a_frame():
    frame = dated()
    found = stats.rolling(frame, 2, window=60)
    pd.testing.assert_index_equal(found.variances.index, frame.index[59:])
    pd.testing.assert_index_equal(found.shares.index, frame.index[59:])
    pd.testing.assert_frame_equal(found.loadings.loc[frame.index[59]], pcakit.fit(frame[:60], 2).loadings)
    pd.testing.assert_frame_equal(found.loadings.loc["2021-03-26"], pcakit.fit(frame[:60], 2).loadings)
    first = found.loadings["PC1"].unstack()
    assert list(first.columns) == list(frame.columns)
    assert list(first.index) == list(frame.index[59:])


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%b-%y", "%Y-%m-%dT%H:%M:%S"])
def test_a_file_is_indexed_by_its_dates(form, tmp_path):
    frame = dated()
    frame.to_csv(tmp_path / "curve.csv", date_format=form)
    found = stats.rolling(tmp_path / "curve.csv", 2, window=60)
    assert list(found.variances.index) == list(frame.index[59:])
    assert found.variances.index.name == "Date"
    assert_same(found, stats.rolling(frame, 2, window=60))


@pytest.mark.parametrize("holder", ["column", "text", "polars", "parquet", "scan", "batches", "zone"])
def test_a_column_of_dates_names_the_windows(holder, tmp_path):
    frame = dated().tz_localize("America/New_York") if holder == "zone" else dated()
    data = frame.reset_index().assign(desk="rates")[["desk", *frame.columns, "Date"]]
    if holder == "text":
        data = data.astype({"Date": str})
    elif holder == "polars":
        data = pl.from_pandas(data)
    elif holder == "batches":
        data = iter([data[:50], data[50:]])
    elif holder in ("parquet", "scan"):
        data.to_parquet(tmp_path / "curve.parquet")
        data = tmp_path / "curve.parquet" if holder == "parquet" else pcakit.scan(tmp_path / "curve.parquet")
    found = stats.rolling(data, 2, window=60)
    assert list(found.variances.index) == list(frame.index[59:])
    assert_same(found, stats.rolling(frame, 2, window=60))


def test_dates_in_digits_are_set_aside_with_one_warning():
    frame = dated()
    data = frame.reset_index().assign(Date=frame.index.strftime("%Y%m%d").astype(int))
    with pytest.warns(DataWarning, match="Kept as a label") as caught:
        found = stats.rolling(data, 2, window=60, solver="svd", step=20)
    assert len(caught) == 1
    assert list(found.variances.index) == list(frame.index[59::20])
    assert_same(found, stats.rolling(frame, 2, window=60, step=20))


def test_dates_that_can_be_read_in_two_ways_stay_text():
    months = [f"01/{month:02}/2020" for month in range(1, 13)]
    found = stats.rolling(dated(12).reset_index().assign(Date=months), 1, window=11)
    assert list(found.variances.index) == months[10:]


def test_rows_without_dates_keep_their_names():
    frame = dated(30).set_axis([f"lot {number}" for number in range(30, 0, -1)])
    assert list(stats.rolling(frame, 1, window=29).variances.index) == ["lot 2", "lot 1"]


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("options", [{}, {"solver": "svd"}])
def test_dates_that_run_backwards_are_taken_in_the_order_of_time(step, options):
    frame = dated()
    weights = np.arange(120.0) % 3 + 1
    with pytest.warns(DataWarning, match="dates run backwards") as caught:
        found = stats.rolling(frame[::-1], 2, window=60, step=step, weights=weights[::-1], **options)
    assert len(caught) == 1
    assert list(found.variances.index) == list(frame.index[59::step])
    assert_same(found, stats.rolling(frame, 2, window=60, step=step, weights=weights))


def test_dates_out_of_order_stop_unless_the_rows_are_taken_as_they_stand():
    frame = dated().iloc[[0, 1, 3, 2, *range(4, 120)]]
    with pytest.raises(InputError, match=r"out of order: 2021-01-06 follows 2021-01-07\. Sort the rows.*as_is=True"):
        stats.rolling(frame, 2, window=60)
    assert_same(stats.rolling(frame, 2, window=60, as_is=True), stats.rolling(frame.to_numpy(), 2, window=60))


def test_a_column_of_weights_and_gaps_in_a_file_warn_once(tmp_path):
    frame = dated().assign(volume=np.arange(120) % 3 + 1)
    frame.iloc[[30, 80], 1] = np.nan
    frame.to_csv(tmp_path / "curve.csv")
    with pytest.warns(DataWarning, match="missing") as caught:
        found = stats.rolling(tmp_path / "curve.csv", 2, window=45, step=5, weights="volume")
    assert len(caught) == 1
    assert_same(found, assert_like_fits(frame, 2, 45, step=5, weights="volume"))


def test_a_shortfall_of_accuracy_warns_once():
    data = np.random.default_rng(0).standard_normal((330, 300))
    with pytest.warns(AccuracyWarning, match="4 of 4 windows fell short.*row 299") as caught:
        stats.rolling(data, 2, window=300, step=10, solver="krylov", max_passes=2)
    assert len(caught) == 1


@pytest.mark.parametrize("options", [{}, {"normalize": "l2"}])
def test_sparse_and_float32_data(options):
    data = np.maximum(series(90), -1).astype(np.float32) + 1
    expected = stats.rolling(data.astype(float), 2, window=60, **options)
    assert_same(stats.rolling(sparse.csr_array(data.astype(float)), 2, window=60, **options), expected)
    assert_allclose(stats.rolling(data, 2, window=60, **options).variances, expected.variances, rtol=1e-4)


def test_a_long_series_stays_within_the_budget(fitted):
    data = series(100_000, 30)
    stats.rolling(data[:300], 1, window=250)
    tracemalloc.start()
    found = stats.rolling(data, 1, window=1000, step=50, memory="4MB")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4e6
    assert not fitted
    assert_allclose(found.variances.iloc[-1], pcakit.fit(data[-1000:], 1).explained_variance, rtol=1e-12)


def test_windows_beyond_the_budget_get_real_fits(fitted):
    assert_like_fits(series(9000, 20), 2, 8000, step=500, memory="1MB")
    assert fitted == [0, 500, 1000]


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        (2, {"window": 121}, "window=121 is longer than the data, which have 120 rows"),
        (2, {"window": 1}, "window must be a whole number of at least 2"),
        (2, {"window": "30D"}, "window must be a whole number"),
        (2, {"window": 30, "step": 0}, "step must be a whole number of at least 1"),
        (0.9, {"window": 30}, "k must be a whole number"),
        (5, {"window": 30}, "k=5 is too large.*at most 4"),
        (2, {"window": 30, "categorical": True}, "cannot go with rolling"),
        (2, {"window": 30, "regress_out": np.arange(120.0)}, "Give them as columns"),
        (2, {"window": 50, "weights": np.arange(120) // 60}, "window that ends at 2021-03-12 .* weight zero"),
    ],
)
def test_refusals(k, options, message):
    with pytest.raises(InputError, match=message):
        stats.rolling(dated(), k, **options)
