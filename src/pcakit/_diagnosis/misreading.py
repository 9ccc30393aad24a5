"""The safety net. In any container, a misreading mostly shows as one value or one row far from all the others."""

from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._blocks import Block
from pcakit._diagnosis.codes import on_codes
from pcakit._diagnosis.labels import as_it_stands, is_screened, on_square
from pcakit._diagnosis.row_names import labels_of_row, row_names
from pcakit._findings import Finding, advise, note, stop, warning
from pcakit._job.job import Job
from pcakit._job.outcome import Outcome
from pcakit._operator import PreparedMatrix, Reader
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.shapes import kind_of_square
from pcakit._screening.vocabulary import SUMMARY
from pcakit._sources import NO_COLUMNS
from pcakit._wrappers.indicators import uncoded

_SAMPLED_CELLS, _LEAST_ROWS, _SAMPLED_COLUMNS = 40_000, 8, 2000
#: The most rows that are sampled of a bare array, and of a table with names.
_ROWS_OF_ARRAY, _ROWS_OF_TABLE = 200, 2000
#: A row is reported from this many standard deviations of the others.
_FAR = 10
#: The labels of a far row that are read for the name of a total.
_NAMING_COLUMNS = 4
#: Of a column's range, what must lie empty beside a code or a far row.
_APART = 0.3


def on_misreading(outcome: Outcome) -> list[Finding]:
    """Judged on a sample, and only where that is suspect on another pass."""
    job, moments, reader = outcome.job, outcome.moments, outcome.moments.reader
    source, looks_for_codes = reader.source, not job.options["as_is"]
    is_dense = not source.block_kind.skips_zeros
    if source.n_rows < 3 or not source.is_local:
        return _on_first_rows(job) if is_screened(job.table, job.options) else []
    if is_dense and looks_for_codes and source.n_rows == source.n_columns and (said := _on_square(job, reader)):
        return said
    most = _ROWS_OF_TABLE if job.table.labelled else _ROWS_OF_ARRAY
    (raw,) = source.sample(max(_LEAST_ROWS, min(most, _SAMPLED_CELLS // source.n_columns))).cellwise()
    is_whole = raw.shape[0] == source.n_rows
    if is_dense:
        step = 1 + source.n_columns // _SAMPLED_COLUMNS
        ordered = raw.values[:, ::step].copy()
        ordered.sort(axis=0)  # with any gaps last
        widest, whole = np.fmax.reduce(ordered[1:] - ordered[:-1]), np.fmax.reduce(ordered) - ordered[0]
        has_break = bool(np.count_nonzero(widest > _APART * whole))
        if looks_for_codes and (has_break or job.table.labelled):
            missed = _missed_by_sample(outcome, raw.values) if job.table.labelled and not is_whole else NO_COLUMNS
            if said := on_codes(job, ordered, job.columns[::step], is_whole, job.columns[missed]):
                return said
        if is_whole and not has_break:
            return []  # a far row would leave a break too
    if job.options.max_passes is not None or job.options.weights is not None or not outcome.steps.is_centred:
        return []
    # The rows' squares add up to 1. If the sample's, but for its largest, are far too small, others hold the rest.
    rows = (reader.clean(raw) if reader.steps else raw).toarray()
    rows -= outcome.matrix.mean
    rows *= outcome.matrix.factor
    squares = np.einsum("ij,ij->i", rows, rows)
    seen = (squares.sum() - squares.max()) * moments.found.weight / max(1, len(squares) - 1)
    return _on_farthest_row(outcome, is_dense and looks_for_codes) if seen < (0.6 if is_whole else 0.2) else []


def _on_first_rows(job: Job) -> list[Finding]:
    """Of a table on a cluster."""
    columns = job.columns[job.columns < uncoded(job.table).n_columns][:_SAMPLED_COLUMNS]
    ordered = np.sort(Glimpse(uncoded(job.table)).numbers(columns), axis=0)
    return on_codes(job, ordered, columns, True, NO_COLUMNS) if len(ordered) > 2 and len(columns) else []


def _missed_by_sample(outcome: Outcome, sample: Floats) -> Positions:
    """The columns of the source that vary far more than in the sample, though there they take several values."""
    spread = outcome.moments.found.spread
    if len(spread.squares) != sample.shape[1] or outcome.steps.recoding or outcome.job.options.max_passes is not None:
        return NO_COLUMNS
    off = np.nan_to_num(sample - spread.mean)
    seen = off.var(axis=0) * len(off) / np.maximum(1, np.count_nonzero(sample == sample, axis=0))
    variance = spread.squares / np.where(spread.weight > 0, spread.weight, np.inf)
    columns = np.flatnonzero((variance > 2 * seen) & (seen > 0))
    is_varied = (sample[:, columns] != np.fmin.reduce(sample[:, columns])).mean(axis=0) > 0.3
    columns = columns[is_varied]
    return np.asarray(columns[np.argsort(seen[columns] / variance[columns])])


def _on_square(job: Job, reader: Reader) -> list[Finding]:
    if is_screened(job.table, job.options) and job.options.columns is None:
        return []  # which has been seen to
    size = min(50, reader.source.n_rows)
    kind = kind_of_square(reader.source.stored().load(ROWS, slice(0, size)).toarray()[:, :size])
    return [warning("square", on_square(kind), " Here its rows were analysed as observations.")] if kind else []


def _farthest_row(matrix: PreparedMatrix) -> tuple[float, int, int]:
    """Its weighted square, its place, and the variable in which it lies farthest out."""
    shift = matrix.shift(False)

    def farthest(block: Block) -> tuple[float, int, int]:
        squares = matrix.piece(replace(block, weights=None), shift, False).squared_lengths() * block.row_weights()
        row = int(squares.argmax())
        cells = block.toarray(slice(row, row + 1))[0]
        return float(squares[row]), block.start + row, int(np.abs((cells - matrix.mean) * matrix.factor).argmax())

    return max(matrix.reader.gather(ROWS, farthest))


def _on_farthest_row(outcome: Outcome, looks_for_codes: bool) -> list[Finding]:
    job, table, n_rows = outcome.job, outcome.job.table, outcome.moments.found.weight
    square, row, variable = _farthest_row(outcome.matrix)
    if looks_for_codes and not table.labelled:
        column = job.columns[outcome.moments.columns[[variable]]]
        if said := on_codes(job, np.zeros((0, 0)), NO_COLUMNS, False, column):
            return said
    share = min(1, square * n_rows / (n_rows - 1))  # of the variance, what would go with the row
    if n_rows < _LEAST_ROWS or share * (n_rows - 2) < _FAR**2 * (1 - share):
        return []
    if table.labelled and "totals" not in job.options.given and is_screened(table, job.options):
        _stop_for_total(job, row, share)
    if share <= 0.5:
        return []
    if share < 0.9 and table.labelled and outcome.training.variance[variable] > 0.9 * outcome.training.variance.sum():
        return []  # the tail of one wide column, whose units are the cause
    names = row_names(table, row, 1)
    place = None if names else table.places(np.array([row]))
    position = row if table.origin.training_rows is None else table.origin.training_rows[row]
    which = (
        f"The row {names[0]!r}" if names else place[0].capitalize() if place else f"Row {position} (counting from 0)"
    )
    found = f"{which} holds {share:.1%} of the variance, and may swamp the result."
    remedy = table.without_row(row, outcome.matrix.reader.source.n_rows)
    if names and not remedy and _can_remove_rows(job):
        remedy = advise("If it is not, use", remove=names)
    level = warning if share >= 0.95 else note  # the longest tail of skewed counts may hold less
    return [level("far-row", found, " Check that it is an observation like the others.", remedy)]


def _can_remove_rows(job: Job) -> bool:
    """`PCA` takes no scanned table, and values beside the data would no longer match its rows."""
    has_values_beside = job.options.steps.has_values_beside(job.table)
    return not (job.options.only_warns or has_values_beside)


def _stop_for_total(job: Job, row: int, share: float) -> None:
    """If this far row is named as a total. It lies beyond the rows that were searched, or its sum does not agree."""
    table = uncoded(job.table)
    columns = [column for column in Glimpse(table).label_columns if column != table.id_column]
    labels = {None: "".join(row_names(table, row, 1)), **labels_of_row(table, row, columns[:_NAMING_COLUMNS])}
    column = next((column for column, label in labels.items() if SUMMARY.fullmatch(label)), -1)
    if column == -1 or (share < 0.95 and row < Glimpse(table).n_rows):
        return
    found = f"The row {labels[column]!r} holds {share:.1%} of the variance, and may swamp the result."
    naming = {} if column is None else {"id_column": table.name(column)}
    remedy: str = " If it is a total, take it out."
    if _can_remove_rows(job):
        remedy = advise("If it is a total, use", **naming, remove=[labels[column]])
    raise stop("far-row", found, remedy, as_it_stands("If it is an observation, use", table, job.labels))
