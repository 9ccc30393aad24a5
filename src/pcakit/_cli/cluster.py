"""`--scheduler`: the workers of a Dask cluster read Parquet or Zarr where it lies."""

import os
import re
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from pcakit._base import InputError, listed, natural_order
from pcakit._base.files import damage
from pcakit._cli import display
from pcakit._formats.paths import expand
from pcakit._formats.registry import ZARR_MARKS, is_parquet_part
from pcakit._formats.remote import is_folder, is_url, reaching, shown
from pcakit._sources import ColumnFinder, Table

_CONNECTING_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it with: pip install ".[dask]" in a clone.') from None
    try:
        client: Any = Client(address, timeout=_CONNECTING_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give the address that it printed, such as tcp://10.0.0.1:8786."
        ) from None
    with client:
        if not (found := client.run(lambda: find_spec("pcakit") is not None)):  # a lambda travels without its module
            display.say("note", "The cluster has no workers yet. The fit waits for them.")
        if lacking := [worker for worker, own in found.items() if not own]:
            raise InputError(f"The worker at {lacking[0]} has no pcakit. Install it on every worker.")
        try:
            yield
        except KilledWorker:
            raise InputError(
                "Several workers died on one part of the data. Give them more memory, or store smaller parts."
            ) from None


def _parts(file: str) -> list[str] | None:
    """The Parquet files at this path, as the workers can name them. None for a Zarr store."""
    from pcakit._formats.parquet_folder import check_plain

    url = file if is_url(file) else os.path.abspath(file)
    with reaching(url) as (store, path):
        if "?" not in url and any(store.exists(f"{path.rstrip('/')}/{mark}") for mark in ZARR_MARKS):
            return None
        if not is_folder(store, path):
            with store.open(path, "rb", block_size=1 << 12) as own:
                inner = [""] * (own.read(4) == b"PAR1")
        else:
            inner = [own.removeprefix(path.rstrip("/")) for own in sorted(store.find(path), key=natural_order)]
            check_plain(shown(file), inner)
            inner = list(filter(is_parquet_part, inner))
    if not inner:
        raise InputError(f"--scheduler reads Parquet or Zarr, and {shown(file)!r} is neither. Leave the flag out.")
    # A web server's links escape the = of a folder such as year=2024, from which Dask takes a label.
    return [url.rstrip("/") + (own.replace("%3D", "=") if url.startswith("http") else own) for own in inner]


def _check_parts(parts: list[str]) -> None:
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


def opened(paths: list[str], reading: dict[str, Any]) -> Table:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd

    from pcakit._formats.arrays.zarr_store import zarr_array
    from pcakit._sources.dask import DaskTable

    files = expand(paths)
    parts = list(map(_parts, files))
    if is_zarr := None in parts:
        if len(files) > 1:
            raise InputError("--scheduler reads one Zarr array, or else Parquet files. Name one store.")
        url = files[0] if is_url(files[0]) else os.path.abspath(files[0])
        collection = vars(da)["from_zarr"](zarr_array(url, shown(files[0]), reading["sheet"]))
    else:
        _check_parts(every := [own for each in parts for own in each or ()])
        with damage(shown(files[0]), "Parquet"), warnings.catch_warnings(action="ignore"):
            collection = vars(dd)["read_parquet"](every)
    applies = {"id_column", "sheet"} if is_zarr else {"id_column"}
    if unused := [
        name for name, own in reading.items() if own is not None and own is not False and name not in applies
    ]:
        raise InputError(f"{unused[0]}= cannot go with --scheduler, which reads the files as they are. Leave it out.")
    table = DaskTable(collection)
    # Where the files store no index, Dask counts from 0 in each.
    table.index_names_rows = not is_zarr and not isinstance(collection._meta.index, pd.RangeIndex)
    table.files, table.description = list(map(shown, files)), f"{'Zarr' if is_zarr else 'Parquet'}, on Dask"
    if reading["id_column"] is not None:
        table.id_column = ColumnFinder(table).one(reading["id_column"], "id_column")
    return table
