"""Every format, and tables made of several files, whole and streamed."""

import datetime
import os
import warnings

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.feather
import pyreadstat
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import pcakit
from tests.helpers import SOLVERS, assert_promises, counts, prepared
from tests.samples.formats import NAMES, WRITERS, X, frame


@pytest.mark.parametrize("name", WRITERS)
def test_whole(tmp_path, name):
    WRITERS[name](tmp_path / name, X)
    assert_promises(pcakit.fit(tmp_path / name), X)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.sampled
def test_streamed_with_every_option(tmp_path, streamed, name, solver):
    x = X.copy()
    x[[7, 250], [3, 11]] = np.nan
    WRITERS[name](tmp_path / name, x)
    for options in [
        {"missing": "mean", "scale": True, "weights": np.arange(300) % 3},
        {"missing": "drop", "normalize": 50, "log1p": True, "top_variable": 7},
    ]:
        assert_promises(pcakit.fit(tmp_path / name, 4, solver=solver, **options), x, **options)
    model = pcakit.fit(tmp_path / name, 3, columns=[5, 3, 0], missing="mean", solver=solver)
    assert_allclose(model.transform(tmp_path / name), prepared(x[:, [5, 3, 0]])[0] @ model.components.T, atol=1e-10)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.feather", "t.npy"])
def test_one_pass_and_a_weight_column(tmp_path, streamed, name):
    WRITERS[name](tmp_path / name, X)
    model = pcakit.fit(tmp_path / name, scale=True, weights="V1" if name == "t.npy" else "g0")
    assert model.accuracy.n_passes == 1
    assert_promises(model, X[:, 1:], scale=True, weights=X[:, 0])


def test_krylov_parses_text_once_and_leaves_nothing(tmp_path, streamed, monkeypatch):
    WRITERS["t.csv"](tmp_path / "t.csv", X)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    table, calls = pcakit.scan(tmp_path / "t.csv"), []
    chunks = table.chunks
    monkeypatch.setattr(table, "chunks", lambda *arguments: calls.append(1) or chunks(*arguments))
    assert pcakit.fit(table, 2, solver="krylov").accuracy.n_passes >= 3
    assert len(calls) == 1
    assert os.listdir(tmp_path) == ["t.csv"]


@pytest.mark.parametrize("name", ["t.parquet", "t.npy"])
def test_float32_is_kept(tmp_path, streamed, name):
    WRITERS[name](tmp_path / name, X.astype("f4"))
    model = pcakit.fit(tmp_path / name, 3)
    assert_promises(model, X.astype("f4"))
    assert np.asarray(model.transform(tmp_path / name)).dtype == np.float32


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "t.csv"])
def test_a_truncated_file(tmp_path, name):
    WRITERS[name](tmp_path / name, X)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size // 2)
    with pytest.raises(pcakit.InputError, match=name):
        pcakit.fit(tmp_path / name)


def test_a_pandas_index_names_the_rows(tmp_path):
    pd.DataFrame(X, np.arange(300)[::-1] ** 2, NAMES).to_parquet(tmp_path / "t.parquet")
    model = pcakit.fit(tmp_path / "t.parquet")
    assert list(model.feature_names) == NAMES
    assert model.transform(tmp_path / "t.parquet").index[0] == 299**2


def test_several_files_are_matched_by_name(tmp_path, streamed):
    whole = frame(X)
    whole[:100].write_csv(tmp_path / "part2.csv")
    whole[100:200, ::-1].write_csv(tmp_path / "part10.csv", separator=";", decimal_comma=True)
    whole[200:].write_parquet(tmp_path / "part11.parquet")
    model = pcakit.fit(tmp_path / "part*")
    assert_promises(model, X)
    assert_allclose(model.transform(tmp_path / "part*"), model.transform(X), atol=1e-10)
    whole.rename({"g3": "G3"}).write_csv(tmp_path / "part12.csv")
    with pytest.raises(pcakit.InputError, match=r"part12.csv' lacks 'g3'.*Did you mean 'G3'"):
        pcakit.fit(tmp_path / "part*")


@pytest.mark.parametrize("name", ["t.npy", "sparse.npz"])
def test_several_files_of_bare_numbers(tmp_path, name):
    WRITERS[name](tmp_path / f"a{name}", X[:100])
    WRITERS[name](tmp_path / f"b{name}", X[100:])
    assert_promises(pcakit.fit([tmp_path / f"a{name}", tmp_path / f"b{name}"]), X)


@pytest.mark.parametrize("name", WRITERS)
def test_transposed(tmp_path, streamed, name):
    WRITERS[name](tmp_path / name, X)
    assert_promises(pcakit.fit(pcakit.scan(tmp_path / name, transpose=True), 5), X.T)


@pytest.mark.parametrize("large", [False, True])
def test_rna_seq(request, tmp_path, large):
    if large:
        request.getfixturevalue("streamed")
    x, samples = counts(8, 900), [f"S{i}" for i in range(8)]
    pd.DataFrame(x.T, [f"gene{j}" for j in range(900)], samples).to_csv(tmp_path / "counts.tsv", sep="\t")
    sheet = pd.DataFrame({"condition": list("ababcdcd"), "sample": samples, "dose": range(8)})
    sheet[:0:-1].to_csv(tmp_path / "samples.csv", index=False)
    table = pcakit.scan(tmp_path / "counts.tsv", transpose=True, labels=tmp_path / "samples.csv")
    options = {"normalize": 1e6, "log1p": True, "top_variable": 500}
    model = pcakit.fit(table, 3, **options)
    assert_promises(model, x, **options)
    assert model.feature_names[0].startswith("gene")
    assert any("no labels for 1 row: 'S0'" in note for note in model.notes)
    model.transform(table, out=tmp_path / "scores.csv")
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert list(scores.columns) == ["sample", "PC1", "PC2", "PC3", "condition", "dose"]
    assert scores.iloc[5, [0, 4, 5]].tolist() == ["S5", "d", 5]

    for bad, message in [
        (sheet.assign(sample="x"), "No column"),
        (pd.concat([sheet, sheet[2:3]]), "more than one row for 'S2'"),
    ]:
        bad.to_csv(tmp_path / "samples.csv", index=False)
        with pytest.raises(pcakit.InputError, match=message):
            pcakit.scan(tmp_path / "counts.tsv", transpose=True, labels=tmp_path / "samples.csv")


def test_a_real_looking_workbook(tmp_path):
    x = X[:20, :3] * [1, 1e-12, 1e9]
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Cover").write("A1", "Results")
        sheet, date = book.add_worksheet("Data"), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write("C2", "Trial 7")
        sheet.write_row("C4", ["Plant", "height", "mass", 2024, "sown"])
        sheet.write_row("C5", ["", "cm", "g", "cells"])
        for i, row in enumerate(x):
            sheet.write_row(5 + i, 2, [f"P{i}", *row])
            sheet.write_datetime(5 + i, 6, datetime.date(2024, 3, 1 + i), date)
        sheet.write("C28", "Source: field notes")
        other = book.add_worksheet("Other")
        for i, row in enumerate([["a", "b"], [1, 2], [3, "oops"], [5, 7], [6, 6]]):
            other.write_row(i, 0, row)
    path = tmp_path / "book.xlsx"
    for table in (path, pcakit.scan(path, sheet="Data"), pcakit.scan(path, sheet=2, cell_range="C4:F25")):
        model = pcakit.fit(table, scale=True)
        assert model.feature_names == ("height", "mass", "2024")
        assert_allclose(model.mean, x.mean(axis=0), rtol=1e-14)
    assert_allclose(pcakit.fit(pcakit.scan(path, sheet="Data", cell_range="D6:E15")).mean, x[:10, :2].mean(axis=0))
    with pytest.raises(pcakit.InputError, match="row 3, column 'b': 'oops'"):
        pcakit.fit(pcakit.scan(path, sheet="Other"))
    with pytest.raises(pcakit.InputError, match="Did you mean 'Data'"):
        pcakit.scan(path, sheet="data")


def test_a_date_in_a_workbook_shows_a_time_only_if_its_column_has_one(tmp_path):
    days = [datetime.datetime(2024, 3, 1 + i) for i in range(3)]
    table = frame(X[:3]).with_columns(day=pl.Series(days), moment=pl.Series([*days[:2], days[2].replace(hour=9)]))
    table.write_excel(path := tmp_path / "book.xlsx")
    pcakit.fit(path, 1).transform(path, out=tmp_path / "scores.csv")
    assert pl.read_csv(tmp_path / "scores.csv")["day", "moment"].row(0) == ("2024-03-01", "2024-03-01 00:00:00")


def test_refusals(tmp_path):
    np.savez(tmp_path / "two.npz", a=X, b=X)
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    (tmp_path / "huge.mtx").write_text("%%MatrixMarket matrix array real general\n9000000 9000000\n1\n")
    for path, options, message in [
        ("two.npz", {}, "'a', 'b'. Choose one"),
        ("two.npz", {"sep": ";"}, "does not apply"),
        ("objects.npy", {}, "not a number"),
        ("huge.mtx", {}, "needs about 648.0 TB"),
        ("twoo.npz", {}, "Did you mean 'two.npz'"),
        ("", {}, "is a folder"),
    ]:
        with pytest.raises(pcakit.InputError, match=message):
            pcakit.scan(tmp_path / path, **options)
    assert_promises(pcakit.fit(pcakit.scan(tmp_path / "two.npz", sheet="b")), X)


def test_real_numbers_beside_text_with_decimal_commas(tmp_path):
    pl.DataFrame({"a": [1.234, 2.345, 3.111], "b": ["1,5", "2,5", "5"]}).write_excel(tmp_path / "t.xlsx")
    assert_allclose(pcakit.fit(tmp_path / "t.xlsx").mean, [2.23, 3])


def test_odd_labels_in_several_parquet_files(tmp_path):
    table = frame(X).with_columns(took=datetime.timedelta(1), code=pl.lit("1.5"))
    for name in "ab":
        table.write_parquet(tmp_path / f"{name}.parquet")
    with pytest.warns(pcakit.DataWarning, match="stored as text and so left out: 'code'"):
        model = pcakit.fit(tmp_path / "*.parquet", 1)
    model.transform(tmp_path / "*.parquet", out=tmp_path / "s.csv")
    assert pl.read_csv(tmp_path / "s.csv").shape == (600, 4)


@pytest.mark.parametrize("name", ["t.sav", "t.dta"])
def test_value_labels_and_missing_codes(tmp_path, name):
    rng, agreement = np.random.default_rng(0), dict(enumerate(["no", "partly", "yes"], 1))
    table = pd.DataFrame(rng.integers(1, 4, (30, 3)), columns=["q1", "q2", "q3"]).assign(sex=[1, 2] * 15, age=X[:30, 0])
    labels = dict.fromkeys(["q1", "q2", "q3"], agreement) | {"sex": {1: "f", 2: "m"}}
    stored = table.astype({"age": float if name == "t.sav" else object})
    stored.loc[4, "age"], table.loc[4, "age"] = -9 if name == "t.sav" else "a", np.nan
    if name == "t.sav":
        pyreadstat.write_sav(stored, tmp_path / name, variable_value_labels=labels, missing_ranges={"age": [-9]})
    else:
        pyreadstat.write_dta(stored, tmp_path / name, variable_value_labels=labels, missing_user_values={"age": ["a"]})
    model = pcakit.fit(tmp_path / name, missing="mean")
    assert_promises(model, table.drop(columns="sex").to_numpy(), missing="mean")
    model.transform(tmp_path / name, out=tmp_path / "scores.csv")
    assert pl.read_csv(tmp_path / "scores.csv")["sex"].to_list() == ["f", "m"] * 15
    assert pcakit.fit(tmp_path / name, columns=["q1", "sex"]).mean[1] == 1.5
    assert pcakit.fit(pcakit.scan(tmp_path / name, take="q*", n_rows=9, transpose=True)).components.shape[1] == 9


def test_sas_arff_and_feather_version_1(tmp_path):
    pyreadstat.write_xport(frame(X).to_pandas(), tmp_path / "t.xpt")
    head = "% about\n@RELATION r\n" + "".join(f"@attribute '{name}' INTEGER\n" for name in NAMES)
    rows = "".join(",".join(map(str, row)) + ",'2024-01-02',?\n" for row in X.tolist())
    (tmp_path / "t.arff").write_text(head + "@attribute day date 'yyyy-MM-dd'\n@attribute c {0,1}\n@data\n" + rows)
    with warnings.catch_warnings(action="ignore"):
        pyarrow.feather.write_feather(pd.DataFrame(X, columns=NAMES), tmp_path / "t.feather", version=1)
    for name in "t.xpt", "t.arff", "t.feather":
        assert_promises(model := pcakit.fit(tmp_path / name), X)
        assert list(model.feature_names) == NAMES


def test_a_plain_hdf5_dataset(tmp_path):
    with h5py.File(path := tmp_path / "t.h5", "w") as file:
        file["set/train"], file["ids"] = X, np.arange(300)
    assert_promises(pcakit.fit(path), X)
    with h5py.File(path, "a") as file:
        file["set/test"] = X[:50]
    with pytest.raises(pcakit.InputError, match="matrices: 'set/test', 'set/train'"):
        pcakit.fit(path)
    assert_promises(pcakit.fit(pcakit.scan(path, sheet="set/test")), X[:50])


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.npy", "sparse.npz"])
def test_a_part_of_any_table(tmp_path, streamed, name):
    paths = [tmp_path / f"{part}{name}" for part in "ab"]
    for path, rows in zip(paths, (X[:90], X[90:]), strict=True):
        WRITERS[name](path, rows)
    assert_promises(pcakit.fit(pcakit.scan(paths, n_rows=200, take=[1, 2, 7])), X[:200, [1, 2, 7]])


def test_codes_that_a_file_declares(tmp_path):
    answers = pd.DataFrame(np.random.default_rng(0).integers(1, 8, (40, 3)), columns=["q1", "q2", "q3"])
    answers.loc[5, "q2"] = 9
    labels = {name: {1: "no", 7: "yes", 9: "Don't know"} for name in answers}
    pyreadstat.write_dta(answers, path := tmp_path / "t.dta", variable_value_labels=labels)
    with pytest.warns(pcakit.DataWarning, match="Read as missing in 'q2'"):
        assert_allclose(pcakit.fit(path, missing="mean").mean, answers.replace(9, np.nan).mean())
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset("x", data=answers).attrs["_FillValue"] = [9]
    assert_allclose(pcakit.fit(tmp_path / "t.h5", missing="mean").mean, answers.replace(9, np.nan).mean())


def test_arff_with_ranges_and_tabs(tmp_path):
    (tmp_path / "t.arff").write_text(
        "@relation r\n@attribute a integer [1,9]\n@attribute\tb\treal [0,9]\n@data\n1\t2\n3\t6\n"
    )
    assert pcakit.fit(tmp_path / "t.arff").mean.tolist() == [2, 4]
