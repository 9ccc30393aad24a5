"""What only data with a shape need: their rows are settled, and cells such as land are left out."""

from dataclasses import replace
from functools import partial
from operator import ior
from typing import Any

import numpy as np

from pcakit._base import ROWS, Array, Floats, InputError, counted, option
from pcakit._blocks import Block, DenseBlock
from pcakit._diagnosis.fill_values import check_before_fit
from pcakit._diagnosis.grids import check_layers, on_area, on_usual_rows
from pcakit._findings import note
from pcakit._fit.stages.observed import with_only
from pcakit._formats.shaped import with_dim
from pcakit._job import Job, Options, Task
from pcakit._prepare import adjust
from pcakit._shapes.area import cell_areas
from pcakit._shapes.given import of_batches, over_dims
from pcakit._shapes.no_data import WholePixels
from pcakit._shapes.rows import open_reading_error
from pcakit._sources import NO_COLUMNS, SliceableSource, Table, check_weights
from pcakit._sources.given_values import check_weights_have_index, has_several_dimensions, vector

#: The rows that are looked at before any pass, as shares of the way through them. They avoid any even spacing.
_PROBES = np.sort(np.arange(12) * (np.sqrt(5) - 1) / 2 % 1)


def with_rows_settled(table: Table, options: Options) -> tuple[Table, Options]:
    """The table with the rows that `dim` gives, and the options with their weights as a vector over those."""
    if options["dim"] is not None and not table.origin.comes_from_fit:
        table = with_dim(table, options["dim"])
    origin = table.origin
    if origin.rows_are_open:
        raise open_reading_error(origin.whole)
    weights = options.weights
    if origin.shape is not None and table.index is not None and _names_its_rows(options["weights"]):
        check_weights_have_index(options["weights"], table.index)
    if not has_several_dimensions(weights):
        return table, options
    if origin.shape is None:
        weights = vector("weights", weights)
    elif origin.whole is None:
        weights = of_batches(weights)
    else:
        weights = over_dims("weights", weights, origin.shape, origin.shape.row_dims)
    return table, replace(options, weights=check_weights(weights))


def _names_its_rows(weights: Any) -> bool:
    """Whether weights are a pandas series with an index that does more than count."""
    return hasattr(weights, "iloc") and type(weights.index).__name__ != "RangeIndex"


def settle_cells(task: Task) -> Task:
    """Checks that the chosen cells go together, and by default weights them by any areas that they have."""
    table, options, columns = task.table, task.options, task.columns
    assert columns is not None
    shape = table.origin.shape
    if options["derivative"] is not None and sum(length > 1 for length in shape.lengths(shape.cell_dims)) > 1:
        remedy = " Name all the others in " + option("dim") + "."
        raise InputError(option("derivative"), " runs along one dimension, and these variables have several.", remedy)
    findings = check_layers(table, columns, options)
    if options["dim"] is None:
        findings += on_usual_rows(shape)
    if options["column_weights"] is None and not options.steps.codes_categories:
        has_areas = cell_areas(shape, columns) is not None
        findings += on_area(shape, has_areas)
        if has_areas:
            options = replace(options, steps=adjust.weighting_by_area(options.steps))
    return task._replace(options=options, findings=(*task.findings, *findings))


def leave_out_blank_cells(job: Job) -> Job:
    """The job without the cells that are always missing. That takes a pass, unless a few rows rule them out."""
    probed = _probed_rows(job)
    check_before_fit(job, probed)
    if not np.isnan(probed).all(axis=0).any():
        return job
    is_observed = _are_observed(job)
    if is_observed.all():
        return job
    if not is_observed.any():
        raise InputError("Every value of the data is missing, or no-data. Check the file, and any mask.")
    n_blank = int(np.count_nonzero(~is_observed))
    message = f"Left out {counted(n_blank, 'variable')} with no value in any row. Maps and rebuilt data have NaN there."
    return with_only(job, is_observed, note("blank-cells", message))


def stream_whole_pixels(job: Job) -> Job:
    """The job on a raster's pixels without its no-data, unless an option needs to know each row's place."""
    source, options = job.source, job.options
    drops_no_data = job.table.origin.field.has_no_data and options.steps.missing == "drop"
    needs_places = job.weights is not None or options.robust or options.steps.reads_labels
    needs_passes = options.steps.previews or options["min_observed"] is not None
    if (
        not drops_no_data
        or needs_places
        or needs_passes
        or not (isinstance(source, SliceableSource) and source.is_local)
    ):
        return job
    pixels = WholePixels(source)
    stream = pixels.source(np.arange(source.n_columns), memory=options.memory)
    options = replace(options, steps=adjust.leaving_gaps(options.steps))  # since there are none to look for
    return replace(job, source=stream, options=options, whole_pixels=pixels)


def _probed_rows(job: Job) -> Floats:
    source = job.source
    if not isinstance(source, SliceableSource) or source.is_remote:
        return job.table.head(job.columns, NO_COLUMNS, len(_PROBES)).numbers
    rows = np.unique((_PROBES * source.n_rows).astype(np.intp)).tolist()
    return np.vstack([source.load(ROWS, slice(row, row + 1)).toarray() for row in rows])


def _are_observed(job: Job) -> Array:
    """Whether each variable has a value in a row that counts, from one pass."""
    n_columns = job.source.n_columns

    def add(is_observed: Array, block: Block) -> None:
        cells = block.on_host().values if isinstance(block, DenseBlock) else block.toarray()
        if block.weights is not None:
            cells = cells[block.weights > 0]
        is_observed |= ~np.isnan(np.fmax.reduce(cells, axis=0, initial=np.nan))

    with job.open_reader() as reader:
        return reader.fold(ROWS, partial(np.zeros, n_columns, bool), add, ior)
