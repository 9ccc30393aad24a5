"""What a fit says of missing values, and of the rows that took no part."""

from collections.abc import Callable

import numpy as np

from pcakit._base import Positions, counted, listed, option
from pcakit._diagnosis.row_names import named_rows
from pcakit._findings import Finding, advise, note, warning
from pcakit._job.outcome import Outcome
from pcakit._prepare import Moments
from pcakit._sources import Field, Table

#: A variable that is observed in less than this share of the rows is mostly missing.
_MOSTLY = 0.5
#: The most variables that the default's warning names.
_NAMED = 5


def on_gaps(outcome: Outcome, name: Callable[[int], str]) -> list[Finding]:
    steps, moments = outcome.steps, outcome.moments
    findings = _on_rows_left_out(outcome)
    if n_empty := moments.found.n_empty_rows:
        said = f"{counted(n_empty, 'row')} with {steps.empty_row} could not be normalised, and stayed at 0."
        findings.append(note("empty-rows", said))
    if steps.missing is None:
        if outcome.around_gaps or len(outcome.blank_rows):
            findings.append(_on_observed_cells(outcome))
    elif len(outcome.blank_rows):
        findings.append(note("blank-rows", on_blank_rows(outcome.job.table, outcome.blank_rows)))
    elif outcome.training.n_gaps and steps.missing not in ("drop", "pairwise") and moments.spread.gaps.any():
        findings.append(
            note(
                "gaps",
                _on_filling(moments, name, outcome.job.table.origin.field, steps.rank > 0, outcome.job.is_factor),
            )
        )
    return findings


def on_blank_rows(table: Table, rows: Positions) -> str:
    return f"Wholly blank, and so left out and scored as NaN: {named_rows(table, rows, 3)}."


def without_correlation(pairs: Positions, moments: Moments) -> str:
    """Of pairs of variables, a row each."""
    first, second = (repr(moments.reader.name(int(column))) for column in moments.columns[pairs[0]])
    others = f" (and {counted(len(pairs) - 1, 'other pair')})" if len(pairs) > 1 else ""
    return f"{first} and {second}{others} have no correlation: one is constant or missing wherever the other is given."


def _on_observed_cells(outcome: Outcome) -> Finding:
    """All that the default has to say, as one warning."""
    moments, found, estimate = outcome.moments, outcome.moments.found, outcome.around_gaps
    blank = on_blank_rows(outcome.job.table, outcome.blank_rows) if len(outcome.blank_rows) else ""
    if estimate is None:
        return warning("gaps", blank)
    n_gaps = int(np.sum(moments.spread.gaps[moments.is_gappy] - len(outcome.blank_rows)))
    shares = moments.spread.weight / found.weight
    n_whole = found.n_counted - n_gaps  # at least
    n_gappy = int(moments.is_gappy.sum())
    where = moments.names(moments.is_gappy) if n_gappy <= _NAMED else counted(n_gappy, "variable")
    said = [
        f"{counted(n_gaps, 'missing value')} in {where}. The fit rests on the observed values, and a row's scores on "
        "estimates from the rest of it.",
        blank,
    ]
    if len(estimate.unknown):
        said.append(f"{without_correlation(estimate.unknown, moments)} It was inferred from the other variables.")
    parts: list[str] = [" ".join(filter(None, said))]
    if estimate.lacks_memory:
        parts += [" The gaps lie in blocks, which distorts the variances here. Raise ", option("memory"), "."]
    elif shares.min() < _MOSTLY <= shares.max() and (outcome.job.options["min_observed"] or 0) < _MOSTLY:
        parts.append(advise("To leave out the variables that are mostly missing, use", min_observed=_MOSTLY))
    elif n_whole > max(found.n_counted / 2, len(shares) + outcome.steps.rank) and not len(estimate.unknown):
        parts.append(advise("To leave those rows out instead, use", missing="drop"))
    return warning("gaps", *parts)


def _on_rows_left_out(outcome: Outcome) -> list[Finding]:
    found, options = outcome.moments.found, outcome.job.options
    if options.weights is None and options.steps.missing != "drop":  # other causes have findings of their own
        return []
    if (left_out := found.n_rows - found.n_counted - len(outcome.job.set_aside) - len(outcome.blank_rows)) <= 0:
        return []
    dropped = options.steps.missing == "drop" and found.spread.gaps.any()
    causes = ["missing values"] if dropped else []
    if options.weights is not None:
        causes.append("a weight of zero")
    verb = "Dropped" if dropped else "Left out"
    said = f"{verb} {left_out:,} of {counted(found.n_rows, 'row')} for {' or '.join(causes)}."
    return [note("gaps" if dropped else "weightless-rows", said)]


def _on_filling(
    moments: Moments, name: Callable[[int], str], field: Field, has_covariates: bool, is_factor: bool
) -> str:
    gaps, source, n_rows = moments.spread.gaps, moments.reader.source, moments.found.n_rows
    columns, n_gaps = np.flatnonzero(gaps), int(gaps.sum())
    if field.holds_calls:
        return f"Filled {counted(n_gaps, 'missing call')} with the mean, in {counted(len(columns), 'variant')}."
    names = listed(list(map(name, columns.tolist())))
    said = f"Filled {counted(n_gaps, 'missing value')} with the column's mean, in {names}. "
    n_whole = n_rows - n_gaps  # at least
    if (share := n_gaps / n_rows / len(gaps)) >= 0.2:
        said += f"That is {share:.1%} of the cells. "
    if n_whole < n_rows / 2 and not is_factor and source.is_local:
        by_row = source.sample(int(np.clip(3e5 / source.n_columns, 8, 500))).gaps_by_row()
        n_whole, n_blank = (round(n_rows * np.mean(by_row == count)) for count in (0, source.n_columns))
        said += f"{'About ' * (len(by_row) < n_rows)}{counted(n_blank, 'row')} had no value at all. " * bool(n_blank)
    if has_covariates:
        return (
            said
            + "That mean ignores the covariates, so filled cells can make false components."
            + advise("Use", missing="iterative")
        )
    if n_whole < max(2, n_rows / 20):
        return (
            said + "Filling shrinks those variances, and hardly any row is complete. Try without the emptiest columns."
        )
    return said + "Filling shrinks those variances." + advise("To leave the rows out instead, use", missing="drop")
