"""One image file, through Pillow: whether it is one, what its header says, and its pixels."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from pcakit._base import Array, InputError

#: Pillow opens these formats too, but they are seldom pictures, or need other programs.
_NOT_PICTURES = {"BUFR", "EPS", "FITS", "GRIB", "HDF5", "ICO", "MPEG", "WMF"}
#: The EXIF orientations that swap the width and the height.
_QUARTER_TURNS = 5, 6, 7, 8


class Header(NamedTuple):
    size: tuple[int, int]  # width and height, as shown
    is_color: bool
    bits: int
    is_transparent: bool
    n_frames: int


def is_image(path: str) -> bool:
    """Whether a file has the ending of a picture that Pillow can open, and is not hidden."""
    form = Image.registered_extensions().get(Path(path).suffix.lower())
    return form in Image.OPEN and form not in _NOT_PICTURES and not os.path.basename(path).startswith(".")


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


def read_header(path: str) -> Header:
    """What a file says of its image. One whose pixels could not be read exactly is refused."""
    with _opened(path) as image:
        if image.mode == "F":
            raise InputError(f"{path!r} holds floating-point pixels. Pass such images as an array or a .npy file.")
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        is_turned = orientation in _QUARTER_TURNS and image.format != "TIFF"  # whose size is turned already
        is_color = _is_color(image)
        stored_bits = _stored_bits(image)
        is_deep_grey = image.mode.startswith("I")
        if stored_bits > 8 and not is_deep_grey:
            raise InputError(
                f"{path!r} has {stored_bits}-bit colour, which Pillow would cut to 8 bits. "
                "Convert it, or pass an array."
            )
        return Header(
            size=(image.height, image.width) if is_turned else image.size,
            is_color=is_color,
            bits=16 if is_deep_grey else 8,
            is_transparent=image.has_transparency_data,
            n_frames=getattr(image, "n_frames", 1),
        )


def _is_color(image: Image.Image) -> bool:
    if image.mode not in ("P", "PA"):
        return Image.getmodebase(image.mode) != "L"
    palette = np.reshape(image.getpalette() or [0, 0, 0], (-1, 3))
    return bool(np.ptp(palette, axis=1).any())


def _stored_bits(image: Image.Image) -> int:
    """The bits of a channel in the file, as far as its decoder's arguments show them, or else 0."""
    tiles = getattr(image, "tile", ())
    ppm_maxima = [int(tile.args[-1]) for tile in tiles if tile.codec_name.startswith("ppm") and image.mode != "1"]
    if any(";16B" in str(tile.args) or ";16L" in str(tile.args) for tile in tiles):
        return 16
    return max(ppm_maxima, default=0).bit_length()


def read_pixels(path: str, shape: Sequence[int], bits: int) -> Array:
    """An image as one row: upright, on white, and stretched to `shape`, which is height, width and any channels."""
    height, width, *channels = shape
    with _opened(path) as stored:
        image = ImageOps.exif_transpose(stored)
        if bits == 16:
            image = image.convert("I")
            levels = np.asarray(image)
            if levels.min() < 0 or levels.max() >= 1 << 16:
                raise InputError(
                    f"{path!r} has more than 16 bits a pixel. Pass such images as an array or a .npy file."
                )
        else:
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            image = image.convert("RGB" if channels else "L")
        pixels = np.asarray(image.resize((width, height), Image.Resampling.LANCZOS))
    return pixels.clip(0, (1 << bits) - 1).reshape(1, -1)
