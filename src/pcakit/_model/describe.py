"""A model in words, for a terminal, a notebook and the report."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from pcakit._operator.standardise import divisors
from pcakit._wording import counted, printable

if TYPE_CHECKING:
    from pcakit._model.model import Model

_BAR_WIDTH, _SHOWN = 30, 10
_SOLVERS = {"covariance": "covariance", "gram": "Gram", "krylov": "Krylov", "svd": "QR + SVD"}
_SCALINGS = {
    False: "not scaled",
    True: "scaled to unit variance",
    "pareto": "pareto scaling",
    "binomial": "binomial scaling",
}


def headline(model: "Model") -> str:
    rows = "" if model.n_samples is None else f"{counted(model.n_samples, 'row')} × "
    return (
        f"{counted(model.n_components, 'component')} of {rows}{counted(len(model.mean), 'variable')}, "
        f"{model.explained_variance_ratio.sum():.1%} of the variance"
    )


def preparation(model: "Model") -> str:
    how, layout = model._preparation, model._layout
    with np.errstate(invalid="ignore"):
        scalings = (
            words
            for scale, words in _SCALINGS.items()
            if np.array_equal(how.scale, divisors(scale, how.fill, how.deviation))  # type: ignore[arg-type]
        )
        scaling = next(scalings, "divided by the given scales")
    steps = [
        how.normalize and f"rows normalised to {how.normalize:g}",
        how.log1p and "ln(1 + x)",
        layout.selected and f"the {len(how.mean):,} most variable columns",
        "centred" if how.centred else "not centred",
        scaling,
    ]
    return ", ".join(str(step) for step in steps if step)


def accuracy(model: "Model") -> str:
    found = model.accuracy
    verdict = "within" if found.converged else "NOT CONVERGED to"
    passes = "1 pass" if found.n_passes == 1 else f"{found.n_passes} passes"
    return (
        f"worst residual {found.residuals.max(initial=0):.1e}, {verdict} the tolerance of {found.tol:g} "
        f"({_SOLVERS[found.solver]} solver, {passes})"
    )


def variance_rows(model: "Model") -> list[tuple[str, str, str, str]]:
    """Each component's name, variance, share and cumulative share."""
    shares = model.explained_variance_ratio
    return [
        (f"PC{i + 1}", f"{variance:#.5g}", f"{share:.1%}", f"{total:.1%}")
        for i, (variance, share, total) in enumerate(
            zip(model.explained_variance, shares, shares.cumsum(), strict=True)
        )
    ]


def _bar_lengths(model: "Model") -> list[float]:
    return [float(share / (model.explained_variance_ratio[0] or 1)) for share in model.explained_variance_ratio]


def variance_table(model: "Model") -> list[str]:
    lines = [f"{'':6}{'variance':>12}{'share':>8}{'total':>8}"]
    for (name, variance, share, total), length in zip(variance_rows(model), _bar_lengths(model), strict=True):
        whole, eighths = divmod(round(8 * _BAR_WIDTH * length), 8)
        lines.append(f"{name:<6}{variance:>12}{share:>8}{total:>8}  {'█' * whole}{' ▏▎▍▌▋▊▉'[eighths]}".rstrip())
    return lines


def _closing(model: "Model") -> list[str]:
    more = [f"… and {model.n_components - _SHOWN:,} more in summary()"] * (model.n_components > _SHOWN)
    verdict = [] if model.accuracy.converged else [f"Accuracy: {accuracy(model)}"]
    return [*more, *verdict, *(f"Note: {printable(note)}" for note in model.notes)]


def as_text(model: "Model") -> str:
    return "\n".join([f"pcakit.Model: {headline(model)}", *variance_table(model)[: 1 + _SHOWN], *_closing(model)])


def as_html(model: "Model") -> str:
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
