"""Names beside points, moved apart each time the figure is drawn, when their true sizes are known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from pcakit._base import Floats, counted
from pcakit.plot._canvas import INK, PLAIN, font, is_small, shortened

#: The places that are tried, as a distance in points and a direction.
_REACH, _ANGLE = (own.ravel() for own in np.meshgrid([2.0, 5, 9, 14, 20, 28, 40, 60, 85], np.arange(24) * np.pi / 12))
_TOWARD = np.column_stack([np.cos(_ANGLE), np.sin(_ANGLE)])
#: Further off than this, a name is joined to its point by a line. An arrow's name goes no further than the second.
_NEAR, _BY_ARROW = 10, 14
_MOST_OBSTACLES = 1500
#: Among up to this many rows each one counts, and a name goes a long way round to leave it clear.
_FEW_ROWS = 300


class _Name(NamedTuple):
    note: Any
    arrow: Any  # which fades if it gets no name
    is_variable: bool  # which no other name may cover


class Names(Artist):
    """Earlier names get the better places. One that finds no room is left out, and the axes say so."""

    zorder = 2.9  # just before the arrows and the names themselves are drawn

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._obstacles, self._rows = ax, np.zeros((0, 2)), np.zeros((0, 2))
        self._names: list[_Name] = []
        style: dict[str, Any] = {"ha": "right", "va": "bottom", "fontsize": font(ax, 7), "zorder": 5, "color": INK}
        self._apology = ax.text(0.99, 0.01, "", transform=ax.transAxes, **style)
        ax.add_artist(self)

    def avoid(self, points: Floats, are_rows: bool = True) -> None:
        self._rows = np.vstack([self._rows, points]) if are_rows else self._rows
        self._obstacles = np.vstack([self._obstacles, points[:: 1 + len(points) // _MOST_OBSTACLES]])

    def add(
        self,
        names: Sequence[object],
        points: Floats,
        color: str = INK,
        arrows: Sequence[Any] = (),
        are_variables: bool = False,
    ) -> None:
        """With `arrows`, the points are their tips."""
        texts = shortened(names, 20 if is_small(self._ax) and not are_variables else 28)
        for name, point, arrow in zip(texts, points, arrows or [None] * len(texts), strict=True):
            note = self._ax.annotate(
                name,
                tuple(point),
                (0, 0),
                textcoords="offset points",
                ha="center",
                va="center",
                fontsize=font(self._ax, 8),
                color=color,
                zorder=4,
                in_layout=False,
                bbox={"boxstyle": "round,pad=0.08", "facecolor": "white", "edgecolor": "none", "alpha": 0.7},
                **PLAIN,
            )
            self._names.append(_Name(note, arrow, are_variables or arrow is not None))

    def draw(self, renderer: Any) -> None:
        taken = [] if (box := self._ax.get_legend()) is None else [box.get_window_extent(renderer).extents]
        self._apology.set_text(f"No room for {counted(len(self._names), 'name')}")
        n_hidden, lines = self._place(renderer, taken)
        if n_hidden:  # again, clear of the line that says so
            n_hidden, lines = self._place(renderer, [*taken, self._apology.get_window_extent(renderer).extents])
        self._apology.set_text(f"No room for {counted(n_hidden, 'name')}" if n_hidden else "")
        for ends in lines:
            Line2D(ends[:, 0], ends[:, 1], color="#666666", linewidth=0.6, figure=self._ax.figure).draw(renderer)

    def _place(self, renderer: Any, taken: list[Any]) -> tuple[int, list[Floats]]:
        """Returns how many found no room, and the lines that join the others to their points."""
        ax, unit, lines, n_hidden, taken = self._ax, renderer.points_to_pixels(1.0), [], 0, list(taken)
        obstacles, rows = ax.transData.transform(self._obstacles), ax.transData.transform(self._rows)
        anchors = ax.transData.transform(np.reshape([own.note.xy for own in self._names], (-1, 2)))
        for (note, arrow, _), anchor in zip(self._names, anchors, strict=True):
            note.set_visible(True)
            half = np.array(Text.get_window_extent(note, renderer).size) / 2 + 0.7 * unit
            # The box touches the circle of its reach, by a side or by a corner.
            offsets = _TOWARD * _REACH[:, None] * unit + np.clip(2 * _TOWARD, -1, 1) * half
            centres = anchor + offsets
            low, high = centres - half, centres + half
            free = ((low >= ax.bbox.min) & (high <= ax.bbox.max)).all(axis=1)
            if taken:
                boxes = np.array(taken)[:, None]
                free &= ~((low < boxes[..., 2:]) & (high > boxes[..., :2])).all(axis=2).any(axis=0)
            # A name that lies as near to another named point as to its own could be taken for that one's.
            gaps = np.hypot(*np.maximum(np.abs(anchors[:, None] - centres) - half, 0).transpose(2, 0, 1))
            free &= (gaps[[own.is_variable for own in self._names]] > 2 * unit * (arrow is None)).all(axis=0)
            unclear = (gaps <= (_REACH + 2) * unit).sum(axis=0) > 1
            covered = (np.abs(obstacles[:, None] - centres) < half + 2 * unit).all(axis=2).sum(axis=0)
            cost = _REACH + 14 * unclear * (_REACH < _NEAR)
            reach = half + 3 * unit  # within this of the box's centre, a row's marker would touch it
            if arrow is None:
                free &= (_REACH > 2) & ((20 if is_small(ax) else np.inf) >= _REACH)
                cost += 14 * np.log(1 + covered) - _TOWARD @ [1.2, 0.4]
                cost += (
                    60 * (np.abs(rows[:, None] - centres) < reach).all(axis=2).sum(axis=0)
                    if len(rows) <= _FEW_ROWS
                    else 0
                )
            else:  # beyond or beside its tip, and over no other tip
                ahead = _TOWARD @ note.xy / (np.hypot(*note.xy) or 1)
                free &= (_REACH <= _BY_ARROW) & (ahead > -0.3)
                cost += 5 * np.log(1 + covered) - 10 * ahead
                arrow.set_alpha(1 if free.any() else 0.3)
            best = int(np.where(free, cost, np.inf).argmin())
            note.xyann = tuple(offsets[best] / unit)
            hides_a_row = arrow is None and (np.abs(rows - centres[best]) < reach).all(axis=1).any()
            note.get_bbox_patch().set_alpha(0 if hides_a_row else 0.7)
            if free[best] and (_REACH[best] > _NEAR or unclear[best]):
                lines.append(np.array([anchor, np.clip(anchor, low[best], high[best])]))
            note.set_visible(bool(free[best]))
            taken += [np.r_[low[best], high[best]]] * bool(free[best])
            n_hidden += not free[best]
        return n_hidden, lines
