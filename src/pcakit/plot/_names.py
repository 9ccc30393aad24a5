"""Names beside points, moved apart each time the figure is drawn, when their true sizes are known."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from pcakit._base import Floats, counted
from pcakit.plot._canvas import INK, PLAIN, shortened

#: The places that are tried, as a distance in points and a direction.
_REACH, _ANGLE = (grid.ravel() for grid in np.meshgrid([5.0, 9, 14, 20, 28, 40, 60, 85], np.arange(24) * np.pi / 12))
_TOWARD = np.column_stack([np.cos(_ANGLE), np.sin(_ANGLE)])
#: Further off than this, a name is joined to its point by a line.
_NEAR = 10
_MOST_OBSTACLES = 1500
#: Among up to this many rows each one counts, and a name goes a long way round to leave it clear.
_FEW_ROWS = 300


class Names(Artist):
    """Earlier names get the better places. One that finds no room is left out, and the axes say so."""

    zorder = 3.5  # just before the names themselves are drawn

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._obstacles, self._rows = ax, np.zeros((0, 2)), np.zeros((0, 2))
        self._names: list[tuple[Any, Floats]] = []
        self._apology = ax.text(0.99, 0.01, "", transform=ax.transAxes, ha="right", fontsize=7, zorder=5, color=INK)
        ax.add_artist(self)

    def avoid(self, points: Floats, are_rows: bool = True) -> None:
        self._rows = np.vstack([self._rows, points]) if are_rows else self._rows
        self._obstacles = np.vstack([self._obstacles, points[:: 1 + len(points) // _MOST_OBSTACLES]])

    def add(self, names: Sequence[object], points: Floats, color: str = INK, outward: bool = False) -> None:
        """`outward` prefers the side away from the origin, as suits the tip of an arrow."""
        for name, point in zip(shortened(names), points, strict=True):
            note = self._ax.annotate(
                name,
                tuple(point),
                (0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=8,
                color=color,
                zorder=4,
                in_layout=False,
                bbox={"boxstyle": "round,pad=0.08", "facecolor": "white", "edgecolor": "none", "alpha": 0.7},
                **PLAIN,
            )
            self._names.append((note, point / (np.hypot(*point) or 1) if outward else np.array([0.15, 0.05])))

    def draw(self, renderer: Any) -> None:
        ax, unit = self._ax, renderer.points_to_pixels(1.0)
        obstacles, rows = ax.transData.transform(self._obstacles), ax.transData.transform(self._rows)
        taken = [] if (box := ax.get_legend()) is None else [box.get_window_extent(renderer).extents]
        anchors, n_hidden = ax.transData.transform(np.reshape([note.xy for note, _ in self._names], (-1, 2))), 0
        for note, preferred in self._names:
            note.set_visible(True)
            half = np.array(Text.get_window_extent(note, renderer).size) / 2 + 0.7 * unit
            # The box touches the circle of its reach, by a side or by a corner.
            offsets = _TOWARD * _REACH[:, None] * unit + np.clip(2 * _TOWARD, -1, 1) * half
            centres = ax.transData.transform(note.xy) + offsets
            low, high = centres - half, centres + half
            free = ((low >= ax.bbox.min) & (high <= ax.bbox.max)).all(axis=1)
            if taken:
                boxes = np.array(taken)[:, None]
                free &= ~((low < boxes[..., 2:]) & (high > boxes[..., :2])).all(axis=2).any(axis=0)
            covered = (np.abs(obstacles[:, None] - centres) < half + 2 * unit).all(axis=2).sum(axis=0)
            # A name that lies as near to another named point as to its own could be taken for that one's.
            gaps = np.hypot(*np.maximum(np.abs(anchors[:, None] - centres) - half, 0).transpose(2, 0, 1))
            unclear = (gaps <= (_REACH + 2) * unit).sum(axis=0) > 1
            cost = _REACH + 14 * np.log(1 + covered) + 14 * (unclear & (_REACH < _NEAR)) - 8 * _TOWARD @ preferred
            reach = half + 3 * unit  # within this of the box's centre, a row's marker would touch it
            if len(rows) <= _FEW_ROWS:
                cost += 60 * (np.abs(rows[:, None] - centres) < reach).all(axis=2).sum(axis=0)
            best = int(np.where(free, cost, np.inf).argmin())
            note.xyann = tuple(offsets[best] / unit)
            note.get_bbox_patch().set_alpha(0 if (np.abs(rows - centres[best]) < reach).all(axis=1).any() else 0.7)
            if free[best] and (_REACH[best] > _NEAR or unclear[best]):
                anchor = ax.transData.transform(note.xy)
                ends = np.array([anchor, np.clip(anchor, low[best], high[best])])
                Line2D(ends[:, 0], ends[:, 1], color="#666666", linewidth=0.6, figure=ax.figure).draw(renderer)
            note.set_visible(bool(free[best]))
            taken += [np.r_[low[best], high[best]]] * bool(free[best])
            n_hidden += not free[best]
        self._apology.set_text(f"No room for {counted(n_hidden, 'name')}" if n_hidden else "")
