"""The components of a grid as maps, in the data's own units."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter

from pcakit._base import Array, Floats, Positions
from pcakit._model import Result
from pcakit._model.in_shape import maps_matrix
from pcakit._shapes.area import half_steps
from pcakit._shapes.axes import continuous, latitude_of, longitude_of, picture_dims
from pcakit._shapes.shape import Coordinate, Layer, Shape
from pcakit.plot._basis import Basis
from pcakit.plot._canvas import PLAIN, caption, font_size
from pcakit.plot._tiles import NO_VALUE, Tiling, add_color_bar, colors_about_zero
from pcakit.plot._wording import short

#: The most maps of one component, where it has several arrays or levels.
_MAX_SLICES = 3
#: A map that is less high than this share of its width is stretched to that, and gets the whole width.
_STRIP = 0.2
#: The colours reach this quantile of the sizes, so that a few cells do not make all the others pale.
_QUANTILE = 0.995


def _plane_of(shape: Shape, layer: Layer) -> tuple[str, ...] | None:
    """The dimensions that a map of this layer spans: up and across, or just that of some stations."""
    dims = shape.cell_dims_of(layer)
    long_dims = [dim for dim in dims if shape.sizes[dim] > 1]
    picture = picture_dims(shape, long_dims)
    if picture is not None:
        return picture
    if len(long_dims) > 1:
        longest = sorted(long_dims, key=shape.sizes.__getitem__)[-2:]
        return tuple(dim for dim in long_dims if dim in longest)
    has_positions = latitude_of(shape, long_dims) is not None and longitude_of(shape, long_dims) is not None
    return tuple(long_dims) if has_positions else None


def has_grid(result: Result) -> bool:
    """Whether the variables can be drawn as maps."""
    shape = result.layout.shape
    if shape is None:
        return False
    return any(_plane_of(shape, shape.layers[number]) for number in shape.layers_with(result.layout.positions))


class _Slice(NamedTuple):
    """One plane of a layer, with a map for each component."""

    layer: Layer
    plane: tuple[str, ...]
    #: What tells it from the other slices, if there are any.
    name: str
    values: Floats


class GridMaps:
    def __init__(self, basis: Basis, components: Sequence[int]) -> None:
        self._basis = basis
        self._components = components
        result = basis.result
        # The loadings are of the prepared variables. The divisors undo any scaling, and the weights.
        patterns = (basis.loadings[:, components] * result.scale[:, None]).T
        if result.steps.column_weights is not None:
            patterns[:, result.steps.column_weights == 0] = np.nan
        self._shape, cells = maps_matrix(result.layout, patterns, [basis.names[each] for each in components])
        slices = list(self._all_slices(cells))
        self._n_slices = len(slices)
        self._slices = slices[:_MAX_SLICES]

    def _all_slices(self, cells: Floats) -> Iterator[_Slice]:
        """A plane of each layer in turn. Of too many planes, those that the components change most come first."""
        by_layer = [list(self._slices_of(number, cells)) for number in range(len(self._shape.layers))]
        if sum(map(len, by_layer)) > _MAX_SLICES:
            for slices_of_layer in by_layer:
                slices_of_layer.sort(key=lambda piece: -np.nansum(np.square(piece.values)))
        for slices in itertools.zip_longest(*by_layer):
            yield from filter(None, slices)

    def _slices_of(self, number: int, cells: Floats) -> Iterator[_Slice]:
        shape = self._shape
        layer = shape.layers[number]
        plane = _plane_of(shape, layer)
        if plane is None:
            return
        dims = shape.cell_dims_of(layer)
        others = [dim for dim in dims if dim not in plane]
        values = cells[:, shape.cells_of(number)].reshape(-1, *shape.lengths(dims))
        values = values.transpose(*(1 + dims.index(dim) for dim in others), 0, *(1 + dims.index(dim) for dim in plane))
        for place in np.ndindex(shape.lengths(others)):
            words = [str(layer.name)] if len(shape.layers) > 1 else []
            words += [shape.place_name(dim, at) for dim, at in zip(others, place, strict=True) if shape.sizes[dim] > 1]
            if np.isfinite(values[place]).any():
                yield _Slice(layer, plane, " ".join(words), values[place])

    @property
    def tiling(self) -> Tiling:
        """A row for each component if it has several slices, and otherwise two components across."""
        n_slices, n_components = len(self._slices), len(self._components)
        aspect = self._aspect(self._slices[0])
        n_across = n_slices if n_slices > 1 else min(2, n_components)
        if aspect is not None and aspect < _STRIP and n_slices == 1:
            return Tiling(n_components, n_across=1, aspect=_STRIP)
        return Tiling(n_slices * n_components, n_across, 0.7 if aspect is None else max(_STRIP, aspect))

    def _aspect(self, piece: _Slice) -> float | None:
        """A map's height over its width, if its two axes have one unit."""
        is_map = len(piece.plane) == 1 or picture_dims(self._shape, piece.plane) is not None
        if not (is_map or self._shape.kind == "array"):
            return None
        across, up = self._positions(piece)
        return float((np.nanmax(up) - np.nanmin(up)) / (np.nanmax(across) - np.nanmin(across) or 1))

    def draw(self, ax: Axes | None) -> Axes:
        tiles = self.tiling.axes(ax)
        for tile, (row, piece) in zip(
            tiles, itertools.product(range(len(self._components)), self._slices), strict=True
        ):
            title = f"{self._basis.title(self._components[row])} {short(piece.name)}".strip()
            tile.set_title(title, fontsize=font_size(tile, 10), **PLAIN)
            self._draw_map(tile, piece, piece.values[row])
        if self._n_slices > _MAX_SLICES:
            caption(tiles[-1], f"The {_MAX_SLICES} of {self._n_slices:,} planes that change most.")
        return tiles[0]

    def _geographic(self, piece: _Slice) -> tuple[Coordinate, Coordinate] | None:
        """The longitudes and latitudes, unless the grid is curved. Such a grid is drawn by its indices."""
        longitude, latitude = longitude_of(self._shape, piece.plane), latitude_of(self._shape, piece.plane)
        if longitude is None or latitude is None or len(latitude.dims) > 1 or len(longitude.dims) > 1:
            return None
        return longitude, latitude

    def _positions(self, piece: _Slice) -> tuple[Array, Array]:
        """Where the cells lie across and up."""
        geographic = self._geographic(piece)
        if geographic is not None:
            longitude, latitude = (each.values.astype(float) for each in geographic)
            return (longitude if len(piece.plane) == 1 else continuous(longitude)), latitude
        up, across = map(self._along, piece.plane)
        return across, up

    def _along(self, dim: str) -> Array:
        """A dimension's coordinate if that is of numbers in order, and otherwise its indices."""
        coordinate = self._shape.along(dim)
        if coordinate is not None and coordinate.values.dtype.kind in "iuf":
            steps = np.diff(coordinate.values.astype(float))
            if (steps > 0).all() or (steps < 0).all():
                return coordinate.values.astype(float)
        return np.arange(self._shape.sizes[dim], dtype=float)

    def _draw_map(self, ax: Axes, piece: _Slice, values: Floats) -> None:
        across, up = self._positions(piece)
        sizes = np.abs(values[np.isfinite(values)])
        limit = float(np.quantile(sizes, _QUANTILE)) or float(sizes.max()) or 1.0
        colors = colors_about_zero(limit)
        drawn: Any
        if len(piece.plane) == 1:
            size = float(np.clip(8000 / len(values), 2, 60))
            drawn = ax.scatter(across, up, size, values, edgecolors=NO_VALUE, linewidths=size / 100, **colors)
            drawn.set_rasterized(len(values) > 5000)
        else:
            (edges_across, places_across), (edges_up, places_up) = _cells_along(across), _cells_along(up)
            latitude = latitude_of(self._shape, piece.plane[:1])
            if latitude is not None and np.array_equal(latitude.values, up):
                edges_up = edges_up.clip(-90, 90)
            in_order = np.pad(values, (0, 1), constant_values=np.nan)[np.ix_(places_up, places_across)]
            drawn = ax.pcolormesh(edges_across, edges_up, in_order, rasterized=True, **colors)
        if (self._aspect(piece) or 0) >= _STRIP:
            ax.set_aspect("equal")
        self._label_axes(ax, piece)
        bar = add_color_bar(ax, drawn)
        has_own_units = not self._basis.result.steps.recoding and "units" in piece.layer.attrs
        units = f"{short(str(piece.layer.attrs['units']), 16)} " if has_own_units else ""
        bar.set_label(f"{units}per s.d. of the score", fontsize=font_size(ax, 8), **PLAIN)

    def _label_axes(self, ax: Axes, piece: _Slice) -> None:
        ax.spines[:].set_visible(False)
        ax.tick_params(labelsize=font_size(ax, 8))
        if self._geographic(piece) is not None:
            ax.xaxis.set_major_formatter(FuncFormatter(lambda degrees, _: _as_angle(180 - (180 - degrees) % 360, "WE")))
            ax.yaxis.set_major_formatter(FuncFormatter(lambda degrees, _: _as_angle(degrees, "SN")))
        elif self._shape.kind == "array":
            ax.invert_yaxis()  # as an image lies
        else:
            up, across = piece.plane
            ax.set_xlabel(short(across), fontsize=font_size(ax, 8), **PLAIN)
            ax.set_ylabel(short(up), fontsize=font_size(ax, 8), **PLAIN)


def _cells_along(centres: Array) -> tuple[Floats, Positions]:
    """The ascending edges of the cells along an axis, and the place of each cell. A hole in the grid has −1."""
    ascending, places = np.unique(centres, return_index=True)
    below, above = half_steps(ascending) if len(ascending) > 1 else (np.array([0.5]), np.array([0.5]))
    starts, ends = ascending - below, ascending + above
    holes = 1 + np.flatnonzero(starts[1:] - ends[:-1] > below[1:])
    edges = np.insert(np.append(starts, ends[-1]), holes, ends[holes - 1])
    return edges, np.insert(places, holes, -1)


def _as_angle(degrees: float, sides: str) -> str:
    """An angle with the first of the two letters if it is negative, and with the second if it is positive."""
    side = "" if round(degrees, 6) in (0, 180) else sides[bool(degrees > 0)]
    return f"{abs(degrees):g}°{side}"
