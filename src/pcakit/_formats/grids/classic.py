"""The length that a NetCDF-3 file must have. Its library reads zeros past the end of one that is cut short."""

import math
from pathlib import Path
from typing import Any

from pcakit._base import InputError
from pcakit._base.files import reporting_damage


def check_is_whole(path: Path, name: str) -> None:
    """Refuses a file that is shorter than its header and its variables."""
    import netCDF4

    with reporting_damage(name, "NetCDF"), netCDF4.Dataset(path.absolute()) as file:
        variables = file.variables.values()
        n_bytes = sum(math.prod(variable.shape) * variable.dtype.itemsize for variable in variables)
        # The header holds at least each name and each attribute, with 8 bytes or more beside it.
        nodes: list[Any] = [file, *variables]
        for node in nodes:
            n_bytes += sum(12 + len(key) + _n_bytes(node.getncattr(key)) for key in node.ncattrs())
        n_bytes += sum(28 + len(variable.name) + 4 * variable.ndim for variable in variables)
        n_bytes += sum(8 + len(dim) for dim in file.dimensions)
    if path.stat().st_size < n_bytes:
        raise InputError(f"{name!r} is not a whole NetCDF file: it is cut short. Copy or save it again.")


def _n_bytes(attribute: object) -> int:
    return len(attribute) if isinstance(attribute, str | bytes) else int(getattr(attribute, "nbytes", 0))
