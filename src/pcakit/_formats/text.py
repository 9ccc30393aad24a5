"""Comma-separated text with a header."""

from pathlib import Path

import polars as pl

from pcakit._errors import InputError
from pcakit._sources import Table
from pcakit._sources.frame import FrameTable


def read_text(path: Path) -> Table:
    try:
        frame = pl.read_csv(path, infer_schema_length=None, null_values=["NA", "NaN"], glob=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{str(path)!r} is not a plain CSV file: {str(error).splitlines()[0]}") from None
    return FrameTable.wrap(frame)
