"""Runs of numbers to an `.npy`, without their row names and labels."""

from collections.abc import Iterable, Sequence
from typing import IO, Any

import numpy as np

from pcakit._formats.writers.output import Rows


def write_npy(
    file: IO[bytes], runs: Iterable[Rows], names: Sequence[str], lengths: tuple[int, ...] | None = None
) -> None:
    """Writes the runs in the type of the first, and then the header again, once the rows have been counted.

    Rows that have a shape give the array its `lengths`.
    """
    n_rows = 0
    dtype = np.dtype(float)
    for number, (numbers, _, _) in enumerate(runs):
        if number == 0:
            dtype = numbers.dtype
            _write_header(file, dtype, shape=lengths or (0, len(names)))
        file.write(np.ascontiguousarray(numbers, dtype).reshape(-1).data)
        n_rows += len(numbers)
    file.seek(0)
    _write_header(file, dtype, shape=lengths or (n_rows, len(names)))


def _write_header(file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
    # NumPy pads a header so that it keeps its length as the rows grow.
    np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
