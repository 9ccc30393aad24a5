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
from pcakit._formats.parquet_parts import Unmanaged, parts_among, visible_files
from pcakit._formats.stacking import stacked
from pcakit._formats.tables.arrow import ArrowTable
from pcakit._sources import Table

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def _keys(inner: str) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in inner.split("/")[:-1])
    return {unquote(key): None if value == _NO_VALUE else unquote(value) for key, mark, value in pairs if mark}


def _typed(values: list[str | None]) -> Any:
    are_whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values if value is not None)
    return pa.array(values, pa.string()).cast(pa.int64() if are_whole else pa.string())


def key_columns(inner_paths: Sequence[str]) -> dict[str, Any]:
    """From each part's path in its folder: for each key, an Arrow array with a value for each part."""
    keys = list(map(_keys, inner_paths))
    names = dict.fromkeys(name for of_part in keys for name in of_part)
    return {name: _typed([of_part.get(name) for of_part in keys]) for name in names}


def local_parts(folder: str) -> tuple[dict[str, str], list[str]]:
    """Each part with its path in the folder, and the other files."""
    files = visible_files(folder) if os.path.isdir(folder) else []
    parts, unmanaged, by_place = parts_among(files), Unmanaged(), dict[str, str]()
    for part in parts:
        unmanaged.check(part)
        if (twin := by_place.setdefault(os.path.realpath(part), part)) != part:
            raise InputError(f"{twin!r} and {part!r} are one file, whose rows would count twice. Remove the link.")
    return {part: Path(part).relative_to(folder).as_posix() for part in parts}, sorted(set(files) - set(parts))


def on_others(others: Sequence[str]) -> list[Finding]:
    names = list(map(os.path.basename, others))
    skipped = f"Skipped {counted(len(names), 'file')} beside the Parquet parts: {listed(names)}."
    return [note("other-files", skipped)] if names else []


def read_parquet(path: Path, name: str) -> Table:
    Unmanaged().check(str(path))
    return ArrowTable(path, name, parquet=True)


def read_folders(folders: Sequence[str]) -> Table:
    parts, others = dict[str, str](), list[str]()
    for folder in folders:
        found, strays = local_parts(folder)
        if not found:
            raise InputError(f"{folder!r} is no folder of Parquet files, as the others are. Read it by itself.")
        parts |= found
        others += strays
    columns, opened = key_columns(list(parts.values())), dict[str, Table]()
    for at, file in enumerate(parts):
        with suppress(NoRowsError):
            opened[file] = ArrowTable(Path(file), file, True, {name: values[at] for name, values in columns.items()})
    if not opened:
        raise InputError(f"The files in {folders[0]!r} have no rows. Check that they were saved whole.")
    first = next(iter(opened.values()))
    first.notes = [*first.notes, *on_others(others)]
    return stacked(list(opened.values()), list(opened))
