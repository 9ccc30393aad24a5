"""The cuts in SPSS and Stata files that pyreadstat lets pass. Each check raises ValueError for one."""

from typing import BinaryIO

from pcakit._formats.tables.binary import bytes_at, fields_at, size_of

#: In a compressed .sav: the codes for nothing, for the end of the data, and for a value that follows in full.
_SKIPPED, _END, _IN_FULL = 0, 252, 253
#: The most that zlib makes of a byte.
_ZLIB_RATIO = 1032
#: The bytes of Stata's numbers, by the code of their type. Any other code is the length of a string.
_STATA_BYTES = {251: 1, 252: 2, 253: 4, 254: 4, 255: 8}


def _spss_order(file: BinaryIO) -> str:
    return "<" if fields_at(file, 64, "<i")[0] in (2, 3) else ">"


def most_spss_cells(file: BinaryIO) -> int:
    """A value takes at least a byte, unless zlib has packed it. A .zsav ends with the place of its last block."""
    size = size_of(file)
    if bytes_at(file, 0, 4) != b"$FL3":
        return size
    unpacked_start, _, unpacked_size, _ = fields_at(file, size - 24, _spss_order(file) + "QQII")
    return min(unpacked_start + unpacked_size, _ZLIB_RATIO * size)


def _spss_dictionary(file: BinaryIO, order: str) -> tuple[int, int]:
    """Where the rows start, and how many 8-byte values each has."""
    at, n_values = 176, 0
    while True:
        kind, count = fields_at(file, at, order + "II")
        if kind == 2:  # a variable, or eight more bytes of a string
            has_label, n_missing = fields_at(file, at + 8, order + "ii")
            at += 32
            if has_label:
                (length,) = fields_at(file, at, order + "I")
                at += 4 + -(-length // 4) * 4
            at += 8 * abs(n_missing)
            n_values += 1
        elif kind == 3:  # value labels
            at += 8
            for _ in range(count):
                (length,) = fields_at(file, at + 8, "B")
                at += 8 + -(-(1 + length) // 8) * 8
        elif kind == 4:  # the variables that they are for
            at += 8 + 4 * count
        elif kind == 6:  # lines of text
            at += 8 + 80 * count
        elif kind == 7:  # an extension
            item_bytes, n_items = fields_at(file, at + 8, order + "II")
            at += 16 + item_bytes * n_items
        elif kind == 999:
            return at + 8, n_values
        else:
            raise ValueError(f"its dictionary has a record of type {kind}")


def _count_coded(file: BinaryIO, start: int) -> int:
    """The values of a compressed .sav, in which eight codes are followed by the values that no code stands for."""
    count = 0
    file.seek(start)
    while block := file.read(8):
        codes, is_last, _ = block.partition(bytes([_END]))
        in_full = 8 * codes.count(_IN_FULL)
        if len(file.read(in_full)) < in_full or (len(block) < 8 and not is_last):
            raise ValueError("it ends within a row")
        count += len(codes) - codes.count(_SKIPPED)
        if is_last:
            break
    return count


def check_spss_end(file: BinaryIO) -> None:
    """A .sav need not count its rows, and the library then drops a part of one."""
    if bytes_at(file, 0, 4) != b"$FL2":
        return
    order = _spss_order(file)
    is_compressed, _, n_rows = fields_at(file, 72, order + "iii")
    if n_rows > 0:
        return
    start, n_values = _spss_dictionary(file, order)
    size = 8 * _count_coded(file, start) if is_compressed else size_of(file) - start
    if n_values and size % (8 * n_values):
        raise ValueError("it ends within a row")


def _stata_rows_end(file: BinaryIO, version: int, order: str) -> int:
    n_columns, n_rows = fields_at(file, 4, order + "HI")
    types = bytes_at(file, 109, n_columns)
    format_bytes = 49 if version >= 114 else 12
    # Each column has a type, a name, a place in the sort order, a format, the name of its value labels, and a label.
    at = 109 + n_columns * (1 + 33 + 2 + format_bytes + 33 + 81) + 2
    while True:  # the notes
        kind, length = fields_at(file, at, order + "BI")
        at += 5 + length
        if not kind:
            return at + n_rows * sum(_STATA_BYTES.get(code, code) for code in types)


def check_stata_end(file: BinaryIO) -> None:
    """The value labels come last. Without them, the codes of categories would be analysed as numbers."""
    version, order_code = fields_at(file, 0, "BB")
    size = size_of(file)
    if version == ord("<"):  # from Stata 13 on
        if b"</stata_dta>" not in bytes_at(file, max(0, size - 4096), min(size, 4096)):
            raise ValueError("it lacks its closing tag")
    elif 113 <= version <= 115:
        order = ">" if order_code == 1 else "<"
        at = _stata_rows_end(file, version, order)
        while at < size:
            (length,) = fields_at(file, at, order + "I")
            if not length:  # zeros that fill the file's last block
                return
            at += 40 + length
        if at > size:
            raise ValueError("it ends within its rows or its value labels")
