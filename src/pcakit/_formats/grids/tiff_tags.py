"""Whether TIFF files are a raster, whose pixels are the rows, or photographs. Their tags tell, without rasterio."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pcakit._base import natural_order
from pcakit._base.silence import silenced

TIFF_ENDINGS = ".tif", ".tiff"
_BITS, _N_SAMPLES, _SAMPLE_FORMAT = 258, 277, 339
#: GeoTIFF's tags, and that of the rational polynomials by which raw scenes are placed.
_PIXEL_SIZE, _TIE_POINTS, _TRANSFORMATION, _POLYNOMIALS = 33550, 33922, 34264, 50844
_UNSIGNED = 1
#: The corners of one scene's bands lie within so many pixels, even if the pixels differ in size.
_SAME_PLACE = 2


def raster_files(paths: Sequence[str]) -> list[str] | None:
    """The files of a raster's bands, if these paths are such files or one folder of them."""
    if len(paths) == 1 and os.path.isdir(paths[0]):
        with suppress(OSError):  # which the reader of images reports
            names = sorted((name for name in os.listdir(paths[0]) if _is_tiff(name)), key=natural_order)
            files = [os.path.join(paths[0], name) for name in names]
            return files if files and _lie_together(files) else None
    if not all(map(_is_tiff, paths)):
        return None
    is_no_photograph = len(paths) == 1 and _has_bands(_tags(paths[0]))
    return list(paths) if is_no_photograph or _lie_together(paths) else None


def _is_tiff(path: str) -> bool:
    return path.lower().endswith(TIFF_ENDINGS) and not os.path.basename(path).startswith(".")


def _tags(path: str) -> Any:
    """The tags of a file's first image. There are none if they cannot be read."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with suppress(Exception), silenced(), open(path, "rb") as file:
        start = file.read(16)
        is_big = b"+" in start[2:4]
        tags = ImageFileDirectory_v2(start if is_big else start[:8])
        file.seek(tags.next)
        tags.load(file)
        return tags
    return {}


def _has_bands(tags: Any) -> bool:
    """Whether the samples of a pixel are more, or deeper, than those of a picture."""
    n_samples = tags.get(_N_SAMPLES, 1)
    is_deep = np.max(tags.get(_BITS, 8)) > 8 or np.max(tags.get(_SAMPLE_FORMAT, _UNSIGNED)) != _UNSIGNED
    return bool(n_samples > 4 or (n_samples > 1 and is_deep))


def _corner(tags: Any) -> tuple[float, float, float] | None:
    """Where the first pixel lies on the map, and a pixel's size. None if the file is not georeferenced."""
    matrix, tie_points = np.ravel(tags.get(_TRANSFORMATION, ())), np.ravel(tags.get(_TIE_POINTS, ()))
    if len(matrix) == 16:
        return matrix[3], matrix[7], float(np.abs(matrix[:2]).sum())
    if len(tie_points) >= 6:
        return tie_points[3], tie_points[4], np.ravel(tags.get(_PIXEL_SIZE, 0))[0]
    return (0, 0, 0) if _POLYNOMIALS in tags else None


def _lie_together(files: Sequence[str]) -> bool:
    """Whether all the files show one place. Tiles of different places are images, each of which is a row."""
    first = None
    for file in files:
        corner = _corner(_tags(file))
        if corner is None:
            return False
        first = first or corner
        if max(abs(corner[0] - first[0]), abs(corner[1] - first[1])) > _SAME_PLACE * max(corner[2], first[2]):
            return False
    return True
