"""Files as people save them give the clean file's answer, or a message that says why not."""

import gzip
import io
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from xopen import xopen

import pcakit
from tests.samples.text_files import CLEAN, NAMES, SAME, TOWNS, X, assert_reads_as, european, lines, without_towns


@pytest.mark.parametrize("kind", SAME)
@pytest.mark.sampled
def test_ordinary_files(save, kind):
    is_summed = kind.startswith(("total", "summary"))
    with pytest.warns(pcakit.DataWarning, match="Skipped.*totals=False") if is_summed else nullcontext():
        assert_reads_as(save(SAME[kind]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.sampled
def test_encodings_and_line_ends(save, encoding, newline):
    path = save(CLEAN, encoding, newline)
    assert list(assert_reads_as(path).transform(path).index) == TOWNS


@pytest.mark.parametrize("suffix", ["gz", "zst"])
def test_compressed(save, suffix):
    path = save([]).with_suffix(f".csv.{suffix}")
    with xopen(path, "wb", threads=0) as file:
        file.write("\n".join(CLEAN).encode())
    assert_reads_as(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(pcakit.InputError, match="cut short"):
        pcakit.fit(path)


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress("\n".join(CLEAN).encode()))))
    assert_reads_as(pcakit.scan("-"))


def test_no_header(save):
    model = assert_reads_as(save(without_towns(CLEAN[1:])), names=["V1", "V2", "V3"])
    assert any("No header" in note for note in model.notes)
    assert_reads_as(save(CLEAN[1:]), names=["V2", "V3", "V4"])
    assert_reads_as(save([row.split(";", 1)[1] for row in lines(";", european)[1:]]), names=["V1", "V2", "V3"])


@pytest.mark.parametrize("names", [["2019", "2020", "2022"], ["400", "402", "404"], ["0", "1", "2"]])
def test_numbers_as_names(save, names):
    assert_reads_as(save([",".join(["town", *names]), *CLEAN[1:]]), names=names)
    assert_reads_as(save([",".join(names), *without_towns(CLEAN[1:])]), names=names)


def test_repeated_names(save):
    assert_reads_as(save(["town,a,a,a", *CLEAN[1:]]), names=["a", "a_2", "a_3"])


def with_cell(value, row=30, column=2):
    rows = [line.split(",") for line in CLEAN]
    rows[row][column] = value
    return [",".join(cells) for cells in rows]


@pytest.mark.parametrize("gap", ["", "NA", "?", "-", " ", "n/a", "NaN", '""'])
@pytest.mark.parametrize(("row", "column"), [(1, 1), (20, 2), (22, 3), (40, 3)])
@pytest.mark.sampled
def test_gaps(save, gap, row, column):
    x = X.copy()
    x[row - 1, column - 1] = np.nan
    assert_reads_as(save(with_cell(gap, row, column)), x)


def test_a_gap_in_the_first_cell_of_a_headerless_file(save):
    x = X.copy()
    x[0, 0] = np.nan
    assert_reads_as(save(without_towns(with_cell("", 1, 1)[1:])), x, ["V1", "V2", "V3"])


@pytest.mark.parametrize("row", [1, 2, 24, 40])
@pytest.mark.parametrize("word", ["n.d.", "#DIV/0!", "12 kg", "inf"])
@pytest.mark.sampled
def test_a_stray_word_is_located_and_settled_by_either_flag(save, row, word):
    path = save(with_cell(word, row))
    with pytest.raises(pcakit.InputError) as caught:
        pcakit.fit(path)
    for part in (f"line {row + 1},", "column 'income'", f"na={word!r}", "exclude='income'"):
        assert part in str(caught.value)
    assert_reads_as(path, X[:, [0, 2]], ["Größe", "rate"], exclude="income")
    x = X.copy()
    x[row - 1, 1] = np.nan
    assert_reads_as(pcakit.scan(path, na=word), x)


def test_a_numeric_gap_code(save):
    x = X.copy()
    x[24, 1] = np.nan
    assert_reads_as(pcakit.scan(save(with_cell("-999.0", 25)), na=-999), x)


@pytest.mark.parametrize("row", [3, 22, 40])
@pytest.mark.parametrize(("change", "count"), [(lambda line: line.rsplit(",", 1)[0], 3), (lambda line: line + ",7", 5)])
def test_ragged_rows(save, row, change, count):
    with pytest.raises(pcakit.InputError, match=f"line {row + 1} has {count} cells where the table has 4"):
        pcakit.fit(save([*CLEAN[:row], change(CLEAN[row]), *CLEAN[row + 1 :]]))


def test_an_open_quote_does_not_swallow_rows(save):
    with pytest.raises(pcakit.InputError, match=r"line 31.*quote"):
        pcakit.fit(save(with_cell('"Città', 30, 0)))


def test_ambiguous_numbers(save):
    x = np.random.default_rng(0).integers(1000, 9999, (60, 2))
    path = save(["a;b", *(f"{a:,};{b:,}" for a, b in x)])
    with pytest.raises(pcakit.InputError, match=r"line 2, column 'a'.*three decimals.*decimal="):
        pcakit.fit(path)
    assert_reads_as(pcakit.scan(path, decimal="."), x, ["a", "b"])
    assert_reads_as(pcakit.scan(path, decimal=","), x / 1000, ["a", "b"])


def test_mixed_decimal_marks(save):
    rows = lines(";")
    rows[25] = rows[25].replace(".", ",")
    with pytest.raises(pcakit.InputError, match=r"line 26.*decimal="):
        pcakit.fit(save(rows))


@pytest.mark.parametrize(("sep", "mark"), [(",", "."), (";", ",")])
@pytest.mark.sampled
def test_columns_that_change_after_100_000_rows(tmp_path, sep, mark):
    x = np.random.default_rng(0).integers(0, 99, (120_000, 3)).astype(float)
    x[:110_000, 2] = np.nan
    x[110_000:] += 0.25
    rows = pd.DataFrame(x, columns=list("abc")).to_csv(index=False, sep=sep, decimal=mark, float_format="%g")
    (tmp_path / "late.csv").write_text(rows)
    assert_reads_as(tmp_path / "late.csv", x, list("abc"), memory="4MB")


def test_words_and_then_numbers_are_never_a_silent_label(tmp_path):
    rows = [f"{i % 7},{i % 5},{'n.d.' if i < 50_000 else i % 3}" for i in range(150_000)]
    (tmp_path / "late.csv").write_text("\n".join(["a,b,c", *rows]))
    with pytest.warns(pcakit.DataWarning, match="'c'.*line 2.*na='n.d.'"):
        pcakit.fit(tmp_path / "late.csv")


def test_percentages_truth_values_and_brackets(save):
    path = save(["a,b,c", "12%,TRUE,(3)", "50%,FALSE,−4", "7.5 %,true,5-"])
    assert_reads_as(path, np.array([[0.12, 1, -3], [0.5, 0, -4], [0.075, 1, -5]]), list("abc"))


def test_overrides(save):
    path = save(["1:2", "3:4", "7:1:5", *(row.replace(",", ":") for row in without_towns(CLEAN[1:]))], "cp1251")
    assert_reads_as(pcakit.scan(path, sep=":", skip_rows=2, header=True, encoding="cp1251"), names=["7", "1", "5"])
    path = save(["2019,2020,2021", *without_towns(CLEAN[1:])])
    assert_reads_as(pcakit.scan(path, header=False), np.r_[[[2019, 2020, 2021]], X], ["V1", "V2", "V3"])
    path = save([f"{row},{i or 'key'}" for i, row in enumerate(CLEAN)])
    table = pcakit.scan(path, id_column="key")
    assert assert_reads_as(table).transform(table).index.name == "key"


def test_codes_are_labels(save):
    rows = [f"{row},{i},{i % 3},{1000 + i * i}" for i, row in enumerate(CLEAN[1:])]
    path = save([CLEAN[0] + ",no,cultivar,PatientID", *rows])
    with pytest.warns(pcakit.DataWarning, match=r"'no' .*, 'cultivar' \(a class code\), 'PatientID' \(an id\)"):
        assert list(pcakit.fit(path).feature_names) == NAMES


def test_what_is_skipped_is_noted(save):
    notes = " ".join(pcakit.fit(save(["Survey", "", *SAME["units"], "", "Source: census"])).notes)
    for expected in ("'Survey'", "'m EUR -'", "'Source: census'"):
        assert expected in notes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"a,b\n", "no rows"),
        (bytes(range(256)) * 9, "binary"),
        (b"a,b\nx,y\n", "numeric"),
    ],
    ids=range(5),
)
def test_files_with_no_table(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (["1.5,2.5", "1.1,5,9", "2.2,3,7", "6.3,4,1"], "line 1 has 2 cells"),
        ([*CLEAN, "sX,oops"], "line 42 has 2 cells"),
        ([CLEAN[0], "S0,n.d.,<0.1,n.d.", *CLEAN[1:]], "line 2, column 'Größe'"),
        ([*CLEAN, *CLEAN], "line 42.*repeats the header"),
    ],
)
def test_doubtful_rows_are_not_guessed_away(save, rows, message):
    with pytest.raises(pcakit.InputError, match=message):
        pcakit.fit(save(rows))


@pytest.mark.parametrize("names", [["id", "101.07", "88.04", "95.5"], ["town", "0", "6", "24"]])
def test_uneven_numbers_as_names(save, names):
    assert_reads_as(save([",".join(names), *CLEAN[1:]]), names=names[1:])


def test_one_column_with_decimal_commas(save):
    assert_reads_as(save(["x", "1,5", "2,7", "3,75"]), np.array([[1.5], [2.7], [3.75]]), ["x"])


def test_the_model_remembers_gap_codes(save):
    rows = lines(";", lambda v: f"{v:.2f}".replace(".", ","))
    rows[25] = "x;-99,9;1,5;2,5"
    table = pcakit.scan(path := save(rows), na="-99,9")
    model = pcakit.fit(table, missing="mean")
    assert model.mean[0] == pytest.approx(np.delete(X[:, 0], 24).mean())
    assert_allclose(model.transform(path), model.transform(table))


def test_a_late_column_of_percentages(save):
    rows = [f"{i},{i % 7},{f'{i}%' if i > 200 else ''}" for i in range(300)]
    assert pcakit.fit(save(["a,b,c", *rows]), missing="mean").mean[2] == pytest.approx(2.5)


def test_several_files_are_read_alike(save):
    first, empty = save(["a\tb", "1.234,5\t2", "3\t5"], name="1.tsv"), save(["a\tb"], name="0.tsv")
    assert pcakit.fit([empty, first, save(["a\tb", "1.234\t1"], name="2.tsv")]).mean[0] == pytest.approx(2471.5 / 3)
    with pytest.raises(pcakit.InputError, match="% sign"):
        pcakit.fit([first, save(["a\tb", "10%\t1"], name="3.tsv")])


def test_row_names_keep_their_spelling(save):
    table = pcakit.scan(save(["v,a,b", "1.1,1,5", "1.10,2,3", "2,6,4"]), id_column="v")
    assert list(pcakit.fit(table).transform(table).index) == ["1.1", "1.10", "2"]


@pytest.mark.parametrize(
    ("header", "lead"), [("gene", "{}"), ("Geneid,Chr,Start,End,Strand,Length", "g{},chr1,5,90,+,85")]
)
def test_transposing_leaves_gene_ids_and_annotation_out(save, header, lead):
    rows = [f"{lead.format(7157 + i)},{row}" for i, row in enumerate(without_towns(CLEAN[1:]))]
    assert_allclose(pcakit.fit(pcakit.scan(save([f"{header},S1,S2,S3", *rows]), transpose=True)).mean, X.mean(axis=1))


def test_a_remark_beyond_the_header_does_not_shift_the_names(save):
    path = save(["a,b,c", "1.5,2,3,", "2.5,1,7,check", "3.1,4,1,"])
    assert_reads_as(path, np.array([[1.5, 2, 3], [2.5, 1, 7], [3.1, 4, 1]]), list("abc"))


def test_a_model_remembers_the_column_of_row_names(save):
    path = save(["id,a,b", "1001,1,2", "1007,2,1", "1003,4,5"])
    assert pcakit.fit(pcakit.scan(path, id_column="id")).transform(path).index.astype(int).tolist() == [
        1001,
        1007,
        1003,
    ]


@pytest.mark.parametrize("n_files", [1, 2])
def test_a_model_leaves_a_scanned_table_as_it_was(save, n_files):
    paths = [save(["v,a,b", "1,1,5", "2,-9,3", "3,6,4", "4,2,1"], name=f"{i}.csv") for i in range(n_files)]
    model, table = pcakit.fit(pcakit.scan(paths, id_column="v", na=-9), missing="mean"), pcakit.scan(paths)
    scores = model.transform(table)
    assert_allclose(scores.iloc[1], [0, 3 - 3.25] @ model.components.T)
    assert scores.index.name == "v"
    assert_allclose(pcakit.fit(table, as_is=True).mean, [2.5, 0, 3.25], atol=1e-15)


@pytest.mark.parametrize("take", ["income:rate", ["rate", "income"], "income,rate", "*e", [2, 3]])
def test_take(save, take):
    path = save(with_cell("oops", 9, 1))
    table = pcakit.scan(path, take=["income", "r*"] if take == "*e" else take)
    assert list(assert_reads_as(table, X[:, 1:], NAMES[1:]).transform(table).index) == TOWNS


def test_transform_reports_what_it_skips_and_training_did_not(save):
    model = pcakit.fit(save(CLEAN))
    for kind, skipped in [("title", "above the table"), ("units", "of units"), ("footnotes", "footnotes")]:
        with pytest.warns(pcakit.DataWarning, match=skipped):
            assert len(model.transform(save(SAME[kind], name="new.csv"))) == 40


def test_the_guard_on_a_formula_does_not_survive_a_round_trip(save, tmp_path):
    names = ["-dash", "=sum", "'-quoted", "@at", *TOWNS[4:]]
    frame = pd.DataFrame(X, names, NAMES)
    pcakit.fit(frame).transform(frame, out=tmp_path / "scores.csv")
    assert list(pcakit.fit(tmp_path / "scores.csv").transform(tmp_path / "scores.csv").index) == names


def test_an_empty_column_is_called_so(save):
    notes = pcakit.fit(save([CLEAN[0] + ",spare", *(row + "," for row in CLEAN[1:])])).notes
    assert "Empty, so not analysed: 'spare'." in notes
    assert not any("Not numeric" in note for note in notes)
    paths = [save([CLEAN[0] + ",spare", *(row + "," for row in CLEAN[1:])], name=f"{name}.csv") for name in "ab"]
    assert "Empty, so not analysed: 'spare'." in pcakit.fit(paths).notes


@pytest.mark.parametrize("end", ["", " "])
def test_word2vec(save, end):
    words = ["the", '"', ",", "2024", "#", '"quoted', "total", *(f"w{i}" for i in range(32)), "sum"]
    path = save(["40 3", *(row + end for row in lines(" ", header=False, towns=words))], name="words.vec")
    assert list(assert_reads_as(path, names=["V2", "V3", "V4"]).transform(path).index) == words


def test_a_word_whose_first_number_is_missing_stays(save):
    path = save(["a 1 2", "b 3 1", "  ", "c nan 7", "d 5 2"], name="glove.txt")
    assert pcakit.fit(path, missing="mean").mean.tolist() == [3, 3]


def test_a_long_preamble_of_prose(tmp_path):
    (tmp_path / "t.csv").write_text("\n".join([*(f"Setting number {i}: on" for i in range(200)), *CLEAN]))
    assert_reads_as(tmp_path / "t.csv")


BODY = ["g1\t1\t2\t3", "g2\t5\t1\t9", "g3\t7\t7\t2", "g4\t3\t8\t4"]
TURNED = {
    "htseq": ["gene\ta\tb\tc", *BODY, "__no_feature\t90\t80\t70", "__ambiguous\t5\t9\t7"],
    "a column of totals": ["gene\ta\tb\tc\tTotal", *map("{}\t{}".format, BODY, [6, 15, 16, 15])],
    "geo": [
        "!Series_title\tx",
        *(f"!Sample_{i}\t1\t1\t1" for i in range(4)),
        "!begin",
        "ID_REF\ta\tb\tc",
        *BODY,
        "!end",
    ],
}


@pytest.mark.parametrize("kind", TURNED)
def test_tables_of_genes(save, kind):
    has_totals = kind in ("htseq", "a column of totals")
    with pytest.warns(pcakit.DataWarning, match="Skipped.*totals=False") if has_totals else nullcontext():
        assert_allclose(pcakit.fit(pcakit.scan(save(TURNED[kind]), transpose=True)).mean, [2, 5, 16 / 3, 5])


def test_titles_above_a_header_of_years(save):
    rows = ["Data Source,Indicators,", "", "Last Updated Date,2024-03-28,", "", "Name,Code,Kind,Unit,2019,2020,2021,"]
    rows += [line.replace(",", ",c,k,u,", 1) + "," for line in with_cell("..", 5, 1)[1:]]
    assert_allclose(pcakit.fit(save(rows), missing="mean").mean[1:], X.mean(axis=0)[1:])


def test_a_backslash_outside_quotes_is_kept(save):
    path = save(lines(towns=(towns := [f'r{i}\\"x' for i in range(40)])))
    assert list(pcakit.fit(path).transform(path).index) == towns


def test_a_wavelength_matches_with_or_without_its_decimals(save):
    model = pcakit.fit(save(["id,1100.0,1102.0,1104.5", *CLEAN[1:]]))
    assert_allclose(model.transform(save(["id,1100,1102,1104.5", *CLEAN[1:]])), model.transform(X))
