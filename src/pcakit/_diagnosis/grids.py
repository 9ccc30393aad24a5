"""What a user must know, or settle, about a grid or a raster before it is fitted."""

import numpy as np

from pcakit._base import ROWS, Floats, Message, Positions, listed
from pcakit._findings import Finding, advise, note, stop, warning
from pcakit._job import Job, Options
from pcakit._screening.far_values import written
from pcakit._shapes.area import has_latitudes
from pcakit._shapes.shape import Shape
from pcakit._sources import SliceableSource, Table

#: A code for missing values is at least this large, and lies so many times the other values' range from them.
_LEAST_CODE = 999
_FAR = 10
#: The other values must have so many different ones for their range to mean anything.
_MANY_VALUES = 10
#: The share of a raster's first or last line that shows a value to be its fill.
_FILLED_SHARE = 0.05


def on_area(shape: Shape, has_areas: bool) -> list[Finding]:
    """A note on the default weights of variables that have latitudes."""
    if has_areas:
        return [
            note("area", "Each cell is weighted by its area.", advise("For equal weights, use", column_weights=False))
        ]
    if has_latitudes(shape):
        return [note("area", "The variables have latitudes but are not all on a grid, so they have equal weights.")]
    return []


def check_layers(table: Table, columns: Positions, options: Options) -> list[Finding]:
    """Stops for a file that holds several grids, unless the user has chosen. Warns of arrays in different units."""
    shape = table.origin.shape
    layers = [shape.layers[number] for number in shape.layers_with(columns)]
    if len(layers) < 2 or options["as_is"] or options["scale"] is not None:
        return []
    names = [str(layer.name) for layer in layers]
    are_grids = len(columns) > len(layers)
    if shape.kind == "file" and are_grids and options.columns is None and options.exclude is None:
        raise stop(
            "several-grids",
            f"The data hold several arrays: {listed(names, 12)}.",
            advise("Choose one, as in", columns=names[0]),
            advise("To analyse them all together, each variable with unit variance, use", scale=True),
        )
    units = list(dict.fromkeys(str(layer.attrs["units"]) for layer in layers if "units" in layer.attrs))
    if len(units) < 2:
        return []
    message = f"{listed(names)} are analysed together, and their units differ: {listed(units)}."
    return [warning("units", message, advise("To give each variable unit variance, use", scale=True))]


def check_no_data(job: Job, probed: Floats) -> None:
    """Stops where a value seems to mark missing data, and the data do not declare it. `probed` are a few rows."""
    table = job.table
    if not table.labelled or job.options["as_is"]:
        return
    fill = _fill_of_raster(job) if table.origin.field.has_no_data else None
    if fill is not None:
        evidence = f"The raster's edge has {written(fill)} in every band, and it does not declare that as no-data."
        raise stop("fill-value", evidence, *_remedies(table, fill))
    code = _far_code(probed[np.isfinite(probed)])
    if code is not None:
        evidence = f"The value {written(code)} repeats, lies far from all others, and is not marked as missing."
        raise stop("fill-value", evidence, *_remedies(table, code))


def _remedies(table: Table, value: float) -> list[Message | str]:
    masking = f" If it stands for no value, mask it, as with data.where(data != {written(value)})."
    return [
        advise("If it stands for no value, use", na=written(value)) if table.origin.files else masking,
        advise("If it is real, use", as_is=True),
    ]


def _far_code(cells: Floats) -> float | None:
    """The least or the greatest of these cells, if it repeats and lies far from the others."""
    if not len(cells):
        return None
    for end in cells.min(), cells.max():
        others = cells[cells != end].astype(float)
        if abs(end) < _LEAST_CODE or len(cells) - len(others) < 2 or len(others) < _MANY_VALUES:
            continue
        is_far = np.abs(others - float(end)).min() > _FAR * np.ptp(others)
        if is_far and len(np.unique(others)) >= _MANY_VALUES:
            return float(str(end))  # as it would be typed, even if it is float32
    return None


def _fill_of_raster(job: Job) -> float | None:
    """A value that fills all the bands along some of the first or the last line, as around a tilted scene."""
    source, shape = job.source, job.table.origin.shape
    if not isinstance(source, SliceableSource) or source.is_remote or source.n_columns < 2:
        return None
    width = min(shape.sizes[shape.row_dims[-1]], source.n_rows)
    for first in 0, source.n_rows - width:
        line = source.load(ROWS, slice(first, first + width)).toarray()
        uniform = line[(line == line[:, :1]).all(axis=1), 0]
        values, counts = np.unique(uniform[(uniform == 0) | (np.abs(uniform) >= _LEAST_CODE)], return_counts=True)
        if len(values) and counts.max() > max(2, _FILLED_SHARE * width):
            return float(values[counts.argmax()])
    return None
