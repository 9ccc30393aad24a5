"""Images as rows of pixels."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from pcakit._base import Array, Floats, InputError, Positions, counted, listed, natural_order, tuning
from pcakit._findings import advise, note
from pcakit._formats.folders import walked
from pcakit._sources import Field, Origin, SliceableSource, Traits
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.disk import DiskArray, Spill, source_of
from pcakit._sources.table import Table

_MOST_VALUES = 1 << 22
_CHANNELS = ("_red", "_green", "_blue")
#: Pillow opens these too, but they are seldom pictures, or need other programs.
_NOT_PICTURES = {"BUFR", "EPS", "FITS", "GRIB", "HDF5", "ICO", "MPEG", "WMF"}


class _Header(NamedTuple):
    size: tuple[int, int]  # width and height, as shown
    color: bool
    bits: int
    transparent: bool
    frames: int


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps a raw TIFF, and then turns it wrongly.
        with open(path, "rb") as file, Image.open(file) as image:
            yield image
    except (PermissionError, InputError):
        raise
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"{path!r} cannot be read: {reason}. Replace it, or move it away.") from None


def _header(path: str) -> _Header:
    with _opened(path) as image:
        if image.mode == "F":
            raise InputError(f"{path!r} holds floating-point pixels. Pass such images as an array or a .npy file.")
        turned = (
            image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8) and image.format != "TIFF"
        )  # its size is turned already
        color = Image.getmodebase(image.mode) != "L"
        if image.mode in ("P", "PA"):
            color = bool(np.ptp(np.reshape(image.getpalette() or [0] * 3, (-1, 3)), axis=1).any())
        tiles = getattr(image, "tile", ())
        top = max(
            (int(tile.args[-1]) for tile in tiles if tile.codec_name.startswith("ppm") and image.mode != "1"), default=0
        )
        stored = 16 if any(";16B" in str(tile.args) or ";16L" in str(tile.args) for tile in tiles) else top.bit_length()
        if stored > 8 and not image.mode.startswith("I"):
            raise InputError(
                f"{path!r} has {stored}-bit colour, which Pillow would cut to 8 bits. Convert it, or pass an array."
            )
        size = (image.height, image.width) if turned else image.size
        bits = 16 if image.mode.startswith("I") else 8
        return _Header(size, color, bits, image.has_transparency_data, getattr(image, "n_frames", 1))


def _pixels(path: str, shape: Sequence[int], bits: int) -> Array:
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if bits == 8 and image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image.convert("I" if bits == 16 else "RGB" if len(shape) == 3 else "L")
        if bits == 16 and not 0 <= np.asarray(image).min() <= np.asarray(image).max() < 1 << 16:
            raise InputError(f"{path!r} has more than 16 bits a pixel. Pass such images as an array or a .npy file.")
        pixels = np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.LANCZOS))
    return pixels.clip(0, (1 << bits) - 1).reshape(1, -1)


def is_image(path: str) -> bool:
    kind = Image.registered_extensions().get(Path(path).suffix.lower())
    return kind in Image.OPEN and kind not in _NOT_PICTURES and not os.path.basename(path).startswith(".")


def _walk(folder: str) -> list[str]:
    """A folder that links lead to counts once."""
    found = walked(folder, lambda entry: entry.is_dir() and entry.name.startswith((".", "__MACOSX")))
    files = sorted(found, key=lambda file: [natural_order(part) for part in Path(file).parts])
    parents = dict.fromkeys(map(os.path.dirname, files))
    firsts = set({os.path.realpath(parent): parent for parent in reversed(parents)}.values())
    return [file for file in files if os.path.dirname(file) in firsts]


def _size(size: Sequence[int]) -> str:
    return f"{size[0]}x{size[1]}"


_IMAGES = Field(name="images", is_free_form=False, row_names="the files' paths", takes_id_column=False)


class ImageTable(AnnotatedTable):
    """The pixels are decoded when they are first needed, by which time a model may have asked for grey or colour."""

    origin = Origin(field=_IMAGES)

    def __init__(self, paths: Sequence[str], resize: tuple[int, int] | None = None) -> None:
        found = [file for path in paths for file in (_walk(path) if os.path.isdir(path) else [path])]
        self._files, strays = [file for file in found if is_image(file)], [file for file in found if not is_image(file)]
        if not self._files:
            pattern = os.path.join(paths[0], "*" + (Path(strays[0]).suffix if strays else ".parquet"))
            raise InputError(
                f"{paths[0]!r} is a folder with no images, Parquet or Cell Ranger matrix. To read tables in it, "
                f"name them, as in {pattern!r}."
            )
        if len(set(map(os.path.realpath, self._files))) < len(self._files) and len(paths) > 1:
            raise InputError(
                "An image is in more than one of these paths, and would count twice. Name the folder once."
            )
        headers = [_header(file) for file in self._files]
        width, height = resize or self._shared(headers, "size")
        self._bits, n_color = self._shared(headers, "bits"), sum(header.color for header in headers)
        root = os.path.commonpath([os.path.abspath(own if os.path.isdir(own) else Path(own).parent) for own in paths])
        names = [PurePosixPath(*Path(os.path.abspath(file)).relative_to(root).parts) for file in self._files]
        folders = [str(name.parent) if name.parent.name else None for name in names]
        self.index = pl.Series("image", [os.fsencode(name).decode(errors="replace") for name in names])
        self._labels = [pl.Series("folder", folders, pl.String)] if any(folders) else []
        self._take_shape([height, width, 3] if n_color else [height, width])
        said = {
            f"Skipped {counted(len(strays), 'file')} of other kinds: {listed(strays)}.": strays,
            f"Read {counted(len(headers) - n_color, 'grey image')} as colour, like the rest.": 0 < n_color < len(names),
            "Transparent pixels were put on white.": any(own.transparent and own.bits == 8 for own in headers),
            "Only the first frame of each file was read.": any(header.frames > 1 for header in headers),
        }
        self.notes = [note("images", text) for text, holds in said.items() if holds]

    def _shared(self, headers: Sequence[_Header], field: str) -> Any:
        values = [getattr(header, field) for header in headers]
        usual, count = Counter(values).most_common(1)[0]
        if count < len(values):
            file, own = next((file, own) for file, own in zip(self._files, values, strict=True) if own != usual)
            if field == "bits":
                raise InputError(f"{file!r} has {own} bits a pixel, and most have {usual}. Save them all one way.")
            raise InputError(
                f"{file!r} is {_size(own)} pixels, and {count:,} of the {len(values):,} images are {_size(usual)}.",
                " Move it away.",
                advise("Or give them one size with", resize=_size(usual)),
            )
        return usual

    def _take_shape(self, shape: list[int]) -> None:
        (height, width, *color), self._shape = shape, shape
        if np.prod(shape) > _MOST_VALUES:
            raise InputError(
                f"An image of {_size((width, height))} has {np.prod(shape):,} values, and the limit is "
                f"{_MOST_VALUES:,}.",
                advise(
                    "Make them smaller with",
                    resize=_size((256, max(1, 256 * height // width))),
                ),
            )
        channels = _CHANNELS if color else ("",)
        self.annotate(
            [f"y{y}x{x}{c}" for y in range(height) for x in range(width) for c in channels], self.index, self._labels
        )
        self.description = f"{self._bits}-bit {'colour' if color else 'grey'} images, {_size((width, height))}"

    @cached_property
    def _array(self) -> Array | DiskArray:
        spill = Spill(int(np.prod(self._shape)), np.dtype(f"u{self._bits // 8}"), tuning.IMAGE_BYTES)
        for file in self._files:
            spill.add(_pixels(file, self._shape, self._bits))
        return spill.array()

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        return source_of(self._array, columns, weights)

    def traits(self, columns: Positions) -> Traits:
        return {"image_shape": self._shape, "image_bits": self._bits}

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        shape = traits.get("image_shape", self._shape)
        if traits.get("image_bits", self._bits) != self._bits:
            raise InputError(f"These images have {self._bits} bits a pixel, unlike the model's. Convert them.")
        if shape[:2] != self._shape[:2]:
            theirs = _size(shape[1::-1])
            raise InputError(
                f"These images are {_size(self._shape[1::-1])} pixels, and the model's {theirs}.",
                advise("Use", resize=theirs),
            )
        if shape == self._shape:
            return self
        table = self.copied()
        vars(table).pop("_array", None)
        table._take_shape(shape)
        table.notes = [
            *self.notes,
            note("images", f"Read the images as {'colour' if shape[2:] else 'grey'}, like the model's."),
        ]
        return table
