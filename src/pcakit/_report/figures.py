"""Whole figures of a study, made without pyplot: the overview, and the report's pictures."""

import base64
import io
from collections.abc import Callable
from functools import partial
from typing import IO

from matplotlib.axes import Axes
from matplotlib.gridspec import SubplotSpec

from pcakit import plot
from pcakit._base.silence import silenced
from pcakit._report.panels import Panel, panels_of
from pcakit._report.study import Study
from pcakit.plot._basis import Basis
from pcakit.plot._cloud import Cloud
from pcakit.plot._images import Pictures
from pcakit.plot._outliers import draw_outliers
from pcakit.plot._saving import PaperFigure, save, write_figure
from pcakit.plot._scores import draw_scores
from pcakit.plot._variables import has_order

#: The most components whose loadings the overview shows: if the user gave a count, and if not.
_MAX_LOADINGS, _USUAL_LOADINGS = 4, 3
#: The variables in each of the report's pictures of loadings.
_BARS = 13
_IMAGES_ACROSS = 4
#: The report's pictures are so many inches wide. That is small, so that their text can still be read on a phone.
_PICTURE_WIDTH = 4.8
_WIDE_PICTURE_WIDTH = 8
#: The inches across an overview that has maps.
_MAPS_WIDTH = 13


def write_overview(study: Study, file: IO[bytes], file_format: str) -> list[str]:
    """Writes one figure of several panels, and returns any notes for the user."""
    basis = study.basis
    wide_panels = [each for each in panels_of(study) if each.is_in_overview]
    if any(each.leads for each in wide_panels):
        return save(_overview_with_maps(study, wide_panels), file, file_format)
    has_third = len(study.cloud.components) > 2 and not study.is_of_images
    n_columns = 3 if has_third else 2
    width, height = (19, 10.5) if has_third else (13, 10)
    heights = [height * 6 / 11, height * 5 / 11, *(each.height(width) for each in wide_panels)]
    figure = PaperFigure((width, height + sum(heights[2:])), layout="constrained")
    grid = figure.add_gridspec(len(heights), n_columns, wspace=0.03, hspace=0.03, height_ratios=heights)

    def panel(row: int, column: int | slice, title: str) -> Axes:
        return _titled_axes(figure, grid[row, column], title)

    draw_scores(panel(0, 0, "Rows"), basis, study.cloud, study.pair, color=study.coloring)
    if study.is_of_images:
        pictures = Pictures(basis)
        pictures.draw(panel(0, 1, "Eigenimages"), [pictures.components(11)], _IMAGES_ACROSS)
        plot.scree(basis.public, ax=panel(1, 0, "Variance"))
        pictures.draw(panel(1, 1, "Rebuilt"), [pictures.rebuilt(study.table, row=0, n_steps=7)], _IMAGES_ACROSS)
    elif has_third:
        draw_scores(panel(0, 1, "Rows"), basis, study.cloud, [0, 2], color=study.coloring)
        plot.scree(basis.public, ax=panel(0, 2, "Variance"))
        plot.correlation_circle(basis.public, components=(1, 2), ax=panel(1, 0, "Variables"))
        plot.correlation_circle(basis.public, components=(1, 3), ax=panel(1, 1, "Variables"))
        _draw_leading_loadings(panel(1, 2, "Loadings"), basis)
    else:
        if len(study.pair) == 2:
            plot.correlation_circle(basis.public, ax=panel(0, 1, "Variables"))
        plot.scree(basis.public, ax=panel(1, 0, "Variance"))
        _draw_leading_loadings(panel(1, 1, "Loadings"), basis)
    for row, wide in enumerate(wide_panels, start=2):
        wide.draw(panel(row, slice(None), wide.title))
    return save(figure, file, file_format)


def _titled_axes(figure: PaperFigure, place: SubplotSpec, title: str) -> Axes:
    ax = figure.add_subfigure(place).add_subplot()
    ax.set_title(title, loc="left", fontweight="bold")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _overview_with_maps(study: Study, wide_panels: list[Panel]) -> PaperFigure:
    """The wide panels, with the maps first, above the rows, the variances and any loadings of a raster's bands."""
    basis = study.basis
    heights = [*(each.height(_MAPS_WIDTH) for each in wide_panels), 4.5]
    figure = PaperFigure((_MAPS_WIDTH, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(heights), 2 if study.is_of_grid else 3, hspace=0.03, height_ratios=heights)
    for row, wide in enumerate(wide_panels):
        band = figure.add_subfigure(grid[row, :])
        band.suptitle(wide.title, x=0.01, ha="left", fontweight="bold")
        wide.draw(band.add_subplot())
    draw_scores(_titled_axes(figure, grid[-1, 0], "Rows"), basis, study.cloud, study.pair, color=study.coloring)
    plot.scree(basis.public, ax=_titled_axes(figure, grid[-1, 1], "Variance"))
    if not study.is_of_grid:
        _draw_leading_loadings(_titled_axes(figure, grid[-1, 2], "Loadings"), basis)
    return figure


def _draw_leading_loadings(ax: Axes, basis: Basis) -> None:
    if basis.result.layout.variants():
        plot.genome(basis.public, ax=ax)
    else:
        count = min(len(basis.names), _MAX_LOADINGS if basis.result.spectrum.count_given else _USUAL_LOADINGS)
        plot.loadings(basis.public, components=range(1, count + 1), top=15, ax=ax)


def _picture(draw: Callable[[Axes], object], height: float, width: float = _PICTURE_WIDTH) -> str:
    """What `draw` puts on new axes, as the data URL of an SVG."""
    figure = PaperFigure((width, height), layout="constrained")
    ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    draw(ax)
    file = io.BytesIO()
    with silenced():
        write_figure(figure, file, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def scree_picture(study: Study) -> str:
    return _picture(lambda ax: plot.scree(study.basis.public, ax=ax), height=3.6)


def loading_pictures(study: Study) -> dict[str, str]:
    """The pictures of the leading components' loadings, by what each shows. Images and grids have none."""
    if study.is_of_images or study.is_of_grid:
        return {}
    basis = study.basis
    count = study.n_leading
    if study.result.layout.variants() and count:
        along_genome = _picture(
            lambda ax: plot.genome(basis.public, components=range(1, count + 1), ax=ax), height=1.2 + count, width=6
        )
        return {"the leading components, along the genome": along_genome}

    def draw(component: int, ax: Axes) -> None:
        plot.loadings(basis.public, components=component + 1, top=_BARS, ax=ax)

    height = 3 if has_order(study.result) else 1.1 + 0.2 * min(_BARS, len(study.result.mean))
    return {basis.title(component): _picture(partial(draw, component), height) for component in range(count)}


def image_pictures(study: Study) -> dict[str, str]:
    """The pictures of a model of images, by their titles. Other models have none."""
    if not study.is_of_images:
        return {}
    pictures = Pictures(study.basis)
    tiles_by_title = {
        "The mean image and the leading components": pictures.components(7),
        "The first image, rebuilt from more and more components": pictures.rebuilt(study.table, row=0, n_steps=7),
    }
    urls = {}
    for title, tiles in tiles_by_title.items():
        draw = partial(pictures.draw, groups=[tiles], n_columns=_IMAGES_ACROSS)
        urls[title] = _picture(draw, pictures.height([tiles], _IMAGES_ACROSS, _PICTURE_WIDTH))
    return urls


def wide_pictures(study: Study) -> list[tuple[Panel, str]]:
    return [
        (panel, _picture(panel.draw, panel.height(_WIDE_PICTURE_WIDTH), _WIDE_PICTURE_WIDTH))
        for panel in panels_of(study)
    ]


def outlier_picture(study: Study) -> str | None:
    if study.cloud.screen is None:
        return None
    return _picture(lambda ax: draw_outliers(ax, _with_names_of_page(study)), height=4.2)


def _with_names_of_page(study: Study) -> Cloud:
    """All the points, with a name for each that the page holds. Those include the oddest, which the figure names."""
    cloud = study.cloud
    if cloud.has_names:
        return cloud
    name_of_row = dict(zip(study.shown.positions.tolist(), study.shown.rows["name"].to_list(), strict=True))
    return cloud.with_names([name_of_row.get(row) for row in cloud.positions.tolist()])
