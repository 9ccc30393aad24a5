"""Names beside points, moved apart each time the figure is drawn, when their true sizes are known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from pcakit._base import Array, Floats, counted
from pcakit.plot._canvas import INK, PLAIN, font_size, is_small
from pcakit.plot._wording import shortened

#: The spots that are tried for a name, each as a distance in points and a direction.
_REACH, _ANGLE = (grid.ravel() for grid in np.meshgrid([2.0, 5, 9, 14, 20, 28, 40, 60, 85], np.arange(24) * np.pi / 12))
_TOWARD = np.column_stack([np.cos(_ANGLE), np.sin(_ANGLE)])
#: Further off than this, a name is joined to its point by a line.
_NEAR = 10
#: A name goes no further than this from an arrow's tip, and from a point on small axes.
_MAX_FROM_TIP, _MAX_IF_SMALL = 14, 20
_MAX_OBSTACLES = 1500
#: Among up to this many rows each one counts, and a name goes a long way round to leave it clear.
_FEW_ROWS = 300
#: The opacity of the white box behind a name.
_BOX_ALPHA = 0.7


class _Name(NamedTuple):
    annotation: Any
    #: The arrow that it names, if any, which fades if the name finds no room.
    arrow: Any
    #: Whether it names a variable, whose point no other name may cover.
    is_variable: bool


class Names(Artist):
    """Places the names on a pair of axes.

    Earlier names get the better spots. One that finds no room is left out, and the axes say so.
    """

    zorder = 2.9  # just before the arrows and the names themselves are drawn

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax = ax
        self._obstacles = np.zeros((0, 2))
        self._rows = np.zeros((0, 2))
        self._names: list[_Name] = []
        style: dict[str, Any] = {"ha": "right", "va": "bottom", "fontsize": font_size(ax, 7), "zorder": 5, "color": INK}
        self._apology = ax.text(0.99, 0.01, "", transform=ax.transAxes, **style)
        ax.add_artist(self)

    def avoid(self, points: Floats, *, are_rows: bool = True) -> None:
        """Has the names keep off these points where they can."""
        if are_rows:
            self._rows = np.vstack([self._rows, points])
        stride = 1 + len(points) // _MAX_OBSTACLES
        self._obstacles = np.vstack([self._obstacles, points[::stride]])

    def add(
        self,
        names: Sequence[object],
        points: Floats,
        *,
        color: str = INK,
        arrows: Sequence[Any] = (),
        are_variables: bool = False,
    ) -> None:
        """Adds a name for each point. With `arrows`, the points are their tips."""
        texts = shortened(names, 20 if is_small(self._ax) and not are_variables else 28)
        for text, point, arrow in zip(texts, points, arrows or [None] * len(texts), strict=True):
            annotation = self._ax.annotate(
                text,
                xy=tuple(point),
                xytext=(0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=font_size(self._ax, 8),
                color=color,
                zorder=4,
                in_layout=False,
                bbox={"boxstyle": "round,pad=0.08", "facecolor": "white", "edgecolor": "none", "alpha": _BOX_ALPHA},
                **PLAIN,
            )
            self._names.append(_Name(annotation, arrow, is_variable=are_variables or arrow is not None))

    def draw(self, renderer: Any) -> None:
        legend = self._ax.get_legend()
        taken = [] if legend is None else [legend.get_window_extent(renderer).extents]
        self._apology.set_text(f"No room for {counted(len(self._names), 'name')}")  # at its longest
        placement = self._placed(renderer, taken)
        if placement.n_hidden:  # again, clear of the line that says so
            placement = self._placed(renderer, [*taken, self._apology.get_window_extent(renderer).extents])
        self._apology.set_text(f"No room for {counted(placement.n_hidden, 'name')}" if placement.n_hidden else "")
        for ends in placement.leaders:
            Line2D(ends[:, 0], ends[:, 1], color="#666666", linewidth=0.6, figure=self._ax.figure).draw(renderer)

    def _placed(self, renderer: Any, taken: list[Any]) -> "_Placement":
        """Moves every name to its spot, clear of the boxes that are taken."""
        placement = _Placement(self._ax, renderer, self._names, obstacles=self._obstacles, rows=self._rows, taken=taken)
        placement.place_all()
        return placement


class _Spots:
    """The boxes that one name could take around its point, in pixels. `unit` is the pixels in a typographic point."""

    def __init__(self, anchor: Floats, half_size: Floats, unit: float) -> None:
        self.half_size = half_size
        # A box touches the circle of its reach, by a side or by a corner.
        self.offsets = _TOWARD * _REACH[:, None] * unit + np.clip(2 * _TOWARD, -1, 1) * half_size
        self.centres = anchor + self.offsets
        self.low = self.centres - half_size
        self.high = self.centres + half_size

    def are_inside(self, ax: Axes) -> Array:
        return np.asarray(((self.low >= ax.bbox.min) & (self.high <= ax.bbox.max)).all(axis=1))

    def overlap(self, extents: list[Any]) -> Array:
        """Whether each spot overlaps any of these boxes, which are given as (left, bottom, right, top)."""
        boxes = np.array(extents)[:, None]
        return np.asarray(((self.low < boxes[..., 2:]) & (self.high > boxes[..., :2])).all(axis=2).any(axis=0))

    def distances(self, points: Floats) -> Floats:
        """The distance from each point (down) to the edge of each spot (across), or 0 if it lies within."""
        outside = np.maximum(np.abs(points[:, None] - self.centres) - self.half_size, 0)
        return np.asarray(np.hypot(outside[..., 0], outside[..., 1]))

    def n_covered(self, points: Floats, margin: float) -> Array:
        """How many of these points lie in each spot, or within a margin of it."""
        is_covered = (np.abs(points[:, None] - self.centres) < self.half_size + margin).all(axis=2)
        return np.asarray(is_covered.sum(axis=0))

    def covers_any(self, spot: int, points: Floats, margin: float) -> bool:
        """Whether any of these points lies in one spot, or within a margin of it."""
        return bool((np.abs(points - self.centres[spot]) < self.half_size + margin).all(axis=1).any())


class _Placement:
    """One attempt to place all the names, each at the cheapest spot that the earlier ones left free."""

    def __init__(
        self, ax: Axes, renderer: Any, names: list[_Name], *, obstacles: Floats, rows: Floats, taken: list[Any]
    ) -> None:
        self._ax = ax
        self._renderer = renderer
        self._names = names
        self._unit = renderer.points_to_pixels(1.0)
        #: Within this of a name's box, a row's marker would touch it.
        self._marker_margin = 3 * self._unit
        to_pixels = ax.transData.transform
        self._obstacles = to_pixels(obstacles)
        self._rows = to_pixels(rows)
        self._anchors = to_pixels(np.reshape([name.annotation.xy for name in names], (-1, 2)))
        self._is_variable = [name.is_variable for name in names]
        self._taken = list(taken)
        #: How many names found no room.
        self.n_hidden = 0
        #: The ends of the lines that join names to their points.
        self.leaders: list[Floats] = []

    def place_all(self) -> None:
        for name, anchor in zip(self._names, self._anchors, strict=True):
            self._place(name, anchor)

    def _place(self, name: _Name, anchor: Floats) -> None:
        annotation, unit = name.annotation, self._unit
        annotation.set_visible(True)
        half_size = np.array(Text.get_window_extent(annotation, self._renderer).size) / 2 + 0.7 * unit
        spots = _Spots(anchor, half_size, unit)
        distances = spots.distances(self._anchors)
        # A name that lies as near to another named point as to its own could be taken for that one's.
        is_unclear = (distances <= (_REACH + 2) * unit).sum(axis=0) > 1
        is_free = self._free_spots(name, spots, distances)
        best = int(np.where(is_free, self._costs(name, spots, is_unclear), np.inf).argmin())

        annotation.xyann = tuple(spots.offsets[best] / unit)
        annotation.set_visible(bool(is_free[best]))
        hides_a_row = name.arrow is None and spots.covers_any(best, self._rows, self._marker_margin)
        annotation.get_bbox_patch().set_alpha(0 if hides_a_row else _BOX_ALPHA)
        if name.arrow is not None:
            name.arrow.set_alpha(1 if is_free.any() else 0.3)
        if not is_free[best]:
            self.n_hidden += 1
            return
        self._taken.append(np.r_[spots.low[best], spots.high[best]])
        if _REACH[best] > _NEAR or is_unclear[best]:
            self.leaders.append(np.array([anchor, np.clip(anchor, spots.low[best], spots.high[best])]))

    def _free_spots(self, name: _Name, spots: _Spots, distances: Floats) -> Array:
        """Whether the name may take each spot. `distances` are those from the named points to the spots."""
        is_free = spots.are_inside(self._ax)
        if self._taken:
            is_free &= ~spots.overlap(self._taken)
        if name.arrow is None:
            clearance = 2 * self._unit
            max_reach = _MAX_IF_SMALL if is_small(self._ax) else np.inf
            is_free &= (_REACH > 2) & (max_reach >= _REACH)
        else:  # beyond or beside its tip, and over no other tip
            clearance = 0
            is_free &= (_REACH <= _MAX_FROM_TIP) & (_cosines_with_arrow(name) > -0.3)
        is_free &= (distances[self._is_variable] > clearance).all(axis=0)
        return is_free

    def _costs(self, name: _Name, spots: _Spots, is_unclear: Array) -> Floats:
        """How bad each spot is, as a distance in points that would be as bad."""
        n_covered = spots.n_covered(self._obstacles, 2 * self._unit)
        costs = _REACH + np.where(is_unclear & (_REACH < _NEAR), 14, 0)
        if name.arrow is not None:
            costs += 5 * np.log(1 + n_covered) - 10 * _cosines_with_arrow(name)
        else:
            costs += 14 * np.log(1 + n_covered) - _TOWARD @ [1.2, 0.4]  # to the right is best, and then above
            if len(self._rows) <= _FEW_ROWS:
                costs += 60 * spots.n_covered(self._rows, self._marker_margin)
        return np.asarray(costs)


def _cosines_with_arrow(name: _Name) -> Floats:
    """The cosine between each spot's direction and that of the name's arrow."""
    tip = name.annotation.xy
    return np.asarray(_TOWARD @ tip / (np.hypot(*tip) or 1))
