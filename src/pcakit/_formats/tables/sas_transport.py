"""The data sets in a SAS transport file, `.xpt`. pyreadstat takes all that follows the first one's header for its rows.

The file is made of 80-byte records, and blanks fill the last one of each data set. Only version 8 counts the rows.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from pcakit._formats.tables.binary import bytes_at, fields_at, rounded_up, size_of

_RECORD_BYTES = 80
#: How every header record begins; and those that come before a data set, and before its rows, in versions 5 and 8.
_SIGNATURE = b"HEADER RECORD*******"
_BEFORE_DATA_SET = (_SIGNATURE + b"MEMBER  HEADER RECORD!", _SIGNATURE + b"MEMBV8  HEADER RECORD!")
_BEFORE_ROWS_V8 = _SIGNATURE + b"OBSV8   HEADER RECORD!"
_BEFORE_ROWS = (_SIGNATURE + b"OBS     HEADER RECORD!", _BEFORE_ROWS_V8)


class DataSet(NamedTuple):
    name: str
    n_rows: int


class _Header(NamedTuple):
    start: int
    record: bytes


def _headers(file: BinaryIO) -> Iterator[_Header]:
    file.seek(0)
    piece_start = 0
    while piece := file.read(_RECORD_BYTES << 14):
        offset = piece.find(_SIGNATURE)
        while offset >= 0:
            if offset % _RECORD_BYTES == 0:
                yield _Header(piece_start + offset, piece[offset : offset + _RECORD_BYTES])
            offset = piece.find(_SIGNATURE, offset + 1)
        piece_start += len(piece)


def _row_bytes(file: BinaryIO, start: int) -> int:
    """The size of a row of the data set at `start`. An entry for each column follows its first five records."""
    entry_bytes = int(bytes_at(file, start + 74, 4))
    n_columns = int(bytes_at(file, start + 4 * _RECORD_BYTES + 53, 5))
    first_entry = start + 5 * _RECORD_BYTES
    row_bytes = 0
    for column in range(n_columns):
        (column_bytes,) = fields_at(file, first_entry + column * entry_bytes, ">4xH")
        row_bytes += column_bytes
    return row_bytes


def _data_set(file: BinaryIO, start: int, end: int, headers: list[_Header]) -> DataSet:
    """The name and the number of rows of the data set that lies between `start` and `end`."""
    within = (header for header in headers if start < header.start < end)
    before_rows = next((header for header in within if header.record.startswith(_BEFORE_ROWS)), None)
    if before_rows is None:
        raise ValueError("it ends before its rows")
    is_version_8 = before_rows.record.startswith(_BEFORE_ROWS_V8)

    size = end - before_rows.start - _RECORD_BYTES
    row_bytes = max(1, _row_bytes(file, start))
    last_record = bytes_at(file, end - _RECORD_BYTES, _RECORD_BYTES) if size else b""
    n_blanks = len(last_record) - len(last_record.rstrip(b" "))
    padding = min(_RECORD_BYTES - 1, n_blanks)
    n_rows = rounded_up(size - padding, row_bytes) // row_bytes

    stated_rows = before_rows.record[48:63].strip()
    if is_version_8 and stated_rows.isdigit() and int(stated_rows) * row_bytes > size:
        raise ValueError(f"it has {size // row_bytes:,} of its {int(stated_rows):,} rows")
    if n_rows * row_bytes > size:
        raise ValueError(f"it ends within row {n_rows:,}")
    name = bytes_at(file, start + 2 * _RECORD_BYTES + 8, 32 if is_version_8 else 8)
    return DataSet(name.decode(errors="replace").strip(), n_rows)


def data_sets(file: BinaryIO) -> list[DataSet]:
    """Lists the file's data sets, or raises ValueError if it is seen to be cut short."""
    if size_of(file) % _RECORD_BYTES:
        raise ValueError(f"its length is no multiple of {_RECORD_BYTES} bytes")
    headers = list(_headers(file))
    starts = [header.start for header in headers if header.record.startswith(_BEFORE_DATA_SET)]
    if not starts:
        raise ValueError("it has no data set")
    ends = [*starts[1:], size_of(file)]
    return [_data_set(file, start, end, headers) for start, end in zip(starts, ends, strict=True)]
