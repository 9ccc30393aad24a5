"""JSON records and JSON Lines. Python's `json` parses them, since it alone takes the NaN that Python writes."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from xopen import xopen

from pcakit._base import InputError, NoRowsError, in_bytes, option, tuning
from pcakit._base.files import Stamp, damage
from pcakit._formats.choice import choose
from pcakit._formats.remote import Copies
from pcakit._formats.tables.arrow import ArrowTable
from pcakit._formats.tables.json_fields import Record, write_arrow
from pcakit._formats.unpacking import unpacked_start, unpacked_whole

#: The bytes that Python's objects take for each byte of JSON, and how much of it makes a batch.
_GROWTH, _BATCH_CHARACTERS, _BATCH_RECORDS = 10, 2_000_000, 20_000
_TWO_LINES = re.compile(r"\s*\{.*\}\s*\n\s*\{")
_AS_RECORDS = 'Save it as a list of records, as with to_json(orient="records") in pandas.'


def _parsed(text: str | bytes, name: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, character {error.colno}"
        raise InputError(f"{name!r} is cut short, or is not JSON at {place} ({error.msg}). Mend it.") from None


def _lines(path: Path, name: str, encoding: str) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = number = 0
    with xopen(path, "rt", encoding=encoding, threads=0) as file:
        while line := file.readline(tuning.LINE_BYTES):
            number += 1
            if len(line) == tuning.LINE_BYTES:
                raise InputError(f"{name!r} has a line of more than {in_bytes(len(line))}. Check that it is a table.")
            if line.isspace():
                continue
            record = _parsed(line.rstrip(), name, number)
            if not isinstance(record, dict):
                raise InputError(f'{name!r}, line {number}, is no record. Write each row as {{"name": value, …}}.')
            batch.append(record)
            size += len(line)
            if size >= _BATCH_CHARACTERS:
                yield batch
                batch, size = [], 0
    yield batch


def _is_records(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _is_flat(values: Any) -> bool:
    return not any(isinstance(value, list | dict) for value in values)


def _of_columns(document: dict[str, Any]) -> list[Record] | None:
    """The rows of an object of columns. Each is a list, or is keyed by row number, as pandas writes by default."""
    columns, keys = list(document.values()), []
    if all(isinstance(column, dict) and column.keys() == columns[0].keys() for column in columns):
        keys = list(columns[0])
        columns = [[column[key] for key in keys] for column in columns]
    if not all(isinstance(column, list) and len(column) == len(columns[0]) and _is_flat(column) for column in columns):
        return None
    # An object of rows has the same form, so the keys must look like row numbers.
    counts_up = keys == list(map(str, range(len(keys))))
    if not (counts_up or (all(key.isdecimal() for key in keys) and len(keys) > len(document))):
        return None
    return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]


def _records_in(document: Any, name: str, sheet: str | int | None) -> list[Record]:
    fields = document if isinstance(document, dict) else {}
    if sizes := {key: len(value) for key, value in fields.items() if value and _is_records(value)}:
        return list(fields[choose(sizes, name, sheet)])
    _refuse_sheet(name, sheet)
    if _is_records(document):
        return list(document)
    if fields and (records := _of_columns(fields)) is not None:
        return records
    if any(isinstance(value, int | float) for value in fields.values()):
        return [fields]
    raise InputError(f"{name!r} is JSON, and holds no records. {_AS_RECORDS}")


def _refuse_sheet(name: str, sheet: str | int | None) -> None:
    if sheet is not None:
        raise InputError(option("sheet"), f" does not apply to {name!r}, which holds one table. Leave it out.")


def _batches(path: Path, name: str, sheet: str | int | None) -> Iterator[list[Record]]:
    try:
        start = unpacked_start(path, 1 << 20)
        encoding = json.detect_encoding(start)
        text = start.decode(encoding, "ignore")
        is_named_so = re.search(r"(?i)\.(jsonl|ndjson)(\.\w+)?$", name) and not text.lstrip().startswith("[")
        if is_named_so or _TWO_LINES.match(text):
            _refuse_sheet(name, sheet)
            yield from _lines(path, name, encoding)
            return
        records = _records_in(_parsed(unpacked_whole(path, name, _GROWTH), name), name, sheet)
    except UnicodeDecodeError:
        raise InputError(f"{name!r} has bytes that are not Unicode, which JSON must be. Save it as UTF-8.") from None
    for first in range(0, len(records), _BATCH_RECORDS):
        yield records[first : first + _BATCH_RECORDS]


class RecordTable(ArrowTable):
    """The file is parsed once, into a temporary Arrow file, since its last record may still bring a new field."""

    def __init__(self, path: Path, name: str, sheet: str | int | None = None, na: Sequence[str] = ()) -> None:
        self._copies = Copies()
        copy = self._copies.place("records.arrow")
        with Stamp(path, name).held(), damage(name, "JSON"):
            n_rows = write_arrow(_batches(path, name, sheet), copy, name, na)
        if not n_rows:
            raise NoRowsError(f"{name!r} has no records. Check that it was saved whole.")
        super().__init__(copy, name)
        self.n_rows, self.description = n_rows, "JSON"
