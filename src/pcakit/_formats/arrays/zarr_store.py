"""An array in a Zarr store."""

from pathlib import Path
from typing import Any

from pcakit._base import InputError, needs_extra, option
from pcakit._base.files import reporting_damage
from pcakit._findings import Finding
from pcakit._formats.arrays.variables import choose_matrix
from pcakit._shapes.axes import names_time
from pcakit._sources import Table
from pcakit._sources.chunked import ChunkedTable
from pcakit._sources.encoding import ZARR_DIMENSIONS, auxiliary_names, encoding_of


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
    """Whether the store is a group as xarray writes it, whose data have more than two dimensions or one of time."""
    with reporting_damage(name, "Zarr"):
        store = _opened(str(path), name)
        if not hasattr(store, "arrays"):
            return False
        named = None if sheet is None else store.get(str(sheet))
        arrays = {str(sheet): named} if hasattr(named, "shape") else dict((store if named is None else named).arrays())
        described = auxiliary_names([store, *arrays.values()])
        dims = [_dimension_names(array) for key, array in arrays.items() if key not in described]
    return any(len(names) > 2 or any(map(names_time, names)) for names in dims)


def _dimension_names(array: Any) -> list[str]:
    names = array.attrs.get(ZARR_DIMENSIONS[0]) or getattr(getattr(array, "metadata", None), "dimension_names", None)
    return list(map(str, names or ()))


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
