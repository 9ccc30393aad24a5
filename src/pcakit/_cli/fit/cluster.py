"""`--scheduler`: the workers of a Dask cluster read Parquet or Zarr where it lies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

from pcakit._base import InputError, needs_extra, option
from pcakit._base.url import Url, revealed
from pcakit._cli import display
from pcakit._formats.paths import expand
from pcakit._formats.registry import ZARR_MARKS, is_zarr
from pcakit._formats.stores import failing_as, reaching
from pcakit._formats.web import is_signed
from pcakit._sources import ColumnFinder, Table

_CONNECTING_SECONDS = 10


@contextmanager
def connected(address: str, data: str) -> Iterator[None]:
    """Runs its body on the cluster at this address, and words the cluster's failures. `data` is where the data lie."""
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise needs_extra("--scheduler", "dask") from None
    try:
        client: Any = Client(address, timeout=_CONNECTING_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler answers at {address!r}. Give the address that it printed, such as tcp://10.0.0.1:8786."
        ) from None
    # What a worker meets in a store comes back as that store's exception.
    with client, failing_as(data) if isinstance(data, Url) else nullcontext():
        _check_workers(client)
        try:
            yield
        except KilledWorker:
            raise InputError(
                "Several workers died on one part of the data. Give them more memory, or store smaller parts."
            ) from None


def _check_workers(client: Any) -> None:
    """Refuses a cluster on which a worker cannot import pcakit."""
    answers = client.run(lambda: find_spec("pcakit") is not None)  # a lambda travels without its module
    if not answers:
        display.say("note", "The cluster has no workers yet. The fit waits for them.")
    for worker, has_pcakit in answers.items():
        if not has_pcakit:
            raise InputError(f"The worker at {worker} has no pcakit. Install it on every worker.")


def open_table(paths: list[str], reading: dict[str, Any]) -> Table:
    """One Zarr array, or some Parquet files, as a table that the workers read."""
    from pcakit._formats.arrays.zarr_store import lazy_zarr
    from pcakit._formats.parquet_on_dask import read_on_dask
    from pcakit._sources.dask import DaskTable

    files = expand(paths)
    places = [file if isinstance(file, Url) else os.path.abspath(file) for file in files]
    if any(map(_is_zarr, places)):
        if len(files) > 1:
            raise InputError("--scheduler reads one Zarr array, or else Parquet files. Name one store.")
        table = DaskTable(lazy_zarr(revealed(places[0]), files[0], reading.get("sheet")))
        table.index_names_rows = False
        table.description = "Zarr, on Dask"
    elif "sheet" in reading:
        raise InputError(option("sheet"), f" does not apply to {files[0]!r}, which is read as Parquet. Leave it out.")
    else:
        table = read_on_dask(places)
        table.description = "Parquet, on Dask"
    table.amend_origin(files=files)
    if "id_column" in reading:
        table.id_column = ColumnFinder(table).position_of(reading["id_column"], "id_column")
    return table


def _is_zarr(place: str) -> bool:
    if not isinstance(place, Url):
        return is_zarr(place)
    with reaching(place) as (store, path):
        if is_signed(place):
            return False
        folder = path.rstrip("/")
        return any(store.exists(f"{folder}/{mark}") for mark in ZARR_MARKS)
