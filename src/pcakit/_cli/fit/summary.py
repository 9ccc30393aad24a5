"""What `pcakit fit` prints: lines of text, or one JSON object."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pcakit._base import Array, counted, some
from pcakit._cli import display
from pcakit._cli.fit.arguments import FitFlags
from pcakit._cli.fit.solution import Solution
from pcakit._findings import Finding, Level
from pcakit._job import Options
from pcakit._model import Result, Turned, describe
from pcakit._sources import Table

if TYPE_CHECKING:
    from pcakit._cli.fit.details import Details

NAMES_SHOWN = 16
_COMPONENTS_SHOWN = 10
_LEADING_VARIABLES = 4
#: A smaller entry of a unit vector would be printed as 0.00.
_SMALLEST_ENTRY = 0.005


class Printout(NamedTuple):
    #: For standard output: a JSON object, or lines.
    summary: dict[str, Any] | list[str]
    #: For standard error.
    notes: list[Finding]


def json_printout(entries: dict[str, Any], details: "Details | None", notes: list[Finding]) -> Printout:
    if details:
        return Printout(entries | {"details": details.as_json()}, notes)
    return Printout(entries, notes)


def text_printout(lines: list[str], details: "Details | None", notes: list[Finding]) -> Printout:
    if details:
        return Printout(lines + details.lines(), notes)
    return Printout(lines, notes)


def details_if_asked(flags: FitFlags, solution: Solution, rotation: Turned | None, seed: int) -> "Details | None":
    if not flags.details:
        return None
    from pcakit._cli.fit.details import Details  # late, since it imports pandas

    return Details.of(solution, rotation, flags, seed)


def lines_on_table(table: Table, result: Result, options: Options) -> list[str]:
    """How the table was read: its size, the role of each column, and what pcakit decided about it."""
    training = result.training
    heading = display.heading_with_variables(table, result, training.n_rows)
    gaps = describe.missing(result, training.n_gaps)
    if table.origin.field.has_no_data and training.n_gaps and result.has_finding("no-data"):
        gaps = f"{counted(training.n_rows - (result.n_samples or 0), 'pixel')} of no-data"
    lines = [f"{heading}, {gaps}"]

    levels_by_column = result.steps.levels
    n_numeric = len(result.mean) - sum(map(len, levels_by_column.values()))
    shape = table.origin.shape
    categorical = [f"{name} ({len(levels):,})" for name, levels in levels_by_column.items()]
    facts = {
        "rows": None if shape is None else shape.describe(shape.row_dims),
        "variables": _variables(result, n_numeric),
        "categories": some(categorical, NAMES_SHOWN),
        "row names": _source_of_row_names(table),
        "labels": some(result.layout.labels, NAMES_SHOWN) or "none",
        "weights": options.weights,
        "left out": ", ".join(f"{count} ({option})" for option, count in table.origin.left_out.items()),
    }
    lines += [f"  {name:<11}{fact}" for name, fact in facts.items() if fact]

    decisions = [finding for finding in result.notes if finding.level is Level.DECISION]
    lines += [f"  decided    {display.for_terminal(finding)}" for finding in decisions]
    return lines


def _variables(result: Result, n_numeric: int) -> str:
    """The first variables' names; or for a grid, its arrays and its dimensions."""
    layout = result.layout
    shape = layout.shape
    if shape is None or len(shape.cell_dims) < 2:
        return some(result.feature_names[:n_numeric], NAMES_SHOWN)
    layers = [shape.layers[number] for number in shape.layers_with(layout.positions)]
    grids = [f"{layer.name or 'cells'} on {shape.describe(shape.cell_dims_of(layer))}" for layer in layers]
    return some(grids, NAMES_SHOWN)


def _source_of_row_names(table: Table) -> str | None:
    if table.id_column is not None:
        return table.name(table.id_column)
    if table.origin.field.row_names:
        return table.origin.field.row_names
    if table.origin.is_transposed and table.labelled:
        return "the file's header"
    return None


def lines_on_result(result: Result, rotation: Turned | None) -> list[str]:
    """The preparation, the variances, each component's leading variables, and the accuracy."""
    lines = [f"  prepared   {result.steps.describe()}", "", *describe.variance_table(result)]
    if rotation is None:
        lines += _lines_on_components(result)
    else:
        lines += _lines_on_rotation(result, rotation)
    return [*lines, "", f"Accuracy: {describe.accuracy(result)}"]


def _lines_on_components(result: Result) -> list[str]:
    n_shown = min(_COMPONENTS_SHOWN, int(np.count_nonzero(result.explained_variance_ratio)))
    if not n_shown:
        return []
    title = "Leading variables (entries of the unit vector)"
    if n_shown < result.n_components:
        title += f", of the first {n_shown} components"
    lines = ["", title]
    for number, component in enumerate(result.components[:n_shown], start=1):
        lines.append(f"PC{number:<4}{_leading_variables(component, result)}")
    return lines


def _lines_on_rotation(result: Result, rotation: Turned) -> list[str]:
    lines = ["", "Rotated components: share of the variance, and leading loadings"]
    for name, variance in rotation.variance.items():
        leading = _leading_variables(rotation.loadings[name].to_numpy(), result)
        lines.append(f"{name:<6}{variance / result.total_variance:>6.1%}  {leading}")
    return lines


def _leading_variables(entries: Array, result: Result) -> str:
    """The largest entries of a component, each with its variable's name."""
    largest = np.argsort(-np.abs(entries), kind="stable")[:_LEADING_VARIABLES]
    threshold = _SMALLEST_ENTRY * np.linalg.norm(entries)
    shown = [variable for variable in largest if abs(entries[variable]) >= threshold]
    return "  ".join(f"{entries[variable]:+.2f} {result.layout.variable_name(variable)}" for variable in shown)


def as_json(result: Result, table: Table | None, turned: Turned | None) -> dict[str, Any]:
    """The entries of the object that `--json` prints. The fit of a matrix has no table."""
    entries: dict[str, Any] = {
        "n_samples": result.n_samples,
        "n_features": len(result.mean),
        "n_components": result.n_components,
        "n_gaps": result.training.n_gaps,
        "feature_names": result.feature_names,
        "labels": result.layout.labels,
        "row_names": None if table is None else _source_of_row_names(table),
        "format": None if table is None else table.description,
        "explained_variance": result.explained_variance.tolist(),
        "explained_variance_ratio": result.explained_variance_ratio.tolist(),
        "total_variance": result.total_variance,
        "accuracy": asdict(result.accuracy) | {"residuals": result.accuracy.residuals.tolist()},
        "notes": result.notes,
    }
    if turned:
        entries["rotated_variance"] = turned.variance.tolist()
        if turned.reproduced is not None:
            entries["reproduced"] = turned.reproduced
    if result.training.robust:
        entries["set_aside"] = result.training.set_aside.tolist()
    return entries
