"""Rasters in GeoTIFF: one file of several bands, or a file for each. They have the coordinates that rioxarray gives."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Array, InputError, needs_extra
from pcakit._base.files import Stamp, reporting_damage
from pcakit._base.silence import silenced
from pcakit._formats.grids.stored import Box, GuardedArray, JoinedArray
from pcakit._shapes.cube import Cube, Store
from pcakit._shapes.shape import Coordinate, Layer, Shape
from pcakit._shapes.table import ShapedTable
from pcakit._sources import distinct
from pcakit._sources.array import check_real
from pcakit._sources.encoding import encoding_of

#: The scalar coordinate whose attributes place a raster on the map.
GEOREFERENCE = "spatial_ref"
_FORM = "GeoTIFF"
#: GDAL would otherwise keep a twentieth of the machine's memory in tiles that are never read again.
CACHE_BYTES = 1 << 23


@contextmanager
def _opened(path: str) -> Iterator[Any]:
    import rasterio

    with silenced(), rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES), rasterio.open(Path(path), driver="GTiff") as file:
        yield file


class _Bands:
    """Some bands of one file, which is open only while a window is read. GDAL's mask, if it `is_masked`, is theirs."""

    def __init__(self, path: str, indexes: Sequence[int], size: tuple[int, int], is_masked: bool) -> None:
        self._path = path
        self._indexes = list(indexes)
        self._is_masked = is_masked
        self.shape = (len(indexes), *size)

    def __getitem__(self, box: Box) -> Array:
        bands, *window = box
        window_ends = tuple(lines.indices(length)[:2] for lines, length in zip(window, self.shape[1:], strict=True))
        with _opened(self._path) as file:
            values: Array = file.read(self._indexes[bands], window=window_ends, masked=self._is_masked)
        return values


class _File(NamedTuple):
    name: str
    stores: list[Store]
    descriptions: list[str | None]
    size: tuple[int, int]
    transform: Any
    georeference: dict[str, Any]


def read_rasters(paths: Sequence[str]) -> ShapedTable:
    """All the bands of these files, which must lie on one grid."""
    try:
        import rasterio  # noqa: F401
    except ImportError:
        raise needs_extra(repr(paths[0]), "geo") from None
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("A file is named more than once, and its bands would count twice. Name each once.")
    files = list(map(_inspected, paths))
    first = files[0]
    for file in files[1:]:
        _check_same_grid(first, file)
    stores = [store for file in files for store in file.stores]
    store = stores[0] if len(stores) == 1 else JoinedArray(stores, axis=0).as_store()

    coords = {"band": Coordinate(("band",), np.array(_band_names(files))), **_map_coordinates(first)}
    sizes = dict(zip(("band", "y", "x"), store.array.shape, strict=True))
    shape = Shape("file", (Layer(None, tuple(sizes)),), sizes, coords=coords)
    description = f"{_FORM}, {sizes['x']:,} × {sizes['y']:,} pixels"
    return ShapedTable(Cube(shape, (store,), is_raster=True, description=description))


def _inspected(path: str) -> _File:
    from rasterio.enums import ColorInterp, MaskFlags

    stamp = Stamp(path, path)
    with reporting_damage(path, _FORM), _opened(os.path.abspath(path)) as file:
        if ColorInterp.palette in file.colorinterp:
            raise InputError(f"{path!r} holds the codes of a palette, and not measurements. Leave it out.")
        # GDAL calls the fourth of any four bytes alpha, so it is taken as such only if it is nowhere in between.
        alphas = [
            index for index, kind in zip(file.indexes, file.colorinterp, strict=True) if kind == ColorInterp.alpha
        ]
        alphas = [index for index in alphas if _is_opacity(file, index)]
        indexes = [index for index in file.indexes if index not in alphas]
        flags = file.mask_flag_enums[0]
        is_masked = MaskFlags.per_dataset in flags and (bool(alphas) or MaskFlags.alpha not in flags)

        dtype = np.dtype(file.dtypes[0].replace("complex_int16", "complex64"))
        check_real(dtype, f"The bands of {path!r}")
        encodings = [_encoding(file, index, dtype) for index in indexes]
        are_alike = all(encoding == encodings[0] for encoding in encodings)
        stores = []
        for bands, encoding in zip([indexes] if are_alike else [[index] for index in indexes], encodings, strict=False):
            array = GuardedArray(_Bands(os.path.abspath(path), bands, file.shape, is_masked), stamp, path, _FORM)
            stores.append(Store(array, dtype, encoding, chunks=(1, *file.block_shapes[0])))
        descriptions = [file.descriptions[index - 1] for index in indexes]
        return _File(path, stores, descriptions, file.shape, file.transform, _georeference(file))


def _is_opacity(file: Any, index: int) -> bool:
    """Whether nearly all of a band, along some lines, is wholly clear or wholly opaque."""
    lines = np.unique(np.linspace(0, file.height - 1, 7).astype(int)).tolist()
    values = np.concatenate([file.read(index, window=((line, line + 1), (0, file.width))) for line in lines])
    return bool(np.mean((values == 0) | (values == values.max())) > 0.9)


def _encoding(file: Any, index: int, dtype: np.dtype[Any]) -> Any:
    attrs = {}
    if file.nodatavals[index - 1] is not None:
        attrs["_FillValue"] = np.float64(file.nodatavals[index - 1])
    scale, offset = file.scales[index - 1], file.offsets[index - 1]
    if (scale, offset) != (1, 0):
        attrs |= {"scale_factor": np.float64(scale), "add_offset": np.float64(offset)}
    return encoding_of(SimpleNamespace(name=f"band {index}", dtype=dtype, attrs=attrs))


def _georeference(file: Any) -> dict[str, Any]:
    """The attributes that say where the raster lies: by a transform, by control points, or by polynomials."""
    points, crs_of_points = file.gcps
    crs = file.crs or crs_of_points
    attrs = {}
    if crs:
        attrs["crs_wkt"] = crs.to_wkt()
    if not file.transform.is_identity:
        attrs["GeoTransform"] = " ".join(map(repr, file.transform.to_gdal()))
    if points:
        attrs["control_points"] = json.dumps([point.asdict() for point in points])
    if file.rpcs:
        attrs["rpcs"] = json.dumps(file.rpcs.to_dict())
    if "AREA_OR_POINT" in file.tags():
        attrs["AREA_OR_POINT"] = file.tags()["AREA_OR_POINT"]
    return attrs


def _map_coordinates(file: _File) -> dict[str, Coordinate]:
    """The georeference, and the centres of the pixels unless the grid is turned."""
    coords = {GEOREFERENCE: Coordinate((), np.array(0), file.georeference)} if file.georeference else {}
    transform = file.transform
    if "GeoTransform" in file.georeference and transform.b == transform.d == 0:
        height, width = file.size
        coords["y"] = Coordinate(("y",), transform.f + transform.e * (np.arange(height) + 0.5))
        coords["x"] = Coordinate(("x",), transform.c + transform.a * (np.arange(width) + 0.5))
    return coords


def largest_shift(first: Any, second: Any, size: Sequence[int]) -> float:
    """How far apart two affine transforms put any corner of a raster of this height and width."""
    height, width = size
    difference = np.subtract(first[:6], second[:6]).reshape(2, 3)
    corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    return float(np.abs(difference @ corners).max())


def _check_same_grid(first: _File, file: _File) -> None:
    from rasterio.crs import CRS

    systems = [CRS.from_wkt(each.georeference["crs_wkt"]) for each in (first, file) if "crs_wkt" in each.georeference]
    if len(systems) == 2 and systems[0] != systems[1]:
        raise InputError(f"{file.name!r} and {first.name!r} differ in projection. Reproject one, as with gdalwarp.")
    pixel = abs(first.transform.a) + abs(first.transform.b)
    if file.size != first.size or largest_shift(first.transform, file.transform, first.size) > pixel / 100:
        sizes = [f"{width:,} × {height:,}" for height, width in (file.size, first.size)]
        raise InputError(
            f"{file.name!r} ({sizes[0]} pixels) and {first.name!r} ({sizes[1]}) are not on one grid. "
            "Name only the bands that share one, or resample the others, as with gdalwarp."
        )


def _band_names(files: Sequence[_File]) -> list[str]:
    """A band's own description, or else what tells its file from the others, or else its number."""
    stems = _distinct_parts([Path(file.name).stem for file in files])
    names = []
    for file, stem in zip(files, stems, strict=True):
        for number, description in enumerate(file.descriptions, 1):
            own = description or f"band{number}"
            if len(files) == 1:
                names.append(own)
            else:
                names.append(stem if len(file.descriptions) == 1 else f"{stem} {own}")
    return distinct(names)[0]


def _distinct_parts(stems: Sequence[str]) -> list[str]:
    """The names without the words that they all start or end with. LC08_2020_B4 and LC08_2020_B5 give B4 and B5."""
    words = [re.findall(r"[^_\-. ]+[_\-. ]*", stem) or [stem] for stem in stems]
    for end in 0, -1:
        while all(len(own) > 1 and own[end] == words[0][end] for own in words):
            words = [own[1:] if end == 0 else own[:-1] for own in words]
    return ["".join(own).strip("_-. ") for own in words]
