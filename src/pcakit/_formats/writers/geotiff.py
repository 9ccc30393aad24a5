"""Rows that have a shape, to a GeoTIFF: a band for each score of its pixels, or for each row that is a map."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import IO, Any

import numpy as np

from pcakit._base import Array, InputError, needs_extra
from pcakit._base.silence import silenced
from pcakit._formats.grids.geotiff import CACHE_BYTES, largest_shift
from pcakit._formats.writers.output import Rows
from pcakit._shapes.axes import latitude_of, picture_dims
from pcakit._shapes.shape import Shape, boxes

#: The most bands that a TIFF can have.
_MAX_BANDS = 65535
#: Pixels are evenly spaced if none is further than this share of a step from its place.
_EVEN = 0.01


def writer_for(shape: Shape, name: str, holds: str) -> Callable[[IO[bytes], Iterable[Rows], Sequence[str]], None]:
    """A writer for rows of this shape, in float32 and with NaN for no-data."""
    try:
        import rasterio
    except ImportError:
        raise needs_extra(repr(name), "geo") from None
    row_dims, cell_dims = ([dim for dim in dims if shape.sizes[dim] > 1] for dims in (shape.row_dims, shape.cell_dims))
    picture = picture_dims(shape, shape.layers[0].dims)
    has_pixels_as_rows = picture is not None and row_dims == list(picture)
    has_maps_as_rows = picture is not None and cell_dims == list(picture) and len(shape.layers) == 1
    n_bands = shape.n_cells if has_pixels_as_rows else shape.n_rows
    if picture is None or not (has_pixels_as_rows or has_maps_as_rows) or n_bands > _MAX_BANDS:
        raise InputError(
            f"{name!r} is for bands of y × x pixels, and this result has {shape.describe(shape.layers[0].dims)}. "
            "Write .csv or .nc."
        )
    height, width = shape.lengths(picture)
    profile = {"width": width, "height": height, "count": n_bands, "dtype": "float32", "nodata": np.nan}
    profile |= {"interleave": "band", **_placement(shape, picture, name)}

    def write(draft: IO[bytes], runs: Iterable[Rows], names: Sequence[str]) -> None:
        # Without a file beside it, since only the draft is moved into place.
        settings = rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_PAM_ENABLED=False)
        with silenced(), settings, rasterio.open(draft.name, "w", "GTiff", BIGTIFF="IF_SAFER", **profile) as file:
            if len(names) == n_bands:
                file.descriptions = tuple(names)
            if "AREA_OR_POINT" in _georeference(shape):
                file.update_tags(AREA_OR_POINT=_georeference(shape)["AREA_OR_POINT"])
            first_row = 0
            for numbers, _, _ in runs:
                if has_pixels_as_rows:
                    _write_pixels(file, first_row, numbers)
                else:
                    bands = range(first_row + 1, first_row + len(numbers) + 1)
                    file.write(numbers.astype(np.float32).reshape(-1, height, width), list(bands))
                first_row += len(numbers)

    return write


def _write_pixels(file: Any, first_pixel: int, pixels: Array) -> None:
    done = 0
    for lines, places in boxes(file.shape, first_pixel, first_pixel + len(pixels)):
        height, width = lines.stop - lines.start, places.stop - places.start
        bands = np.ascontiguousarray(pixels[done : done + height * width].T, np.float32)
        file.write(bands.reshape(-1, height, width), window=((lines.start, lines.stop), (places.start, places.stop)))
        done += height * width


def _georeference(shape: Shape) -> dict[str, Any]:
    """The attributes of the scalar coordinate that holds the projection, or none."""
    for dims, _, attrs in shape.coords.values():
        if not dims and attrs.keys() & {"crs_wkt", "spatial_ref", "GeoTransform", "rpcs"}:
            return dict(attrs)
    return {}


def _placement(shape: Shape, picture: tuple[str, str], name: str) -> dict[str, Any]:
    """What rasterio needs to put the raster where the data lie."""
    from rasterio.control import GroundControlPoint
    from rasterio.rpc import RPC

    attrs = _georeference(shape)
    placement: dict[str, Any] = {"crs": attrs.get("crs_wkt") or attrs.get("spatial_ref")}
    latitude = latitude_of(shape, picture)
    if placement["crs"] is None and latitude is not None:
        if latitude.dims != picture[:1]:
            raise InputError(f"{name!r} needs evenly spaced pixels, and this grid is curved. Write .nc.")
        placement["crs"] = "EPSG:4326"
    if "control_points" in attrs:
        placement["gcps"] = [GroundControlPoint(**point) for point in json.loads(attrs["control_points"])]
    else:
        placement["transform"] = _transform(shape, picture, attrs, name)
    if "rpcs" in attrs:
        placement["rpcs"] = RPC(**json.loads(attrs["rpcs"]))
    return placement


def _transform(shape: Shape, picture: tuple[str, str], attrs: dict[str, Any], name: str) -> Any:
    """The stated transform, unless the coordinates have moved since, as slicing in xarray makes them."""
    from rasterio import Affine

    stated = None
    with suppress(KeyError, ValueError, TypeError):
        stated = Affine.from_gdal(*map(float, str(attrs["GeoTransform"]).split()))
    up, across = map(shape.along, picture)
    if up is None or across is None:
        return stated
    (y, y_step), (x, x_step) = _start_and_step(up.values, name), _start_and_step(across.values, name)
    derived = Affine(x_step, 0, x - x_step / 2, 0, y_step, y - y_step / 2)
    still_holds = stated is not None and largest_shift(stated, derived, shape.lengths(picture)) <= _EVEN * abs(x_step)
    return stated if still_holds else derived


def _start_and_step(centres: Array, name: str) -> tuple[float, float]:
    centres = centres.astype(float)
    step = (centres[-1] - centres[0]) / (len(centres) - 1)
    if np.abs(centres - centres[0] - step * np.arange(len(centres))).max() > _EVEN * abs(step):
        raise InputError(f"{name!r} needs evenly spaced pixels, and this grid's are not. Write .nc.")
    return float(centres[0]), float(step)
