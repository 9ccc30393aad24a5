"""`pcakit fit --matrix`: a published covariance or correlation matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import Floats, InputError, counted, some
from pcakit._base.url import located
from pcakit._cli.fit import summary
from pcakit._cli.fit.arguments import Arguments, FitFlags
from pcakit._cli.fit.files import ModelFiles
from pcakit._cli.fit.solution import Solution, fit_as_chosen
from pcakit._cli.turning import rotated
from pcakit._cli.values import split_names
from pcakit._findings import Finding, note
from pcakit._fit import from_covariance
from pcakit._formats.published import read_matrix
from pcakit._formats.writers.output import Outputs
from pcakit._model import Result, plain_result_of
from pcakit._sources import as_table, choose_variables, distinct
from pcakit.stats._choose_k import choose_from_result


@dataclass(frozen=True)
class _Matrix:
    """The chosen variables of a matrix, with whatever else its file and the flags say of them."""

    entries: Floats
    names: list[str]
    #: Whether the names are the file's, and not V1, V2, …
    is_named: bool
    mean: Floats | None
    scale: Any  # as `from_covariance` takes it
    n_samples: int | None
    description: str
    notes: list[Finding]

    def fit(self, count: int | float | None) -> Result:
        model = from_covariance(
            self.entries,
            count,
            feature_names=self.names if self.is_named else None,
            mean=self.mean,
            scale=self.scale,
            n_samples=self.n_samples,
        )
        return plain_result_of(model).with_findings(*self.notes)

    def fit_all(self) -> Result:
        return self.fit(len(self.names))


def fit_matrix(arguments: Arguments, outputs: Outputs) -> summary.Printout:
    """Fits the matrix, writes any loadings and model, and returns what to print."""
    flags = arguments.flags
    files = ModelFiles(flags, outputs)
    matrix = _open_matrix(arguments)

    solution = _solve(matrix, arguments)
    result = solution.result
    rotation = rotated(result, flags.rotate, flags.kaiser) if flags.rotate else None
    details = summary.details_if_asked(flags, solution, rotation, arguments.options.random_state)

    files.write(result, rotation)

    if flags.as_json:
        entries = summary.as_json(result, table=None, turned=rotation) | {"format": matrix.description}
        return summary.json_printout(entries, details, list(result.notes))
    lines = [*_lines_on_matrix(matrix, flags), *summary.lines_on_result(result, rotation)]
    return summary.text_printout(lines, details, list(result.notes))


def _open_matrix(arguments: Arguments) -> _Matrix:
    flags = arguments.flags
    keywords = arguments.keywords
    if len(flags.files) > 1:
        raise InputError(f"--matrix takes one file, not {len(flags.files)}. Name one.")
    published = read_matrix(flags.files[0], str(flags.matrix), **arguments.reading)

    default_names = [f"V{column + 1}" for column in range(len(published.matrix))]
    names, notes = distinct(published.names or default_names)
    table = as_table(pd.DataFrame(published.matrix, columns=names))
    columns = split_names(keywords.get("columns"), table)
    exclude = split_names(keywords.get("exclude"), table)
    kept = choose_variables(table, columns, exclude)

    scale = keywords.get("scale")
    is_correlation = flags.matrix == "correlation"
    if is_correlation:
        if scale not in (None, True):
            raise InputError("A correlation matrix is of variables with unit variance, so leave out the scaling.")
        scale = None if published.deviation is None else published.deviation[kept]
    notes += _on_lacking_moments(lacks_means=published.mean is None, lacks_deviations=is_correlation and scale is None)

    return _Matrix(
        entries=published.matrix[np.ix_(kept, kept)],
        names=[names[column] for column in kept],
        is_named=bool(published.names),
        mean=None if published.mean is None else published.mean[kept],
        scale=scale,
        n_samples=flags.n_samples,
        description=f"{flags.matrix} matrix, {published.shape}",
        notes=notes,
    )


def _on_lacking_moments(lacks_means: bool, lacks_deviations: bool) -> list[Finding]:
    """A note, if the file lacks something that the model would need to score raw rows."""
    lacking = []
    if lacks_means:
        lacking.append("means")
    if lacks_deviations:
        lacking.append("standard deviations")
    if not lacking:
        return []
    state = "standardised" if lacks_deviations else "centred"
    message = (
        f"The file has no {' or '.join(lacking)}, so the model takes rows that are {state} already. To score "
        "raw rows, add the columns Mean and SD."
    )
    return [note("no-means", message)]


def _solve(matrix: _Matrix, arguments: Arguments) -> Solution:
    method = arguments.flags.count_method
    if method is None:
        return Solution(matrix.fit(arguments.options.n_components), choice=None, fit_all=matrix.fit_all)
    choice = choose_from_result(matrix.fit_all(), method, arguments.options.random_state)
    return Solution(fit_as_chosen(matrix.fit, choice), choice, matrix.fit_all)


def _lines_on_matrix(matrix: _Matrix, flags: FitFlags) -> list[str]:
    size = counted(len(matrix.names), "variable")
    if matrix.n_samples:
        size += f", of {counted(matrix.n_samples, 'row')}"
    return [
        f"{located(flags.files[0])} ({matrix.description}): {size}",
        f"  variables  {some(matrix.names, summary.NAMES_SHOWN)}",
    ]
