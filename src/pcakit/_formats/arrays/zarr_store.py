"""An array in a Zarr store."""

from pathlib import Path
from typing import Any

from pcakit._base import InputError, needs_extra, option
from pcakit._base.files import reporting_damage
from pcakit._findings import Finding
from pcakit._formats.arrays.variables import choose_matrix, has_named_dimensions
from pcakit._sources import Table
from pcakit._sources.chunked import ChunkedTable
from pcakit._sources.encoding import encoding_of


def _opened(where: str, name: str) -> Any:
    try:
        import zarr
    except ImportError:
        raise needs_extra(repr(name), "bio") from None
    return zarr.open(where, mode="r")


def _chosen_array(where: str, name: str, sheet: str | int | None) -> tuple[Any, list[Finding]]:
    """The store's only array of data, or the one that `sheet` names, with notes on the choice."""
    with reporting_damage(name, "Zarr"):
        store = _opened(where, name)
        if hasattr(store, "shape"):
            if sheet is not None:
                raise InputError(f"{name!r} is one array, so ", option("sheet"), " does not apply. Leave it out.")
            return store, []
        # By its path, since it may lie in a subgroup, or on a server that lists no folders.
        named = None if sheet is None else store.get(str(sheet))
        if hasattr(named, "shape"):
            return named, []
        arrays = dict(store.arrays())
        choice = choose_matrix(arrays, [store], name, sheet)
    return arrays[choice.key], choice.notes


def _is_grid(path: Path, name: str, sheet: str | int | None) -> bool:
    """Whether the store is a group of arrays whose dimensions have names, as xarray writes it."""
    with reporting_damage(name, "Zarr"):
        store = _opened(str(path), name)
        named = store.get(str(sheet)) if sheet is not None and hasattr(store, "arrays") else None
        if hasattr(named, "shape"):
            return has_named_dimensions(named)
        arrays = [array for _, array in (named or store).arrays()] if hasattr(store, "arrays") else []
        return bool(arrays) and all(has_named_dimensions(array) or not array.ndim for array in arrays)


def lazy_zarr(where: str, name: str, sheet: str | int | None) -> Any:
    """The decoded matrix at a path or an fsspec URL, as a Dask array. Each worker decodes the chunks that it reads."""
    import dask.array as da

    array, _ = _chosen_array(where, name, sheet)
    if array.ndim > 2:
        remedy = " Leave it out, or in Python pass the array from xarray.open_zarr to pcakit.fit."
        raise InputError(option("scheduler"), f" takes a matrix, and {name!r} has shape {array.shape}.", remedy)
    stored = vars(da)["from_zarr"](array)
    encoding = encoding_of(array)
    if encoding is None:
        return stored
    return stored.map_blocks(encoding.decode, dtype=encoding.decoded)


def read_zarr(path: Path, name: str, sheet: str | int | None = None) -> Table:
    if _is_grid(path, name, sheet):
        from pcakit._formats.grids.netcdf import read_zarr_grid

        return read_zarr_grid(path, name, sheet)
    array, notes = _chosen_array(str(path), name, sheet)
    table: Table
    if array.ndim > 2:
        from pcakit._formats.arrays.ranked import chunked_table

        table = chunked_table(array, path, name, "Zarr")
    else:
        table = ChunkedTable(array)
    table.description = "Zarr"
    table.notes = [*notes, *table.notes]
    return table
