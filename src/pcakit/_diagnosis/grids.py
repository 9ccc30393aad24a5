"""What a user must know, or settle, about how a grid is read."""

import math

import numpy as np

from pcakit._base import ROWS, Positions, listed
from pcakit._blocks import CellBlock
from pcakit._findings import Finding, advise, note, stop, warning
from pcakit._job import Options, Outcome
from pcakit._shapes.area import has_latitudes
from pcakit._shapes.axes import holds_dates
from pcakit._shapes.shape import Shape
from pcakit._sources import SliceableSource, Table

#: The usual names of the dimension along which an ensemble's members lie.
_MEMBERS = "member", "member_id", "ensemble", "ens", "realization", "number"
#: The seasons are sought in about so many cells, but in no fewer and no more rows than these.
_SAMPLED_CELLS = 4e6
_SAMPLED_ROWS = 48, 120
#: Those rows must span so many years and meet so many months, most of them so many times.
_MIN_YEARS = 1.9
_MIN_MONTHS = 4
_MIN_IN_MONTH = 2
#: A component is the seasonal cycle if the months explain this share of its variance.
_SEASONAL = 0.7


def on_area(shape: Shape, has_areas: bool) -> list[Finding]:
    """A note on the default weights of variables that have latitudes."""
    if has_areas:
        remedy = advise("For equal weights, use", column_weights=False)
        return [note("area", "Each cell is weighted by its area.", remedy)]
    if has_latitudes(shape):
        return [note("area", "The variables have latitudes but are not all on a grid, so they have equal weights.")]
    return []


def on_usual_rows(shape: Shape) -> list[Finding]:
    """A note where the times were taken as the rows, and other rows may well have been meant."""
    if len(shape.row_dims) != 1 or len(shape.layers) > 1:
        return []
    (time,) = shape.row_dims
    dims = shape.layers[0].dims
    members = [dim for dim in shape.cell_dims if dim.lower() in _MEMBERS and shape.sizes[dim] > 1]
    if members:
        remedy = advise("For patterns that the members share, use", dim=(members[0], time))
        return [note("rows", f"Each {members[0]!r} has variables of its own.", remedy)]
    if len(dims) == 2 and dims[0] != time:
        return [note("rows", f"The rows are along {time!r}.", advise("For the matrix as it lies, use", dim=dims[0]))]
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
        largest = max(layers, key=lambda layer: math.prod(shape.lengths(layer.dims)))
        raise stop(
            "several-grids",
            f"The data hold several arrays: {listed(names, 12)}.",
            advise("Choose one, as in", columns=largest.name),
            advise("To analyse them all together, each variable with unit variance, use", scale=True),
        )
    units = list(dict.fromkeys(str(layer.attrs["units"]) for layer in layers if "units" in layer.attrs))
    if len(units) < 2:
        return []
    message = f"{listed(names)} are analysed together, and their units differ: {listed(units)}."
    return [warning("units", message, advise("To give each variable unit variance, use", scale=True))]


def on_seasons(outcome: Outcome) -> list[Finding]:
    """A note if the first component is the seasonal cycle, by the scores of some rows."""
    job, steps = outcome.job, outcome.steps
    source, dates = job.source, job.table.index
    is_dated = dates is not None and len(dates) == source.n_rows and holds_dates(np.asarray(dates))
    if not (is_dated and isinstance(source, SliceableSource) and source.is_local and source.has_rows_at_hand):
        return []
    if steps.removes_covariates or dates.hasnans:
        return []
    stride = math.ceil(source.n_rows / np.clip(_SAMPLED_CELLS / source.n_columns, *_SAMPLED_ROWS))
    while math.gcd(stride, 12) > 1:  # or it would meet only some of the months
        stride += 1
    rows = slice(0, source.n_rows, stride)
    sampled = dates[rows]
    _, months, counts = np.unique([date.month for date in sampled], return_inverse=True, return_counts=True)
    n_years = np.ptp([date.year + date.month / 12 for date in sampled])
    if len(counts) < _MIN_MONTHS or np.median(counts) < _MIN_IN_MONTH or n_years < _MIN_YEARS:
        return []

    block = source.load(ROWS, rows)
    assert isinstance(block, CellBlock)
    cleaned, direction = outcome.moments.reader.clean(block), outcome.answer.components[0] / steps.divisors
    each_row = (cleaned.toarray(slice(row, row + 1)) for row in range(len(sampled)))
    scores = np.array([np.nansum((cells - steps.mean) * direction) for cells in each_row])
    within_months = scores - (np.bincount(months, scores) / counts)[months]
    if not within_months.var(ddof=len(counts)) < (1 - _SEASONAL) * scores.var(ddof=1):
        return []
    key = f"{dates.name}.month"
    return [note("seasons", "PC1 is the seasonal cycle.", advise("For the anomalies, use", regress_out=key))]
