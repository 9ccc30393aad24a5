"""An array in a Zarr store."""

from pathlib import Path
from typing import Any

from pcakit._base import InputError, listed, needs_extra
from pcakit._base.files import damage
from pcakit._sources import Table
from pcakit._sources.chunked import ChunkedTable

#: NaN, as xarray writes it in each version of the format.
_NAN = "nan", "NaN", "AAAAAAAA+H8=", "None"


def zarr_array(where: str, name: str, sheet: str | int | None) -> Any:
    """Unless its numbers are codes for others, by the CF conventions."""
    array = _chosen(where, name, sheet)
    if coded := [own for own in ("scale_factor", "add_offset", "_FillValue") if str(array.attrs.get(own)) not in _NAN]:
        raise InputError(f"{name!r} is encoded with {coded[0]}. Open it with xarray.open_zarr, and pass its .data.")
    return array


def _chosen(where: str, name: str, sheet: str | int | None) -> Any:
    """The store's only array of two dimensions, or the one that `sheet` names."""
    try:
        import zarr
    except ImportError:
        raise needs_extra(repr(name), "bio") from None

    with damage(name, "Zarr"):
        store: Any = zarr.open(where, mode="r")
        if isinstance(store, zarr.Array):
            if sheet is not None:
                raise InputError(f"{name!r} is one array, so sheet= does not apply. Leave it out.")
            return store
        if sheet is not None and isinstance(store.get(str(sheet)), zarr.Array):
            return store[str(sheet)]
        matrices = {key: own for key, own in store.arrays() if own.ndim == 2}
    if sheet is not None or len(matrices) != 1:
        raise InputError(f"{name!r} holds these matrices: {listed(sorted(matrices)) or 'none'}. Name one with sheet=.")
    return next(iter(matrices.values()))


def read_zarr(path: Path, name: str, sheet: str | int | None = None) -> Table:
    table = ChunkedTable(zarr_array(str(path), name, sheet))
    table.description = "Zarr"
    return table
