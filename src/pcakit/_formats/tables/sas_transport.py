"""The data sets in a SAS transport file, `.xpt`. pyreadstat takes all that follows the first one's header for its rows.

The file is made of 80-byte records, and blanks fill the last one of each data set. Only version 8 counts the rows.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from pcakit._formats.tables.binary import bytes_at, fields_at, size_of

SIGNATURE = b"HEADER RECORD*******"
_RECORD = 80
_DATA_SET = SIGNATURE + b"MEMBER  HEADER RECORD!", SIGNATURE + b"MEMBV8  HEADER RECORD!"
_ROWS = SIGNATURE + b"OBS     HEADER RECORD!", SIGNATURE + b"OBSV8   HEADER RECORD!"


class DataSet(NamedTuple):
    name: str
    n_rows: int


def _headers(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each header record, and where it starts."""
    file.seek(start := 0)
    while piece := file.read(_RECORD << 14):
        at = -1
        while (at := piece.find(SIGNATURE, at + 1)) >= 0:
            if at % _RECORD == 0:
                yield start + at, piece[at : at + _RECORD]
        start += len(piece)


def _row_bytes(file: BinaryIO, start: int) -> int:
    """Of the data set whose header is at `start`. An entry for each column follows its first five records."""
    entry_bytes = int(bytes_at(file, start + 74, 4))
    n_columns = int(bytes_at(file, start + 4 * _RECORD + 53, 5))
    first = start + 5 * _RECORD
    return sum(fields_at(file, first + column * entry_bytes, ">4xH")[0] for column in range(n_columns))


def _data_set(file: BinaryIO, start: int, end: int, headers: list[tuple[int, bytes]]) -> DataSet:
    above_rows = [(at, record) for at, record in headers if start < at < end and record.startswith(_ROWS)]
    if not above_rows:
        raise ValueError("it ends before its rows")
    at, record = above_rows[0]
    is_version_8 = record.startswith(_ROWS[1])
    size, row_bytes = end - at - _RECORD, max(1, _row_bytes(file, start))
    last_record = bytes_at(file, end - _RECORD, _RECORD) if size else b""
    filled = size - min(_RECORD - 1, len(last_record) - len(last_record.rstrip(b" ")))
    n_rows = -(-filled // row_bytes)
    stated = record[48:63].strip()
    if is_version_8 and stated.isdigit() and int(stated) * row_bytes > size:
        raise ValueError(f"it has {size // row_bytes:,} of its {int(stated):,} rows")
    if n_rows * row_bytes > size:
        raise ValueError(f"it ends within row {n_rows:,}")
    name = bytes_at(file, start + 2 * _RECORD + 8, 32 if is_version_8 else 8)
    return DataSet(name.decode(errors="replace").strip(), n_rows)


def data_sets(file: BinaryIO) -> list[DataSet]:
    """Raises ValueError if the file is seen to be cut short."""
    if size_of(file) % _RECORD:
        raise ValueError(f"its length is no multiple of {_RECORD} bytes")
    headers = list(_headers(file))
    starts = [at for at, record in headers if record.startswith(_DATA_SET)]
    if not starts:
        raise ValueError("it has no data set")
    ends = [*starts[1:], size_of(file)]
    return [_data_set(file, start, end, headers) for start, end in zip(starts, ends, strict=True)]
