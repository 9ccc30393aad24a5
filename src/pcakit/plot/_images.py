"""A model of images, as images: the mean, the components, and one image rebuilt from more and more of them."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from pcakit._base import ROWS, Array, Floats, InputError, counted, whole_number
from pcakit._formats.writers.tables import named_rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Projection, Result, Rotation, as_rows
from pcakit._model.rebuilding import inverse_transform
from pcakit._sources import ArraySource, Part, Table
from pcakit.plot._basis import Basis
from pcakit.plot._canvas import PLAIN, axes_or_new, caption, font_size, is_small
from pcakit.plot._wording import short

#: Pictures, each as its title and its values from 0 to 1.
Tiles = list[tuple[str, Floats]]
_COLUMNS = 6
_WIDTH_IN_INCHES = 7.5


class Pictures:
    """Turns the components and the rows of a model of images back into pictures."""

    def __init__(self, basis: Basis, shape: Sequence[int] | None = None) -> None:
        self._basis = basis
        self._result = result = basis.result
        self.shape = _checked_shape(result, shape)
        self._recoding = result.steps.recoding
        # White is known for files. For arrays, the mean and two deviations show the range that is in use.
        fill = result.steps.fill_values
        spread = 2 * result.training.deviation
        low, self._mean, high = self._recoding.undo(np.array([fill - spread, fill, fill + spread]))
        self._black = 0 if self._mean.min() >= 0 else low.min()
        self._white = high.max()
        traits = result.layout.traits
        if "image_bits" in traits and all(step.is_reversible for step in self._recoding):
            self._white = 2 ** traits["image_bits"] - 1

    def _picture(self, row: Floats) -> Floats:
        """A row in the data's units as an image, from 0 for black to 1 for white."""
        levels = (row - self._black) / (self._white - self._black or 1)
        (image,) = self._result.layout.as_images(levels[None], self.shape)
        return np.asarray(image.clip(0, 1))

    def thumbnails(self, z: Floats, max_side: int) -> Array:
        """Prepared rows as 8-bit images, no longer than `max_side` either way."""
        factor = math.ceil(max(self.shape[:2]) / max_side)
        rows = self._recoding.undo(np.nan_to_num(z) * self._result.scale + self._result.mean)
        images = [Image.fromarray(np.rint(255 * self._picture(row)).astype("u1")) for row in rows]
        return np.array([image.reduce(factor) for image in images])

    def components(self, count: int) -> Tiles:
        """The mean image and so many leading components, in which mid grey is 0."""
        directions = self._basis.loadings.T if self._basis.rotation else self._result.components
        tiles = [("mean", self._picture(self._mean))]
        for component, image in enumerate(self._result.layout.as_images(directions[:count], self.shape)):
            tiles.append((self._basis.title(component), 0.5 + image / 2 / np.abs(image).max()))
        return tiles

    def rebuilt(self, table: Table, row: int, n_steps: int) -> Tiles:
        """One image rebuilt from more and more components, in up to `n_steps` steps, and then the image itself."""
        result = self._result
        projection = Projection(result, table)
        part = next((part for part in projection.parts() if row < part.first_row + part.source.n_rows), None)
        if part is None:
            raise InputError(f"row={row} is past the last image. Rows are counted from 0.")
        position = row - part.first_row
        values = part.source.load(ROWS, slice(position, position + 1)).toarray()
        source = ArraySource(values, columns=None, weights=None)
        (scores,) = projection.scores(Part(source=source, first_row=row, row_names=None, labels=[]), result.components)
        (original,) = self._recoding.undo(self._recoding.recoded(values))  # as near as a rebuilt row can come
        if result.layout.keep is not None:
            original = original[result.layout.keep]
        counts = np.unique(np.geomspace(1, result.n_components, n_steps).round().astype(int)).tolist()
        stages = [(counted(k, "component"), inverse_transform(result.leading(k), scores[:k])) for k in counts]
        names = named_rows(part.row_names)
        stages.append((f"row {row}" if names is None else str(names[position]), original))
        return [(title, self._picture(stage)) for title, stage in stages]

    def height(self, groups: Sequence[Tiles], n_columns: int, width: float) -> float:
        """The height of a grid of these tiles that has this width, both in inches."""
        n_rows = len(_in_rows(groups, n_columns))
        return min(12, 0.3 + n_rows * (0.25 + width / n_columns * self.shape[0] / self.shape[1]))

    def draw(self, ax: Axes, groups: Sequence[Tiles], n_columns: int) -> Axes:
        """Draws the tiles in a grid, in which each group starts a row."""
        if is_small(ax):
            n_columns = min(n_columns, 4)
        rows = _in_rows(groups, n_columns)
        # The unit of length is a tile's width.
        tile_height = self.shape[0] / self.shape[1]
        step_across = max(1.06, tile_height / 3)
        step_down = tile_height + max(0.24, tile_height / 10)
        for i, tiles in enumerate(rows):
            for j, (title, image) in enumerate(tiles):
                left, top = j * step_across, i * step_down
                ax.imshow(image, "gray", vmin=0, vmax=1, extent=(left, left + 1, top + tile_height, top))
                _write_title(ax, left + 0.5, top - 0.02, title)
        title_room = step_down - tile_height
        ax.set(xlim=(-0.03, step_across * max(map(len, rows))), ylim=(len(rows) * step_down - title_room, -title_room))
        ax.set(xticks=[], yticks=[], frame_on=False)
        return ax


def _checked_shape(result: Result, image_shape: Sequence[int] | None) -> list[int]:
    """The shape that the user gave, or else that of the images that were fitted."""
    layout = result.layout
    if image_shape is None and "image_shape" not in layout.traits:
        raise InputError("The model was not fitted to a folder of images. Give their height and width as image_shape=.")
    shape = list(layout.traits["image_shape"] if image_shape is None else image_shape)
    fits = layout.variable_positions().max() < math.prod(shape) <= layout.width
    if len(shape) < 2 or shape[2:] not in ([], [3]) or not fits:
        raise InputError(
            f"image_shape must be (height, width) or (height, width, 3), with {len(result.mean):,} values in all, "
            f"not {image_shape!r}."
        )
    return shape


def _in_rows(groups: Sequence[Tiles], n_columns: int) -> list[Tiles]:
    return [group[first : first + n_columns] for group in groups for first in range(0, len(group), n_columns)]


def _write_title(ax: Axes, x: float, y: float, title: str) -> None:
    if is_small(ax):
        title = re.sub(r"^(\d+) component(s?)$", r"\1 PC\2", title)
    ax.text(x, y, short(title, 17), ha="center", va="bottom", fontsize=font_size(ax, 8), **PLAIN)


@naming_absent_libraries
def eigenimages(
    model: Model | Rotation,
    data: Any = None,
    *,
    top: int = 11,
    row: int = 0,
    image_shape: Sequence[int] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The mean image and the `top` components; with `data`, also its `row` rebuilt from more and more components.

    A model of a folder knows its images' shape. For an array, give it as (height, width) or (height, width, 3).
    """
    basis = Basis.of_model(model)
    pictures = Pictures(basis, image_shape)
    groups = [pictures.components(whole_number("top", top, 1))]
    if data is not None:
        table, _ = as_rows(data)
        groups.append(pictures.rebuilt(table, whole_number("row", row, 0), n_steps=_COLUMNS - 1))
    height = pictures.height(groups, _COLUMNS, _WIDTH_IN_INCHES)
    ax = axes_or_new(ax, (_WIDTH_IN_INCHES, height), power=0.3)
    pictures.draw(ax, groups, _COLUMNS)
    caption(ax, f"The first {len(groups[0]) - 1} of {len(basis.names)}. In a component, mid grey is 0.")
    return ax
