"""NetCDF files and Zarr stores with named dimensions. xarray decodes them, and the numbers stay in the file."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcakit._base import InputError, listed, needs_extra, option
from pcakit._base.files import Stamp, reporting_damage
from pcakit._base.silence import silenced
from pcakit._base.trial import try_apart
from pcakit._findings import advise
from pcakit._formats.grids.classic import check_is_whole
from pcakit._formats.grids.stored import GuardedArray
from pcakit._shapes.cube import Cube, Store
from pcakit._shapes.labelled import cube_of_xarray
from pcakit._shapes.shape import COMPONENT, Coordinate
from pcakit._shapes.table import ShapedTable

_MAX_MONTHS = 12 * 10_000
#: HDF5 trusts the sizes in its headers, so a damaged file can crash it. Another process reads those first.
_TRIAL = """
import netCDF4
def read(group):
    for node in group, *group.variables.values():
        [node.getncattr(key) for key in node.ncattrs()]
    for child in group.groups.values():
        read(child)
read(netCDF4.Dataset(path))
"""


def read_netcdf(path: Path, name: str, sheet: str | int | None = None) -> ShapedTable:
    try:
        import netCDF4  # noqa: F401
    except ImportError:
        raise needs_extra(repr(name), "geo") from None
    with path.open("rb") as file:
        is_classic = file.read(3) == b"CDF"
    if is_classic:
        check_is_whole(path, name)
    else:
        try_apart(_TRIAL, path, name, "NetCDF")
    return ShapedTable(_opened(path, name, sheet, "NetCDF", engine="netcdf4"))


def read_zarr_grid(path: Path, name: str, sheet: str | int | None = None) -> ShapedTable:
    return ShapedTable(_opened(path, name, sheet, "Zarr", engine="zarr"))


def _opened(path: Path, name: str, sheet: str | int | None, form: str, engine: str) -> Cube:
    """The file's arrays, or the one at the path `sheet`, which may also name just a group."""
    try:
        import xarray as xr
    except ImportError:
        raise needs_extra(repr(name), "geo") from None
    stamp = Stamp(path, name)
    # Lengths of time stay numbers, and so can be variables.
    keywords: dict[str, Any] = {"engine": engine, "chunks": None, "cache": False, "decode_timedelta": False}
    with stamp.unchanged(), reporting_damage(name, form), silenced():
        try:
            groups = xr.open_groups(os.path.abspath(path), **keywords)
        except (ValueError, OverflowError):  # such as "months since 1960", which is no date in most calendars
            groups = xr.open_groups(os.path.abspath(path), decode_times=False, **keywords)
        try:
            cube = cube_of_xarray(_chosen(groups, name, sheet), kind="file")
        except InputError as error:
            error.args = (f"{name!r}: " + error.args[0],)
            raise
    stores = tuple(_guarded(store, stamp, name, form) for store in cube.stores)
    return replace(_with_months_as_dates(_with_components_named(cube)), stores=stores, description=form)


def _chosen(groups: dict[str, Any], name: str, sheet: str | int | None) -> Any:
    by_path = {
        f"{path}/{variable}".strip("/"): (dataset, variable)
        for path, dataset in groups.items()
        for variable in dataset.data_vars
    }
    with_data = {path.strip("/"): dataset for path, dataset in groups.items() if dataset.data_vars}
    if sheet is None:
        if "" in with_data or len(with_data) < 2:
            return next(iter(with_data.values()), groups["/"])
        raise InputError(
            f"it has these groups: {listed(list(with_data))}.", advise("Choose one, as in", sheet=next(iter(with_data)))
        )
    key = str(sheet).strip("/")
    if key in with_data:
        return with_data[key]
    if key not in by_path:
        raise InputError(option("sheet"), f" names no array of it. The choices are {listed(list(by_path), 12)}.")
    dataset, variable = by_path[key]
    others = [other for other, array in dataset.data_vars.items() if other != variable]
    return dataset.set_coords([other for other in others if dataset[other].ndim < dataset[variable].ndim])[[variable]]


def _guarded(store: Store, stamp: Stamp, name: str, form: str) -> Store:
    if isinstance(store.array, np.ndarray):
        return store
    return store._replace(array=GuardedArray(store.array, stamp, name, form))


def _with_months_as_dates(cube: Cube) -> Cube:
    """Times in "months since", which xarray leaves as numbers, as dates. A part of a month is of 30 days."""
    coords = dict(cube.shape.coords)
    for name, (dims, values, attrs) in coords.items():
        origin = re.match(r"months? since (\d{1,4})-(\d\d?)(?:-(\d\d?))?", str(attrs.get("units")))
        if origin and values.dtype.kind in "iuf" and (np.abs(values) < _MAX_MONTHS).all():
            year, month, day = (int(number or 1) for number in origin.groups())
            whole, part = np.divmod(values.astype(float), 1)
            months = (12 * (year - 1970) + month - 1 + whole).astype(np.int64).astype("M8[M]")
            days = np.minimum(day - 1 + 30 * part, 27).astype(np.int64).astype("m8[D]")
            kept = {key: value for key, value in attrs.items() if key not in ("units", "calendar")}
            coords[name] = Coordinate(dims, np.asarray(months + days, "M8[s]"), kept)
    return replace(cube, shape=replace(cube.shape, coords=coords))


def _with_components_named(cube: Cube) -> Cube:
    """A file of scores numbers its components, as other programs need. Their names come back here."""
    coordinate = cube.shape.along(COMPONENT)
    prefix = None if coordinate is None else coordinate.attrs.get("prefix")
    if coordinate is None or prefix not in ("PC", "RC"):
        return cube
    names = Coordinate((COMPONENT,), np.array([f"{prefix}{number}" for number in coordinate.values]))
    return replace(cube, shape=replace(cube.shape, coords={**cube.shape.coords, COMPONENT: names}))
