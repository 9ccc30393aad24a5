"""The CF conventions' encodings, by which NetCDF-4, HDF5 and Zarr arrays store gaps as codes and floats as integers.

A cell that equals `_FillValue` or a `missing_value` is a gap. Any other stands for cell · scale_factor + add_offset.
"""

import base64
import math
import re
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcakit._base import Array, InputError
from pcakit._sources.base import counts_as_float32

#: xarray and the NetCDF library name an array's dimensions in these attributes, in Zarr format 2.
ZARR_DIMENSIONS = "_ARRAY_DIMENSIONS", "_nczarr_array"
_BASE64_DOUBLE = re.compile(r"[A-Za-z0-9+/]{11}=")

#: The attributes in which a variable or a group names the arrays that describe it.
_REFERENCES = (
    *("bounds", "climatology", "coordinates", "cell_measures", "formula_terms", "ancillary_variables"),
    *("grid_mapping", "node_coordinates"),
)
#: Subsetting a file often loses those attributes, so these arrays are also known by their own names and units.
_BOUNDS_NAME = re.compile(r"(?i).+_(bnds|bounds|vertices)|(bounds|vertices)_.+")
_POSITION_NAME = re.compile(r"(?i)(nav_|x)?(lat|lon|long|latitude|longitude)")
_POSITION_UNITS = re.compile(r"degrees?_?(north|east|N|E)")


@dataclass(frozen=True)
class Encoding:
    """How an array's stored cells stand for numbers and gaps."""

    #: The type of the cells in the file.
    stored: np.dtype[Any]
    #: The type that the stored bits are meant as, which differs under `_Unsigned`.
    meant: np.dtype[Any]
    #: The cells that stand for gaps, as scalars of the type `meant`.
    gap_codes: tuple[Any, ...]
    scale: float
    offset: float
    #: The type of the numbers that `decode` gives.
    decoded: np.dtype[Any]

    def decode(self, stored: Array) -> Array:
        """The numbers that stored cells stand for, with NaN for gaps."""
        cells = stored.astype(self.stored, copy=False).view(self.meant)
        values = cells.astype(self.decoded)
        for code in self.gap_codes:  # before scaling, since a code such as 1e37 could overflow
            np.putmask(values, cells == code, np.nan)
        if self.scale != 1:
            values *= self.scale
        if self.offset != 0:
            values += self.offset
        return values


def encoding_of(array: Any) -> Encoding | None:
    """The encoding of an h5py dataset or a Zarr array. None if its cells are the numbers themselves."""
    stored = np.dtype(array.dtype)
    if stored.kind not in "iuf":
        return None
    meant = _meant_type(stored, text_of(array.attrs.get("_Unsigned")))
    declared = [*_numbers(_fill_value(array)), *_numbers(array.attrs.get("missing_value"))]
    cells = (_as_cell(number, stored, meant) for number in declared)
    gap_codes = tuple(dict.fromkeys(cell for cell in cells if cell is not None))
    scale = _number_attribute(array, "scale_factor")
    offset = _number_attribute(array, "add_offset")
    is_packed = scale is not None or offset is not None
    if meant == stored and not gap_codes and not is_packed:
        return None
    return Encoding(
        stored=stored,
        meant=meant,
        gap_codes=gap_codes,
        scale=1.0 if scale is None else float(scale),
        offset=0.0 if offset is None else float(offset),
        decoded=_decoded_type(meant, scale, offset),
    )


def text_of(attribute: Any) -> str:
    """An attribute's text. HDF5 holds text as bytes, as a string, or as an array of either."""
    if attribute is None:
        return ""
    words = np.asarray(attribute, object).ravel()
    return " ".join(word.decode(errors="replace") if isinstance(word, bytes) else str(word) for word in words)


def has_fill_value_as_gap(array: Any) -> bool:
    """Whether a Zarr array's fill_value marks gaps.

    In Zarr format 2, CF writers keep `_FillValue` as the array's fill_value. To others that is only a default.
    """
    zarr_format = array.metadata.zarr_format if hasattr(array, "metadata") else 2
    if not hasattr(array, "fill_value") or zarr_format != 2:
        return False
    if array.dtype.kind == "b" or "_FillValue" in array.attrs:
        return False
    return any(key in array.attrs for key in ZARR_DIMENSIONS)


def _fill_value(array: Any) -> Any:
    return array.fill_value if has_fill_value_as_gap(array) else array.attrs.get("_FillValue")


def _numbers(attribute: Any) -> list[Any]:
    """The entries of an attribute that are numbers, or that spell one."""
    numbers = []
    for entry in np.ravel(attribute):
        if isinstance(entry, np.integer | np.floating):
            numbers.append(entry)
            continue
        text = text_of(entry)
        if _BASE64_DOUBLE.fullmatch(text):  # as xarray writes a float in Zarr format 3
            (number,) = struct.unpack("<d", base64.b64decode(text))
            numbers.append(np.float64(number))
        else:
            with suppress(ValueError):
                numbers.append(np.float64(text))
    return numbers


def _meant_type(stored: np.dtype[Any], unsigned: str) -> np.dtype[Any]:
    """The stored type, made signed or unsigned as the text of the attribute `_Unsigned` says."""
    type_code = {"true": "u", "false": "i"}.get(unsigned.lower())
    if type_code is None or stored.kind == "f":
        return stored
    return np.dtype(f"{stored.byteorder}{type_code}{stored.itemsize}")


def _as_cell(code: Any, stored: np.dtype[Any], meant: np.dtype[Any]) -> Any:
    """The cell that a code stands for. None if no cell can equal it."""
    if meant.kind == "f":
        with np.errstate(over="ignore"):
            cell = meant.type(code)  # a float32 cell holds 1e20 rounded, and the attribute may not
        is_held = not math.isnan(code) and math.isinf(cell) == math.isinf(code)
        return cell if is_held else None
    if not float(code).is_integer():
        return None
    for dtype in (meant, stored):  # under `_Unsigned`, writers give the code in either
        if np.iinfo(dtype).min <= int(code) <= np.iinfo(dtype).max:
            return dtype.type(int(code)).view(meant.type)
    return None


def _number_attribute(array: Any, key: str) -> Any:
    """The one finite number that an attribute holds, in its stored type. None if the array lacks the attribute."""
    attribute = array.attrs.get(key)
    if attribute is None:
        return None
    numbers = _numbers(attribute)
    if len(numbers) != 1 or not np.isfinite(numbers[0]):
        raise InputError(
            f"The {key} of the array {array.name or '/'!r} is {text_of(attribute)[:50]!r}, and must be one finite "
            "number. Correct that attribute, or delete it."
        )
    return numbers[0]


def _decoded_type(meant: np.dtype[Any], scale: Any, offset: Any) -> np.dtype[Any]:
    """The type to decode to, which CF takes from the attributes. As in xarray, an offset alone gives float64."""
    if scale is None and offset is None:
        is_float32 = counts_as_float32(meant)  # integers keep float64's tolerance, as they do with no gaps
    else:
        holds_cells = meant.itemsize <= 2 or counts_as_float32(meant)
        is_float32 = holds_cells and isinstance(scale, np.float32) and isinstance(offset, np.float32 | None)
    return np.dtype(np.float32 if is_float32 else np.float64)


def auxiliary_names(nodes: Iterable[Any]) -> set[str]:
    """The names of the arrays that these groups and arrays refer to in their attributes."""
    words = []
    for node in nodes:
        moved = getattr(node, "encoding", {})  # where xarray may have put them
        for attribute in _REFERENCES:
            words += text_of(node.attrs.get(attribute, moved.get(attribute))).split()
    # A word that ends in a colon is a role, as in "area: cell_area".
    return {word.rpartition("/")[2] for word in words if not word.endswith(":")}


def is_auxiliary(name: str, attrs: Mapping[str, Any], has_named_dimensions: bool) -> bool:
    """Whether an array's name or attributes show it to hold positions or bounds."""
    if text_of(attrs.get("standard_name")) in ("latitude", "longitude"):
        return True
    if _POSITION_UNITS.fullmatch(text_of(attrs.get("units"))):
        return True
    return has_named_dimensions and bool(_BOUNDS_NAME.fullmatch(name) or _POSITION_NAME.fullmatch(name))
