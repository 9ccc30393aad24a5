"""What the command prints. It is plain text, so nothing in a user's names can act as markup."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pcakit._errors import counted
from pcakit._model import Model
from pcakit._options import Options
from pcakit._sources import Table

_BAR_WIDTH = 30
_EXPLAINED_COMPONENTS, _LEADING_VARIABLES, _NAMES_SHOWN = 10, 4, 16
_SOLVERS = {"covariance": "covariance", "gram": "Gram", "krylov": "Krylov", "svd": "QR + SVD"}
#: Messages spell options as Python does. Quoted text is the user's own, and is matched only to be skipped.
_PYTHON_OPTION = re.compile(
    r"""(?P<quoted>'(?:[^'\\]|\\.)*'(?!\w)|"(?:[^"\\]|\\.)*")"""
    r"|\b(?:scale=True|normalize=1e4 and log1p=True) \((?P<flags>--[^)]*)\)"
    r"|\b(?P<name>[a-z][a-z_]*)=(?:'(?P<word>[^']*)'|(?P<number>[\w.+-]*\w))"
    r"|\b(?P<bare>n_components|max_passes|top_variable|random_state)\b"
    r"|\w'\w"
)


def _as_flag(match: re.Match[str]) -> str:
    name = match["name"] or match["bare"]
    if not name:
        return match["flags"] or match[0]
    flag = "-k" if name == "n_components" else "--" + name.replace("_", "-")
    value = match["word"] or match["number"]
    if value in ("True", "False"):
        return flag if value == "True" else f"--no-{flag[2:]}"
    return f"{flag} {value}" if value else flag


def printable(text: str) -> str:
    """Control and direction-changing characters as escapes, so that a name cannot drive the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


def for_terminal(message: str) -> str:
    return printable(_PYTHON_OPTION.sub(_as_flag, message))


def say(kind: str, message: str) -> None:
    print(f"{kind}: {for_terminal(message)}", file=sys.stderr)


def show(lines: Sequence[str]) -> None:
    encoding = sys.stdout.encoding or "ascii"
    text = "\n".join(map(printable, lines))
    if not encoding.lower().startswith("utf"):
        text = text.translate(str.maketrans("█▏▎▍▌▋▊▉×", "#   ####x"))
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


@dataclass(frozen=True)
class Reading:
    """How a file was taken."""

    file: str
    n_rows: int
    n_gaps: int
    variables: Sequence[str]
    labels: Sequence[str]
    weights: str | None

    @classmethod
    def of(cls, file: str, table: Table, model: Model, options: Options) -> Self:
        labels = [table.name(column) for column in model._layout.labels]
        how = model._preparation
        return cls(file, how.n_rows, how.n_gaps, model.feature_names, labels, options.weights)

    def lines(self) -> list[str]:
        gaps = counted(self.n_gaps, "gap") if self.n_gaps else "no gaps"
        return [
            f"{self.file}: {counted(self.n_rows, 'row')}, {counted(len(self.variables), 'variable')}, {gaps}",
            f"  variables  {_some(self.variables)}",
            f"  labels     {_some(self.labels) or 'none'}",
            *([f"  weights    {self.weights}"] if self.weights else []),
        ]


def _bar(fraction: float) -> str:
    whole, eighths = divmod(round(8 * _BAR_WIDTH * fraction), 8)
    return "█" * whole + " ▏▎▍▌▋▊▉"[eighths].strip()


def _steps(options: Options) -> str:
    scaling = {"True": "scaled to unit variance", "False": "not scaled"}.get(str(options.scale))
    steps = [
        options.normalize and f"rows normalised to {options.normalize:g}",
        options.log1p and "ln(1 + x)",
        options.top_variable and f"the {options.top_variable:,} most variable columns",
        "centred" if options.center else "not centred",
        scaling or f"{options.scale} scaling",
    ]
    return ", ".join(str(step) for step in steps if step)


def result(model: Model, options: Options) -> list[str]:
    shares, accuracy = model.explained_variance_ratio, model.accuracy
    lines = [f"  prepared   {_steps(options)}", "", f"{'':6}{'variance':>12}{'share':>8}{'total':>8}"]
    for i, (variance, share, total) in enumerate(zip(model.explained_variance, shares, shares.cumsum(), strict=True)):
        bar = _bar(share / (shares[0] or 1))
        lines.append(f"PC{i + 1:<4}{variance:>#12.5g}{share:>8.1%}{total:>8.1%}  {bar}".rstrip())
    shown = min(_EXPLAINED_COMPONENTS, int(np.count_nonzero(shares)))
    part = f", of the first {shown} components" if shown < model.n_components else ""
    lines += ["", f"Leading variables (entries of the unit vector){part}"] * bool(shown)
    for i, component in enumerate(model.components[:shown]):
        leading = np.argsort(-np.abs(component), kind="stable")[:_LEADING_VARIABLES]
        terms = [f"{component[j]:+.2f} {model.feature_names[j]}" for j in leading if abs(component[j]) >= 0.005]
        lines.append(f"PC{i + 1:<4}{'  '.join(terms)}")
    verdict = "within" if accuracy.converged else "NOT CONVERGED to"
    passes = "1 pass" if accuracy.n_passes == 1 else f"{accuracy.n_passes} passes"
    return [
        *lines,
        "",
        f"Accuracy: worst residual {accuracy.residuals.max():.1e}, {verdict} the tolerance of {accuracy.tol:g} "
        f"({_SOLVERS[accuracy.solver]} solver, {passes})",
    ]


def as_json(model: Model, reading: Reading) -> dict[str, Any]:
    return {
        "n_samples": model.n_samples,
        "n_features": len(model.mean),
        "n_components": model.n_components,
        "n_gaps": reading.n_gaps,
        "feature_names": model.feature_names,
        "labels": reading.labels,
        "explained_variance": model.explained_variance.tolist(),
        "explained_variance_ratio": model.explained_variance_ratio.tolist(),
        "total_variance": model.total_variance,
        "accuracy": vars(model.accuracy) | {"residuals": model.accuracy.residuals.tolist()},
        "notes": model.notes,
    }
