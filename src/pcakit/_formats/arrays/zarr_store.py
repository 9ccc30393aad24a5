"""An array in a Zarr store."""

from pathlib import Path
from typing import Any

from pcakit._base import InputError, needs_extra, option
from pcakit._base.files import reporting_damage
from pcakit._findings import Finding
from pcakit._formats.arrays.variables import check_is_no_grid, choose_matrix
from pcakit._sources import Table
from pcakit._sources.chunked import ChunkedTable
from pcakit._sources.encoding import encoding_of


def _chosen_array(where: str, name: str, sheet: str | int | None) -> tuple[Any, list[Finding]]:
    """The store's only matrix of data, or the one that `sheet` names, with notes on the choice."""
    try:
        import zarr
    except ImportError:
        raise needs_extra(repr(name), "bio") from None

    with reporting_damage(name, "Zarr"):
        store: Any = zarr.open(where, mode="r")
        if isinstance(store, zarr.Array):
            if sheet is not None:
                raise InputError(f"{name!r} is one array, so ", option("sheet"), " does not apply. Leave it out.")
            check_is_no_grid(store, name)
            return store, []
        # By its path, since it may lie in a subgroup, or on a server that lists no folders.
        named = None if sheet is None else store.get(str(sheet))
        if isinstance(named, zarr.Array):
            check_is_no_grid(named, name)
            return named, []
        arrays = dict(store.arrays())
        choice = choose_matrix(arrays, [store], name, sheet)
    return arrays[choice.key], choice.notes


def lazy_zarr(where: str, name: str, sheet: str | int | None) -> Any:
    """The decoded matrix at a path or an fsspec URL, as a Dask array. Each worker decodes the chunks that it reads."""
    import dask.array as da

    array, _ = _chosen_array(where, name, sheet)
    stored = vars(da)["from_zarr"](array)
    encoding = encoding_of(array)
    if encoding is None:
        return stored
    return stored.map_blocks(encoding.decode, dtype=encoding.decoded)


def read_zarr(path: Path, name: str, sheet: str | int | None = None) -> Table:
    array, notes = _chosen_array(str(path), name, sheet)
    table = ChunkedTable(array)
    table.description = "Zarr"
    table.notes = [*notes, *table.notes]
    return table
