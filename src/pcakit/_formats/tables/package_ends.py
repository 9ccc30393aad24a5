"""The cuts in SPSS and Stata files that pyreadstat lets pass. Each check raises ValueError for one."""

from typing import BinaryIO

from pcakit._formats.tables.binary import bytes_at, fields_at, rounded_up, size_of

#: The signatures of a .sav, and of a .zsav, which zlib has packed.
_SAV = b"$FL2"
_ZSAV = b"$FL3"
_SAV_HEADER_BYTES = 176
#: The types of record in a .sav's dictionary.
_VARIABLE = 2  # or eight more bytes of a string
_VALUE_LABELS = 3
_LABELLED_VARIABLES = 4
_LINES_OF_TEXT = 6
_EXTENSION = 7
_END_OF_DICTIONARY = 999
#: In a compressed .sav: the codes for nothing, for the end of the data, and for a value that follows in full.
_SKIPPED = 0
_END_OF_DATA = 252
_IN_FULL = 253
#: The most that zlib makes of a byte.
_ZLIB_RATIO = 1032

_STATA_HEADER_BYTES = 109
#: The bytes of Stata's numbers, by the code of their type. Any other code is the length of a string.
_STATA_BYTES = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}
#: The closing tag of a newer file is sought in so many of its last bytes.
_STATA_TAIL_BYTES = 4096


def _spss_byte_order(file: BinaryIO) -> str:
    (layout_code,) = fields_at(file, 64, "<i")
    return "<" if layout_code in (2, 3) else ">"


def max_spss_cells(file: BinaryIO) -> int:
    """The most values that an SPSS file can hold. Each takes at least a byte, unless zlib has packed it."""
    size = size_of(file)
    if bytes_at(file, 0, 4) != _ZSAV:
        return size
    # A .zsav ends with the place of its last block.
    unpacked_start, _, unpacked_size, _ = fields_at(file, size - 24, _spss_byte_order(file) + "QQII")
    return min(unpacked_start + unpacked_size, _ZLIB_RATIO * size)


def _spss_dictionary(file: BinaryIO, order: str) -> tuple[int, int]:
    """Walks a .sav's dictionary, and gives where the rows start and how many 8-byte values each has."""
    offset = _SAV_HEADER_BYTES
    n_values = 0
    while True:
        record_type, count = fields_at(file, offset, order + "II")
        offset += 8
        if record_type == _VARIABLE:
            has_label, n_missing = fields_at(file, offset, order + "ii")
            offset += 24
            if has_label:
                (length,) = fields_at(file, offset, order + "I")
                offset += 4 + rounded_up(length, 4)
            offset += 8 * abs(n_missing)
            n_values += 1
        elif record_type == _VALUE_LABELS:
            for _ in range(count):
                (length,) = fields_at(file, offset + 8, "B")
                offset += 8 + rounded_up(1 + length, 8)
        elif record_type == _LABELLED_VARIABLES:
            offset += 4 * count
        elif record_type == _LINES_OF_TEXT:
            offset += 80 * count
        elif record_type == _EXTENSION:
            item_bytes, n_items = fields_at(file, offset, order + "II")
            offset += 8 + item_bytes * n_items
        elif record_type == _END_OF_DICTIONARY:
            return offset, n_values
        else:
            raise ValueError(f"its dictionary has a record of type {record_type}")


def _count_compressed_values(file: BinaryIO, start: int) -> int:
    """Counts the values of a compressed .sav, in which eight codes are followed by the values that none stands for."""
    n_values = 0
    file.seek(start)
    while block := file.read(8):
        codes, end_mark, _ = block.partition(bytes([_END_OF_DATA]))
        n_bytes_in_full = 8 * codes.count(_IN_FULL)
        lacks_values = len(file.read(n_bytes_in_full)) < n_bytes_in_full
        lacks_codes = len(block) < 8 and not end_mark
        if lacks_values or lacks_codes:
            raise ValueError("it ends within a row")
        n_values += len(codes) - codes.count(_SKIPPED)
        if end_mark:
            break
    return n_values


def check_spss_end(file: BinaryIO) -> None:
    """Checks that a .sav ends with a whole row. If it does not count its rows, the library drops a part of one."""
    if bytes_at(file, 0, 4) != _SAV:
        return
    order = _spss_byte_order(file)
    is_compressed, _, n_rows = fields_at(file, 72, order + "iii")
    if n_rows > 0:
        return
    start, n_values = _spss_dictionary(file, order)
    data_bytes = 8 * _count_compressed_values(file, start) if is_compressed else size_of(file) - start
    row_bytes = 8 * n_values
    if row_bytes and data_bytes % row_bytes:
        raise ValueError("it ends within a row")


def _stata_rows_end(file: BinaryIO, version: int, order: str) -> int:
    """Where the rows of an older Stata file end, and its value labels start."""
    n_columns, n_rows = fields_at(file, 4, order + "HI")
    type_codes = bytes_at(file, _STATA_HEADER_BYTES, n_columns)
    row_bytes = sum(_STATA_BYTES.get(code, code) for code in type_codes)
    format_bytes = 49 if version >= 114 else 12
    # Each column has a type, a name, a place in the sort order, a format, the name of its value labels, and a label.
    column_bytes = 1 + 33 + 2 + format_bytes + 33 + 81
    offset = _STATA_HEADER_BYTES + n_columns * column_bytes + 2
    while True:  # the notes, which end with one of type 0
        note_type, length = fields_at(file, offset, order + "BI")
        offset += 5 + length
        if note_type == 0:
            return offset + n_rows * row_bytes


def check_stata_end(file: BinaryIO) -> None:
    """Checks that a Stata file has all its value labels, which come last.

    Without them, the codes of categories would be analysed as numbers.
    """
    version, order_code = fields_at(file, 0, "BB")
    size = size_of(file)
    if version == ord("<"):  # from Stata 13 on
        n_last = min(size, _STATA_TAIL_BYTES)
        if b"</stata_dta>" not in bytes_at(file, size - n_last, n_last):
            raise ValueError("it lacks its closing tag")
    elif 113 <= version <= 115:
        order = ">" if order_code == 1 else "<"
        offset = _stata_rows_end(file, version, order)
        while offset < size:
            (length,) = fields_at(file, offset, order + "I")
            if not length:  # zeros that fill the file's last block
                return
            offset += 40 + length
        if offset > size:
            raise ValueError("it ends within its rows or its value labels")
