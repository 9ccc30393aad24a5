"""Intensities of proteins: how `preset="proteomics"` reads a table, and what a fit says of them."""

from dataclasses import replace

import numpy as np

from pcakit._base import Floats, InputError, option_value
from pcakit._findings import Finding, advise, note, warning
from pcakit._fit.choosing import found_labels
from pcakit._fit.job import Job
from pcakit._fit.options import Options
from pcakit._formats.gap_codes import CANNOT_MARK_ZEROS
from pcakit._formats.request import Request
from pcakit._operator import Reader
from pcakit._options.clashes import FRAME
from pcakit._prepare import Pipeline
from pcakit._screening.proteins import protein_columns
from pcakit._sources import ArrayTable, ColumnFinder, Table, choose_variables
from pcakit._wrappers.recoded import can_be_recoded

_PRESET = "proteomics"
#: No instrument's intensities all lie below this, and their logarithms do.
_LOGGED_BELOW = 64
#: The correlation of PC1 with the runs' levels, and the deviation of those in natural logarithms, for a note.
_TRACKS, _UNEVEN = 0.9, 0.2
_SAMPLED_ROWS = 100


def for_proteomics(table: Table, options: Options) -> Table:
    """With gaps for the variables' zeros. A frame of MaxQuant's or DIA-NN's is read as their files are."""
    request = table.origin.request
    if (
        options["preset"] != _PRESET
        or table.origin.training_rows is not None
        or (request and request.has_gaps_for_zeros)
    ):
        return table
    if not _can_have_gaps_for_zeros(table):
        raise InputError(option_value(preset=_PRESET), CANNOT_MARK_ZEROS)
    request = request or Request(None, table, {}, as_is=options["as_is"], seeks_totals=False)
    if (
        table.origin.holder is FRAME
        and not (options["as_is"] or "transpose" in request.options)
        and protein_columns(table)
    ):
        return request.having(transpose=True).open()
    side_columns = options.steps.side_columns(table)
    if isinstance(options.weights, str):
        side_columns.append(ColumnFinder(table).one(options.weights, "weights"))
    side_columns += found_labels(table, options, side_columns)[0]
    variables = choose_variables(table, options.columns, options.exclude, side_columns)
    return replace(request, zeros_are_gaps_in=list(map(table.name, variables.tolist()))).open()


def _can_have_gaps_for_zeros(table: Table) -> bool:
    if not can_be_recoded(table):
        return False
    return table.origin.request is not None or table.origin.holder is FRAME or isinstance(table, ArrayTable)


def on_intensities(job: Job, steps: Pipeline, reader: Reader, component: Floats) -> list[Finding]:
    request = job.table.origin.request
    if job.options["preset"] != _PRESET and not (request and request.has_gaps_for_zeros):
        return []
    (raw,) = reader.source.sample(_SAMPLED_ROWS).cellwise()
    values = raw.toarray()
    looks_logged = np.nanmax(values, initial=0) < _LOGGED_BELOW and (values % 1 > 0).any()
    if not steps.takes_logarithm:
        if looks_logged or steps.recoding.not_affine or job.options["preset"] or job.options["as_is"]:
            return []
        said = "These are raw intensities, whose largest proteins may swamp the result."
        return [warning("raw-counts", said, advise("Use", preset=_PRESET))]
    if looks_logged:
        said = f"The values look logged already, since all are under {_LOGGED_BELOW}, and were logged again."
        return [warning("logged", said, advise("If so, use", log1p=False))]
    is_whole = ~np.isnan(values).any(axis=0)
    if steps.normalises or steps.term() or len(values) < 4 or is_whole.sum() < 10:
        return []
    logs = np.log1p(values[:, is_whole])
    levels = np.median(logs - logs.mean(axis=0), axis=1)
    scores = reader.clean(raw).toarray() @ (component / steps.divisors)
    if levels.std() < _UNEVEN or not np.ptp(scores) or abs(correlation := np.corrcoef(levels, scores)[0, 1]) < _TRACKS:
        return []
    said = f"PC1 mostly tracks each run's overall intensity (correlation {abs(correlation):.2f})."
    return [note("row-totals", said, advise("If the runs should hold equal amounts, use", normalize="ratios"))]
