"""Folders of Parquet files, as Spark, Hive and Dask write them. A subfolder named key=value gives its rows a label."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pcakit._base import InputError, NoRowsError
from pcakit._formats.registry import parquet_files
from pcakit._formats.stacked import stacked
from pcakit._formats.tables.arrow import read_parquet
from pcakit._sources import Table

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def _keys(file: str, folder: str) -> dict[str, str | None]:
    pairs = (part.partition("=") for part in Path(file).relative_to(folder).parts[:-1])
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, mark, value in pairs if mark}


def _typed(values: list[str | None]) -> Any:
    are_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values if value is not None)
    return pa.array(values, pa.string()).cast(pa.int64() if are_whole else pa.string())


def _near_top(folder: str) -> list[Path]:
    return [*Path(folder).glob("*"), *Path(folder).glob("metadata/*")]


def check_plain(folder: str, inner: list[str]) -> None:
    """From the paths in it."""
    if any(re.match(r"/?(_delta_log/|\.hoodie/|metadata/.*\.metadata\.json$)", own) for own in inner):
        raise InputError(
            f"{folder!r} is a Delta, Hudi or Iceberg table, whose files also hold rows that were deleted. "
            "Export it as plain Parquet."
        )


def read_folders(folders: Sequence[str]) -> Table:
    keys: dict[str, dict[str, str | None]] = {}
    for folder in folders:
        check_plain(folder, [own.relative_to(folder).as_posix() + "/" * own.is_dir() for own in _near_top(folder)])
        if not (files := parquet_files(folder) if os.path.isdir(folder) else []):
            raise InputError(f"{folder!r} is no folder of Parquet files, as the others are. Read it by itself.")
        keys |= {file: _keys(file, folder) for file in files}
    names = dict.fromkeys(name for own in keys.values() for name in own)
    columns = {name: _typed([own.get(name) for own in keys.values()]) for name in names}
    opened: dict[str, Table] = {}
    for at, file in enumerate(keys):
        with suppress(NoRowsError):
            opened[file] = read_parquet(Path(file), file, keys={name: own[at] for name, own in columns.items()})
    if not opened:
        raise InputError(f"The files in {folders[0]!r} have no rows. Check that they were saved whole.")
    return stacked(list(opened.values()), list(opened))
