"""SAS, SPSS, Stata and ARFF files: where their rows start and end, and what else a line may hold."""

import struct

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcakit
from pcakit._base.message import advice_in
from tests.helpers import FAULTS, command

X = np.random.default_rng(0).normal(size=(20, 3)).round(2)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.fixture(autouse=True)
def _without_a_trial(monkeypatch):
    """No file here crashes its reader, and another process for each would take minutes."""
    monkeypatch.setattr("pcakit._formats.tables.packages.try_apart", lambda *given: None)


def numbers_in(path):
    table = pcakit.scan(path)
    return next(table.parts(table.numeric())).to_array()


def accepted_cuts(path, lengths):
    content, accepted = path.read_bytes(), []
    for length in lengths:
        path.write_bytes(content[:length])
        try:
            pcakit.scan(path)
            accepted.append(length)
        except pcakit.InputError as error:
            if "cut short" not in str(error):
                raise
    return accepted


def sas_9_0(path, rows, padding):
    """The 30 × 4 table with other numbers. Its nine pointers get two more, since real files end with an empty one."""
    content = bytearray((FAULTS / "release_9_0.sas7bdat").read_bytes())
    struct.pack_into("<HH", content, 1024 + 18, 30 + 11, 11)
    body = bytes(2 * 12) + padding + rows.astype("<f8").tobytes() + bytes(4)
    start = 1024 + 24 + 9 * 12
    content[start : start + len(body)] = body
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("padding", [b"", bytes(4), b"    ", b"\x10\x0d\0\0", b"\0\0\x0c\x40"])
@pytest.mark.parametrize("kind", ["decimals", "whole", "zeros at both ends", "gaps"])
def test_sas_9_0_with_any_padding_or_none(tmp_path, padding, kind):
    rows = np.random.default_rng(0).normal(50, 9, (30, 4))
    if kind != "decimals":
        rows = rows.round()
    if kind == "zeros at both ends":
        rows[0, 0] = rows[-1, -1] = 0
    if kind == "gaps":
        rows[::2] = np.frombuffer(bytes.fromhex("0000000000feffff"), "<f8")  # SAS's .
    path = sas_9_0(tmp_path / "t.sas7bdat", rows, padding)
    before = path.read_bytes()
    assert_array_equal(numbers_in(path), rows)
    assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["release_9_0.sas7bdat", "release_9_0_whole.sas7bdat"])
def test_sas_9_0_as_pandas_reads_it_and_cut_short(tmp_path, name):
    assert_array_equal(numbers_in(FAULTS / name), pd.read_sas(FAULTS / name))
    (path := tmp_path / name).write_bytes((FAULTS / name).read_bytes())
    assert not accepted_cuts(path, range(1, path.stat().st_size, 256))


@pytest.mark.parametrize("version", [5, 8])
def test_every_noticeable_cut_of_a_transport_file(tmp_path, version):
    pyreadstat.write_xport(FRAME, path := tmp_path / "t.xpt", file_format_version=version)
    size = path.stat().st_size
    # Version 5 does not count its rows, of which ten fill three records.
    expected = [size - 480, size - 240] if version == 5 else []
    assert accepted_cuts(path, sorted({*range(80, size, 40), *range(size - 90, size)})) == expected


@pytest.mark.parametrize("version", [5, 8])
@pytest.mark.parametrize("text", ["x", "x" * 76, "x" * 150])
def test_a_whole_transport_file_whose_rows_end_in_blanks(tmp_path, version, text):
    for n_rows in range(2, 12):
        table = FRAME[:n_rows].assign(note=[text] + [""] * (n_rows - 1))
        labels = ["a long label " * 5, "b", "c", "note"]
        pyreadstat.write_xport(table, path := tmp_path / "t.xpt", column_labels=labels, file_format_version=version)
        assert_allclose(numbers_in(path), X[:n_rows], rtol=1e-15)


@pytest.mark.parametrize("version", [5, 8])
def test_a_transport_file_of_two_data_sets(tmp_path, version):
    parts = []
    for name, table in ("FIRST", FRAME[:7]), ("SECOND", 100 * FRAME):
        pyreadstat.write_xport(table, path := tmp_path / "t.xpt", table_name=name, file_format_version=version)
        parts.append(path.read_bytes())
    path.write_bytes(parts[0] + parts[1][240:])
    assert_allclose(numbers_in(path), X[:7], rtol=1e-15)
    assert "Read the data set 'FIRST', and not 'SECOND'." in str(pcakit.scan(path).notes)


@pytest.mark.parametrize("version", [8, 12, 15])
def test_a_stata_file_that_is_cut_in_its_value_labels(tmp_path, version):
    table, labels = FRAME.assign(sex=np.int32([1, 2] * 10)), {"sex": {1: "f", 2: "m"}}
    pyreadstat.write_dta(table, path := tmp_path / "t.dta", version=version, variable_value_labels=labels)
    assert_array_equal(numbers_in(path), X)
    size = path.stat().st_size
    # Before Stata 13, a file that ends with its rows is whole. The labels take 68 bytes.
    assert accepted_cuts(path, range(size - 100, size)) == ([] if version == 15 else [size - 68])


@pytest.mark.parametrize("is_compressed", [False, True])
def test_an_spss_file_that_does_not_count_its_rows(tmp_path, is_compressed):
    table = FRAME.assign(sex=[1.0, 2.0] * 10, note="more than eight letters")
    described = {"variable_value_labels": {"sex": {1: "f", 2: "m"}}, "missing_ranges": {"a": [{"lo": 90, "hi": 99}]}}
    path = tmp_path / "t.sav"
    pyreadstat.write_sav(table, path, column_labels={"b": "B"}, note="n", row_compress=is_compressed, **described)
    content = path.read_bytes()
    path.write_bytes(content[:80] + struct.pack("<i", -1) + content[84:])
    assert_array_equal(numbers_in(path), X)
    assert len(accepted_cuts(path, range(len(content) - 60, len(content)))) == 1  # which is between two rows


@pytest.mark.parametrize("name", ["t.sav", "t.zsav", "t.por"])
def test_an_spss_file_that_is_cut_in_its_rows(tmp_path, name):
    path = tmp_path / name
    if name == "t.por":
        pyreadstat.write_por(FRAME, path)
    else:
        pyreadstat.write_sav(FRAME, path, compress=name == "t.zsav")
    end = len(path.read_bytes().rstrip(b"Z\r\n"))
    assert not accepted_cuts(path, range(end - 100, end))


HEAD = "@relation r\n@attribute a numeric\n@attribute b numeric\n@attribute c {x,y}\n@data\n"
ROWS, WEIGHTS = np.array([[1, 2], [4, 0], [0, 0], [7, 5]]), [2, 1, 3, 0.5]
WEIGHTED = {
    "dense": "1,2,x, {2}\n4,0,y\n0,0,x,{3}\n7,5,'y' { 5e-1 } % light\n",
    "sparse": "{0 1,1 2}, {2}\n{0 4,2 y}\n{},{3}\n{0 7,1 5,2 y} {.5}\n",
    "blanks": "1 2 x {2}\n4\t0\ty\n0 0 x {3}\n7 5 y {0.5}",
}


@pytest.mark.parametrize("kind", WEIGHTED)
def test_arff_instance_weights(tmp_path, kind):
    (path := tmp_path / "t.arff").write_text(HEAD + WEIGHTED[kind])
    plain = pcakit.fit(path)
    assert plain.feature_names == ("a", "b")
    assert_allclose(plain.mean, ROWS.mean(axis=0))
    (advice,) = (advice for note in plain.notes if note.code == "unused-weights" for advice in advice_in(note))
    weighted = pcakit.fit(path, **advice)
    assert_allclose(weighted.mean, np.average(ROWS, axis=0, weights=WEIGHTS))
    assert_allclose(weighted.explained_variance, np.linalg.eigvalsh(np.cov(ROWS.T, aweights=WEIGHTS))[::-1])
    assert command("fit", path, "--weights", "weight", "--scores", tmp_path / "s.csv").exit_code == 0
    assert pcakit.fit(pcakit.scan(path, n_rows=3)).feature_names == ("a", "b")
    path.write_text(HEAD + "1,2,x\n")
    assert len(weighted.transform(path)) == 1


def test_arff_weights_beside_an_attribute_of_that_name_and_on_attributes(tmp_path):
    head = HEAD.replace("a numeric", "weight numeric {2}").replace("{x,y}", "{x,y} {0.5}")
    (path := tmp_path / "t.arff").write_text(head + WEIGHTED["dense"])
    model = pcakit.fit(path, weights="weight_2")
    assert model.feature_names == ("weight", "b")
    assert "weights to the attributes 'weight', 'c', which were not used" in " ".join(model.notes)


def test_arff_trailing_comments(tmp_path):
    (path := tmp_path / "t.arff").write_text(
        "@relation r % it's small\n@attribute 'a %' numeric% in %\n@attribute b real % {3}\n"
        "@attribute c {10%,'5 % {2}'} % doses\n@attribute d string %\n@data % rows\n"
        "1,2,10%,'it\\'s 5%' % one, {9}\n  % none\n4,0,'5 % {2}',z%two\n{0 7,1 4,3 z} % don't\n"
    )
    model = pcakit.fit(path)
    assert (model.feature_names, model.mean.tolist()) == (("a %", "b"), [4, 2])
    model.transform(path, out=tmp_path / "s.csv")
    labels = pd.read_csv(tmp_path / "s.csv").filter(regex="^[a-z]+$").drop(columns="row", errors="ignore")
    assert labels.to_dict("list") == {"c": ["10%", "5 % {2}", "10%"], "d": ["it's 5%", "z", "z"]}


@pytest.mark.parametrize("last", ["3,1", "3,1,", "3,1,x,{", "3,1,x,{2", "3,1,x,{two}\n", "{0 3,1", "{2}\n"])
def test_an_arff_row_that_is_cut_or_wrong(tmp_path, last):
    (path := tmp_path / "t.arff").write_text(HEAD + "1,2,x\n4,0,y\n" + last)
    with pytest.raises(pcakit.InputError, match="cut short or damaged"):
        pcakit.scan(path)
