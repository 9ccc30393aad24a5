"""`--scheduler`: the workers of a Dask cluster read Parquet or Zarr where it lies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from pcakit._base import InputError, needs_extra
from pcakit._base.files import damage
from pcakit._base.silence import silenced
from pcakit._cli import display
from pcakit._formats.paths import expand
from pcakit._formats.remote import is_url, shown
from pcakit._sources import ColumnFinder, Table

_CONNECTING_SECONDS = 10


@contextmanager
def connected(address: str) -> Iterator[None]:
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


def opened(paths: list[str], reading: dict[str, Any]) -> Table:
    import dask.array as da
    import dask.dataframe as dd
    import pandas as pd

    from pcakit._formats.arrays.zarr_store import zarr_array
    from pcakit._formats.parquet_folder import check_parts, parts_at
    from pcakit._sources.dask import DaskTable

    given = [name for name, own in reading.items() if (own if name == "transpose" else own is not None)]
    if unused := [name for name in given if name not in ("id_column", "sheet")]:
        raise InputError(f"{unused[0]}= cannot go with --scheduler, which reads the files as they are. Leave it out.")
    files = expand(paths)
    urls, names = [own if is_url(own) else os.path.abspath(own) for own in files], list(map(shown, files))
    parts = list(map(parts_at, urls, names))
    if is_zarr := None in parts:
        if len(files) > 1:
            raise InputError("--scheduler reads one Zarr array, or else Parquet files. Name one store.")
        collection = vars(da)["from_zarr"](zarr_array(urls[0], names[0], reading["sheet"]))
    elif "sheet" in given:
        raise InputError(f"sheet= does not apply to {names[0]!r}, which is read as Parquet. Leave it out.")
    else:
        check_parts(every := [own for each in parts for own in each or ()])
        with damage(names[0], "Parquet"), silenced():
            collection = vars(dd)["read_parquet"](every)
    table = DaskTable(collection)
    # Where the files store no index, Dask counts from 0 in each.
    table.index_names_rows = not is_zarr and not isinstance(collection._meta.index, pd.RangeIndex)
    table.files, table.description = names, f"{'Zarr' if is_zarr else 'Parquet'}, on Dask"
    if reading["id_column"] is not None:
        table.id_column = ColumnFinder(table).one(reading["id_column"], "id_column")
    return table
