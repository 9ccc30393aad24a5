"""Whether a model's variables lie along a curve, by their names and by how neighbours go together."""

import numpy as np

from pcakit._base import Positions
from pcakit._base.arithmetic import ratio
from pcakit._model import Result
from pcakit.plot._ordered_names import order_of

#: More variables than this are a curve only if they are a spectrum.
_MAX_VARIABLES = 2000
#: Names that leave it open need so many variables, whose neighbours have this median correlation.
_MIN_UNCERTAIN = 5
_NEIGHBOURLY = 0.8
#: Along a curve, neighbours are at most this far apart, as a share of how far distant variables are.
_FADING = 0.4


def curve_of(result: Result) -> Positions | None:
    """The variables along their curve, if they have one: as in the table, unless that has 10Y between 1Y and 2Y."""
    shape = result.layout.shape
    if shape is not None and shape.kind != "array" and len(shape.layers) == len(shape.cell_dims) == 1:
        coordinate = shape.along(shape.cell_dims[0])
        is_axis = coordinate is not None and coordinate.values.dtype.kind in "iufMm"
        if is_axis or shape.cell_dims == ("band",):  # such as depths, or a raster's bands
            return np.arange(len(result.mean))
    if not result.layout.has_names or result.steps.codes_categories or len(result.mean) > _MAX_VARIABLES:
        return None
    order = order_of(result.feature_names)
    if order is None or not (order.is_certain or _correlation_fades(result)):
        return None
    falls = (np.diff(order.places) < 0).all()
    return np.argsort(-order.places if falls else order.places)


def _correlation_fades(result: Result) -> bool:
    """Whether, by the components, each variable is close to the next and much less so to a distant one."""
    loadings = ratio(result.loading_matrix(), np.sqrt(result.training.variance)[:, None])
    if len(loadings) < _MIN_UNCERTAIN or np.median(np.vecdot(loadings[1:], loadings[:-1])) < _NEIGHBOURLY:
        return False
    if result.n_components == 1:  # which can show no fading
        return True
    half = len(loadings) // 2
    to_next = np.square(loadings[1:] - loadings[:-1]).sum(axis=1)
    to_distant = np.square(loadings[half:] - loadings[:-half]).sum(axis=1)
    # Two blocks of like variables differ at one step alone.
    return bool(to_next.mean() < _FADING * to_distant.mean() and to_next.max() < 0.8 * to_next.sum())
