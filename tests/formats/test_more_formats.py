"""JSON, zips, MATLAB, LIBSVM, R and loom; Eurostat's flags, encodings, dates, and files that are not read."""

import gzip
import io
import json
import pickle
import tarfile
import zipfile

import h5py
import numpy as np
import pandas as pd
import pyreadstat
import pytest
import scipy.io
import scipy.sparse as sp
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit._base.message import advice_in
from tests.helpers import FAULTS, REFERENCE, command

R_FILES = REFERENCE / "r"
X = np.random.default_rng(0).normal(10, 2, (12, 3)).round(1)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
CSV = FRAME.to_csv(index=False)
NAN = np.nan


@pytest.fixture(autouse=True)
def _without_a_trial(monkeypatch):
    """No file here crashes its reader, and another process for each would be slow."""
    for module in "tables.packages", "cells.hdf5", "matlab":
        monkeypatch.setattr(f"pcakit._formats.{module}.try_apart", lambda *given: None)


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return written


def read(path, **options):
    """The variables as a frame, the labels by name, and the findings."""
    table = pcakit.scan(path, **options)
    numeric = table.numeric()
    others = np.array([at for at in range(table.n_columns) if at not in numeric and at != table.id_column], np.intp)
    parts = list(table.parts(numeric, others))
    numbers = pd.DataFrame(np.vstack([part.to_array() for part in parts]), columns=[table.name(at) for at in numeric])
    if parts[0].row_names is not None:
        numbers.index = [name for part in parts for name in part.row_names]
    labels = {table.name(column): [v for part in parts for v in part.labels[at]] for at, column in enumerate(others)}
    return numbers, labels, list(table.notes)


def refusal(path, match, **options):
    with pytest.raises(pcakit.InputError, match=match) as caught:
        read(path, **options)
    return caught.value


def accepted_cuts(path, step=1):
    """The lengths at which it is still read. Any other error than pcakit's fails the test."""
    content, accepted = path.read_bytes(), []
    for length in range(1, len(content), step):
        path.write_bytes(content[:length])
        try:
            read(path)
        except pcakit.InputError:
            continue
        accepted.append(length)
    return accepted


@pytest.mark.parametrize(
    ("arguments", "shape", "variances"),
    [
        ("records.json", (12, 3), [10.1471]),
        ("records.jsonl", (12, 3), [10.1471]),
        ("pairs.libsvm", (12, 3), [14.9035]),
        ("letters_after_numbers.tsv", (12, 4), [24.1464]),
        ("shift_jis.csv", (12, 3), [45.9104]),
        ("apostrophes.csv --sep '", (12, 3), [10.1471]),
        ("year_format.xpt --scale", (12, 3), [2.70367]),
        ("two_axes_with_headings.csv", (14, 40), [0.810102, 0.0026624]),
    ],
)
def test_right_values(arguments, shape, variances):
    file, *flags = arguments.split()
    result = command("fit", FAULTS / file, "--json", *flags)
    assert result.exit_code == 0, result.stderr
    printed = json.loads(result.stdout)
    assert (printed["n_samples"], printed["n_features"]) == shape
    assert_allclose(printed["explained_variance"][: len(variances)], variances, rtol=1e-5)


def test_an_unusual_separator_is_advised():
    assert advice_in(refusal(FAULTS / "apostrophes.csv", "no usual separator")) == [{"sep": "'"}]


# JSON

JSON_LINES = FRAME.to_json(orient="records", lines=True)
SAME_JSON = {
    "records.json": FRAME.to_json(orient="records", indent=2),
    "columns.json": FRAME.to_json(),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": FRAME.to_json(orient="table", index=False),
    "quoted.json": FRAME.astype(str).to_json(orient="records"),
    "lines.json": JSON_LINES,
    "no ending": JSON_LINES,
    "windows.jsonl": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
    "powershell.jsonl": JSON_LINES.encode("utf-16"),
    "packed.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "packed.json.gz": gzip.compress(FRAME.to_json(orient="records").encode()),
}


@pytest.mark.parametrize("name", SAME_JSON)
def test_json(write, name):
    numbers, _, notes = read(write(name, SAME_JSON[name]))
    pd.testing.assert_frame_equal(numbers, FRAME)
    assert not notes


@pytest.mark.parametrize("batch", [1, 10**6])
def test_json_fields(write, monkeypatch, batch):
    monkeypatch.setattr("pcakit._formats.tables.json_records._BATCH_CHARACTERS", batch)
    records = [
        {"zip": "02134", "n": 1, "size": {"w": 1, "h": None}, "v": [1, 2], "tags": ["x"], "code": 7},
        {"zip": "10001", "n": "NA", "size": None, "v": None, "tags": [], "code": "x"},
        {"zip": "94110", "n": 2.5, "size": {"w": NAN, "h": 4}, "v": [0.5, 3], "late": True, "code": "y"},
    ]
    numbers, labels, _ = read(write("t.jsonl", "\n".join(map(json.dumps, records))))
    assert list(numbers) == ["n", "size.w", "size.h", "v_0", "v_1", "late"]
    assert_array_equal(numbers, [[1, 1, NAN, 1, 2, NAN], [NAN] * 6, [2.5, NAN, 4, 0.5, 3, 1]])
    assert labels == {"zip": ["02134", "10001", "94110"], "tags": ['["x"]', "[]", None], "code": ["7", "x", "y"]}


def test_a_word_among_json_numbers(write):
    path = write("t.json", '[{"a": 1, "b": 2}, {"a": "n.d.", "b": 1}, {"a": 4, "b": 7}]')
    (advice,) = advice_in(refusal(path, "record 2, field 'a': 'n.d.'"))
    assert_array_equal(read(path, **advice)[0]["a"], [1, NAN, 4])


def test_json_with_several_tables_or_none(write):
    path = write("t.json", json.dumps({"links": [{"to": 1}], "rows": FRAME.to_dict("records")}))
    (advice,) = advice_in(refusal(path, "'links', 'rows'"))
    assert_array_equal(read(path, **advice)[0], X)
    refusal(write("split.json", FRAME[:3].to_json(orient="split")), "holds no records")
    refusal(write("empty.json", "[]"), "has no records")
    refusal(write("t.jsonl", JSON_LINES + '{"a": 1, "b'), "cut short, or is not JSON at line 13")
    refusal(write("t.jsonl", "".join(f'{{"k{i}": 1}}\n' for i in range(4000))), "4,000 different fields")


def test_one_new_record_goes_through_a_model(write):
    model = pcakit.fit(write("t.jsonl", JSON_LINES))
    new = write("new.json", json.dumps(FRAME.iloc[0, ::-1].to_dict()))
    assert_allclose(model.transform(new), model.transform(X[:1]))


# Zips


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def workbook(sheets):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


@pytest.mark.parametrize("name", ["t.zip", "download"])
def test_a_zip_of_one_table(write, name):
    others = ["__MACOSX/d/._t.csv", "d/.DS_Store", "README.txt", "d/LICENSE", "d/t.names", "Metadata_Country.csv"]
    path = write(name, zipped({"../d/t.csv": CSV} | dict.fromkeys(others, "a,b\n1,2\n")))
    pd.testing.assert_frame_equal(read(path)[0], FRAME)
    assert_array_equal(read(path, sheet="README.txt")[0], [[1, 2]])


def test_reading_options_apply_within_a_zip(write):
    text = "a title\n" + CSV.replace(",", "~").replace(".", ",").replace("a~", "é~")
    path = write("t.zip", zipped({"t.txt": text.encode("cp850")}))
    numbers = read(path, sep="~", skip_rows=1, encoding="cp850", n_rows=5, na=X[0, 0])[0]
    assert list(numbers) == ["é", "b", "c"]
    assert_array_equal(numbers, np.where(X[0, 0] == X, NAN, X)[:5])
    path = write("p.zip", zipped({"t.parquet": FRAME.to_parquet()}))
    assert_array_equal(read(path, transpose=True)[0], X.T)
    refusal(path, "sep= does not apply to .*p.zip/t.parquet", sep=",")


def test_a_zip_of_several_tables(write):
    book = workbook({"one": [list("abc"), *X], "two": [list("abc"), *(2 * X)]})
    path = write("t.zip", zipped({"small.csv": "a,b\n1,2\n", "book.xlsx": book}))
    (advice,) = advice_in(refusal(path, "several tables: 'small.csv', 'book.xlsx'"))
    numbers, _, (on_sheets,) = read(path, **advice)
    assert_allclose(numbers, X)
    assert_allclose(read(path, **advice_in(on_sheets)[0])[0], 2 * X)
    refusal(path, "has no table 'other'", sheet="other")


def test_zips_that_are_refused(write, monkeypatch):
    refusal(write("t.zip", zipped({"a.png": "x"})), "holds no table, only 'a.png'")
    refusal(write("t.zip", zipped({"t.csv": zipped({"t.csv": CSV})})), "a zip within a zip")
    monkeypatch.setattr("pcakit._formats.archive._ANY_MEMBER_BYTES", 1e5)
    refusal(write("t.zip", zipped({"t.csv": "0,0\n" * 10**5})), "would unpack to 400 kB")
    content = bytearray(zipped({"t.csv": CSV}))
    content[60] ^= 1
    refusal(write("t.zip", content), "cut short or damaged")


# MATLAB


def save_7_3(path, variables):
    """As MATLAB does: a header in HDF5's user block, and each array's axes reversed."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for key, value in variables.items():
            if sp.issparse(value):
                node = file.create_group(key)
                node.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
                node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            elif isinstance(value, dict):
                node = file.create_group(key)
                for field, array in value.items():
                    node.create_dataset(field, data=array.T).attrs["MATLAB_class"] = np.bytes_("double")
            else:
                node = file.create_dataset(key, data=value.T)
            node.attrs["MATLAB_class"] = np.bytes_("struct" if isinstance(value, dict) else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")


@pytest.mark.parametrize("save_mat", [scipy.io.savemat, save_7_3])
def test_matlab(tmp_path, save_mat):
    path, sparse = tmp_path / "t.mat", sp.csc_array(np.where(X > 10, X, 0))
    save_mat(path, {"X": X, "y": X[:, :1]})
    numbers, _, notes = read(path)
    assert_array_equal(numbers, X)
    assert notes == ["Read 'X', and not 'y'."]
    save_mat(path, {"S": sparse, "study": {"x": X[:5]}, "cube": np.zeros((2, 3, 4))})
    (advice,) = advice_in(refusal(path, "several tables: 'S', 'study.x'"))
    assert sp.issparse(pcakit.scan(path, **advice).matrix)
    assert_array_equal(read(path, **advice)[0], sparse.toarray())
    assert_array_equal(read(path, sheet="study.x")[0], X[:5])
    refusal(path, r"has shape \(2, 3, 4\)", sheet="cube")


def test_a_large_matlab_matrix_stays_on_disk(tmp_path, tune):
    tune(hdf5_bytes=0)
    save_7_3(path := tmp_path / "t.mat", {"X": X})
    assert_allclose(pcakit.fit(path).transform(path), pcakit.fit(X).transform(X), atol=1e-12)


def test_other_files_that_end_in_mat(tmp_path):
    scipy.io.savemat(path := tmp_path / "t.mat", {"X": X}, format="4")
    assert_array_equal(read(path)[0], X)
    np.savetxt(path, X)
    assert_array_equal(read(path)[0], X)
    scipy.io.savemat(path, {"title": "words"})
    refusal(path, "holds no matrix of numbers")


# LIBSVM


@pytest.mark.parametrize("name", ["t.libsvm", "heart_scale", "t.txt.gz"])
def test_libsvm(write, name):
    content = b"\xef\xbb\xbf# made up\r\n+1 qid:4 1:0.5 3:2 # one\r\n-1 qid:4 2:1e1\r\n+1\r\n"
    numbers, labels, notes = read(write(name, gzip.compress(content) if name.endswith("gz") else content))
    assert_array_equal(numbers, [[0.5, 0, 2], [0, 10, 0], [0, 0, 0]])
    assert (list(numbers), labels, notes) == (["V1", "V2", "V3"], {"target": [1, -1, 1]}, [])


@pytest.mark.parametrize("first", [0, 1])
def test_libsvm_with_fewer_columns(write, first):
    rows = "".join(f"1 {first}:{a} {first + 1}:{b} {first + 2}:{c}\n" for a, b, c in X)
    train, new = write("t.svm", rows), write("new.svm", f"2 {first + 1}:7\n")
    scores = pcakit.fit(train).transform(new)
    assert_allclose(scores.iloc[:, :3], pcakit.fit(X).transform([[0, 7, 0]]))
    numbers, labels, _ = read([new, train])
    assert_array_equal(numbers, [[0, 7, 0], *X])
    assert labels == {"target": [2] + [1] * 12}


def test_libsvm_that_is_refused(write):
    for index in 10**9, 10**20:
        refusal(write("t.svm", f"1 1:2 {index}:1\n"), "index over 5,000,000")
    for line in "1 3:1 2:1", "1 1:2 2:", "1 1:x":
        refusal(write("t.svm", f"1 1:2 2:3\n{line}"), "index:value in rising order")


def test_times_of_day_are_not_libsvm(write):
    numbers, labels, _ = read(write("t.txt", "1 09:30 10:15\n5 12:30 13:45\n2 11:00 12:10\n"), header=False)
    assert (numbers.shape, len(labels)) == ((3, 1), 2)


# R, from the files of reference/make_r_files.R

R_MATRIX = np.array([[1.5, 3, 7], [4, 1, 2], [2, NAN, 9], [8, 5, 4]])


def test_an_r_data_frame():
    numbers, labels, notes = read(R_FILES / "frame.rds")
    assert (list(numbers), list(numbers.index)) == (["height", "count", "wet"], ["11", "12", "15", "17"])
    assert_array_equal(numbers, [[1.5, 3, 1], [4, 1, 0], [2, NAN, NAN], [8, 5, 1]])
    assert labels["soil"] == ["clay", None, "löss", "clay"]
    assert labels["grade"] == ["low", "high", "low", "low"]
    assert labels["remark"] == ["dry", None, "wet", "dry"]
    assert [day and str(day)[:10] for day in labels["sown"]] == ["2031-03-01", None, "2031-04-02", "1969-12-31"]
    assert str(labels["seen"][1]) == "2031-03-01 12:30:01"
    assert not notes


def test_an_r_matrix(write):
    expected = pd.DataFrame(R_MATRIX, ["11", "12", "15", "17"], ["a", "b", "c"])
    path = write("no ending", (R_FILES / "matrix.rds").read_bytes())
    pd.testing.assert_frame_equal(read(path)[0], expected)
    pd.testing.assert_frame_equal(read(path, transpose=True)[0], expected.T)


def test_an_r_workspace():
    path = R_FILES / "workspace.RData"
    assert advice_in(refusal(path, "several tables: 'x', 'spectra'"))
    numbers, _, notes = read(path, sheet="spectra")
    assert list(numbers) == ["fat", "nir.1", "nir.2", "nir.3"]
    assert_array_equal(numbers.iloc[:, 1:], R_MATRIX)
    assert notes == ["Left out the columns of lists: 'tags'."]
    assert_array_equal(read(path, sheet="study$series")[0], R_MATRIX)
    for key in "whole", "named_whole":
        assert_array_equal(read(path, sheet=key)[0], [[1, 3], [4, 1], [2, NAN], [8, 5]])
    refusal(path, "repeats a column's name", sheet="repeated")
    refusal(R_FILES / "letters.rds", "holds no data frame or matrix")


def test_files_that_are_cut_short(write, tmp_path):
    assert not accepted_cuts(write("t.rds", (R_FILES / "matrix.rds").read_bytes()), 3)
    assert not accepted_cuts(write("t.rds", (R_FILES / "frame.rds").read_bytes()), 20)
    assert not accepted_cuts(write("t.json", FRAME.to_json(orient="records")), 11)
    assert not accepted_cuts(write("t.jsonl.gz", gzip.compress(JSON_LINES.encode())), 7)
    assert not accepted_cuts(write("t.zip", zipped({"t.csv": CSV})), 7)
    for is_packed in False, True:
        scipy.io.savemat(tmp_path / "t.mat", {"X": X}, do_compression=is_packed)
        assert not accepted_cuts(tmp_path / "t.mat", 19)


# Loom


@pytest.mark.parametrize("is_large", [False, True])
def test_loom(tmp_path, tune, is_large):
    if is_large:
        tune(hdf5_bytes=0)
    cells = [f"cell{i}" for i in range(12)]
    with h5py.File(path := tmp_path / "t.loom", "w") as file:
        file.create_dataset("matrix", data=X.T, chunks=(2, 5), compression="gzip")
        file["layers/spliced"] = 2 * X.T
        file["row_attrs/Gene"] = np.array([b"Actb", b"TNF&#945;", b"Gapdh"])
        file["col_attrs/CellID"] = cells
        file["col_attrs/Cluster"], file["col_attrs/umap"] = np.arange(12) % 2, X[:, :2]
    numbers, labels, notes = read(path)
    pd.testing.assert_frame_equal(numbers, pd.DataFrame(X, cells, ["Actb", "TNFα", "Gapdh"]))
    assert (labels, notes) == ({"Cluster": [0, 1] * 6}, [])
    model = pcakit.fit(pcakit.scan(path, layer="spliced"), normalize=10, log1p=True)
    assert_allclose(model.explained_variance, pcakit.fit(2 * X, normalize=10, log1p=True).explained_variance)
    assert_array_equal(read(path, layer="spliced")[0], 2 * X)


# Text


@pytest.mark.parametrize("corner", ["unit,geo\\TIME_PERIOD", "country"])
def test_eurostats_flags(save, corner):
    cells = ["3.4 b", "1.5 ", ": c", "7 ", "2 ", "-2.5 ep", "8 ", "4 ", "9 ", ": "] * 12
    rows = ["\t".join([f"NR,P{row}", *cells[3 * row : 3 * row + 3]]) for row in range(40)]
    numbers, _, notes = read(save([f"{corner}\t2031 \t2030 \t2029 ", *rows]))
    assert_array_equal(numbers, np.reshape([3.4, 1.5, NAN, 7, 2, -2.5, 8, 4, 9, NAN] * 12, (40, 3)))
    assert [note.code for note in notes] == ["flags"]


def test_a_flag_on_every_value(write):
    rows = "".join(f"NR,P{at}\t{a} e\t{b} p\t{c} bp\n" for at, (a, b, c) in enumerate(X))
    assert_array_equal(read(write("t.tsv", "unit,geo\\time\t2031 \t2030 \t2029 \n" + rows))[0], X)


def test_years_head_a_table_in_which_a_row_has_even_steps(write):
    numbers = read(write("t.csv", "town,2029,2030,2031\nA,1.5,9,4\nB,2,3,4\nC,7,1,5.5\nD,3,8,2\n"))[0]
    assert (list(numbers), len(numbers)) == (["2029", "2030", "2031"], 4)


def test_units_and_labels_are_no_flags(write):
    rows = "".join(f"{12 + i % 2} b,{3 + i} {'kg' if i % 2 else 'g'},{a},{b} e\n" for i, (a, b, _) in enumerate(X))
    numbers, labels, _ = read(write("t.csv", "class,mass,a,b\n" + rows))
    assert (list(numbers), labels["class"][0], labels["mass"][1]) == (["a"], "12 b", "4 kg")
    refusal(write("t.csv", CSV + "1,2 b,3\n4,5,6\n"), "'2 b' is not a finite number")
    refusal(write("t.csv", "geo\\time,2030,2031\nA,1,2 b\nB,3 kg,4\nC,5,6\n"), "'3 kg' is not a finite number")


NAMES_IN = [
    ("cp932", "身長,体重,年齢"),
    ("cp932", "データ,サイズ,コスト"),
    ("gbk", "身高,体重,年龄"),
    ("euc_kr", "키,몸무게,나이"),
    ("big5", "身高,體重,年齡"),
    ("euc_jp", "重さ,長さ,高さ"),
    ("cp1251", "рост,вес,возраст"),
    ("cp1253", "ύψος,βάρος,ηλικία"),
    ("mac_roman", "élève,façade,durée"),
]


@pytest.mark.parametrize(("encoding", "names"), NAMES_IN)
def test_names_are_never_garbled(write, encoding, names):
    path = write("t.csv", CSV.replace("a,b,c", names).encode(encoding))
    try:
        readings = [read(path)]
    except pcakit.InputError as error:
        readings = [read(path, **advice) for advice in advice_in(error)]
    assert names.split(",") in [list(numbers) for numbers, _, _ in readings]


def test_shift_jis_is_read_and_a_wrong_encoding_is_put_right():
    path, names = FAULTS / "shift_jis.csv", ["重さ", "長さ（平均）", "高さ、根元"]
    assert list(read(path)[0]) == names
    advice = advice_in(refusal(path, "not cp1252", encoding="cp1252"))[0]
    assert list(read(path, **advice)[0]) == names


@pytest.mark.parametrize("names", ["Größe,Höhe,Maß", "T °C,µg/m³,½×¼", "ação,étés,à", "Þórður,æðí,Ísa", "€,€€€,€€€€"])
def test_western_names(write, names):
    assert list(read(write("t.csv", CSV.replace("a,b,c", names).encode("cp1252")))[0]) == names.split(",")


def test_semicolons_that_were_padded_with_commas(save):
    rows = [";".join(f"{value}".replace(".", ",") for value in row) + ";;" + "," * (at % 3) for at, row in enumerate(X)]
    numbers, labels, _ = read(save(["a;b;c;;,,,", *rows * 5, *[";;;;,,,"] * 30]))
    assert_array_equal(numbers, np.tile(X, (5, 1)))
    assert not labels


def test_lists_of_exons_between_tabs(write):
    starts = ";".join(str(10_000_000 + exon) for exon in range(9))
    rows = [f"g{at}\t22\t{starts if at % 3 else 5}\t{starts}\t+\t90\t{a}\t{b}\t{c}" for at, (a, b, c) in enumerate(X)]
    header = ["# Program:featureCounts v2", "Geneid\tChr\tStart\tEnd\tStrand\tLength\ts1\ts2\ts3"]
    numbers, _, notes = read(write("t.txt", "\n".join(header + rows)), transpose=True)
    assert_array_equal(numbers, X.T)
    assert not notes


def test_a_letter_among_codes_and_stars_for_no_value(write):
    rows = "1,2.5,***\n2,1.5,4\n4,3,5\nX,7,1\n"
    numbers, labels, notes = read(write("t.csv", "REGION,a,b\n" + rows + "1,2,2\n"))
    assert_array_equal(numbers["b"], [NAN, 4, 5, 1, 2])
    assert (labels, notes) == ({"REGION": ["1", "2", "4", "X", "1"]}, [])
    refusal(write("t.csv", "depth,a,b\n" + rows), "'X' is not a finite number")


def test_clean_tables_get_no_note(write):
    spectra = pd.DataFrame(np.tile(X, 3), columns=range(900, 918, 2))
    years = FRAME.set_axis([2029, 2030, 2031], axis=1).rename(index="town {}".format)
    for text in spectra.to_csv(index=False), years.to_csv(), FRAME.assign(d=X[:, 0] > 10).to_csv(index=False):
        assert read(write("t.csv", text))[2] == []
    assert read(write("t.xlsx", workbook({"Sheet1": [list("abc"), *X], "Sheet2": []})))[2] == []
    assert len(read(write("t.xlsx", workbook({"Sheet1": [list("abc"), *X], "Sheet2": X})))[2]) == 1


def tarred():
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("t.csv"))
    return content.getvalue()


FOREIGN = {
    "web.xls": ((FAULTS / "web_table.xls").read_bytes(), r"a web page \(HTML\)"),
    "page.csv": ("\n<!DOCTYPE html>\n<html>".encode("utf-16"), "a web page"),
    "xml.xls": ('<?xml version="1.0"?>\n<Workbook xmlns="urn:x">', "Excel 2003's XML"),
    "t.xml": ('<?xml version="1.0"?>\n<rows/>', "an XML file"),
    "t.pdf": ("%PDF-1.7\n1 0 obj", "a PDF document"),
    "t.docx": (zipped({"word/document.xml": "x"}), "a Word document"),
    "book.csv": (workbook({"one": X}), "an Excel workbook. Give it the ending .xlsx"),
    "t.grb": (b"GRIB" + bytes(40), "a GRIB file"),
    "t.dat": (pickle.dumps(FRAME), "a Python pickle"),
    "t.tgz": (tarred(), "a tar archive"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_what_is_not_read_is_called_by_its_name(write, name):
    content, kind = FOREIGN[name]
    refusal(write(name, content), kind)


# Statistics packages


@pytest.mark.parametrize(
    ("name", "display", "value", "shown"),
    [
        ("t.xpt", "YEAR4.", 11323, "1991-01-01"),
        ("t.xpt", "YYQC6.", 11323, "1991-01-01"),
        ("t.xpt", "DTYEAR4.", 86_401, "1960-01-02T00:00:01"),
        ("t.xpt", "MMSS5.", 90, "90"),
        ("t.sav", "MOYR8", 86_400, "1582-10-15"),
        ("t.sav", "WKDAY3", 2, "2"),
        ("t.dta", "%tm", 13, "1961-02"),
        ("t.dta", "%tq", 5, "1961-04"),
        ("t.dta", "%tdCCYY", 1, "1960-01-02"),
        ("t.dta", "%ty", 2031, "2031"),
    ],
)
def test_date_formats_make_labels(tmp_path, name, display, value, shown):
    writer = {"t.xpt": pyreadstat.write_xport, "t.sav": pyreadstat.write_sav, "t.dta": pyreadstat.write_dta}[name]
    writer(FRAME.assign(d=[value] * 11 + [NAN]), tmp_path / name, variable_format={"d": display})
    numbers, labels, _ = read(tmp_path / name)
    assert list(numbers) == ["a", "b", "c"]
    assert labels["d"][-2:] == [shown, None]
    assert not pcakit.scan(tmp_path / name).numbers_as_text


def test_a_format_of_ones_own_is_no_date(tmp_path):
    pyreadstat.write_xport(FRAME, tmp_path / "t.xpt", variable_format={"a": "YEARS4.", "b": "DOLLAR8.2"})
    assert list(read(tmp_path / "t.xpt")[0]) == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["t.sav", "t.dta"])
def test_codes_for_no_answer_are_gaps_in_their_own_columns(tmp_path, name):
    answers = pd.DataFrame({"trust": [1, 8, 3, 9], "age": [8, 9, 30, 41], "teeth": [0, 1, 2, 9], "sex": [1, 2, 9, 1]})
    labels = {
        "trust": {1: "None", 8: "Don’t know", 9: "9. Refused"},
        "teeth": {1: "Missing teeth", 9: "Neither, or don't know"},
        "sex": {1: "f", 2: "m", 9: "Refused"},
    }
    writer = pyreadstat.write_sav if name == "t.sav" else pyreadstat.write_dta
    writer(answers.astype("int32"), tmp_path / name, variable_value_labels=labels)
    numbers, labels, notes = read(tmp_path / name)
    assert_array_equal(numbers.T, [[1, NAN, 3, NAN], answers["age"], answers["teeth"]])
    assert labels == {"sex": ["f", "m", "Refused", "f"]}
    (found,) = (note for note in notes if note.code == "no-answer")
    assert found.level == "decision"
    assert "'trust'" in found
    assert "'sex'" not in found
