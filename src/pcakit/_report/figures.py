"""Whole figures of a study, made without pyplot: the overview, and the report's pictures."""

import base64
import io
from collections.abc import Callable
from typing import IO

from matplotlib.axes import Axes

from pcakit import plot
from pcakit._base.silence import silenced
from pcakit._report.study import Study
from pcakit.plot._images import Pictures
from pcakit.plot._rows import draw_scores
from pcakit.plot._saving import PaperFigure, save, write_figure

_MOST_LOADINGS = 4


def write_overview(study: Study, file: IO[bytes], kind: str) -> list[str]:
    basis, has_third = study.basis, len(study.cloud.components) > 2 and not study.of_images
    figure = PaperFigure((19, 10.5) if has_third else (13, 10), layout="constrained")
    grid = figure.add_gridspec(2, 2 + has_third, wspace=0.03, hspace=0.03, height_ratios=(6, 5))
    cells = iter(grid[at] for at in range(2 * (2 + has_third)))

    def panel(title: str) -> Axes:
        ax = figure.add_subfigure(next(cells)).add_subplot()
        ax.set_title(title, loc="left", fontweight="bold")
        ax.spines[["top", "right"]].set_visible(False)
        return ax

    pairs = [[0, 1], [0, 2]] if has_third else [study.pair]
    for pair in pairs:
        draw_scores(panel("Rows"), basis, study.cloud, pair, study.coloring)
    if study.of_images:
        pictures = Pictures(basis)
        pictures.draw(panel("Eigenimages"), [pictures.components(11)], 4)
        plot.scree(basis.public, ax=panel("Variance"))
        pictures.draw(panel("Rebuilt"), [pictures.rebuilt(study.table, 0, 7)], 4)
        return save(figure, file, kind)
    if not has_third:
        plot.correlation_circle(basis.public, ax=panel("Variables")) if len(study.pair) == 2 else next(cells)
    plot.scree(basis.public, ax=panel("Variance"))
    for pair in pairs if has_third else ():
        plot.correlation_circle(basis.public, components=[own + 1 for own in pair], ax=panel("Variables"))
    if study.model.layout.variants():
        plot.genome(basis.public, ax=panel("Loadings"))
    else:
        count = min(len(basis.names), _MOST_LOADINGS if study.model.spectrum.count_given else 3)
        plot.loadings(basis.public, components=range(1, count + 1), top=15, ax=panel("Loadings"))
    return save(figure, file, kind)


def picture(draw: Callable[[Axes], object], height: float, width: float = 4.8) -> str:
    """An SVG as a data URL. It is small, so that its text can still be read on a phone."""
    figure, file = PaperFigure((width, height), layout="constrained"), io.BytesIO()
    ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    draw(ax)
    with silenced():
        write_figure(figure, file, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()
