"""A model in words, for a terminal, a notebook and the report."""

from html import escape

from pcakit._base import counted, printable, some
from pcakit._base.wording import encodable
from pcakit._model.result import Result
from pcakit._sources.levels import MISSING_LEVEL

_BAR_WIDTH, _SHOWN = 30, 10
_SOLVERS = {"covariance": "covariance", "gram": "Gram", "krylov": "Krylov", "svd": "QR + SVD"}


def variables(model: Result) -> str:
    if not model.steps.codes_categories:
        return counted(len(model.mean), "variable")
    count, n_categories = len(model.steps.levels), model.steps.n_indicators
    whole = counted(len(model.mean) - n_categories + count, "variable")
    return f"{whole} ({count:,} categorical, with {n_categories:,} categories)"


def missing(model: Result, count: int) -> str:
    """Of rows with so many missing numbers. A missing label that became a category is not among those."""
    if model.steps.missing == "low" and not count:  # they were filled before they could be counted
        return "any missing values filled low"
    levels = model.steps.levels.values()
    none = "no missing numbers" if any(MISSING_LEVEL in own for own in levels) else "no missing values"
    return counted(count, "missing value") if count else none


def headline(model: Result) -> str:
    rows = "" if model.n_samples is None else f"{counted(model.n_samples, 'row')} × "
    return (
        f"{counted(model.n_components, 'component')} of {rows}{variables(model)}, "
        f"{model.explained_variance_ratio.sum():.1%} of the variance"
    )


def accuracy(model: Result) -> str:
    found = model.accuracy
    verdict = "within" if found.converged else "NOT CONVERGED to"
    return (
        f"worst residual {found.residuals.max(initial=0):.1e}, {verdict} the tolerance of {found.tol:g} "
        f"({_SOLVERS[found.solver]} solver, {counted(found.n_passes, 'pass')})"
    )


def variance_rows(model: Result) -> list[tuple[str, str, str, str]]:
    """Each component's name, variance, share and cumulative share."""
    shares = model.explained_variance_ratio
    return [
        (f"PC{i + 1}", f"{variance:#.5g}", f"{share:.1%}", f"{total:.1%}")
        for i, (variance, share, total) in enumerate(
            zip(model.explained_variance, shares, shares.cumsum(), strict=True)
        )
    ]


def _bar_lengths(model: Result) -> list[float]:
    return [float(share / (model.explained_variance_ratio[0] or 1)) for share in model.explained_variance_ratio]


def variance_table(model: Result) -> list[str]:
    lines = [f"{'':6}{'variance':>12}{'share':>8}{'total':>8}"]
    for (name, variance, share, total), length in zip(variance_rows(model), _bar_lengths(model), strict=True):
        whole, eighths = divmod(round(8 * _BAR_WIDTH * length), 8)
        lines.append(f"{name:<6}{variance:>12}{share:>8}{total:>8}  {'█' * whole}{' ▏▎▍▌▋▊▉'[eighths]}".rstrip())
    return lines


def _closing(model: Result) -> list[str]:
    more = [f"… and {model.n_components - _SHOWN:,} more in summary()"] * (model.n_components > _SHOWN)
    verdict = [] if model.accuracy.converged else [f"Accuracy: {accuracy(model)}"]
    labels = [f"Labels: {printable(some(model.layout.labels, _SHOWN))}"] if model.layout.labels else []
    return [*more, *labels, *verdict, *(f"Note: {printable(note)}" for note in model.notes)]


def as_text(model: Result) -> str:
    lines = [f"pcakit.Model: {headline(model)}", *variance_table(model)[: 1 + _SHOWN], *_closing(model)]
    return encodable("\n".join(lines))


def as_html(model: Result) -> str:
    rows = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}"
        f'<td><div style="width:{10 * length:.2f}em;height:0.8em;background:#0072b2"></div></td></tr>'
        for (name, *cells), length in zip(variance_rows(model)[:_SHOWN], _bar_lengths(model), strict=False)
    )
    # The classes keep a notebook's MathJax away from a $ in a name.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><p><b>pcakit.Model</b>: {headline(model)}</p><table><thead><tr>'
        f"<th></th><th>variance</th><th>share</th><th>total</th><th></th></tr></thead><tbody>{rows}</tbody></table>"
        f"{''.join(f'<p><code>{escape(line)}</code></p>' for line in _closing(model))}</div>"
    )
