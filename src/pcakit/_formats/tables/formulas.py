"""Formulas that were never calculated. A script that writes one stores no result with it, or 0."""

import io
import posixpath
import re
import struct
import zipfile
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple
from xml.etree.ElementTree import Element, fromstring, iterparse

from pcakit._base import check_fits_in_memory
from pcakit._formats.tables.workbook import CELL_BYTES, column_number

_ADDRESS = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_NUMBER = re.compile(r"(?:(?<![\w)\]])-)?\d[\d.]*(?:[eE][-+]?\d+)?")

#: In an .xlsx: the member that lists the sheets, the tag of a formula, and the end of one that no value follows.
_XLSX_BOOK = "xl/workbook.xml"
_XLSX_FORMULA = re.compile(rb"[<:]f[\s>/]")
_XLSX_NO_RESULT = re.compile(rb"(?:</(?:\w+:)?f>|[<:]f\b[^<>]*/>)(?!\s*<(?:\w+:)?v>[^<])")

#: In an .ods: two namespaces, and the mark of a program that calculates what it saves.
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_ODS_FROM_SPREADSHEET = re.compile(rb"generator>[^<]*(Office|Gnumeric|Calligra)")

#: In an .xls: the types of record.
_XLS_START = 0x0809
_XLS_AUTHOR = 0x005C
_XLS_SHEET = 0x0085
_XLS_FORMULA = 0x0006
_XLS_END = 0x000A
#: The result that stands for empty text, and the size of the header of the container that holds the records.
_XLS_EMPTY_TEXT = bytes.fromhex("030000000000ffff")
_XLS_HEADER_BYTES = 512


class Cell(NamedTuple):
    row: int  # from 1, as is the column
    column: int

    @classmethod
    def from_address(cls, address: str) -> "Cell":
        match = _ADDRESS.fullmatch(address)
        if not match:
            raise ValueError(f"{address!r} is no cell")
        letters, digits = match.groups()
        return cls(int(digits), column_number(letters))

    def __str__(self) -> str:
        letters = ""
        rest = self.column
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters}{self.row}"


class _Formula(NamedTuple):
    cell: Cell
    text: str
    result: str | None

    @property
    def column_key(self) -> tuple[int, str]:
        """What this formula shares with its copies in the same column."""
        return self.cell.column, _NUMBER.sub("", self.text)

    @property
    def row_key(self) -> tuple[int, str]:
        """What this formula shares with its copies in the same row."""
        return self.cell.row, _NUMBER.sub("", _ADDRESS.sub("", self.text))

    @property
    def is_zero(self) -> bool:
        return self.result in ("0", "0.0")


def _without_results(formulas: list[_Formula], *, is_from_script: bool) -> list[Cell]:
    """The cells of the formulas that have no result. A script's 0 is one only if copies of that formula have others."""
    cells = [formula.cell for formula in formulas if formula.result is None]
    if not is_from_script:
        return cells
    calculated = [formula for formula in formulas if formula.result is not None and not formula.is_zero]
    calculated_in_columns = {formula.column_key for formula in calculated}
    calculated_in_rows = {formula.row_key for formula in calculated}
    copies_in_column = Counter(formula.column_key for formula in formulas)
    for formula in formulas:
        if formula.is_zero and formula.column_key not in calculated_in_columns:
            is_filled_across = copies_in_column[formula.column_key] == 1 and formula.row_key in calculated_in_rows
            if not is_filled_across:
                cells.append(formula.cell)
    return cells


def _rectangle(first: Cell, last: Cell, name: str) -> list[Cell]:
    """The cells from the top left corner `first` to the bottom right corner `last`, row by row."""
    rows = range(first.row, last.row + 1)
    columns = range(first.column, last.column + 1)
    check_fits_in_memory(CELL_BYTES * len(rows) * len(columns), f"Loading {name!r}")
    return [Cell(row, column) for row, column in product(rows, columns)]


def _xlsx_cells(sheet: bytes) -> Iterator[tuple[Cell, Element]]:
    """Yields each cell of a sheet with its element. A row or a cell that has no address follows the one before."""
    row = 0
    for _, element in iterparse(io.BytesIO(sheet)):
        if element.tag.endswith("}row"):
            row = int(element.get("r", row + 1))
            cell = Cell(row, 0)
            for child in element.iterfind("{*}c"):
                address = child.get("r")
                cell = Cell(row, cell.column + 1) if address is None else Cell.from_address(address)
                yield cell, child
            element.clear()


def _xlsx_result(cell: Element, children: dict[str, Element]) -> str | None:
    """The result that is stored in a cell, whose `children` are keyed by their tags. Empty text is a result too."""
    value = children.get("v")
    if value is not None and value.text is not None:
        return value.text
    is_inline_text = "is" in children
    is_empty_text = value is not None and cell.get("t") == "str"
    return "" if is_inline_text or is_empty_text else None


def _xlsx_formulas(sheet: bytes, name: str) -> Iterator[_Formula]:
    """Yields a sheet's formulas. An array formula is stored in its first cell, and fills the others."""
    in_arrays: dict[Cell, str] = {}  # the cells still to come, each with a stand-in for its formula's text
    for cell, element in _xlsx_cells(sheet):
        children = {child.tag.rpartition("}")[2]: child for child in element}
        if "f" in children:
            formula = children["f"]
            yield _Formula(cell, formula.text or "", _xlsx_result(element, children))
            span = formula.get("ref", "")
            if formula.get("t") == "array" and ":" in span:
                last = Cell.from_address(span.partition(":")[2])
                in_arrays |= dict.fromkeys(_rectangle(cell, last, name)[1:], f"in the array at {cell}")
        elif cell in in_arrays:
            yield _Formula(cell, in_arrays.pop(cell), _xlsx_result(element, children))
    for cell, text in in_arrays.items():
        yield _Formula(cell, text, result=None)


def _xlsx_member(archive: zipfile.ZipFile, book: Element, sheet: str) -> str | None:
    """The name of the archive's member that holds this sheet, if the workbook has a link to one."""
    links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    entries = (entry.attrib for entry in book.iterfind("{*}sheets/*") if entry.get("name") == sheet)
    attributes = next(entries, {})
    link_id = next((value for key, value in attributes.items() if key.endswith("}id")), None)
    for link in links:
        if link.get("Id") == link_id:
            target = posixpath.join("xl", link.get("Target", ""))
            return posixpath.normpath(target).lstrip("/")
    return None


def _in_xlsx(archive: zipfile.ZipFile, sheet: str, name: str) -> list[Cell]:
    book = fromstring(archive.read(_XLSX_BOOK))
    member = _xlsx_member(archive, book, sheet)
    if member is None or member not in archive.namelist():
        return []
    content = archive.read(member)
    if not _XLSX_FORMULA.search(content):
        return []

    # A script asks the spreadsheet to calculate. Excel drops that request, and saves the order of its calculation.
    asks_to_calculate = any(
        settings.get("fullCalcOnLoad") in ("1", "true") or settings.get("calcOnSave") in ("0", "false")
        for settings in book.iterfind("{*}calcPr")
    )
    is_from_script = asks_to_calculate and "xl/calcChain.xml" not in archive.namelist()
    if not is_from_script and not _XLSX_NO_RESULT.search(content):
        return []
    return _without_results(list(_xlsx_formulas(content, name)), is_from_script=is_from_script)


def _ods_result(cell: Element) -> str | None:
    for attribute in "value", "string-value", "boolean-value", "date-value", "time-value":
        if result := cell.get(_ODS_OFFICE + attribute):
            return result
    return "".join(cell.itertext()) if len(cell) else None


def _ods_formulas(content: bytes, sheet: str, name: str) -> Iterator[_Formula]:
    """Yields one sheet's formulas. An element may stand for a run of like rows, or of like cells."""
    row = 1
    current_sheet = None
    for event, element in iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == _ODS_TABLE + "table":
            row = 1
            current_sheet = element.get(_ODS_TABLE + "name")
        elif event == "end" and element.tag == _ODS_TABLE + "table-row":
            n_rows = int(element.get(_ODS_TABLE + "number-rows-repeated", 1))
            column = 1
            for child in element:
                n_columns = int(child.get(_ODS_TABLE + "number-columns-repeated", 1))
                text = child.get(_ODS_TABLE + "formula") if current_sheet == sheet else None
                if text:
                    last = Cell(row + n_rows - 1, column + n_columns - 1)
                    for cell in _rectangle(Cell(row, column), last, name):
                        yield _Formula(cell, text, _ods_result(child))
                column += n_columns
            row += n_rows
            element.clear()


def _in_ods(archive: zipfile.ZipFile, sheet: str, name: str) -> list[Cell]:
    content = archive.read("content.xml")
    metadata = archive.read("meta.xml") if "meta.xml" in archive.namelist() else b""
    if b":formula=" not in content or _ODS_FROM_SPREADSHEET.search(metadata):
        return []
    return _without_results(list(_ods_formulas(content, sheet, name)), is_from_script=True)


def _xls_records(stream: memoryview, offset: int) -> Iterator[tuple[int, bytes]]:
    """Yields the type and the body of each record, from `offset` to the end of the part that starts there."""
    while offset + 4 <= len(stream):
        record_type, length = struct.unpack_from("<HH", stream, offset)
        if record_type == _XLS_END:
            return
        offset += 4
        yield record_type, bytes(stream[offset : offset + length])
        offset += length


def _xls_sheet_name(record: bytes) -> str:
    encoding = "utf-16-le" if record[7:8] == b"\1" else "latin-1"
    return record[8:].decode(encoding, errors="replace")


def _xls_empty_results(stream: memoryview, offset: int) -> Iterator[Cell]:
    """Yields the cells whose formulas give empty text, in the sheet that starts at `offset`."""
    for record_type, body in _xls_records(stream, offset):
        if record_type == _XLS_FORMULA and body[6:14] == _XLS_EMPTY_TEXT:
            row, column = struct.unpack_from("<HH", body)
            yield Cell(row + 1, column + 1)


def _in_xls(content: bytes, sheet: str) -> list[Cell]:
    """Finds formulas only as xlwt writes them: in one piece after the container's header, with empty results."""
    stream = memoryview(content)[_XLS_HEADER_BYTES:]
    if stream[:2] != struct.pack("<H", _XLS_START):
        return []
    is_from_xlwt = False
    for record_type, body in _xls_records(stream, 0):
        if record_type == _XLS_AUTHOR:
            is_from_xlwt = body[1:2] != b"\0"  # it leaves out the length that should come before the name
        elif record_type == _XLS_SHEET and is_from_xlwt and _xls_sheet_name(body) == sheet:
            sheet_start = int.from_bytes(body[:4], "little")
            return list(_xls_empty_results(stream, sheet_start))
    return []


def uncalculated(content: bytes, sheet: str, name: str) -> list[Cell]:
    """The cells of one sheet of a workbook whose formulas were never calculated, row by row."""
    if not content.startswith(b"PK"):
        return sorted(_in_xls(content, sheet))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if _XLSX_BOOK in archive.namelist():
            return sorted(_in_xlsx(archive, sheet, name))
        if "content.xml" in archive.namelist():
            return sorted(_in_ods(archive, sheet, name))
    return []
