"""The scores against time."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.axes import Axes

from pcakit._formats.writers.output import Rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Projection, Rotation
from pcakit._sources import Table
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import PALETTE
from pcakit.plot._collect import table_to_draw, time_labels
from pcakit.plot._time_axes import caption_rows_not_drawn, draw_line, label_time, stacked_panels
from pcakit.plot._trace import Trace, batches, outline


@naming_absent_libraries
def series(model: Model | Rotation, data: Any, *, components: Components | None = None, ax: Axes | None = None) -> Axes:
    """The scores against time, in a panel for each component: by default the first three.

    Time is the rows' dates, or else a rising index or time column, or else their number. The panels share the place
    of `ax`, and the top one is returned.
    """
    basis = Basis.of_model(model)
    shown = basis.chosen_or_first(components, 3)
    return draw_series(ax, basis, shown, trace_of_scores(basis, table_to_draw(basis.result, data), shown))


def trace_of_scores(basis: Basis, table: Table, components: Sequence[int]) -> Trace:
    directions, offsets = basis.scoring(components)
    projection = Projection(basis.result, table, unbiased=None)

    def runs() -> Iterator[Rows]:
        for part in projection.parts(time_labels(basis.result, table)):
            yield Rows(projection.scores(part, directions) + offsets, part.row_names, part.labels)

    return outline(batches(runs(), basis.result.training.memory))


def draw_series(ax: Axes | None, basis: Basis, components: Sequence[int], trace: Trace) -> Axes:
    """Draws a panel for each of these components, which are the first columns of the trace."""
    panels = stacked_panels(ax, len(components), inches_each=1.3)
    for column, (panel, component) in enumerate(zip(panels, components, strict=True)):
        draw_line(panel, trace, column, color=PALETTE[column % len(PALETTE)])
        panel.axhline(0, color="#DDDDDD", linewidth=0.8, zorder=0)
        panel.set_ylabel(basis.title(component).replace(" ", "\n"), usetex=False)
    label_time(panels[-1], trace)
    caption_rows_not_drawn(panels[-1], trace)
    return panels[0]
