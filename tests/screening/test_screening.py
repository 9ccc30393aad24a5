"""What is analysed: firm evidence is acted on, open evidence stops, and a sound table loses nothing."""

import json
import pickle
import unicodedata
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pcakit
from pcakit import stats
from pcakit._base.message import advice_in
from pcakit._model import result_of
from pcakit._options.table import SCAN, owned_by
from tests.helpers import REFERENCE, WINE, command, counts

pytestmark = pytest.mark.filterwarnings("ignore::pcakit.DataWarning")

N = 60
RNG = np.random.default_rng(0)
MEASURED = pd.DataFrame((20 + RNG.normal(size=(N, 4)) @ RNG.normal(size=(4, 4))).round(2), columns=list("abcd"))
THREE = RNG.integers(1, 4, N)


def codes(model):
    return [note.code for note in model.notes]


def assert_same(model, table):
    assert model.feature_names == tuple(map(str, table.columns))
    assert_allclose(model.explained_variance, pcakit.fit(table.to_numpy(float)).explained_variance, atol=1e-10)


def stopped(data, **options):
    with pytest.raises(pcakit.InputError) as caught:
        pcakit.fit(data, **options)
    return caught.value.args[0]


def following(data, way, **options):
    reading = {name: value for name, value in way.items() if name in owned_by(SCAN)}
    others = {name: value for name, value in way.items() if name not in reading}
    return pcakit.fit(pcakit.scan(data, **reading), **others | options)


@pytest.fixture(params=["pandas", "polars", "arrow", "csv", "parquet"])
def hold(request, tmp_path):
    def held(frame):
        if request.param in ("csv", "parquet"):
            getattr(frame, f"to_{request.param}")(path := tmp_path / f"t.{request.param}", index=False)
            return path
        return {"pandas": frame, "polars": pl.from_pandas(frame), "arrow": pa.table(frame)}[request.param]

    return held


LABELS = {
    "Id": np.arange(1, N + 1),
    "CustomerID": RNG.permutation(10_000)[:N],
    "userid": RNG.integers(1, 999, N),
    "Sample code number": RNG.integers(1e5, 1e6, N),
    "zip": RNG.integers(1e4, 99_999, N),
    "Unnamed: 0": RNG.permutation(500)[:N],
    "No.": np.arange(N) + 101,
    "#": np.sort(np.r_[1:51, 1:11]),
    "Probe-Nr": np.arange(N) * 3,
    "whatever": np.arange(N),
    "subject": np.repeat(np.arange(20), 3),
    "year": RNG.integers(2007, 2010, N),
    "model year": RNG.integers(70, 83, N),
    "Jahr": RNG.integers(1990, 2020, N),
    "Month": RNG.integers(1, 13, N),
    "date": 45_000 + RNG.integers(0, 400, N),
    "when": 2031_01_01 + RNG.integers(0, 28, N) + 100 * RNG.integers(0, 12, N),
    "timestamp": 1.7e9 + 60.5 * np.arange(N),
    "Time (s)": 0.25 * np.arange(N),
    "Class": THREE,
    "target": RNG.normal(size=N),
    "sex": THREE % 2,
    "y": THREE % 2,
    "Sorte": np.sort(THREE),
    "world_rank": np.sort(np.r_[1:56, 1:6]),
    "judge": np.tile(np.repeat([1, 2, 3, 4, 5], 6), 2),
    "areacode": RNG.integers(200, 999, N),
    "地域コード": 1000 * RNG.integers(1, 48, N),
}
VARIABLES = {
    "cylinders": RNG.choice([4, 6, 8], N),
    "children": np.sort(THREE),
    "rooms": THREE,
    "quality": THREE + 4,
    "years": RNG.integers(1, 30, N),
    "age_year": RNG.integers(50, 80, N),
    "cost per year": RNG.integers(1900, 2100, N),
    "cigarettes_day": RNG.integers(0, 30, N),
    "HR": RNG.integers(0, 24, N),
    "NO": RNG.integers(1, 90, N),
    "ID": RNG.uniform(3, 5, N),
    "lipid": RNG.permutation(300)[:N],
    "lines of code": RNG.integers(1, 9999, N),
    "group size": THREE,
    "Species": RNG.integers(2, 400, N),
    "time": RNG.integers(1, 500, N),
    "index": np.sort(RNG.integers(100, 999, N)),
    "dose": np.arange(N),
    "height": 58 + np.arange(N),
    "ID1": RNG.integers(0, 900, N),
    "y": RNG.normal(size=N),
    "precip (mm/yr)": RNG.uniform(1100, 2000, N),
    "rain_mm_yr": RNG.integers(1500, 2000, N),
    "last_year": RNG.integers(55, 90, N),
    "students_in_class": RNG.integers(10, 25, N),
    "plant_number": RNG.integers(1, 30, N),
    "uric_acid": 200 + 3 * np.arange(N),
    "rank": RNG.integers(1, 5, N),
    "math rank": 1 + RNG.permutation(N),
    "judge": RNG.integers(1, 6, N),
}


@pytest.mark.parametrize("name", LABELS)
def test_a_label_is_not_analysed(name):
    table = MEASURED.assign(**{name: LABELS[name]})
    with pytest.warns(pcakit.DataWarning, match="Kept as a label") as caught:
        model = pcakit.fit(table, scale=False)
    assert len(caught) == 1
    assert_same(model, MEASURED)
    assert result_of(model).layout.labels == (name,)
    assert_same(pcakit.fit(table, as_is=True), table)
    assert_same(pcakit.fit(table, columns=list(table)), table)


@pytest.mark.parametrize("name", VARIABLES)
@pytest.mark.parametrize("place", [0, 4])
def test_a_variable_stays(name, place):
    (table := MEASURED.copy()).insert(place, name, VARIABLES[name])
    assert_same(pcakit.fit(table), table)


def test_coordinates_items_and_words_stay():
    grid = MEASURED.assign(x=np.arange(N), y=THREE)
    survey = pd.DataFrame(RNG.integers(1, 6, (N, 6)), columns=["pay", "team", "group", "class", "boss", "hours"])
    words = pd.DataFrame(RNG.poisson(0.2, (N, 30))).add_prefix("w").rename(columns={"w9": "year", "w12": "id"})
    for table in grid, survey, words:
        assert_same(pcakit.fit(table), table)


def test_every_holder_has_the_same_labels(hold):
    model = pcakit.fit(data := hold(MEASURED.assign(Id=LABELS["Id"], year=LABELS["year"])))
    assert_same(model, MEASURED)
    assert_allclose(model.transform(data), model.transform(MEASURED))


def test_dask_and_batches_have_them_too_and_arrays_and_the_estimator_do_not():
    table = MEASURED.assign(Id=LABELS["Id"])
    for data in dd.from_pandas(table, 3), iter([table[:25], table[25:]]):
        assert_same(pcakit.fit(data), MEASURED)
    assert len(pcakit.fit(table.to_numpy()).mean) == pcakit.PCA().fit(table).n_components_ == 5


def test_the_summary_has_one_line_for_it_and_the_scores_have_the_label(tmp_path):
    MEASURED.assign(Id=LABELS["Id"]).to_csv(tmp_path / "t.csv", index=False)
    result = command("fit", tmp_path / "t.csv", "--scale", "-k", 1, "--scores", tmp_path / "s.csv")
    assert sum("'Id' (an id)" in line for line in result.stdout.splitlines()) == 1
    assert result.stderr == ""
    assert list(pd.read_csv(tmp_path / "s.csv").Id) == list(LABELS["Id"])


def test_a_headless_files_classes_and_an_id_with_a_letter(tmp_path):
    MEASURED.assign(last=THREE % 2).to_csv(tmp_path / "t.csv", index=False, header=False)
    assert result_of(pcakit.fit(tmp_path / "t.csv")).layout.labels == ("V5",)
    MEASURED.assign(id=[*range(N - 1), "17b"]).to_csv(tmp_path / "t.csv", index=False)
    assert_same(pcakit.fit(tmp_path / "t.csv"), MEASURED)


@pytest.mark.parametrize("form", ["{}", "{} nm", "X{}.5"])
def test_responses_beside_a_spectrum(form):
    bands = [form.format(900 + 2 * band) for band in range(40)]
    spectra = pd.DataFrame(RNG.normal(size=(N, 1)) + 0.05 * RNG.normal(size=(N, 40)).cumsum(axis=1), columns=bands)
    assert_same(pcakit.fit(spectra.assign(fat=MEASURED.a, water=MEASURED.b)), spectra)
    genes = pd.DataFrame(RNG.normal(size=(N, 40)), columns=bands).assign(fat=MEASURED.a)
    assert_same(pcakit.fit(genes), genes)


def test_portfolios_that_move_together_are_no_spectrum():
    names = [f"ME{size} BM{value}" for size in range(1, 6) for value in range(1, 6)]
    names[0], names[4], names[-1] = "SMALL LoBM", "SMALL HiBM", "BIG HiBM"
    returns = pd.DataFrame(RNG.normal(size=(N, 1)) + RNG.normal(size=(N, 25)) / 5, columns=names)
    assert_same(pcakit.fit(returns), returns)


def test_the_unit_and_the_cycle_of_a_headless_panel(tmp_path):
    cycles = np.r_[1:26, 1:36]
    np.savetxt(path := tmp_path / "t.txt", np.c_[np.cumsum(cycles == 1), cycles, MEASURED], "%g")
    assert_same(pcakit.fit(path), MEASURED.set_axis(["V3", "V4", "V5", "V6"], axis=1))


def test_a_qualtrics_export(tmp_path):
    recorded = {"ResponseId": [f"R_{at}" for at in range(N)], "Progress": 100, "Duration (in seconds)": THREE * 400}
    table = pd.concat([pd.DataFrame(recorded), MEASURED], axis=1)
    above = [["Asked"] * 3 + [f"How is {name}?" for name in "abcd"], [f'{{"ImportId":"{name}"}}' for name in table]]
    pd.concat([pd.DataFrame(above, columns=table.columns), table]).to_csv(tmp_path / "t.csv", index=False)
    assert_same(pcakit.fit(tmp_path / "t.csv"), MEASURED)


def test_a_vector_of_scales_may_cover_the_labels_too():
    table = MEASURED.assign(year=LABELS["year"])
    assert_allclose(pcakit.fit(table, scale=table.std().to_numpy()).scale, MEASURED.std())


def test_a_frames_empty_column_is_left_out():
    model = pcakit.fit(MEASURED.assign(notes=np.nan), scale=False)
    assert_same(model, MEASURED)
    assert codes(model) == ["empty"]


# Rows.

AMOUNTS = pd.DataFrame(RNG.integers(100, 9999, (12, 3)), [f"Shire {c}" for c in "ABCDEFGHIJKL"], ["tea", "rice", "oil"])


def row(name, values):
    return pd.DataFrame([values], [name])


def with_subtotals(name, above=False, how="sum"):
    groups = [AMOUNTS[first : first + 4] for first in (0, 4, 8)]
    pairs = [[group, row(name.format(at), group.agg(how).round(1))] for at, group in enumerate(groups)]
    return pd.concat([part for pair in pairs for part in (pair[::-1] if above else pair)])


WITH_SUMMARIES = {
    "subtotals": with_subtotals("Subtotal"),
    "subtotals and a total": pd.concat([with_subtotals("North {} total"), row("Grand total", AMOUNTS.sum())]),
    "regions above their shires": with_subtotals("Province {}", above=True),
    "the country above those": pd.concat([row("Albion", AMOUNTS.sum()), with_subtotals("Province {}", above=True)]),
    "averages": with_subtotals("Average", how="mean"),
    "a total inside": pd.concat([AMOUNTS[:5], row("Albion", AMOUNTS.sum()), AMOUNTS[5:]]),
    "a mean first": pd.concat([row("Albion", AMOUNTS.mean().round()), AMOUNTS]),
    "a weighted mean": pd.concat([row("National", (AMOUNTS.mean() + AMOUNTS.std() / 5).round()), AMOUNTS]),
    "in Japanese": pd.concat([row("合計", AMOUNTS.sum()), AMOUNTS]),
}


@pytest.mark.parametrize("name", WITH_SUMMARIES)
@pytest.mark.sampled
def test_totals_are_no_observations(name, hold):
    table = WITH_SUMMARIES[name]
    data = hold(table.rename_axis("area").reset_index())
    model = pcakit.fit(data)
    assert_same(model, AMOUNTS)
    assert "totals" in codes(model)
    assert pcakit.fit(data, as_is=True).n_samples == len(table)
    assert pcakit.fit(pcakit.scan(data, totals=False)).n_samples == len(table)


def test_a_frame_is_scored_whole_and_its_weights_have_one_for_each_row(tmp_path):
    table = WITH_SUMMARIES["a total inside"]
    model = pcakit.fit(table, 2, weights=np.arange(1, 14))
    assert_allclose(model.mean, np.average(AMOUNTS, 0, np.delete(np.arange(1, 14), 5)))
    assert list(model.transform(table).index) == list(table.index)
    assert list(model.transform(pcakit.scan(table)).index) == list(AMOUNTS.index)
    table.to_csv(tmp_path / "t.csv")
    assert_same(pcakit.fit(tmp_path / "t.csv", hold_out="Albion"), AMOUNTS)


def test_a_frames_totals_stay_out_of_all_that_describes_it(tmp_path):
    whole = WITH_SUMMARIES["a total inside"].assign(side=list("ab") * 6 + ["b"])
    clean, weights = whole.drop("Albion"), np.arange(1, 14)
    model = pickle.loads(pickle.dumps(pcakit.fit(whole, 2)))
    assert_frame_equal(*(stats.observations(model, table) for table in (whole, clean)))
    assert_frame_equal(*(stats.supplementary(model, table).eta2 for table in (whole, clean)))
    assert_frame_equal(*(stats.outliers(model, table, training=True) for table in (whole, clean)))
    assert_frame_equal(*(stats.drift(model, table).table for table in (whole, clean)))
    weighted = stats.observations(pcakit.fit(whole, 2, weights=weights), whole, weights=weights)
    assert_allclose(weighted["contributions"].sum(), 100)
    for color in "side", whole.side, list(whole.side):
        assert (
            sum(
                len(dots.get_offsets())
                for dots in pcakit.plot.scores(model, whole, color=color, ellipses=False).collections
            )
            == 12
        )
    pcakit.report(model, whole, tmp_path / "page.html")
    assert "other data" not in (tmp_path / "page.html").read_text()
    with pytest.warns(pcakit.DataWarning, match="Left out 1 row") as caught:
        stats.choose_k(whole, "cv", scale=False)
    assert len(caught) == 1


def test_a_model_that_met_no_totals_scores_every_row_of_a_file(tmp_path):
    (table := WITH_SUMMARIES["a total inside"]).to_csv(tmp_path / "t.csv")
    assert list(pcakit.fit(AMOUNTS, 2).transform(tmp_path / "t.csv").index) == list(table.index)


@pytest.mark.parametrize("name", ["Media", "Virgin Media", "All Saints"])
def test_a_middling_row_with_such_a_name_stays(name):
    table = pd.concat([AMOUNTS, row(name, (AMOUNTS.mean() + AMOUNTS.std() / 5).round())])
    assert_same(pcakit.fit(table), table)


def test_a_row_of_sparse_counts_is_not_their_mean():
    finds = pd.DataFrame(RNG.poisson(3, (300, 50)) * (RNG.random((300, 50)) < 0.1)).add_prefix("type ")
    finds.iloc[0] = 0
    assert_same(pcakit.fit(finds.rename(index=lambda at: f"site {at}" if at else "Rue Moyenne")), finds)


def test_the_category_average_is_no_mean():
    table = pd.concat([row("x", (AMOUNTS.mean() + AMOUNTS.std() / 5).round()), AMOUNTS], ignore_index=True)
    model = pcakit.fit(table.assign(grade=["Average"] + ["Poor", "Good"] * 6))
    assert_same(model, table)
    assert "perhaps-total" not in codes(model)


def test_subtotals_far_down_a_frame_stop_with_advice_that_works(tune):
    tune(glimpsed_rows=20, whole_glimpse_rows=20)
    halves = [pd.concat([half, row("Subtotal", half.sum())]) for half in (MEASURED[:30], MEASURED[30:])]
    table = pd.concat(halves).rename(index=str).rename_axis("name").reset_index()
    table = pd.concat([table[:30]] * 9 + [table], ignore_index=True)
    assert following(table, advice_in(stopped(table))[0]).n_samples == len(table) - 2


def test_taking_a_code_for_a_value_keeps_what_else_was_decided(tmp_path):
    table = MEASURED.rename(index="r{}".format).assign(Id=np.arange(N))
    table.iloc[[3, 9], 0] = -999
    pd.concat([table[:40], row("Subtotal", table[:40].sum()), table[40:]]).to_csv(path := tmp_path / "t.csv")
    assert_same(following(path, advice_in(stopped(path))[-1]), table.drop(columns="Id"))


def test_subtotals_all_down_a_large_file(tmp_path, streamed, tune):
    tune(glimpsed_rows=20, whole_glimpse_rows=20)
    groups = [(AMOUNTS * (1 + at)).set_axis([f"s{at}-{i}" for i in range(12)]) for at in range(30)]
    pd.concat([part for group in groups for part in (group, row("Subtotal", group.sum()))]).to_csv(tmp_path / "t.csv")
    assert_same(pcakit.fit(tmp_path / "t.csv"), pd.concat(groups))


def test_a_total_beyond_the_first_rows_stops(tune):
    tune(glimpsed_rows=20, whole_glimpse_rows=20)
    named = MEASURED.rename(index="r{}".format)
    table = pd.concat([named, row("Total", named.sum())])
    removing, keeping = advice_in(stopped(table))
    assert_same(following(table, removing), MEASURED)
    assert following(table, keeping).n_samples == N + 1


def test_the_level_total_of_a_panel_and_unions_among_countries():
    men, women = AMOUNTS, AMOUNTS[::-1].set_axis(AMOUNTS.index)
    panel = pd.concat([(men + women).assign(sex="Total"), men.assign(sex="M"), women.assign(sex="F")])
    assert_same(pcakit.fit(panel), pd.concat([men, women]))
    names = ["France", "World", "Japan", "South Africa", "High income", "Brazil", "South Asia", *"ABCDEFGHIJKLM"]
    countries = MEASURED[:20].set_axis(names)
    assert_same(pcakit.fit(countries), countries.drop(["World", "High income", "South Asia"]))


@pytest.mark.parametrize("name", ["Total", "Total Corn Flakes", "Mean Girls", "All Saints", "World", "Average"])
def test_a_row_that_is_only_named_so_stays(name):
    assert_same(pcakit.fit(AMOUNTS.rename({"Shire F": name})), AMOUNTS)


def test_a_design_and_a_table_of_multiples_lose_no_row():
    corners = [(a, b, c) for a in (100, 300) for b in (2000, 6000) for c in (500, 900)]
    design = pd.DataFrame([*corners, (200, 4000, 700)], [f"run {i}" for i in range(9)], list("abc"))
    multiples = pd.DataFrame(np.outer(np.arange(1, 13), [1013, 2027, 5051]), AMOUNTS.index, list("abc"))
    for table in design, multiples:
        assert pcakit.fit(table).n_samples == len(table)


# Stops.

RATINGS = pd.DataFrame(np.clip(np.rint(3 + RNG.normal(size=(N, 1)) + RNG.normal(size=(N, 6))), 1, 5)).add_prefix("q")


def with_code(table, code, cells):
    coded = table.copy()
    for at, column in cells:
        coded.iloc[at, column] = code
    return coded


@pytest.mark.parametrize(
    ("table", "code", "cells"),
    [
        (MEASURED, -999, [(7, 1)]),
        (MEASURED * 1000, -99, [(7, 1), (9, 1)]),
        (MEASURED - 12, 999, [(1, 0), (5, 0), (8, 2), (9, 3)]),
        (MEASURED, -200, [(at, 2) for at in range(0, N, 3)]),
        (MEASURED, 9.96921e36, [(3, 3)]),
        (RATINGS, 9, [(1, 0), (5, 3)]),
        (RATINGS, -1, [(1, 0), (5, 3), (6, 3)]),
        (RATINGS, 99, [(1, 0)]),
    ],
)
@pytest.mark.sampled
def test_a_code_stops_and_both_readings_work(table, code, cells, hold):
    data = hold(coded := with_code(table, code, cells))
    as_missing, as_value = advice_in(said := stopped(data))
    assert said.code == "code"
    model = following(data, as_missing, missing="drop")
    assert_same(model, with_code(table, np.nan, cells).dropna())
    assert_same(following(data, as_value), coded) if abs(code) < 1e30 else None
    assert np.isnan(pickle.loads(pickle.dumps(model)).transform(coded).iloc[cells[0][0]]).all()
    for bare in coded.to_numpy(), coded:
        with pytest.warns(pcakit.DataWarning, match="replace it with NaN"):
            pcakit.PCA().fit(bare) if bare is coded else pcakit.fit(bare)


@pytest.mark.parametrize("na", [-999, {"a": -999}], ids=["all", "one"])
def test_a_models_codes_hold_in_every_container(na, tmp_path):
    table = MEASURED.assign(a=MEASURED.a.mask(MEASURED.index == 3, -999))
    model = pcakit.fit(pcakit.scan(table, na=na), 2)
    right = model.transform(table.replace(-999, np.nan))
    np.save(tmp_path / "t.npy", table)
    for data in table.to_numpy(), tmp_path / "t.npy", pl.from_pandas(table).lazy(), [table[:9], table[9:]]:
        assert_allclose(model.transform(data), right)
    assert_frame_equal(stats.impute(model, table), stats.impute(model, table.replace(-999, np.nan)))


def test_a_scale_without_zero_has_no_codes():
    answers = pd.DataFrame(RNG.choice([-3, -2, -1, 1, 2, 3], (N, 5))).add_prefix("q")
    assert_same(pcakit.fit(answers), answers)


def test_an_uneven_scale_of_cover_has_no_code():
    chances = [0.7, 0.06, 0.09, 0.07, 0.04, 0.025, 0.01, 0.005]
    cover = pd.DataFrame(np.random.default_rng(0).choice([0, 1, 2, 3, 4, 8, 18, 38], (50, 40), p=chances))
    assert_same(pcakit.fit(cover.add_prefix("plant")), cover.add_prefix("plant"))


@pytest.mark.parametrize("corner", [",", "town,area code"])
def test_a_row_of_years_under_the_header_is_no_observation(tmp_path, corner):
    header = ",,a,b,c,d" if corner != "," else "town,area code,a,b,c,d"
    rows = [f"t{at},{100 + at % 7}," + ",".join(map(str, row)) for at, row in enumerate(MEASURED.to_numpy())]
    (path := tmp_path / "t.csv").write_text("\n".join([header, f"{corner},2019,2021,2021,2020", *rows]))
    assert_same(pcakit.fit(path), MEASURED)


def test_a_code_is_taken_only_from_the_columns_where_it_is_one(tmp_path):
    table = with_code(RATINGS, 9, [(1, 0), (5, 3), (6, 3)]).assign(schooling=RNG.integers(8, 18, N))
    table.to_csv(path := tmp_path / "t.csv", index=False)
    assert advice_in(stopped(table))[0] == {"na": {"q0:q5": 9}}
    assert "--na q0:q5=9" in command("fit", path).stderr
    printed = json.loads(command("fit", path, "--na", "q0:q5=9", "--json", "--model", tmp_path / "m").stdout)
    assert printed["n_gaps"] == 3
    model, right = pcakit.load(tmp_path / "m"), table.mask((table == 9) & (table.columns != "schooling"))
    for data in path, table[table.columns[::-1]]:
        assert_allclose(model.transform(data), model.transform(right))


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(8, 300), st.integers(3, 40), st.integers(0, 6), st.booleans())
def test_a_sound_table_is_never_stopped_or_trimmed(seed, n, d, kind, is_named):
    rng = np.random.default_rng(seed)
    cells = [
        rng.normal(50, 10, (n, d)).round(1),
        rng.lognormal(4, 1.5, (n, d)).round(),
        rng.poisson(rng.gamma(0.7, 2, d), (n, d)),
        rng.negative_binomial(0.5, 0.2, (n, d)),
        rng.integers(1, 8, (n, d)),
        rng.random((n, d)) < 0.3,
        np.rint(3 * rng.standard_t(4, (n, d))),
    ][kind]
    table = pd.DataFrame(cells, [f"site {i}" for i in range(n)] if is_named else None).add_prefix("m")
    model = pcakit.fit(table, 1)
    assert (model.n_samples, len(model.mean)) == (n, d)


@pytest.mark.parametrize("kind", ["corr", "cov"])
@pytest.mark.parametrize("is_triangle", [False, True])
def test_a_square_matrix_stops(kind, is_triangle):
    matrix = getattr(MEASURED, kind)().round(3)
    said = stopped(matrix.where(np.tri(4, dtype=bool)) if is_triangle else matrix)
    assert "pcakit.from_covariance" in said
    assert advice_in(said) == [{"matrix": {"corr": "correlation", "cov": "covariance"}[kind]}, {"as_is": True}]
    assert pcakit.fit(MEASURED[:4]).n_samples == 4


LONG = AMOUNTS.rename_axis("area").reset_index().melt("area", var_name="food", value_name="kg")


def test_a_long_table_stops_and_is_pivoted(hold):
    long = LONG.assign(unit="kg", coast=LONG.area > "Shire D").astype({"coast": str}).sample(frac=1, random_state=0)
    way = advice_in(stopped(data := hold(long.replace({"coast": {"True": "east", "False": "west"}}))))[0]
    assert way == {"pivot": ("area", "food", "kg")}
    model = pickle.loads(pickle.dumps(following(data, way)))
    assert_same(model, AMOUNTS[list(model.feature_names)])
    assert "coast" in result_of(model).layout.labels
    assert_allclose(model.transform(data).sort_index(), model.transform(AMOUNTS), atol=1e-9)


def test_a_long_table_with_two_keys_for_its_rows():
    long = pd.concat([LONG.assign(year=2030), LONG.assign(year=2031, kg=LONG.kg[::-1].to_numpy())]).iloc[1:]
    (way, _) = advice_in(stopped(long))
    with pytest.raises(pcakit.InputError, match="found 2 values for") as caught:
        pcakit.scan(long, pivot=("area", "food", "kg"))
    assert advice_in(caught.value) == [way] == [{"pivot": ("area", "year", "food", "kg")}]
    model = pcakit.fit(pcakit.scan(long, pivot=(["area", "year"], "food", "kg")))
    assert (model.n_samples, result_of(model).training.n_gaps, result_of(model).layout.labels) == (
        24,
        1,
        ("area", "year"),
    )


def test_a_long_table_that_is_sorted_by_its_variables(tune):
    tune(glimpsed_rows=20, whole_glimpse_rows=20)
    long = MEASURED.rename(index="day {}".format).rename_axis("day").reset_index().melt("day", var_name="measure")
    assert_same(following(long, advice_in(stopped(long))[0]), MEASURED)


def test_a_small_sheet_before_a_large_one_stops(tmp_path):
    large = pd.concat([MEASURED] * 10, ignore_index=True)
    with pd.ExcelWriter(path := tmp_path / "t.xlsx", engine="xlsxwriter") as book:
        MEASURED[:5].to_excel(book, sheet_name="Pivot", index=False)
        large.to_excel(book, sheet_name="Data", index=False)
    for way, table in zip(advice_in(stopped(path)), (large, MEASURED[:5]), strict=True):
        assert_same(following(path, way), table)


def test_an_empty_cell_between_blanks_is_named_as_the_cause(tmp_path):
    (tmp_path / "t.txt").write_text("town a b c\nx 1 2 3\ny 4  6\nz 7 8 2\nw 3 1 9\n")
    assert "cannot show an empty cell" in (said := stopped(tmp_path / "t.txt"))
    assert not advice_in(said)


def test_a_pivoted_row_has_its_own_key_and_scores():
    long = MEASURED.rename_axis("site").reset_index().melt("site", var_name="measure").drop(index=N)
    model = pcakit.fit(pcakit.scan(long, pivot=("site", "measure", "value")), 2)
    scores = model.transform(long)
    assert list(scores.index) == list(range(N))
    assert_allclose(model.transform(long[long.site == 0]), scores[:1])
    assert stats.impute(model, long).shape == MEASURED.shape


def test_a_p_value_beside_other_measures_makes_no_table_long():
    keys = {"gene": np.repeat([f"g{at}" for at in range(N // 4)], 4), "tissue": list("wxyz") * (N // 4)}
    table = MEASURED.rename(columns={"d": "p_value"})
    assert_same(pcakit.fit(table.assign(**keys)), table)


def test_a_panel_of_several_measures_is_not_long():
    panel = pd.concat([AMOUNTS.assign(year=2030), (AMOUNTS + 7).assign(year=2031)]).reset_index()
    assert pcakit.fit(panel).feature_names == ("tea", "rice", "oil")


SCALES = [
    ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
    ["Never", "Rarely", "Sometimes", "Often", "Always"],
    ["Very dissatisfied", "Somewhat dissatisfied", "Neutral", "Somewhat satisfied", "Very satisfied"],
    ["1 - none, ever", "2 - few", "3 - some", "4 - many", "5 - all"],
]


def in_words(scale):
    return RATINGS.map(lambda rating: scale[int(rating) - 1])


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.sampled
def test_answers_in_words_stop_and_are_coded_in_their_order(scale, hold):
    data = hold(answers := in_words(scale).assign(age=RNG.integers(18, 80, N)))
    rated, as_categories, numbers_alone = advice_in(stopped(data))
    assert rated == {"ratings": scale}
    model = pickle.loads(pickle.dumps(following(data, rated)))
    assert_same(model, RATINGS)
    for new in data, answers, answers.iloc[:1].map(lambda cell: f" {cell.upper()}" if isinstance(cell, str) else cell):
        assert_allclose(model.transform(new).iloc[0], model.transform(RATINGS).iloc[0])
    assert result_of(following(data, as_categories)).steps.codes_categories
    assert following(data, numbers_alone).feature_names == ("age",)


def test_no_answer_and_an_unknown_one():
    answers = in_words(SCALES[0])
    answers.iloc[3, :3] = "Don't know"
    assert advice_in(stopped(answers))[0] == {"ratings": SCALES[0], "na": ["Don't know"]}
    (way,) = advice_in(stopped(pcakit.scan(answers, ratings=SCALES[0])))
    assert result_of(following(answers, way | {"ratings": SCALES[0]})).training.n_gaps == 3
    with pytest.raises(pcakit.InputError, match="which no column holds"):
        pcakit.scan(answers, ratings="Low,High")


def test_a_few_words_beside_measurements_stop_nothing_and_are_coded_with_them():
    table = MEASURED.assign(**{f"has{j}": RNG.choice(["no", "yes"], N) for j in range(3)})
    assert_same(pcakit.fit(table), MEASURED)
    assert len(pcakit.fit(pcakit.scan(table, ratings="no,yes")).mean) == 7


# Orientation.

GENES = pd.DataFrame(np.random.default_rng(1).poisson(RNG.lognormal(2, 2.5, (300, 1)) * np.ones(6))).add_prefix("s")


def gene_file(tmp_path, heading, preamble="", name="t.tsv", end="", ids="g{}"):
    table = GENES.copy()
    for at, column in enumerate(heading):
        table.insert(
            at,
            column,
            [ids.format(i) for i in range(300)] if at == 0 else 500 if len(heading) > 2 and column != "NAME" else "x",
        )
    (tmp_path / name).write_text(preamble + table.to_csv(sep="\t", index=False) + end)
    return tmp_path / name


@pytest.mark.parametrize(
    ("how", "advice"),
    [
        ({"heading": ["Geneid", "Chr", "Start", "End", "Strand", "Length"], "preamble": "# Program:x\n"}, "bulk-rna"),
        ({"heading": ["ID_REF"], "preamble": "!Series_title\tx\n", "end": "!series_matrix_table_end\n"}, "bulk-rna"),
        ({"heading": ["Name", "Description"], "preamble": "#1.2\n300\t6\n"}, "bulk-rna"),
        ({"heading": ["#OTU ID"], "preamble": "# Constructed from biom file\n", "ids": "{}"}, "--normalize clr"),
        ({"heading": [""], "ids": "ENSG{:011}"}, "bulk-rna"),
        ({"heading": ["gene_id"], "ids": "{}0"}, "bulk-rna"),
        ({"heading": ["UID", "NAME", "GWEIGHT"]}, "bulk-rna"),
    ],
)
def test_samples_in_columns_are_turned_and_counts_get_their_preset(tmp_path, how, advice):
    path = gene_file(tmp_path, **how)
    model = pcakit.fit(path)
    assert_allclose(model.explained_variance, pcakit.fit(GENES.to_numpy().T).explained_variance)
    assert list(model.transform(path).index) == list(GENES)
    result = command("fit", path)
    assert "whose columns are the observations" in result.stdout
    assert advice in result.stderr
    assert "--scale" not in result.stderr
    upright = pcakit.fit(pcakit.scan(path, transpose=False), columns="s0:s5")
    assert upright.n_samples == len(upright.transform(path)) == 300


def test_a_genes_place_is_no_sample_and_named_columns_are_variables(tmp_path):
    places = {"Start Site": 9000 * np.arange(300), "End Site": 9000 * np.arange(300) + 700, "Length": 700}
    table = pd.concat([GENES, GENES.add_prefix("more ")], axis=1).rename(index="g{}".format).rename_axis("gene_id")
    table.assign(**places).to_csv(path := tmp_path / "t.csv")
    assert list(pcakit.fit(path).transform(path).index) == list(table)
    assert_same(pcakit.fit(path, columns=list(GENES)), GENES)


def test_excluding_a_column_of_a_turned_file_leaves_that_sample_out(tmp_path):
    path = gene_file(tmp_path, ["ID_REF"])
    assert command("fit", path, "--exclude", "s2,g7,ID_REF", "--scores", tmp_path / "s.csv").exit_code == 0
    assert list(pd.read_csv(tmp_path / "s.csv")["sample"]) == ["s0", "s1", "s3", "s4", "s5"]
    model = pcakit.fit(path, exclude=["s2", "g7"])
    assert (model.n_samples, len(model.mean)) == (5, 299)


def test_genes_with_their_own_measures_are_not_turned_and_a_frame_is_only_when_asked(tmp_path):
    results = MEASURED * [1000, 1, 0.001, 1] - [0, 20, 0, 0]
    results.rename(index="ENSG{:011}".format).to_csv(tmp_path / "t.csv")
    assert_same(pcakit.fit(tmp_path / "t.csv"), results)
    genes = GENES.rename(index="ENSG{:011}".format)
    turned, *upright = (following(genes, way) for way in advice_in(stopped(genes)))
    assert_same(turned, genes.T)
    assert [model.n_samples for model in upright] == [300, 300]
    assert_allclose(turned.transform(genes), turned.transform(genes.T))


# Frames in `scan`.


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_scan_takes_a_frame(kind):
    table = AMOUNTS.rename_axis("area").reset_index()
    frame = kind(table.copy())

    def fitted(**options):
        return pcakit.fit(pcakit.scan(frame, id_column="area", **options), missing="drop")

    assert_same(fitted(remove=["Shire B"]), AMOUNTS.drop("Shire B"))
    assert_same(fitted(keep=list(AMOUNTS.index[:5]), take="tea:rice"), AMOUNTS.iloc[:5, :2])
    assert_same(fitted(n_rows=6, na=AMOUNTS.iloc[0, 0]), AMOUNTS[1:6])
    assert_same(fitted(transpose=True), AMOUNTS.T)
    pd.testing.assert_frame_equal(frame if kind is pd.DataFrame else frame.to_pandas(), table, check_dtype=False)


def test_scan_keeps_an_index_and_refuses_what_is_for_files():
    scores = pcakit.fit(AMOUNTS).transform(pcakit.scan(AMOUNTS, na=-9))
    assert scores.index.equals(AMOUNTS.index)
    with pytest.raises(pcakit.InputError, match="sep= cannot go with a frame"):
        pcakit.scan(AMOUNTS, sep=";")
    with pytest.raises(pcakit.InputError, match="files or a frame"):
        pcakit.scan(AMOUNTS.to_numpy(), na=1)


@pytest.mark.parametrize(
    "names",
    [
        pd.RangeIndex(4),
        pd.Index([1100.5, 1102.0, 1104.5, 1106.0]),
        pd.Index([3, "a", 2.5, "7"]),
        pd.date_range("2031", periods=4),
        pd.MultiIndex.from_product([["x", "y"], [1, 2]]),
        pd.period_range("2031Q1", periods=4, freq="Q"),
    ],
    ids=["whole", "fractions", "mixed", "dates", "levels", "periods"],
)
def test_names_come_back_in_their_own_type(names):
    table = MEASURED.set_axis(names, axis=1)
    model = pickle.loads(pickle.dumps(pcakit.fit(table)))
    assert_allclose(table - model.inverse_transform(model.transform(table)), 0, atol=1e-10)
    assert list(model.loadings.index) == list(pcakit.stats.variables(model).index) == list(names)
    assert list(pcakit.stats.contributions(model.truncate(2), table)["q"].columns) == list(names)


# Levels.


def test_levels_that_differ_in_form_or_blanks_are_one_and_in_case_are_warned_of():
    words = np.array(["café", "thé", "eau"])[THREE - 1]
    messy = [unicodedata.normalize("NFD", word) if at % 3 else f" {word}\u00a0" for at, word in enumerate(words)]
    for options in {"categorical": "drink"}, {"regress_out": "drink"}:
        clean, model = (pcakit.fit(MEASURED.assign(drink=drink), scale=True, **options) for drink in (words, messy))
        assert_allclose(model.explained_variance, clean.explained_variance)
        assert_allclose(clean.transform(MEASURED.assign(drink=messy)), clean.transform(MEASURED.assign(drink=words)))
        with pytest.warns(pcakit.DataWarning, match="differ only in case.*'Eau'"):
            pcakit.fit(MEASURED.assign(drink=["Eau", "Eau", *words[2:]]), scale=True, **options)


# Fewer notes.


@pytest.mark.parametrize(
    "path", [WINE, REFERENCE / "iris.csv", REFERENCE / "usarrests.csv"], ids=lambda path: path.name
)
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"scale": True, "n_components": 2}], ids=str)
def test_a_clean_table_gets_at_most_one_note(path, options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert len(pcakit.fit(path, **options).notes) <= 1
    assert not (caught and options)


def test_nothing_is_said_of_what_is_not_there(tmp_path):
    wide = pcakit.fit(counts(40, 400) * 1.0, 3, normalize=100)
    assert "shrinkage" not in codes(wide)
    assert codes(full := pcakit.fit(MEASURED.assign(e=MEASURED.a + MEASURED.b))) == ["null-components"]
    assert "null-components" not in codes(full.truncate(2))
    odd = {"share": [f"{i % 9}%" for i in range(N)], "limit": ["<1", "<2", "5"] * (N // 3), "blank": ""}
    MEASURED.assign(**odd).to_csv(tmp_path / "t.csv", index=False)
    assert len(pcakit.fit(tmp_path / "t.csv", 1, scale=True).notes) == 3
    assert pcakit.fit(pcakit.scan(tmp_path / "t.csv", take="a:d"), 1, scale=True).notes == ()
