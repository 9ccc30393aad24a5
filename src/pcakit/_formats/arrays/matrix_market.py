"""Matrix Market files, through SciPy. Its parser takes whatever a number starts with, so each line is checked first."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from pcakit._base import InputError, check_fits_in_memory, tuning
from pcakit._base.files import reporting_damage
from pcakit._formats.arrays.matrices import BYTES_PER_SPARSE_LINE, sparse_table
from pcakit._sources import Table
from pcakit._sources.array import ArrayTable

_VALUE = r"-?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:nan|inf|infinity))"
#: Fortran writes an exponent with a D.
_FROM_FORTRAN = bytes.maketrans(b"Dd", b"ee")
_PIECE_BYTES = 1 << 20
#: The memory that an entry of a sparse matrix takes while it is loaded.
_BYTES_PER_ENTRY = 28


class _Header(NamedTuple):
    #: The banner and the line of sizes, as SciPy is to see them.
    text: bytes
    #: How many lines of the file it takes up, with comments.
    n_lines: int
    is_dense: bool
    #: How many indices, and then how many values, each entry has.
    n_indices: int
    n_values: int


def _read_header(file: IO[bytes], name: str) -> _Header:
    """Reads the lines above the entries, and refuses a matrix that would not fit in memory."""
    from scipy.io import mminfo

    # R writes 100000 as 1e+05 even among integers.
    banner = re.sub(rb"(?i)(unsigned-)?integer", b"real", file.readline(1000))
    sizes = file.readline(tuning.LINE_BYTES)
    n_lines = 2
    while sizes and sizes.lstrip()[:1] in (b"", b"%"):  # a blank line or a comment
        sizes = file.readline(tuning.LINE_BYTES)
        n_lines += 1
    if not re.fullmatch(rb"(\s*\d{1,18}\b){2,3}\s*", sizes) or not banner.endswith(b"\n"):
        raise ValueError("its header does not give its sizes")
    text = banner + sizes.strip() + b"\n"
    n_rows, n_columns, n_entries, layout, field, symmetry = mminfo(io.BytesIO(text))
    is_empty = n_rows == 0 or n_columns == 0
    if is_empty or (symmetry != "general" and n_rows != n_columns):
        raise ValueError(f"it is {n_rows:,} × {n_columns:,} and {symmetry}")
    is_dense = layout == "array"
    if is_dense:
        n_bytes = 8 * n_rows * n_columns
    else:
        n_bytes = _BYTES_PER_ENTRY * n_entries + BYTES_PER_SPARSE_LINE * (n_rows + n_columns)
    check_fits_in_memory(n_bytes, f"Loading {name!r}")
    return _Header(
        text=text,
        n_lines=n_lines,
        is_dense=is_dense,
        n_indices=0 if is_dense else 2,
        n_values={"pattern": 0, "complex": 2}.get(field, 1),
    )


def _checked_pieces(file: IO[bytes], name: str, header: _Header) -> Iterator[bytes]:
    """The rest of the file in runs of whole lines, each with its end. A line that is no entry is refused."""
    import pyarrow as pa
    from pyarrow.compute import match_substring_regex

    entry = "[ \t]+".join([r"\d+"] * header.n_indices + [_VALUE] * header.n_values)
    line_pattern = rf"[ \t]*(?:{entry})?[ \t\r]*\n"
    # A line of counts has only these bytes besides its digits, and needs no closer look.
    separators = b" " * (header.n_indices + header.n_values - 1) + b"\n"
    first_line = header.n_lines + 1
    while piece := file.read(_PIECE_BYTES) + file.readline(tuning.LINE_BYTES):
        piece = piece.rstrip(b"\0\x1a").removesuffix(b"\n") + b"\n"
        non_digits = piece.translate(None, b"0123456789")
        n_lines = non_digits.count(b"\n")
        if non_digits != separators * n_lines:
            piece = piece.translate(_FROM_FORTRAN).replace(b" +", b" ")
            is_sound = match_substring_regex(pa.array([piece], pa.large_binary()), rf"\A(?:{line_pattern})*\z")
            if not is_sound[0].as_py():
                raise _refusal_of_bad_line(piece, first_line, line_pattern, name)
        yield piece
        first_line += n_lines


def _refusal_of_bad_line(piece: bytes, first_line: int, line_pattern: str, name: str) -> InputError:
    lines = enumerate(piece.split(b"\n"), first_line)
    number, line = next(
        (number, line) for number, line in lines if not re.fullmatch(line_pattern.encode(), line + b"\n")
    )
    return InputError(
        f"{name!r}, line {number}, is no entry of the matrix: {line[:50].decode(errors='replace')!r}. "
        "Correct it, with a point as the decimal mark, or copy the file again."
    )


class _Stream(io.RawIOBase):
    """A head and then pieces, as a file. If getting a piece fails, it ends early and keeps the error."""

    def __init__(self, head: bytes, pieces: Iterator[bytes]) -> None:
        self._rest = memoryview(head)
        self._pieces = pieces
        self.error: BaseException | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            if not self._rest:
                self._rest = memoryview(next(self._pieces, b""))
        except BaseException as error:  # it must not cross the parser's threads
            self.error = error
        count = min(len(buffer), len(self._rest))
        buffer[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


def read_matrix_market(path: Path, name: str, transposed: bool = False) -> Table:
    from scipy.io import mmread
    from xopen import xopen

    with reporting_damage(name, "Matrix Market"), xopen(path, "rb", threads=0) as file:
        header = _read_header(file, name)
        stream = _Stream(header.text, _checked_pieces(file, name, header))
        try:
            matrix = mmread(io.BufferedReader(stream, _PIECE_BYTES), spmatrix=False)
        finally:
            if stream.error is not None:
                raise stream.error
    if transposed:
        matrix = matrix.T
    if not header.is_dense:
        return sparse_table(matrix, "Matrix Market")
    table = ArrayTable(matrix)
    table.description = "Matrix Market"
    return table
