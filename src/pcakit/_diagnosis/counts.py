"""Notes on counts and intensities: signs that they were prepared twice, or that a component is only their gaps."""

import numpy as np

from pcakit._base import ROWS, Floats, option
from pcakit._blocks import CellBlock
from pcakit._diagnosis.intensities import on_intensities
from pcakit._diagnosis.row_names import row_names
from pcakit._findings import Finding, advise, note, warning
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._prepare import Moments, Pipeline
from pcakit._prepare.logged import logged_share
from pcakit._screening.orientation import TAXON, TAXON_HEADING, has_gene_names

_MIN_GENES = 30
_SAMPLED_CELLS = 2e6
#: The share of the cells that must be missing, and the correlation of PC1 with each row's count of them, for a note.
_GAPPY = 0.02
_TRACKS = 0.8
#: The `min_observed` that keeps only the columns that are nearly full.
_FULL = 0.9
#: How many times its median the largest mean of a table of counts is, at the least.
_SKEWED = 20
#: The total of a row from which it tells that one gene holds over half.
_MIN_TOTAL = 100


def on_counts(job: Job, steps: Pipeline, moments: Moments, component: Floats) -> list[Finding]:
    """The findings on a table that may hold counts or intensities. `component` is the first."""
    reader = moments.reader
    source = reader.source
    findings = []
    n_marked = job.table.origin.field.n_marked
    if n_marked and job.options.columns is None and job.options.steps.n_selected is None:
        findings.append(_on_marked_genes(n_marked))
    if source.n_columns < _MIN_GENES or not source.is_local:
        return findings

    findings += _on_preparation(job, steps, moments, component)
    if steps.column_shares is not None:
        findings += _on_dominant_gene(job, reader)
    is_gappy = moments.spread.gaps.sum() > _GAPPY * len(component) * source.n_rows
    if is_gappy and steps.missing in (None, "mean"):
        findings += _on_tracking_gaps(job, reader, steps, component)
    return findings


def _on_marked_genes(n_marked: int) -> Finding:
    return note(
        "marked-genes",
        f"var['highly_variable'] marks {n_marked:,} genes, but all were used. pcakit.annotate follows that column.",
        advise("To choose genes here, use", top_variable=n_marked),
    )


def _on_preparation(job: Job, steps: Pipeline, moments: Moments, component: Floats) -> list[Finding]:
    """Findings on values that seem to have been prepared twice, or not at all."""
    of_intensities = on_intensities(job, steps, moments.reader, component)
    if of_intensities:
        return of_intensities
    if not (steps.normalises or steps.compresses):
        return [] if job.options["as_is"] else _on_raw_counts(job, moments)
    has_both_steps = steps.normalises and steps.compresses
    is_meant_as_counts = job.table.origin.field.holds_cell_counts or steps.keep is not None or has_both_steps
    return _on_logged(job, logged_share(moments.reader.source)) if is_meant_as_counts else []


def _on_logged(job: Job, share: float) -> list[Finding]:
    """A warning if nearly all the rows look logged, or if some do in a table from several files."""
    if share <= 0.9:
        if share <= 0 or len(job.table.origin.files) <= 1:
            return []
        message = (
            f"About {share:.0%} of the rows look logged already, unlike the others. Give raw counts for every sample."
        )
        return [warning("logged", message)]
    message = (
        "The values look logged already: they are small, and not whole. They were prepared as counts all the same."
    )
    if job.table.origin.field.holds_cell_counts:
        message += " If the raw counts are in a layer, name it with " + option("layer") + "."
    remedy = " Otherwise leave out " + option("normalize") + ", " + option("log1p") + " and any preset."
    return [warning("logged", message, remedy)]


def _raw_sample(reader: Reader) -> CellBlock:
    """As many raw rows as the budget has room for, within bounds."""
    source = reader.source
    n_cells = min(_SAMPLED_CELLS, reader.resources.memory / 64)  # for several copies in float64
    cells_to_a_row = max(1, source.cells / source.n_rows)
    (raw,) = source.sample(int(np.clip(n_cells / cells_to_a_row, 8, 500))).cellwise()
    return raw


def _on_raw_counts(job: Job, moments: Moments) -> list[Finding]:
    """A warning on raw counts: of cells, or in a table of genes or taxa whose means differ by orders of magnitude."""
    table, source, mean = job.table, moments.reader.source, moments.spread.mean
    holds_cells = table.origin.field.holds_cell_counts
    names = list(map(table.name, (job.whole or job).columns[:20].tolist())) if table.labelled else []
    if not holds_cells:
        is_of_genes = table.labelled and (table.origin.is_transposed or has_gene_names(names))
        if not (is_of_genes and mean.max() > _SKEWED * np.median(job.with_empty_columns(mean))):
            return []
    if mean.min() < 0:
        return []

    raw = _raw_sample(moments.reader)
    values = np.nan_to_num(raw.values)
    if not holds_cells and not raw.skips_zeros and values.min() > 5:
        return []  # a microarray's intensities are all large, unlike the counts of rare genes
    if values.min(initial=0) < 0 or values.max(initial=0) <= 2:
        return []
    zero_share = 1 - np.count_nonzero(values) / raw.shape[0] / (source.n_columns + job.n_empty)
    # Counts that were estimated, as Salmon's are, have fractions beside their many zeros.
    may_be_estimated = not holds_cells and zero_share >= 0.02
    if (values != np.rint(values)).any() and not may_be_estimated:
        return []

    message = "These look like raw counts, whose depth and largest {} may swamp the result."
    headings = table.origin.request.annotation if table.origin.request else []
    if any(map(TAXON_HEADING.fullmatch, headings)) or any(map(TAXON.fullmatch, names)):
        return [warning("raw-counts", message.format("taxa"), advise("Use", normalize="clr"))]
    looks_like_cells = zero_share > 0.75 and source.n_rows >= 100
    preset = "single-cell" if holds_cells or looks_like_cells else "bulk-rna"
    return [warning("raw-counts", message.format("genes"), advise("Use", preset=preset))]


def _on_dominant_gene(job: Job, reader: Reader) -> list[Finding]:
    """A note if one gene holds over half the counts of a sampled row."""
    raw = _raw_sample(reader)
    values = np.nan_to_num(raw.values)
    totals = raw.totals(values, ROWS)
    is_dominant = (values > raw.expand(totals / 2, ROWS)) & raw.expand(totals >= _MIN_TOTAL, ROWS)
    if not is_dominant.any():
        return []
    rows, columns = raw.cells(is_dominant)
    shares = values[is_dominant] / totals[rows]
    worst = int(shares.argmax())

    row = "a row"
    if raw.shape[0] == reader.source.n_rows:  # so that the sample's positions are the table's
        names = row_names(job.table, int(rows[worst]), 1)
        row = repr(names[0]) if names else f"row {rows[worst]} (counting from 0)"
    message = f"{reader.name(int(columns[worst]))!r} holds {shares[worst]:.0%} of the counts of {row}"
    if len(rows) > 1:
        message += f", and one gene holds over half in {len(rows) / len(totals):.1%} of the rows"
    message += ". Normalising by totals then lowers all its other genes."
    return [note("dominant-gene", message, advise("For bulk data, use", normalize="ratios"))]


def _on_tracking_gaps(job: Job, reader: Reader, steps: Pipeline, component: Floats) -> list[Finding]:
    """A note if the scores on the component follow each row's count of missing values."""
    raw = _raw_sample(reader)
    if steps.term() or raw.shape[0] < 8:
        return []
    gaps = raw.gaps_by_row()
    if not np.ptp(gaps):
        return []
    scores = reader.clean(raw).toarray() @ (component / steps.divisors)
    if not np.ptp(scores):
        return []
    ranks = [np.searchsorted(np.sort(values), values) for values in (scores, gaps)]
    correlation = abs(float(np.asarray(np.corrcoef(ranks))[0, 1]))
    if correlation < _TRACKS:
        return []

    message = (
        f"PC1 mostly tracks each row's count of missing values (rank correlation {correlation:.2f}), and may show the "
        "depth of measurement rather than biology."
    )
    if (job.options["min_observed"] or 0) < _FULL:
        return [note("tracks-gaps", message, advise("See whether it stays with", min_observed=_FULL))]
    if steps.column_shares is None:
        message += " Normalise the rows, if they were not."
    return [note("tracks-gaps", message)]
