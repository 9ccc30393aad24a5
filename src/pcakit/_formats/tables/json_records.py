"""JSON records and JSON Lines. Python's `json` parses them, since it alone takes the NaN that Python writes."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from xopen import xopen

from pcakit._base import InputError, NoRowsError, in_bytes, option, tuning
from pcakit._base.files import Stamp, reporting_damage
from pcakit._formats.choice import choose
from pcakit._formats.remote import Copies
from pcakit._formats.tables.arrow import ArrowTable
from pcakit._formats.tables.json_fields import Record, write_arrow
from pcakit._formats.unpacking import unpacked_start, unpacked_whole

#: The bytes that Python's objects take for each byte of JSON.
_GROWTH = 10
#: A batch has so many characters of JSON Lines, or so many records of one document.
_BATCH_CHARACTERS = 2_000_000
_BATCH_RECORDS = 20_000
#: The start of JSON Lines: one record, and another on the next line.
_TWO_LINES = re.compile(r"\s*\{.*\}\s*\n\s*\{")
_AS_RECORDS = 'Save it as a list of records, as with to_json(orient="records") in pandas.'


def _parse(text: str | bytes, name: str, first_line: int = 1) -> Any:
    """Parses JSON that starts on `first_line` of the file `name`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, character {error.colno}"
        raise InputError(f"{name!r} is cut short, or is not JSON at {place} ({error.msg}). Mend it.") from None


def _batches_of_lines(path: Path, name: str, encoding: str) -> Iterator[list[Record]]:
    """Yields the records of a file of JSON Lines in batches, of which the last may be empty."""
    batch: list[Record] = []
    n_characters = 0
    line_number = 0
    with xopen(path, "rt", encoding=encoding, threads=0) as file:
        while line := file.readline(tuning.LINE_BYTES):
            line_number += 1
            if len(line) == tuning.LINE_BYTES:
                raise InputError(f"{name!r} has a line of more than {in_bytes(len(line))}. Check that it is a table.")
            if line.isspace():
                continue
            record = _parse(line.rstrip(), name, line_number)
            if not isinstance(record, dict):
                raise InputError(f'{name!r}, line {line_number}, is no record. Write each row as {{"name": value, …}}.')
            batch.append(record)
            n_characters += len(line)
            if n_characters >= _BATCH_CHARACTERS:
                yield batch
                batch = []
                n_characters = 0
    yield batch


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, list | dict) for item in value)


def _are_row_numbers(keys: list[str], n_columns: int) -> bool:
    """Whether these keys count from 0, or are whole numbers that outnumber the columns."""
    if keys == [str(number) for number in range(len(keys))]:
        return True
    return all(key.isdecimal() for key in keys) and len(keys) > n_columns


def _records_of_columns(document: dict[str, Any]) -> list[Record] | None:
    """The rows of an object of columns, or None if it is no such object.

    Each column is a list, or is keyed by row number, as pandas writes by default.
    """
    columns = list(document.values())
    first = columns[0]
    if all(isinstance(column, dict) and column.keys() == first.keys() for column in columns):
        keys = list(first)
        if not _are_row_numbers(keys, len(columns)):  # an object of rows has the same form
            return None
        columns = [[column[key] for key in keys] for column in columns]
    if not all(_is_flat_list(column) and len(column) == len(columns[0]) for column in columns):
        return None
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def _records_in(document: Any, name: str, sheet: str | int | None) -> list[Record]:
    """Finds the table in a document: a list of records under some key or by itself, columns, or a single record."""
    members = document if isinstance(document, dict) else {}
    table_sizes = {key: len(value) for key, value in members.items() if value and _is_records(value)}
    if table_sizes:
        return list(members[choose(table_sizes, name, sheet)])
    _refuse_sheet(name, sheet)
    if _is_records(document):
        return list(document)
    if members:
        records = _records_of_columns(members)
        if records is not None:
            return records
        if any(isinstance(value, int | float) for value in members.values()):
            return [members]
    raise InputError(f"{name!r} is JSON, and holds no records. {_AS_RECORDS}")


def _refuse_sheet(name: str, sheet: str | int | None) -> None:
    if sheet is not None:
        raise InputError(option("sheet"), f" does not apply to {name!r}, which holds one table. Leave it out.")


def _is_json_lines(start: str, name: str) -> bool:
    """Whether a file has a record on each line, by its name or by the `start` of its text."""
    is_named_so = re.search(r"(?i)\.(jsonl|ndjson)(\.\w+)?$", name)
    if is_named_so and not start.lstrip().startswith("["):
        return True
    return bool(_TWO_LINES.match(start))


def _batches(path: Path, name: str, sheet: str | int | None) -> Iterator[list[Record]]:
    """Yields a file's records in batches. JSON Lines are streamed, and any other JSON is parsed whole."""
    try:
        start = unpacked_start(path, 1 << 20)
        encoding = json.detect_encoding(start)
        if _is_json_lines(start.decode(encoding, "ignore"), name):
            _refuse_sheet(name, sheet)
            yield from _batches_of_lines(path, name, encoding)
            return
        document = _parse(unpacked_whole(path, name, _GROWTH), name)
        records = _records_in(document, name, sheet)
        del document  # which may hold much more than the records
    except UnicodeDecodeError:
        raise InputError(f"{name!r} has bytes that are not Unicode, which JSON must be. Save it as UTF-8.") from None
    for first in range(0, len(records), _BATCH_RECORDS):
        yield records[first : first + _BATCH_RECORDS]


class RecordTable(ArrowTable):
    """A JSON file. It is parsed once, into a temporary Arrow file, since its last record may bring a new field."""

    def __init__(self, path: Path, name: str, sheet: str | int | None = None, na: Sequence[str] = ()) -> None:
        self._copies = Copies()
        copy = self._copies.place("records.arrow")
        with Stamp(path, name).unchanged(), reporting_damage(name, "JSON"):
            n_rows = write_arrow(_batches(path, name, sheet), copy, name, na)
        if not n_rows:
            raise NoRowsError(f"{name!r} has no records. Check that it was saved whole.")
        super().__init__(copy, name)
        self.n_rows = n_rows
        self.description = "JSON"
