"""Images as rows of pixels."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import product
from pathlib import Path, PurePosixPath

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError, Positions, counted, listed, natural_order, tuning
from pcakit._findings import Finding, advise, note
from pcakit._formats.folders import walked
from pcakit._formats.images.decoding import Header, is_image, read_header, read_pixels
from pcakit._sources import Field, Origin, SliceableSource, Traits
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.disk import DiskArray, Spill, source_of
from pcakit._sources.table import Table

#: The most values that one image may have.
_MAX_VALUES = 1 << 22
#: The width that is advised for images with more.
_ADVISED_WIDTH = 256
_CHANNELS = ("_red", "_green", "_blue")
_IMAGES = Field(name="images", is_free_form=False, row_names="the files' paths", takes_id_column=False)


class ImageTable(AnnotatedTable):
    """A row for each image in some files and folders, labelled by its subfolder.

    The pixels are decoded when they are first needed, by which time a model may have asked for grey or colour.
    """

    origin = Origin(field=_IMAGES)

    def __init__(self, paths: Sequence[str], resize: tuple[int, int] | None = None) -> None:
        self._files, skipped = _image_files(paths)
        headers = [read_header(file) for file in self._files]
        width, height = _shared_size(self._files, headers) if resize is None else resize
        self._bits = _shared_bits(self._files, headers)

        names = _relative_names(self._files, paths)
        folders = [str(name.parent) if name.parent.name else None for name in names]
        self.index = pl.Series("image", [os.fsencode(name).decode(errors="replace") for name in names])
        self.label_series = [pl.Series("folder", folders, pl.String)] if any(folders) else []
        has_color = any(header.is_color for header in headers)
        self._take_shape([height, width, 3] if has_color else [height, width])
        self.notes = _describe_reading(headers, skipped)

    def _take_shape(self, shape: list[int]) -> None:
        """Names a variable for each value of an image of this height, width and any channels."""
        self._shape = shape
        height, width = shape[:2]
        is_color = len(shape) == 3
        n_values = np.prod(shape)
        if n_values > _MAX_VALUES:
            smaller = _spelled(_ADVISED_WIDTH, max(1, _ADVISED_WIDTH * height // width))
            raise InputError(
                f"An image of {_spelled(width, height)} has {n_values:,} values, and the limit is {_MAX_VALUES:,}.",
                advise("Make them smaller with", resize=smaller),
            )
        channels = _CHANNELS if is_color else ("",)
        names = [f"y{y}x{x}{channel}" for y, x, channel in product(range(height), range(width), channels)]
        self.annotate(names, self.index, self.label_series)
        self.description = f"{self._bits}-bit {_colour_or_grey(shape)} images, {_spelled(width, height)}"

    @cached_property
    def _array(self) -> Array | DiskArray:
        spill = Spill(int(np.prod(self._shape)), np.dtype(f"u{self._bits // 8}"), tuning.IMAGE_BYTES)
        for file in self._files:
            spill.add(read_pixels(file, self._shape, self._bits))
        return spill.array()

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        return source_of(self._array, columns, weights)

    def traits(self, columns: Positions) -> Traits:
        return {"image_shape": self._shape, "image_bits": self._bits}

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> Table:
        """The images in grey or in colour, as a model's were. Another size or depth is refused."""
        shape = traits.get("image_shape", self._shape)
        if traits.get("image_bits", self._bits) != self._bits:
            raise InputError(f"These images have {self._bits} bits a pixel, unlike the model's. Convert them.")
        if shape[:2] != self._shape[:2]:
            size = _spelled(width=self._shape[1], height=self._shape[0])
            model_size = _spelled(width=shape[1], height=shape[0])
            raise InputError(
                f"These images are {size} pixels, and the model's {model_size}.", advise("Use", resize=model_size)
            )
        if shape == self._shape:
            return self
        table = self.copied()
        with suppress(AttributeError):  # unless the pixels have not been decoded yet
            del table._array
        table._take_shape(shape)
        table.notes = [*self.notes, note("images", f"Read the images as {_colour_or_grey(shape)}, like the model's.")]
        return table


def _spelled(width: int, height: int) -> str:
    """A size as the option `resize` takes it."""
    return f"{width}x{height}"


def _colour_or_grey(shape: Sequence[int]) -> str:
    return "colour" if len(shape) > 2 else "grey"


def _image_files(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The images among these files and under these folders, and the other files."""
    files = []
    for path in paths:
        files += _files_under(path) if os.path.isdir(path) else [path]
    images = [file for file in files if is_image(file)]
    others = [file for file in files if not is_image(file)]
    if not images:
        ending = Path(others[0]).suffix if others else ".parquet"
        pattern = os.path.join(paths[0], f"*{ending}")
        raise InputError(
            f"{paths[0]!r} is a folder with no images, Parquet or Cell Ranger matrix. To read tables in it, "
            f"name them, as in {pattern!r}."
        )
    if len(paths) > 1 and len(set(map(os.path.realpath, images))) < len(images):
        raise InputError("An image is in more than one of these paths, and would count twice. Name the folder once.")
    return images, others


def _files_under(folder: str) -> list[str]:
    """The files under a folder, in natural order. A subfolder that links lead to counts once, where it comes first."""
    visible = walked(folder, lambda entry: entry.is_dir() and entry.name.startswith((".", "__MACOSX")))
    files = sorted(visible, key=lambda file: [natural_order(part) for part in Path(file).parts])
    first_by_real_path: dict[str, str] = {}
    for parent in dict.fromkeys(map(os.path.dirname, files)):
        first_by_real_path.setdefault(os.path.realpath(parent), parent)
    counted_parents = set(first_by_real_path.values())
    return [file for file in files if os.path.dirname(file) in counted_parents]


def _relative_names(files: Sequence[str], paths: Sequence[str]) -> list[PurePosixPath]:
    """Each file's path from the deepest folder that holds all the paths that the user gave."""
    folders = [os.path.abspath(path if os.path.isdir(path) else Path(path).parent) for path in paths]
    root = os.path.commonpath(folders)
    return [PurePosixPath(*Path(os.path.abspath(file)).relative_to(root).parts) for file in files]


def _shared_size(files: Sequence[str], headers: Sequence[Header]) -> tuple[int, int]:
    """The width and the height that all the images have. The first that is unlike most is refused."""
    usual, count = Counter(header.size for header in headers).most_common(1)[0]
    for file, header in zip(files, headers, strict=True):
        if header.size != usual:
            usual_size = _spelled(*usual)
            raise InputError(
                f"{file!r} is {_spelled(*header.size)} pixels, and {count:,} of the {len(files):,} images are "
                f"{usual_size}.",
                " Move it away.",
                advise("Or give them one size with", resize=usual_size),
            )
    return usual


def _shared_bits(files: Sequence[str], headers: Sequence[Header]) -> int:
    """The bits a pixel that all the images have. The first that is unlike most is refused."""
    usual, _ = Counter(header.bits for header in headers).most_common(1)[0]
    for file, header in zip(files, headers, strict=True):
        if header.bits != usual:
            raise InputError(f"{file!r} has {header.bits} bits a pixel, and most have {usual}. Save them all one way.")
    return usual


def _describe_reading(headers: Sequence[Header], skipped: Sequence[str]) -> list[Finding]:
    messages = []
    if skipped:
        messages.append(f"Skipped {counted(len(skipped), 'file')} of other kinds: {listed(skipped)}.")
    n_grey = sum(not header.is_color for header in headers)
    if 0 < n_grey < len(headers):
        messages.append(f"Read {counted(n_grey, 'grey image')} as colour, like the rest.")
    if any(header.is_transparent and header.bits == 8 for header in headers):
        messages.append("Transparent pixels were put on white.")
    if any(header.n_frames > 1 for header in headers):
        messages.append("Only the first frame of each file was read.")
    return [note("images", message) for message in messages]
