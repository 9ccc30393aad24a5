"""Folders of Parquet files, as Spark, Hive and Dask write them. A subfolder named key=value gives its rows a label."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pcakit._base import InputError, NoRowsError, counted, listed
from pcakit._findings import Finding, note
from pcakit._formats.parquet_parts import LogGuard, parts_among, visible_files
from pcakit._formats.stacking import stacked
from pcakit._formats.tables.arrow import ArrowTable
from pcakit._sources import Table

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def _keys_in(inner_path: str) -> dict[str, str | None]:
    """The value of each key=value folder in a part's path."""
    keys = {}
    for folder in inner_path.split("/")[:-1]:
        key, equals, value = folder.partition("=")
        if equals:
            keys[unquote(key)] = None if value == _NO_VALUE else unquote(value)
    return keys


def _typed(values: list[str | None]) -> Any:
    """An Arrow array of integers if every value is one, and otherwise of text."""
    are_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values if value is not None)
    return pa.array(values, pa.string()).cast(pa.int64() if are_whole else pa.string())


def key_columns(inner_paths: Sequence[str]) -> dict[str, Any]:
    """For each key in the parts' paths within their folder, an Arrow array with a value for each part."""
    keys_by_part = [_keys_in(path) for path in inner_paths]
    names = dict.fromkeys(name for keys in keys_by_part for name in keys)
    return {name: _typed([keys.get(name) for keys in keys_by_part]) for name in names}


def local_parts(folder: str) -> tuple[dict[str, str], list[str]]:
    """Each of a local folder's parts with its path in the folder, and the other files."""
    files = visible_files(folder) if os.path.isdir(folder) else []
    parts = parts_among(files)
    log_guard = LogGuard()
    by_real_path: dict[str, str] = {}
    for part in parts:
        log_guard.check(part)
        twin = by_real_path.setdefault(os.path.realpath(part), part)
        if twin != part:
            raise InputError(f"{twin!r} and {part!r} are one file, whose rows would count twice. Remove the link.")
    inner_paths = {part: Path(part).relative_to(folder).as_posix() for part in parts}
    return inner_paths, sorted(set(files) - set(parts))


def describe_skipped(files: Sequence[str]) -> list[Finding]:
    """A note of the files beside the parts, if there are any."""
    if not files:
        return []
    names = [os.path.basename(file) for file in files]
    return [note("other-files", f"Skipped {counted(len(names), 'file')} beside the Parquet parts: {listed(names)}.")]


def read_parquet(path: Path, name: str) -> Table:
    LogGuard().check(str(path))
    return ArrowTable(path, name, parquet=True)


def read_folders(folders: Sequence[str]) -> Table:
    inner_paths: dict[str, str] = {}
    skipped: list[str] = []
    for folder in folders:
        parts, other_files = local_parts(folder)
        if not parts:
            raise InputError(f"{folder!r} is no folder of Parquet files, as the others are. Read it by itself.")
        inner_paths |= parts
        skipped += other_files
    columns = key_columns(list(inner_paths.values()))
    tables: dict[str, Table] = {}
    for position, file in enumerate(inner_paths):
        keys = {name: values[position] for name, values in columns.items()}
        with suppress(NoRowsError):
            tables[file] = ArrowTable(Path(file), file, parquet=True, keys=keys)
    if not tables:
        raise InputError(f"The files in {folders[0]!r} have no rows. Check that they were saved whole.")
    first = next(iter(tables.values()))
    first.notes = [*first.notes, *describe_skipped(skipped)]
    return stacked(list(tables.values()), list(tables))
