"""A model in words, for a terminal, a notebook and the report."""

from html import escape
from typing import NamedTuple

from pcakit._base import counted, printable, some
from pcakit._base.wording import encodable
from pcakit._model.result import Result
from pcakit._sources.levels import MISSING_LEVEL

#: The characters in the longest bar.
_BAR_WIDTH = 30
#: The last character of a bar, by how many eighths of it are filled.
_BAR_ENDS = " ▏▎▍▌▋▊▉"
#: The most components, and the most labels, that a model shows of itself.
_MAX_SHOWN = 10
_SOLVER_NAMES = {"covariance": "covariance", "gram": "Gram", "krylov": "Krylov", "svd": "QR + SVD"}


def variables(result: Result) -> str:
    """The number of variables in words, with each categorical column counted once."""
    steps = result.steps
    if not steps.codes_categories:
        return counted(len(result.mean), "variable")
    n_categorical = len(steps.levels)
    n_variables = len(result.mean) - steps.n_indicators + n_categorical
    return f"{counted(n_variables, 'variable')} ({n_categorical:,} categorical, with {steps.n_indicators:,} categories)"


def missing(result: Result, n_gaps: int) -> str:
    """So many missing numbers, in words. A missing label that became a category is not among those."""
    if n_gaps:
        return counted(n_gaps, "missing value")
    if result.steps.missing == "low":  # they were filled before they could be counted
        return "any missing values filled low"
    if any(MISSING_LEVEL in levels for levels in result.steps.levels.values()):
        return "no missing numbers"
    return "no missing values"


def headline(result: Result) -> str:
    """The model's sizes and its share of the variance, in one line."""
    rows = "" if result.n_samples is None else f"{counted(result.n_samples, 'row')} × "
    return (
        f"{counted(result.n_components, 'component')} of {rows}{variables(result)}, "
        f"{result.explained_variance_ratio.sum():.1%} of the variance"
    )


def accuracy(result: Result) -> str:
    """How near the fit came to its tolerance, and by which solver."""
    evidence = result.accuracy
    verdict = "within" if evidence.converged else "NOT CONVERGED to"
    return (
        f"worst residual {evidence.residuals.max(initial=0):.1e}, {verdict} the tolerance of {evidence.tol:g} "
        f"({_SOLVER_NAMES[evidence.solver]} solver, {counted(evidence.n_passes, 'pass')})"
    )


class VarianceRow(NamedTuple):
    """One component's line in a table of variances, as text."""

    name: str
    variance: str
    share: str
    cumulative_share: str


def variance_rows(result: Result) -> list[VarianceRow]:
    shares = result.explained_variance_ratio
    by_component = zip(result.names, result.explained_variance, shares, shares.cumsum(), strict=True)
    return [
        VarianceRow(name=name, variance=f"{variance:#.5g}", share=f"{share:.1%}", cumulative_share=f"{total:.1%}")
        for name, variance, share, total in by_component
    ]


def _bar_lengths(result: Result) -> list[float]:
    """Each component's variance over that of the first."""
    shares = result.explained_variance_ratio
    return [float(share / (shares[0] or 1)) for share in shares]


def _text_bar(length: float) -> str:
    n_whole, n_eighths = divmod(round(8 * _BAR_WIDTH * length), 8)
    return "█" * n_whole + _BAR_ENDS[n_eighths]


def variance_table(result: Result) -> list[str]:
    """The lines of a table for a terminal: a header, and each component with its bar."""
    lines = [f"{'':6}{'variance':>12}{'share':>8}{'total':>8}"]
    for row, length in zip(variance_rows(result), _bar_lengths(result), strict=True):
        line = f"{row.name:<6}{row.variance:>12}{row.share:>8}{row.cumulative_share:>8}  {_text_bar(length)}"
        lines.append(line.rstrip())
    return lines


def _closing_lines(result: Result) -> list[str]:
    """What follows the table of variances."""
    lines = []
    if result.n_components > _MAX_SHOWN:
        lines.append(f"… and {result.n_components - _MAX_SHOWN:,} more in summary()")
    if result.layout.labels:
        lines.append(f"Labels: {printable(some(result.layout.labels, _MAX_SHOWN))}")
    if not result.accuracy.converged:
        lines.append(f"Accuracy: {accuracy(result)}")
    lines += [f"Note: {printable(note)}" for note in result.notes]
    return lines


def as_text(result: Result) -> str:
    lines = [f"pcakit.Model: {headline(result)}", *variance_table(result)[: 1 + _MAX_SHOWN], *_closing_lines(result)]
    return encodable("\n".join(lines))


def _html_row(row: VarianceRow, length: float) -> str:
    bar = f'<div style="width:{10 * length:.2f}em;height:0.8em;background:#0072b2"></div>'
    cells = "".join(f"<td>{cell}</td>" for cell in (row.variance, row.share, row.cumulative_share, bar))
    return f"<tr><th>{row.name}</th>{cells}</tr>"


def as_html(result: Result) -> str:
    rows = "".join(map(_html_row, variance_rows(result)[:_MAX_SHOWN], _bar_lengths(result)))
    closing = "".join(f"<p><code>{escape(line)}</code></p>" for line in _closing_lines(result))
    # The classes keep a notebook's MathJax away from a $ in a name.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>pcakit.Model</b>: {headline(result)}</p><table><thead><tr>'
        f"<th></th><th>variance</th><th>share</th><th>total</th><th></th></tr></thead><tbody>{rows}</tbody></table>"
        f"{closing}</div>"
    )
