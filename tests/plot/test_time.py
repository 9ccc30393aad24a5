"""Scores and control charts against time, and rows that are named by their dates."""

import re
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import dates
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit import plot
from pcakit._sources.date_text import DateSpelling
from pcakit.plot import _trace
from pcakit.stats._alarms import run_length
from tests.helpers import HOSTILE, ROOT, command
from tests.samples.series import CLEAN, DAYS, FAULTY, HOURS, MODEL, plant, with_fault

SCORES = MODEL.transform(CLEAN)


def small_print(ax):
    return " ".join(" ".join(text.get_text() for panel in ax.figure.axes for text in panel.texts).split())


def verdict(data, model=MODEL, **options):
    return plot.control_chart(model, data, ax=Figure().add_subplot(), **options).get_title("right")


def line_of(data, **options):
    ax = plot.series(MODEL, data, components=1, **options)
    ax.figure.draw_without_rendering()
    return ax.lines[0].get_xydata().T


def test_the_chart_shows_the_statistics_and_their_limits():
    data = FAULTY.set_axis(HOURS)
    for options in ({"alpha": 0.01}, {"training": True}, {"reference": plant(300, seed=3)}):
        expected = pcakit.stats.outliers(MODEL, data, **options)
        top = plot.control_chart(MODEL, data, **options)
        for panel, name in zip(top.figure.axes, ("t2", "q"), strict=True):
            values, limit, *_ = panel.lines
            assert_allclose(values.get_xdata(), dates.date2num(HOURS), rtol=1e-15)
            assert_allclose(values.get_ydata(), expected[name])
            assert limit.get_ydata()[0] == expected[f"{name}_limit"].iloc[0]
    for panel in plot.control_chart(MODEL, data).figure.axes:
        assert panel.lines[2].get_xdata()[0] == pytest.approx(dates.date2num(HOURS[160]), rel=1e-15)


def test_an_alarm_takes_a_run_and_is_dated_by_its_start():
    assert verdict(CLEAN) == "No alarm"
    assert pcakit.stats.outliers(MODEL, CLEAN).outlier.sum() > 10
    assert verdict(FAULTY.set_axis(HOURS)) == "First alarm: 2024-03-31 16:00:00 (a run in Q)"
    assert verdict(with_fault(160, 163)) == "No alarm"
    assert verdict(with_fault(160, 168), run=8) == "First alarm: row 160 (a run in Q)"
    assert verdict(with_fault(160, 168), run=9) == "No alarm"
    assert "a run of 9 rows over the limit of T², or of 9" in small_print(plot.control_chart(MODEL, CLEAN, run=9))
    with pytest.raises(pcakit.InputError, match="run must be"):
        plot.control_chart(MODEL, CLEAN, run=0)


def test_one_far_row_is_an_alarm():
    data = CLEAN.rename(lambda row: f"batch {row}")
    data.iloc[77, 2] += 40
    assert verdict(data) == "First alarm: batch 77 (one far row)"


def test_the_run_for_independent_rows_is_the_geometric_one():
    for alpha, rate in ((0.05, 3e-6), (0.01, 3e-6), (0.05, 3e-9)):
        assert run_length(alpha, 0, 1, rate) == np.ceil(np.log(rate / (1 - alpha)) / np.log(alpha))


def test_the_run_allows_for_slow_swings():
    model = pcakit.fit(plant(5000, seed=4, persistence=0.9), 3)
    batches = [plant(1000, seed, persistence=0.9) for seed in range(10, 20)]
    assert [verdict(batch, model) for batch in batches] == ["No alarm"] * 10
    assert "No alarm" not in [verdict(batch, model, run=5) for batch in batches]


def test_the_series_are_the_scores_of_a_model_or_its_rotation():
    for model in (MODEL, pcakit.stats.rotate(MODEL, "promax")):
        scores = model.transform(CLEAN)
        panels = plot.series(model, CLEAN).figure.axes
        assert [panel.get_ylabel().split()[0] for panel in panels] == list(scores.columns)
        assert_allclose(np.transpose([panel.lines[0].get_ydata() for panel in panels]), scores, atol=1e-12)
    assert_allclose(plot.series(MODEL, CLEAN, components=(3, 1)).lines[0].get_ydata(), SCORES.PC3)


@pytest.mark.parametrize("in_grid", [True, False])
def test_the_panels_share_the_place_of_the_given_axes(in_grid):
    figure = Figure()
    ax = figure.add_subplot(2, 2, 2) if in_grid else figure.add_axes((0.5, 0.5, 0.4, 0.4))
    place = ax.get_position().padded(1e-9)
    assert plot.series(MODEL, CLEAN, ax=ax) is ax
    boxes = [panel.get_position() for panel in figure.axes]
    assert all(place.contains(*box.min) and place.contains(*box.max) for box in boxes)
    assert boxes[0].y0 > boxes[1].y1 > boxes[1].y0 > boxes[2].y1


BERLIN = HOURS.tz_localize("UTC").tz_convert("Europe/Berlin")  # whose clocks go forward on the way
INDIA = HOURS.tz_localize(timezone(timedelta(hours=5.5)))  # a zone that Polars refuses
MONTHS = pd.period_range("1990-01", periods=400, freq="M")
#: Each way to date the rows: the dates, the moments that they stand for, and what row 160 is called.
DATINGS = {
    "hours": (HOURS, HOURS, "2024-03-31 16:00:00"),
    "days": (DAYS, DAYS, "2023-06-10"),
    "days in a zone": (DAYS.tz_localize("Asia/Tokyo"), DAYS.tz_localize("Asia/Tokyo"), "2023-06-10"),
    "zone": (BERLIN, BERLIN, "2024-03-31 18:00:00+02:00"),
    "half hours": (INDIA, INDIA, "2024-03-31 16:00:00+05:30"),
    "offsets as text": (BERLIN.astype(str), BERLIN, "2024-03-31 18:00:00+02:00"),
    "ISO": (HOURS.strftime("%Y-%m-%dT%H:%MZ"), HOURS, "2024-03-31T16:00Z"),
    "padded text": (DAYS.strftime("%Y-%m-%d 00:00:00"), DAYS, "2023-06-10"),
    "American": (DAYS.strftime("%m/%d/%Y"), DAYS, "06/10/2023"),
    "British": (HOURS.strftime("%d/%m/%Y %H:%M"), HOURS, "31/03/2024 16:00"),
    "digits": (DAYS.strftime("%Y%m%d").astype(int), DAYS, "20230610"),
    "objects": (pd.Index(DAYS.date), DAYS, "2023-06-10"),
}


@pytest.mark.parametrize("holder", ["index", "column", "csv", "parquet"])
@pytest.mark.parametrize("dating", DATINGS)
def test_dates_are_found_wherever_they_are(dating, holder, tmp_path):
    stamps, moments, name = DATINGS[dating]
    data = FAULTY.set_axis(stamps) if holder == "index" else FAULTY.assign(date=stamps)
    model = MODEL
    if dating == "digits" and holder != "index":  # numbers are a label only if they were in training
        with pytest.warns(pcakit.DataWarning, match="Kept as a label"):
            model = pcakit.fit(plant(1000, seed=1).assign(date=20200101 + np.arange(1000) % 28), 3)
    if holder in ("csv", "parquet"):
        getattr(data, f"to_{holder}")(tmp_path / f"rows.{holder}", index=False)
        data = tmp_path / f"rows.{holder}"
    ax = plot.control_chart(model, data)
    assert_allclose(ax.lines[0].get_xdata(), dates.date2num(moments), rtol=1e-15)
    assert ax.get_title("right") == f"First alarm: {name} (a run in Q)"
    for row in (name, moments[160], 160):
        assert small_print(plot.contributions(model, data, row)).startswith(f"{name}: T² = ")


def test_periods_and_numbers_are_times():
    assert_array_equal(line_of(CLEAN.set_axis(MONTHS))[0], dates.date2num(MONTHS.to_timestamp()))
    assert verdict(FAULTY.set_axis(MONTHS)) == "First alarm: 2003-05 (a run in Q)"
    assert small_print(plot.contributions(MODEL, FAULTY.set_axis(MONTHS), MONTHS[160])).startswith("2003-05:")
    assert verdict(FAULTY.assign(month=MONTHS)) == "First alarm: 2003-05 (a run in Q)"
    years = pd.Index(range(1600, 2000), name="year")
    assert_array_equal(line_of(CLEAN.set_axis(years))[0], years)
    assert verdict(FAULTY.set_axis(years)) == "First alarm: year 1760 (a run in Q)"
    assert_array_equal(line_of(CLEAN.set_axis(HOURS - HOURS[0]))[0], 3600 * np.arange(400))
    with pytest.warns(pcakit.DataWarning, match="Kept as a label"):
        model = pcakit.fit(timed := CLEAN.assign(time=np.arange(400) / 4), 3)
    assert_array_equal(plot.series(model, timed).lines[0].get_xdata(), timed.time)


def test_what_is_no_time_leaves_the_rows_in_their_order():
    swappable = [f"{1 + row % 12}/{1 + row % 7}/2020" for row in range(400)]
    shuffled = np.random.default_rng(0).permutation(400)
    for data in (CLEAN.to_numpy(), CLEAN.set_axis(shuffled), CLEAN.assign(code=swappable)):
        assert_allclose(line_of(data), [np.arange(400), SCORES.PC1])


@pytest.mark.parametrize("n_days", [1, 30])
def test_a_climate_models_calendar(n_days):
    cftime = pytest.importorskip("cftime")
    start = cftime.Datetime360Day(1, 1, 30, 12)
    data = FAULTY.set_axis([start + timedelta(days=n_days * row) for row in range(400)])
    assert_allclose(line_of(data)[0], 1 + (29.5 + n_days * np.arange(400)) / 360)
    assert verdict(data) == f"First alarm: {data.index[160]} (a run in Q)"
    for row in ("0001-02-30", "0001-02-30 12:00", cftime.Datetime360Day(1, 2, 30, 12)):
        assert small_print(plot.contributions(MODEL, data, row)).startswith("0001-02-30 12:00:00:")


def test_rows_are_put_in_order_of_time():
    data = FAULTY.set_axis(HOURS)
    for mixed in (data[::-1], data.sample(frac=1, random_state=0)):
        assert_allclose(line_of(mixed), line_of(data))
        assert verdict(mixed) == "First alarm: 2024-03-31 16:00:00 (a run in Q)"
    twice = CLEAN.set_axis(DAYS[:200].repeat(2))
    assert_allclose(line_of(twice)[1], SCORES.PC1)
    assert_allclose(line_of(twice[::-1])[1], SCORES.PC1)


@pytest.mark.filterwarnings("ignore::pcakit.DataWarning")
def test_a_line_breaks_at_gaps_and_blanks_but_not_at_weekends():
    weekdays = pd.bdate_range("2020-01-01", periods=460)
    assert not np.isnan(line_of(CLEAN.set_axis(weekdays[:400]))[1]).any()
    assert np.flatnonzero(np.isnan(line_of(CLEAN.set_axis(weekdays.delete(slice(100, 160))))[1])).tolist() == [100]

    data = FAULTY.set_axis(HOURS.where(np.arange(400) != 399))
    data.iloc[[10, 12, 162, 164]] = np.nan
    ax = plot.control_chart(MODEL, data)
    assert np.flatnonzero(np.isnan(ax.lines[0].get_ydata())).tolist() == [10, 12, 162, 164]
    assert np.flatnonzero(ax.lines[0].get_markevery()).tolist() == [11, 163]
    assert ax.get_title("right") == "First alarm: 2024-03-31 16:00:00 (a run in Q)"
    assert small_print(ax).endswith("Blank: 4 rows without scores. Without 1 row whose time is missing.")
    with pytest.raises(pcakit.InputError, match="no row to draw"):
        plot.control_chart(MODEL, data.iloc[[10, 12]])


@pytest.mark.parametrize("step", [1, -1])
def test_a_long_series_keeps_its_peaks_and_its_alarm_across_batches(step, tune, monkeypatch):
    tune(PLOTTED_ROWS=20_000)
    data = with_fault(39_994, 40_006, plant(100_000, seed=5))
    peaks = np.arange(50_001, 100_000, 4999)
    data.iloc[peaks] += 60 * MODEL.components[0] * (-1) ** np.arange(len(peaks))[:, None]
    data.index = pd.date_range("2020-01-01", periods=len(data), freq="min")
    sizes = []
    in_order = _trace.Trace.in_order
    monkeypatch.setattr(_trace.Trace, "in_order", lambda trace: sizes.append(len(trace)) or in_order(trace))

    x, y = line_of(data[::step])
    assert len(x) < 8000
    assert_allclose(x[np.abs(y) > 35], dates.date2num(data.index[peaks]), rtol=1e-15)
    assert verdict(data[::step], run=12) == f"First alarm: {data.index[39_994]} (a run in Q)"
    assert max(sizes) == 20_000 + 12  # a batch, and the rows before it in which a run may have begun


def test_a_row_is_found_by_any_spelling_of_its_date():
    data = CLEAN.set_axis(BERLIN)
    expected = small_print(plot.contributions(MODEL, data, 160))
    spellings = ["2024-03-31 18:00", "2024-03-31T16:00Z", datetime(2024, 3, 31, 18), np.datetime64("2024-03-31T18")]
    for row in [*spellings, datetime(2024, 3, 31, 16, tzinfo=UTC)]:
        assert small_print(plot.contributions(MODEL, data, row)) == expected
    closes = pl.from_pandas(CLEAN.assign(close=DAYS + pd.Timedelta(hours=16)))
    assert small_print(plot.contributions(MODEL, closes, date(2023, 6, 10))).startswith("2023-06-10 16:00:00:")


def test_a_date_that_finds_no_one_row_says_what_to_do():
    data = CLEAN.set_axis(HOURS)
    for rows, row, advice in (
        (data, "2024-03-31 16:20", "The nearest in time is '2024-03-31 16:00:00'"),
        (data, "Sunday", "as in '2024-03-01 12:00'"),
        (data[1:], "2024-03-25", "23 rows are on '2024-03-25'. Give one's number from 0, such as 0"),
        (CLEAN.set_axis(HOURS[:200].repeat(2)), "2024-03-25 01:00", "2 rows are at .* such as 2"),
        (CLEAN, datetime(2024, 3, 1), "These rows have no dates"),
    ):
        with pytest.raises(pcakit.InputError, match=advice):
            plot.contributions(MODEL, rows, row)


def test_dates_name_the_outliers_unless_they_only_describe_them(tmp_path):
    data = CLEAN.assign(day=DAYS)
    data.iloc[160, 2] += 40
    data.to_parquet(path := tmp_path / "rows.parquet")
    at_noon = data.assign(day=DAYS + pd.Timedelta(hours=12), picture=b"\xff")
    for rows in (data, data.set_index("day"), path, at_noon):
        assert "2023-06-10" in [text.get_text() for text in plot.outliers(MODEL, rows).texts]
    assert_array_equal(pcakit.stats.outliers(MODEL, path).day, DAYS)
    born = data.assign(day=np.random.default_rng(0).permutation(DAYS))
    assert "row 160" in [text.get_text() for text in plot.outliers(MODEL, born).texts]


@pytest.mark.parametrize(
    ("stamps", "first"),
    [
        (DAYS, "2023-01-01"),
        (HOURS, "2024-03-25 00:00:00"),
        (BERLIN, "2024-03-25 01:00:00+01:00"),
        (pd.date_range("2024-01-01", periods=400, freq="250ms"), "2024-01-01 00:00:00.000"),
        (pd.date_range("2024-01-01", periods=400, freq="ns"), "2024-01-01 00:00:00.000000000"),
    ],
)
def test_files_spell_dates_without_needless_zeros(stamps, first, tmp_path):
    CLEAN.assign(when=stamps).to_parquet(path := tmp_path / "rows.parquet")
    outputs = [tmp_path / "scores.csv", tmp_path / "outliers.csv"]
    assert command("fit", path, "-k", 3, "--scores", outputs[0], "--outliers", outputs[1]).exit_code == 0
    for output in outputs:
        written = pd.read_csv(output).when
        assert written[0] == first
        assert_array_equal(pd.to_datetime(written, utc=True), pd.to_datetime(stamps, utc=True))


def test_a_last_run_at_midnight_keeps_its_time():
    spelling = DateSpelling()
    frames = [spelling.of(pl.DataFrame({"when": hours})) for hours in (HOURS[:24].to_numpy(), HOURS[24:25].to_numpy())]
    assert frames[1]["when"].to_list() == ["2024-03-26 00:00:00"]


@pytest.mark.parametrize("name", [*HOSTILE, r"$\frac$"])
def test_names_stay_text(name):
    data = FAULTY.rename(lambda row: f"{name} {row}")
    ax = plot.control_chart(MODEL, data)
    ax.figure.draw_without_rendering()
    assert f"{name} 160" in ax.get_title("right")
    ax = plot.series(MODEL, CLEAN.set_axis(HOURS.rename(name)), components=1)
    ax.figure.draw_without_rendering()
    assert (ax.get_xlabel(), ax.xaxis.label.get_parse_math()) == (name, False)


def test_the_command_draws_them(tmp_path):
    MODEL.save(model := tmp_path / "plant.pca")
    FAULTY.set_axis(HOURS.rename("time")).to_csv(rows := tmp_path / "rows.csv")
    plant(300, seed=3).to_csv(clean := tmp_path / "clean.csv", index=False)
    for arguments, shown in (
        (["control-chart", "--alpha", 0.1, "--reference", clean, "--run", 20], "First alarm: 2024-03-31 16:00:00"),
        (["series", "--rotate", "varimax", "--components", "2"], ">RC2<"),
        (["contributions", "--row", "2024-03-31 16:00"], "2024-03-31 16:00:00: T²"),
    ):
        result = command("plot", arguments[0], model, rows, *arguments[1:], "-o", tmp_path / "figure.svg")
        assert result.exit_code == 0, result.stderr
        assert shown in (tmp_path / "figure.svg").read_text()


def test_the_guides_python_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yields = CLEAN.iloc[:, :5].cumsum().set_axis(["3 Mo", "1 Yr", "2 Yr", "5 Yr", "10 Yr"], axis=1)
    yields.set_axis(DAYS.rename("Date"))[::-1].to_csv("yields.csv")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/guides/sensors.md").read_text(), re.DOTALL)
    names = {}
    exec(code, names)
    assert_array_equal(names["windows"].shares.index, DAYS[250:])
