"""Folders of Parquet files, as Spark, Hive and Dask write them. A subfolder named key=value gives its rows a label."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from pcakit._base import InputError, NoRowsError, listed, natural_order
from pcakit._base.files import damage
from pcakit._formats.registry import ZARR_MARKS, is_parquet_part, parquet_files
from pcakit._formats.remote import is_folder, reaching, shown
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


def _check_plain(folder: str, inner: list[str]) -> None:
    """From the paths in it."""
    if any(re.match(r"/?(_delta_log/|\.hoodie/|metadata/.*\.metadata\.json$)", own) for own in inner):
        raise InputError(
            f"{folder!r} is a Delta, Hudi or Iceberg table, whose files also hold rows that were deleted. "
            "Export it as plain Parquet."
        )


def read_folders(folders: Sequence[str]) -> Table:
    keys: dict[str, dict[str, str | None]] = {}
    for folder in folders:
        _check_plain(folder, [own.relative_to(folder).as_posix() + "/" * own.is_dir() for own in _near_top(folder)])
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


def parts_at(url: str, name: str) -> list[str] | None:
    """The Parquet files at this URL or absolute path, as a cluster's workers can name them. None for a Zarr store."""
    with reaching(url) as (store, path):
        if "?" not in url and any(store.exists(f"{path.rstrip('/')}/{mark}") for mark in ZARR_MARKS):
            return None
        if not is_folder(store, path):
            with store.open(path, "rb", block_size=1 << 12) as own:
                inner = [""] * (own.read(4) == b"PAR1")
        else:
            inner = [own.removeprefix(path.rstrip("/")) for own in sorted(store.find(path), key=natural_order)]
            _check_plain(name, inner)
            inner = list(filter(is_parquet_part, inner))
    if not inner:
        raise InputError(f"--scheduler reads Parquet or Zarr, and {name!r} is neither. Leave the flag out.")
    # A web server's links escape the = of a folder such as year=2024, from which Dask takes a label.
    return [url.rstrip("/") + (own.replace("%3D", "=") if url.startswith("http") else own) for own in inner]


def check_parts(parts: list[str]) -> None:
    """Dask would take each name for a pattern, and the first file's columns for those of all."""
    from pyarrow.parquet import read_schema

    def columns_of(part: str) -> set[str]:
        if re.search(r"[*?\[]", shown(part)):
            raise InputError(f"Dask would read {shown(part)!r} as a pattern. Rename it without *, ? and [.")
        with reaching(part) as (store, path), store.open(path, "rb", block_size=1 << 16) as file:
            file.seek(max(0, file.size - 8))
            file.read()  # which fails here, and not as damage, if the store cannot give a part of a file
            with damage(shown(part), "Parquet"):
                return set(read_schema(file).names)

    with ThreadPoolExecutor(16) as pool:
        first, *others = pool.map(columns_of, parts)
    for part, own in zip(parts[1:], others, strict=True):
        if differing := sorted(own ^ first):
            raise InputError(
                f"Only one of {shown(parts[0])!r} and {shown(part)!r} has {listed(differing)}. Give both the same."
            )
