"""HDF5's compression filters. Blosc, Zstd, LZ4 and others are plugins, which h5py does not bring."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pcakit._base import InputError
from pcakit._base.wording import printable


def load_plugins() -> None:
    with suppress(ImportError):
        import_module("hdf5plugin")  # which registers its filters


@contextmanager
def naming_absent_filters(node: Any, name: str | None = None) -> Iterator[None]:
    """Around the reading of a dataset, or of a group's datasets. HDF5's own error reads as if the file were damaged."""
    try:
        yield
    except OSError:
        if (absent := _absent_filter(node)) is None:
            raise
        if find_spec("hdf5plugin") is None:
            remedy = "For Blosc, Zstd, LZ4 and other common filters, run: pip install hdf5plugin"
        else:
            remedy = "Set HDF5_PLUGIN_PATH to a folder that holds its plugin, or save the file again with gzip."
        name = name or node.file.filename
        raise InputError(f"{name!r} is compressed with {absent}, which is not installed. {remedy}") from None


def _absent_filter(node: Any) -> str | None:
    import h5py

    if isinstance(node, h5py.Group):
        found: str | None = node.visititems(lambda _, member: _absent_filter_of_dataset(member))
        return found
    return _absent_filter_of_dataset(node)


def _absent_filter_of_dataset(node: Any) -> str | None:
    import h5py

    if not isinstance(node, h5py.Dataset):
        return None
    properties = node.id.get_create_plist()
    for position in range(properties.get_nfilters()):
        number, _, _, description = properties.get_filter(position)
        if not h5py.h5z.filter_avail(number):
            # A plugin's name for itself often goes on to its address.
            title = printable(description.decode(errors="replace").partition(";")[0][:60])
            return f"HDF5's filter {number} ({title})" if title else f"HDF5's filter {number}"
    return None
