"""What a fit says of missing values, and of the rows that took no part."""

import numpy as np

from pcakit._base import Array, Positions, counted, listed, option
from pcakit._diagnosis.row_names import named_rows
from pcakit._diagnosis.variances import Namer
from pcakit._findings import Finding, advise, note, warning
from pcakit._job.outcome import AroundGaps, Outcome
from pcakit._prepare import Moments
from pcakit._sources import Source, Table

#: A variable that is observed in less than this share of the rows is mostly missing.
_MOSTLY = 0.5
#: The most variables that the default's warning names.
_MAX_NAMED = 5
#: The cells that are sampled to count the whole and the blank rows.
_SAMPLED_CELLS = 3e5


def on_gaps(outcome: Outcome, name: Namer) -> list[Finding]:
    """Findings on the rows that were left out or could not be normalised, and on what became of missing values."""
    steps, moments = outcome.steps, outcome.moments
    findings = _on_rows_left_out(outcome)
    n_empty = moments.survey.n_empty_rows
    if n_empty:
        message = f"{counted(n_empty, 'row')} with {steps.empty_row} could not be normalised, and stayed at 0."
        findings.append(note("empty-rows", message))
    if steps.missing is None:
        if outcome.around_gaps or len(outcome.blank_rows):
            findings.append(_on_observed_cells(outcome))
    elif len(outcome.blank_rows):
        findings.append(note("blank-rows", on_blank_rows(outcome.job.table, outcome.blank_rows)))
    elif outcome.training.n_gaps and steps.missing not in ("drop", "pairwise") and moments.spread.gaps.any():
        findings.append(note("gaps", _on_filling(outcome, name)))
    return findings


def on_blank_rows(table: Table, rows: Positions) -> str:
    return f"Wholly blank, and so left out and scored as NaN: {named_rows(table, rows, max_shown=3)}."


def without_correlation(pairs: Positions, moments: Moments) -> str:
    """Says that these pairs of variables, a row each, have no correlation, and names the first."""
    first, second = (repr(moments.reader.name(int(column))) for column in moments.columns[pairs[0]])
    others = f" (and {counted(len(pairs) - 1, 'other pair')})" if len(pairs) > 1 else ""
    return f"{first} and {second}{others} have no correlation: one is constant or missing wherever the other is given."


def _on_observed_cells(outcome: Outcome) -> Finding:
    """All that the default for missing values has to say, as one warning."""
    moments, estimate, blank_rows = outcome.moments, outcome.around_gaps, outcome.blank_rows
    if estimate is None:
        return warning("gaps", on_blank_rows(outcome.job.table, blank_rows))
    n_gaps = int(np.sum(moments.spread.gaps[moments.is_gappy] - len(blank_rows)))
    n_gappy = int(moments.is_gappy.sum())
    variables = moments.names(moments.is_gappy) if n_gappy <= _MAX_NAMED else counted(n_gappy, "variable")
    sentences = [
        f"{counted(n_gaps, 'missing value')} in {variables}.",
        "The fit rests on the observed values, and a row's scores on estimates from the rest of it.",
    ]
    if estimate.is_by_likelihood:
        sentences.append("Rows with gaps are unlike the others, so means and variances are inferred by regression.")
    if len(blank_rows):
        sentences.append(on_blank_rows(outcome.job.table, blank_rows))
    if len(estimate.unknown):
        sentences.append(without_correlation(estimate.unknown, moments))
        sentences.append("It was inferred from the other variables.")
    return warning("gaps", " ".join(sentences), *_remedy_for_gaps(outcome, estimate, n_gaps))


def _remedy_for_gaps(outcome: Outcome, estimate: AroundGaps, n_gaps: int) -> list[str]:
    """The parts of a message on what to try in place of the default, if anything would help."""
    if estimate.lacks_memory:
        return [" The gaps lie in blocks, which distorts the variances here. Raise ", option("memory"), "."]
    survey = outcome.moments.survey
    shares = outcome.moments.spread.weight / survey.weight
    some_are_mostly_missing = shares.min() < _MOSTLY <= shares.max()
    if some_are_mostly_missing and (outcome.job.options["min_observed"] or 0) < _MOSTLY:
        return [advise("To leave out the variables that are mostly missing, use", min_observed=_MOSTLY)]
    n_whole = survey.n_counted - n_gaps  # at least
    has_enough_whole_rows = n_whole > max(survey.n_counted / 2, len(shares) + outcome.steps.rank)
    if has_enough_whole_rows and not len(estimate.unknown):
        return [advise("To leave those rows out instead, use", missing="drop")]
    return []


def _on_rows_left_out(outcome: Outcome) -> list[Finding]:
    """A note on the rows that were dropped for their gaps, or that have the weight 0."""
    survey, options = outcome.moments.survey, outcome.job.options
    if options.weights is None and options.steps.missing != "drop":  # other causes have findings of their own
        return []
    n_left_out = survey.n_rows - survey.n_counted - len(outcome.job.set_aside) - len(outcome.blank_rows)
    if outcome.job.table.origin.field.has_no_data and options.weights is None:
        pixels = outcome.job.whole_pixels
        n_left_out += 0 if pixels is None else pixels.n_left_out
        message = f"Left out {n_left_out:,} of {counted(outcome.job.table.n_rows, 'pixel')} as no-data."
        return [note("no-data", message)] if n_left_out else []
    if n_left_out <= 0:
        return []
    dropped = options.steps.missing == "drop" and survey.spread.gaps.any()
    causes = ["missing values"] if dropped else []
    if options.weights is not None:
        causes.append("a weight of zero")
    rows_and_cause = f"{n_left_out:,} of {counted(survey.n_rows, 'row')} for {' or '.join(causes)}"
    if dropped:
        return [note("gaps", f"Dropped {rows_and_cause}.")]
    return [note("weightless-rows", f"Left out {rows_and_cause}.")]


def _on_filling(outcome: Outcome, name: Namer) -> str:
    """Says which gaps were filled with the mean, what that does, and what to try."""
    job, moments = outcome.job, outcome.moments
    gaps = moments.spread.gaps
    columns = np.flatnonzero(gaps)
    n_gaps = int(gaps.sum())
    if job.table.origin.field.holds_genotypes:
        return f"Filled {counted(n_gaps, 'missing call')} with the mean, in {counted(len(columns), 'variant')}."

    names = listed(list(map(name, columns.tolist())))
    message = f"Filled {counted(n_gaps, 'missing value')} with the column's mean, in {names}. "
    n_rows = moments.survey.n_rows
    share = n_gaps / n_rows / len(gaps)
    if share >= 0.2:
        message += f"That is {share:.1%} of the cells. "
    n_whole = n_rows - n_gaps  # at least
    source = moments.reader.source
    if n_whole < n_rows / 2 and not job.is_factor and source.is_local:
        gaps_by_row = _sampled_gaps_by_row(source)
        n_whole = round(n_rows * np.mean(gaps_by_row == 0))
        n_blank = round(n_rows * np.mean(gaps_by_row == source.n_columns))
        if n_blank:
            about = "About " if len(gaps_by_row) < n_rows else ""
            message += f"{about}{counted(n_blank, 'row')} had no value at all. "

    if outcome.steps.rank > 0:
        message += "That mean ignores the covariates, so filled cells can make false components."
        return message + advise("Use", missing="iterative")
    if n_whole < max(2, n_rows / 20):
        message += "Filling shrinks those variances, and hardly any row is complete. Try without the emptiest columns."
        return message
    message += "Filling shrinks those variances."
    return message + advise("To leave the rows out instead, use", missing="drop")


def _sampled_gaps_by_row(source: Source) -> Array:
    max_rows = int(np.clip(_SAMPLED_CELLS / source.n_columns, 8, 500))
    return source.sample(max_rows).gaps_by_row()
