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

_FORMULA = re.compile(rb"[<:]f[\s>/]")
_NO_RESULT = re.compile(rb"(?:</(?:\w+:)?f>|[<:]f\b[^<>]*/>)(?!\s*<(?:\w+:)?v>[^<])")
_ADDRESS = re.compile(r"\$?([A-Z]{1,3})\$?(\d+)")
_NUMBER = re.compile(r"(?:(?<![\w)\]])-)?\d[\d.]*(?:[eE][-+]?\d+)?")
_OF_TABLE, _OF_OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{part}:1.0}}" for part in ("table", "office"))
#: In an .xls: the types of record, and the result that stands for empty text.
_START, _AUTHOR, _SHEET, _XLS_FORMULA, _END = 0x0809, 0x005C, 0x0085, 0x0006, 0x000A
_EMPTY_TEXT = bytes.fromhex("030000000000ffff")


class Cell(NamedTuple):
    row: int  # from 1, as is the column
    column: int

    @classmethod
    def at(cls, address: str) -> "Cell":
        if not (found := _ADDRESS.fullmatch(address)):
            raise ValueError(f"{address!r} is no cell")
        return cls(int(found[2]), column_number(found[1]))

    def __str__(self) -> str:
        letters, rest = "", self.column
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return f"{letters}{self.row}"


class _Formula(NamedTuple):
    cell: Cell
    text: str
    result: str | None

    @property
    def down(self) -> tuple[int, str]:
        """What it shares with its copies in the same column."""
        return self.cell.column, _NUMBER.sub("", self.text)

    @property
    def across(self) -> tuple[int, str]:
        """What it shares with its copies in the same row."""
        return self.cell.row, _NUMBER.sub("", _ADDRESS.sub("", self.text))


def _is_zero(result: str | None) -> bool:
    return result in ("0", "0.0")


def _without_results(formulas: list[_Formula], is_from_script: bool) -> list[Cell]:
    """A script's 0 is a result only if the script gave other results to copies of that formula."""
    found = [formula.cell for formula in formulas if formula.result is None]
    if not is_from_script:
        return found
    supplied = [formula for formula in formulas if formula.result is not None and not _is_zero(formula.result)]
    down, across = {formula.down for formula in supplied}, {formula.across for formula in supplied}
    copies_down = Counter(formula.down for formula in formulas)
    for formula in formulas:
        if _is_zero(formula.result) and formula.down not in down:
            is_filled_across = copies_down[formula.down] == 1 and formula.across in across
            if not is_filled_across:
                found.append(formula.cell)
    return found


def _block(first: Cell, last: Cell, name: str) -> list[Cell]:
    rows, columns = range(first.row, last.row + 1), range(first.column, last.column + 1)
    check_fits_in_memory(CELL_BYTES * len(rows) * len(columns), f"Loading {name!r}")
    return [Cell(row, column) for row, column in product(rows, columns)]


def _related(archive: zipfile.ZipFile, part: str) -> list[tuple[Element, str]]:
    """The relationships of a part of an .xlsx, each with the member that it points to."""
    folder, file = posixpath.split(part)
    links = fromstring(archive.read(posixpath.join(folder, "_rels", f"{file}.rels")))
    return [(link, posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")) for link in links]


def _xlsx_cells(sheet: bytes) -> Iterator[tuple[Cell, Element]]:
    """A row or a cell that has no address follows the one before."""
    row = 0
    for _, element in iterparse(io.BytesIO(sheet)):
        if element.tag.endswith("}row"):
            row = int(element.get("r", row + 1))
            cell = Cell(row, 0)
            for child in element.iterfind("{*}c"):
                cell = Cell.at(child.attrib["r"]) if "r" in child.attrib else Cell(row, cell.column + 1)
                yield cell, child
            element.clear()


def _xlsx_formulas(sheet: bytes, name: str) -> Iterator[_Formula]:
    """An array formula is stored in its first cell, and fills the others."""
    filled: dict[Cell, str] = {}
    for cell, element in _xlsx_cells(sheet):
        children = {child.tag.rpartition("}")[2]: child for child in element}
        if "f" not in children and cell not in filled:
            continue
        result = children["v"].text if "v" in children else None
        if result is None and ("is" in children or ("v" in children and element.get("t") == "str")):
            result = ""
        if "f" not in children:
            yield _Formula(cell, filled.pop(cell), result)
            continue
        formula = children["f"]
        yield _Formula(cell, formula.text or "", result)
        if formula.get("t") == "array" and ":" in formula.get("ref", ""):
            last = Cell.at(formula.attrib["ref"].partition(":")[2])
            filled |= dict.fromkeys(_block(cell, last, name)[1:], f"in the array at {cell}")
    yield from (_Formula(cell, text, None) for cell, text in filled.items())


def _in_xlsx(archive: zipfile.ZipFile, sheet: str, name: str) -> list[Cell]:
    book, related = fromstring(archive.read("xl/workbook.xml")), _related(archive, "xl/workbook.xml")
    entry = next((entry for entry in book.iterfind("{*}sheets/*") if entry.get("name") == sheet), Element("none"))
    link_id = next((value for key, value in entry.attrib.items() if key.endswith("}id")), None)
    member = next((member for link, member in related if link.get("Id") == link_id), None)
    if member not in archive.namelist() or not _FORMULA.search(content := archive.read(str(member))):
        return []
    # A script asks the spreadsheet to calculate. Excel drops that request, and saves the order of its calculation.
    asks = any(
        settings.get("fullCalcOnLoad") in ("1", "true") or settings.get("calcOnSave") in ("0", "false")
        for settings in book.iterfind("{*}calcPr")
    )
    is_from_script = asks and "xl/calcChain.xml" not in archive.namelist()
    if not is_from_script and not _NO_RESULT.search(content):
        return []
    return _without_results(list(_xlsx_formulas(content, name)), is_from_script)


def _ods_result(cell: Element) -> str | None:
    for kind in "value", "string-value", "boolean-value", "date-value", "time-value":
        if result := cell.get(_OF_OFFICE + kind):
            return result
    return "".join(cell.itertext()) if len(cell) else None


def _ods_formulas(content: bytes, sheet: str, name: str) -> Iterator[_Formula]:
    row, table = 1, None
    for event, element in iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == _OF_TABLE + "table":
            row, table = 1, element.get(_OF_TABLE + "name")
        elif event == "end" and element.tag == _OF_TABLE + "table-row":
            n_rows, column = int(element.get(_OF_TABLE + "number-rows-repeated", 1)), 1
            for child in element:
                n_columns = int(child.get(_OF_TABLE + "number-columns-repeated", 1))
                if table == sheet and (text := child.get(_OF_TABLE + "formula")):
                    for cell in _block(Cell(row, column), Cell(row + n_rows - 1, column + n_columns - 1), name):
                        yield _Formula(cell, text, _ods_result(child))
                column += n_columns
            row += n_rows
            element.clear()


def _in_ods(archive: zipfile.ZipFile, sheet: str, name: str) -> list[Cell]:
    content = archive.read("content.xml")
    about = archive.read("meta.xml") if "meta.xml" in archive.namelist() else b""
    if b":formula=" not in content or re.search(rb"generator>[^<]*(Office|Gnumeric|Calligra)", about):
        return []
    return _without_results(list(_ods_formulas(content, sheet, name)), is_from_script=True)


def _xls_records(stream: memoryview, at: int) -> Iterator[tuple[int, bytes]]:
    """The type and the body of each, up to the end of the part that starts `at`."""
    while at + 4 <= len(stream):
        kind, length = struct.unpack_from("<HH", stream, at)
        if kind == _END:
            return
        yield kind, bytes(stream[at + 4 : at + 4 + length])
        at += 4 + length


def _in_xls(content: bytes, sheet: str) -> list[Cell]:
    """Only as xlwt writes it: in one piece after the container's header, with empty text for every result."""
    stream = memoryview(content)[512:]
    if stream[:2] != struct.pack("<H", _START):
        return []
    is_from_xlwt = False
    for kind, body in _xls_records(stream, 0):
        if kind == _AUTHOR:
            is_from_xlwt = body[1:2] != b"\0"  # it leaves out the length that should come before the name
        elif kind == _SHEET and is_from_xlwt and _xls_sheet_name(body) == sheet:
            records = _xls_records(stream, int.from_bytes(body[:4], "little"))
            empty = (body for kind, body in records if kind == _XLS_FORMULA and body[6:14] == _EMPTY_TEXT)
            return [Cell(row + 1, column + 1) for row, column in (struct.unpack_from("<HH", body) for body in empty)]
    return []


def _xls_sheet_name(record: bytes) -> str:
    return record[8:].decode("utf-16-le" if record[7:8] == b"\1" else "latin-1", errors="replace")


def uncalculated(content: bytes, sheet: str, name: str) -> list[Cell]:
    """Those of one sheet of a workbook, row by row."""
    if not content.startswith(b"PK"):
        return sorted(_in_xls(content, sheet))
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return sorted(_in_xlsx(archive, sheet, name))
        if "content.xml" in archive.namelist():
            return sorted(_in_ods(archive, sheet, name))
    return []
