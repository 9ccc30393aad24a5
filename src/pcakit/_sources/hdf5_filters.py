"""HDF5's compression filters. Blosc, Zstd, LZ4 and others are plugins, which h5py does not bring."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from pcakit._base import InputError
from pcakit._base.wording import printable


def load_plugins() -> None:
    """Makes the filters of hdf5plugin available, if it is installed."""
    with suppress(ImportError, RuntimeError):  # the second if an open dataset uses the filter
        plugins = import_module("hdf5plugin")
        # The import skips any that netCDF4 has put on the path, whose Zstd reads only what netCDF4 wrote.
        paths = plugins.get_config().registered_filters
        plugins.register(tuple(name for name, path in paths.items() if path == "unknown"))


@contextmanager
def naming_absent_filters(node: Any, name: str | None = None) -> Iterator[None]:
    """Names the missing filter, if reading a dataset or a group's datasets fails for want of one.

    HDF5's own error reads as if the file were damaged.
    """
    try:
        yield
    except OSError:
        absent = _absent_filter(node)
        if absent is None:
            raise
        if find_spec("hdf5plugin") is None:
            remedy = "For Blosc, Zstd, LZ4 and other common filters, run: pip install hdf5plugin"
        else:
            remedy = "Set HDF5_PLUGIN_PATH to a folder that holds its plugin, or save the file again with gzip."
        if not name:
            name = node.file.filename
        raise InputError(f"{name!r} is compressed with {absent}, which is not installed. {remedy}") from None


def _absent_filter(node: Any) -> str | None:
    """Describes the first filter that a dataset or a group needs and HDF5 lacks. None if there is none."""
    import h5py

    if isinstance(node, h5py.Group):
        absent: str | None = node.visititems(lambda _, member: _absent_filter_of_dataset(member))
        return absent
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
