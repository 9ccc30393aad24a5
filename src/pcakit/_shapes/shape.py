"""`Shape`: the dimensions, coordinates and attributes of data of any rank, and which dimensions count the rows."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from pcakit._base import Array, Positions
from pcakit._base.url import without_secrets
from pcakit._sources import default_name

#: What holds the data, and so what a result is. A file gives a DataArray for one layer, and a Dataset for several.
Kind = Literal["array", "DataArray", "Dataset", "file"]
KINDS = "array", "DataArray", "Dataset", "file"
#: The dimension of a result that has an entry for each component.
COMPONENT = "component"
_SHORT_NAMES = {"latitude": "lat", "longitude": "lon"}


class Coordinate(NamedTuple):
    """Values that describe places along some dimensions, such as their latitudes."""

    dims: tuple[str, ...]
    values: Array
    attrs: Mapping[str, Any] = {}


class Layer(NamedTuple):
    """One array of the data, less its numbers. A Dataset has a layer for each of its variables."""

    name: str | None
    dims: tuple[str, ...]
    attrs: Mapping[str, Any] = {}


@dataclass(frozen=True, eq=False)
class Shape:
    """Rows and cells are both numbered as NumPy's `reshape` does, and the layers' cells follow one another."""

    kind: Kind
    layers: tuple[Layer, ...]
    #: The length of each dimension. Those of a bare array are named by their numbers.
    sizes: Mapping[str, int]
    row_dims: tuple[str, ...] = ()
    coords: Mapping[str, Coordinate] = field(default_factory=dict)
    #: The attributes of a Dataset or a file as a whole.
    attrs: Mapping[str, Any] = field(default_factory=dict)

    def lengths(self, dims: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.sizes[dim] for dim in dims)

    def along(self, dim: str) -> Coordinate | None:
        """The coordinate that has the dimension's own name, if there is one."""
        coordinate = self.coords.get(dim)
        return coordinate if coordinate is not None and coordinate.dims == (dim,) else None

    def coords_within(self, dims: Sequence[str]) -> dict[str, Coordinate]:
        """The coordinates that vary along no other dimensions than these."""
        return {name: coordinate for name, coordinate in self.coords.items() if set(coordinate.dims) <= set(dims)}

    def describe(self, dims: Sequence[str]) -> str:
        """These dimensions with their lengths, as in "lat (18) × lon (30)"."""
        prefix = "dimension " if self.kind == "array" else ""
        return " × ".join(f"{prefix}{dim} ({self.sizes[dim]:,})" for dim in dims)

    # Rows

    @property
    def n_rows(self) -> int:
        return math.prod(self.lengths(self.row_dims))

    def without_rows(self) -> "Shape":
        """What a model keeps: nothing that is about the training rows but the names of their dimensions."""
        sizes = {dim: 0 if dim in self.row_dims else size for dim, size in self.sizes.items()}
        return replace(self, sizes=sizes, coords=self.coords_within(self.cell_dims))

    # Cells

    def cell_dims_of(self, layer: Layer) -> tuple[str, ...]:
        return tuple(dim for dim in layer.dims if dim not in self.row_dims)

    def rows_first(self, layer: Layer) -> Layer:
        """The layer with its dimensions in the order of a matrix: those of the rows, and then those of the cells."""
        return layer._replace(dims=(*self.row_dims, *self.cell_dims_of(layer)))

    @cached_property
    def cell_dims(self) -> tuple[str, ...]:
        """The dimensions of any layer that do not count the rows."""
        return tuple(dict.fromkeys(dim for layer in self.layers for dim in self.cell_dims_of(layer)))

    @cached_property
    def starts(self) -> list[int]:
        """The first cell of each layer, and then the number of all the cells."""
        counts = (math.prod(self.lengths(self.cell_dims_of(layer))) for layer in self.layers)
        return [0, *accumulate(counts)]

    @property
    def n_cells(self) -> int:
        return self.starts[-1]

    def cells_of(self, number: int) -> slice:
        """The cells of the layer at this position."""
        return slice(self.starts[number], self.starts[number + 1])

    def layer_numbers(self, cells: Positions) -> Positions:
        """The position of each cell's layer."""
        return np.searchsorted(self.starts, cells, side="right") - 1

    def layers_with(self, cells: Positions) -> list[int]:
        """The positions of the layers that have any of these cells."""
        return list(np.flatnonzero(np.bincount(self.layer_numbers(cells))).tolist())

    @property
    def is_like_table(self) -> bool:
        """Whether the cells are just the last dimension of one layer, so that a matrix of them means what it says."""
        return len(self.layers) == 1 and self.cell_dims == self.layers[0].dims[-1:]

    def cell_name(self, cell: int) -> str:
        """A cell's name: that of its layer if there are several, and its place along each dimension."""
        number = bisect_right(self.starts, cell) - 1
        layer = self.layers[number]
        dims = self.cell_dims_of(layer)
        rest = cell - self.starts[number]
        indices = []
        for length in reversed(self.lengths(dims)):
            rest, index = divmod(rest, length)
            indices.append(index)
        indices.reverse()

        if self.kind == "array":
            return default_name(cell) if len(dims) < 2 else "V" + "_".join(str(index + 1) for index in indices)
        words = [self.place_name(dim, index) for dim, index in zip(dims, indices, strict=True)]
        if len(self.layers) > 1 or not words:
            words.insert(0, layer.name or default_name(number))
        return " ".join(words)

    def place_name(self, dim: str, index: int) -> str:
        """What a place along one of the cells' dimensions is called, such as "lat=12.5"."""
        return self._place_names[dim][index]

    @cached_property
    def _place_names(self) -> dict[str, list[str]]:
        return {dim: self._names_along(dim) for dim in self.cell_dims}

    def _names_along(self, dim: str) -> list[str]:
        """A text coordinate's own values, or else names such as "lat=12.5". They all differ."""
        coordinate = self.along(dim)
        names = [] if coordinate is None else [_spelled(dim, value) for value in coordinate.values]
        if len(set(names)) == self.sizes[dim]:
            return names
        return [f"{dim}[{index}]" for index in range(self.sizes[dim])]


def spread_over(shape: Shape, coordinate: Coordinate, dims: tuple[str, ...]) -> Array:
    """A coordinate's values, repeated along those of the dimensions that it lacks."""
    in_order = np.transpose(coordinate.values, [coordinate.dims.index(dim) for dim in dims if dim in coordinate.dims])
    lengths = [shape.sizes[dim] if dim in coordinate.dims else 1 for dim in dims]
    return np.broadcast_to(in_order.reshape(lengths), shape.lengths(dims))


def storable(values: Array) -> Array:
    """A coordinate's values, as text if NumPy could store them only by pickling. Text loses any URL's secrets."""
    if values.dtype.kind in "OTU":
        return np.array([without_secrets(str(value)) for value in values.ravel()], str).reshape(values.shape)
    return np.asarray(values)


def _spelled(dim: str, value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    dim = _SHORT_NAMES.get(dim, dim)
    if isinstance(value, np.floating):
        return f"{dim}={value:.{np.finfo(value.dtype).precision if value.itemsize < 8 else 10}g}"
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return f"{dim}={value}"


def boxes(lengths: Sequence[int], first: int, end: int) -> Iterator[tuple[slice, ...]]:
    """The few boxes of an array of these lengths that hold its entries from `first` up to `end`, in their order."""
    if first >= end:
        return
    if not lengths:
        yield ()
        return
    inner = math.prod(lengths[1:])
    while first < end:
        index, offset = divmod(first, inner)
        n_whole = (end - first) // inner
        if offset == 0 and n_whole:
            yield slice(index, index + n_whole), *(slice(0, length) for length in lengths[1:])
            first += n_whole * inner
        else:
            stop = min(inner, offset + end - first)
            for box in boxes(lengths[1:], offset, stop):
                yield slice(index, index + 1), *box
            first += stop - offset
