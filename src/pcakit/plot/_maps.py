"""`maps`: the components on their grid, or the scores of pixels as a picture."""

from typing import Any

from matplotlib.axes import Axes

from pcakit._base import InputError
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation
from pcakit.plot._basis import Basis, Components
from pcakit.plot._collect import table_to_draw
from pcakit.plot._grid_maps import GridMaps, has_grid
from pcakit.plot._images import eigenimages
from pcakit.plot._pixel_maps import PixelMaps


@naming_absent_libraries
def maps(
    model: Model | Rotation, data: Any = None, *, components: Components | None = None, ax: Axes | None = None
) -> Axes:
    """Each component on its grid; or for a raster or patch features, the first three as one colour picture.

    A grid's maps show how each cell changes, in the data's units, when the score rises by one standard deviation.
    By default they are of the first four components. Where pixels or patches are the rows, the picture is of the
    scores of `data`, and any other number of `components` than three gets a picture each.
    Several maps share the place of `ax`, and the first is returned.
    """
    basis = Basis.of_model(model)
    if has_grid(basis.result):
        return GridMaps(basis, basis.chosen_or_first(components, 4)).draw(ax)
    if "image_shape" in basis.result.layout.traits:
        return eigenimages(model, ax=ax)
    if data is None:
        raise InputError(
            "This model's variables lie on no grid. If its rows are pixels or patches, give the data as well, "
            "and their scores are drawn."
        )
    return PixelMaps.of(basis, table_to_draw(basis.result, data), basis.chosen_or_first(components, 3)).draw(ax)
