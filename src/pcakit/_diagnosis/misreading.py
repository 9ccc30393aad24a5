"""The safety net. In any container, a misreading mostly shows as one value or one row far from all the others."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._base.arithmetic import has_any, largest, sum_of
from pcakit._blocks import Block, CellBlock
from pcakit._diagnosis.codes import on_codes
from pcakit._diagnosis.row_names import labels_of_row, row_names
from pcakit._diagnosis.stops import as_it_stands, is_screened, on_square
from pcakit._findings import Finding, advise, note, stop, warning
from pcakit._job.job import Job
from pcakit._job.outcome import Outcome
from pcakit._operator import PreparedMatrix, Reader
from pcakit._screening.far_values import may_hold_codes, steps_and_highest
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.shapes import kind_of_square
from pcakit._screening.vocabulary import SUMMARY
from pcakit._sources import NO_COLUMNS, Table
from pcakit._wrappers.indicators import uncoded

_SAMPLED_CELLS = 40_000
_SAMPLED_COLUMNS = 2000
_MIN_ROWS = 8
#: The most rows that are sampled of a bare array, and of a table with names.
_ROWS_OF_ARRAY = 200
_ROWS_OF_TABLE = 2000
#: A row is reported from this many standard deviations of the others.
_FAR = 10
#: The share of the variance from which one row is surely at fault. The longest tail of skewed counts may hold less.
_NEARLY_ALL = 0.95
#: The labels of a far row that are read for the name of a total.
_NAMING_COLUMNS = 4
#: The share of a column's range that must lie empty beside a code or a far row.
_APART = 0.3


def on_misreading(outcome: Outcome) -> list[Finding]:
    """Findings on a square matrix, a code for missing values or one far row, whichever shows first.

    They are judged on a sample, and only where that is suspect on another pass.
    """
    job, reader = outcome.job, outcome.moments.reader
    source, options, has_names = reader.source, job.options, job.table.labelled
    if source.n_rows < 3 or not source.is_local:
        return _on_first_rows(job) if is_screened(job.table, options) else []
    is_dense = not source.block_kind.skips_zeros
    looks_at_cells = is_dense and not options["as_is"]
    if looks_at_cells and source.n_rows == source.n_columns:
        findings = _on_square(job, reader)
        if findings:
            return findings

    (raw,) = source.sample(_n_sampled(job)).cellwise()
    is_whole = raw.shape[0] == source.n_rows
    if is_dense:
        stride = 1 + source.n_columns // _SAMPLED_COLUMNS
        ordered = raw.values[:, ::stride].copy(order="F")
        ordered.sort(axis=0)  # with any gaps last
        has_break = _has_break(ordered)
        if looks_at_cells and (has_break or has_names):
            missed = _missed_by_sample(outcome, raw.values) if has_names and not is_whole else NO_COLUMNS
            findings = on_codes(job, ordered, job.columns[::stride], is_whole=is_whole, suspects=job.columns[missed])
            if findings:
                return findings
        if is_whole and not has_break:
            return []  # a far row would leave a break too

    if options.max_passes is not None or options.weights is not None or not outcome.steps.is_centred:
        return []
    if _share_of_usual_rows(outcome, raw) < (0.6 if is_whole else 0.2):  # so that others must hold the rest
        return _on_farthest_row(outcome, looks_for_codes=looks_at_cells)
    return []


def may_warn_of_misreading(outcome: Outcome) -> bool:
    """A quick look at a small, dense table in memory. If it is false, `on_misreading` can give no more than a note."""
    job, matrix = outcome.job, outcome.matrix
    n_rows, n_columns = job.source.n_rows, job.source.n_columns
    if n_rows == n_columns or is_screened(job.table, job.options):
        return True
    cells = job.source.stored().load(ROWS, slice(0, n_rows)).values
    may_have_codes, ends = may_hold_codes(cells, step=-(-n_rows // _n_sampled(job)))
    if may_have_codes:
        return True
    if outcome.answer.shares[0] < _NEARLY_ALL - 0.01 and not outcome.training.n_gaps:
        return False  # since no row holds more of the variance than the first component does
    farthest = np.abs(ends - matrix.mean).max(axis=0) * matrix.factor
    return not farthest @ farthest < _NEARLY_ALL / 2


def _n_sampled(job: Job) -> int:
    max_rows = _ROWS_OF_TABLE if job.table.labelled else _ROWS_OF_ARRAY
    return max(_MIN_ROWS, min(max_rows, _SAMPLED_CELLS // (job.source.n_columns + job.n_empty)))


def _has_break(ordered: Floats) -> bool:
    """Whether much of the range of any of these sorted columns lies empty between two neighbouring values."""
    widest_steps, highest = steps_and_highest(ordered)
    ranges = highest - ordered[0]
    return has_any(widest_steps > _APART * ranges)


def _share_of_usual_rows(outcome: Outcome, raw: CellBlock) -> float:
    """The share of the variance that the rows would hold, if all were like the sampled ones but for the largest."""
    reader = outcome.moments.reader
    cleaned = reader.clean(raw) if reader.steps else raw
    rows = cleaned.toarray()
    rows -= outcome.matrix.mean
    rows *= outcome.matrix.factor
    squares = np.vecdot(rows, rows)  # those of all the rows add up to 1
    return float((sum_of(squares) - largest(squares)) * outcome.moments.survey.weight / max(1, len(squares) - 1))


def _on_first_rows(job: Job) -> list[Finding]:
    """Looks for codes in just the first rows, as it must for a table on a cluster."""
    table = uncoded(job.table)
    columns = job.columns[job.columns < table.n_columns][:_SAMPLED_COLUMNS]
    ordered = np.sort(Glimpse(table).numbers(columns), axis=0)
    if len(ordered) < 3 or not len(columns):
        return []
    return on_codes(job, ordered, columns, is_whole=True, suspects=NO_COLUMNS)


def _missed_by_sample(outcome: Outcome, sample: Floats) -> Positions:
    """The columns of the source that vary far more than in the sample, though there they take several values."""
    spread = outcome.moments.survey.spread
    if len(spread.squares) != sample.shape[1] or outcome.steps.recoding or outcome.job.options.max_passes is not None:
        return NO_COLUMNS
    centred = np.nan_to_num(sample - spread.mean)
    n_observed = np.count_nonzero(~np.isnan(sample), axis=0)
    sample_variance = centred.var(axis=0) * len(centred) / np.maximum(1, n_observed)
    variance = spread.squares / np.where(spread.weight > 0, spread.weight, np.inf)
    columns = np.flatnonzero((variance > 2 * sample_variance) & (sample_variance > 0))
    is_varied = (sample[:, columns] != np.fmin.reduce(sample[:, columns])).mean(axis=0) > 0.3
    columns = columns[is_varied]
    return np.asarray(columns[np.argsort(sample_variance[columns] / variance[columns])])


def _on_square(job: Job, reader: Reader) -> list[Finding]:
    """A warning if the first rows and columns of a square table are symmetric."""
    if is_screened(job.table, job.options) and job.options.columns is None:
        return []  # it would have been stopped before the fit
    size = min(50, reader.source.n_rows)
    corner = reader.source.stored().load(ROWS, slice(0, size)).toarray()[:, :size]
    matrix_kind = kind_of_square(corner)
    if not matrix_kind:
        return []
    return [warning("square", on_square(matrix_kind), " Here its rows were analysed as observations.")]


class _FarRow(NamedTuple):
    """A row and how far out it lies. Such records compare by their square."""

    #: Its weighted squared length, as a share of all the rows'.
    square: float
    row: int
    #: The variable in which it lies farthest out.
    variable: int


def _farthest_row(matrix: PreparedMatrix) -> _FarRow:
    """Finds the row that is farthest from the mean, in one pass."""
    shift = matrix.shift(single=False)

    def of_block(block: Block) -> _FarRow:
        piece = matrix.piece(replace(block, weights=None), shift, single=False)
        squares = piece.squared_lengths() * block.row_weights()
        row = int(squares.argmax())
        cells = block.toarray(slice(row, row + 1))[0]
        variable = int(np.abs((cells - matrix.mean) * matrix.factor).argmax())
        return _FarRow(square=float(squares[row]), row=block.start + row, variable=variable)

    return max(matrix.reader.gather(ROWS, of_block))


def _on_farthest_row(outcome: Outcome, looks_for_codes: bool) -> list[Finding]:
    """Findings on the farthest row: that it holds a code, is a total, or has most of the variance."""
    job = outcome.job
    table = job.table
    square, row, variable = _farthest_row(outcome.matrix)
    if looks_for_codes and not table.labelled:
        suspects = job.columns[outcome.moments.columns[[variable]]]
        findings = on_codes(job, np.zeros((0, 0)), NO_COLUMNS, is_whole=False, suspects=suspects)
        if findings:
            return findings

    n_rows = outcome.moments.survey.weight
    share = min(1, square * n_rows / (n_rows - 1))  # of the variance, which would go with the row
    if n_rows < _MIN_ROWS or share * (n_rows - 2) < _FAR**2 * (1 - share):
        return []
    if table.labelled and "totals" not in job.options.given and is_screened(table, job.options):
        _stop_for_total(job, row, share)
    if share <= 0.5:
        return []
    variance = outcome.training.variance
    if share < 0.9 and table.labelled and variance[variable] > 0.9 * variance.sum():
        return []  # it is the tail of one column, whose units are the cause

    names = row_names(table, row, 1)
    subject = f"The row {names[0]!r}" if names else _unnamed_row(table, row)
    message = f"{subject} holds {share:.1%} of the variance, and may swamp the result."
    remedy = table.advice_to_drop_row(row, outcome.matrix.reader.source.n_rows)
    if names and not remedy and _can_remove_rows(job):
        remedy = advise("If it is not, use", remove=names)
    at_level = warning if share >= _NEARLY_ALL else note
    return [at_level("far-row", message, " Check that it is an observation like the others.", remedy)]


def _unnamed_row(table: Table, row: int) -> str:
    """A row as the subject of a sentence: by its line in the file, or else by its number."""
    places = table.row_locations(np.array([row]))
    if places:
        return places[0].capitalize()
    training_rows = table.origin.training_rows
    position = row if training_rows is None else training_rows[row]
    return f"Row {position} (counting from 0)"


def _can_remove_rows(job: Job) -> bool:
    """Whether `remove` would work. `PCA` takes no scanned table, and values beside the data would no longer match."""
    has_values_beside = job.options.steps.has_values_beside(job.table)
    return not (job.options.only_warns or has_values_beside)


def _stop_for_total(job: Job, row: int, share: float) -> None:
    """Stops if this far row is named as a total.

    It is still there because it lies beyond the rows that were searched, or because its sum does not agree.
    """
    table = uncoded(job.table)
    columns = [column for column in Glimpse(table).label_columns if column != table.id_column]
    row_name = "".join(row_names(table, row, 1))
    labels = {None: row_name, **labels_of_row(table, row, columns[:_NAMING_COLUMNS])}
    naming_columns = [column for column, label in labels.items() if SUMMARY.fullmatch(label)]
    if not naming_columns or (share < _NEARLY_ALL and row < Glimpse(table).n_rows):
        return

    column = naming_columns[0]
    message = f"The row {labels[column]!r} holds {share:.1%} of the variance, and may swamp the result."
    remedy: str = " If it is a total, take it out."
    if _can_remove_rows(job):
        naming = {} if column is None else {"id_column": table.name(column)}
        remedy = advise("If it is a total, use", **naming, remove=[labels[column]])
    raise stop("far-row", message, remedy, as_it_stands("If it is an observation, use", table, job.labels))
