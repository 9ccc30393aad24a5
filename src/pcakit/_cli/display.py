"""What the command prints. It is plain text, so nothing in a user's names can act as markup."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import numpy as np

from pcakit._base import counted, printable, some
from pcakit._base.url import without_secrets
from pcakit._base.wording import encodable
from pcakit._findings import Level
from pcakit._job import Options
from pcakit._model import Result, describe
from pcakit._options.spelling import on_command
from pcakit._sources import Table

_EXPLAINED_COMPONENTS, _LEADING_VARIABLES, _NAMES_SHOWN = 10, 4, 16


def for_terminal(message: str | BaseException) -> str:
    return printable(without_secrets(on_command(message)))


def say(kind: str, message: str | BaseException) -> None:
    print(f"{kind}: {for_terminal(message)}", file=sys.stderr)


def tell(findings: Iterable[str]) -> None:
    """Each once. A warning of Python's, which has no level, is a note."""
    for finding in dict.fromkeys(findings):
        say("warning" if getattr(finding, "level", None) is Level.WARNING else "note", finding)


def show(lines: Sequence[str], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    print(encodable("\n".join(map(printable, lines)), stream.encoding or "ascii"), file=stream, flush=True)


def heading(table: Table, n_rows: int) -> str:
    files = some(["standard input" if file == "-" else file for file in table.origin.files], 3)
    return f"{files} ({table.description}): {counted(n_rows, 'row')}"


def _row_names(table: Table) -> str | None:
    if table.id_column is not None:
        return table.name(table.id_column)
    if table.origin.field.row_names:
        return table.origin.field.row_names
    return "the file's header" if table.origin.is_transposed and table.labelled else None


def reading_of_fit(table: Table, model: Result, options: Options) -> list[str]:
    how, coded = model.training, model.steps.levels
    facts = {
        "variables": some(model.feature_names[: len(model.mean) - sum(map(len, coded.values()))], _NAMES_SHOWN),
        "categories": some([f"{name} ({len(levels):,})" for name, levels in coded.items()], _NAMES_SHOWN),
        "row names": _row_names(table),
        "labels": some(model.layout.labels, _NAMES_SHOWN) or "none",
        "weights": options.weights,
        "left out": ", ".join(f"{count} ({name})" for name, count in table.origin.left_out.items()),
    }
    first = f"{heading(table, how.n_rows)}, {describe.variables(model)}, {describe.missing(model, how.n_gaps)}"
    decisions = [f"  decided    {for_terminal(finding)}" for finding in model.notes if finding.level is Level.DECISION]
    return [first, *(f"  {name:<11}{fact}" for name, fact in facts.items() if fact), *decisions]


def compression(model: Result, n_rows: int) -> str:
    k, d = model.components.shape
    kept = n_rows * k + (k + 2) * d  # the scores; the components, mean and scale
    lost = max(0.0, 1 - model.explained_variance_ratio.sum()) if model.total_variance else 0
    with_model = f"; {kept / max(1, n_rows * d):.1%} with the model" * (kept < n_rows * d)
    loses = "loses" if k == 1 else "lose"
    return (
        f"Kept {n_rows * k:,} scores for {n_rows * d:,} numbers ({k / d:.1%}{with_model}). "
        f"{counted(k, 'component')} {loses} {lost:.1%} of the training variance."
    )


def _leading(entries: Any, model: Result) -> str:
    order = np.argsort(-np.abs(entries), kind="stable")[:_LEADING_VARIABLES]
    shown = [j for j in order if abs(entries[j]) >= 0.005 * np.linalg.norm(entries)]
    return "  ".join(f"{entries[j]:+.2f} {model.feature_names[j]}" for j in shown)


def result(model: Result, rotation: Any) -> list[str]:
    shares = model.explained_variance_ratio
    lines = [f"  prepared   {model.steps.describe()}", "", *describe.variance_table(model)]
    shown = min(_EXPLAINED_COMPONENTS, int(np.count_nonzero(shares)))
    part = f", of the first {shown} components" if shown < model.n_components else ""
    if rotation is None:
        lines += ["", f"Leading variables (entries of the unit vector){part}"] * bool(shown)
        lines += [f"PC{i + 1:<4}{_leading(row, model)}" for i, row in enumerate(model.components[:shown])]
    else:
        lines += ["", "Rotated components: share of the variance, and leading loadings"]
        for name, variance in rotation.variance.items():
            leading = _leading(rotation.loadings[name].to_numpy(), model)
            lines.append(f"{name:<6}{variance / model.total_variance:>6.1%}  {leading}")
    return [*lines, "", f"Accuracy: {describe.accuracy(model)}"]


def as_json(model: Result, table: Table | None, rotation: Any) -> dict[str, Any]:
    more = {"rotated_variance": rotation.variance.tolist()} if rotation else {}
    if rotation and rotation.reproduced is not None:
        more["reproduced"] = rotation.reproduced
    more |= {"set_aside": model.training.set_aside.tolist()} if model.training.robust else {}
    return {
        "n_samples": model.n_samples,
        "n_features": len(model.mean),
        "n_components": model.n_components,
        "n_gaps": model.training.n_gaps,
        "feature_names": model.feature_names,
        "labels": model.layout.labels,
        "row_names": table and _row_names(table),
        "format": table and table.description,
        "explained_variance": model.explained_variance.tolist(),
        "explained_variance_ratio": model.explained_variance_ratio.tolist(),
        "total_variance": model.total_variance,
        "accuracy": vars(model.accuracy) | {"residuals": model.accuracy.residuals.tolist()},
        "notes": model.notes,
    } | more
