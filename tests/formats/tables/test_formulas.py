"""A spreadsheet's formula is read if it has a result, and is never taken for 0 or for a gap if it has none."""

import re
import struct
import zipfile
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import pcakit
from pcakit._base.message import advice_in
from pcakit._formats.tables.formulas import uncalculated
from tests.helpers import command

ROWS = np.array([[1, 1], [4, 2], [2, 7], [8, 3], [5, 5]])
WHOLE = np.c_[ROWS, ROWS[:, 0] - ROWS[:, 1]]


def book(path, results=(0,) * 5, more=lambda sheet: None, mode="auto"):
    """Column c is a − b. XlsxWriter stores 0 where it is given no result."""
    with xlsxwriter.Workbook(path) as workbook:
        workbook.set_calc_mode(mode)
        workbook.add_worksheet("cover").write("A1", "=TODAY()")
        sheet = workbook.add_worksheet("data")
        sheet.write_row("A1", ["a", "b", "c"])
        for line, (row, result) in enumerate(zip(ROWS.tolist(), results, strict=True), 2):
            sheet.write_row(f"A{line}", row)
            sheet.write_formula(f"C{line}", f"=A{line}-B{line}", None, result)
        more(sheet)
    return path


def rewritten(path, pattern, replacement):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name).decode() for name in archive.namelist()}
    assert any(re.search(pattern, text) for text in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(name, re.sub(pattern, replacement, text))
    return path


def as_saved_by_a_spreadsheet(path):
    return rewritten(path, ' fullCalcOnLoad="1"', "")


def refusal(data, cell):
    with pytest.raises(pcakit.InputError, match=f"the formula in cell {cell} was never calculated") as caught:
        pcakit.fit(data, missing="mean")
    return caught.value


NO_RESULTS = {
    "0": book,
    "0, by hand only": lambda path: book(path, mode="manual"),
    "empty, as from openpyxl": lambda path: rewritten(book(path), "</f><v>0</v>", "</f><v></v>"),
    "absent, with no request": lambda path: as_saved_by_a_spreadsheet(rewritten(book(path), "</f><v>0</v>", "</f>")),
    "no addresses": lambda path: rewritten(book(path), r' r="[A-Z]?\d+"', ""),
}


@pytest.mark.parametrize("kind", NO_RESULTS)
def test_a_formula_with_no_result_stops_the_fit(tmp_path, kind):
    error = refusal(path := NO_RESULTS[kind](tmp_path / "t.xlsx"), "C2")
    assert "sheet 'data'" in str(error)
    assert "Recalculate Hard" in str(error)
    assert advice_in(error) == [{"exclude": ["c"]}]
    result = command("fit", path, "--exclude", "c", "--scores", tmp_path / "s.csv")
    assert "Never calculated" in result.stderr
    assert pd.read_csv(tmp_path / "s.csv")["c"].isna().all()


def test_formulas_outside_what_is_read_do_no_harm(tmp_path):
    path = book(tmp_path / "t.xlsx")
    for data in pcakit.scan(path, cell_range="A:B"), pcakit.scan(path, take=["a", "b"]):
        assert_allclose(pcakit.fit(data).mean, ROWS.mean(axis=0))
    model = pcakit.fit(path, columns=["a", "b"])
    assert len(model.transform(path)) == 5
    refusal(pcakit.scan(path, cell_range="B3:C6"), "C3")
    with pytest.raises(pcakit.InputError, match="cell C2"):
        pcakit.scan(path, transpose=True)
    with pytest.raises(pcakit.InputError, match="cell C2"):
        pcakit.fit(path, weights="c")
    with pytest.raises(pcakit.InputError, match="cell C2"):
        pcakit.fit(book(tmp_path / "whole.xlsx", WHOLE[:, 2].tolist())).transform(path)


def test_results_are_read_even_if_they_are_zero(tmp_path):
    supplied = book(tmp_path / "supplied.xlsm", WHOLE[:, 2].tolist())
    assert_allclose(pcakit.fit(supplied).mean, WHOLE.mean(axis=0))
    calculated = as_saved_by_a_spreadsheet(book(tmp_path / "calculated.xlsx"))
    assert pcakit.fit(calculated).mean[2] == 0
    empty_text = rewritten(calculated, r'r="C2">(<f>A2-B2</f>)<v>0', r'r="C2" t="str">\1<v>')
    assert pcakit.fit(empty_text, missing="drop").n_samples == 4


def test_a_zero_among_results_that_were_supplied_along_a_row(tmp_path):
    def more(sheet):
        for letter, result in zip("ABC", (3, 0, 1), strict=True):
            sheet.write_formula(f"{letter}7", f"={letter}6-{letter}4", None, result)

    assert pcakit.fit(book(tmp_path / "t.xlsx", WHOLE[:, 2].tolist(), more)).n_samples == 6


def test_results_for_some_formulas_do_not_vouch_for_others(tmp_path):
    def column(sheet):
        sheet.write_column("D1", ["d", *(f"=B{line}-C{line}" for line in range(2, 7))])

    def total(sheet):
        sheet.write_row("A7", [20, 18])
        sheet.write_formula("C7", "=SUM(C2:C6)", None, 2)

    def array(sheet):
        sheet.write("D1", "d")
        sheet.write_array_formula("D2:D6", "{=2*A2:A6}", None, 2)

    refusal(book(tmp_path / "t.xlsx", WHOLE[:, 2].tolist(), column), "D2")
    refusal(book(tmp_path / "t.xlsx", more=total), "C2")
    refusal(book(tmp_path / "t.xlsx", WHOLE[:, 2].tolist(), array), "D3")


@pytest.mark.parametrize("name", ["Total", "f"])
def test_a_last_row_of_formulas(tmp_path, name):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row("B1", ["Made on", "=TODAY()"])
        sheet.write_row("B3", ["name", "a", "b"])
        for line, row in enumerate(ROWS.tolist(), 4):
            sheet.write_row(f"B{line}", [f"r{line}", *row])
        sheet.write_row("B9", [name, "=SUM(C4:C8)", "=SUM(D4:D8)"])
    (advice,) = [{}] if name == "Total" else advice_in(refusal(path, "C9"))
    with pytest.warns(pcakit.DataWarning, match="Skipped 1 row") if name == "Total" else nullcontext():
        assert_allclose(pcakit.fit(pcakit.scan(path, **advice)).mean, ROWS.mean(axis=0))


def test_a_formula_in_the_header_or_in_a_matrix(tmp_path):
    refusal(book(tmp_path / "t.xlsx", WHOLE[:, 2].tolist(), lambda sheet: sheet.write("B1", '="b"')), "B1")
    with xlsxwriter.Workbook(path := tmp_path / "r.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for line, row in enumerate([["", "a", "b"], ["a", 1, "=B3"], ["b", "=1/2", 1]]):
            sheet.write_row(line, 0, row)
    assert "cell C2 was never calculated" in command("fit", path, "--matrix", "correlation").stderr


def ods(path, generator, result):
    spaces = " ".join(
        f'xmlns:{part}="urn:oasis:names:tc:opendocument:xmlns:{part}:1.0"' for part in ("office", "table", "meta")
    )
    number = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    formula = f'<table:table-cell table:formula="of:=1-1" {result}/>'
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = "".join(f"<table:table-row>{margin}{number(a)}{number(b)}{formula}</table:table-row>" for a, b in ROWS)
    above = '<table:table-row table:number-rows-repeated="3"><table:table-cell/></table:table-row>'
    body = f'<office:spreadsheet><table:table table:name="s">{above}{rows}</table:table></office:spreadsheet>'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "meta.xml", f"<office:meta {spaces}><meta:generator>{generator}</meta:generator></office:meta>"
        )
        archive.writestr("content.xml", f"<office:document-content {spaces}>{body}</office:document-content>")
    return path


def test_opendocument(tmp_path):
    zero = 'office:value-type="float" office:value="0"'
    refusal(ods(tmp_path / "t.ods", "ODFPY/1.4.1", ""), "E4")
    refusal(ods(tmp_path / "t.ods", "ODFPY/1.4.1", zero), "E4")
    assert_allclose(pcakit.fit(ods(tmp_path / "t.ods", "LibreOffice/7.4", zero)).mean, [4, 3.6, 0])


@pytest.mark.parametrize(("author", "expected"), [(b"None", ["AB3"]), (b"\4\0\0Anne", [])], ids=["xlwt", "Excel"])
def test_empty_text_in_an_xls_is_no_result_if_xlwt_wrote_it(author, expected):
    def record(kind, body):
        return struct.pack("<HH", kind, len(body)) + body

    start, end = record(0x0809, bytes(16)), record(0x000A, b"")
    head = start + record(0x005C, author.ljust(112))
    sheet = record(0x0085, struct.pack("<IHBB", len(head) + 16 + len(end), 0, 4, 0) + b"data")
    empty = record(0x0006, struct.pack("<HHH", 2, 27, 0) + bytes.fromhex("030000000000ffff"))
    number = record(0x0006, struct.pack("<HHHd", 3, 27, 0, 0))
    content = bytes(512) + head + sheet + end + start + empty + number + end
    assert list(map(str, uncalculated(content, "data", "t.xls"))) == expected
