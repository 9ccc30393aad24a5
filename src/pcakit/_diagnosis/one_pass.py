"""What a fit says of a stream that it read once and did not keep."""

import numpy as np

from pcakit._base import Floats, counted
from pcakit._findings import Finding, advise, note, warning
from pcakit._model import Result
from pcakit._sources.one_pass import OnePassSource, advice_to_keep

#: The share of the variance from which the rows that a sample misses are surely at fault.
_NEARLY_ALL = 0.95


def with_findings_of_one_pass(result: Result, source: OnePassSource) -> tuple[Finding, ...]:
    """The result's findings, with those that the fit could not make for want of the rows."""
    findings = list(result.findings)
    if source.n_dropped:  # the fit took those for rows of no weight
        findings = [finding for finding in findings if finding.code != "weightless-rows"]
        findings.append(_on_dropped_rows(result, source.n_dropped))
    if source.fill is not None and source.fill.gaps.any():
        findings.append(_on_filled_gaps(source.fill.gaps))
    if source.has_more_digits:
        message = "Later batches had more digits than the first, which are float32. The fit has float32's tolerance."
        findings.append(warning("one-pass", message, advice_to_keep("To fit them all as float64")))
    if not result.has_finding("code"):
        findings += _on_unseen_rows(result, source)
    message = "The batches were read once and not kept, so only the first ones and a sample were screened for faults."
    findings.append(note("one-pass", message, advice_to_keep("To allow more passes")))
    return tuple(findings)


def _on_filled_gaps(gaps: Floats) -> Finding:
    return warning(
        "gaps",
        f"{counted(int(gaps.sum()), 'missing value')} in {counted(int(np.count_nonzero(gaps)), 'variable')} came too "
        "late in the stream for a second pass. Each covariance is that of the rows that have both variables, "
        "but the outlier limits come from rows that were filled with the means.",
        advise("To leave those rows out instead, use", missing="drop"),
        advice_to_keep("For limits that allow for them"),
    )


def _on_dropped_rows(result: Result, n_dropped: int) -> Finding:
    n_rows = result.training.n_rows
    if result.steps.missing == "drop":
        assert result.n_samples is not None
        causes = "missing values or a weight of zero" if result.training.weighted else "missing values"
        return note("gaps", f"Dropped {n_rows - result.n_samples:,} of {counted(n_rows, 'row')} for {causes}.")
    return warning(
        "gaps",
        f"Left out {n_dropped:,} of {counted(n_rows, 'row')} for missing values, which came too late in the stream "
        "to be estimated around.",
        advise("To accept that, use", missing="drop"),
        advice_to_keep("To use those rows"),
    )


def _on_unseen_rows(result: Result, source: OnePassSource) -> list[Finding]:
    """A warning if rows like the sampled ones hold almost none of the variance, as when the last row is a total."""
    steps, rows = result.steps, source.sampled_rows()
    if result.training.weighted or not steps.is_centred or not result.total_variance or len(rows) < 2:
        return []
    with np.errstate(all="ignore"):
        prepared = (steps.recoded(rows.astype(float)) - steps.mean) / steps.divisors
        squares = np.vecdot(prepared, prepared)
    usual_square = (squares.sum() - squares.max()) / (len(squares) - 1)
    share = 1 - usual_square / result.total_variance
    if not share >= _NEARLY_ALL:
        return []
    message = f"Very few rows hold about {share:.0%} of the variance, and may swamp the result."
    remedy = " Check that they are observations like the others, and no totals or codes for missing values."
    return [warning("far-row", message, remedy)]
