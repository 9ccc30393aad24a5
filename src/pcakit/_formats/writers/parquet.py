"""Frames to Parquet."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np
import polars as pl

from pcakit._base import InputError


def write_parquet(
    file: IO[bytes], frames: Iterable[pl.DataFrame], names: Sequence[str], vector_column: str | None, has_threads: bool
) -> None:
    """Writes the numbers `names` as a column each, or all as arrays in one `vector_column`."""
    from pyarrow.parquet import ParquetWriter

    writer = None
    try:
        for frame in frames:
            if vector_column is not None:
                frame = _with_vectors(frame, names, vector_column)
            table = frame.to_arrow() if has_threads else _to_arrow_without_threads(frame)
            if writer is None:
                labels = [name for name in frame.columns if name not in (*names, vector_column)]
                writer = ParquetWriter(file, table.schema, use_dictionary=labels)
            writer.write_table(table.cast(writer.schema))
    except BaseException:
        if writer is not None:
            with suppress(Exception):
                writer.close()
        raise
    if writer is not None:
        writer.close()


def _to_arrow_without_threads(frame: pl.DataFrame) -> Any:
    """The frame as an Arrow table, a column at a time, for where Polars' threads cannot run."""
    import pyarrow as pa

    schema = frame.schema.to_arrow(compat_level=pl.CompatLevel.oldest())
    return pa.table([series.to_arrow() for series in frame], schema=schema)


def _with_vectors(frame: pl.DataFrame, names: Sequence[str], vector_column: str) -> pl.DataFrame:
    """The frame with its numbers in one column of arrays, where the first of them stood."""
    import pyarrow as pa

    if vector_column in set(frame.columns) - set(names):
        raise InputError(f"vector_column: the data have a label {vector_column!r} already. Choose another name.")
    cells = np.column_stack([frame[name].to_numpy() for name in names]).ravel()
    vectors = pa.FixedSizeListArray.from_arrays(pl.Series(cells, nan_to_null=True).to_arrow(), len(names))
    columns = frame.get_columns()
    first = frame.get_column_index(names[0])
    return pl.DataFrame([*columns[:first], pl.Series(vector_column, vectors), *columns[first + len(names) :]])
