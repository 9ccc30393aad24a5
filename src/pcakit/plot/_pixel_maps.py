"""The scores of a raster's pixels, or of an image's patches, as pictures."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from pcakit._base import Array, Floats, InputError
from pcakit._model import Projection
from pcakit._shapes.axes import picture_dims
from pcakit._shapes.shape import Shape
from pcakit._sources import Table
from pcakit.plot._basis import Basis
from pcakit.plot._canvas import PLAIN, caption, font_size
from pcakit.plot._tiles import Tiling, add_color_bar, colors_about_zero

#: A larger picture shows only every so many pixels.
_MAX_SIDE = 1000
_MAX_PICTURES = 8
#: Each colour runs between these quantiles of its scores.
_STRETCH = 0.02, 0.98
#: A vision transformer puts so many other tokens before its patches: none, one for the class, or that and registers.
_LEADING_TOKENS = 0, 1, 2, 5
_MIN_PATCHES = 4


class _Frames(NamedTuple):
    """How a table's rows make pictures. Each has `n_leading` other rows, and then its pixels line by line."""

    n_pictures: int
    height: int
    width: int
    n_leading: int = 0
    #: Whether the rows run down each column first.
    is_turned: bool = False
    #: Whether the size was worked out from the number of rows.
    is_guess: bool = False


def _frames_of(table: Table) -> _Frames | None:
    shape = table.shape_of_rows()
    if shape is None and table.origin.whole is not None:  # some pixels were left out
        return None
    dims = [] if shape is None else [dim for dim in shape.row_dims if shape.sizes[dim] > 1]
    lengths: tuple[int, ...] = shape.lengths(dims) if dims else (table.n_rows,)
    picture = picture_dims(shape, dims) if dims else None
    if picture is not None:
        if set(dims[-2:]) != set(picture):
            return None
        return _Frames(math.prod(lengths[:-2]), lengths[-2], lengths[-1], is_turned=picture[0] == dims[-1])
    if table.labelled and len(dims) < 2:
        return None
    as_tokens = _as_tokens(math.prod(lengths[:-1]), lengths[-1])
    # Two dimensions are a batch of sequences if the second is far the longer.
    is_batch = len(lengths) == 2 and lengths[1] > 4 * lengths[0]
    if len(lengths) < 2 or is_batch:
        return as_tokens
    return _Frames(math.prod(lengths[:-2]), lengths[-2], lengths[-1])


def _as_tokens(n_pictures: int, n_tokens: int) -> _Frames | None:
    for n_leading in _LEADING_TOKENS:
        side = math.isqrt(max(0, n_tokens - n_leading))
        if side >= _MIN_PATCHES and side**2 == n_tokens - n_leading:
            return _Frames(n_pictures, side, side, n_leading, is_guess=True)
    return None


def has_pixels(table: Table) -> bool:
    """Whether the rows are known to be the pixels of a picture."""
    shape = table.origin.shape
    return shape is not None and picture_dims(shape, shape.row_dims) is not None and _frames_of(table) is not None


class PixelMaps(NamedTuple):
    basis: Basis
    components: Sequence[int]
    shape: Shape | None
    frames: _Frames
    #: Pictures × lines × pixels × components.
    scores: Floats

    @classmethod
    def of(cls, basis: Basis, table: Table, components: Sequence[int]) -> "PixelMaps":
        frames = _frames_of(table)
        if frames is None:
            raise InputError(
                "These rows make no picture. Give a raster, or features whose last dimensions of rows are the height "
                "and the width."
            )
        scores = _thinned_scores(basis, table, components, frames)
        if not np.isfinite(scores).any():
            raise InputError("There is no pixel to draw: those that were sampled are all no-data.")
        return cls(basis, components, table.origin.shape, frames, scores.swapaxes(1, 2) if frames.is_turned else scores)

    @property
    def _is_in_colour(self) -> bool:
        return len(self.components) == 3

    @property
    def tiling(self) -> Tiling:
        n_pictures, height, width, n_components = self.scores.shape
        n_tiles = n_pictures if self._is_in_colour else n_components
        return Tiling(n_tiles, n_across=min(n_tiles, 4 if n_tiles > 4 else 2), aspect=height / width)

    def draw(self, ax: Axes | None) -> Axes:
        tiles = self.tiling.axes(ax)
        low, high = np.nanquantile(self.scores.reshape(-1, len(self.components)), _STRETCH, axis=0)
        titles = [self.basis.title(component) for component in self.components]
        sentences = []
        if self._is_in_colour:
            for tile, picture in zip(tiles, self.scores, strict=True):
                levels = ((picture - low) / np.where(high > low, high - low, 1)).clip(0, 1)
                self._show(tile, np.dstack([np.nan_to_num(levels), np.isfinite(levels[..., 0])]))
            sentences.append(f"Red is {titles[0]}, green {titles[1]} and blue {titles[2]}.")
        else:
            for column, (tile, title) in enumerate(zip(tiles, titles, strict=True)):
                colors = colors_about_zero(max(-low[column], high[column]))
                add_color_bar(tile, self._show(tile, self.scores[0, ..., column], **colors))
                tile.set_title(title, fontsize=font_size(tile, 10), **PLAIN)
        n_shown = len(self.scores) if self._is_in_colour else 1
        if n_shown < self.frames.n_pictures:
            sentences.append(f"The first {n_shown} of {self.frames.n_pictures:,} pictures.")
        if self.frames.is_guess:
            after = f", after the first {self.frames.n_leading}" if self.frames.n_leading else ""
            sentences.append(f"The rows are taken as {self.frames.height} × {self.frames.width} patches{after}.")
        if sentences:
            caption(tiles[-1], " ".join(sentences))
        return tiles[0]

    def _show(self, ax: Axes, picture: Array, **colors: Any) -> AxesImage:
        """Draws a picture, north up and on the map's coordinates if it has such."""
        extent = self._extent()
        image = ax.imshow(picture.astype(np.float32), extent=extent, interpolation="nearest", **colors)
        ax.spines[:].set_visible(False)
        if extent is None:
            ax.set(xticks=[], yticks=[])
            return image
        ax.set(xlim=sorted(extent[:2]), ylim=sorted(extent[2:]))
        ax.ticklabel_format(style="plain", useOffset=False)
        ax.tick_params(labelsize=font_size(ax, 8))
        for axis in ax.xaxis, ax.yaxis:
            axis.set_major_locator(MaxNLocator(4))
        return image

    def _extent(self) -> tuple[float, float, float, float] | None:
        """The coordinates of the left, right, last and first edges."""
        picture = None if self.shape is None else picture_dims(self.shape, self.shape.row_dims)
        if self.shape is None or picture is None:
            return None
        edges = []
        for coordinate in map(self.shape.along, picture):
            if coordinate is None or coordinate.values.dtype.kind not in "iuf":
                return None
            first, last = map(float, coordinate.values[[0, -1]])
            half_step = (last - first) / (len(coordinate.values) - 1) / 2
            edges.append((first - half_step, last + half_step))
        (top, bottom), (left, right) = edges
        return left, right, bottom, top


def _thinned_scores(basis: Basis, table: Table, components: Sequence[int], frames: _Frames) -> Array:
    """The scores of the first pictures, at every so many pixels each way. It takes one pass."""
    stride = math.ceil(max(frames.height, frames.width) / _MAX_SIDE)
    n_pictures = min(frames.n_pictures, _MAX_PICTURES)
    lengths = n_pictures, math.ceil(frames.height / stride), math.ceil(frames.width / stride)
    picture, line, place = np.ogrid[tuple(map(slice, lengths))]
    rows_each = frames.n_leading + frames.height * frames.width
    rows = (picture * rows_each + frames.n_leading + (line * frames.width + place) * stride).ravel()

    directions, offsets = basis.scoring(components)
    projection = Projection(basis.result, table, unbiased=None)
    scores = np.empty((len(rows), len(components)), np.float32)
    for part in projection.parts():
        start, stop = np.searchsorted(rows, [part.first_row, part.first_row + part.source.n_rows])
        if start < stop:
            scores[start:stop] = projection.scores(part, directions)[rows[start:stop] - part.first_row] + offsets
    return scores.reshape(*lengths, len(components))
