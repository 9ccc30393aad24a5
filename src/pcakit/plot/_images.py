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
from pcakit._model import Model, Projection, Rotation, as_rows
from pcakit._model.rebuilding import inverse_transform
from pcakit._sources import ArraySource, Part, Table
from pcakit.plot._basis import Basis
from pcakit.plot._canvas import PLAIN, axes_or_new, caption, font, is_small, short

#: A picture's title, and its values from 0 to 1.
Tiles = list[tuple[str, Floats]]
_COLUMNS = 6


class Pictures:
    def __init__(self, basis: Basis, shape: Sequence[int] | None = None) -> None:
        self._basis, traits = basis, (model := basis.model).layout.traits
        if shape is None and "image_shape" not in traits:
            raise InputError(
                "The model was not fitted to a folder of images. Give their height and width as image_shape=."
            )
        self._model, self.shape = model, list(traits["image_shape"] if shape is None else shape)
        fits = model.layout.variable_positions().max() < math.prod(self.shape) <= model.layout.width
        if len(self.shape) < 2 or self.shape[2:] not in ([], [3]) or not fits:
            raise InputError(
                f"image_shape must be (height, width) or (height, width, 3), with {len(model.mean):,} values in all, "
                f"not {shape!r}."
            )
        self._recoding, fill, spread = model.steps.recoding, model.steps.fill_values, 2 * model.training.deviation
        # White is known for files. For arrays, the mean and two deviations show the range that is in use.
        low, self._mean, high = self._recoding.undo(np.array([fill - spread, fill, fill + spread]))
        self._black, self._white = 0 if self._mean.min() >= 0 else low.min(), high.max()
        if "image_bits" in traits and all(step.is_reversible for step in self._recoding):
            self._white = 2 ** traits["image_bits"] - 1

    def _picture(self, row: Floats) -> Floats:
        levels = (row - self._black) / (self._white - self._black or 1)
        return np.asarray(self._model.layout.as_images(levels[None], self.shape)[0].clip(0, 1))

    def small(self, z: Floats, side: int) -> Array:
        """Prepared rows as 8-bit images, no longer than this either way."""
        step, rows = -(-max(self.shape[:2]) // side), np.nan_to_num(z) * self._model.scale + self._model.mean
        images = [Image.fromarray(np.rint(255 * self._picture(own)).astype("u1")) for own in self._recoding.undo(rows)]
        return np.array([own.reduce(step) for own in images])

    def components(self, count: int) -> Tiles:
        model, basis = self._model, self._basis
        images = model.layout.as_images(
            basis.loadings.T[:count] if basis.rotation else model.components[:count], self.shape
        )
        own = [(basis.title(i), 0.5 + image / 2 / np.abs(image).max()) for i, image in enumerate(images)]
        return [("mean", self._picture(self._mean)), *own]

    def rebuilt(self, table: Table, row: int, n_steps: int) -> Tiles:
        model, projection = self._model, Projection(self._model, table)
        part = next((own for own in projection.parts() if row < own.first_row + own.source.n_rows), None)
        if part is None:
            raise InputError(f"row={row} is past the last image. Rows are counted from 0.")
        at, names = row - part.first_row, named_rows(part.row_names)
        values = part.source.load(ROWS, slice(at, at + 1)).toarray()
        (scores,) = projection.scores(Part(ArraySource(values, None, None), row, None, []), model.components)
        values = self._recoding.undo(self._recoding.recoded(values))  # as near as a rebuilt row can come
        counts = np.unique(np.geomspace(1, model.n_components, n_steps).round().astype(int)).tolist()
        steps = [(counted(k, "component"), inverse_transform(model.leading(k), scores[:k])) for k in counts]
        original = values[0] if model.layout.keep is None else values[0, model.layout.keep]
        steps.append((f"row {row}" if names is None else str(names[at]), original))
        return [(title, self._picture(own)) for title, own in steps]

    def height(self, n_rows: int, n_columns: int, width: float) -> float:
        """In inches, for a grid of this width."""
        return min(12, 0.3 + n_rows * (0.25 + width / n_columns * self.shape[0] / self.shape[1]))

    def draw(self, ax: Axes, groups: Sequence[Tiles], n_columns: int) -> Axes:
        """Each group starts a row."""
        n_columns = min(n_columns, 4) if is_small(ax) else n_columns
        rows = [group[first : first + n_columns] for group in groups for first in range(0, len(group), n_columns)]
        tall = self.shape[0] / self.shape[1]
        across, down = max(1.06, tall / 3), tall + max(0.24, tall / 10)
        for i, tiles in enumerate(rows):
            for j, (title, image) in enumerate(tiles):
                left, top = j * across, i * down
                ax.imshow(image, "gray", vmin=0, vmax=1, extent=(left, left + 1, top + tall, top))
                title = re.sub(r"^(\d+) component(s?)$", r"\1 PC\2", title) if is_small(ax) else title
                ax.text(
                    left + 0.5, top - 0.02, short(title, 17), ha="center", va="bottom", fontsize=font(ax, 8), **PLAIN
                )
        ax.set(xlim=(-0.03, across * max(map(len, rows))), ylim=(len(rows) * down - (down - tall), tall - down))
        ax.set(xticks=[], yticks=[], frame_on=False)
        return ax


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
    pictures = Pictures(basis := Basis.of_model(model), image_shape)
    groups = [pictures.components(whole_number("top", top, 1))]
    if data is not None:
        groups.append(pictures.rebuilt(as_rows(data)[0], whole_number("row", row, 0), _COLUMNS - 1))
    n_rows = sum(-(-len(group) // _COLUMNS) for group in groups)
    ax = pictures.draw(axes_or_new(ax, (7.5, pictures.height(n_rows, _COLUMNS, 7.5)), 0.3), groups, _COLUMNS)
    caption(ax, f"The first {len(groups[0]) - 1} of {len(basis.names)}. In a component, mid grey is 0.")
    return ax
