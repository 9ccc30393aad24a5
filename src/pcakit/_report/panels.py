"""The panels that only some data have, such as rows in time. The overview and the report both show them."""

from collections.abc import Callable
from typing import NamedTuple

from matplotlib.axes import Axes

from pcakit._report.study import Study
from pcakit.plot._control_chart import draw_control_chart
from pcakit.plot._series import draw_series

_MAX_PICTURE_INCHES = 9


class Panel(NamedTuple):
    """A wide band of the overview, and a section of the report."""

    #: The id of its section, and the name of its file when it is saved from the page.
    name: str
    title: str
    #: What the report says above it.
    explanation: str
    #: In inches, at a width in inches.
    height: Callable[[float], float]
    draw: Callable[[Axes], object]
    is_in_overview: bool = True
    #: Whether it goes above the overview's usual panels, and takes the place of those that show the variables.
    leads: bool = False


def _grid_maps(study: Study) -> Panel | None:
    maps = study.grid_maps
    if maps is None:
        return None
    return Panel(
        name="maps",
        title="The components as maps",
        explanation=(
            "Each map shows how the data change, in their own units, when the component's score rises by one standard "
            "deviation. Grey cells took no part."
        ),
        height=maps.tiling.height,
        draw=maps.draw,
        leads=True,
    )


def _pixel_maps(study: Study) -> Panel | None:
    maps = study.pixel_maps
    if maps is None:
        return None
    return Panel(
        name="maps",
        title="The scores as a picture",
        explanation="Pixels of like colour are alike in the leading components. No-data are left blank.",
        height=lambda width: min(_MAX_PICTURE_INCHES, maps.tiling.height(width)),
        draw=maps.draw,
        leads=True,
    )


def _series(study: Study) -> Panel | None:
    components = study.in_series
    if not components:
        return None
    return Panel(
        name="series",
        title="The scores over time",
        explanation="Each panel has a scale of its own. A line breaks where rows are blank or absent.",
        height=lambda _: 1 + 1.2 * len(components),
        draw=lambda ax: draw_series(ax, study.basis, components, study.series),
    )


def _control_chart(study: Study) -> Panel | None:
    chart = study.chart
    if chart is None:
        return None
    return Panel(
        name="control-chart",
        title="The control chart",
        explanation=(
            "A large T² marks an extreme case of the usual pattern, and a large Q a break in it. Clean rows pass a "
            "limit now and then, so an alarm takes a run of rows. It is dated by the first of them."
        ),
        height=lambda _: 4.4,
        draw=lambda ax: draw_control_chart(ax, chart),
        is_in_overview=False,
    )


#: Each gives its panel, or None where it does not apply. They are shown in this order.
_KINDS: tuple[Callable[[Study], Panel | None], ...] = (_grid_maps, _pixel_maps, _series, _control_chart)


def panels_of(study: Study) -> list[Panel]:
    panels = [kind(study) for kind in _KINDS]
    return [panel for panel in panels if panel is not None]
