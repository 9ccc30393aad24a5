"""Notes on counts and intensities: signs that they were prepared twice, or that a component is only their gaps."""

import numpy as np

from pcakit._base import ROWS, Floats, option
from pcakit._diagnosis.intensities import on_intensities
from pcakit._diagnosis.row_names import row_names
from pcakit._findings import Finding, advise, note, warning
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._prepare import Moments, Pipeline
from pcakit._prepare.logged import logged_share
from pcakit._screening.orientation import TAXON, TAXON_HEADING, has_gene_names

_LEAST_GENES, _SAMPLED_CELLS = 30, 2e6
#: The share of the cells that must be missing, and the correlation with each row's count of them, for a note.
_GAPPY, _TRACKS = 0.02, 0.8
_FULL = 0.9
#: How many times its median the largest mean of a table of counts is, at the least.
_SKEWED = 20


def on_counts(job: Job, steps: Pipeline, moments: Moments, component: Floats) -> list[Finding]:
    table, reader, notes = job.table, moments.reader, list[Finding]()
    n_marked = table.origin.field.n_marked
    if n_marked and job.options.columns is None and job.options.steps.n_selected is None:
        notes.append(
            note(
                "marked-genes",
                f"var['highly_variable'] marks {n_marked:,} genes, but all were used. pcakit.annotate follows "
                "that column.",
                advise("To choose genes here, use", top_variable=n_marked),
            )
        )
    source = reader.source
    if source.n_columns < _LEAST_GENES or not source.is_local:
        return notes
    is_normalised = steps.normalises
    is_logged = steps.compresses
    if of_intensities := on_intensities(job, steps, reader, component):
        notes += of_intensities
    elif (is_normalised or is_logged) and (
        table.origin.field.holds_cell_counts or steps.keep is not None or (is_normalised and is_logged)
    ):
        notes += _on_logged(job, logged_share(source))
    elif not (is_normalised or is_logged) and not job.options["as_is"]:
        notes += _on_raw_counts(job, reader, moments)
    if steps.column_shares is not None:
        notes += _on_dominant_gene(job, reader)
    if moments.spread.gaps.sum() > _GAPPY * len(component) * source.n_rows and steps.missing in (None, "mean"):
        notes += _on_gaps(job, reader, steps, component)
    return notes


def _on_logged(job: Job, share: float) -> list[Finding]:
    if share <= 0.9:
        said = (
            f"About {share:.0%} of the rows look logged already, unlike the others. Give raw counts for every sample."
        )
        return [warning("logged", said)] if share > 0 and len(job.table.origin.files) > 1 else []
    said = "The values look logged already: they are small, and not whole. They were prepared as counts all the same."
    if job.table.origin.field.holds_cell_counts:
        said += " If the raw counts are in a layer, name it with " + option("layer") + "."
    remedy = " Otherwise leave out " + option("normalize") + ", " + option("log1p") + " and any preset."
    return [warning("logged", said, remedy)]


def _n_sampled(reader: Reader) -> int:
    n_cells = min(_SAMPLED_CELLS, reader.resources.memory / 64)  # for several copies in float64
    return int(np.clip(n_cells / max(1, reader.source.cells / reader.source.n_rows), 8, 500))


def _on_raw_counts(job: Job, reader: Reader, moments: Moments) -> list[Finding]:
    """Of cells; and of a table of genes or taxa, whose means differ by orders of magnitude."""
    table, source, mean = job.table, reader.source, moments.spread.mean
    names = list(map(table.name, job.columns[:20].tolist())) if table.labelled else []
    is_of_genes = table.origin.field.holds_cell_counts or (
        table.labelled and (table.origin.is_transposed or has_gene_names(names))
    )
    if (
        not is_of_genes
        or mean.min() < 0
        or (not table.origin.field.holds_cell_counts and not mean.max() > _SKEWED * np.median(mean))
    ):
        return []
    (raw,) = source.sample(_n_sampled(reader)).cellwise()
    values = np.nan_to_num(raw.values)
    if (
        not table.origin.field.holds_cell_counts and not raw.skips_zeros and values.min() > 5
    ):  # as an array's intensities are, unlike counts of rare genes
        return []
    is_whole, zeros = (values == np.rint(values)).mean(), 1 - np.count_nonzero(values) / raw.shape[0] / source.n_columns
    # Counts that were estimated, as Salmon's are, have fractions beside their many zeros.
    if (
        values.min(initial=0) < 0
        or values.max(initial=0) <= 2
        or (is_whole < 1 and (table.origin.field.holds_cell_counts or zeros < 0.02))
    ):
        return []
    said = "These look like raw counts, whose depth and largest {} may swamp the result."
    headings = table.origin.request.annotation if table.origin.request else []
    if any(map(TAXON_HEADING.fullmatch, headings)) or any(map(TAXON.fullmatch, names)):
        return [warning("raw-counts", said.format("taxa"), advise("Use", normalize="clr"))]
    is_of_cells = table.origin.field.holds_cell_counts or (zeros > 0.75 and source.n_rows >= 100)
    return [
        warning("raw-counts", said.format("genes"), advise("Use", preset="single-cell" if is_of_cells else "bulk-rna"))
    ]


def _on_dominant_gene(job: Job, reader: Reader) -> list[Finding]:
    source, most = reader.source, _n_sampled(reader)
    (raw,) = source.sample(most).cellwise()
    values = np.nan_to_num(raw.values)
    totals = raw.totals(values, ROWS)
    holds_most = (values > raw.expand(totals / 2, ROWS)) & raw.expand(totals >= 100, ROWS)
    if not holds_most.any():
        return []
    rows, columns = raw.cells(holds_most)
    shares = values[holds_most] / totals[rows]
    worst, is_whole = int(shares.argmax()), raw.shape[0] == source.n_rows
    names = row_names(job.table, int(rows[worst]), 1) if is_whole else []
    where = repr(names[0]) if names else f"row {rows[worst]} (counting from 0)" if is_whole else "a row"
    others = f", and one gene holds over half in {len(rows) / len(totals):.1%} of the rows" * (len(rows) > 1)
    found = f"{reader.name(int(columns[worst]))!r} holds {shares[worst]:.0%} of the counts of {where}{others}."
    return [
        note(
            "dominant-gene",
            f"{found} Normalising by totals then lowers all its other genes.",
            advise("For bulk data, use", normalize="ratios"),
        )
    ]


def _on_gaps(job: Job, reader: Reader, steps: Pipeline, component: Floats) -> list[Finding]:
    (raw,) = reader.source.sample(_n_sampled(reader)).cellwise()
    if steps.term() or raw.shape[0] < 8 or not np.ptp(gaps := raw.gaps_by_row()):
        return []
    scores = reader.clean(raw).toarray() @ (component / steps.divisors)
    ranks = [np.searchsorted(np.sort(own), own) for own in (scores, gaps)]
    if not np.ptp(scores) or abs(correlation := float(np.asarray(np.corrcoef(ranks))[0, 1])) < _TRACKS:
        return []
    said = f"PC1 mostly tracks each row's count of missing values (rank correlation {abs(correlation):.2f}), and may"
    said += " show the depth of measurement rather than biology."
    if (job.options["min_observed"] or 0) < _FULL:
        return [note("tracks-gaps", said, advise("See whether it stays with", min_observed=_FULL))]
    return [
        note("tracks-gaps", said, "" if steps.column_shares is not None else " Normalise the rows, if they were not.")
    ]
