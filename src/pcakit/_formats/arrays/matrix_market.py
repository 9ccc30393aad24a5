"""Matrix Market files, through SciPy. Its parser takes whatever a number starts with, so each line is checked first."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from pcakit._base import InputError, check_fits_in_memory, tuning
from pcakit._base.files import damage
from pcakit._formats.arrays.matrices import sparse_table
from pcakit._sources import Table
from pcakit._sources.array import ArrayTable

_VALUE = r"-?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?|(?i:nan|inf|infinity))"
_FORTRAN = bytes.maketrans(b"Dd", b"ee")


def _checked(file: IO[bytes], name: str, line: int, n_indices: int, n_values: int) -> Iterator[bytes]:
    """Runs of whole lines, each with its end."""
    import pyarrow as pa
    from pyarrow.compute import match_substring_regex

    entry = "[ \t]+".join([r"\d+"] * n_indices + [_VALUE] * n_values)
    one = rf"[ \t]*(?:{entry})?[ \t\r]*\n"
    while piece := file.read(1 << 20) + file.readline(tuning.LINE_BYTES):
        piece = piece.rstrip(b"\0\x1a").removesuffix(b"\n") + b"\n"
        marks = piece.translate(None, b"0123456789")  # counts leave only their separators
        if marks != (b" " * (n_indices + n_values - 1) + b"\n") * (n_lines := marks.count(b"\n")):
            piece = piece.translate(_FORTRAN).replace(b" +", b" ")
            if not match_substring_regex(pa.array([piece], pa.large_binary()), rf"\A(?:{one})*\z")[0].as_py():
                lines = enumerate(piece.split(b"\n"), line)
                at, text = next((at, own) for at, own in lines if not re.fullmatch(one.encode(), own + b"\n"))
                raise InputError(
                    f"{name!r}, line {at}, is no entry of the matrix: {text[:50].decode(errors='replace')!r}. "
                    "Correct it, with a point as the decimal mark, or copy the file again."
                )
        yield piece
        line += n_lines


class _Stream(io.RawIOBase):
    def __init__(self, head: bytes, pieces: Iterator[bytes]) -> None:
        self._rest, self._pieces = memoryview(head), pieces
        self.error: BaseException | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            self._rest = self._rest or memoryview(next(self._pieces, b""))
        except BaseException as error:  # it must not cross the parser's threads
            self.error = error
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def read_matrix_market(path: Path, name: str, transposed: bool = False) -> Table:
    from scipy.io import mminfo, mmread
    from xopen import xopen

    with damage(name, "Matrix Market"), xopen(path, "rb", threads=0) as file:
        # R writes 100000 as 1e+05 even among integers.
        banner, line = re.sub(rb"(?i)(unsigned-)?integer", b"real", file.readline(1000)), 2
        while (sizes := file.readline(tuning.LINE_BYTES)).lstrip()[:1] in (b"", b"%") and sizes:
            line += 1
        if not re.fullmatch(rb"(\s*\d{1,18}\b){2,3}\s*", sizes) or not banner.endswith(b"\n"):
            raise ValueError("its header does not give its sizes")
        head = banner + sizes.strip() + b"\n"
        n_rows, n_columns, entries, layout, field, symmetry = mminfo(io.BytesIO(head))
        if not n_rows * n_columns or (symmetry != "general" and n_rows != n_columns):
            raise ValueError(f"it is {n_rows:,} × {n_columns:,} and {symmetry}")
        is_dense = layout == "array"
        check_fits_in_memory(
            8 * n_rows * n_columns if is_dense else 28 * entries + 100 * (n_rows + n_columns), f"Loading {name!r}"
        )
        n_values = {"pattern": 0, "complex": 2}.get(field, 1)
        stream = _Stream(head, _checked(file, name, line + 1, 0 if is_dense else 2, n_values))
        try:
            matrix = mmread(io.BufferedReader(stream, 1 << 20), spmatrix=False)
        finally:
            if stream.error is not None:
                raise stream.error
    matrix = matrix.T if transposed else matrix
    if not is_dense:
        return sparse_table(matrix, "Matrix Market")
    table = ArrayTable(matrix)
    table.description = "Matrix Market"
    return table
