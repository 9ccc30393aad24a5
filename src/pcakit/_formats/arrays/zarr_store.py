"""An array in a Zarr store."""

from pathlib import Path
from typing import Any

from pcakit._base import InputError, listed
from pcakit._base.files import damage
from pcakit._sources import Table
from pcakit._sources.chunked import ChunkedTable


def zarr_array(where: str, name: str, sheet: str | int | None) -> Any:
    """The store's only array of two dimensions, or the one that `sheet` names."""
    try:
        import zarr
    except ImportError:
        raise InputError(f'{name!r} needs zarr. Install it with: pip install ".[bio]" in a clone.') from None

    with damage(name, "Zarr"):
        store: Any = zarr.open(where, mode="r")
        if isinstance(store, zarr.Array):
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
